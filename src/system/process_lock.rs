//! A lock whose holder other processes can query, to detect whether a waiter or a session is alive.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use anyhow::bail;
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{FlockType, Pid, fcntl_getlk, getpid};

use super::ignore_not_found;
use super::lock::open_lock_file;
use crate::error::Result;

/// A file's device and inode numbers.
type FileId = (u64, u64);
/// Each locked file's one descriptor, and its reference count.
type Registry = BTreeMap<FileId, (File, usize)>;

/// A POSIX record lock belongs to the process, and closing any descriptor of its file releases it. So no file in
/// this registry is opened a second time.
static REGISTRY: Mutex<Registry> = Mutex::new(BTreeMap::new());

fn lock_registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

fn get_file_id(metadata: &fs::Metadata) -> FileId {
    (metadata.dev(), metadata.ino())
}

pub(crate) struct ProcessLock(FileId);

pub(crate) struct LockHolder {
    /// `None` if it runs in another process namespace.
    pub pid: Option<Pid>,
    /// When it last called [`ProcessLock::touch`].
    pub last_touch_time: SystemTime,
}

impl ProcessLock {
    /// Returns `None` if the lock is held, by this process or another.
    pub(crate) fn try_acquire_exclusive(path: &Path) -> Result<Option<Self>> {
        Self::try_acquire(path, false)
    }

    /// Any number of processes and threads may hold the lock at once.
    pub(crate) fn try_acquire_shared(path: &Path) -> Result<Option<Self>> {
        Self::try_acquire(path, true)
    }

    fn try_acquire(path: &Path, is_shared: bool) -> Result<Option<Self>> {
        let mut registry = lock_registry();
        if let Some(id) = ignore_not_found(fs::metadata(path))?.as_ref().map(get_file_id)
            && let Some((_, reference_count)) = registry.get_mut(&id)
        {
            *reference_count += usize::from(is_shared);
            return Ok(is_shared.then(|| Self(id)));
        }
        let file = open_lock_file(path)?;
        let operation =
            if is_shared { FlockOperation::NonBlockingLockShared } else { FlockOperation::NonBlockingLockExclusive };
        match fcntl_lock(&file, operation) {
            Ok(()) => drop(file.set_modified(SystemTime::now())),
            Err(Errno::AGAIN | Errno::ACCESS) => return Ok(None),
            Err(error) => bail!("cannot lock {}: {error}", path.display()),
        }
        let id = get_file_id(&file.metadata()?);
        registry.insert(id, (file, 1));
        Ok(Some(Self(id)))
    }

    /// Records that the holder's loop is still running. If this fails, the holder appears stalled.
    pub(crate) fn touch(&self) {
        let _ = lock_registry().get(&self.0).map(|(file, _)| file.set_modified(SystemTime::now()));
    }

    /// Acquires no lock, so it never makes another process's attempt fail.
    pub(crate) fn find_holder(path: &Path) -> Result<Option<LockHolder>> {
        let registry = lock_registry();
        let Some(metadata) = ignore_not_found(fs::metadata(path))? else { return Ok(None) };
        let touched = metadata.modified()?;
        if registry.contains_key(&get_file_id(&metadata)) {
            return Ok(Some(LockHolder { pid: Some(getpid()), last_touch_time: touched }));
        }
        let Some(file) = ignore_not_found(File::open(path))? else { return Ok(None) };
        Ok(fcntl_getlk(&file, &FlockType::WriteLock.into())?
            .map(|lock| LockHolder { pid: lock.pid, last_touch_time: touched }))
    }
}

impl Drop for ProcessLock {
    fn drop(&mut self) {
        let mut registry = lock_registry();
        match registry.get_mut(&self.0) {
            Some((_, reference_count @ 2..)) => *reference_count -= 1,
            _ => drop(registry.remove(&self.0)),
        }
    }
}
