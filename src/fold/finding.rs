use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use strum::Display;

use crate::format::{Name, Oid, Untrusted};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, Serialize, Deserialize)]
#[strum(serialize_all = "SCREAMING-KEBAB-CASE")]
#[serde(rename_all = "kebab-case")]
pub enum AlarmKind {
    #[strum(to_string = "KEY MISMATCH")]
    KeyMismatch,
    #[strum(to_string = "REWRITTEN HISTORY")]
    RewrittenHistory,
    #[strum(to_string = "FORGERY")]
    ForgedMessage,
    #[strum(to_string = "EDITED MESSAGE")]
    EditedMessage,
    #[strum(to_string = "DELETED MESSAGE")]
    DeletedMessage,
    #[strum(to_string = "DUPLICATE ID")]
    DuplicateId,
    #[strum(to_string = "SUSPECT TAKEOVER")]
    SuspectTakeover,
    /// Both sides of a merge changed the state of one request.
    #[strum(to_string = "CONFLICTING MERGE")]
    ConflictingMerge,
    /// A card or group change that its signer may not make.
    #[strum(to_string = "ignored edit")]
    IgnoredEdit,
    #[strum(to_string = "malformed file")]
    MalformedFile,
}

impl AlarmKind {
    /// Whether it fails `--check` until acknowledged. The other kinds are only reported.
    pub(crate) fn is_serious(self) -> bool {
        !matches!(self, Self::IgnoredEdit | Self::MalformedFile)
    }

    pub(crate) fn is_tampering(self) -> bool {
        self.is_serious() && !matches!(self, Self::SuspectTakeover | Self::ConflictingMerge)
    }
}

/// A problem detected in a hub's log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: AlarmKind,
    pub commit: Oid,
    pub path: Option<Untrusted>,
    pub role: Option<Name>,
    pub detail: String,
}

impl Finding {
    /// Stable across machines and index rebuilds, so that each alarm is raised once.
    pub(crate) fn compute_id(&self) -> String {
        let identity = serde_json::json!([self.kind, self.commit, self.path, self.role]);
        hex::encode(&Sha256::digest(identity.to_string())[..8])
    }
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} in commit {}: {}", self.kind, self.commit.to_short_hex(), self.detail)
    }
}
