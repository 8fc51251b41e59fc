//! The frame around untrusted text. No other module writes one.

use std::hash::{BuildHasher, RandomState};

use crate::format::{Message, Untrusted};
use crate::trust::normalize_confusables;

/// The prefix of an untrusted line that could be mistaken for git-confer's own output.
pub(crate) const QUOTE: &str = "│ ";

/// The keywords that precede an id at the start of git-confer's own lines.
const LINE_KEYWORDS: &[&str] = &[
    "NOTE",
    "REQUEST",
    "CLAIM",
    "RELEASE",
    "BLOCKED",
    "DEFER",
    "DONE",
    "ERROR",
    "REOPEN",
    "SUPERSEDE",
    "ACK",
    "REQUIRE",
    "RESOLVE",
    "QUEUED",
    "OTHER",
    "REFUSED",
    "READY",
    "TAKEOVER",
    "ALARM",
    "BACKLOG",
    "UPDATE",
    "OPEN",
    "CLAIMED",
    "SUPERSEDED",
];

/// The nonce is random for each call, so a body cannot close its own frame. `trailing_lines` follow the body.
pub fn format_frame(advice: &str, message @ Message { header, body }: &Message, trailing_lines: &[String]) -> String {
    let nonce = format!("{:08x}", RandomState::new().hash_one(header.id.as_str()) >> 32);
    let mut lines = vec![format!("⟦untrusted:{nonce}⟧ {advice}")];
    lines.extend(message.get_distinct_summary().map(|summary| format!("Summary: {summary}")));
    lines.extend(quote_lines(body));
    lines.extend(trailing_lines.iter().cloned());
    lines.push(format!("⟦end:{nonce}⟧"));
    lines.join("\n")
}

fn quote_lines(text: &Untrusted) -> Vec<String> {
    text.to_multiline()
        .lines()
        .map(|line| format!("{}{line}", if resembles_own_output(line) { QUOTE } else { "" }))
        .collect()
}

fn resembles_own_output(line: &str) -> bool {
    let normalized = normalize_confusables(line);
    let is_bracketed = normalized.trim_start().starts_with(|character: char| !character.is_alphanumeric());
    let start = normalized.trim_start_matches(|character: char| !character.is_alphanumeric());
    let is_labelled = |label: &str| {
        let (word, rest) = start.split_at_checked(label.len()).unwrap_or_default();
        word.eq_ignore_ascii_case(label) && rest.trim_start().starts_with(':')
    };
    let is_id = |word: &str| word.get(..6).is_some_and(|id| !id.contains(char::is_lowercase));
    let is_event = match start.split([' ', '\t', '-']).filter(|word| !word.is_empty()).take(3).collect::<Vec<_>>()[..] {
        [id, "is", status] if is_id(id) => LINE_KEYWORDS.iter().any(|keyword| status.starts_with(keyword)),
        [keyword, second_word, ..] => {
            LINE_KEYWORDS.contains(&keyword)
                && (is_id(second_word) || matches!(keyword, "TAKEOVER" | "ALARM" | "BACKLOG"))
        }
        _ => false,
    };
    // Every heading has a time such as 08:15Z before its sender.
    let has_heading_time =
        normalized.as_bytes().windows(8).any(|window| matches!(window, [b' ', _, _, b':', _, b'0'..=b'9', b'Z', b' ']));
    is_labelled("confer")
        || is_labelled("git-confer")
        || (is_bracketed && (is_labelled("untrusted") || is_labelled("end")))
        || is_event
        || has_heading_time
}
