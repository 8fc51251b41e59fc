//! Feature extraction for the screen: hashed words, word pairs and punctuation, per sentence.

use crate::trust::normalize_confusables;

pub const BUCKET_COUNT: usize = 1 << 17;
/// A longer sentence is split, so that padding cannot lower its score.
const MAX_SENTENCE_TOKENS: usize = 40;
/// A word is also paired with this many preceding words.
const MAX_PAIR_DISTANCE: usize = 4;
/// Words with a common prefix, such as `authorise` and `authorized`, share a stem.
const STEM_BYTES: usize = 5;

/// FNV-1a. Changing it requires retraining the weights.
fn compute_hash(seed: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(0x811c_9dc5 ^ seed, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

fn get_bucket_index(hash: u32) -> u32 {
    (hash ^ hash >> 15) % BUCKET_COUNT as u32
}

/// Calls `on_sentence` with the distinct buckets of each sentence, in order.
pub fn for_each_sentence(text: &str, mut on_sentence: impl FnMut(&[u32])) {
    let text = normalize_confusables(text).to_lowercase();
    let (mut stems, mut buckets, mut seen) = (Vec::new(), Vec::new(), [0u64; BUCKET_COUNT / 64]);
    let mut rest = text.as_str();
    while let Some(first) = rest.chars().next() {
        // Scripts without spaces give one token per character.
        let is_letter = |c: char| c.is_alphanumeric() && c < '\u{2e80}';
        let length =
            if is_letter(first) { rest.find(|c| !is_letter(c)).unwrap_or(rest.len()) } else { first.len_utf8() };
        let token;
        (token, rest) = rest.split_at(length);
        if !first.is_whitespace() && !matches!(first, '\'' | '-' | '_' | '*') {
            let token = if token.bytes().all(|byte| byte.is_ascii_digit()) { "0" } else { token };
            let stem = compute_hash(1, &token.as_bytes()[..token.ceil_char_boundary(STEM_BYTES)]);
            let previous = stems.last().copied().unwrap_or(0u32);
            buckets.extend(
                [compute_hash(0, token.as_bytes()), stem, compute_hash(previous, &stem.to_le_bytes())]
                    .map(get_bucket_index),
            );
            let pair_hashes = stems
                .iter()
                .rev()
                .take(MAX_PAIR_DISTANCE)
                .map(|earlier_stem: &u32| compute_hash(!earlier_stem, &stem.to_le_bytes()));
            buckets.extend(pair_hashes.map(get_bucket_index));
            stems.push(stem);
        }
        let is_sentence_end = matches!(first, '.' | '!' | '?') && rest.starts_with(char::is_whitespace);
        if !stems.is_empty()
            && (is_sentence_end
                || matches!(first, '\n' | '。')
                || rest.is_empty()
                || stems.len() == MAX_SENTENCE_TOKENS)
        {
            buckets.retain(|&index| {
                let (word, bit) = (&mut seen[index as usize / 64], 1 << (index % 64));
                std::mem::replace(word, *word | bit) & bit == 0
            });
            on_sentence(&buckets);
            buckets.iter().for_each(|&index| seen[index as usize / 64] = 0);
            stems.clear();
            buckets.clear();
        }
    }
}
