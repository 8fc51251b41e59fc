//! Scans everything that a list of commits would publish for secrets, including files outside the hub's directories.

use gix::objs::Kind;

use super::commit::RawCommit;
use super::tree::{self, PathState};
use crate::error::Result;
use crate::format::Oid;
use crate::git::{ObjectDatabase, OrderedCommit};

const MAX_SCANNED_BYTES: usize = 16 << 20;

pub(crate) struct SecretMatch {
    pub commit: Oid,
    /// A file's path, or a description if the secret is in the path itself or in the commit message.
    pub location: String,
    pub kind: &'static str,
}

pub(crate) fn find_first_secret(
    objects: &ObjectDatabase,
    commits: &[OrderedCommit],
    detect_secret: impl Fn(&str) -> Option<&'static str>,
) -> Result<Option<SecretMatch>> {
    for OrderedCommit { id, .. } in commits {
        let commit = RawCommit::read(objects, *id)?;
        let scan = |location: &str, bytes: &[u8]| {
            detect_secret(&String::from_utf8_lossy(bytes)).map(|kind| SecretMatch {
                commit: *id,
                location: location.into(),
                kind,
            })
        };
        if let secret @ Some(_) = scan("its message", &commit.bytes) {
            return Ok(secret);
        }
        let parent = commit.parents.first().map(|&parent| RawCommit::read(objects, parent)).transpose()?;
        for (path, state) in tree::diff_trees(objects, parent.map(|parent| parent.tree), commit.tree, |_| true)?.paths {
            let PathState::File(blob, mode) = state else { continue };
            let bytes =
                if mode.is_commit() { None } else { objects.read_object(blob, Kind::Blob, MAX_SCANNED_BYTES)?.ok() };
            if let secret @ Some(_) = scan("a file's name", path.as_bytes()).or_else(|| scan(&path, &bytes?)) {
                return Ok(secret);
            }
        }
    }
    Ok(None)
}
