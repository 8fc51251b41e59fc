use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ulid::Ulid;

use super::ParseError;

/// A message id, or a fragment of one, in upper case. We write ULIDs; a hand-written id need only be
/// a plain word.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct MessageId(String);

impl MessageId {
    /// The minimum length of an id suffix by which one message may reference another.
    pub const MIN_REFERENCE_LENGTH: usize = 8;

    /// Returns a ULID for `now` that sorts after every id in `after`, regardless of clock skew.
    pub fn generate<'a>(now: Timestamp, random: u128, after: impl Iterator<Item = &'a Self>) -> Self {
        let now = u64::try_from(now.as_millisecond()).unwrap_or(0);
        let millis = after
            .filter_map(|id| Ulid::from_string(&id.0).ok())
            .map(|ulid| ulid.timestamp_ms() + 1)
            .fold(now, u64::max);
        Self(Ulid::from_parts(millis.min(Ulid::max().timestamp_ms()), random).to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The last six characters, which is what text output shows.
    pub fn as_short_str(&self) -> &str {
        &self.0[self.0.len().saturating_sub(6)..]
    }

    pub fn matches_fragment(&self, fragment: &Self) -> bool {
        self.0.starts_with(&fragment.0) || self.0.ends_with(&fragment.0)
    }
}

impl FromStr for MessageId {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        if !(1..=64).contains(&text.len()) || !text.bytes().all(is_allowed) {
            return Err(ParseError::new("an id is 1 to 64 letters, digits, `-` and `_`"));
        }
        Ok(Self(text.to_ascii_uppercase()))
    }
}

impl TryFrom<String> for MessageId {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_id_sorts_after_parent_with_future_timestamp() {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let future = Timestamp::from_second(1_900_000_000).unwrap();
        let parent = MessageId::generate(future, u128::MAX, [].iter());
        assert!(MessageId::generate(now, 0, [].iter()) < parent);
        assert!(MessageId::generate(now, 0, [parent.clone()].iter()) > parent);
    }
}
