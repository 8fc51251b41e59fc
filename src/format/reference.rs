use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Name, Oid, ParseError, Untrusted};

const UNRESOLVED: &str = "unresolved";

/// A code reference, written `[repo:]path[@rev][#L10-L42]`. `repo` may be empty only in user input.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CodeRef {
    pub repo: Untrusted,
    /// A full commit id, or `unresolved`.
    pub sha: Untrusted,
    pub path: Untrusted,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<[u64; 2]>,
    /// The revision as the sender wrote it, when that was not a full commit id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rev: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_hash: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ref_name: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ref_type: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_date: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_ref: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fork_point: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_hash: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dirty: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub untracked: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<bool>,
}

impl CodeRef {
    pub fn get_revision(&self) -> Option<&Untrusted> {
        self.is_resolved().then_some(&self.sha).or(self.rev.as_ref())
    }

    pub fn is_resolved(&self) -> bool {
        self.sha.raw() != UNRESOLVED
    }
}

impl FromStr for CodeRef {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let syntax_error = || ParseError::new("expected a ref of the form [repo:]path[@rev][#L10-L42]");
        let (text, range) = match text.rsplit_once("#L") {
            Some((text, lines)) => {
                let (first, last) = lines.split_once('-').unwrap_or((lines, lines));
                let parse_line_number = |text: &str| text.trim_start_matches('L').parse().map_err(|_| syntax_error());
                (text, Some([parse_line_number(first)?, parse_line_number(last)?]))
            }
            None => (text, None),
        };
        let (repo, rest) = text.split_once(':').filter(|(repo, _)| !repo.contains(['/', '.'])).unwrap_or(("", text));
        // In `packages/@scope/x`, the `@` belongs to the path.
        let path_and_rev = rest.rsplit_once('@').filter(|(path, _)| !path.is_empty() && !path.ends_with('/'));
        let (path, rev) = path_and_rev.map_or((rest, None), |(path, rev)| (path, Some(rev)));
        if path.is_empty() || range.is_some_and(|[first, last]| first == 0 || first > last) {
            return Err(syntax_error());
        }
        let commit = rev.and_then(|rev| rev.parse::<Oid>().ok());
        Ok(Self {
            repo: if repo.is_empty() {
                Untrusted::default()
            } else {
                (&repo.replace('_', "-").parse::<Name>()?).into()
            },
            sha: commit.map_or(UNRESOLVED.into(), Untrusted::from),
            path: path.into(),
            range,
            rev: rev.filter(|_| commit.is_none()).map(Untrusted::from),
            ..Self::default()
        })
    }
}

impl fmt::Display for CodeRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}{}", self.repo, if self.repo.raw().is_empty() { "" } else { ":" }, self.path)?;
        if let Some(rev) = self.get_revision() {
            write!(f, "@{rev}")?;
        }
        self.range.map_or(Ok(()), |[first, last]| write!(f, "#L{first}-L{last}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn valid_refs_round_trip_and_invalid_refs_are_rejected() {
        let pinned = format!("app:src/a.rs@{}#L3-L9", "ab".repeat(20));
        for text in ["src/a.rs#L1-L2", "./a:b", "app:README.md", "app:pkg/@scope/x.ts", "app:a.rs@topic/x", &pinned] {
            assert_eq!(text.parse::<CodeRef>().unwrap().to_string(), text);
        }
        for text in ["", "app:", "app:a#L9-L3", "bad repo:a"] {
            assert!(text.parse::<CodeRef>().is_err(), "{text}");
        }
    }
}
