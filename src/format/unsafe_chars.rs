//! Characters that can control a terminal, reorder text, or be invisible to a person but not to a model.

/// The only emoji that are encoded with tag characters: the flags of England, Scotland and Wales.
const TAGGED_FLAGS: [&str; 3] = [
    "🏴\u{e0067}\u{e0062}\u{e0065}\u{e006e}\u{e0067}\u{e007f}",
    "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    "🏴\u{e0067}\u{e0062}\u{e0077}\u{e006c}\u{e0073}\u{e007f}",
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum TextSegment<'a> {
    Text(&'a str),
    Unsafe(char),
}

/// Whether `c` is unsafe to display in any context.
pub fn is_unsafe_char(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{200e}' | '\u{200f}'
            | '\u{2028}'..='\u{202e}' | '\u{2061}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}'
            | '\u{e0000}'..='\u{e00ff}' | '\u{e01f0}'..='\u{e0fff}')
}

fn is_variation_selector(c: char) -> bool {
    matches!(c, '\u{180b}'..='\u{180d}' | '\u{180f}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

fn is_joiner(c: char) -> bool {
    matches!(c, '\u{34f}' | '\u{180e}' | '\u{200b}'..='\u{200d}' | '\u{2060}')
}

/// Whether `c` has no visible glyph, whether or not it is unsafe.
pub fn is_invisible(c: char) -> bool {
    is_variation_selector(c) || is_joiner(c) || c == '\u{ad}' || (is_unsafe_char(c) && !c.is_whitespace())
}

/// Splits `text` into runs of ASCII, other characters, and unsafe characters. Scripts and emoji need selectors
/// and joiners, so one of each may follow a character that is not ASCII. More could encode hidden text.
pub fn split_segments(mut text: &str) -> impl Iterator<Item = TextSegment<'_>> {
    let (mut allows_selector, mut allows_joiner) = (false, false);
    std::iter::from_fn(move || {
        let first = text.chars().next()?;
        let ascii_length = text.bytes().take_while(|byte| (b' '..=b'~').contains(byte)).count();
        let flag = TAGGED_FLAGS.iter().find(|flag| first == '🏴' && text.starts_with(**flag));
        let (segment, rest) = text.split_at(flag.map_or(ascii_length.max(first.len_utf8()), |flag| flag.len()));
        text = rest;
        let is_safe;
        (is_safe, allows_selector, allows_joiner) = match first {
            _ if ascii_length > 0 => (true, rest.starts_with("\u{fe0f}\u{20e3}"), false),
            _ if is_variation_selector(first) => (allows_selector, false, allows_selector && allows_joiner),
            _ if is_joiner(first) => (allows_joiner, false, false),
            _ => (!is_unsafe_char(first), !is_unsafe_char(first), !is_unsafe_char(first)),
        };
        Some(if is_safe { TextSegment::Text(segment) } else { TextSegment::Unsafe(first) })
    })
}
