use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::frontmatter::{self, deserialize_word_list};
use super::{CodeRef, Kind, MessageId, Name, ParseError, Untrusted};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Display, EnumString, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[serde(from = "String", rename_all = "lowercase")]
pub enum Priority {
    #[strum(to_string = "high", serialize = "urgent", serialize = "critical")]
    High,
    #[default]
    #[strum(to_string = "normal", serialize = "medium")]
    Normal,
    Low,
}

/// How a request was closed, when it was not completed.
#[derive(Debug, Clone, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[serde(from = "String", into = "String")]
pub enum Resolution {
    WontDo,
    Duplicate,
    Obsolete,
    #[strum(default)]
    Other(Untrusted),
}

macro_rules! impl_string_conversions {
    ($($enum_type:ident),*) => {$(
        impl From<String> for $enum_type {
            fn from(text: String) -> Self {
                text.trim().into()
            }
        }

        impl From<$enum_type> for String {
            fn from(value: $enum_type) -> Self {
                match value {
                    $enum_type::Other(text) => text.raw().into(),
                    known => known.to_string(),
                }
            }
        }
    )*};
}
impl_string_conversions!(Kind, Resolution);

impl From<String> for Priority {
    fn from(text: String) -> Self {
        text.parse().unwrap_or_default()
    }
}

/// A message's frontmatter, in the order written. Unknown keys are ignored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub id: MessageId,
    pub from: Untrusted,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub ts: Untrusted,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Untrusted>,
    #[serde(default, deserialize_with = "deserialize_word_list", skip_serializing_if = "Vec::is_empty")]
    pub to: Vec<Untrusted>,
    #[serde(default, deserialize_with = "deserialize_word_list", skip_serializing_if = "Vec::is_empty")]
    pub cc: Vec<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<Priority>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of: Option<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub supersedes: Option<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolution: Option<Resolution>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub defer: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub src: Option<Untrusted>,
    #[serde(default)]
    pub summary: Untrusted,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refs: Vec<CodeRef>,
    /// On a request: the requests that must be completed first.
    #[serde(default, deserialize_with = "deserialize_word_list", skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<MessageId>,
    /// On a claim: the lease duration, starting at `ts`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lease_secs: Option<u64>,
    /// On a claim: the expired claim that it takes over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<MessageId>,
    /// On a `require`: the versions of git-confer that the fleet requires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requires: Option<Untrusted>,
    /// An idempotency key, which deduplicates an author's sends across machines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub once: Option<Untrusted>,
    /// Set only in a file: the parser must not trim the body or convert its line endings.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub verbatim: bool,
}

impl Header {
    /// Parses `ts` as RFC 3339, ISO 8601 or RFC 2822. An offset is required.
    pub fn parse_timestamp(&self) -> Option<Timestamp> {
        let ts = self.ts.raw().trim();
        let parse_rfc2822 = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(ts);
        // git and `date` print a space before the offset.
        let parse_spaced_offset = || {
            ts.rsplit_once(' ').and_then(|(time, offset)| format!("{time}{}", offset.replace("UTC", "Z")).parse().ok())
        };
        ts.parse().or_else(|_| parse_rfc2822()).ok().or_else(parse_spaced_offset)
    }

    pub fn topic(&self) -> Name {
        self.topic.as_ref().and_then(Untrusted::as_name).unwrap_or_else(Name::default_topic)
    }

    /// The id that a script passes to its next command: `of` for a claim, and otherwise `id`.
    pub fn get_subject_id(&self) -> &MessageId {
        self.of.as_ref().filter(|_| self.kind == Kind::Claim).unwrap_or(&self.id)
    }

    /// The ids that link this message to a thread.
    pub fn list_linked_ids(&self) -> impl Iterator<Item = &MessageId> {
        [&self.reply_to, &self.of, &self.supersedes].into_iter().flatten()
    }

    /// The project tag, if it is valid.
    pub fn project(&self) -> Option<&Untrusted> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._/:-".contains(&byte);
        let is_valid = |tag: &str| (1..=64).contains(&tag.len()) && tag.bytes().all(is_allowed);
        self.project.as_ref().filter(|tag| is_valid(tag.raw()))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Message {
    #[serde(flatten)]
    pub header: Header,
    pub body: Untrusted,
}

impl Message {
    pub fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        let text = frontmatter::decode_text(bytes)?;
        let (header, body) = frontmatter::parse::<Header>(&text)?;
        if !header.verbatim {
            return Ok(Self::new(header, body));
        }
        let (head, exact_body) =
            frontmatter::split_frontmatter(frontmatter::decode_utf8(bytes)?.trim_start_matches('\u{feff}'))?;
        // We write the frontmatter with LF, so CRLF there means that an editor converted the whole file.
        let exact_body = if head.ends_with("\r\n") { exact_body.replace("\r\n", "\n") } else { exact_body.into() };
        let exact_body = exact_body.strip_prefix('\n').unwrap_or(&exact_body);
        Ok(Self::new(Header { verbatim: false, ..header }, exact_body.strip_suffix('\n').unwrap_or(exact_body)))
    }

    /// Normalizes `header`: lowercases names, converts `ts` to UTC, and derives a missing `summary` from `body`.
    pub fn new(mut header: Header, body: &str) -> Self {
        for name in header.to.iter_mut().chain(&mut header.cc) {
            *name = name.raw().trim_start_matches(|c: char| c == '@' || c.is_whitespace()).into();
        }
        for name in header.to.iter_mut().chain(&mut header.cc).chain([&mut header.from]).chain(&mut header.topic) {
            *name = name.raw().trim().to_ascii_lowercase().into();
        }
        // On a request, `resolution` could be mistaken for the one that the board computes.
        header.resolution = header.resolution.filter(|_| header.kind == Kind::Done);
        if let Some(time) = header.parse_timestamp() {
            header.ts = time.to_string().into();
        }
        if header.summary.raw().trim().is_empty() {
            let first_line = body.trim_start().lines().next().unwrap_or_default().trim();
            header.summary = first_line.chars().take(200).collect::<String>().into();
        }
        Self { header, body: body.into() }
    }

    /// The summary, unless it only repeats the start of the body.
    pub fn get_distinct_summary(&self) -> Option<&Untrusted> {
        Some(&self.header.summary).filter(|summary| !self.body.raw().trim_start().starts_with(summary.raw()))
    }

    /// Fails if `Message::parse` would reject the result.
    pub fn to_file_text(&self) -> Result<String, ParseError> {
        let body = self.body.raw();
        let verbatim = body != frontmatter::trim_body(&frontmatter::convert_line_endings(body));
        let file = frontmatter::format_document(&Header { verbatim, ..self.header.clone() }, body)?;
        Self::parse(file.as_bytes())?;
        Ok(file)
    }

    pub fn format_file_name(&self) -> String {
        let Header { ts, from, id, .. } = &self.header;
        let timestamp = ts.raw().replace(|c: char| !c.is_ascii_alphanumeric(), "");
        format!("{timestamp}-{from}-{}.md", id.as_short_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CANONICAL_FILE: &str = "---\nid: 01K0A1B2C3D4E5F6G7H8J9KMNP\nfrom: alice\ntype: request\n\
        ts: 2026-07-10T08:15:00Z\nto:\n- bob\npriority: high\ntopic: general\nsummary: Review\n---\n\nBody\n---\nmore\n";

    fn parse(text: &str) -> Result<Message, ParseError> {
        Message::parse(text.as_bytes())
    }

    #[test]
    fn canonical_file_round_trips() {
        let message = parse(CANONICAL_FILE).unwrap();
        assert_eq!(message.to_file_text().unwrap(), CANONICAL_FILE);
        assert_eq!(message.format_file_name(), "20260710T081500Z-alice-J9KMNP.md");
    }

    #[test]
    fn hand_edited_variants_parse_like_canonical_file() {
        for variant in [
            format!("\u{feff}{CANONICAL_FILE}"),
            CANONICAL_FILE.replace('\n', "\r\n"),
            CANONICAL_FILE.replace("alice", "Alice").replace("request", "Request").replace("high", "HIGH"),
            CANONICAL_FILE.replace("J9KMNP", "j9kmnp"),
            CANONICAL_FILE.replace("to:", "To:").replace("id:", "ID:"),
            CANONICAL_FILE.replace("\n- bob", " Bob"),
            CANONICAL_FILE.replace("2026-07-10T08:15:00Z", "2026-07-10 10:15:00+02:00"),
            CANONICAL_FILE.replace("2026-07-10T08:15:00Z", "Fri, 10 Jul 2026 08:15:00 +0000"),
            CANONICAL_FILE.replace("2026-07-10T08:15:00Z", "2026-07-10 10:15:00 +0200"),
            CANONICAL_FILE.replace("2026-07-10T08:15:00Z", "2026-07-10 08:15:00 UTC"),
            CANONICAL_FILE.replace("\n- bob", " @bob"),
            CANONICAL_FILE.replace("- bob", "- '@bob'"),
            CANONICAL_FILE.replace('\n', "\r\r\n"),
            CANONICAL_FILE.replace("topic:", "trust: {status: verified}\ntopic:"),
        ] {
            assert_eq!(parse(&variant), parse(CANONICAL_FILE), "{variant}");
        }
    }

    #[test]
    fn names_resembling_yaml_scalars_round_trip_as_strings() {
        let mut message = parse(CANONICAL_FILE).unwrap();
        message.header.to = ["123", "true", "null", "1e3"].map(Untrusted::from).into();
        assert_eq!(parse(&message.to_file_text().unwrap()).unwrap(), message);
    }

    #[test]
    fn parse_error_states_its_cause() {
        let with_extra_keys = |extra: &str| CANONICAL_FILE.replace("topic:", &format!("{extra}\ntopic:"));
        for (file, expected_cause) in [
            ("hello".to_string(), "first line"),
            (CANONICAL_FILE.replace("from: alice\n", ""), "missing field `from`"),
            (with_extra_keys("from: bob"), "duplicate field `from`"),
            (with_extra_keys(&format!("x: {}", "[".repeat(5000))), "brackets"),
            (with_extra_keys(&format!("x: {}", "y".repeat(70_000))), "frontmatter is over"),
            (with_extra_keys(&format!("x: &a y\ncc: [{}]", "*a,".repeat(9))), "aliases"),
            (with_extra_keys(&format!("cc: {}", "y".repeat(300))), "256 bytes"),
            (with_extra_keys(&format!("x: &a {}\ncc: [*a]", "y".repeat(300))), "256 bytes"),
        ] {
            let reason = parse(&file).unwrap_err().to_string();
            assert!(reason.contains(expected_cause), "{reason}");
        }
    }
}
