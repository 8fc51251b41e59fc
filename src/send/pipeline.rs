//! The steps of every send: deduplicate, compose, scan for secrets, queue or publish, and report.

use std::sync::atomic::Ordering;

use super::action::Action;
use super::checkout::update_checkout;
use super::claim::{
    check_session_owns_claim, compose_claim, find_next_task, is_claim_held, warn_if_dependencies_pending,
};
use super::compose::{build_outbox_entry, compose_message};
use super::delivery::{
    Delivery, SendOptions, Sent, can_send_without_fetch, deliver_queued, load_published, warn_about_absent_recipients,
};
use super::draft::Draft;
use super::idempotency::{
    IdempotencyKeys, find_duplicate_transition, find_earlier_send, has_same_content, remove_refused_duplicates,
};
use crate::context::{Context, NoticeLevel, ResolvedHub, Selector};
use crate::error::{Code, Failure, Result};
use crate::format::Kind;
use crate::git::{Address, Transport};
use crate::replica::{Replica, Seat, SyncPolicy, Transaction, select_replica};
use crate::state::{IdempotencyKey, OutboxEntry, OutboxStatus};

/// The state of one send.
struct SendPipeline<'a> {
    seat: &'a Seat<'a>,
    replica: &'a Replica<'a>,
    draft: &'a Draft,
    options: &'a SendOptions,
    keys: IdempotencyKeys,
}

/// Returns the replica to send `draft` to. Skips the fetch of a remote hub if no new commit could change how `draft` is
/// sent: the push then detects whether the hub's tip has advanced.
pub(crate) fn select_destination<'a>(context: &'a Context, selector: &Selector, draft: &Draft) -> Result<Replica<'a>> {
    if let [resolved_hub @ ResolvedHub { hub: Address::Url(_), .. }] = context.resolve_hubs(selector)?.as_slice() {
        let replica = Replica::open(context, resolved_hub.clone(), selector, SyncPolicy::Skip)?;
        if replica.find_seat()?.is_some_and(|seat| can_send_without_fetch(&seat, draft).unwrap_or(false)) {
            replica.is_fetch_skipped.set(true);
            return replica.announce_alarms().map(|()| replica);
        }
    }
    select_replica(context, selector, draft.get_linked_id())
}

/// An error that carries an `id` means that the message is queued, or may have been published.
pub(crate) fn send_draft(seat: &Seat, draft: &Draft, options: &SendOptions) -> Result<Sent> {
    let pipeline =
        SendPipeline { seat, replica: seat.replica, draft, options, keys: IdempotencyKeys::from_draft(draft)? };
    let sent = pipeline.run()?;
    // The message is durable by now, so nothing below may fail the send.
    let results = [
        seat.mark_linked_messages_read(&sent.header),
        update_checkout(seat, &sent),
        warn_about_absent_recipients(seat, &sent.header),
    ];
    for error in results.into_iter().filter_map(Result::err) {
        seat.replica
            .context
            .emit_notice(NoticeLevel::Warning, format!("the message was sent, but a later step failed: {error:#}"));
    }
    seat.publish_heartbeat();
    Ok(sent)
}

impl SendPipeline<'_> {
    fn run(&self) -> Result<Sent> {
        let Self { seat, replica, draft, keys, .. } = self;
        if let Action::ClaimNext { .. } = draft.action {
            draft.validate_routing()?;
            replica.require_online()?;
            // Checks before locking, so that idle workers do not wait for the lock when no request is ready.
            if find_earlier_send(seat, keys)?.is_none() {
                find_next_task(seat, draft).inspect_err(|_| seat.publish_heartbeat())?;
            }
        }
        if !draft.action.get_kind().get_spec().can_queue {
            return self.publish_without_queueing();
        }
        if let Some(id) = find_earlier_send(seat, keys)? {
            let sent = Sent { is_repeated: true, ..deliver_queued(seat, &id, Some(keys))? };
            if sent.delivery == Delivery::Published && !has_same_content(seat, draft, &sent.header.id)? {
                replica.context.emit_notice(
                    NoticeLevel::Warning,
                    "--key was already used for another message, so this one was not sent",
                );
            }
            return Ok(sent);
        }
        if let Some(unchanged) = find_duplicate_transition(seat, draft)? {
            return Ok(unchanged);
        }
        if let Some(id) = draft.action.get_request().filter(|_| !self.options.is_confirmed)
            && let Some(request) = replica.index.find_request(&replica.find_header(id)?.id)?
        {
            check_session_owns_claim(seat, &request)?;
        }
        warn_if_dependencies_pending(seat, draft)?;
        if self.options.no_queue { self.publish_without_queueing() } else { self.publish_or_queue() }
    }

    fn publish_or_queue(&self) -> Result<Sent> {
        let Self { seat, replica, draft, keys, .. } = self;
        let outage = replica.outage.borrow().clone();
        if let Some(denial) = outage.as_ref().filter(|outage| outage.code == Code::HubDenied) {
            return Err(denial.clone().into());
        }
        let entry = build_outbox_entry(seat, &compose_message(seat, draft)?, draft.allow_secret)?;
        let is_reachable = !replica.offline && outage.is_none();
        if !is_reachable && (draft.action.get_kind().is_transition() || draft.supersedes.is_some()) {
            self.validate_offline(&entry)?;
        }
        if is_reachable
            && keys.user_key.is_none()
            && let Some(sent) = self.try_publish_in_process(&entry)?
        {
            return Ok(sent);
        }
        let id = replica.store.with_write_transaction(|| {
            // Another process may have queued a message with the same key since the first check.
            if keys.user_key.is_some()
                && let Some(id) = find_earlier_send(seat, keys)?
            {
                return Ok(id);
            }
            self.enqueue(&entry, &OutboxStatus::Queued, keys.user_key.as_ref())?;
            Ok(entry.id)
        })?;
        deliver_queued(seat, &id, Some(keys))
    }

    /// If a local hub is unlocked and nothing is queued, bypassing the outbox halves the writes. Returns `None` if the
    /// message must go through the outbox instead.
    fn try_publish_in_process(&self, entry: &OutboxEntry) -> Result<Option<Sent>> {
        let Self { seat, replica, keys, .. } = self;
        let lock = Transport::is_written_in_process(&replica.address)
            .then(|| replica.try_acquire_lock())
            .transpose()?
            .flatten();
        let Some(lock) = lock.filter(|_| replica.store.has_pending_entries().is_ok_and(|has_pending| !has_pending))
        else {
            return Ok(None);
        };
        let mut refusal = None;
        let result = lock.publish(|transaction| {
            transaction.add_message(entry)?.map_err(|failure| refusal.insert(failure).clone())?;
            replica.context.has_sent.store(true, Ordering::SeqCst);
            // Recorded before waiters are notified, so that they compute the correct proximity.
            replica.store.record_sent_message(&entry.id, entry.blob, replica.context.place.get_project_id()?.as_ref())
        });
        match (result, refusal) {
            (_, Some(refusal)) => Err(refusal.into()),
            (Ok(()), _) => load_published(seat, &entry.id).map(Some),
            (Err(error), _) if Failure::of(&error).code == Code::DamagedIndex => Err(error),
            // The message may already be published, so the error must include its id even if the outbox cannot store
            // it.
            (Err(error), _) if Failure::of(&error).code == Code::OutcomeUnknown => {
                let hint = format!("look for it with `git confer show {}` before sending it again", entry.id);
                self.enqueue(entry, &OutboxStatus::Queued, None)
                    .map_err(|_| Failure { id: Some(entry.id.clone()), ..Failure::of(&error) }.with_hint(hint))?;
                drop(lock);
                deliver_queued(seat, &entry.id, Some(keys)).map(Some)
            }
            (Err(_), _) => Ok(None),
        }
    }

    fn enqueue(&self, entry: &OutboxEntry, status: &OutboxStatus, key: Option<&IdempotencyKey>) -> Result<()> {
        let Replica { context, store, .. } = self.replica;
        context.has_sent.store(true, Ordering::SeqCst);
        store.enqueue_entry(entry, status, context.place.get_project_id()?.as_ref())?;
        key.map_or(Ok(()), |key| store.save_idempotency_key(&self.seat.role, key, &entry.id))
    }

    /// Fails early if `entry` would be refused at publication, given the cached log and the entries queued before it.
    fn validate_offline(&self, entry: &OutboxEntry) -> Result<()> {
        let lock = self.replica.acquire_lock()?;
        lock.update_index()?;
        let mut transaction = Transaction::begin(&lock)?;
        self.replica.fill_batch(&mut transaction, None, &[])?;
        Ok(transaction.add_message(entry)??)
    }

    /// Recomposes the message for each tip that it attempts. First resolves any earlier attempt with an unknown
    /// outcome, and returns that attempt if it was published, unless it is a claim that is no longer held.
    fn publish_without_queueing(&self) -> Result<Sent> {
        let Self { seat, replica, draft, keys, options } = self;
        let (store, is_claim) = (&replica.store, draft.action.get_kind() == Kind::Claim);
        replica.require_online()?;
        let lock = replica.acquire_lock()?;
        lock.sync_with_hub()?;
        if let Some((entry, _)) =
            replica.list_in_doubt_entries()?.into_iter().find(|(entry, _)| entry.role == seat.role)
        {
            let failure = Code::OutcomeUnknown
                .with_message(format!("it is still unknown whether {} was published", entry.id.as_short_str()));
            return Err(failure.with_hint("run this again once `git confer sync` succeeds").into());
        }
        if let Some(id) = find_earlier_send(seat, keys)? {
            store.remove_idempotency_key(&seat.role, &keys.retry_key)?;
            let sent = load_published(seat, &id)?;
            if !is_claim || is_claim_held(seat, &sent.header)? {
                return Ok(Sent { is_repeated: true, ..sent });
            }
        }

        let (mut in_doubt_id, mut subject_id) = (None, None);
        let result = lock.publish(|transaction| {
            let (message, is_renewal) = if is_claim {
                compose_claim(seat, draft, options.is_confirmed)?
            } else {
                (compose_message(seat, draft)?, false)
            };
            let entry = build_outbox_entry(seat, &message, draft.allow_secret)?;
            subject_id = Some(message.header.get_subject_id().clone());
            transaction.add_message(&entry)??;
            (in_doubt_id, transaction.in_doubt_id) = (Some(entry.id.clone()), Some(entry.id.clone()));
            let key = keys.user_key.as_ref().unwrap_or(&keys.retry_key);
            store
                .with_write_transaction(|| self.enqueue(&entry, &OutboxStatus::InDoubt(transaction.base), Some(key)))?;
            Ok((entry.id, is_renewal))
        });
        match result.map_err(|error| Failure::of(&error)) {
            Ok((id, is_renewal)) => store.with_write_transaction(|| {
                replica.remove_published_entries()?;
                store.remove_idempotency_key(&seat.role, &keys.retry_key)?;
                let sent = Sent { is_renewal, ..load_published(seat, &id)? };
                remove_refused_duplicates(seat, &sent.header)?;
                // Marking inside this transaction shares its disk syncs, and leaves the caller nothing to write.
                seat.mark_linked_messages_read(&sent.header).map(|()| sent)
            }),
            Err(failure) if failure.code == Code::OutcomeUnknown => Err(Failure { id: subject_id, ..failure }.into()),
            Err(failure) => {
                in_doubt_id.map_or(Ok(()), |id| store.remove_unpublished_entry(&id))?;
                Err(failure.into())
            }
        }
    }
}
