//! Fetches a tip, verifies and folds its commits, and makes it the accepted tip.

use std::time::Duration;

use jiff::Timestamp;

use super::Replica;
use super::lock::ReplicaLock;
use super::sync::LAST_SYNC_FILE;
use super::validation::{apply_commits, list_new_commits, refold_reordered_log, split_into_chunks};
use crate::context::NoticeLevel;
use crate::error::{Code, Failure, Result};
use crate::fold::{AlarmKind, Finding, FoldOutcome, Seq};
use crate::format::Oid;
use crate::git::{self, Address, MAIN_REF, ObjectDatabase, OrderedCommit, Transport};
use crate::state::{IndexTransaction, read_key};
use crate::system::{self, ClockReading};

const LAG_FILE: &str = "lag";
const LAG_GRACE_PERIOD: Duration = Duration::from_mins(2);

impl Replica<'_> {
    /// A `state.db` restored from an older backup lacks the pins and alarms of commits folded since.
    pub(super) fn restore_missing_pins(&self) -> Result<()> {
        let Some(newest_role) = self.index.get_newest_role()? else { return Ok(()) };
        if self.store.get_pin(&newest_role)?.is_some() {
            return Ok(());
        }
        let new_bindings = self.index.list_roles()?.into_iter().map(|role| (role.name, role.key)).collect();
        self.save_fold_outcome(&FoldOutcome {
            new_bindings,
            findings: self.index.list_findings_after(0)?,
            takeovers: Vec::new(),
        })
    }

    /// Returns true if the last fetch returned an ancestor of the accepted tip.
    pub(crate) fn is_lagging(&self) -> bool {
        self.directory.join(LAG_FILE).exists()
    }

    /// Persists the pins and alarms in `outcome`. Call it before updating the tip, so that a crash loses neither.
    pub(crate) fn save_fold_outcome(&self, outcome: &FoldOutcome) -> Result<()> {
        if outcome.new_bindings.is_empty() && outcome.findings.is_empty() {
            return Ok(());
        }
        let now = self.context.get_current_time();
        self.store.with_write_transaction(|| {
            let (pins, root) = (self.store.list_pins()?, self.index.get_root()?);
            for (role, key) in &outcome.new_bindings {
                let is_own_key = read_key(&self.context.home.get_key_path(role))
                    .is_ok_and(|own_key| own_key.to_public_key() == *key);
                self.store.pin_key(role, *key, is_own_key)?;
                if let Some((pin, commit)) = pins.get(role).filter(|pin| pin.key != *key).zip(root) {
                    let (pinned_fingerprint, bound_fingerprint) =
                        (pin.key.compute_fingerprint(), key.compute_fingerprint());
                    let detail = format!(
                        "the log binds {role} to {bound_fingerprint}, but {pinned_fingerprint} is pinned here; \
                        its messages are not believed"
                    );
                    let finding =
                        Finding { kind: AlarmKind::KeyMismatch, commit, path: None, role: Some(role.clone()), detail };
                    self.store.raise_alarm(&finding, now)?;
                }
            }
            outcome.findings.iter().try_for_each(|finding| self.store.raise_alarm(finding, now))
        })
    }
}

impl ReplicaLock<'_> {
    /// A forge's read replica can serve a tip older than this machine's last push. That counts as a rollback only after
    /// the same accepted commit has been missing for [`LAG_GRACE_PERIOD`].
    fn is_within_lag_grace_period(&self, tip: Option<Oid>) -> Result<bool> {
        let (path, now, tip_seq) =
            (self.directory.join(LAG_FILE), self.context.read_clocks(), self.index.get_seq_after(tip)?);
        if tip_seq == 0 || matches!(self.address, Address::Path(_)) || self.store.load_hub_record()?.is_rewritten {
            return Ok(false);
        }
        let recorded: Option<(Seq, ClockReading)> = system::load_disposable(&path);
        let elapsed =
            recorded.filter(|(missing_seq, _)| tip_seq < *missing_seq).and_then(|(_, since)| now.measure_since(&since));
        if elapsed.is_none() {
            system::save_disposable(&path, &(self.index.get_seq_after(self.get_accepted_tip()?)?, now));
            self.context.emit_notice(
                NoticeLevel::Info,
                format!("{} served an older tip, and is treated as a lagging replica for now", self.address),
            );
        }
        // A lagging replica's heartbeats are also outdated.
        self.record_outage_time();
        Ok(elapsed.is_none_or(|elapsed| elapsed < LAG_GRACE_PERIOD))
    }

    /// Updates the index to the accepted tip, after a crash or the deletion of the index.
    pub(crate) fn update_index(&self) -> Result<()> {
        let accepted_tip = self.get_accepted_tip()?;
        if self.index.get_tip()? == accepted_tip {
            return Ok(());
        }
        let objects = self.mirror.open_objects()?;
        let list_unindexed_commits = || {
            self.index.with_read_transaction(|| {
                accepted_tip.map_or(Ok(None), |tip| list_new_commits(&self.index, &objects, tip))
            })
        };
        let commits = match list_unindexed_commits()? {
            Some(commits) => commits,
            None => {
                self.index
                    .begin_transaction()
                    .and_then(|transaction| transaction.clear_tables().and_then(|()| transaction.commit()))?;
                list_unindexed_commits()?.unwrap_or_default()
            }
        };
        self.fold_in_chunks(&objects, &commits, |transaction, _, _| {
            transaction.commit().inspect(|()| self.get_signals().notify_waiters())
        })
    }

    /// Calls `commit_chunk` with each chunk's transaction, outcome and last commit, after persisting its pins and
    /// alarms.
    fn fold_in_chunks(
        &self,
        objects: &ObjectDatabase,
        commits: &[OrderedCommit],
        commit_chunk: impl Fn(IndexTransaction, &FoldOutcome, Oid) -> Result<()>,
    ) -> Result<()> {
        let mut applied_count = 0;
        for chunk in split_into_chunks(commits) {
            let transaction = self.index.begin_transaction()?;
            let outcome = apply_commits(&transaction, objects, chunk, &|verified_count| {
                self.context.deadline.renew();
                self.context.report_verification_progress(applied_count + verified_count, commits.len());
            })?;
            self.save_fold_outcome(&outcome)?;
            applied_count += chunk.len();
            commit_chunk(transaction, &outcome, commits[applied_count - 1].id)?;
        }
        Ok(())
    }

    /// Fetches, verifies and accepts the hub's tip. Fails if its history was rewritten.
    pub(crate) fn fetch_and_accept(&self, transport: &Transport) -> Result<()> {
        self.check_address()?;
        self.update_index()?;
        let started_at = Timestamp::now();
        self.is_fetch_skipped.set(false);
        let tip = transport.fetch()?;
        if !self.accept_tip(tip)? {
            return if self.is_within_lag_grace_period(tip)? {
                Ok(())
            } else {
                Err(self.report_rewritten_history(tip)?.into())
            };
        }
        if matches!(self.address, Address::Url(_)) {
            system::ignore_not_found(std::fs::remove_file(self.directory.join(LAG_FILE)))?;
        }
        if self.store.load_hub_record()?.is_rewritten {
            self.store.update_hub_record(|record| record.is_rewritten = false)?;
        }
        self.get_timestamp_file(LAST_SYNC_FILE).write_time(started_at);
        Ok(())
    }

    /// Accepts `tip`, whose objects must be in the mirror. Returns false if it does not extend the accepted log.
    pub(crate) fn accept_tip(&self, tip: Option<Oid>) -> Result<bool> {
        let (accepted_tip, pinned_root) = (self.get_accepted_tip()?, self.store.load_hub_record()?.id);
        let Some(tip) = tip.filter(|&tip| Some(tip) != accepted_tip) else {
            return Ok(tip == accepted_tip && (tip.is_some() || pinned_root.is_none()));
        };
        let objects = self.mirror.open_objects()?;
        let Some(commits) = self.index.with_read_transaction(|| list_new_commits(&self.index, &objects, tip))? else {
            let transaction = self.index.begin_transaction()?;
            let outcome = refold_reordered_log(&transaction, &objects, tip, &|verified_count, total_count| {
                self.context.deadline.renew();
                self.context.report_verification_progress(verified_count, total_count);
            })?;
            let Some(outcome) = outcome else { return Ok(false) };
            self.save_fold_outcome(&outcome)?;
            return self.advance_tip(transaction, tip).map(|()| true);
        };
        if let (None, Some(root)) = (accepted_tip, commits.first()) {
            if pinned_root.is_some_and(|id| id != root.id) {
                return Ok(false);
            }
            self.pin_hub(root.id, tip)?;
        }
        self.fold_in_chunks(&objects, &commits, |transaction, outcome, tip| {
            self.check_takeovers(&outcome.takeovers)?;
            self.advance_tip(transaction, tip)
        })?;
        self.observe_holders()?;
        Ok(true)
    }

    pub(crate) fn pin_hub(&self, root: Oid, tip: Oid) -> Result<()> {
        let manifest = git::load_manifest(&self.mirror.open_objects()?, root, tip)?;
        self.import_confer_cli_pins(root)?;
        self.store.update_hub_record(|record| (record.id, record.layout) = (Some(root), manifest.layout))
    }

    /// Sets the accepted tip to `tip`, commits `transaction`, and notifies this machine's waiters.
    pub(crate) fn advance_tip(&self, transaction: IndexTransaction, tip: Oid) -> Result<()> {
        self.mirror.set_ref(MAIN_REF, tip)?;
        transaction.commit()?;
        self.get_signals().notify_waiters();
        self.mirror.spawn_repack_if_needed();
        Ok(())
    }

    fn report_rewritten_history(&self, tip: Option<Oid>) -> Result<Failure> {
        let accepted_tip = self.get_accepted_tip()?.or(self.store.load_hub_record()?.id).unwrap_or(Oid([0; 20]));
        let ref_state = tip.map_or("gone".into(), |tip| format!("at {}", tip.to_short_hex()));
        let detail = format!(
            "the history of {} was rewritten: its main is {ref_state}, and lacks {}, which was accepted here",
            self.address,
            accepted_tip.to_short_hex()
        );
        let failure = Code::RewrittenHistory.with_message(&detail);
        if !self.store.load_hub_record()?.is_rewritten {
            let finding =
                Finding { kind: AlarmKind::RewrittenHistory, commit: accepted_tip, path: None, role: None, detail };
            self.store.with_write_transaction(|| {
                self.store.reraise_alarm(&finding, self.context.get_current_time())?;
                self.store.update_hub_record(|record| record.is_rewritten = true)
            })?;
        }
        let objects = self.mirror.open_objects()?;
        Ok(failure.with_hint(match tip {
            Some(tip) if git::was_restored(&objects, tip, |commit| self.index.has_commit(commit))? => {
                "another machine seems to have restored an older history: a person runs `git confer recover --accept` \
                to follow it, since restoring here would undo that"
            }
            _ => "nothing is published until a person runs `git confer recover --restore` or `--accept`",
        }))
    }
}
