//! A message with its trust and provenance metadata.

use std::cell::OnceCell;
use std::sync::Arc;

use jiff::Timestamp;

use crate::error::Result;
use crate::fold::Seq;
use crate::format::{Message, Name, Oid, Untrusted};
use crate::replica::Replica;
use crate::trust::{self, FallbackPolicy, Proximity, Tier, Verdict, WakeConditions, WakePolicy};

/// A message and its provenance. The sender is unauthenticated unless `trust.status` is signed.
#[derive(Debug, Clone)]
pub struct MessageView {
    pub message: Message,
    pub hub_address: Arc<str>,
    pub commit: Oid,
    pub time: Timestamp,
    pub trust: Verdict,
    pub tier: Tier,
    pub proximity: Proximity,
    pub fallback_policy: FallbackPolicy,
    /// The sender's display name, if the message is signed and the sender's card sets one.
    pub display_name: Option<Untrusted>,
    /// The sender's name is confusable with another role's.
    pub is_lookalike: bool,
    /// Why the fold ignored this transition, if it did.
    pub ignored_reason: Option<String>,
    /// The length of the full body. Events and listings leave `message.body` empty until `load_body` loads it.
    pub body_bytes: usize,
    pub(crate) seq: Seq,
    pub(crate) blob: Oid,
    pub(super) wake_policy: WakePolicy,
    pub(super) injection_warning: OnceCell<Option<&'static str>>,
}

impl MessageView {
    /// Returns a warning if the text matches a prompt injection pattern.
    pub fn detect_injection(&self) -> Option<&'static str> {
        let Message { header, body } = &self.message;
        let summary = self.message.get_distinct_summary();
        let paths = header.refs.iter().map(|reference| &reference.path);
        let mut texts = [body].into_iter().chain(summary).chain(&self.display_name).chain(paths);
        *self.injection_warning.get_or_init(|| texts.find_map(|text| trust::detect_injection(text.raw(), self.tier)))
    }

    /// Whether this is a transition with no body, code reference or custom summary.
    pub fn is_bare_transition(&self) -> bool {
        let Message { header, body } = &self.message;
        header.kind.is_transition()
            && body.raw().is_empty()
            && header.refs.is_empty()
            && header.summary.raw() == header.kind.to_string()
    }

    /// Returns a copy with at most `max_bytes` of the body from `offset`, and the offset of the remainder, if any. The
    /// copy's injection warning still covers the full message.
    pub fn get_excerpt(&self, offset: usize, max_bytes: usize) -> (Self, Option<usize>) {
        self.detect_injection();
        let (body, mut excerpt) = (self.message.body.raw(), self.clone());
        let start = body.floor_char_boundary(offset);
        // Escaping expands one byte to at most ten.
        let fits_when_escaped = |text: &str| Untrusted::from(text).to_multiline().len() <= 2 * max_bytes;
        let ends = [max_bytes, max_bytes / 5].map(|max_bytes| body.floor_char_boundary(start + max_bytes));
        let end = if fits_when_escaped(&body[start..ends[0]]) { ends[0] } else { ends[1] };
        excerpt.message.body = body[start..end].into();
        let summary = self.message.header.summary.raw();
        if summary.len() > max_bytes / 4 {
            excerpt.message.header.summary =
                format!("{}…", &summary[..summary.floor_char_boundary(max_bytes / 4)]).into();
        }
        excerpt.message.header.refs.truncate(20);
        (excerpt, Some(end).filter(|&end| end < body.len()))
    }

    /// Whether this message may start a turn of `reader`'s idle agent.
    pub fn may_start_turn(&self, reader: &Name) -> bool {
        let is_addressed_by_name = self.message.header.to.iter().any(|name| name.raw() == reader.as_str());
        let Self { proximity, tier, wake_policy, .. } = *self;
        trust::may_start_turn(WakeConditions {
            status: self.trust.status,
            proximity,
            is_addressed_by_name,
            tier,
            policy: wake_policy,
        })
    }
}

/// Returns a copy of `view` with its body loaded.
pub(crate) fn load_body(replica: &Replica, view: &MessageView) -> Result<MessageView> {
    let mut view = MessageView { injection_warning: OnceCell::new(), ..view.clone() };
    if view.message.body.raw().len() != view.body_bytes {
        view.message.body = replica.index.load_body(&view.message.header.id, view.blob)?;
    }
    Ok(view)
}
