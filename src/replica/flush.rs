//! Publishes the outbox, and infers from the hub's responses whether a specific message causes a rejection.
//!
//! A single rejection may be transient. A message is marked refused only if the hub rejects it, then accepts another
//! push, and then rejects it twice more with errors that do not indicate a transient fault.

use super::Replica;
use super::lock::ReplicaLock;
use super::transaction::{PushRejected, Transaction};
use crate::error::{Code, Failure, Result};
use crate::format::{Header, MessageId, Oid};
use crate::state::{OutboxEntry, OutboxStatus};

/// A batch is one push, built in memory.
const MAX_BATCH_COUNT: usize = 64;
const MAX_BATCH_BYTES: usize = 4 << 20;
/// The number of single-message pushes that may fail, with none accepted, before the failure is attributed to the hub.
const MAX_UNEXPLAINED_FAILURE_COUNT: usize = 3;

enum BatchOutcome {
    /// No queued message could be added.
    Empty,
    Accepted,
    /// The push failed, possibly because of one of these messages.
    Failed(Vec<MessageId>, Failure),
}

/// The queued entries that [`Replica::fill_batch`] added or found invalid.
#[derive(Default)]
pub(crate) struct BatchContents {
    added: Vec<OutboxEntry>,
    /// The entries that the fold rejects, with the reason.
    invalid: Vec<(MessageId, Failure)>,
}

impl ReplicaLock<'_> {
    /// Publishes every seat's queued messages in as few pushes as possible. If access is denied, only the caller's
    /// message `own_id` is marked refused; the others stay queued until the credentials are fixed.
    pub(crate) fn flush_outbox(&self, own_id: Option<&MessageId>) -> Result<()> {
        let (mut max_count, mut failed) = (MAX_BATCH_COUNT, Vec::<(MessageId, Failure)>::new());
        // The length of `failed` at the last accepted push.
        let mut failed_count_at_last_success = None;
        loop {
            let skipped: Vec<_> = failed.iter().map(|(id, _)| id.clone()).collect();
            let outcome = match (failed_count_at_last_success, failed.len()) {
                (None, MAX_UNEXPLAINED_FAILURE_COUNT..) => break,
                (None, 1..) => self.push_probe_message(&skipped, own_id)?,
                _ => self.push_batch(max_count, &skipped, own_id)?,
            };
            match outcome {
                BatchOutcome::Empty => break,
                BatchOutcome::Accepted => {
                    (failed_count_at_last_success, max_count) =
                        (Some(failed.len()), (2 * max_count).min(MAX_BATCH_COUNT));
                    // Entries queued after `own_id` are flushed by their senders, which are waiting for the lock.
                    let is_own_done = own_id
                        .map(|id| self.store.get_outbox_status(id))
                        .transpose()?
                        .is_some_and(|status| status.is_none());
                    if is_own_done || !self.store.has_pending_entries()? {
                        break;
                    }
                }
                BatchOutcome::Failed(ids, failure) => {
                    tracing::debug!(count = ids.len(), code = ?failure.code, "a batch was not published");
                    let may_be_too_large = matches!(failure.code, Code::TooLarge | Code::OutcomeUnknown);
                    max_count = if may_be_too_large || failed_count_at_last_success.is_some() {
                        ids.len().div_ceil(2)
                    } else {
                        1
                    };
                    failed.extend(<[_; 1]>::try_from(ids).ok().map(|[id]| (id, failure)));
                }
            }
        }
        let mut unresolved = Vec::new();
        for (index, (id, failure)) in failed.iter().enumerate() {
            let is_resolved = matches!(failure.code, Code::HubRefused | Code::TooLarge)
                && (failed_count_at_last_success.is_some_and(|count| index < count)
                    || (own_id == Some(id) && self.probe_with_empty_commit(id)?))
                && self.retry_or_refuse(id)?;
            unresolved.extend((!is_resolved).then_some((id, failure)));
        }
        match unresolved.iter().find(|(id, _)| own_id == Some(id)).or(unresolved.first()) {
            Some((_, failure)) => Err((*failure).clone().into()),
            // Messages that depend on a resolved one were skipped.
            None if !failed.is_empty() && own_id.is_none() && self.store.has_pending_entries()? => {
                self.flush_outbox(own_id)
            }
            None => Ok(()),
        }
    }

    /// Pushes up to `max_count` queued messages. Returns `Err` only for a failure that is independent of the messages.
    fn push_batch(&self, max_count: usize, skipped: &[MessageId], own_id: Option<&MessageId>) -> Result<BatchOutcome> {
        let mut contents = BatchContents::default();
        let result = self.publish(|transaction| {
            contents = self.fill_batch(transaction, Some(max_count), skipped)?;
            Ok(())
        });
        if let Err(error) = result {
            let failure = Failure::of(&error);
            let may_be_caused_by_message = match failure.code {
                Code::HubDenied => {
                    own_id.map_or(Ok(()), |own_id| self.store.mark_refused(own_id, failure.clone())).map(|()| false)?
                }
                // A proxy may drop a large request without a response.
                Code::OutcomeUnknown => {
                    self.store.list_pending_entries()?.len() > 1
                        && self.fetch_and_accept(&self.create_transport()).is_ok()
                }
                code => matches!(code, Code::HubRefused | Code::TooLarge) || error.is::<PushRejected>(),
            };
            let ids: Vec<_> = contents.added.into_iter().map(|entry| entry.id).collect();
            return if may_be_caused_by_message && !ids.is_empty() {
                Ok(BatchOutcome::Failed(ids, failure))
            } else {
                Err(error)
            };
        }
        // A rejection by the fold is final only on a freshly fetched tip.
        if !contents.invalid.is_empty() && self.is_fetch_skipped.get() {
            self.fetch_and_accept(&self.create_transport())?;
            if contents.added.is_empty() {
                return self.push_batch(max_count, skipped, own_id);
            }
            contents.invalid.clear();
        }
        self.store.with_write_transaction(|| {
            self.remove_published_entries()?;
            contents.invalid.iter().try_for_each(|(id, reason)| self.store.mark_refused(id, reason.clone()))
        })?;
        self.context.deadline.renew();
        Ok(if contents.added.is_empty() { BatchOutcome::Empty } else { BatchOutcome::Accepted })
    }

    /// Pushes one message that is not in `failed`, to test whether the hub accepts any. The first sample is the newest,
    /// which is `own_id` if given. Later samples are random, so that rejected messages cannot starve a valid one.
    fn push_probe_message(&self, failed: &[MessageId], own_id: Option<&MessageId>) -> Result<BatchOutcome> {
        let mut candidates: Vec<_> =
            self.store.list_pending_entries()?.into_iter().map(|(entry, _)| entry.id).collect();
        candidates.retain(|id| !failed.contains(id));
        if failed.len() > 1 {
            fastrand::shuffle(&mut candidates);
        }
        while let Some(id) = candidates.pop() {
            // The outcome is `Empty` if the message depends on another queued message.
            if let outcome @ (BatchOutcome::Accepted | BatchOutcome::Failed(..)) =
                self.push_single_message(&id, own_id)?
            {
                return Ok(outcome);
            }
        }
        Ok(BatchOutcome::Empty)
    }

    fn push_single_message(&self, id: &MessageId, own_id: Option<&MessageId>) -> Result<BatchOutcome> {
        let others =
            self.store.list_pending_entries()?.into_iter().map(|(entry, _)| entry.id).filter(|other| other != id);
        self.push_batch(1, &others.collect::<Vec<_>>(), own_id)
    }

    /// Tests whether the hub accepts pushes, for a blocked sender when no other message is queued.
    fn probe_with_empty_commit(&self, id: &MessageId) -> Result<bool> {
        let Some((entry, _)) = self.store.list_pending_entries()?.into_iter().find(|(entry, _)| entry.id == *id) else {
            return Ok(false);
        };
        let key = self.read_key(&entry.role, &entry.key_file)?;
        Ok(self.publish_empty_commit(&entry.role, &key, "check that the hub accepts pushes").is_ok())
    }

    /// Pushes `id` up to twice, and marks it refused if the hub rejects both attempts. Returns false if it stays
    /// queued.
    fn retry_or_refuse(&self, id: &MessageId) -> Result<bool> {
        for is_last_attempt in [false, true] {
            match self.push_single_message(id, None)? {
                BatchOutcome::Accepted => break,
                BatchOutcome::Failed(_, failure) if matches!(failure.code, Code::HubRefused | Code::TooLarge) => {
                    is_last_attempt.then(|| self.store.mark_refused(id, failure)).transpose()?;
                }
                BatchOutcome::Failed(..) | BatchOutcome::Empty => return Ok(false),
            }
        }
        Ok(true)
    }
}

impl Replica<'_> {
    /// Adds up to `max_count` queued messages to `transaction`, except those in `skipped` and those that depend on an
    /// omitted message.
    pub(crate) fn fill_batch(
        &self,
        transaction: &mut Transaction,
        max_count: Option<usize>,
        skipped: &[MessageId],
    ) -> Result<BatchContents> {
        let (mut contents, mut omitted) = (BatchContents::default(), Vec::<Header>::new());
        for (entry, status) in self.store.list_pending_entries()? {
            if max_count.is_some_and(|count| {
                contents.added.len() == count || transaction.commit_builder.count_staged_bytes() > MAX_BATCH_BYTES
            }) {
                break;
            }
            if !matches!(status, OutboxStatus::Queued) || self.is_published(&entry)? {
                continue;
            }
            if skipped.contains(&entry.id)
                || (!omitted.is_empty() && depends_on_any(&entry.parse_message()?.header, &omitted))
            {
                omitted.push(entry.parse_message()?.header);
                continue;
            }
            match transaction.add_message(&entry) {
                Ok(Ok(())) => contents.added.push(entry),
                Ok(Err(reason)) => contents.invalid.push((entry.id, reason)),
                // The entry stays queued, since its sender's process may be able to read the key.
                Err(error) if Failure::of(&error).code == Code::UnusableKey => {
                    omitted.push(entry.parse_message()?.header)
                }
                Err(error) => return Err(error),
            }
        }
        Ok(contents)
    }

    /// Fails unless the hub was reached and the outbox is empty. Returns the tip.
    pub(crate) fn require_synced(&self) -> Result<Option<Oid>> {
        self.require_online()?;
        // The sync has just attempted a flush, and a retry would double the load on a failing hub.
        if let Some(failure) = self.flush_failure.take() {
            let message = format!("{} message(s) are still queued: {failure}", self.count_pending_entries()?);
            return Err(Failure {
                code: if failure.code == Code::HubDenied { failure.code } else { Code::Queued },
                message,
                ..failure
            }
            .into());
        }
        if self.store.has_pending_entries()? {
            self.acquire_lock()?.drain_outbox()?;
        }
        if let pending_count @ 1.. = self.count_pending_entries()? {
            let failure = Code::Queued
                .with_message(format!("{pending_count} message(s) are still queued: their keys cannot be read"));
            return Err(failure.with_hint("restore the key files, and run this again").into());
        }
        self.get_accepted_tip()
    }
}

fn depends_on_any(header: &Header, earlier: &[Header]) -> bool {
    earlier.iter().any(|other| {
        header.list_linked_ids().chain(&header.after).any(|id| *id == other.id)
            || (header.of.is_some() && header.of == other.of)
    })
}
