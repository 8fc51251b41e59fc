//! Finds the lines of a hand-written message's frontmatter that parse, but do not have the intended effect.

use super::frontmatter::{normalize_key, split_frontmatter};
use super::{Header, Name, ParseError, Priority};

/// The optional keys that route a message or link it to another.
const ROUTING_KEYS: &[&str] = &["reply_to", "supersedes", "after", "priority", "topic", "summary", "lease_secs"];

pub fn find_ineffective_lines(file: &[u8], header: &Header) -> Vec<ParseError> {
    let mut problems = Vec::new();
    for recipient in header.to.iter().chain(&header.cc).filter(|name| !name.is_everyone() && name.as_name().is_none()) {
        // confer-cli relays to addresses of the form `role@hub`.
        if !recipient.raw().contains('@') {
            problems.push(format!("the recipient `{recipient}` is not a role or group name, so nobody gets it"));
        }
    }
    if let Some(topic) = header.topic.as_ref().filter(|topic| topic.raw().parse::<Name>().is_err()) {
        problems.push(format!("the topic `{topic}` is not letters, digits and hyphens, so it is filed under general"));
    }
    let text = String::from_utf8_lossy(file);
    let lines = split_frontmatter(text.trim_start_matches('\u{feff}')).map_or("", |(head, _)| head).lines();
    for (key, value) in
        lines.filter_map(|line| line.split_once(':')).filter_map(|(key, value)| Some((normalize_key(key)?, value)))
    {
        let value = value.split(" #").next().unwrap_or_default().trim().trim_matches(['"', '\'']);
        if key == "priority" && !matches!(value, "" | "null") && value.parse::<Priority>().is_err() {
            problems.push(format!("the priority `{value}` is not low, normal or high"));
        } else if key.len() > 3 && !ROUTING_KEYS.contains(&&*key) {
            let intended = ROUTING_KEYS.iter().find(|routing_key| {
                routing_key.len().abs_diff(key.len()) < 2 && strsim::osa_distance(routing_key, &key) == 1
            });
            problems.extend(intended.map(|intended| format!("the key `{key}` is ignored; did you mean `{intended}`?")));
        }
    }
    problems.into_iter().take(1).map(ParseError::new).collect()
}
