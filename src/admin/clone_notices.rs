//! Notifies a clone, once, of new messages and findings. Used by the remote helper and the git hooks.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::PathBuf;

use super::gate::update_gate_index;
use crate::context::{Context, NoticeLevel};
use crate::error::{Code, Result};
use crate::fold::{AlarmKind, Seq};
use crate::format::{Oid, format_truncated_list};
use crate::git::{Address, Repo, Worktree};
use crate::query::{Snapshot, list_unread};
use crate::replica::{Replica, ReplicaLock, Seat, SyncPolicy, apply_commits, list_new_commits};
use crate::state::IndexTransaction;
use crate::system::{FileLock, get_parent};

/// A file that stores the last commit for which a clone received one kind of notice. Deleting it repeats a notice.
struct NoticeCursor(PathBuf);

impl NoticeCursor {
    fn new(clone: &Worktree, kind: &str) -> Self {
        Self(clone.private_repo.get_confer_directory().join(format!("told-{kind}")))
    }

    fn load(&self) -> Option<Oid> {
        fs::read_to_string(&self.0).ok()?.parse().ok()
    }

    fn save(&self, tip: Oid) -> Result<()> {
        fs::create_dir_all(get_parent(&self.0))?;
        Ok(fs::write(&self.0, format!("{tip}\n"))?)
    }
}

/// Handles an update of the hub's branch in a clone: updates the index, which wakes this machine's waiters, and reports
/// new messages. Returns true if the index update was only a preview, so [`sync_clone`] should follow.
pub(crate) fn handle_clone_update(context: &Context) -> Result<bool> {
    let Some(clone) = &context.place.worktree else { return Ok(false) };
    let Some((remote, address)) = clone.find_hub_remote() else { return Ok(false) };
    let cursor = NoticeCursor::new(clone, "mail");
    // Both hooks of one pull may run concurrently.
    fs::create_dir_all(clone.private_repo.get_confer_directory())?;
    let _lock = FileLock::acquire(&clone.private_repo.get_confer_directory().join("nudge"), &context.deadline)?;
    let tracking_tip = clone.common_repo.read_ref(&Worktree::format_tracking_ref(&remote))?;
    let Some(tip) = tracking_tip.filter(|&tip| Some(tip) != cursor.load()) else { return Ok(false) };
    let replica = Replica::load(context, &address)?;
    // A `tip` that is not indexed, or that was rewound, requires verification against the hub.
    let needs_verification = replica.index.get_seq_after(Some(tip))? <= replica.index.get_seq_after(cursor.load())?;
    let preview = needs_verification.then(|| preview_fetch(&replica, &clone.common_repo, tip)).transpose()?.flatten();
    if needs_verification && preview.is_none() {
        replica.sync(SyncPolicy::Fetch)?;
    }
    let (start_seq, end_seq) = (replica.index.get_seq_after(cursor.load())?, replica.index.get_seq_after(Some(tip))?);
    report_findings(&replica, Some(clone))?;
    for seat in context.place.list_bound_seats()?.into_iter().filter(|seat| seat.hub == address) {
        if let Some(record) = replica.store.get_seat(&seat.role)? {
            report_new_messages(
                &Seat { replica: &replica, role: seat.role, key_file: record.key_file },
                start_seq,
                end_seq,
            )?;
        }
    }
    cursor.save(tip)?;
    Ok(preview.is_some())
}

/// Syncs the current clone's hub. Alarms are left for the next command to announce.
pub(crate) fn sync_clone(context: &Context) -> Result<()> {
    let hub_remote = context.place.worktree.as_ref().and_then(Worktree::find_hub_remote);
    hub_remote.map_or(Ok(()), |(_, address)| Replica::load(context, &address)?.sync(SyncPolicy::Fetch))
}

/// Handles an update of `main` in a bare hub: updates the index, if this user has ever opened that hub.
pub(crate) fn handle_hub_update(context: &Context, hub: &Repo) -> Result<()> {
    update_gate_index(context, hub)?;
    let address = Address::from_path(hub.as_path());
    if context.home.get_hub_directory(&address).exists() {
        let replica = Replica::load(context, &address)?;
        replica.acquire_lock()?.fetch_and_accept(&replica.create_transport())?;
    }
    Ok(())
}

/// Verifies the commits that git has just fetched from a remote hub, so that git does not wait for a second round trip.
/// The transaction is never committed, because a tracking ref is not authoritative.
fn preview_fetch<'a>(
    replica: &'a Replica,
    clone: &Repo,
    tip: Oid,
) -> Result<Option<(IndexTransaction<'a>, ReplicaLock<'a>)>> {
    if matches!(replica.address, Address::Path(_)) || replica.get_accepted_tip()?.is_none() {
        return Ok(None);
    }
    let lock = replica.acquire_lock()?;
    lock.update_index()?;
    let (transaction, objects) = (replica.index.begin_transaction()?, clone.open_objects()?);
    let Some(steps) = list_new_commits(&replica.index, &objects, tip)? else { return Ok(None) };
    apply_commits(&transaction, &objects, &steps, &|verified_count| {
        replica.context.report_verification_progress(verified_count, steps.len())
    })?;
    Ok(Some((transaction, lock)))
}

/// Announces the forgeries and alarms that are new to `clone`, or to this machine.
pub(crate) fn report_findings(replica: &Replica, clone: Option<&Worktree>) -> Result<()> {
    let mut findings = replica.store.take_unannounced_findings()?;
    if let Some((cursor, tip)) = clone.map(|clone| NoticeCursor::new(clone, "findings")).zip(replica.index.get_tip()?)
        && cursor.load() != Some(tip)
    {
        let new_findings = replica.index.list_findings_after(replica.index.get_seq_after(cursor.load())?)?;
        if !new_findings.is_empty() {
            let acknowledged_ids =
                replica.store.list_alarms()?.into_iter().filter(|alarm| alarm.is_acknowledged).map(|alarm| alarm.id);
            let mut skipped_ids: HashSet<_> =
                acknowledged_ids.chain(findings.iter().map(|finding| finding.compute_id())).collect();
            findings.extend(new_findings.into_iter().filter(|finding| skipped_ids.insert(finding.compute_id())));
        }
        cursor.save(tip)?;
    }
    replica.announce_findings(findings);
    if let Some(stale) = replica.get_staleness().filter(|stale| stale.code == Code::RewrittenHistory) {
        replica.context.emit_notice(
            NoticeLevel::Alarm,
            format!("{}: {}; {}", AlarmKind::RewrittenHistory, stale.reason, stale.hint.unwrap_or_default()),
        );
    }
    Ok(())
}

/// Emits one line, which contains no untrusted text. Marks nothing as read.
fn report_new_messages(seat: &Seat, start_seq: Seq, end_seq: Seq) -> Result<()> {
    let (mut unread, _) = list_unread(seat, &Snapshot::open(seat.replica)?, start_seq)?;
    unread.retain(|message| message.seq < end_seq);
    let senders: BTreeSet<_> = unread.iter().flat_map(|message| &message.author).map(|role| role.as_str()).collect();
    if !unread.is_empty() {
        let senders = format_truncated_list(senders);
        let noun = if unread.len() == 1 { "message" } else { "messages" };
        let line = format!("{} new {noun} for {} from {senders}: run `git confer inbox`", unread.len(), seat.role);
        seat.replica.context.emit_notice(NoticeLevel::Info, line);
    }
    Ok(())
}
