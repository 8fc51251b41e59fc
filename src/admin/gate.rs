//! The gate: the remote helper's push validation, applied by the hub to every client.
//!
//! It keeps a disposable index inside the hub, and reads nothing from any user's home directory.

use std::fs;
use std::path::Path;

use crate::context::Context;
use crate::error::{Code, Failure, Result};
use crate::fold::{BranchKind, Violation};
use crate::format::{Name, Oid};
use crate::git::heartbeat::HeartbeatObjects;
use crate::git::{MAIN_REF, ObjectDatabase, PRESENCE_REF_PREFIX, Repo};
use crate::replica::{
    apply_commits, build_forced_push_error, build_non_main_ref_error, list_new_commits, prefix_with_commit,
    refold_reordered_log, validate_commits, validate_push, verify_heartbeat,
};
use crate::state::Index;
use crate::system::FileLock;

/// A file in the hub's `confer` directory. A hooks directory can be shared, so the hook alone does not enable the gate.
pub(crate) const GATE_MARKER: &str = "gate";

/// One line of a `pre-receive` hook's input. `None` is a ref that does not exist.
pub struct RefUpdate {
    pub ref_name: String,
    pub old_id: Option<Oid>,
    pub new_id: Option<Oid>,
}

struct Gate<'a> {
    context: &'a Context,
    hub: &'a Repo,
    objects: ObjectDatabase,
    index: Index,
    _lock: Option<FileLock>,
}

/// Resets the gate's index, so that the hub's current history becomes the accepted one.
pub(crate) fn initialize_gate(context: &Context, hub: &Repo) -> Result<()> {
    fs::create_dir_all(hub.get_confer_directory())?;
    let gate = Gate::open(context, hub, None)?;
    let transaction = gate.index.begin_transaction()?;
    transaction.clear_tables()?;
    transaction.commit()?;
    gate.update_index().map(drop)
}

/// Adds a completed push to the gate's index, if the gate is enabled, so that a later rewind is detected.
pub(crate) fn update_gate_index(context: &Context, hub: &Repo) -> Result<()> {
    if hub.get_confer_directory().join(GATE_MARKER).exists() {
        Gate::open(context, hub, None)?.update_index()?;
    }
    Ok(())
}

/// Returns a failure for each rejected element of `updates`. The pushed objects are in `quarantine`.
pub(crate) fn validate_ref_updates(
    context: &Context,
    hub: &Repo,
    quarantine: Option<&Path>,
    updates: &[RefUpdate],
) -> Result<Vec<Failure>> {
    let gate = Gate::open(context, hub, quarantine)?;
    let is_intact = gate.update_index()?;
    let validate_update = |update: &RefUpdate| match (update.ref_name.strip_prefix(PRESENCE_REF_PREFIX), update.new_id)
    {
        (Some(role), _) => gate.validate_heartbeat_update(role, update),
        (None, _) if update.ref_name != MAIN_REF => Ok(Some(build_non_main_ref_error(&update.ref_name))),
        (None, None) => Ok(Some(build_forced_push_error(None))),
        (None, Some(tip)) if is_intact => gate.validate_main_update(update.old_id, tip),
        (None, Some(tip)) => gate.validate_restoration(tip),
    };
    updates.iter().filter_map(|update| validate_update(update).transpose()).collect()
}

impl<'a> Gate<'a> {
    fn open(context: &'a Context, hub: &'a Repo, quarantine: Option<&Path>) -> Result<Self> {
        let objects_directory = hub.get_objects_directory();
        let objects = ObjectDatabase::open(
            &[Some(objects_directory.as_path()), quarantine].into_iter().flatten().collect::<Vec<_>>(),
        )?;
        let stored_index = FileLock::acquire(&hub.get_confer_directory().join("gate-lock"), &context.deadline)
            .and_then(|lock| Ok((Index::open(&hub.get_confer_directory(), &context.deadline)?, Some(lock))));
        // Another OS user may own the stored index. An in-memory index is slow, but does not skip validation.
        let (index, _lock) = stored_index.or_else(|_| Index::open_in_memory().map(|index| (index, None)))?;
        Ok(Self { context, hub, objects, index, _lock })
    }

    /// Indexes the hub's new commits. Returns false if its history was rewritten without passing through the gate.
    fn update_index(&self) -> Result<bool> {
        let Some(tip) = self.hub.read_ref(MAIN_REF)? else { return Ok(self.index.get_tip()?.is_none()) };
        let transaction = self.index.begin_transaction()?;
        let show_progress =
            |verified_count, total_count| self.context.report_verification_progress(verified_count, total_count);
        let outcome = match list_new_commits(&self.index, &self.objects, tip)? {
            Some(steps) => Some(apply_commits(&transaction, &self.objects, &steps, &|verified_count| {
                show_progress(verified_count, steps.len())
            })?),
            None => refold_reordered_log(&transaction, &self.objects, tip, &show_progress)?,
        };
        if outcome.is_none() {
            return Ok(false);
        }
        transaction.commit().map(|()| true)
    }

    fn validate_main_update(&self, old_tip: Option<Oid>, tip: Oid) -> Result<Option<Failure>> {
        let base = self.index.get_tip()?;
        if old_tip != base {
            return Ok(Some(
                Code::NotPermitted
                    .with_message("main has moved (fetch first)")
                    .with_hint("run `git pull --rebase`, and push again"),
            ));
        }
        // A hub's first commits precede any role that could sign them.
        if base.is_none() {
            let root = list_new_commits(&self.index, &self.objects, tip)?.and_then(|steps| Some(steps.first()?.id));
            return Ok(crate::git::load_manifest(&self.objects, root.unwrap_or(tip), tip)
                .err()
                .map(|error| Failure::of(&error)));
        }
        Ok(match validate_push(&self.index.begin_transaction()?, &self.objects, tip)? {
            Ok(Some(_)) => None,
            Ok(None) => Some(build_forced_push_error(Some(tip))),
            Err(failure) => Some(failure),
        })
    }

    /// While the history is rewritten, accepts only what `recover --restore` pushes.
    fn validate_restoration(&self, tip: Oid) -> Result<Option<Failure>> {
        let transaction = self.index.begin_transaction()?;
        let Some(steps) = list_new_commits(&self.index, &self.objects, tip)? else {
            let failure = Code::RewrittenHistory.with_message("the hub's history was rewritten");
            return Ok(Some(failure.with_hint(
                "run `git confer recover --restore`; or to keep it, `git confer hooks install --gate` in the hub",
            )));
        };
        let is_signature_violation =
            |violation: &Violation| matches!(violation, Violation::Unsigned | Violation::UnknownKey);
        let verdict = validate_commits(&transaction, &self.objects, &steps, |commit, violation| {
            commit.branch_kind == BranchKind::Discarded || (commit.is_merge() && !is_signature_violation(violation))
        })?;
        Ok(verdict.err().map(prefix_with_commit))
    }

    fn validate_heartbeat_update(&self, role: &str, update: &RefUpdate) -> Result<Option<Failure>> {
        let role = Name::parse_canonical(role).map(|name| self.index.find_role(&name)).transpose()?.flatten();
        let verify_object = |id: Option<Oid>| match (&role, id.and_then(|id| HeartbeatObjects::read(&self.objects, id)))
        {
            (None, _) => Ok(Err("no role has that name")),
            (_, None) => Ok(Err("it is not a heartbeat")),
            (Some(role), Some(heartbeat)) => {
                verify_heartbeat(&heartbeat, &role.name, role.key, &self.index, self.context.get_current_time())
            }
        };
        let reason = match (verify_object(update.new_id)?, verify_object(update.old_id)?) {
            (Err(reason), _) => reason,
            (Ok(new), Ok(old)) if new.last_seen < old.last_seen => "it is older than the heartbeat it replaces",
            _ => return Ok(None),
        };
        let failure = Code::NotPermitted.with_message(format!("{}: {reason}", update.ref_name));
        Ok(Some(failure.with_hint("leave heartbeats to git-confer, which signs them with the role's key")))
    }
}
