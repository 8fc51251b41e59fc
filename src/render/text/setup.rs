//! The output of `setup` and `hooks`.

use super::{ToText, format_list};
use crate::format::Untrusted;
use crate::git::hooks::HookState;
use crate::render::ToolGrant;
use crate::render::json::{FileChange, KeptItem, ManualStep};
use crate::render::names::OutputName;

impl ToText for HookState {
    fn to_text(&self) -> String {
        let state = if self.installed { "installed" } else { "not installed" };
        let chained = if self.chained.is_some() { ", and runs the hook that was there" } else { "" };
        Untrusted::from(format!("{}: {state}{chained} ({})", self.hook.get_name(), self.path.display())).to_string()
    }
}

impl ToText for ToolGrant<'_> {
    fn to_text(&self) -> String {
        let approval = if self.is_approved { "without asking" } else { "once you approve them" };
        let mut text = format!(
            "allowed, for {client}: an agent may call the MCP tools {} {approval}, outside its sandbox. They read \
         and send messages, and claim and finish requests, as the worktree's role on its hubs. They cannot read or \
         write your files, run commands, act as another role, or change keys or trust. No shell command is allowed.",
            format_list(self.tools),
            client = self.client
        );
        if !self.variables.is_empty() {
            text += &format!(
                "\n  The server gets these variables from the client's environment: {}",
                self.variables.join(" ")
            );
        }
        text
    }
}

impl ToText for FileChange<'_> {
    fn to_text(&self) -> String {
        let prefix = if self.applied { "" } else { "would be " };
        format!("{prefix}{} {}{}", self.change, self.path_prefix, Untrusted::from(&*self.path))
    }
}

impl ToText for ManualStep<'_> {
    fn to_text(&self) -> String {
        format!("to do, for {}: {}", self.harness, self.text)
    }
}

impl ToText for KeptItem<'_> {
    fn to_text(&self) -> String {
        format!("kept the {} at {}", self.what, Untrusted::from(self.path))
    }
}
