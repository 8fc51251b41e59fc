//! The search tokenizer. It folds case and accents, and emits one token per character in scripts
//! that are written without spaces.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

fn is_unspaced_script(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' | '\u{2e80}'..='\u{d7ff}'
        | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}')
}

fn normalize_word(word: &str) -> String {
    if word.is_ascii() {
        return word.to_ascii_lowercase();
    }
    let is_accent = |c: &char| matches!(c, '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5c7}' | '\u{64b}'..='\u{65f}' | '\u{fe00}'..='\u{fe0f}');
    let lowercase: String = word
        .nfkd()
        .filter(|c| !is_accent(c))
        .flat_map(char::to_lowercase)
        .nfc()
        .filter(|c| !c.is_ascii() || c.is_alphanumeric())
        .collect();
    // Letters that have no decomposition, with their usual substitutes.
    [("ß", "ss"), ("ø", "o"), ("ł", "l"), ("đ", "d"), ("ı", "i"), ("ς", "σ")]
        .iter()
        .fold(lowercase, |word, (from, to)| word.replace(from, to))
}

/// Yields the byte range and normalized form of each word in `text`.
pub fn tokenize_words(text: &str) -> impl Iterator<Item = (Range<usize>, String)> {
    let mut chars = text.char_indices().peekable();
    std::iter::from_fn(move || {
        let (start, first) = chars.find(|(_, c)| c.is_alphanumeric())?;
        let continues_word = |c: char| {
            is_combining_mark(c)
                || matches!(c, 'ﾞ' | 'ﾟ')
                || (c.is_alphanumeric() && !is_unspaced_script(c) && !is_unspaced_script(first))
        };
        while chars.next_if(|&(_, c)| continues_word(c)).is_some() {}
        let end = chars.peek().map_or(text.len(), |&(end, _)| end);
        Some((start..end, normalize_word(&text[start..end])))
    })
}
