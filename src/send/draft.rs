//! A sender's input, before validation and id resolution.

use sha2::{Digest, Sha256};

use super::action::{Action, ActionFields, INVALID_LEASE_MESSAGE};
use crate::error::{Code, Result};
use crate::fold::board::MAX_LEASE_SECS;
use crate::format::{CodeRef, Kind, MAX_BODY_BYTES, MessageId, Name, Priority, Untrusted, normalize_body};

/// An [`Action`], and the content that any message can have. Ids may be fragments.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    pub action: Action,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub topic: Option<Name>,
    pub summary: Option<String>,
    pub body: String,
    pub priority: Option<Priority>,
    pub project: Option<String>,
    pub src: Option<String>,
    pub refs: Vec<CodeRef>,
    pub reply_to: Option<MessageId>,
    /// Written as `of` if the action names no request.
    pub related_id: Option<MessageId>,
    pub supersedes: Option<MessageId>,
    /// The idempotency key: sending again with the same key returns the same message.
    pub key: Option<String>,
    pub allow_secret: bool,
}

impl From<Action> for Draft {
    fn from(action: Action) -> Self {
        Self { action, ..Self::default() }
    }
}

impl Draft {
    /// Returns the first linked message id, which selects the hub when several are bound.
    pub(super) fn get_linked_id(&self) -> Option<&MessageId> {
        let links =
            self.action.get_request().into_iter().chain(&self.related_id).chain(&self.reply_to).chain(&self.supersedes);
        links.chain(self.action.get_dependencies()).next()
    }

    pub(super) fn get_action_fields(&self) -> ActionFields {
        let fields = self.action.to_fields();
        ActionFields { of: fields.of.or(self.related_id.clone()), ..fields }
    }

    /// Returns `key` as the header stores it: hashed, since it may contain private data.
    pub(super) fn hash_key(&self) -> Option<Untrusted> {
        self.key.as_ref().map(|key| hex::encode(&Sha256::digest(key)[..16]).into())
    }

    /// Rejects `to` and `priority` where they would appear to edit the request or filter `claim --next`, but do not.
    pub(super) fn validate_routing(&self) -> Result<()> {
        let kind = self.action.get_kind();
        let (reason, hint) = match (self.to.is_empty(), self.priority) {
            _ if kind.get_spec().accepts_routing => return Ok(()),
            (true, None) => return Ok(()),
            (false, _) => (
                format!("--to on a {kind} cannot readdress the request"),
                "use --cc to notify a role, or send a new request to it with --supersedes",
            ),
            (true, Some(_)) => (
                format!("--priority on a {kind} has no effect on the request"),
                "omit it, or send a new request with --supersedes",
            ),
        };
        Err(Code::BadInput.with_message(reason).with_hint(hint).into())
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.validate_routing()?;
        let reject = |reason: &str, hint| Err(Code::BadInput.with_message(reason).with_hint(hint).into());
        let (kind, summary) = (self.action.get_kind(), self.summary.as_deref().unwrap_or_default().trim());
        let needs_text = !kind.is_transition() && kind != Kind::Supersede;
        match self.action {
            _ if normalize_body(&self.body).len() > MAX_BODY_BYTES => {
                let failure =
                    Code::TooLarge.with_message(format!("the body is over the limit of {MAX_BODY_BYTES} bytes"));
                Err(failure.with_hint("commit it elsewhere, and point to it with --ref").into())
            }
            _ if needs_text && summary.is_empty() && self.body.trim().is_empty() => {
                reject("the message is empty", "give --text, --body-file, or a body on stdin")
            }
            _ if summary.contains(['\n', '\r']) => {
                reject("the summary must be a single line", "put the rest in --text")
            }
            Action::Claim { lease_secs: Some(lease_secs), .. } if !(1..=MAX_LEASE_SECS).contains(&lease_secs) => {
                reject(INVALID_LEASE_MESSAGE, "correct --lease")
            }
            _ if kind == Kind::Supersede && self.supersedes.is_none() => {
                reject("a supersede message requires a target message", "give --supersedes <id>")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn get_default_summary(&self) -> String {
        match &self.action {
            _ if !self.body.trim().is_empty() => String::new(),
            Action::Finish { resolution: Some(resolution), .. } => resolution.to_string(),
            action => action.get_kind().to_string(),
        }
    }
}
