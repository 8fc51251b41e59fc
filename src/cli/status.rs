use clap::Args;

use super::CommandCall;
use crate::admin::{self, HubStatus};
use crate::error::Result;

#[derive(Args)]
pub(crate) struct Status {
    /// Exit 1 if a hub is unreachable, mail is queued or refused, or an alarm is not acknowledged
    #[arg(long)]
    check: bool,
}

impl Status {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replicas = call.context.open_all(&call.selector)?;
        let statuses = replicas.iter().map(admin::get_status).collect::<Result<Vec<_>>>()?;
        call.ui.set_predicate_result(!self.check || statuses.iter().all(HubStatus::is_healthy));
        call.ui.emit(&statuses)
    }
}
