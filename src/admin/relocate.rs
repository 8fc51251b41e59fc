//! Moving a hub, together with this machine's state for it.

use std::ffi::OsStr;

use super::gate::GATE_MARKER;
use super::recover::{accept_rewrite, create_restoring_merge};
use super::seats::list_worktrees;
use crate::context::{Context, NoticeLevel, Selector};
use crate::error::{Code, Failure, Result};
use crate::fold::BranchKind;
use crate::format::{Name, Oid, quote_shell_word};
use crate::git::exposure::{self, Exposure};
use crate::git::{Address, Pack, Transport};
use crate::replica::{LONG_POLL_REFUSED_FILE, Replica, SyncPolicy, list_new_commits, push_history};
use crate::state::{Index, Store};
use crate::system::{self, FileLock};

const EMPTY_REPOSITORY_HINT: &str =
    "create an empty, bare, SHA-1 repository that you can push to, and give its address";

/// The state of the hub at the old address after a move.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum OldHubState {
    /// It rejects writes, and reports the new address.
    Closed,
    /// This machine cannot modify it.
    Unchanged,
    Unreachable,
}

/// The result of `hub move`.
#[derive(Debug, Clone)]
pub(crate) struct MoveReport {
    pub old_address: String,
    pub new_address: String,
    pub seats: Vec<Name>,
    /// `None` if this machine had already completed the move.
    pub old_hub: Option<OldHubState>,
}

/// The relation of the log at the new address to the accepted log.
#[derive(Clone, Copy, PartialEq)]
enum HistoryRelation {
    /// It is empty, or is a prefix of the accepted log.
    Behind(Option<Oid>),
    UpToDateOrAhead,
    /// Each has commits that the other lacks.
    Diverged(Oid),
    /// It contains the accepted log on the side branch of a merge.
    Merged,
}

/// Copies the hub's log to `address`, unless it is already there, and migrates this machine's seats, pins, tier, read
/// marks and outbox. Running it again completes an interrupted move.
pub(crate) fn move_hub(
    context: &Context,
    selector: &Selector,
    address: &OsStr,
    is_confirmed: bool,
) -> Result<MoveReport> {
    let (source, destination) = (context.resolve_single_hub(selector)?.hub, context.parse_new_address(address)?);
    if selector.offline {
        return Err(Code::Usage
            .with_message("a move requires a connection to the new hub")
            .with_hint("run it without --offline")
            .into());
    }
    let is_already_moved = match context.home.get_hub_directory(&source) {
        directory if directory.exists() => Store::open(&directory)?.1.address == destination,
        _ => selector.hub.is_none() && context.home.get_hub_directory(&destination).exists(),
    };
    let (old_hub, relation) = match is_already_moved {
        true => migrate_local_state(context, &source, &destination, &context.place.lock_bindings(&context.deadline)?)
            .map(|()| (None, None))?,
        false => Some(migrate_hub(&Replica::load(context, &source)?, &destination, is_confirmed)?).unzip(),
    };
    context.deadline.renew();
    let replica = Replica::load(context, &destination)?;
    replica.sync(SyncPolicy::Fetch)?;
    if matches!(relation, Some(HistoryRelation::Diverged(_) | HistoryRelation::Merged)) {
        accept_rewrite(&replica, true)?;
    }
    replica.get_staleness().into_iter().for_each(|stale| context.emit_notice(NoticeLevel::Warning, stale.reason));
    replica.announce_alarms()?;
    Ok(MoveReport {
        old_address: source.to_string(),
        new_address: destination.to_string(),
        seats: replica.store.list_seats()?.into_keys().collect(),
        old_hub,
    })
}

fn migrate_local_state(context: &Context, source: &Address, destination: &Address, lock: &FileLock) -> Result<()> {
    if source == destination {
        return Ok(());
    }
    context.home.rename_hub_directory(source, destination)?;
    system::trigger_fail_point("state-moved");
    for clone in list_worktrees(context)? {
        if let Some((remote, _)) = clone.find_hub_remote().filter(|(_, address)| address == source) {
            clone.set_remote_url(&remote, destination, &context.deadline)?;
        }
    }
    context.place.replace_hub_address(source, destination, lock)
}

/// For `init` and `join`: treats a repository at a hub's former address as a different hub. Fails if it is closed.
pub(crate) fn reuse_address(context: &Context, address: &Address) -> Result<()> {
    if context.home.get_hub_directory(address).is_symlink() {
        Transport::check_local_hub(address)?;
    }
    context.home.remove_hub_symlink(address)
}

fn migrate_hub(replica: &Replica, destination: &Address, is_confirmed: bool) -> Result<(OldHubState, HistoryRelation)> {
    let (context, lock) = (replica.context, replica.acquire_lock()?);
    // Fetch without flushing the outbox: queued messages must go to the new hub.
    let outage = match lock.fetch_and_accept(&replica.create_transport()).map_err(|error| Failure::of(&error)) {
        Err(failure) if failure.code == Code::RewrittenHistory || !failure.is_outage() => {
            return Err(failure.into());
        }
        result => result.err(),
    };
    replica.require_history()?;
    let mut relation = compare_histories(replica, destination)?;
    check_destination_unused(replica, destination)?;
    if let Some(risk) =
        if is_confirmed { None } else { describe_move_risk(replica, destination, relation, outage.as_ref())? }
    {
        return Err(Code::NeedsYes.with_message(risk).with_hint("to confirm, run this again with --yes").into());
    }
    copy_accepted_history(replica, destination, relation)?;

    let (local_hub, copied_tip) =
        (Transport::open_local_hub(&replica.address).ok().flatten(), replica.get_accepted_tip()?);
    let is_closed =
        local_hub.as_ref().map(|hub| hub.mark_moved(destination, &context.deadline)).transpose()? == Some(true);
    system::trigger_fail_point("old-hub-closed");
    // Copy the commits that were pushed during the first copy.
    if is_closed
        && lock.fetch_and_accept(&replica.create_transport()).and_then(|()| replica.get_accepted_tip())? != copied_tip
    {
        relation = compare_histories(replica, destination)?;
        copy_accepted_history(replica, destination, relation)?;
    }
    if local_hub.is_some_and(|hub| hub.get_confer_directory().join(GATE_MARKER).exists()) {
        context.emit_notice(
            NoticeLevel::Warning,
            "the gate does not move: run `git confer hooks install --gate` in the new hub",
        );
    }

    let bindings_lock = context.place.lock_bindings(&context.deadline)?;
    replica.get_timestamp_file(LONG_POLL_REFUSED_FILE).remove();
    replica.store.update_hub_record(|hub| hub.address = destination.clone())?;
    migrate_local_state(context, &replica.address, destination, &bindings_lock)?;
    let unclosed_state = if outage.is_some() { OldHubState::Unreachable } else { OldHubState::Unchanged };
    Ok((if is_closed { OldHubState::Closed } else { unclosed_state }, relation))
}

fn create_transport<'a>(replica: &'a Replica, destination: &'a Address) -> Transport<'a> {
    replica.context.deadline.renew();
    Transport::new(destination, &replica.mirror, replica.context.get_transport_context())
}

/// Fails if `destination` has an unrelated history, or a hub that has moved elsewhere.
fn compare_histories(replica: &Replica, destination: &Address) -> Result<HistoryRelation> {
    if Transport::is_missing_or_empty(destination) {
        return Ok(HistoryRelation::Behind(None));
    }
    let transport = create_transport(replica, destination);
    let destination_tip = transport.fetch().map_err(|error| match Failure::of(&error) {
        failure if failure.code == Code::HubDenied => failure,
        failure => failure.with_hint(EMPTY_REPOSITORY_HINT),
    })?;
    Transport::open_local_hub(destination)?
        .filter(|hub| !hub.has_moved_to(&replica.address))
        .map_or(Ok(()), |hub| hub.check_not_moved())?;
    let objects = replica.mirror.open_objects()?;
    let steps = match destination_tip {
        None if transport.has_no_branches()? => return Ok(HistoryRelation::Behind(None)),
        None => Vec::new(),
        Some(tip) if list_new_commits(&replica.index, &objects, tip)?.is_some() => {
            return Ok(HistoryRelation::UpToDateOrAhead);
        }
        Some(tip) if replica.index.has_commit(tip)? => return Ok(HistoryRelation::Behind(destination_tip)),
        Some(tip) => list_new_commits(&Index::open_in_memory()?, &objects, tip)?.unwrap_or_default(),
    };
    let (root, accepted) = (replica.index.get_root()?, replica.get_accepted_tip()?);
    match destination_tip.filter(|_| steps.first().map(|step| step.id) == root) {
        Some(_) if let Some(step) = steps.iter().find(|step| Some(step.id) == accepted) => {
            Ok(if step.branch_kind == BranchKind::Discarded {
                HistoryRelation::Merged
            } else {
                HistoryRelation::UpToDateOrAhead
            })
        }
        Some(tip) => Ok(HistoryRelation::Diverged(tip)),
        None => {
            let failure = Code::AlreadyExists
                .with_message(format!("{destination} holds another history, so nothing was written to it"));
            Err(failure.with_hint(EMPTY_REPOSITORY_HINT).into())
        }
    }
}

/// Fails if this machine has seats or queued messages for `destination`, because the move replaces that state.
fn check_destination_unused(replica: &Replica, destination: &Address) -> Result<()> {
    let directory = replica.context.home.get_hub_directory(destination);
    let is_in_use = |(store, _): (Store, _)| anyhow::Ok(store.has_seats()? || !store.list_outbox_entries()?.is_empty());
    if directory.exists() && !directory.is_symlink() && Store::open(&directory).and_then(is_in_use)? {
        let failure =
            Code::AlreadyExists.with_message(format!("this machine has already joined {destination} as another hub"));
        return Err(failure
            .with_hint(format!(
                "run `git confer leave --hub {}` for each seat there, then this again",
                quote_shell_word(destination)
            ))
            .into());
    }
    Ok(())
}

fn describe_move_risk(
    replica: &Replica,
    destination: &Address,
    relation: HistoryRelation,
    outage: Option<&Failure>,
) -> Result<Option<String>> {
    let context = replica.context;
    let is_inside = |root| matches!(destination, Address::Path(path) if path.starts_with(root) && !path.starts_with(context.home.get_path()));
    Ok(match relation {
        _ if Transport::check_local_hub(destination).is_err_and(|error| Failure::of(&error).code == Code::HubMoved) => {
            Some(format!("the hub has moved from {destination} to where it is, and this would move it back"))
        }
        HistoryRelation::UpToDateOrAhead => None,
        HistoryRelation::Diverged(_) | HistoryRelation::Merged => Some(format!(
            "the old hub was written to after the move to {destination}: that mail is carried over, and its requests and claims are not"
        )),
        HistoryRelation::Behind(_)
            if context.place.worktree.as_ref().is_some_and(|worktree| is_inside(&worktree.root)) =>
        {
            Some(format!("{destination} is a directory inside this worktree; for a git remote, give its URL"))
        }
        HistoryRelation::Behind(destination_tip) => {
            let unchecked_warning = format!("not checked: whether {destination} can be read without credentials");
            match exposure::check_exposure(
                destination,
                destination_tip.is_none(),
                &create_transport(replica, destination),
                &context.deadline,
            )? {
                Exposure::Public(public_url) => {
                    Some(format!("anyone who can reach {public_url} could read the whole log, with no credentials"))
                }
                Exposure::NotChecked { resembles_forge: true } => Some(unchecked_warning),
                Exposure::NotChecked { .. } => {
                    context.emit_notice(NoticeLevel::Warning, unchecked_warning);
                    None
                }
                Exposure::Private => None,
            }
            .or(outage.map(|failure| format!("the old hub may have mail that this machine lacks: {failure}")))
        }
    })
}

/// On success, `destination` has every accepted commit.
fn copy_accepted_history(replica: &Replica, destination: &Address, relation: HistoryRelation) -> Result<()> {
    Transport::ensure_repository(destination)?;
    Transport::open_local_hub(destination)?.map(|hub| hub.clear_moved_marker()).transpose()?;
    let (destination_tip, tip) = match (relation, replica.get_accepted_tip()?) {
        (HistoryRelation::Behind(destination_tip), Some(accepted)) => (destination_tip, accepted),
        (HistoryRelation::Diverged(destination_tip), Some(accepted)) => {
            (Some(destination_tip), create_restoring_merge(&replica.get_first_seat()?, destination_tip, accepted)?)
        }
        _ => return Ok(()),
    };
    let transport = create_transport(replica, destination).with_write_lock()?;
    push_history(&transport, destination_tip, tip)?.map_err(|failure| match failure.code {
        Code::Unreachable => failure.with_hint(format!("run this again, or {EMPTY_REPOSITORY_HINT}")),
        _ => failure,
    })?;
    if destination_tip.is_some() {
        return Ok(());
    }
    let (heartbeats, mut pack) = (replica.store.list_heartbeat_objects()?, Pack::default());
    let refs =
        heartbeats.into_iter().map(|(role, heartbeat)| heartbeat.add_to_pack(&mut pack).map(|_| (role, heartbeat.id)));
    let refs = refs.collect::<Result<Vec<_>>>()?;
    // A failure is ignored, because each role's next heartbeat recreates its ref.
    let _ = (!refs.is_empty()).then(|| transport.publish_heartbeats(&refs, &pack));
    Ok(())
}
