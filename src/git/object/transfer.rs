//! Copies history between two repositories on this machine.

use std::fs;
use std::path::{Path, PathBuf};

use gix::objs::Kind;
use gix::odb::pack::Bundle;
use gix::odb::pack::data::DecodeLimits;
use gix::odb::pack::index::verify::{Mode, integrity};

use super::commit::RawCommit;
use super::objects::SHA1;
use super::tree::{self, PathState};
use crate::error::Result;
use crate::format::Oid;
use crate::git::command::GitCommand;
use crate::git::{ObjectDatabase, Pack, Repo};
use crate::system::{self, Deadline};

/// Above the in-process limits, git's delta compression outweighs the cost of spawning a process.
const MAX_IN_PROCESS_COMMITS: usize = 64;
const MAX_CHECKED_OBJECT_BYTES: u64 = 64 << 20;
const MAX_IN_PROCESS_BYTES: usize = 1 << 20;

/// Copies `tip` and every object reachable from it to `destination`, verifying each object's hash.
pub(crate) fn copy_history(
    source: &Repo,
    destination: &Repo,
    tip: Oid,
    deadline: &Deadline,
    on_progress: &dyn Fn(&str),
) -> Result<()> {
    // If the in-process copy fails, git either succeeds or reports the cause.
    if let Ok(Some(pack)) = collect_missing_objects(source, destination, tip) {
        return destination.store_pack(&pack);
    }
    let git = GitCommand::for_git_directory(destination.as_path()).args([
        "-c",
        "protocol.version=2",
        "-c",
        "protocol.file.allow=always",
    ]);
    let output = git
        .args(crate::git::transport::FETCH_ARGUMENTS)
        .arg(source.as_path())
        .arg(tip.to_string())
        .run(deadline, on_progress)?;
    anyhow::ensure!(
        output.succeeded,
        "cannot copy {tip} from {}: {}",
        source.as_path().display(),
        output.summarize_stderr()
    );
    Ok(())
}

/// Returns `None` unless the missing commits are a short linear sequence.
fn collect_missing_objects(source: &Repo, destination: &Repo, tip: Oid) -> Result<Option<Pack>> {
    let objects = ObjectDatabase::open(&[&destination.get_objects_directory(), &source.get_objects_directory()])?;
    let mut pack = Pack::default();
    let (mut commit_id, mut remaining_bytes) = (tip, MAX_IN_PROCESS_BYTES);
    for _ in 0..MAX_IN_PROCESS_COMMITS {
        if objects.is_in_first_store(commit_id) {
            return Ok(Some(pack));
        }
        let commit = RawCommit::read(&objects, commit_id)?;
        let [parent] = commit.parents[..] else { return Ok(None) };
        let diff = tree::diff_trees(&objects, Some(RawCommit::read(&objects, parent)?.tree), commit.tree, |_| true)?;
        let mut required_objects = vec![(commit_id, Kind::Commit)];
        required_objects.extend(diff.trees.into_iter().map(|id| (id, Kind::Tree)));
        for (_, state) in diff.paths {
            match state {
                PathState::File(id, _) => required_objects.push((id, Kind::Blob)),
                PathState::Unreadable(_) => return Ok(None),
                PathState::Deleted => {}
            }
        }
        for (id, kind) in required_objects {
            let bytes = objects.read_object(id, kind, remaining_bytes)??;
            remaining_bytes -= bytes.len();
            if pack.add_object(kind, bytes)? != id {
                return Ok(None);
            }
        }
        commit_id = parent;
    }
    Ok(None)
}

/// Copies the packs of `source` into the empty mirror `destination`, which avoids two walks of the whole history. Every
/// object is verified before its pack becomes visible. Returns false if `source` is not fully packed, changes during
/// the copy, or fails verification.
pub(crate) fn copy_packs(source: &Repo, destination: &Repo) -> Result<bool> {
    let indexes = source.list_pack_indexes()?;
    if !source.is_fully_packed()? {
        return Ok(false);
    }
    let staging_directory =
        tempfile::Builder::new().prefix("tmp_objdir-").tempdir_in(destination.get_objects_directory())?;
    let mut copies = Vec::new();
    for file in indexes.iter().flat_map(|index| [index.with_extension("pack"), index.clone()]) {
        let copy = staging_directory.path().join(file.file_name().unwrap_or_default());
        if fs::copy(&file, &copy).is_err() || (copy.extension() == Some("idx".as_ref()) && !is_pack_valid(&copy)) {
            return Ok(false);
        }
        copies.push(copy);
    }
    if source.list_pack_indexes()? != indexes {
        return Ok(false);
    }
    for copy in copies {
        system::sync_path(&copy)?;
        fs::rename(&copy, destination.get_packs_directory().join(copy.file_name().unwrap_or_default()))?;
        system::trigger_fail_point("pack-copied");
    }
    system::sync_path(&destination.get_packs_directory()).map(|()| true)
}

fn is_pack_valid(index: &Path) -> bool {
    let options = integrity::Options { verify_mode: Mode::HashCrc32, ..Default::default() };
    let verify = |mut bundle: Bundle| {
        // Larger objects are left to git, which streams them.
        let limits = DecodeLimits {
            max_entry_bytes: Some(MAX_CHECKED_OBJECT_BYTES),
            max_decode_workspace_bytes: Some(3 * MAX_CHECKED_OBJECT_BYTES),
        };
        bundle.pack = bundle.pack.with_decode_limits(limits);
        bundle.verify_integrity(&mut gix::progress::Discard, &|| false, options).map(drop)
    };
    Bundle::at(index, SHA1).is_ok_and(|pack| verify(pack).is_ok())
}

/// Hard-links every pack of `source` into the new clone `destination`, and returns the index that contains `tip`.
/// Returns `None`, leaving no links, if they are on different file systems or a repack is running.
pub(crate) fn hard_link_packs(source: &Repo, destination: &Repo, tip: Oid) -> Result<Option<PathBuf>> {
    let Some(_repack_lock) = source.try_lock_repack() else { return Ok(None) };
    let mut linked_paths = Vec::new();
    let mut tip_index = None;
    for index in source.list_pack_indexes()? {
        let copy = destination.get_packs_directory().join(index.file_name().unwrap_or_default());
        for extension in ["pack", "idx"] {
            if fs::hard_link(index.with_extension(extension), copy.with_extension(extension)).is_err() {
                linked_paths.iter().rev().try_for_each(fs::remove_file)?;
                return Ok(None);
            }
            linked_paths.push(copy.with_extension(extension));
        }
        if gix::odb::pack::index::File::at(&copy, SHA1)?.lookup(tip.to_gix()).is_some() {
            tip_index = Some(copy);
        }
    }
    Ok(tip_index)
}
