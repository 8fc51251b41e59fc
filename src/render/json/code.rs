//! Search hits, and references to code.

use serde::Serialize;

use super::message::MessageJson;
use super::{ToJson, build_event};
use crate::format::{CodeRef, MessageId, Untrusted};
use crate::query::{Citation, Discussion, Drift, MessageView, SearchHit};
use crate::render::names::OutputName;

#[derive(Serialize)]
pub(super) struct CitationJson<'a> {
    r#ref: &'a CodeRef,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    now_at: Option<u64>,
    uncommitted: bool,
    first_line: u64,
    lines: &'a [Untrusted],
    lines_left_out: usize,
}

impl<'a> CitationJson<'a> {
    pub(super) fn new(citation: &'a Citation) -> Self {
        Self {
            r#ref: &citation.reference,
            status: citation.drift.get_name(),
            now_at: if let Drift::Moved(line_number) = citation.drift { Some(line_number) } else { None },
            uncommitted: citation.has_uncommitted_changes,
            first_line: citation.first_line,
            lines: &citation.lines,
            lines_left_out: citation.omitted_line_count,
        }
    }
}

#[derive(Serialize)]
struct HitJson<'a> {
    #[serde(flatten)]
    message: MessageJson<'a>,
    snippet: String,
}

impl ToJson for SearchHit {
    const EVENT: &'static str = MessageView::EVENT;

    fn to_fields(&self) -> impl Serialize {
        HitJson { message: MessageJson::new(&self.view), snippet: self.format_snippet() }
    }
}

#[derive(Serialize)]
struct MentionJson<'a> {
    #[serde(flatten)]
    message: MessageJson<'a>,
    /// The id of the thread's first message.
    thread: &'a MessageId,
}

/// Returns a `message` event for each message of `discussion` that references the code.
pub(crate) fn list_mention_events(discussion: &Discussion) -> impl Iterator<Item = impl Serialize> {
    let thread = &discussion.root.message.header.id;
    let mentions = discussion.mentions.iter();
    mentions
        .map(move |(view, _)| build_event(MessageView::EVENT, MentionJson { message: MessageJson::new(view), thread }))
}
