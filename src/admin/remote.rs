//! The remote helper's operations: serving the mirror, and relaying the pushes that the fold accepts.

use std::fs;
use std::path::PathBuf;

use crate::context::{Context, ResolvedHub, Selector};
use crate::error::{Code, Result};
use crate::fold::Seq;
use crate::format::{Name, Oid};
use crate::git::{
    Address, MAIN_REF, ObjectDatabase, PRESENCE_REF_PREFIX, Pack, Repo, Worktree, copy_history, find_first_secret,
    hard_link_packs,
};
use crate::replica::{
    OWN_KEY_SECRET_KIND, Replica, SyncPolicy, Transaction, build_forced_push_error, build_non_main_ref_error,
    list_new_commits, prefix_with_commit,
};
use crate::trust::Attribution;

/// The options of a `git push` through the helper.
#[derive(Debug, Clone, Copy)]
pub(crate) struct PushOptions {
    pub force: bool,
    pub dry_run: bool,
    pub allow_secret: bool,
}

/// Syncs the hub for a fetch or a push, and selects the roles that are bound to the clone. An unreachable hub is an
/// error, but for a rewritten hub the accepted history is served.
pub(crate) fn open_remote<'a>(context: &'a Context, address: &Address) -> Result<Replica<'a>> {
    let mut seats = if context.place.worktree.is_some() { context.place.list_bound_seats()? } else { Vec::new() };
    seats.retain(|seat| seat.hub == *address);
    let resolved_hub = ResolvedHub { hub: address.clone(), roles: seats.into_iter().map(|seat| seat.role).collect() };
    Replica::open(context, resolved_hub, &Selector::default(), SyncPolicy::RequireFetch)
}

/// Returns the accepted tip and every verified heartbeat, with their ref names. First publishes a heartbeat for the
/// clone's role, if it has one.
pub(crate) fn list_advertised_refs(replica: &Replica) -> Result<Vec<(String, Oid)>> {
    if let Some(seat) = replica.find_seat()? {
        seat.publish_heartbeat();
    }
    replica.list_heartbeats()?;
    let heartbeat_refs = replica
        .store
        .list_heartbeats(None)?
        .into_iter()
        .map(|(role, (id, _))| (format!("{PRESENCE_REF_PREFIX}{role}"), id));
    Ok(replica.get_accepted_tip()?.map(|tip| (MAIN_REF.into(), tip)).into_iter().chain(heartbeat_refs).collect())
}

/// Copies `requested_ids`, which must be accepted commits or verified heartbeats, to `clone`. If `is_new_clone` and one
/// pack contains them all, returns the path of a `.keep` file for that pack.
pub(crate) fn serve_objects(
    replica: &Replica,
    clone: &Repo,
    requested_ids: &[Oid],
    is_new_clone: bool,
) -> Result<Option<PathBuf>> {
    let (context, heartbeats) = (replica.context, replica.store.list_heartbeat_objects()?);
    let (mut pack, mut keep_file) = (Pack::default(), None);
    for &id in requested_ids {
        if let Some((_, heartbeat)) = heartbeats.iter().find(|(_, heartbeat)| heartbeat.id == id) {
            heartbeat.add_to_pack(&mut pack)?;
        } else if !replica.index.has_commit(id)? {
            let failure = Code::NotPermitted.with_message(format!("{id} is not in the accepted log"));
            return Err(failure.with_hint("fetch main, or try again if it was a heartbeat").into());
        } else if let Some(pack_index) =
            is_new_clone.then(|| hard_link_packs(&replica.mirror, clone, id)).transpose()?.flatten()
        {
            keep_file = (requested_ids.len() == 1).then(|| pack_index.with_extension("keep"));
        } else {
            copy_history(&replica.mirror, clone, id, &context.deadline, &*context.on_progress)?;
        }
    }
    clone.store_pack(&pack)?;
    keep_file.map(|keep_file| Ok(fs::write(&keep_file, "git-remote-confer\n").map(|()| keep_file)?)).transpose()
}

/// Sets `refs/presence/*` in `clone` to exactly the verified heartbeats.
pub(crate) fn copy_presence_refs(replica: &Replica, clone: &Worktree) -> Result<()> {
    let (heartbeats, existing_refs) = (
        replica.store.list_heartbeat_objects()?,
        clone.common_repo.list_role_refs(PRESENCE_REF_PREFIX).unwrap_or_default(),
    );
    let (mut pack, mut changed_refs) = (Pack::default(), Vec::new());
    for (role, heartbeat) in
        heartbeats.iter().filter(|(role, heartbeat)| !existing_refs.contains(&(role.clone(), heartbeat.id)))
    {
        heartbeat.add_to_pack(&mut pack)?;
        changed_refs.push((role.clone(), heartbeat.id));
    }
    let is_obsolete = |role: &Name| heartbeats.iter().all(|(heartbeat_role, _)| heartbeat_role != role);
    let obsolete_roles: Vec<_> = existing_refs.into_iter().map(|(role, _)| role).filter(is_obsolete).collect();
    if changed_refs.is_empty() && obsolete_roles.is_empty() {
        return Ok(());
    }
    clone.common_repo.store_pack(&pack)?;
    clone.update_presence_refs(&changed_refs, &obsolete_roles, &replica.context.deadline)
}

/// Publishes `tip` from `clone` to `ref_name`, unchanged, if the fold accepts every commit. Returns false if the hub
/// has commits that `tip` lacks.
pub(crate) fn relay_push(
    replica: &Replica,
    clone: &Repo,
    ref_name: &str,
    tip: Option<Oid>,
    options: PushOptions,
) -> Result<bool> {
    if ref_name != MAIN_REF {
        return Err(build_non_main_ref_error(ref_name).into());
    }
    let tip = tip.ok_or_else(|| build_forced_push_error(None))?;
    replica.require_online()?;
    let (context, lock) = (replica.context, replica.acquire_lock()?);
    let transport = replica.create_transport().with_write_lock()?;
    lock.update_index()?;
    let base = replica.get_accepted_tip()?;
    let objects = ObjectDatabase::open(&[&replica.mirror.get_objects_directory(), &clone.get_objects_directory()])?;
    let steps = list_new_commits(&replica.index, &objects, tip)?.unwrap_or_default();
    if let Some(secret) = find_first_secret(&objects, &steps, |text| replica.find_secret(text, options.allow_secret))? {
        let reason = format!("{} appears to contain {}, and the log can never be edited", secret.location, secret.kind);
        let override_hint = if secret.kind == OWN_KEY_SECRET_KIND { "" } else { ", or push with `-o allow-secret`" };
        let failure = Code::Secret.with_message(reason).with_hint(format!("remove it from that commit{override_hint}"));
        return Err(prefix_with_commit((secret.commit, failure)).into());
    }
    let mut transaction = Transaction::begin(&lock)?;
    let start_seq = replica.index.get_seq_after(base)?;
    let Some(takeovers) = transaction.add_pushed_commits(&objects, tip)? else {
        return if options.force { Err(build_forced_push_error(Some(tip)).into()) } else { Ok(false) };
    };
    if options.dry_run || base == Some(tip) {
        return Ok(true);
    }
    record_pushed_messages(replica, start_seq)?;
    copy_history(clone, &replica.mirror, tip, &context.deadline, &*context.on_progress)?;
    let is_published = transaction.publish(&transport)?.into_result()?.is_ok();
    if is_published {
        replica.check_takeovers(&takeovers)?;
    }
    Ok(is_published)
}

/// Records the pushed messages that this machine's seats signed, so that local readers can determine their proximity.
fn record_pushed_messages(replica: &Replica, start_seq: Seq) -> Result<()> {
    let (seats, project) = (replica.store.list_seats()?, replica.context.place.get_project_id()?);
    let mut messages = replica.index.list_latest_messages(start_seq, None, None)?;
    messages.retain(|stored| {
        stored.attribution == Attribution::Signed
            && stored.message.header.from.as_name().is_some_and(|role| seats.contains_key(&role))
    });
    replica.store.with_write_transaction(|| {
        messages.iter().try_for_each(|stored| {
            replica.store.record_sent_message(&stored.message.header.id, stored.blob, project.as_ref())
        })
    })
}
