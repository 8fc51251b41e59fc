use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use clap::builder::PossibleValue;
use clap::{Args, ValueEnum};

use super::{CommandCall, manual};
use crate::admin::{self, InstalledItem};
use crate::context::NoticeLevel;
use crate::error::{Code, Failure, Result};
use crate::harness::{HARNESSES, HarnessSpec};
use crate::render::ToolGrant;
use crate::render::json::{FileChange, KeptItem, ManualStep};
use crate::setup::{Change, Edit, Grant, InstallScope, Plan, SHELLS};

#[derive(Args, Default)]
pub(crate) struct Setup {
    /// What to set up [default: every harness that is installed]
    #[arg(ignore_case = true)]
    target: Option<Component>,
    /// Undo it. With no name, list everything that was installed, and with --yes remove it
    #[arg(long)]
    remove: bool,
    /// Write this worktree's settings, not the user's
    #[arg(long)]
    project: bool,
}

#[derive(Clone, Copy)]
enum Component {
    Client(&'static HarnessSpec),
    ManPages,
    Completions,
}

impl ValueEnum for Component {
    fn value_variants<'a>() -> &'a [Self] {
        static COMPONENTS: LazyLock<Vec<Component>> = LazyLock::new(|| {
            HARNESSES.iter().map(Component::Client).chain([Component::ManPages, Component::Completions]).collect()
        });
        &COMPONENTS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(match self {
            Self::Client(client) => PossibleValue::new(client.name).aliases(client.aliases),
            Self::ManPages => PossibleValue::new("man").help("The pages for `git confer --help` and `man git-confer`"),
            Self::Completions => PossibleValue::new("completions").help("For bash, zsh and fish"),
        })
    }
}

impl Setup {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let is_preview = self.remove && self.target.is_none() && !call.is_confirmed;
        let (mut result, mut reported_paths) = (Ok(()), Vec::new());
        for plan in self.build_plans(call)? {
            // A file that cannot be parsed or written does not stop the other plans.
            if let Err(error) = plan.and_then(|plan| self.apply_plan(call, &plan, is_preview, &mut reported_paths))
                && let Err(earlier) = std::mem::replace(&mut result, Err(error))
            {
                crate::process::print_error(&Failure::of(&earlier));
            }
        }
        if self.is_uninstall() {
            for item in admin::list_installed_items(call.context)? {
                if is_preview { Ok(()) } else { item.remove(call.context) }?;
                let path_prefix = if matches!(item, InstalledItem::Hooks(_)) {
                    "our git hooks in "
                } else {
                    "the signing settings of "
                };
                report_change(call, &item.get_path(), Change::Removed, path_prefix, is_preview)?;
                reported_paths.push(item.get_path());
            }
            report_kept_items(call)?;
        }
        match reported_paths.len() {
            0 if result.is_ok() => call.emit_notice(NoticeLevel::Info, "nothing was set up, so nothing was removed"),
            1.. if is_preview => {
                return Err(Code::NeedsYes
                    .with_message("nothing was removed yet")
                    .with_hint("run this again with --yes")
                    .into());
            }
            _ => {}
        }
        result
    }

    fn apply_plan(
        &self,
        call: &CommandCall,
        plan: &Plan,
        is_preview: bool,
        reported_paths: &mut Vec<PathBuf>,
    ) -> Result<()> {
        plan.edits.iter().try_for_each(Edit::check_writable)?;
        let mut edits: Vec<&Edit> = Vec::new();
        for edit in plan.edits.iter().filter(|edit| !self.remove || edit.get_change() != Change::Unchanged) {
            if !reported_paths.contains(&edit.path) && edits.iter().all(|earlier| earlier.path != edit.path) {
                edits.push(edit);
            }
        }
        if !is_preview {
            Edit::apply_all(&edits)?;
        }
        for edit in edits {
            report_change(call, &edit.path, edit.get_change(), "", is_preview)?;
            reported_paths.push(edit.path.clone());
        }
        plan.grant.iter().try_for_each(|grant| report_grant(call, &plan.name, grant))?;
        plan.steps
            .iter()
            .filter(|_| !self.remove)
            .try_for_each(|step| call.ui.emit(&ManualStep { harness: &plan.name, text: step }))
    }

    fn is_uninstall(&self) -> bool {
        self.remove && self.target.is_none() && !self.project
    }

    fn build_plans(&self, call: &CommandCall) -> Result<Vec<Result<Plan>>> {
        let scope = InstallScope::new(self.project.then(|| call.context.place.get_root_directory().into()))?;
        let clients: Vec<_> = match self.target {
            Some(Component::Client(client)) => vec![client],
            Some(_) => Vec::new(),
            None => HARNESSES.iter().filter(|client| self.remove || scope.is_installed(client)).collect(),
        };
        let plan_client = |scope: &InstallScope, client| {
            if self.remove { scope.plan_removal(client, &clients) } else { scope.plan_installation(client) }
        };
        let mut plans: Vec<_> = clients.iter().map(|&client| plan_client(&scope, client)).collect();
        if matches!(self.target, Some(Component::ManPages)) || self.is_uninstall() {
            plans.push(scope.plan_man_pages(&manual::render_man_pages()?, self.remove));
        }
        if matches!(self.target, Some(Component::Completions)) || self.is_uninstall() {
            let build_script = |shell| (!self.remove).then(|| manual::generate_completions(shell)).transpose();
            plans.extend(SHELLS.map(|shell| scope.plan_completions(shell, build_script(shell)?)));
        }
        if self.is_uninstall() {
            for worktree in admin::list_worktrees(call.context)? {
                let project = InstallScope::new(Some(worktree.root))?;
                plans.extend(clients.iter().map(|&client| plan_client(&project, client)));
            }
        }
        if plans.is_empty() {
            let mut names: Vec<_> = HARNESSES.iter().map(|client| client.display_name).collect();
            let last_name = names.pop().unwrap_or_default();
            let failure = Code::BadInput
                .with_message(format!("none of {} and {last_name} seems to be installed", names.join(", ")));
            return Err(failure.with_hint("name one, as in `git confer setup claude`").into());
        }
        Ok(plans)
    }
}

fn report_change(call: &CommandCall, path: &Path, change: Change, path_prefix: &str, is_preview: bool) -> Result<()> {
    let (path, change) = (path.to_string_lossy(), &change.to_string());
    call.ui.emit(&FileChange { path, change, applied: !is_preview, path_prefix })
}

fn report_grant(call: &CommandCall, client: &str, grant: &Grant) -> Result<()> {
    let tools = crate::mcp::list_tool_names();
    call.ui.emit(&ToolGrant { client, tools: &tools, is_approved: grant.is_approved, variables: &grant.variables })
}

fn report_kept_items(call: &CommandCall) -> Result<()> {
    let directories = [("keys", "keys"), ("state", "git-confer")]
        .map(|(kind, directory)| (kind, call.context.home.get_path().join(directory)));
    let directories = directories
        .into_iter()
        .filter(|(_, directory)| directory.exists())
        .map(|(kind, directory)| (kind, directory.to_string_lossy().into_owned()));
    for (kind, path) in
        directories.chain(admin::list_known_hubs(call.context)?.iter().map(|hub| ("hub", hub.to_string())))
    {
        call.ui.emit(&KeptItem { what: kind, path: &path })?;
    }
    Ok(())
}
