//! What a message does, with the fields that are valid for it.

use semver::VersionReq;

use crate::error::{Code, Result};
use crate::format::{Kind, MessageId, Resolution};

/// Ids may be fragments.
#[derive(Debug, Clone, Default)]
pub enum Action {
    #[default]
    Note,
    /// A kind with no fields of its own that is not a note, such as [`Kind::Ack`].
    Message {
        kind: Kind,
    },
    Request {
        /// The requests that must be completed first.
        after: Vec<MessageId>,
        /// Whether the request starts in the backlog.
        defer: bool,
    },
    Claim {
        request: MessageId,
        lease_secs: Option<u64>,
    },
    /// Claims the first ready request. The draft's `topic` and `project` filter the candidates.
    ClaimNext {
        lease_secs: Option<u64>,
    },
    Finish {
        request: MessageId,
        resolution: Option<Resolution>,
    },
    /// A transition with no fields of its own, such as [`Kind::Release`].
    Transition {
        kind: Kind,
        request: MessageId,
    },
    Require {
        range: VersionReq,
    },
    Resolve {
        request: MessageId,
    },
}

/// The header keys that depend on the action, in the flat form that `append` and the message header use.
#[derive(Default)]
pub(crate) struct ActionFields {
    pub of: Option<MessageId>,
    pub after: Vec<MessageId>,
    pub defer: bool,
    pub resolution: Option<Resolution>,
    pub lease_secs: Option<u64>,
    pub requires: Option<VersionReq>,
}

pub(crate) const INVALID_LEASE_MESSAGE: &str = "a lease is valid only on a claim, and must be from 1 second to 1 day";

impl Action {
    /// Fails if `fields` lacks a field that `kind` requires, or sets one that `kind` does not support.
    pub(crate) fn from_fields(kind: Kind, fields: ActionFields) -> Result<Self> {
        let ActionFields { of, after, defer, resolution, lease_secs, .. } = fields;
        let reject = |reason: &str, hint| Err(Code::BadInput.with_message(reason).with_hint(hint).into());
        Ok(match (kind, of) {
            (kind, None) if kind.is_transition() => {
                return reject(&format!("a {kind} message requires a target request"), "give --of <id>");
            }
            (kind, _) if resolution.is_some() && kind != Kind::Done => {
                return reject("only `done` has a resolution", "omit --as");
            }
            (kind, _) if (defer || !after.is_empty()) && kind != Kind::Request => {
                return reject("only a request can be deferred or have dependencies", "send it as a request");
            }
            (kind, _) if lease_secs.is_some() && kind != Kind::Claim => {
                return reject(INVALID_LEASE_MESSAGE, "correct --lease");
            }
            (Kind::Note, _) => Self::Note,
            (Kind::Request, _) => Self::Request { after, defer },
            (Kind::Claim, Some(request)) => Self::Claim { request, lease_secs },
            (Kind::Done, Some(request)) => Self::Finish { request, resolution },
            (kind, Some(request)) if kind.is_transition() => Self::Transition { kind, request },
            (kind, _) => Self::Message { kind },
        })
    }

    pub(super) fn to_fields(&self) -> ActionFields {
        let fields = ActionFields { of: self.get_request().cloned(), ..ActionFields::default() };
        match self.clone() {
            Self::Request { after, defer } => ActionFields { after, defer, ..fields },
            Self::Claim { lease_secs, .. } | Self::ClaimNext { lease_secs } => ActionFields { lease_secs, ..fields },
            Self::Finish { resolution, .. } => ActionFields { resolution, ..fields },
            Self::Require { range } => ActionFields { requires: Some(range), ..fields },
            Self::Note | Self::Message { .. } | Self::Transition { .. } | Self::Resolve { .. } => fields,
        }
    }

    pub fn get_kind(&self) -> Kind {
        match self {
            Self::Note => Kind::Note,
            Self::Message { kind } | Self::Transition { kind, .. } => kind.clone(),
            Self::Request { .. } => Kind::Request,
            Self::Claim { .. } | Self::ClaimNext { .. } => Kind::Claim,
            Self::Finish { .. } => Kind::Done,
            Self::Require { .. } => Kind::Require,
            Self::Resolve { .. } => Kind::Resolve,
        }
    }

    /// Returns the request that this action targets.
    pub fn get_request(&self) -> Option<&MessageId> {
        match self {
            Self::Claim { request, .. }
            | Self::Finish { request, .. }
            | Self::Transition { request, .. }
            | Self::Resolve { request } => Some(request),
            Self::Note
            | Self::Message { .. }
            | Self::Request { .. }
            | Self::ClaimNext { .. }
            | Self::Require { .. } => None,
        }
    }

    pub(super) fn get_dependencies(&self) -> &[MessageId] {
        if let Self::Request { after, .. } = self { after } else { &[] }
    }
}
