//! `whoami`, `sync`, `reconnect`, `leave` and `seats`.

use clap::Args;

use super::CommandCall;
use crate::context::{NoticeLevel, Selector};
use crate::error::{Code, Failure, Result};
use crate::format::Untrusted;
use crate::render::json::{HubSynced, LeaveReport};
use crate::render::{self, format_count};
use crate::{admin, query};

#[derive(Args)]
pub(crate) struct Leave {
    /// First release every request that this role holds
    #[arg(long)]
    release: bool,
}

#[derive(Args)]
pub(crate) struct Seats {
    /// Forget the worktrees that are gone; with --yes, even those whose roles hold work or unsent mail
    #[arg(long)]
    prune: bool,
}

pub(super) fn run_whoami(call: &CommandCall) -> Result<()> {
    // A sync is needed only with `CONFER_SIGNING_KEY`, whose role may be unknown on this machine.
    let offline = call.selector.offline || call.selector.signing_key.is_none();
    for replica in call.context.open_all(&Selector { offline, ..call.selector.clone() })? {
        call.ui.emit(&admin::get_identity(&replica.seat()?)?)?;
    }
    Ok(())
}

pub(super) fn run_sync(call: &CommandCall) -> Result<()> {
    let mut result = Ok(());
    for replica in call.context.open_all(&call.selector)? {
        let tip = match replica.select_for_advice().require_synced() {
            Ok(tip) => tip,
            Err(error) => {
                result = result.and(Err(call.context.qualify_failure(&error).into()));
                continue;
            }
        };
        let address = Untrusted::from(replica.get_address().to_string());
        call.ui.emit(&HubSynced { hub: address, tip })?;
        if let Some(seat) = replica.find_seat()?
            && let refused_count @ 1.. = query::list_refusals(&seat)?.len()
        {
            call.emit_notice(
                NoticeLevel::Warning,
                format!("{} refused: `git confer outbox` says why", format_count(refused_count, "queued message")),
            );
        }
    }
    call.context.advice_scope.clear();
    result
}

pub(super) fn run_reconnect(call: &CommandCall) -> Result<()> {
    call.ui.emit(&admin::reconnect_seat(call.context, &call.selector)?)
}

impl Leave {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let leave_seat = || {
            let replica = call.open_replica()?;
            let seat = replica.seat()?;
            let (released, address) = (
                admin::leave_seat(&seat, self.release, call.is_confirmed)?,
                Untrusted::from(replica.get_address().to_string()),
            );
            call.ui.emit(&LeaveReport {
                role: seat.get_role(),
                hub: address,
                released: &released,
                is_release: self.release,
            })
        };
        leave_seat().or_else(|error| match Failure::of(&error) {
            failure if failure.code == Code::NoSeat && !self.release => {
                call.emit_notice(NoticeLevel::Info, format!("nothing to leave: {failure}"));
                Ok(())
            }
            _ => Err(error),
        })
    }
}

impl Seats {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let seats = admin::list_seats(call.context, self.prune, call.is_confirmed)?;
        match seats.is_empty() {
            true => call
                .emit_notice(NoticeLevel::Info, "no seats on this machine; `git confer init --role <role>` makes one"),
            false if call.ui.is_json => seats.iter().try_for_each(|seat| call.ui.emit(seat))?,
            false => call.ui.print_line(&render::format_seats(&seats))?,
        }
        if !self.prune && seats.iter().any(|seat| seat.is_missing) {
            call.emit_notice(NoticeLevel::Info, "`git confer seats --prune` forgets those that are gone; if one has only moved, first run `git confer seats` in it");
        }
        Ok(())
    }
}
