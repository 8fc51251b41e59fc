//! Limits a repository's pack count by repacking in the background.
//!
//! `git repack --geometric` walks the whole history, so its cost would grow with every message. This passes only the
//! small packs' objects to `git pack-objects`, so its cost is proportional to their size.

use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use gix::odb::pack::index::File as PackIndex;

use super::command::GitCommand;
use super::{ObjectDatabase, Repo};
use crate::error::Result;
use crate::git::object::objects::SHA1;
use crate::git::object::tree::{self, Tree};
use crate::system::{self, Deadline};

const REPACK_THRESHOLD: usize = 20;
/// A pack is not merged if it has at least this many times the objects of all smaller packs combined.
const GEOMETRIC_FACTOR: u64 = 3;
/// How often to prune unreachable objects, such as old heartbeats.
const GC_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);
const REPACK_TIMEOUT: Duration = Duration::from_secs(60 * 60);
/// A pack that has a file with one of these extensions is never merged.
const PROTECTED_PACK_EXTENSIONS: [&str; 4] = ["keep", "promisor", "mtimes", "bitmap"];

impl Repo {
    /// Spawns [`Repo::repack`] if the pack count exceeds `REPACK_THRESHOLD`. If that fails, a later write retries.
    pub(crate) fn spawn_repack_if_needed(&self) {
        if self.list_pack_indexes().is_ok_and(|packs| packs.len() > REPACK_THRESHOLD)
            && self.try_lock_repack().is_some()
        {
            let _ = system::spawn_background_task("repack", |command| command.arg(self.as_path()));
        }
    }

    /// Prevents repacks until the file is dropped. Returns `None` if one is running. The file's modification time is
    /// the time of the last `git gc`.
    pub(super) fn try_lock_repack(&self) -> Option<File> {
        fs::create_dir_all(self.get_confer_directory()).ok()?;
        let lock_file =
            File::options().create(true).append(true).read(true).open(self.get_confer_directory().join("repack"));
        lock_file.ok().filter(|lock_file| lock_file.try_lock().is_ok())
    }

    pub(crate) fn repack(&self) -> Result<()> {
        let Some(lock_file) = self.try_lock_repack() else { return Ok(()) };
        let deadline = Deadline::from_timeout(REPACK_TIMEOUT);
        self.merge_small_packs(&deadline)?;
        if lock_file.metadata()?.modified()?.elapsed().is_ok_and(|age| age > GC_INTERVAL) {
            lock_file.set_modified(SystemTime::now())?;
            // `git gc` has its own lock, and small packs must still be merged while it runs.
            drop(lock_file);
            let gc_arguments = [
                "-c",
                "gc.writeCommitGraph=false",
                "-c",
                "repack.writeBitmaps=false",
                "gc",
                "--quiet",
                "--cruft",
                "--prune=1.day.ago",
            ];
            GitCommand::for_git_directory(self.as_path()).args(gc_arguments).run_for_stdout(&deadline)?;
        }
        Ok(())
    }

    fn merge_small_packs(&self, deadline: &Deadline) -> Result<()> {
        let is_mergeable = |index: &PathBuf| {
            PROTECTED_PACK_EXTENSIONS.iter().all(|extension| !index.with_extension(extension).exists())
        };
        let mut packs: Vec<_> = self
            .list_pack_indexes()?
            .into_iter()
            .filter(is_mergeable)
            .filter_map(|index_path| PackIndex::at(index_path, SHA1).ok())
            .collect();
        packs.sort_by_key(PackIndex::num_objects);
        let counts = packs.iter().map(|pack| u64::from(pack.num_objects()));
        let is_small = counts.scan(0, |total_count, count| {
            *total_count += count;
            Some(count < GEOMETRIC_FACTOR * (*total_count - count))
        });
        let Some(last_small_index) = is_small.collect::<Vec<_>>().iter().rposition(|&is_small| is_small) else {
            return Ok(());
        };
        let (small_packs, objects, mut listing) = (&packs[..=last_small_index], self.open_objects()?, String::new());
        for entry in small_packs.iter().flat_map(PackIndex::iter) {
            let id = entry?.oid;
            writeln!(listing, "{id} {}", get_delta_hint(&objects, &id))?;
        }
        let pack = GitCommand::for_git_directory(self.as_path()).args([
            "-c",
            "pack.packSizeLimit=0",
            "pack-objects",
            "-q",
            "--delta-base-offset",
            "--threads=1",
        ]);
        let name = pack.arg(self.get_packs_directory().join("pack")).with_stdin(listing).run_for_stdout(deadline)?;
        let merged_index = self.get_packs_directory().join(format!("pack-{name}.idx"));
        PackIndex::at(&merged_index, SHA1)?;
        system::sync_path(&self.get_packs_directory())?;
        // The multi-pack index would refer to the packs that are removed next.
        system::ignore_not_found(fs::remove_file(self.get_packs_directory().join("multi-pack-index")))?;
        small_packs.iter().map(PackIndex::path).filter(|index| *index != merged_index).try_for_each(remove_pack)
    }
}

/// Git searches for deltas among objects with similar names. Versions of one directory share their first entry.
fn get_delta_hint(objects: &ObjectDatabase, id: &gix::oid) -> String {
    let Ok(tree) = Tree::read(objects, Some(id.into())) else { return String::new() };
    let first_name = tree::list_entries(&tree).ok().and_then(|entries| Some(entries.first()?.filename.to_string()));
    first_name
        .unwrap_or_default()
        .replace(|character: char| !character.is_ascii_graphic(), "")
        .chars()
        .take(80)
        .collect()
}

/// Git discovers a pack by its index, so the index is removed first.
fn remove_pack(index: &Path) -> Result<()> {
    for extension in ["idx", "pack", "rev"] {
        system::ignore_not_found(fs::remove_file(index.with_extension(extension)))?;
        system::trigger_fail_point("old-pack-removed");
    }
    Ok(())
}
