//! The state that the fold keeps between commits.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::board::Request;
use super::wake::Route;
use super::{Commit, Finding};
use crate::error::Result;
use crate::format::{Card, Message, MessageId, Name, Oid, Untrusted};
use crate::trust::{Attribution, PublicKey};

/// A message's sequence number, which increases in log order.
pub(crate) type Seq = i64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Role {
    pub name: Name,
    pub key: PublicKey,
    pub card: Card,
    /// The last card file that the role itself signed.
    #[serde(rename = "file")]
    pub card_text: String,
    /// The last message before it joined.
    pub joined_after: Seq,
    /// The time of its first card's commit.
    #[serde(rename = "joined")]
    pub joined_at: Timestamp,
}

impl Role {
    pub(crate) fn get_display_name(&self) -> Option<&Untrusted> {
        self.card.display.as_ref().filter(|display| display.raw() != self.name.as_str())
    }

    /// The display name and the aliases.
    pub(crate) fn list_other_names(&self) -> impl Iterator<Item = &str> {
        self.get_display_name().into_iter().chain(&self.card.aliases).map(Untrusted::raw)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub name: Name,
    pub owner: Name,
    /// The key that created it, which may be bound to more than one role.
    pub owner_key: PublicKey,
    pub members: Vec<Name>,
}

/// The fields of a recorded message that the fold's rules need.
#[derive(Debug, Clone)]
pub struct MessageRecord {
    pub seq: Seq,
    pub id: MessageId,
    pub path: Untrusted,
    pub blob: Oid,
    /// `None` unless the message is signed.
    pub author: Option<Name>,
}

/// A message about to be recorded.
pub struct NewMessage<'a> {
    pub message: &'a Message,
    pub path: &'a Untrusted,
    pub blob: Oid,
    pub time: Timestamp,
    pub attribution: Attribution,
}

/// The fold's storage. Every write belongs to the commit last passed to [`Ledger::append_commit`].
pub trait Ledger {
    /// Returns whether `commit` is the hub's root or descends from it.
    fn append_commit(&self, commit: &Commit) -> Result<bool>;
    /// Whether the message at `seq` is in the current commit or an ancestor of it.
    fn is_ancestor(&self, seq: Seq) -> bool;
    /// Records that `key` signed the current commit.
    fn record_signer(&self, key: PublicKey) -> Result<()>;
    fn add_finding(&self, finding: &Finding) -> Result<()>;

    fn find_role(&self, name: &Name) -> Result<Option<Role>>;
    fn find_role_key(&self, role: &Name) -> Result<Option<PublicKey>>;
    /// The first role that was bound to `key`.
    fn find_role_by_key(&self, key: PublicKey) -> Result<Option<Name>>;
    fn is_bound(&self, key: PublicKey) -> Result<bool>;
    fn put_role(&self, role: &Role) -> Result<()>;
    fn find_group(&self, name: &Name) -> Result<Option<Group>>;
    fn put_group(&self, group: &Group) -> Result<()>;
    /// Records a card that bound no key, as confer-cli's keyless roles have.
    fn add_keyless_role(&self, name: &Name) -> Result<()>;
    /// Whether mail to `name` has a possible reader: a role, a group or a keyless card.
    fn is_addressable(&self, name: &Name) -> Result<bool>;

    fn get_last_seq(&self) -> Seq;
    fn find_message(&self, id: &MessageId) -> Result<Option<MessageRecord>>;
    /// The message that `reference` identifies by its full id, or at least its last 8 characters.
    fn resolve_reference(&self, reference: &MessageId) -> Result<Option<MessageRecord>>;
    fn find_signed_message_by_path(&self, path: &Untrusted) -> Result<Option<MessageRecord>>;
    fn add_message(&self, entry: &NewMessage) -> Result<Seq>;
    fn remove_message(&self, seq: Seq) -> Result<()>;
    fn add_link(&self, seq: Seq, target: &MessageId) -> Result<()>;
    /// Adds the message at `seq` to the mailbox of `role`, or to every mailbox if `role` is `None`.
    fn deliver_message(&self, seq: Seq, role: Option<&Name>, route: Route) -> Result<()>;
    fn set_version_requirement(&self, seq: Seq, range: &semver::VersionReq) -> Result<()>;
    fn mark_ignored(&self, seq: Seq, reason: &str) -> Result<()>;

    fn find_request(&self, id: &MessageId) -> Result<Option<Request>>;
    fn put_request(&self, request: &Request) -> Result<()>;
    /// The unfinished requests that depend on `id`.
    fn list_dependents(&self, id: &MessageId) -> Result<Vec<Request>>;
}
