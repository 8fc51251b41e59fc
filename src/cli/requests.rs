use clap::Args;

use super::CommandCall;
use crate::context::NoticeLevel;
use crate::error::Result;
use crate::query::RequestFilter;
use crate::render;

/// The row limit of text output without `--all`, which keeps it cheap for an agent to read.
const DEFAULT_ROW_LIMIT: usize = 25;

#[derive(Args)]
pub(crate) struct Requests {
    /// Open or claimed, and not in the backlog
    #[arg(long)]
    open: bool,
    /// Free to be claimed now
    #[arg(long)]
    ready: bool,
    /// Held by you; with no role, by anyone
    #[arg(long)]
    claimed: bool,
    /// Blocked
    #[arg(long)]
    blocked: bool,
    /// Deferred
    #[arg(long)]
    backlog: bool,
    /// Only those that you made, are addressed by, or have held
    #[arg(long)]
    mine: bool,
    /// Only those with this tag, or with `none`, no tag
    #[arg(long)]
    project: Option<String>,
    /// Every row, not the 25 that most need attention; JSON always has them all
    #[arg(long)]
    all: bool,
}

impl Requests {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let Self { open, ready, claimed, blocked, backlog, mine, project, all } = self;
        let replica = call.open_replica_for_report(None)?;
        let limit = (!call.ui.is_json).then_some(if all { u32::MAX as usize } else { DEFAULT_ROW_LIMIT });
        let listing =
            replica.list_requests(&RequestFilter { open, ready, claimed, blocked, backlog, mine, project }, limit)?;
        if listing.tasks.is_empty() {
            call.emit_notice(NoticeLevel::Info, format!("no such requests on {}", replica.get_address()));
            Ok(())
        } else if call.ui.is_json {
            listing.tasks.iter().try_for_each(|task| call.ui.emit(task))
        } else {
            call.ui.print_line(&render::format_board(&listing))
        }
    }
}
