//! Errors that a caller can act on. Any other error is a plain [`anyhow::Error`].

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::format::{MessageId, Name};

pub type Result<T, E = anyhow::Error> = std::result::Result<T, E>;

const DEFAULT_HINT: &str = "run this again; if it still fails, `git confer doctor` checks the set-up";

/// The stable `code` of a JSON error.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Code {
    AlreadyClaimed,
    AlreadyExists,
    AlreadyWatching,
    AmbiguousId,
    AmbiguousSeat,
    BadInput,
    /// Another process on this machine held a lock for the whole timeout.
    Busy,
    Closed,
    Contested,
    CorruptState,
    /// The index has been deleted, so the next command rebuilds it.
    DamagedIndex,
    Failed,
    HubDenied,
    HubMoved,
    HubRefused,
    Interrupted,
    KeyMismatch,
    LookalikeName,
    NameTaken,
    NeedsYes,
    NoSeat,
    NotAHub,
    NotARequest,
    NotPermitted,
    NothingReady,
    OutcomeUnknown,
    Queued,
    RewrittenHistory,
    Secret,
    TooLarge,
    UnknownId,
    UnknownRecipient,
    UnknownRole,
    Unreachable,
    UnsupportedHub,
    UnusableKey,
    Usage,
    WrongStatus,
}

/// An error with a stable code and a hint about what to run next.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Failure {
    pub code: Code,
    pub message: String,
    pub next: Option<String>,
    /// The message concerned, when a send was queued or its outcome is unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<MessageId>,
    /// The role that holds the request, when a claim was rejected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Name>,
}

impl Code {
    pub fn with_message(self, message: impl Into<String>) -> Failure {
        Failure { code: self, message: message.into(), next: None, id: None, holder: None }
    }
}

impl Failure {
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { next: Some(hint.into()), ..self }
    }

    /// Downcasts `error`, or else formats its chain of causes with [`Code::Failed`].
    pub fn of(error: &anyhow::Error) -> Self {
        match error.downcast_ref::<Self>() {
            Some(failure) if failure.next.is_some() => failure.clone(),
            Some(failure) => failure.clone().with_hint(DEFAULT_HINT),
            None => Code::Failed
                .with_message(format!("{error:#}"))
                .with_hint(find_disk_error_hint(error).unwrap_or(DEFAULT_HINT)),
        }
    }

    /// Whether the hub is currently unavailable, so that the caller must use cached state.
    pub fn is_outage(&self) -> bool {
        matches!(
            self.code,
            Code::Unreachable
                | Code::Busy
                | Code::HubDenied
                | Code::HubMoved
                | Code::RewrittenHistory
                | Code::OutcomeUnknown
        )
    }
}

/// Returns a hint if `error` was caused by a full or unwritable local filesystem.
pub fn find_disk_error_hint(error: &anyhow::Error) -> Option<&'static str> {
    let kinds = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
    let hints = kinds.filter_map(|kind| match kind {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Some("free some disk space, and run this again"),
        io::ErrorKind::ReadOnlyFilesystem | io::ErrorKind::PermissionDenied => {
            Some("make that directory writable, including in any sandbox, or set CONFER_HOME to one that is")
        }
        _ => None,
    });
    hints.last()
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}
