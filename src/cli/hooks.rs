use std::path::Path;

use clap::{Args, ValueEnum};

use super::CommandCall;
use crate::admin;
use crate::error::Result;
use crate::git::hooks::Hook;

#[derive(Args)]
pub(crate) struct Hooks {
    /// What to do with them
    action: Action,
    /// The gate, which makes a bare hub refuse bad pushes from any client
    #[arg(long)]
    gate: bool,
    /// With `status`: exit 1 if a hook is not installed
    #[arg(long)]
    check: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    Install,
    Uninstall,
    Status,
}

impl Hooks {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let hooks_directory = admin::find_hook_repository(call.context, call.selector.hub.as_deref().map(Path::new))?;
        match self.action {
            Action::Install => {
                hooks_directory.install(self.gate.then(std::env::current_exe).transpose()?.as_deref())?
            }
            Action::Uninstall => hooks_directory.uninstall(self.gate)?,
            Action::Status => {}
        }
        let states = hooks_directory.list_hook_states();
        call.ui.set_predicate_result(
            !self.check || states.iter().all(|state| state.installed || (state.hook == Hook::PreReceive && !self.gate)),
        );
        states.iter().try_for_each(|state| call.ui.emit(state))
    }
}
