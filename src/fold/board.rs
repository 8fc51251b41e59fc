//! The request state machine: applies one signed event to one request.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use strum::Display;

use super::Seq;
use crate::error::{Code, Failure};
use crate::format::{Header, Kind, MessageId, Name, Priority, Resolution, Untrusted};
use crate::trust::Signed;

pub(crate) const DEFAULT_LEASE_SECS: u64 = 60 * 60;
pub(crate) const MAX_LEASE_SECS: u64 = 24 * 60 * 60;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize, Deserialize)]
#[strum(serialize_all = "UPPERCASE")]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    Open,
    Claimed,
    Blocked,
    Done,
    Error,
    Superseded,
}

impl Status {
    pub(crate) fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Error | Self::Superseded)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ActiveClaim {
    pub role: Name,
    /// The latest claim, which a takeover must name.
    #[serde(rename = "claim")]
    pub claim_id: MessageId,
    /// `None` for a claim without a lease, which never expires.
    pub expires: Option<Timestamp>,
    pub lease_secs: Option<u64>,
}

/// A transition that was applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Transition {
    pub id: MessageId,
    pub kind: Kind,
    #[serde(rename = "by")]
    pub author: Name,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub seq: Seq,
    pub id: MessageId,
    pub requester: Name,
    pub topic: Name,
    pub priority: Priority,
    /// Groups are expanded to their members at the time of the request.
    pub addressees: Vec<Name>,
    pub to_everyone: bool,
    pub after: Vec<MessageId>,
    pub status: Status,
    #[serde(rename = "hold")]
    pub active_claim: Option<ActiveClaim>,
    /// Every role that has held it, the latest first.
    pub claimants: Vec<Name>,
    pub deferred: bool,
    /// Both sides of a merge changed its state, and no operator has resolved the conflict.
    pub contested: bool,
    pub resolution: Option<Resolution>,
    #[serde(rename = "last_move")]
    pub last_transition: Option<Transition>,
    pub own_project: Option<Untrusted>,
    /// The distinct project tags on the request, its transitions and its direct replies, the latest last.
    pub projects: Vec<Untrusted>,
}

impl Request {
    pub fn get_holder(&self) -> Option<&Name> {
        self.active_claim.as_ref().map(|claim| &claim.role)
    }

    pub(crate) fn get_project(&self) -> Option<&Untrusted> {
        self.own_project.as_ref().or(self.projects.last())
    }

    /// `none` matches a request with no project.
    pub(crate) fn is_in_project(&self, project: &str) -> bool {
        self.get_project().map_or("none", Untrusted::raw) == project
    }

    pub(crate) fn is_addressed_to(&self, role: &Name) -> bool {
        self.to_everyone || self.addressees.contains(role)
    }

    /// Done, and not merely closed as a duplicate or the like.
    pub(crate) fn is_completed(&self) -> bool {
        self.status == Status::Done && self.resolution.is_none()
    }

    /// Closed without being completed, so its dependents cannot become ready.
    pub(crate) fn is_abandoned(&self) -> bool {
        self.status.is_final() && !self.is_completed()
    }
}

/// Why an event does not change the board.
#[derive(Debug, Clone, PartialEq)]
pub enum IgnoreReason {
    AlreadyClaimed(Name),
    Closed(Status),
    WrongStatus(Status),
    /// Describes the roles that may make this transition.
    NotPermitted(&'static str),
    UndatedLease,
    NoTarget,
    UnknownTarget,
    NotARequest,
    DiscardedByMerge,
    Concurrent,
    Contested,
}

impl fmt::Display for IgnoreReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::AlreadyClaimed(holder) => write!(f, "it is already claimed by {holder}"),
            Self::Closed(status) => write!(f, "it is closed ({status})"),
            Self::WrongStatus(status) => write!(f, "that cannot be done while it is {status}"),
            Self::NotPermitted(permitted_roles) => write!(f, "only {permitted_roles} may do that"),
            Self::UndatedLease => f.write_str("a claim with a lease needs a `ts` with a date, a time and an offset"),
            Self::NoTarget => f.write_str("it does not say which message it acts on"),
            Self::UnknownTarget => f.write_str("no message has that id"),
            Self::NotARequest => f.write_str("it is not a request on the board"),
            Self::DiscardedByMerge => {
                f.write_str("it is on the side of a restoring merge, which never moves the board")
            }
            Self::Concurrent => f.write_str("the other side of a merge also moved that request"),
            Self::Contested => {
                f.write_str("both sides of a merge moved it, so it cannot be claimed until a person has checked it")
            }
        }
    }
}

impl IgnoreReason {
    pub(crate) fn to_failure(&self, request: &MessageId) -> Failure {
        let history_hint = format!("`git confer show {}` gives its history", request.as_short_str());
        let (code, hint) = match self {
            Self::AlreadyClaimed(_) => (Code::AlreadyClaimed, "`git confer claim --next` takes other work".into()),
            Self::Closed(_) => (Code::Closed, history_hint),
            Self::WrongStatus(_) | Self::Concurrent => (Code::WrongStatus, history_hint),
            Self::Contested => {
                (Code::Contested, format!("{history_hint}; a person then runs `git confer recover --accept`"))
            }
            Self::NotPermitted(_) => (Code::NotPermitted, history_hint),
            Self::UnknownTarget => (Code::UnknownId, "`git confer requests` lists the board".into()),
            Self::NotARequest => (Code::NotARequest, "`git confer requests` lists the board".into()),
            Self::UndatedLease | Self::NoTarget | Self::DiscardedByMerge => {
                (Code::BadInput, "correct the message's frontmatter".into())
            }
        };
        let holder = if let Self::AlreadyClaimed(holder) = self { Some(holder.clone()) } else { None };
        Failure { holder, ..code.with_message(format!("{}: {self}", request.as_short_str())).with_hint(hint) }
    }
}

/// Returns `request` after applying `event` as a transition of `kind`. A message that supersedes one
/// request may open another, so `kind` may differ from `event.kind`.
pub(crate) fn apply_transition(
    request: &Request,
    kind: &Kind,
    event: &Signed<&Header>,
) -> Result<Request, IgnoreReason> {
    let author = event.get_signer();
    let status = request.status;
    let is_requester = *author == request.requester;
    let is_requester_or_holder = is_requester || request.get_holder() == Some(author);
    let require_permission =
        |is_allowed: bool, permitted_roles| is_allowed.then_some(()).ok_or(IgnoreReason::NotPermitted(permitted_roles));
    let require_status =
        |allowed: &[Status]| allowed.contains(&status).then_some(()).ok_or(IgnoreReason::WrongStatus(status));
    if status.is_final() && *kind != Kind::Reopen {
        return Err(IgnoreReason::Closed(status));
    }

    let last_transition = Some(Transition { id: event.id.clone(), kind: kind.clone(), author: author.clone() });
    let mut updated = Request { last_transition, ..request.clone() };
    match kind {
        Kind::Claim => {
            if let Some(claim) = request.active_claim.as_ref().filter(|claim| claim.role != *author) {
                let is_expired = claim
                    .expires
                    .zip(event.parse_timestamp())
                    .is_some_and(|(expires, event_time)| event_time > expires);
                if status != Status::Claimed || !is_expired || event.replaces.as_ref() != Some(&claim.claim_id) {
                    return Err(IgnoreReason::AlreadyClaimed(claim.role.clone()));
                }
            }
            let lease_secs = event.lease_secs.map(|secs| secs.min(MAX_LEASE_SECS));
            updated.active_claim = Some(ActiveClaim {
                role: author.clone(),
                claim_id: event.id.clone(),
                expires: compute_lease_expiry(event)?,
                lease_secs,
            });
            updated.claimants.retain(|role| role != author);
            updated.claimants.insert(0, author.clone());
            (updated.status, updated.deferred) = (Status::Claimed, false);
        }
        Kind::Blocked => {
            require_permission(is_requester_or_holder, "its holder or its requester")?;
            require_status(&[Status::Open, Status::Claimed])?;
            updated.status = Status::Blocked;
        }
        Kind::Release => {
            require_permission(is_requester_or_holder, "its holder or its requester")?;
            require_status(&[Status::Claimed, Status::Blocked])?;
            (updated.status, updated.active_claim) = (Status::Open, None);
        }
        Kind::Defer => {
            require_permission(
                is_requester_or_holder || request.is_addressed_to(author),
                "its holder, its requester or an addressee",
            )?;
            updated.deferred = true;
        }
        Kind::Done | Kind::Error => {
            match request.get_holder() {
                Some(holder) if !is_requester_or_holder => return Err(IgnoreReason::AlreadyClaimed(holder.clone())),
                _ => require_permission(
                    is_requester_or_holder || request.is_addressed_to(author),
                    "its requester or an addressee",
                )?,
            }
            updated.status = if *kind == Kind::Done { Status::Done } else { Status::Error };
            updated.resolution = event.resolution.clone();
        }
        Kind::Reopen => {
            require_permission(is_requester, "its requester")?;
            require_status(&[Status::Done, Status::Error])?;
            (updated.status, updated.resolution) = (Status::Open, None);
        }
        Kind::Supersede => {
            require_permission(is_requester, "its author")?;
            updated.status = Status::Superseded;
        }
        // Listed, so that a new kind does not compile until its effect on the board is decided.
        Kind::Note | Kind::Request | Kind::Ack | Kind::Require | Kind::Resolve | Kind::Other(_) => {}
    }
    if updated.status.is_final() {
        (updated.active_claim, updated.deferred) = (None, false);
    }
    Ok(updated)
}

fn compute_lease_expiry(claim: &Header) -> Result<Option<Timestamp>, IgnoreReason> {
    let Some(secs) = claim.lease_secs else { return Ok(None) };
    let lease = SignedDuration::from_secs(secs.min(MAX_LEASE_SECS).cast_signed());
    let end = claim.parse_timestamp().and_then(|start| start.checked_add(lease).ok());
    end.map(Some).ok_or(IgnoreReason::UndatedLease)
}
