//! Detection of visually confusable and misspelled names.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_security::{RestrictionLevel, RestrictionLevelDetection, skeleton};

use crate::format::is_invisible;

/// Removes accents and invisible characters from `text`, and replaces each homoglyph of an ASCII
/// character with that character.
pub fn normalize_confusables(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut normalized = String::with_capacity(text.len());
    for c in text.nfkd().filter(|&c| !is_invisible(c) && !is_combining_mark(c)) {
        let replacement = (!c.is_ascii()).then(|| skeleton(c.encode_utf8(&mut [0; 4])).collect::<String>());
        match replacement.filter(|replacement| replacement.is_ascii()) {
            // Unicode's data maps every vertical stroke to `l`.
            Some(replacement) if replacement == "l" && c.is_uppercase() => normalized.push('I'),
            Some(replacement) => normalized.push_str(&replacement),
            None => normalized.push(c),
        }
    }
    normalized.into()
}

/// A name's case-insensitive confusable skeletons (Unicode TS 39).
pub(crate) struct NameSkeleton(pub [String; 2]);

impl NameSkeleton {
    pub(crate) fn from_name(name: &str) -> Self {
        // A check mark after a name could be mistaken for the verification mark.
        let name: String = name.nfkc().filter(|&c| !is_invisible(c) && !"✓✔✅☑√".contains(c)).collect();
        let name = name.trim();
        let compute_skeleton = |text: &str| skeleton(text).flat_map(char::to_lowercase).collect();
        // `I` looks like `l` as written, and like `i` once case is ignored.
        Self([compute_skeleton(name), compute_skeleton(&name.to_lowercase())])
    }

    pub(crate) fn is_confusable_with(&self, other: &Self) -> bool {
        self.0.iter().any(|variant| other.0.contains(variant))
    }
}

/// Whether a word mixes scripts as no language does, such as Latin with Cyrillic.
pub(crate) fn has_mixed_scripts(text: &str) -> bool {
    let mut words = text.split(|c: char| !c.is_alphabetic());
    words.any(|word| word.detect_restriction_level() > RestrictionLevel::ModeratelyRestrictive)
}

/// Returns up to three of `candidates` that are similar to `input`, the most similar first.
pub(crate) fn find_similar_names<'a>(input: &str, candidates: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let scored = candidates.map(|name| (strsim::jaro_winkler(input, name), name));
    let mut similar: Vec<_> =
        scored.filter(|&(score, name)| score > 0.75 || strsim::damerau_levenshtein(input, name) == 1).collect();
    similar.sort_by(|a, b| b.0.total_cmp(&a.0));
    similar.into_iter().take(3).map(|(_, name)| name).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn homoglyphs_are_detected_without_false_positives() {
        let is_similar = |a, b| NameSkeleton::from_name(a).is_confusable_with(&NameSkeleton::from_name(b));
        assert!(is_similar("\u{430}lice", "Alice") && is_similar("aIice", "alice") && is_similar("lead ✓", "lead"));
        assert!(!is_similar("alice", "alina"));
        assert!(has_mixed_scripts("\u{430}lice"));
        assert!(!has_mixed_scripts("Zoë Алиса 東京チーム (build 2)"));
    }

    #[test]
    fn typos_match_similar_names() {
        let candidates = || ["alice", "bob", "reviewers"].into_iter();
        assert_eq!(find_similar_names("bbo", candidates()), ["bob"]);
        assert_eq!(find_similar_names("review", candidates()), ["reviewers"]);
        assert!(find_similar_names("zed", candidates()).is_empty());
    }
}
