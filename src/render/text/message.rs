//! Messages and topics.

use super::{ToText, format_count, format_duration, format_frame, format_list, format_reference};
use crate::context::NoticeLevel;
use crate::format::{Kind, Name, Priority, Untrusted};
use crate::query::{Citation, Inbox, MessageView, Topic};
use crate::render::json::{DraftWritten, MailAcknowledged};
use crate::replica::Replica;
use crate::trust::Status;

pub(super) fn get_trust_marker(status: Status) -> &'static str {
    match status {
        Status::Verified => "✓",
        Status::FirstSight => "⚠ first-sight",
        Status::Mismatch => "‼ MISMATCH",
        Status::Unverified => "· unverified",
    }
}

/// Puts the role id and the verdict before any text that the sender controls.
fn format_sender(view: &MessageView) -> String {
    let (from, marker) = (&view.message.header.from, get_trust_marker(view.trust.status));
    let identity = match from.as_name() {
        Some(role) if view.trust.status.is_signed() => format!("{role} {marker}"),
        _ => format!("{marker}, claims to be {}", format_quoted(from, 64)),
    };
    let display =
        view.display_name.as_ref().map(|display| format!(" {}", format_quoted(display, 40))).unwrap_or_default();
    format!("{identity}{display}{}", if view.is_lookalike { " ⚠ look-alike name" } else { "" })
}

pub(super) fn format_quoted(text: &Untrusted, width: usize) -> String {
    format!("\"{}\"", text.to_truncated_line(width).replace('"', "'"))
}

/// Quotes `text` unless it is a valid name, so that it cannot be mistaken for part of the surrounding line.
pub(crate) fn format_name(text: &Untrusted) -> String {
    if text.is_everyone() || text.as_name().is_some() { text.to_string() } else { format_quoted(text, 24) }
}

fn format_heading(view: &MessageView) -> String {
    let header = &view.message.header;
    let kind = match &header.kind {
        // A peer must not choose the first word of an output line.
        Kind::Other(_) => "other".into(),
        kind => kind.to_string(),
    };
    let mut line = format!(
        "{} {} {} {}",
        kind.to_uppercase(),
        header.id.as_short_str(),
        view.time.strftime("%F %H:%MZ"),
        format_sender(view)
    );
    for (label, names) in [("→", &header.to), ("cc", &header.cc)].into_iter().filter(|(_, names)| !names.is_empty()) {
        let ellipsis = if names.len() > 6 { ", …" } else { "" };
        line += &format!(" {label} {}{ellipsis}", format_list(names.iter().take(6).map(format_name)));
    }
    line += &format!(" #{}", header.topic());
    for (label, id) in [("re", &header.reply_to), ("of", &header.of), ("supersedes", &header.supersedes)] {
        line.extend(id.iter().map(|id| format!(" {label} {}", id.as_short_str())));
    }
    if let Kind::Other(kind) = &header.kind {
        line += &format!(" type {}", format_name(kind));
    }
    line.extend(header.resolution.as_ref().map(|reason| format!(" as {}", format_name(&reason.to_string().into()))));
    line.extend(
        header.priority.filter(|&priority| priority != Priority::Normal).map(|priority| format!(" !{priority}")),
    );
    line.extend(header.replaces.as_ref().map(|_| " [takeover]"));
    line.extend(view.ignored_reason.iter().map(|reason| format!(" [ignored: {reason}]")));
    line.extend(view.detect_injection().map(|warning| format!(" [⚠ screen: {warning}]")));
    line
}

/// One line, without the body.
impl ToText for MessageView {
    fn to_text(&self) -> String {
        format!("{} — {}", format_heading(self), self.message.header.summary.to_truncated_line(120))
    }
}

/// Returns the heading and the framed body. `citations` has the code of the first references.
pub(crate) fn format_full_message(view: &MessageView, citations: &[Citation]) -> String {
    let MessageView { message, tier, proximity, fallback_policy: if_unsure, .. } = view;
    if view.is_bare_transition() {
        return format_heading(view);
    }
    let advice = format!(
        "{tier} hub: {}; if unsure, {if_unsure}; {proximity}: {}",
        tier.get_advice(),
        proximity.get_advice(*if_unsure)
    );
    let uncited_references = message
        .header
        .refs
        .iter()
        .skip(citations.len())
        .map(|reference| format!("Ref: {}", format_reference(reference)));
    let references: Vec<_> = citations.iter().flat_map(Citation::format_lines).chain(uncited_references).collect();
    format!("{}\n{}", format_heading(view), format_frame(&advice, message, &references))
}

/// Returns the diagnostics for `inbox`: that it is empty, or how many messages it omits.
pub(crate) fn list_inbox_diagnostics(replica: &Replica, role: &Name, inbox: &Inbox) -> Vec<(NoticeLevel, String)> {
    let (seat_label, stale_suffix) = (
        format!("{role} on {}", replica.get_address()),
        if replica.get_staleness().is_some() { " in this stale view" } else { "" },
    );
    let excluded_messages = format_count(inbox.count_unsigned(), "message");
    let diagnostics = [
        (
            inbox.omitted_count > 0,
            NoticeLevel::Info,
            format!("{} more unread for {seat_label}: `git confer inbox` shows the next", inbox.omitted_count),
        ),
        (
            inbox.omitted_count == 0 && inbox.shown_count == 0,
            NoticeLevel::Info,
            format!("no unread mail for {seat_label}{stale_suffix}"),
        ),
        (
            inbox.count_unsigned() > 0,
            NoticeLevel::Warning,
            format!(
                "set aside {excluded_messages} that the named sender did not sign: `git confer verify` lists such mail"
            ),
        ),
    ];
    diagnostics.into_iter().filter_map(|(applies, level, text)| applies.then_some((level, text))).collect()
}

impl Topic {
    pub(crate) fn format_row(&self) -> [String; 5] {
        let open =
            if self.open_request_count > 0 { format!("{} open", self.open_request_count) } else { String::new() };
        let messages = format_count(self.message_count as usize, "message");
        [
            self.name.to_string(),
            messages,
            open,
            format!("{} ago", format_duration(self.age_secs)),
            format_list(&self.participants),
        ]
    }
}

impl ToText for MailAcknowledged {
    fn to_text(&self) -> String {
        format!("marked {} read", format_count(self.count, "message"))
    }
}

impl ToText for DraftWritten<'_> {
    fn to_text(&self) -> String {
        Untrusted::from(&*self.path).to_string()
    }
}
