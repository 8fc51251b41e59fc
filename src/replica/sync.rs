//! Syncs a replica with its hub according to a [`SyncPolicy`].

use jiff::Timestamp;

use super::Replica;
use super::lock::ReplicaLock;
use crate::context::NoticeLevel;
use crate::error::{Code, Failure, Result};
use crate::format::quote_shell_word;
use crate::git::{Address, MAIN_REF, Transport};

/// The timestamp file that records when the last successful sync started.
pub(crate) const LAST_SYNC_FILE: &str = "contact";

/// Determines whether opening or syncing a replica fetches from the hub.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SyncPolicy {
    /// Does nothing, for a caller that syncs later or not at all.
    Skip,
    /// Uses the last fetched state and the recorded outage, if any. Never blocks on a lock or the network.
    Cached,
    /// Like `Fetch` for a hub on this machine that has been opened before, and otherwise like `Cached`.
    LocalOnly,
    /// Like `Cached`, but fetches if the index is empty or a role with an explicit key has not joined yet.
    FetchIfEmpty,
    /// Fetches and publishes the outbox. In an outage it falls back on the cached state.
    Fetch,
    /// Like `Fetch`, but an outage other than a rewritten history is an error.
    RequireFetch,
}

/// Reports that the sync failed, so results reflect the last successful sync.
#[derive(Debug, Clone)]
pub struct Staleness {
    pub hub: String,
    pub age_secs: Option<i64>,
    pub code: Code,
    pub reason: String,
    pub hint: Option<String>,
}

impl Replica<'_> {
    /// Updates the replica according to `policy`. Except with [`SyncPolicy::RequireFetch`], an outage is not an error:
    /// [`Replica::get_staleness`] reports it.
    pub(crate) fn sync(&self, policy: SyncPolicy) -> Result<()> {
        let is_local = matches!(self.address, Address::Path(_));
        match policy {
            SyncPolicy::Skip => Ok(()),
            SyncPolicy::Fetch => self.fetch_and_flush(),
            SyncPolicy::LocalOnly if is_local && self.index.get_tip()?.is_some() => self.fetch_and_flush(),
            SyncPolicy::FetchIfEmpty
                if self.index.get_tip()?.is_none()
                    || (self.explicit_key_file.is_some() && self.find_seat()?.is_none()) =>
            {
                self.fetch_and_flush()?;
                self.require_history()?;
                self.explicit_key_file.as_ref().filter(|_| !self.roles.is_empty()).map(|_| self.seat()).transpose()?;
                self.load_cached_state()
            }
            SyncPolicy::Cached | SyncPolicy::LocalOnly | SyncPolicy::FetchIfEmpty => self.load_cached_state(),
            SyncPolicy::RequireFetch => {
                self.fetch_and_flush()?;
                if self.get_staleness().is_some_and(|stale| stale.code != Code::RewrittenHistory) {
                    self.require_online()?;
                }
                self.require_history()
            }
        }
    }

    /// Fetches, folds and flushes the outbox. With `--offline`, only updates the index to the accepted tip. Every
    /// policy that fetches calls this function.
    fn fetch_and_flush(&self) -> Result<()> {
        self.sync_requested_at.set(Timestamp::now());
        self.is_fetch_skipped.set(false);
        self.outage.take();
        self.flush_failure.take();
        self.restore_missing_pins()?;
        let attempt = || match self.offline {
            _ if self.is_current()? => Ok(()),
            true => self.acquire_lock()?.update_index(),
            false => self.acquire_lock()?.sync_with_hub(),
        };
        match attempt().map_err(|error| (Failure::of(&error), error)) {
            Ok(()) => {}
            // An empty index has no cached state to fall back on.
            Err((failure, _)) if failure.is_outage() && self.index.get_tip()?.is_some() => {
                tracing::debug!(code = ?failure.code, "using the cached state");
                self.outage.replace(Some(failure));
            }
            Err((_, error)) => return Err(error),
        }
        let is_outage_obsolete = self.outage.borrow().is_some() && self.is_replaced();
        // A lock timeout does not indicate an outage of the hub.
        let is_busy = self.outage.borrow().as_ref().is_some_and(|outage| outage.code == Code::Busy);
        if self.offline || self.context.deadline.cancellation_token.is_cancelled() || is_outage_obsolete || is_busy {
            return Ok(());
        }
        let has_outage = self.outage.borrow().is_some();
        if self.get_signals().set_outage(self.outage.borrow().as_ref()) || has_outage {
            self.record_outage_time();
        }
        if has_outage { Ok(()) } else { self.observe_holders_if_due() }
    }

    /// Loads the last fetched state and recorded outage. Never blocks on a lock or the network.
    fn load_cached_state(&self) -> Result<()> {
        self.sync_requested_at.set(Timestamp::now());
        self.outage.replace(self.get_signals().get_outage().filter(|_| !self.offline));
        if self.index.get_tip()? != self.get_accepted_tip()?
            && let Some(lock) = self.try_acquire_lock()?
        {
            lock.update_index()?;
        }
        Ok(())
    }

    /// Returns true only if a sync would do nothing. Acquires no lock and spawns no process.
    fn is_current(&self) -> Result<bool> {
        let accepted_tip = self.get_accepted_tip()?;
        if accepted_tip.is_none() || self.index.get_tip()? != accepted_tip {
            return Ok(false);
        }
        if self.offline {
            return Ok(true);
        }
        let Ok(Some(hub)) = Transport::open_local_hub(&self.address) else { return Ok(false) };
        let is_current = hub.read_ref(MAIN_REF).is_ok_and(|tip| tip == accepted_tip)
            && hub.check_not_moved().is_ok()
            && self.store.with_read_transaction(|| {
                Ok(!self.store.load_hub_record()?.is_rewritten && !self.store.has_pending_entries()?)
            })?;
        if is_current {
            self.get_timestamp_file(LAST_SYNC_FILE).write_time(self.sync_requested_at.get());
        }
        Ok(is_current)
    }

    pub(crate) fn require_history(&self) -> Result<()> {
        if self.index.get_tip()?.is_some() {
            return Ok(());
        }
        Err(match self.offline {
            true => Code::Unreachable
                .with_message(format!("{} has never been fetched", self.address))
                .with_hint("run `git confer sync` first"),
            false => Code::NotAHub
                .with_message(format!("{} has no `main` branch, so it is not a hub yet", self.address))
                .with_hint(format!("`git confer init {} --role <role>` makes it one", quote_shell_word(&self.address))),
        }
        .into())
    }

    /// Returns `None` if the last sync reached the hub.
    pub fn get_staleness(&self) -> Option<Staleness> {
        let Failure { code, message, next, .. } = self.outage.borrow().clone()?;
        let age_secs = self
            .get_timestamp_file(LAST_SYNC_FILE)
            .read_time()
            .map(|synced_at| Timestamp::now().duration_since(synced_at).as_secs().max(0));
        Some(Staleness {
            hub: self.address.to_string(),
            age_secs,
            code,
            reason: message,
            hint: next.map(|hint| self.qualify_advice(&hint)),
        })
    }
}

impl ReplicaLock<'_> {
    /// Fetches and folds new commits, then tries to flush the outbox.
    pub(crate) fn sync_with_hub(&self) -> Result<()> {
        let has_pending_entries = self.store.has_pending_entries()?;
        // Another process's fetch that started after `sync_requested_at` satisfies this sync.
        let is_already_fetched = self
            .get_timestamp_file(LAST_SYNC_FILE)
            .read_time()
            .is_some_and(|synced_at| self.sync_requested_at.get() <= synced_at && synced_at <= Timestamp::now());
        if is_already_fetched && self.list_in_doubt_entries()?.is_empty() && !self.store.load_hub_record()?.is_rewritten
        {
            self.update_index()?;
        } else {
            self.fetch_and_accept(&self.create_transport())?;
        }
        Transport::check_local_hub(&self.address)?;
        if has_pending_entries && let Err(error) = self.drain_outbox() {
            let failure = Failure::of(&error);
            // After a lock timeout the lock is no longer held.
            if matches!(failure.code, Code::Busy | Code::Interrupted) {
                return Err(error);
            }
            self.context.emit_notice(NoticeLevel::Warning, format!("queued messages are still waiting: {failure}"));
            self.flush_failure.replace(Some(failure));
        }
        Ok(())
    }
}

impl Staleness {
    /// A rewritten history is an alarm, and any other outage a warning.
    pub(crate) fn get_notice_level(&self) -> NoticeLevel {
        if self.code == Code::RewrittenHistory { NoticeLevel::Alarm } else { NoticeLevel::Warning }
    }
}
