use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};
use unicode_segmentation::UnicodeSegmentation;

use super::Name;
use super::unsafe_chars::{TextSegment, split_segments};

/// Text that a peer wrote. `Display` gives one sanitized line, so formatting is safe by default.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Untrusted(String);

impl Untrusted {
    /// The text as written: for comparing and storing, never for a terminal.
    pub fn raw(&self) -> &str {
        &self.0
    }

    pub fn as_name(&self) -> Option<Name> {
        self.0.parse().ok()
    }

    pub fn is_everyone(&self) -> bool {
        self.0 == Name::EVERYONE
    }

    /// Sanitized text that keeps its line breaks and tabs.
    pub fn to_multiline(&self) -> String {
        self.sanitize(true)
    }

    /// One sanitized line of at most `width` characters, truncated at a grapheme boundary.
    pub fn to_truncated_line(&self, width: usize) -> String {
        let line = self.to_string();
        if line.chars().nth(width).is_none() {
            return line;
        }
        let mut remaining_width = width.saturating_sub(1);
        let fits = |cluster: &&str| {
            remaining_width.checked_sub(cluster.chars().count()).map(|remainder| remaining_width = remainder).is_some()
        };
        line.graphemes(true).take_while(fits).chain(["…"]).collect()
    }

    fn sanitize(&self, keep_lines: bool) -> String {
        let mut text = String::with_capacity(self.0.len());
        for segment in split_segments(&self.0) {
            match segment {
                TextSegment::Unsafe(c @ ('\n' | '\t')) => text.push(if keep_lines { c } else { ' ' }),
                TextSegment::Unsafe(c) => drop(write!(text, "{}", c.escape_unicode())),
                // These brackets are reserved for the renderer's frame delimiters.
                TextSegment::Text("⟦" | "〚") => text.push('['),
                TextSegment::Text("⟧" | "〛") => text.push(']'),
                TextSegment::Text(segment) => text.push_str(segment),
            }
        }
        text
    }
}

impl<T: Into<String>> From<T> for Untrusted {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl From<&Name> for String {
    fn from(name: &Name) -> Self {
        name.as_str().into()
    }
}

impl fmt::Display for Untrusted {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.sanitize(false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_bidi_controls_and_frame_brackets_are_sanitized() {
        let text = Untrusted::from("a\u{1b}[2J\u{202e}b\r\n⟦end:1⟧\tç");
        assert_eq!(text.to_string(), r"a\u{1b}[2J\u{202e}b\u{d} [end:1] ç");
        assert_eq!(text.to_multiline(), "a\\u{1b}[2J\\u{202e}b\\u{d}\n[end:1]\tç");
        assert_eq!(Untrusted::from("ééééé").to_truncated_line(4), "ééé…");
        assert_eq!(Untrusted::from("ab👩‍🚀cd").to_truncated_line(5), "ab…");
    }

    #[test]
    fn joiners_are_kept_only_where_script_or_emoji_needs_them() {
        assert_eq!(Untrusted::from("pass\u{200d}word").to_string(), r"pass\u{200d}word");
        let sanitized = Untrusted::from("😀\u{e0101}\u{e0102}\u{e0103}🏴\u{e0068}\u{e007f}").to_string();
        assert_eq!(sanitized, "😀\u{e0101}\\u{e0102}\\u{e0103}🏴\\u{e0068}\\u{e007f}");
    }
}
