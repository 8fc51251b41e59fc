//! Delivers outbox entries and reports the outcome: published, queued, refused or unknown.

use super::draft::Draft;
use super::idempotency::{IdempotencyKeys, find_earlier_send};
use crate::context::NoticeLevel;
use crate::error::{Code, Failure, Result};
use crate::format::{Header, Kind, MessageId, Name, Oid, Untrusted};
use crate::query::describe_recipient_absence;
use crate::replica::Seat;
use crate::state::OutboxStatus;

/// Options that affect delivery, not the message's content.
#[derive(Debug, Clone, Default)]
pub struct SendOptions {
    pub no_queue: bool,
    /// Allows claiming a request that is addressed to other roles or has incomplete dependencies, and changing one
    /// that another session of the role holds.
    pub is_confirmed: bool,
}

/// The outcome of a successful send.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Published,
    Queued,
    /// Nothing was sent: this role's last transition already had the requested effect.
    Unchanged,
}

/// The result of a successful send.
#[derive(Debug, Clone)]
pub struct Sent {
    pub header: Header,
    pub delivery: Delivery,
    pub commit: Option<Oid>,
    /// An earlier run of the command created this message.
    pub is_repeated: bool,
    /// For a claim: the role already held the request, so this only renewed the lease.
    pub is_renewal: bool,
}

/// Queues a refused message again, with the same id, and tries to publish it.
pub(crate) fn retry_outbox_item(seat: &Seat, fragment: &MessageId) -> Result<Sent> {
    let header = seat.replica.find_outbox_item(fragment)?.message.header;
    if header.kind == Kind::Claim {
        let failure: Failure =
            Code::BadInput.with_message("a claim is valid only on the tip that it was made for, so it is never queued");
        return Err(failure
            .with_hint(format!("run `git confer claim {}`", header.get_subject_id().as_short_str()))
            .into());
    }
    seat.replica.store.requeue_entry(&header.id)?;
    deliver_queued(seat, &header.id, None)
}

/// Warns about each recipient in `header` that is unlikely to read the message soon.
pub(crate) fn warn_about_absent_recipients(seat: &Seat, header: &Header) -> Result<()> {
    let recipients = header.to.iter().chain(&header.cc).filter_map(Untrusted::as_name);
    for name in recipients.filter(|name| *name != seat.role && header.kind != Kind::Claim) {
        if let Some(reason) = describe_recipient_absence(seat.replica, &name)? {
            seat.replica.context.emit_notice(NoticeLevel::Warning, format!("{name} {reason}, so this may go unread"));
        }
    }
    Ok(())
}

/// Whether a fetch could affect only the parent commit of `draft`, and nothing else about how it is sent.
pub(crate) fn can_send_without_fetch(seat: &Seat, draft: &Draft) -> Result<bool> {
    let replica = seat.replica;
    let can_skip_fetch = draft.action.get_kind().get_spec().can_skip_fetch && draft.supersedes.is_none();
    let is_consistent = replica
        .index
        .get_tip()?
        .is_some_and(|tip| replica.get_accepted_tip().is_ok_and(|accepted| accepted == Some(tip)))
        && !replica.store.load_hub_record()?.is_rewritten
        && replica.get_signals().get_outage().is_none()
        && replica.list_in_doubt_entries()?.is_empty();
    if replica.offline
        || !can_skip_fetch
        || !is_consistent
        || draft.key.is_some()
        || find_earlier_send(seat, &IdempotencyKeys::from_draft(draft)?)?.is_some()
    {
        return Ok(false);
    }
    let parents = draft
        .reply_to
        .iter()
        .chain(draft.action.get_dependencies())
        .map(|id| replica.find_header(id))
        .collect::<Result<Vec<_>>>()?;
    let recipients =
        draft.to.iter().chain(&draft.cc).map(String::as_str).chain(parents.iter().map(|parent| parent.from.raw()));
    for name in recipients.filter(|name| !name.eq_ignore_ascii_case(Name::EVERYONE)).map(str::parse::<Name>) {
        // A role that appears absent may have a heartbeat that is not fetched yet.
        if !replica.index.is_addressable(&name.clone()?)? || describe_recipient_absence(replica, &name?)?.is_some() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Publishes the outbox entry `id` if possible, and converts its resulting status to a `Sent` or an error.
pub(crate) fn deliver_queued(seat: &Seat, id: &MessageId, keys: Option<&IdempotencyKeys>) -> Result<Sent> {
    let (replica, store) = (seat.replica, &seat.replica.store);
    let is_queued = || anyhow::Ok(matches!(store.get_outbox_status(id)?, Some(OutboxStatus::Queued)));
    let mut delivery_failure = replica.outage.borrow().clone();
    if !replica.offline && delivery_failure.is_none() && is_queued()? {
        // The previous lock holder may already have published this entry.
        let flush_result =
            replica.acquire_lock().and_then(|lock| if is_queued()? { lock.flush_outbox(Some(id)) } else { Ok(()) });
        delivery_failure = flush_result.err().map(|error| Failure::of(&error));
    }
    match store.get_outbox_status(id)? {
        None => {
            keys.map_or(Ok(()), |keys| store.remove_idempotency_key(&seat.role, &keys.retry_key))?;
            load_published(seat, id)
        }
        Some(OutboxStatus::Refused(refusal)) => {
            // Another machine may already have published a message with the same key.
            if let Some(duplicate_id) = keys.map(|keys| find_earlier_send(seat, keys)).transpose()?.flatten() {
                store.remove_unpublished_entry(id)?;
                return Ok(Sent { is_repeated: true, ..load_published(seat, &duplicate_id)? });
            }
            // A message that was invalid when it was sent was never accepted, and is not kept.
            if keys.is_some() && !matches!(refusal.code, Code::HubRefused | Code::HubDenied | Code::TooLarge) {
                return store.remove_unpublished_entry(id).and(Err(refusal.into()));
            }
            store.mark_refusal_reported(id)?;
            let hint = format!(
                "{}; `git confer outbox {}` shows the message, which is kept",
                refusal.next.as_deref().unwrap_or("it was not published"),
                id.as_short_str()
            );
            Err(refusal.with_hint(hint).into())
        }
        Some(OutboxStatus::Queued) if replica.offline => Ok(Sent {
            header: replica.find_header(id)?,
            delivery: Delivery::Queued,
            commit: None,
            is_repeated: false,
            is_renewal: false,
        }),
        Some(status) => {
            // The message stays queued even if saving the key fails, and the error must report that.
            let _ = keys.map(|keys| store.save_idempotency_key(&seat.role, &keys.retry_key, id));
            let cause = delivery_failure.unwrap_or_else(|| Code::Unreachable.with_message("the hub was not reached"));
            let failure = match (status, cause.code) {
                (OutboxStatus::InDoubt(_), _) => Failure { code: Code::OutcomeUnknown, ..cause },
                (_, Code::OutcomeUnknown) => cause,
                _ => Failure {
                    code: Code::Queued,
                    message: format!(
                        "{} is queued, and will be published at the next sync: {cause}",
                        id.as_short_str()
                    ),
                    ..cause
                },
            };
            Err(Failure { id: Some(id.clone()), ..failure }.into())
        }
    }
}

/// Builds the result for message `id`, which must be in the log.
pub(crate) fn load_published(seat: &Seat, id: &MessageId) -> Result<Sent> {
    let stored = seat.replica.find_message(id)?;
    Ok(Sent {
        header: stored.message.header,
        delivery: Delivery::Published,
        commit: Some(stored.commit),
        is_repeated: false,
        is_renewal: false,
    })
}
