use clap::Args;

use super::CommandCall;
use crate::error::Result;
use crate::{admin, render};

#[derive(Args)]
pub(crate) struct Doctor {
    /// Exit 1 if anything is wrong
    #[arg(long)]
    check: bool,
}

impl Doctor {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let mut checks = admin::run_checks(
            call.context,
            &call.selector,
            crate::process::find_executable("git-remote-confer").is_some(),
        );
        let first_hub_index = checks.iter().position(|check| check.hub.is_some()).unwrap_or(checks.len());
        checks.splice(
            first_hub_index..first_hub_index,
            crate::setup::check_clients(call.context.place.get_root_directory())?,
        );
        call.ui.set_predicate_result(!self.check || checks.iter().all(|check| check.is_ok));
        if call.ui.is_json {
            checks.iter().try_for_each(|check| call.ui.emit(check))
        } else {
            call.ui.print_line(&render::format_checks(&checks))
        }
    }
}
