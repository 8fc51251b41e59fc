//! Requests, and the output of `show`.

use jiff::Timestamp;
use serde::Serialize;

use super::code::CitationJson;
use super::message::MessageJson;
use super::{Envelope, ToJson, build_event};
use crate::fold::board::Status;
use crate::format::{MessageId, Name, Resolution, Untrusted};
use crate::query::{MessageDetails, MessageView, Task};
use crate::render::names::OutputName;

#[derive(Serialize)]
pub(super) struct RequestJson<'a> {
    #[serde(flatten)]
    message: MessageJson<'a>,
    status: Status,
    holder: Option<&'a Name>,
    claimants: &'a [Name],
    lease_expires: Option<Timestamp>,
    holder_liveness: Option<&'static str>,
    ready: bool,
    age_secs: i64,
    lapsed: bool,
    lapses_in_secs: Option<u64>,
    contested: bool,
    deferred: bool,
    stuck: bool,
    waiting_on: &'a [MessageId],
    #[serde(skip_serializing_if = "Option::is_none")]
    resolution: Option<&'a Resolution>,
    /// Omitted if the frontmatter in `message` already has the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    project: Option<Option<&'a Untrusted>>,
    project_source: Option<&'static str>,
    project_conflict: bool,
}

impl<'a> RequestJson<'a> {
    pub(super) fn new(task: &'a Task) -> Self {
        let Task { view, request, readiness, .. } = task;
        Self {
            message: MessageJson::new(view),
            status: request.status,
            holder: request.get_holder(),
            claimants: &request.claimants,
            lease_expires: request.active_claim.as_ref().and_then(|claim| claim.expires),
            holder_liveness: readiness.holder_liveness.as_ref().map(OutputName::get_name),
            ready: readiness.is_ready,
            age_secs: task.get_age_secs(),
            lapsed: readiness.is_lapsed,
            lapses_in_secs: readiness.time_to_lapse.map(|remaining| remaining.as_secs()),
            contested: request.contested,
            deferred: request.deferred,
            stuck: readiness.is_stuck,
            waiting_on: &readiness.pending_dependencies,
            resolution: request.resolution.as_ref(),
            project: view.message.header.project.is_none().then(|| request.get_project()),
            project_source: request.get_project().map(|_| if request.own_project.is_some() { "own" } else { "thread" }),
            project_conflict: request.projects.len() > 1,
        }
    }
}

impl ToJson for Task {
    const EVENT: &'static str = "request";

    fn to_fields(&self) -> impl Serialize {
        RequestJson::new(self)
    }
}

/// Returns a `message` event that also has the keys of a `request` event.
pub(crate) fn build_request_message_event(task: &Task) -> impl Serialize {
    build_event(MessageView::EVENT, RequestJson::new(task))
}

#[derive(Serialize)]
struct ShowJson<'a> {
    /// Exactly one of `request` and `message` is set.
    #[serde(flatten)]
    request: Option<RequestJson<'a>>,
    #[serde(flatten)]
    message: Option<MessageJson<'a>>,
    history: Vec<Envelope<MessageJson<'a>>>,
    code: Vec<CitationJson<'a>>,
}

impl ToJson for MessageDetails {
    const EVENT: &'static str = MessageView::EVENT;

    fn to_fields(&self) -> impl Serialize {
        let build_history_event = |view| build_event(MessageView::EVENT, MessageJson::new(view));
        ShowJson {
            request: self.task.as_ref().map(RequestJson::new),
            message: self.task.is_none().then(|| MessageJson::new(&self.view)),
            history: self.history.iter().map(build_history_event).collect(),
            code: self.citations.iter().map(CitationJson::new).collect(),
        }
    }
}
