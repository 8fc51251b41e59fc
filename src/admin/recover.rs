//! Recovery from a rewritten history: restoring the accepted history, or accepting the hub's.

use std::collections::HashMap;

use crate::context::NoticeLevel;
use crate::error::{Code, Failure, Result};
use crate::fold::AlarmKind;
use crate::fold::board::Request;
use crate::format::{Oid, format_truncated_list};
use crate::git::{Author, CommitBuilder, RESTORE_SUBJECT, Transport};
use crate::replica::{Replica, ReplicaLock, Seat, apply_commits, list_new_commits, push_history};
use crate::send::{Action, Draft, SendOptions, send_draft};

/// The action that a recovery performed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecoveryOutcome {
    NotNeeded,
    /// The hub had only lost commits, and has them again.
    FastForwarded,
    /// The hub's commits are now on a side branch of the accepted history.
    Merged,
    Accepted,
    /// Requests that had transitions on both sides of a merge can be claimed again.
    Resolved,
}

/// The state after a recovery.
#[derive(Debug, Clone)]
pub(crate) struct RecoveryReport {
    pub outcome: RecoveryOutcome,
    pub tip: Option<Oid>,
    /// The number of signed messages that were in the accepted history, and are not in the hub's.
    pub dropped_count: usize,
}

fn is_rewritten(replica: &Replica) -> Result<bool> {
    match replica.require_online() {
        Err(error) if Failure::of(&error).code == Code::RewrittenHistory => Ok(true),
        // An explicit recovery does not wait for a lagging replica's grace period.
        result => result.map(|()| replica.is_lagging()),
    }
}

/// Publishes a `resolve` event for each contested request, which accepts the request's current state.
fn resolve_contested_requests(replica: &Replica, is_confirmed: bool) -> Result<RecoveryReport> {
    let mut contested = replica.index.list_unfinished_requests()?;
    contested.retain(|request| request.contested);
    if !contested.is_empty() && !is_confirmed {
        let describe_request = |request: &Request| {
            let holder = request.get_holder().map(|holder| format!(" by {holder}")).unwrap_or_default();
            format!("{} stays {}{holder}", request.id.as_short_str(), request.status)
        };
        let failure = Code::NeedsYes.with_message(format!(
            "this would allow claims again on the requests that both sides of a merge moved: {}",
            format_truncated_list(contested.iter().map(describe_request))
        ));
        return Err(failure.with_hint("stop any other role that works on them, then run this again with --yes").into());
    }
    for request in &contested {
        let draft = Draft {
            action: Action::Resolve { request: request.id.clone() },
            summary: Some("a person has checked the conflicting merge".into()),
            ..Draft::default()
        };
        send_draft(
            &replica.find_seat()?.map_or_else(|| replica.get_first_seat(), Ok)?,
            &draft,
            &SendOptions { no_queue: true, is_confirmed },
        )?;
    }
    if !contested.is_empty() {
        acknowledge_alarms_of_kind(replica, AlarmKind::ConflictingMerge)?;
    }
    let outcome = if contested.is_empty() { RecoveryOutcome::NotNeeded } else { RecoveryOutcome::Resolved };
    Ok(RecoveryReport { outcome, tip: replica.get_accepted_tip()?, dropped_count: 0 })
}

fn acknowledge_alarms_of_kind(replica: &Replica, kind: AlarmKind) -> Result<()> {
    replica
        .store
        .list_alarms()?
        .iter()
        .filter(|alarm| alarm.finding.kind == kind)
        .try_for_each(|alarm| replica.store.acknowledge_alarm(&alarm.id))
}

/// Replaces the accepted history with the hub's. Pins are unchanged.
pub(crate) fn accept_rewrite(replica: &Replica, is_confirmed: bool) -> Result<RecoveryReport> {
    if !is_rewritten(replica)? {
        return resolve_contested_requests(replica, is_confirmed);
    }
    let lock = replica.acquire_lock()?;
    let tip = replica.create_transport().fetch()?.ok_or_else(|| {
        let hint = format!(
            "run `git confer recover --restore`; or to reset the local state, delete {}",
            replica.directory.display()
        );
        Code::NotAHub.with_message("the hub has no history to accept").with_hint(hint)
    })?;
    let (transaction, objects) = (replica.index.begin_transaction()?, replica.mirror.open_objects()?);
    let old_blobs = replica.index.list_signed_blobs()?;
    transaction.clear_tables()?;
    let steps = list_new_commits(&replica.index, &objects, tip)?.unwrap_or_default();
    let outcome = apply_commits(&transaction, &objects, &steps, &|verified_count| {
        replica.context.report_verification_progress(verified_count, steps.len())
    })?;
    let new_blobs: HashMap<_, _> = replica.index.list_signed_blobs()?.into_iter().collect();
    let dropped_count = old_blobs.iter().filter(|(blob, _)| !new_blobs.contains_key(blob)).count();
    let ignored_count =
        old_blobs.iter().filter(|(blob, is_applied)| *is_applied && new_blobs.get(blob) == Some(&false)).count();
    if ignored_count > 0 {
        let warning = format!(
            "{ignored_count} request(s) or transition(s) are ignored in the hub's history: check `git confer requests`"
        );
        replica.context.emit_notice(NoticeLevel::Warning, warning);
    }
    if !is_confirmed {
        let failure = Code::NeedsYes.with_message(format!(
            "this would replace the accepted history with the hub's ({}), and drop {dropped_count} signed message(s)",
            tip.to_short_hex()
        ));
        return Err(failure.with_hint("if an operator has approved this, run this again with --yes").into());
    }
    lock.pin_hub(steps.first().map_or(tip, |root| root.id), tip)?;
    replica.save_fold_outcome(&outcome)?;
    lock.advance_tip(transaction, tip)?;
    finish_recovery(replica, &lock, RecoveryOutcome::Accepted, dropped_count)
}

fn finish_recovery(
    replica: &Replica,
    lock: &ReplicaLock,
    outcome: RecoveryOutcome,
    dropped_count: usize,
) -> Result<RecoveryReport> {
    replica.context.deadline.renew();
    lock.sync_with_hub()?;
    replica.outage.take();
    acknowledge_alarms_of_kind(replica, AlarmKind::RewrittenHistory)?;
    replica.announce_alarms()?;
    Ok(RecoveryReport { outcome, tip: replica.get_accepted_tip()?, dropped_count })
}

/// Restores the accepted history without a forced push, so that messages sent since the rewrite are kept.
pub(crate) fn restore_history(seat: &Seat, is_confirmed: bool) -> Result<RecoveryReport> {
    let replica = seat.replica;
    let is_missing = !replica.offline && Transport::is_missing_or_empty(&replica.address);
    if !is_missing && !is_rewritten(replica)? {
        return resolve_contested_requests(replica, is_confirmed);
    }
    let Some(accepted) = replica.get_accepted_tip()? else {
        let failure = Code::CorruptState.with_message("this machine no longer has the accepted history");
        return Err(failure.with_hint("restore from another machine, or run `git confer recover --accept`").into());
    };
    if !is_confirmed {
        let failure = Code::NeedsYes.with_message(format!(
            "this would put the accepted history ({}) back on {}, keeping any mail sent since",
            accepted.to_short_hex(),
            replica.address
        ));
        return Err(failure.with_hint("if an operator has approved this, run this again with --yes").into());
    }
    Transport::ensure_repository(&replica.address)?;
    let lock = replica.acquire_lock()?;
    let transport = replica.create_transport().with_write_lock()?;
    loop {
        let hub_tip = transport.fetch()?;
        if hub_tip.is_some() && lock.accept_tip(hub_tip)? {
            drop(transport);
            return finish_recovery(replica, &lock, RecoveryOutcome::NotNeeded, 0);
        }
        let (tip, outcome) = match hub_tip {
            Some(side_tip) if !replica.index.has_commit(side_tip)? => {
                (create_restoring_merge(seat, accepted, side_tip)?, RecoveryOutcome::Merged)
            }
            _ => (accepted, RecoveryOutcome::FastForwarded),
        };
        match push_history(&transport, hub_tip, tip)? {
            Ok(()) => {
                drop(transport);
                return finish_recovery(replica, &lock, outcome, 0);
            }
            Err(_) if !replica.context.deadline.get_remaining().is_zero() && transport.fetch()? != hub_tip => {}
            Err(failure) => return Err(failure.into()),
        }
    }
}

pub(crate) fn create_restoring_merge(seat: &Seat, first_parent: Oid, second_parent: Oid) -> Result<Oid> {
    let mut builder = CommitBuilder::new(seat.replica.mirror.open_objects()?, Some(first_parent))?;
    let author =
        Author { role: &seat.role, key: &seat.load_signing_key()?, time: seat.replica.context.get_current_time() };
    let merge = builder.create_merge_commit(author, &format!("{}: {RESTORE_SUBJECT}", seat.role), second_parent)?;
    seat.replica.mirror.store_pack(&builder.into_pack()).map(|()| merge)
}
