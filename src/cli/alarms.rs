use clap::Args;

use super::CommandCall;
use crate::context::NoticeLevel;
use crate::error::Result;

#[derive(Args)]
pub(crate) struct Alarms {
    /// Acknowledge this alarm, or `all`, so that --check passes again
    #[arg(long, value_name = "ID")]
    ack: Option<String>,
    /// Exit 1 if a serious alarm is not acknowledged
    #[arg(long, conflicts_with = "ack")]
    check: bool,
}

impl Alarms {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replica = call.open_replica_for_report(None)?;
        let alarms = self.ack.map_or_else(|| replica.list_alarms(), |id| replica.acknowledge_alarms(&id))?;
        if alarms.is_empty() {
            call.emit_notice(NoticeLevel::Info, format!("no alarms on {}", replica.get_address()));
        }
        call.ui.set_predicate_result(
            !self.check || alarms.iter().all(|alarm| alarm.is_acknowledged || !alarm.finding.kind.is_serious()),
        );
        alarms.iter().try_for_each(|alarm| call.ui.emit(alarm))
    }
}
