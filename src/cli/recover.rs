use clap::Args;

use super::CommandCall;
use crate::admin;
use crate::error::Result;

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Recover {
    /// Restore the accepted history, keeping any mail sent since; needs --yes
    #[arg(long)]
    restore: bool,
    /// Take the hub's history in place of the accepted one, or accept a conflicting merge; needs --yes
    #[arg(long)]
    accept: bool,
}

impl Recover {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replica = call.open_replica()?;
        call.ui.emit(&if self.restore {
            admin::restore_history(&replica.seat()?, call.is_confirmed)?
        } else {
            admin::accept_rewrite(&replica, call.is_confirmed)?
        })
    }
}
