//! Messages and topics.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::Serialize;

use super::trust::TrustJson;
use super::{ToJson, define_event};
use crate::format::{Header, Name, Oid, Untrusted};
use crate::query::{MessageView, Topic};
use crate::render::names::OutputName;
use crate::trust::Tier;

/// A topic with open requests is `stale` after this many days without a message.
const STALE_AFTER_DAYS: u32 = 14;

#[derive(Serialize)]
pub(super) struct MessageJson<'a> {
    #[serde(flatten)]
    header: &'a Header,
    body: &'a Untrusted,
    hub: &'a str,
    commit: Oid,
    trust: TrustJson<'a>,
    tier: Tier,
    proximity: &'static str,
    if_unsure: &'static str,
    screen: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ignored: Option<&'a str>,
}

impl<'a> MessageJson<'a> {
    pub(super) fn new(view: &'a MessageView) -> Self {
        Self {
            header: &view.message.header,
            body: &view.message.body,
            hub: &view.hub_address,
            commit: view.commit,
            trust: TrustJson::new(&view.trust),
            tier: view.tier,
            proximity: view.proximity.get_name(),
            if_unsure: view.fallback_policy.get_name(),
            screen: view.detect_injection(),
            ignored: view.ignored_reason.as_deref(),
        }
    }
}

impl ToJson for MessageView {
    const EVENT: &'static str = "message";

    fn to_fields(&self) -> impl Serialize {
        MessageJson::new(self)
    }
}

#[derive(Serialize)]
struct TopicJson<'a> {
    topic: &'a Name,
    messages: u32,
    participants: &'a [Name],
    last_activity: Timestamp,
    age_secs: i64,
    requests: u32,
    open_requests: usize,
    status: &'static str,
    discussion: bool,
    stale: bool,
}

impl ToJson for Topic {
    const EVENT: &'static str = "topic";

    fn to_fields(&self) -> impl Serialize {
        TopicJson {
            topic: &self.name,
            messages: self.message_count,
            participants: &self.participants,
            last_activity: self.last_activity,
            age_secs: self.age_secs,
            requests: self.request_count,
            open_requests: self.open_request_count,
            status: if self.open_request_count > 0 { "open" } else { "closed" },
            discussion: self.request_count == 0,
            stale: self.is_stale(STALE_AFTER_DAYS),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct MailAcknowledged {
    pub count: usize,
}

define_event!(MailAcknowledged, "acked");

#[derive(Serialize)]
pub(crate) struct DraftWritten<'a> {
    pub path: Cow<'a, str>,
}

define_event!(DraftWritten<'_>, "draft");
