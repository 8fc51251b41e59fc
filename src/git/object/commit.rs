//! Commit objects. Only `tree` and `parent` must parse, so no other malformed header can block the log.

use anyhow::{Context, anyhow};
use gix::bstr::ByteSlice;
use gix::objs::{CommitRefIter, Kind};
use jiff::Timestamp;

use super::objects::SHA1;
use crate::error::Result;
use crate::format::Oid;
use crate::git::ObjectDatabase;

pub struct RawCommit {
    pub tree: Oid,
    pub parents: Vec<Oid>,
    pub bytes: Vec<u8>,
}

impl RawCommit {
    pub(crate) fn read(objects: &ObjectDatabase, id: Oid) -> Result<Self> {
        let bytes = objects.read_object(id, Kind::Commit, usize::MAX)?.map_err(|reason| anyhow!("{id}: {reason}"))?;
        Self::parse(bytes).with_context(|| format!("commit {id} has no valid `tree` header"))
    }

    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        // As in git, a header line without a trailing newline is invalid.
        let parse_header =
            |line: &[u8], name: &[u8]| str::from_utf8(line.strip_prefix(name)?.strip_suffix(b"\n")?).ok()?.parse().ok();
        let mut lines = bytes.split_inclusive(|&byte| byte == b'\n');
        let tree = parse_header(lines.next()?, b"tree ")?;
        let parents = lines.map_while(|line| parse_header(line, b"parent ")).collect();
        Some(Self { tree, parents, bytes })
    }

    fn split_message(&self) -> (&[u8], &[u8]) {
        self.bytes.split_once_str("\n\n").unwrap_or((&self.bytes, &[]))
    }

    /// Returns `None` unless the message is a single UTF-8 line, as every generated message is.
    pub(crate) fn get_subject(&self) -> Option<&str> {
        str::from_utf8(self.split_message().1).ok()?.strip_suffix('\n').filter(|subject| !subject.contains('\n'))
    }

    pub(crate) fn has_signature_header(&self) -> bool {
        self.split_message().0.contains_str("\ngpgsig ")
    }

    /// Whether the committer has the email domain and time zone that [`CommitBuilder`](crate::git::CommitBuilder) writes.
    pub(crate) fn has_generated_committer(&self) -> bool {
        let committer = self.split_message().0.lines().find(|line| line.starts_with(b"committer "));
        committer.is_some_and(|line| line.contains_str("@confer.local> ") && line.ends_with(b" +0000"))
    }

    pub fn get_commit_time(&self) -> Timestamp {
        let committer = CommitRefIter::from_bytes(&self.bytes, SHA1).committer().ok();
        committer.and_then(|signature| Timestamp::from_second(signature.seconds()).ok()).unwrap_or_default()
    }
}
