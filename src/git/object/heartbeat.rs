//! Heartbeats as git objects: a signed orphan commit with one file.

use gix::objs::Kind;
use serde::{Deserialize, Serialize};

use super::commit::RawCommit;
use super::tree;
use crate::error::Result;
use crate::format::{Heartbeat, Oid};
use crate::git::{Author, CommitBuilder, ObjectDatabase, Pack};
use crate::trust::Signer;

/// The data needed to recreate a heartbeat's git objects.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct HeartbeatObjects {
    pub id: Oid,
    commit: String,
    file: String,
}

impl HeartbeatObjects {
    pub(crate) fn sign(heartbeat: &Heartbeat, author: Author) -> Result<Self> {
        let mut builder = CommitBuilder::new(ObjectDatabase::open(&[])?, None)?;
        let subject = format!("presence {} {}", heartbeat.role, heartbeat.last_seen);
        let id = builder.commit(author, &subject, &[(Heartbeat::FILE, &serde_json::to_string(heartbeat)?)])?;
        Self::read(builder.objects(), id)
            .ok_or_else(|| anyhow::anyhow!("the heartbeat exceeds {} bytes", Heartbeat::MAX_BYTES))
    }

    /// Returns `None` unless `id` is a parentless commit whose tree contains only the heartbeat file.
    pub(crate) fn read(objects: &ObjectDatabase, id: Oid) -> Option<Self> {
        let read_text =
            |id, kind| String::from_utf8(objects.read_object(id, kind, Heartbeat::MAX_BYTES).ok()?.ok()?).ok();
        let commit = read_text(id, Kind::Commit)?;
        let parsed = RawCommit::parse(commit.clone().into()).filter(|parsed| parsed.parents.is_empty())?;
        let (blob, _) = tree::find_entry(objects, parsed.tree, Heartbeat::FILE).ok()??;
        let heartbeat_objects = Self { id, commit, file: read_text(blob, Kind::Blob)? };
        (heartbeat_objects.add_to_pack(&mut Pack::default()).ok()? == [id, parsed.tree]).then_some(heartbeat_objects)
    }

    pub(crate) fn parse_and_verify(&self) -> Option<(Heartbeat, Option<Signer>)> {
        Some((Heartbeat::parse(self.file.as_bytes()).ok()?, Signer::from_commit(self.commit.as_bytes())))
    }

    pub(crate) fn get_commit_time(&self) -> Option<jiff::Timestamp> {
        RawCommit::parse(self.commit.clone().into()).map(|commit| commit.get_commit_time())
    }

    /// Returns the ids of the commit and its tree.
    pub(crate) fn add_to_pack(&self, pack: &mut Pack) -> Result<[Oid; 2]> {
        let blob = pack.add_object(Kind::Blob, self.file.clone().into())?;
        let tree = [b"100644 ", Heartbeat::FILE.as_bytes(), b"\0", &blob.0].concat();
        Ok([pack.add_object(Kind::Commit, self.commit.clone().into())?, pack.add_object(Kind::Tree, tree)?])
    }
}
