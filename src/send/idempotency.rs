//! Detects a repeated command, so that a retry does not publish twice.

use semver::VersionReq;
use serde::Serialize;

use super::action::{Action, ActionFields};
use super::delivery::{Delivery, Sent, load_published};
use super::draft::Draft;
use crate::error::Result;
use crate::format::{CodeRef, Header, Kind, Message, MessageId, Name, Priority, Resolution, Untrusted};
use crate::replica::Seat;
use crate::state::IdempotencyKey;

/// The keys by which a retry finds the message of the first attempt.
pub(crate) struct IdempotencyKeys {
    pub user_key: Option<IdempotencyKey>,
    pub retry_key: IdempotencyKey,
    /// `user_key` as the log stores it, for a machine with no local record of the send.
    hashed_user_key: Option<Untrusted>,
}

/// The input of a retry key's hash. Keys are stored, so the names and the order of these fields never change, and a
/// new one is skipped unless it is set.
#[derive(Serialize)]
struct HashedDraft<'a> {
    kind: Kind,
    to: &'a [String],
    cc: &'a [String],
    topic: &'a Option<Name>,
    summary: &'a Option<String>,
    body: &'a str,
    priority: Option<Priority>,
    project: &'a Option<String>,
    src: &'a Option<String>,
    refs: &'a [CodeRef],
    reply_to: &'a Option<MessageId>,
    of: Option<MessageId>,
    supersedes: &'a Option<MessageId>,
    after: Vec<MessageId>,
    defer: bool,
    resolution: Option<Resolution>,
    lease_secs: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requires: Option<VersionReq>,
    key: &'a Option<String>,
    allow_secret: bool,
}

impl IdempotencyKeys {
    pub(crate) fn from_draft(draft: &Draft) -> Result<Self> {
        let retry_key = match draft.action {
            Action::ClaimNext { .. } => IdempotencyKey::from_content(&"claim --next")?,
            _ => IdempotencyKey::from_content(&HashedDraft::new(draft))?,
        };
        Ok(Self {
            user_key: draft.key.as_deref().map(IdempotencyKey::from_user_key),
            retry_key,
            hashed_user_key: draft.hash_key(),
        })
    }
}

impl<'a> HashedDraft<'a> {
    fn new(draft: &'a Draft) -> Self {
        let ActionFields { of, after, defer, resolution, lease_secs, requires } = draft.get_action_fields();
        let Draft { to, cc, topic, summary, body, project, src, refs, reply_to, supersedes, key, .. } = draft;
        let (kind, priority, allow_secret) = (draft.action.get_kind(), draft.priority, draft.allow_secret);
        Self {
            kind,
            to,
            cc,
            topic,
            summary,
            body,
            priority,
            project,
            src,
            refs,
            reply_to,
            of,
            supersedes,
            after,
            defer,
            resolution,
            lease_secs,
            requires,
            key,
            allow_secret,
        }
    }
}

/// Returns the id of an earlier attempt's message, from the outbox or the log.
pub(crate) fn find_earlier_send(seat: &Seat, keys: &IdempotencyKeys) -> Result<Option<MessageId>> {
    let (index, store) = (&seat.replica.index, &seat.replica.store);
    let stored_id = store.find_by_idempotency_key(
        &seat.role,
        keys.user_key.as_ref().unwrap_or(&keys.retry_key),
        seat.replica.context.get_current_time(),
    )?;
    if stored_id.as_ref().map(|id| store.get_outbox_status(id)).transpose()?.flatten().is_some() {
        return Ok(stored_id);
    }
    if let Some(hashed_user_key) = &keys.hashed_user_key {
        return index.find_by_idempotency_key(&seat.role, hashed_user_key);
    }
    // `recover --accept` can remove a published message from the log.
    let Some(record) = stored_id.map(|id| index.find_message_record(&id)).transpose()?.flatten() else {
        return Ok(None);
    };
    // If the request has a later transition, an identical draft is a new transition and not a retry.
    let header = index.load_message(record.seq)?.message.header;
    let request_id = header.of.filter(|_| header.kind.is_transition() && header.kind != Kind::Claim);
    let last_transition =
        request_id.map(|id| index.find_request(&id)).transpose()?.flatten().and_then(|request| request.last_transition);
    Ok(last_transition.is_none_or(|transition| transition.id == header.id).then_some(header.id))
}

/// Returns the request's last transition, if this role sent it and `draft` would only repeat it.
pub(crate) fn find_duplicate_transition(seat: &Seat, draft: &Draft) -> Result<Option<Sent>> {
    let kind = draft.action.get_kind();
    let target = if kind == Kind::Supersede { draft.supersedes.as_ref() } else { draft.action.get_request() };
    // A stale replica or a queued transition could hide a later change to the request.
    let Some(id) = target.filter(|_| seat.replica.require_online().is_ok()) else { return Ok(None) };
    match seat
        .replica
        .index
        .find_request(&seat.replica.find_header(id)?.id)?
        .and_then(|request| request.last_transition)
    {
        Some(transition)
            if (&transition.kind, &transition.author) == (&kind, &seat.role)
                && has_same_content(seat, draft, &transition.id)?
                && !seat.replica.store.has_pending_entries()? =>
        {
            Ok(Some(Sent { delivery: Delivery::Unchanged, ..load_published(seat, &transition.id)? }))
        }
        _ => Ok(None),
    }
}

/// Removes refused outbox entries that duplicate the transition `published`, so that they are not reported.
pub(crate) fn remove_refused_duplicates(seat: &Seat, published: &Header) -> Result<()> {
    for (entry, _) in seat.replica.store.list_unreported_refusals(Some(&seat.role))? {
        let Message { header, body } = entry.parse_message()?;
        // An entry with a body is kept until its sender drops it.
        if published.kind.is_transition()
            && (&header.kind, &header.of, &header.summary) == (&published.kind, &published.of, &published.summary)
            && body.raw().is_empty()
        {
            seat.replica.store.remove_unpublished_entry(&header.id)?;
        }
    }
    Ok(())
}

/// Whether `draft` has the resolution of the published message `id`, and its body and summary are each empty or equal
/// to that message's.
pub(crate) fn has_same_content(seat: &Seat, draft: &Draft, id: &MessageId) -> Result<bool> {
    let published = seat.replica.find_message(id)?.message;
    let is_empty_or_equal = |text: &str, published_text: &Untrusted| {
        text.trim().is_empty() || text.trim().lines().eq(published_text.raw().trim().lines())
    };
    Ok(is_empty_or_equal(&draft.body, &published.body)
        && is_empty_or_equal(draft.summary.as_deref().unwrap_or_default(), &published.header.summary)
        && draft.get_action_fields().resolution == published.header.resolution)
}
