//! Builds a valid message from a draft.

use super::code_ref::pin_reference;
use super::draft::Draft;
use crate::context::{NoticeLevel, generate_random_u128};
use crate::error::{Code, Result};
use crate::fold::board::{DEFAULT_LEASE_SECS, IgnoreReason};
use crate::fold::build_unknown_recipient_error;
use crate::format::{Header, Kind, Message, MessageId, Name, Untrusted, normalize_body};
use crate::git::CommitBuilder;
use crate::replica::{OWN_KEY_SECRET_KIND, Seat};
use crate::state::OutboxEntry;

pub(crate) fn compose_message(seat: &Seat, draft: &Draft) -> Result<Message> {
    draft.validate()?;
    let (replica, kind, fields) = (seat.replica, draft.action.get_kind(), draft.get_action_fields());
    let load_header = |id: &Option<MessageId>| id.as_ref().map(|id| replica.find_header(id)).transpose();
    let (of, reply_to, supersedes) =
        (load_header(&fields.of)?, load_header(&draft.reply_to)?, load_header(&draft.supersedes)?);
    let after = fields.after.iter().map(|id| resolve_dependency(seat, id)).collect::<Result<Vec<_>>>()?;
    let parent = of.as_ref().or(reply_to.as_ref()).or(supersedes.as_ref());
    let (mut to, mut cc) = (resolve_recipients(seat, &draft.to)?, resolve_recipients(seat, &draft.cc)?);
    if let Some(parent) = parent.filter(|_| to.is_empty()) {
        to = derive_default_recipients(seat, parent, &kind)?;
        cc.extend(
            filter_other_recipients(seat, &parent.cc)?
                .into_iter()
                .filter(|name| !name.is_everyone() && !kind.is_transition()),
        );
    }
    if let Some(request) = of.as_ref().filter(|_| kind.is_transition()) {
        // Addresses the requester by name, so that the wake policy and other clients also see it as a recipient.
        to.extend(filter_other_recipients(seat, std::slice::from_ref(&request.from))?);
    }
    if to.is_empty() && kind == Kind::Request {
        let failure = Code::BadInput.with_message("a request requires a recipient");
        return Err(failure.with_hint("give --to <role>, --to <group> or --to all").into());
    }

    let linked_ids = [&of, &reply_to, &supersedes].into_iter().flatten().map(|header| &header.id);
    let active_claim = of
        .as_ref()
        .map(|of| replica.index.find_request(&of.id))
        .transpose()?
        .flatten()
        .and_then(|request| request.active_claim);
    let predecessor_ids = linked_ids.chain(&after).chain(active_claim.as_ref().map(|claim| &claim.claim_id));
    let header = Header {
        id: MessageId::generate(replica.context.get_current_time(), generate_random_u128()?, predecessor_ids),
        from: (&seat.role).into(),
        kind: kind.clone(),
        ts: replica.context.get_truncated_time().to_string().into(),
        host: Some(replica.context.host.as_str().into()),
        cc: deduplicate_names(cc.into_iter().filter(|name| !to.contains(name))),
        to: deduplicate_names(to),
        priority: draft.priority,
        topic: Some((&draft.topic.clone().or(parent.map(Header::topic)).unwrap_or_else(Name::default_topic)).into()),
        project: draft.project.as_deref().map(Untrusted::from),
        reply_to: reply_to.map(|header| header.id),
        of: of.map(|header| header.id),
        supersedes: supersedes.map(|header| header.id),
        resolution: fields.resolution,
        defer: fields.defer,
        via: None,
        src: draft.src.as_deref().map(Untrusted::from),
        summary: draft
            .summary
            .as_deref()
            .map_or_else(|| draft.get_default_summary(), |summary| summary.trim().into())
            .into(),
        refs: draft.refs.iter().map(|reference| pin_reference(replica.context, reference)).collect::<Result<_>>()?,
        after,
        lease_secs: (kind == Kind::Claim).then(|| fields.lease_secs.unwrap_or(DEFAULT_LEASE_SECS)),
        replaces: None,
        requires: fields.requires.map(|range| range.to_string().into()),
        once: draft.hash_key(),
        verbatim: false,
    };
    if header.project.is_some() && header.project().is_none() {
        let failure = Code::BadInput.with_message("a project tag is 1 to 64 letters, digits and `._/:-`");
        return Err(failure.with_hint("correct --project").into());
    }
    Ok(Message::new(header, &normalize_body(&draft.body)))
}

pub(crate) fn build_outbox_entry(seat: &Seat, message: &Message, allow_secret: bool) -> Result<OutboxEntry> {
    let message_text = message.to_file_text().map_err(|error| {
        Code::TooLarge.with_message(format!("the message exceeds a format limit: {error}")).with_hint("shorten it")
    })?;
    if let Some(secret) = seat.replica.find_secret(&message_text, allow_secret) {
        let failure =
            Code::Secret.with_message(format!("the message appears to contain {secret}, and the log is append-only"));
        return Err(failure
            .with_hint(if secret == OWN_KEY_SECRET_KIND { "remove it" } else { "remove it, or pass --allow-secret" })
            .into());
    }
    seat.load_signing_key()?;
    let (id, blob) = (message.header.id.clone(), CommitBuilder::compute_blob_id(&message_text)?);
    Ok(OutboxEntry { id, role: seat.role.clone(), key_file: seat.key_file.clone(), message_text, blob })
}

fn resolve_dependency(seat: &Seat, id: &MessageId) -> Result<MessageId> {
    let header = seat.replica.find_header(id)?;
    let is_queued_request = header.kind == Kind::Request && seat.replica.find_queued_header(&header.id)?.is_some();
    if !is_queued_request && seat.replica.index.find_request(&header.id)?.is_none() {
        return Err(IgnoreReason::NotARequest.to_failure(&header.id).into());
    }
    Ok(header.id)
}

fn resolve_recipients(seat: &Seat, names: &[String]) -> Result<Vec<Untrusted>> {
    let index = &seat.replica.index;
    let resolve = |name: &String| {
        let recipient = Untrusted::from(name.trim().to_ascii_lowercase());
        let warning = match recipient.as_name() {
            None if recipient.is_everyone() => None,
            Some(name) if index.is_addressable(&name)? => match (index.find_role(&name)?, index.find_group(&name)?) {
                (Some(_), _) => None,
                (None, Some(_)) if seat.replica.find_confusable_name(&name)?.is_some() => {
                    Some("is a group with a look-alike name")
                }
                (None, Some(group)) => group.members.is_empty().then_some("has no members"),
                (None, None) => Some("has a card but no key"),
            },
            _ => {
                let mut failure = build_unknown_recipient_error(&recipient, &index.list_addressable_names()?);
                if let Some(outage) = seat.replica.outage.borrow().clone() {
                    failure.message += &format!(" (as of the last sync: {outage})");
                    failure.next = outage.next;
                } else if seat.replica.offline {
                    failure = failure.with_hint("if it has joined since the last sync, run `git confer sync` first");
                }
                return Err(failure.into());
            }
        };
        if let Some(reason) = warning {
            seat.replica
                .context
                .emit_notice(NoticeLevel::Warning, format!("{recipient} {reason}, so this may go unread"));
        }
        Ok(recipient)
    };
    names.iter().map(resolve).collect()
}

/// A reply defaults to the parent's author and its other named recipients, and a transition to the requester and the
/// holder. If that leaves no recipient, falls back to `parent.to`.
fn derive_default_recipients(seat: &Seat, parent: &Header, kind: &Kind) -> Result<Vec<Untrusted>> {
    let mut names = vec![parent.from.clone()];
    let active_claim = seat.replica.index.find_request(&parent.id)?.and_then(|request| request.active_claim);
    if kind.is_transition() || *kind == Kind::Supersede {
        names.extend(active_claim.map(|claim| (&claim.role).into()));
    }
    if !kind.is_transition() {
        let is_own_message = parent.from.raw() == seat.role.as_str();
        names.extend(parent.to.iter().filter(|name| is_own_message || !name.is_everyone()).cloned());
    }
    let names = filter_other_recipients(seat, &names)?;
    if names.is_empty() { filter_other_recipients(seat, &parent.to) } else { Ok(names) }
}

/// Returns the addressable `names`, excluding this role.
fn filter_other_recipients(seat: &Seat, names: &[Untrusted]) -> Result<Vec<Untrusted>> {
    let addressable_names = seat.replica.index.list_addressable_names()?;
    let is_other =
        |name: &&Untrusted| name.as_name().is_some_and(|name| name != seat.role && addressable_names.contains(&name));
    Ok(names.iter().filter(|name| name.is_everyone() || is_other(name)).cloned().collect())
}

fn deduplicate_names(names: impl IntoIterator<Item = Untrusted>) -> Vec<Untrusted> {
    let mut seen = std::collections::HashSet::new();
    names.into_iter().filter(|name| seen.insert(name.raw().to_owned())).collect()
}
