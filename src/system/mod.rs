//! Durable writes, file locks, file events, process queries and timeouts.

mod background_task;
mod clock;
mod deadline;
mod events;
mod faults;
mod lock;
mod process_lock;
mod process_table;

pub(crate) use background_task::spawn_background_task;
pub(crate) use clock::ClockReading;
pub(crate) use deadline::CancellationGuard;
pub use deadline::{CancellationToken, Deadline};
pub(crate) use events::DirectoryWatcher;
pub(crate) use faults::{get_wall_clock_error, is_invariant_disabled, trigger_fail_point};
pub(crate) use lock::FileLock;
pub(crate) use process_lock::ProcessLock;
pub(crate) use process_table::ProcessInfo;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::NamedTempFile;

use crate::error::Result;

/// Writes `bytes` to a synced temporary file in `directory`, for the caller to rename.
pub(crate) fn write_temporary_file(directory: &Path, bytes: &[u8], mode: u32) -> Result<NamedTempFile> {
    use std::os::unix::fs::PermissionsExt;
    // `git gc` deletes stale `tmp_` files in a pack directory.
    let mut file = tempfile::Builder::new()
        .prefix("tmp_confer_")
        .permissions(fs::Permissions::from_mode(mode))
        .tempfile_in(directory)
        .with_context(|| format!("cannot write in {}", directory.display()))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    trigger_fail_point("file-staged");
    Ok(file)
}

/// Replaces `path` atomically, and returns once the change is durable.
pub(crate) fn replace_file(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    replace_file_via(get_parent(path), path, bytes, mode)
}

/// Like [`replace_file`], for a `path` whose directory must never contain a temporary file.
pub(crate) fn replace_file_via(staging_directory: &Path, path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    write_temporary_file(staging_directory, bytes, mode)?.persist(path)?;
    trigger_fail_point("file-replaced");
    sync_path(get_parent(path))
}

/// Replaces a JSON file whose loss is harmless: atomically, but without syncing, and ignoring errors.
pub(crate) fn save_disposable(path: &Path, value: &impl serde::Serialize) {
    let save = || {
        let mut file = NamedTempFile::new_in(get_parent(path))?;
        file.write_all(&serde_json::to_vec(value)?)?;
        anyhow::Ok(file.persist(path)?)
    };
    let _ = save();
}

/// Returns `None` if the file is missing or corrupt.
pub(crate) fn load_disposable<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// Like [`replace_file`], but does not overwrite an existing file.
pub(crate) fn create_file_if_absent(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    let directory = get_parent(path);
    match write_temporary_file(directory, bytes, mode)?.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error.into()),
        _ => sync_path(directory),
    }
}

/// Calls `populate` on a temporary directory, then renames it to `path`. If another process creates `path` first, that
/// directory is kept.
pub fn create_directory_atomically(path: &Path, populate: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let directory = get_parent(path);
    let temporary_directory = fs::create_dir_all(directory)
        .and_then(|()| tempfile::Builder::new().prefix(".new-").tempdir_in(directory))
        .with_context(|| format!("cannot create {}", path.display()))?;
    populate(temporary_directory.path())?;
    sync_path(temporary_directory.path())?;
    trigger_fail_point("directory-staged");
    match fs::rename(temporary_directory.path(), path) {
        Err(error) if !path.is_dir() => bail!("cannot create {}: {error}", path.display()),
        _ => sync_path(directory),
    }
}

/// Renames a directory within its parent, and leaves a symlink at `old_path`. That path resolves at all times, unless
/// the file system lacks atomic exchange, as NFS does.
pub(crate) fn rename_with_symlink(old_path: &Path, new_path: &Path) -> Result<()> {
    let create_symlink = |link_path| std::os::unix::fs::symlink(new_path.file_name().unwrap_or_default(), link_path);
    create_symlink(new_path)?;
    trigger_fail_point("link-staged");
    if renameat_with(CWD, old_path, CWD, new_path, RenameFlags::EXCHANGE).is_err() {
        fs::remove_file(new_path)
            .and_then(|()| fs::rename(old_path, new_path))
            .and_then(|()| create_symlink(old_path))?;
    }
    Ok(())
}

/// Runs `first` and `second` on separate threads, so that their disk I/O overlaps.
pub(crate) fn run_concurrently<A: Send, B>(
    first: impl FnOnce() -> Result<A> + Send,
    second: impl FnOnce() -> Result<B>,
) -> Result<(A, B)> {
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        Ok((first.join().map_err(|_| anyhow::anyhow!("a writer thread panicked"))??, second?))
    })
}

pub(crate) fn sync_path(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).with_context(|| format!("cannot sync {}", path.display()))
}

pub(crate) fn get_parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Maps `NotFound` to `None`. Any other error is returned: an unreadable file is not an absent one.
pub(crate) fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Reads at most `MAX_FILE_BYTES + 1` bytes, so that the caller can detect oversized input.
pub(crate) fn read_stream_limited(source: impl io::Read) -> io::Result<Vec<u8>> {
    use io::Read;
    let mut bytes = Vec::new();
    source.take(crate::format::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn read_file_limited(path: &Path) -> io::Result<Vec<u8>> {
    read_stream_limited(File::open(path)?)
}

/// An empty file that stores a timestamp as its modification time. Losing it only causes repeated work.
pub(crate) struct TimestampFile(pub std::path::PathBuf);

impl TimestampFile {
    pub(crate) fn read_time(&self) -> Option<jiff::Timestamp> {
        fs::metadata(&self.0).ok()?.modified().ok()?.try_into().ok()
    }

    /// Returns `None` if the file is missing or its timestamp is in the future.
    pub(crate) fn get_age(&self) -> Option<Duration> {
        fs::metadata(&self.0).ok()?.modified().ok()?.elapsed().ok()
    }

    pub(crate) fn remove(&self) {
        let _ = fs::remove_file(&self.0);
    }

    pub(crate) fn write_time(&self, time: jiff::Timestamp) {
        if let (Ok(file), Ok(time)) = (File::options().create(true).append(true).open(&self.0), time.try_into()) {
            let _ = file.set_modified(time);
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn old_path_resolves_throughout_a_directory_rename() {
        let directory = tempfile::tempdir().unwrap();
        for iteration in 0..300 {
            let [old_path, new_path] = ["old", "new"].map(|name| directory.path().join(format!("{name}{iteration}")));
            std::fs::create_dir(&old_path).unwrap();
            std::thread::scope(|scope| {
                let rename_thread = scope.spawn(|| super::rename_with_symlink(&old_path, &new_path).unwrap());
                while !rename_thread.is_finished() {
                    assert!(old_path.is_dir());
                }
            });
            assert!(old_path.is_symlink() && old_path.is_dir() && new_path.is_dir());
        }
    }
}
