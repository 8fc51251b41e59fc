//! Messages that were sent, are queued or were refused.

use serde::Serialize;

use super::ToJson;
use crate::error::Code;
use crate::format::{Kind, Message, MessageId, Oid, Untrusted};
use crate::query::RefusedMessage;
use crate::render::names::OutputName;
use crate::replica::OutboxItem;
use crate::send::Sent;
use crate::state::OutboxStatus;

#[derive(Serialize)]
struct ClaimJson<'a> {
    holder: &'a Untrusted,
    lease_secs: Option<u64>,
    replaces: Option<&'a MessageId>,
    already_held: bool,
}

impl<'a> ClaimJson<'a> {
    fn new(sent: &'a Sent) -> Self {
        Self {
            holder: &sent.header.from,
            lease_secs: sent.header.lease_secs,
            replaces: sent.header.replaces.as_ref(),
            already_held: sent.is_renewal,
        }
    }
}

#[derive(Serialize)]
struct SentJson<'a> {
    id: &'a MessageId,
    message_id: &'a MessageId,
    outcome: &'static str,
    repeated: bool,
    commit: Option<Oid>,
    r#type: &'a Kind,
    from: &'a Untrusted,
    to: &'a [Untrusted],
    topic: Option<&'a Untrusted>,
    of: Option<&'a MessageId>,
    #[serde(flatten)]
    claim: Option<ClaimJson<'a>>,
}

impl ToJson for Sent {
    const EVENT: &'static str = "sent";

    fn to_fields(&self) -> impl Serialize {
        let header = &self.header;
        SentJson {
            id: header.get_subject_id(),
            message_id: &header.id,
            outcome: self.delivery.get_name(),
            repeated: self.is_repeated,
            commit: self.commit,
            r#type: &header.kind,
            from: &header.from,
            to: &header.to,
            topic: header.topic.as_ref(),
            of: header.of.as_ref(),
            claim: (header.kind == Kind::Claim).then(|| ClaimJson::new(self)),
        }
    }
}

#[derive(Serialize)]
pub(super) struct RefusalJson<'a> {
    id: &'a MessageId,
    r#type: &'a Kind,
    to: &'a [Untrusted],
    of: Option<&'a MessageId>,
    summary: &'a Untrusted,
    body: &'a Untrusted,
    code: Code,
    message: &'a str,
    next: Option<&'a str>,
}

impl<'a> RefusalJson<'a> {
    pub(super) fn new(refusal: &'a RefusedMessage) -> Self {
        let RefusedMessage { message: Message { header, body }, failure } = refusal;
        Self {
            id: &header.id,
            r#type: &header.kind,
            to: &header.to,
            of: header.of.as_ref(),
            summary: &header.summary,
            body,
            code: failure.code,
            message: &failure.message,
            next: failure.next.as_deref(),
        }
    }
}

impl ToJson for RefusedMessage {
    const EVENT: &'static str = "refused";

    fn to_fields(&self) -> impl Serialize {
        RefusalJson::new(self)
    }
}

#[derive(Serialize)]
struct OutboxItemJson<'a> {
    id: &'a MessageId,
    status: &'static str,
    hub: &'a str,
    from: &'a Untrusted,
    r#type: &'a Kind,
    to: &'a [Untrusted],
    of: Option<&'a MessageId>,
    ts: &'a Untrusted,
    summary: &'a Untrusted,
    body: &'a Untrusted,
    code: Option<Code>,
    message: Option<&'a str>,
}

impl ToJson for OutboxItem {
    const EVENT: &'static str = "outbox";

    fn to_fields(&self) -> impl Serialize {
        let Message { header, body } = &self.message;
        let failure = if let OutboxStatus::Refused(failure) = &self.status { Some(failure) } else { None };
        OutboxItemJson {
            id: &header.id,
            status: self.status.get_name(),
            hub: &self.hub,
            from: &header.from,
            r#type: &header.kind,
            to: &header.to,
            of: header.of.as_ref(),
            ts: &header.ts,
            summary: &header.summary,
            body,
            code: failure.map(|failure| failure.code),
            message: failure.map(|failure| failure.message.as_str()),
        }
    }
}

/// The result of `outbox --drop`.
pub(crate) struct DroppedMessage<'a>(pub &'a OutboxItem);

impl ToJson for DroppedMessage<'_> {
    const EVENT: &'static str = "dropped";

    fn to_fields(&self) -> impl Serialize {
        self.0.to_fields()
    }
}
