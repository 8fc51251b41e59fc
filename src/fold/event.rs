//! Parsed commits, which are the input to the fold.

use jiff::Timestamp;

use crate::format::{Card, Members, Message, Name, Oid, ParseError, Untrusted};
use crate::trust::Signer;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BranchKind {
    /// It descends from every commit before it in the log.
    Main,
    /// Brought in by a merge. A transition applies unless it is concurrent with another on the same request.
    Side,
    /// On the side of a restoring merge. Its messages are delivered but never change the board.
    Discarded,
}

/// The sort key for the parents of a merge.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Lineage {
    /// The first commit of its main line.
    pub root: Oid,
    /// Increases with each signed commit in its history.
    pub weight: i64,
}

impl Lineage {
    pub(crate) fn add_weight(self, weight: i64) -> Self {
        Self { weight: self.weight.saturating_add(weight), ..self }
    }
}

#[derive(Debug)]
pub struct Commit {
    pub id: Oid,
    /// The main parent is first.
    pub parents: Vec<Oid>,
    pub branch_kind: BranchKind,
    pub lineage: Lineage,
    pub time: Timestamp,
    pub signer: Option<Signer>,
    /// The diff against the main parent, in path order.
    pub changes: Vec<Change>,
}

impl Commit {
    pub(crate) fn is_merge(&self) -> bool {
        self.parents.len() > 1
    }
}

#[derive(Debug)]
pub struct Change {
    pub path: Untrusted,
    /// `None` when the file was deleted.
    pub blob: Option<Oid>,
    pub content: Content,
}

/// The parsed content of a changed path, or `None` if it was deleted.
pub(crate) type ParsedFile<T> = Option<Result<T, ParseError>>;

#[derive(Debug)]
pub enum Content {
    Message(ParsedFile<Box<Message>>),
    /// The card, and its text.
    Card(Name, ParsedFile<(Card, String)>),
    Group(Name, ParsedFile<Members>),
    Skipped(ParseError),
    /// A line of a message's frontmatter that parses but does not have the intended effect.
    IneffectiveLine(ParseError),
}
