//! `seen`, `fleet` and `require`: reports derived from heartbeats.

use clap::Args;
use semver::VersionReq;

use super::CommandCall;
use crate::context::NoticeLevel;
use crate::error::Result;
use crate::format::{MessageId, parse_version_range};
use crate::{admin, query};

#[derive(Args)]
pub(crate) struct Seen {
    /// The message: its id, or any unique start or end of it
    id: MessageId,
}

#[derive(Args)]
pub(crate) struct Fleet {
    /// Exit 1 if a role that is not down runs a version that does not meet the requirement
    #[arg(long)]
    check: bool,
}

#[derive(Args)]
pub(crate) struct Require {
    /// The versions of git-confer to require, such as '>=0.2.0', or '*' for any [default: show the requirement]
    #[arg(value_parser = parse_version_range)]
    range: Option<VersionReq>,
    /// Raise the requirement to the oldest version that is running
    #[arg(long, conflicts_with = "range")]
    bump: bool,
}

impl Seen {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        call.ui.emit(&query::get_receipts(&call.open_replica_for_report(Some(&self.id))?, &self.id)?)
    }
}

impl Fleet {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replica = call.open_replica()?;
        call.ui.warn_if_stale(&replica);
        let fleet = query::get_fleet(&replica)?;
        call.ui.set_predicate_result(!self.check || fleet.is_up_to_date());
        call.ui.emit(&fleet)
    }
}

impl Require {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replica = call.open_replica_for_report(None)?;
        let range =
            if self.bump { Some(query::get_fleet(&replica)?.compute_highest_requirement()?) } else { self.range };
        if let Some(range) = range
            && admin::set_requirement(&replica.seat()?, range)?.is_none()
        {
            call.emit_notice(NoticeLevel::Info, "the version requirement is unchanged");
        }
        call.ui.emit(&query::find_version_requirement(&replica)?)
    }
}
