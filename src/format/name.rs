use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::ParseError;

/// A role, group or topic: a lower-case slug, safe in a path, a ref and a terminal.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    /// The recipient that means every role. It is not a name itself.
    pub const EVERYONE: &str = "all";

    pub fn default_topic() -> Self {
        Self("general".into())
    }

    /// Returns `None` unless `text` is already canonical, as a file or ref name must be.
    pub fn parse_canonical(text: &str) -> Option<Self> {
        text.parse().ok().filter(|name: &Self| name.0 == text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let name = text.trim().to_ascii_lowercase();
        if name == Self::EVERYONE {
            return Err(ParseError::new("`all` means everyone, so nothing can be named that"));
        }
        let is_valid = (1..=64).contains(&name.len())
            && !name.starts_with('-')
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        if !is_valid {
            return Err(ParseError::new(
                "a name is 1 to 64 letters, digits and hyphens, and does not start with a hyphen",
            ));
        }
        Ok(Self(name))
    }
}

impl TryFrom<String> for Name {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}
