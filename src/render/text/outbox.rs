//! Messages that were sent, are queued or were refused.

use super::{ToText, format_frame, format_list, format_name};
use crate::format::{Message, Untrusted};
use crate::query::RefusedMessage;
use crate::render::json::DroppedMessage;
use crate::render::names::OutputName;
use crate::replica::OutboxItem;
use crate::send::{Delivery, Sent};
use crate::state::OutboxStatus;

impl OutboxItem {
    pub(crate) fn get_status_name(&self) -> &'static str {
        self.status.get_name()
    }

    pub(crate) fn format_with_body(&self) -> String {
        format!("{}\n{}", self.to_text(), format_unpublished_body(&self.message))
    }
}

impl ToText for OutboxItem {
    fn to_text(&self) -> String {
        let header = &self.message.header;
        let (status, recipients) =
            (self.get_status_name().to_uppercase(), format_list(header.to.iter().map(format_name)));
        let line = format!(
            "{status} {} {} {} → {recipients} — {}",
            header.id.as_short_str(),
            header.kind,
            header.from,
            header.summary.to_truncated_line(72)
        );
        match &self.status {
            OutboxStatus::Refused(failure) => {
                format!("{line}\n  {}", Untrusted::from(failure.message.as_str()).to_truncated_line(300))
            }
            _ => line,
        }
    }
}

impl ToText for DroppedMessage<'_> {
    fn to_text(&self) -> String {
        format!("dropped {}", self.0.message.header.id.as_short_str())
    }
}

impl Sent {
    /// Returns `None` for an ordinary successful send.
    pub fn describe_outcome(&self) -> Option<String> {
        let (header, id) = (&self.header, self.header.id.as_short_str());
        Some(match self.delivery {
            Delivery::Queued => format!("{id} is queued, and will be published at the next sync"),
            Delivery::Unchanged => format!("nothing was sent: your {} {id} already says so", header.kind),
            Delivery::Published if self.is_renewal => {
                format!(
                    "{} already held {}, so this only renewed the lease",
                    header.from,
                    header.get_subject_id().as_short_str()
                )
            }
            Delivery::Published if self.is_repeated => {
                format!("an earlier run already sent this as {id}, so nothing more was sent")
            }
            Delivery::Published if header.to.is_empty() && header.cc.is_empty() && !header.kind.is_transition() => {
                format!("{id} is addressed to nobody, so it is in no inbox; --to all reaches everyone")
            }
            Delivery::Published => return None,
        })
    }
}

impl ToText for Sent {
    fn to_text(&self) -> String {
        self.header.get_subject_id().to_string()
    }
}

impl ToText for RefusedMessage {
    fn to_text(&self) -> String {
        format!("{}\n{}", self.format_heading(), format_unpublished_body(&self.message))
    }
}

impl RefusedMessage {
    pub fn format_heading(&self) -> String {
        let (header, reason) = (&self.message.header, Untrusted::from(self.failure.message.as_str()));
        format!("REFUSED {} your {} was never published: {reason}", header.id.as_short_str(), header.kind)
    }
}

pub(super) fn format_unpublished_body(message: &Message) -> String {
    format_frame("what you had written", message, &[])
}
