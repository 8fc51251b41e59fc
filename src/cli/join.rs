use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use super::CommandCall;
use crate::admin::Joining;
use crate::context::NoticeLevel;
use crate::error::{Code, Result};
use crate::format::{Layout, quote_shell_word};

#[derive(Args)]
pub(crate) struct Init {
    /// A new path or an empty remote [default: a hub of this project's own, under ~/.confer]
    #[arg(id = "address", value_name = "HUB")]
    hub: Option<OsString>,
    /// Use the layout that confer-cli can share
    #[arg(long)]
    flat: bool,
    #[command(flatten)]
    seat: SeatArgs,
}

#[derive(Args)]
pub(crate) struct Join {
    /// A path, or an SSH or HTTP address [default: the hub of this clone, or of this project]
    #[arg(id = "address", value_name = "HUB")]
    hub: Option<OsString>,
    #[command(flatten)]
    seat: SeatArgs,
}

#[derive(Args)]
struct SeatArgs {
    /// An ed25519 key with no passphrase [default: ~/.confer/keys/ROLE, made if missing]
    #[arg(long, value_name = "FILE")]
    signing_key: Option<PathBuf>,
    #[command(flatten)]
    card: super::describe::CardArgs,
    /// Leave this worktree unbound, and pass --role from now on
    #[arg(long)]
    no_bind: bool,
    /// Also run `git confer setup`
    #[arg(long)]
    setup: bool,
}

impl SeatArgs {
    fn into_joining(self, hub: Option<OsString>, call: &CommandCall) -> Result<Joining> {
        let Some(role) = call.selector.role.clone() else {
            return Err(Code::Usage.with_message("joining requires a role").with_hint("add --role <name>").into());
        };
        if call.selector.offline {
            return Err(Code::Usage
                .with_message("joining requires a connection to the hub")
                .with_hint("run it without --offline")
                .into());
        }
        Ok(Joining {
            hub: hub.or(call.selector.hub.clone()),
            role,
            signing_key: self.signing_key.or(call.selector.signing_key.clone()),
            card: self.card.into_card_edit(call),
            bind: !self.no_bind,
            yes: call.is_confirmed,
        })
    }
}

impl Init {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let should_run_setup = self.seat.setup;
        let joining = self.seat.into_joining(self.hub, call)?;
        let identity = call.context.init(&joining, if self.flat { Layout::Flat } else { Layout::Paged })?;
        call.ui.emit(&identity)?;
        let hint = match joining.hub {
            Some(_) => {
                format!("another agent joins with `git confer join {} --role <name>`", quote_shell_word(&identity.hub))
            }
            None => "another agent joins from its own worktree with `git confer join --role <name>`".into(),
        };
        call.emit_notice(NoticeLevel::Info, hint);
        if should_run_setup { super::setup::Setup::default().run(call) } else { Ok(()) }
    }
}

impl Join {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let should_run_setup = self.seat.setup;
        let identity = call.context.join(&self.seat.into_joining(self.hub, call)?)?;
        call.ui.emit(&identity)?;
        let role_flag = if identity.is_bound { String::new() } else { format!(" --role {}", identity.role) };
        call.emit_notice(
            NoticeLevel::Info,
            format!("next: `git confer who` lists the roles, and `git confer inbox{role_flag}` shows your mail"),
        );
        if should_run_setup { super::setup::Setup::default().run(call) } else { Ok(()) }
    }
}
