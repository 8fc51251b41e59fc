//! Markdown with YAML frontmatter. The only module that uses the YAML parser.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserializer, Serialize};

use super::Untrusted;

pub const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_YAML_BYTES: usize = 64 << 10;
/// The body, the frontmatter and its fences.
pub const MAX_FILE_BYTES: usize = MAX_BODY_BYTES + MAX_YAML_BYTES + 64;
/// Limits expansion: each YAML alias copies its anchor's value.
const MAX_ALIASES: usize = 8;
/// The YAML scanner's time is quadratic in nesting, and its depth check runs only after the scan.
const MAX_BRACKETS: usize = 1024;
const MAX_LIST_ENTRIES: usize = 1024;
const MAX_ENTRY_BYTES: usize = 256;

/// The reason that input could not be parsed. It may quote untrusted text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ParseError(Untrusted);

impl ParseError {
    pub fn new(reason: impl fmt::Display) -> Self {
        Self(reason.to_string().into())
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.to_truncated_line(300))
    }
}

impl std::error::Error for ParseError {}

pub fn decode_utf8(bytes: &[u8]) -> Result<&str, ParseError> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(ParseError::new(format!("it is over the limit of {MAX_FILE_BYTES} bytes")));
    }
    str::from_utf8(bytes).map_err(|error| ParseError::new(format!("it is not UTF-8: {error}")))
}

/// Decodes UTF-8, strips any BOM and converts CRLF to LF.
pub fn decode_text(bytes: &[u8]) -> Result<String, ParseError> {
    Ok(convert_line_endings(decode_utf8(bytes)?.trim_start_matches('\u{feff}')))
}

pub(crate) fn convert_line_endings(text: &str) -> String {
    text.split('\n').map(|line| line.trim_end_matches('\r')).collect::<Vec<_>>().join("\n")
}

/// Drops a BOM and one final newline, and converts CRLF only if every line ends in it. Nothing else changes.
pub fn normalize_body(text: &str) -> String {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let is_all_crlf = text.matches('\n').count() == text.matches("\r\n").count();
    let text = if is_all_crlf { Cow::from(text.replace("\r\n", "\n")) } else { text.into() };
    text.strip_suffix('\n').unwrap_or(&text).into()
}

/// Returns the frontmatter with its opening fence, and all that follows the line of its closing fence.
pub(crate) fn split_frontmatter(text: &str) -> Result<(&str, &str), ParseError> {
    let text = trim_leading_blank_lines(text);
    let mut lines = text.split_inclusive('\n');
    let is_fence = |line: &str| line.trim_end() == "---";
    let opening = lines.next().filter(|line| is_fence(line));
    let opening = opening.ok_or_else(|| ParseError::new("its first line is not `---`"))?;
    let yaml_length: usize = lines.take_while(|line| !is_fence(line)).map(str::len).sum();
    let (head, rest) = text.split_at(opening.len() + yaml_length);
    Ok((head, rest.split_once('\n').map_or("", |(_fence, body)| body)))
}

/// Returns the frontmatter as a `T`, and the trimmed body.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> Result<(T, &str), ParseError> {
    // The opening fence goes to the parser too, so that its line numbers are the file's.
    let (head, body) = split_frontmatter(text)?;
    let body = trim_body(body);
    if body.len() > MAX_BODY_BYTES {
        return Err(ParseError::new(format!("its body is over the limit of {MAX_BODY_BYTES} bytes")));
    }
    let lines: Vec<_> = head.split_inclusive('\n').collect();
    let is_continued = |index: usize| lines.get(index + 1).is_some_and(|next| next.starts_with([' ', '\t']));
    let head: String =
        lines.iter().enumerate().map(|(index, line)| normalize_line(line, is_continued(index))).collect();
    Ok((parse_yaml(&head)?, body))
}

/// Maps `To`, `ID` and `reply-to` to `to`, `id` and `reply_to`. Returns `None` if `key` is not a plain word.
pub(crate) fn normalize_key(key: &str) -> Option<Cow<'_, str>> {
    let is_word =
        key.starts_with(|c: char| c != '-') && key.chars().all(|c| c.is_ascii_alphabetic() || matches!(c, '_' | '-'));
    is_word.then(|| match key.starts_with(char::is_uppercase) || key.contains('-') {
        true => key.to_ascii_lowercase().replace('-', "_").into(),
        false => key.into(),
    })
}

/// Rewrites a line that YAML would misparse: `to: 007; @bob` is two names, and `summary: Fix #42` has no comment.
fn normalize_line(line: &str, is_continued: bool) -> Cow<'_, str> {
    let Some((key, value)) = line.split_once(':').and_then(|(key, value)| Some((normalize_key(key)?, value))) else {
        return line.into();
    };
    let (trimmed, is_plain) = (value.trim(), |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_bare = |extra_chars: &str| {
        trimmed.trim_start_matches('@').starts_with(|c: char| c.is_ascii_alphanumeric())
            && !trimmed.eq_ignore_ascii_case("null")
            && trimmed.chars().all(|c| is_plain(c) || extra_chars.contains(c))
    };
    let split_words =
        || trimmed.split([',', ';', ' ']).map(|word| word.trim_start_matches('@')).filter(|word| !word.is_empty());
    match &*key {
        "to" | "cc" | "members" | "after" if is_bare(",; @") => {
            format!("{key}: [{}]\n", split_words().collect::<Vec<_>>().join(", ")).into()
        }
        "summary" | "desc" | "display"
            if !is_continued
                && !trimmed.starts_with(['"', '\'', '|', '>'])
                && (trimmed.starts_with(['&', '!', '#']) || trimmed.contains(" #")) =>
        {
            format!("{key}: '{}'\n", trimmed.replace('\'', "''")).into()
        }
        "aliases" if is_bare("") => format!("{key}: [{trimmed}]\n").into(),
        _ if line.starts_with(&*key) => line.into(),
        _ => format!("{key}:{value}").into(),
    }
}

/// Drops leading blank lines and trailing whitespace, but keeps the first line's indentation.
pub(crate) fn trim_body(body: &str) -> &str {
    trim_leading_blank_lines(body).trim_end()
}

fn trim_leading_blank_lines(text: &str) -> &str {
    let blank_lines = text.split_inclusive('\n').take_while(|line| line.trim().is_empty());
    &text[blank_lines.map(str::len).sum()..]
}

pub(crate) fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<T, ParseError> {
    if text.len() > MAX_YAML_BYTES {
        return Err(ParseError::new(format!("its frontmatter is over {MAX_YAML_BYTES} bytes")));
    }
    if text.bytes().filter(|byte| matches!(byte, b'[' | b'{')).count() > MAX_BRACKETS {
        return Err(ParseError::new(format!("its frontmatter has over {MAX_BRACKETS} brackets")));
    }
    let anchors: HashSet<_> = find_names_after('&', text).collect();
    if find_names_after('*', text).filter(|alias| anchors.contains(alias)).count() > MAX_ALIASES {
        return Err(ParseError::new(format!("its frontmatter has over {MAX_ALIASES} aliases")));
    }
    serde_yaml::from_str(text).map_err(ParseError::new)
}

/// Yields the candidate anchor or alias name after each occurrence of `sigil`.
fn find_names_after(sigil: char, text: &str) -> impl Iterator<Item = &str> {
    let is_name_end = |c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_');
    text.split(sigil).skip(1).filter_map(move |rest| rest.split(is_name_end).next()).filter(|name| !name.is_empty())
}

pub(crate) fn format_document(head: &impl Serialize, body: &str) -> Result<String, ParseError> {
    let yaml = serde_yaml::to_string(head).map_err(ParseError::new)?;
    // The YAML emitter treats these as line breaks, but `split_frontmatter` does not.
    let head = if yaml.contains(['\u{85}', '\u{2028}', '\u{2029}']) { format_json_style(head)? } else { yaml };
    Ok(match body {
        "" => format!("---\n{head}---\n"),
        _ => format!("---\n{head}---\n\n{body}\n"),
    })
}

fn format_json_style(head: &impl Serialize) -> Result<String, ParseError> {
    let keys = serde_json::to_value(head).map_err(ParseError::new)?;
    let lines =
        keys.as_object().into_iter().flatten().map(|(key, value)| format!("{}: {value}\n", serde_json::json!(key)));
    let is_special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let escape_char = |c: char| if is_special(c) { format!("\\u{:04x}", c as u32) } else { c.into() };
    Ok(lines.collect::<String>().chars().map(escape_char).collect())
}

/// Accepts a sequence or one scalar, within `MAX_LIST_ENTRIES` and `MAX_ENTRY_BYTES`.
pub(crate) fn deserialize_word_list<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: TryFrom<String, Error: fmt::Display>,
{
    let words = deserializer.deserialize_any(WordListVisitor)?.into_iter();
    words.map(|word| T::try_from(word).map_err(de::Error::custom)).collect()
}

struct WordListVisitor;

impl<'de> Visitor<'de> for WordListVisitor {
    type Value = Vec<String>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a word or a list of at most {MAX_LIST_ENTRIES}, each within {MAX_ENTRY_BYTES} bytes")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Vec::new())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Self::Value, E> {
        Ok(vec![number.to_string()])
    }

    fn visit_str<E: de::Error>(self, word: &str) -> Result<Self::Value, E> {
        if word.len() > MAX_ENTRY_BYTES { Err(E::invalid_length(word.len(), &self)) } else { Ok(vec![word.into()]) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut words = Vec::new();
        while let Some(word) = list.next_element::<String>()? {
            if words.len() == MAX_LIST_ENTRIES {
                return Err(de::Error::invalid_length(words.len() + 1, &self));
            }
            words.extend(WordListVisitor.visit_str::<A::Error>(&word)?);
        }
        Ok(words)
    }
}
