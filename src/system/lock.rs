//! An exclusive file lock with a timeout. The kernel releases it when the process exits.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, bail};

use super::Deadline;
use crate::error::{Code, Result};

/// For each lock file, this process's waiters in order of arrival. `None` cancels one.
type WaiterQueues = BTreeMap<PathBuf, BTreeMap<u64, Sender<Option<Result<File>>>>>;

/// `flock` has no timeout, and polling it would starve some waiters. So one thread blocks on each contended file,
/// and hands the lock to the first waiter that has not timed out. A path has a queue exactly while it has a thread.
static WAITER_QUEUES: Mutex<WaiterQueues> = Mutex::new(BTreeMap::new());
static NEXT_TICKET: AtomicU64 = AtomicU64::new(0);

fn lock_queues() -> MutexGuard<'static, WaiterQueues> {
    WAITER_QUEUES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn open_lock_file(path: &Path) -> Result<File> {
    let file = File::options().create(true).read(true).append(true).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}

/// Exclusive between threads as well as processes.
pub(crate) struct FileLock {
    path: PathBuf,
    file: std::cell::Cell<Option<File>>,
}

impl FileLock {
    pub(crate) fn try_acquire(path: &Path) -> Result<Option<Self>> {
        let file = open_lock_file(path)?;
        let result = file.try_lock();
        tracing::debug!(?path, is_acquired = result.is_ok(), "tried the lock");
        match result {
            Ok(()) => Ok(Some(Self { path: path.into(), file: Some(file).into() })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
        }
    }

    /// Fails with [`Code::Busy`] at the deadline.
    pub(crate) fn acquire(path: &Path, deadline: &Deadline) -> Result<Self> {
        if let Some(lock) = Self::try_acquire(path)? {
            return Ok(lock);
        }
        tracing::debug!(?path, "waiting for the lock");
        let ((sender, receiver), ticket) = (mpsc::channel(), NEXT_TICKET.fetch_add(1, Ordering::Relaxed));
        let cancellation_sender = sender.clone();
        let _cancellation_guard =
            deadline.cancellation_token.register_callback(move || drop(cancellation_sender.send(None)));
        let start_thread = |path: &PathBuf| {
            let path = path.clone();
            std::thread::spawn(move || serve_waiters(&path));
            BTreeMap::new()
        };
        lock_queues().entry(path.into()).or_insert_with_key(start_thread).insert(ticket, sender);
        if let Ok(Some(file)) = receiver.recv_timeout(deadline.get_remaining()) {
            tracing::debug!(?path, "acquired the lock");
            return Ok(Self { path: path.into(), file: Some(file?).into() });
        }
        tracing::debug!(?path, "timed out waiting for the lock");
        lock_queues().get_mut(path).map(|queue| queue.remove(&ticket));
        let operation = format!("waiting for another git-confer process to release {}", path.display());
        Err(deadline.build_timeout_error(Code::Busy, &operation))
    }

    /// Releases the lock for `duration`, then acquires it again. After an error the lock is not held.
    pub(crate) fn release_for(&self, duration: Duration, deadline: &Deadline) -> Result<()> {
        drop(self.file.take());
        std::thread::sleep(duration.min(deadline.get_remaining()));
        self.file.set(Self::acquire(&self.path, deadline)?.file.take());
        Ok(())
    }
}

fn serve_waiters(path: &Path) {
    loop {
        let lock_result = open_lock_file(path).and_then(|file| Ok(file.lock().map(|()| file)?));
        let mut queues = lock_queues();
        let Some(queue) = queues.get_mut(path) else { return };
        // If the waiter has timed out, dropping the file releases the lock.
        let _ = queue.pop_first().map(|(_, waiter)| waiter.send(Some(lock_result)));
        if queue.is_empty() {
            queues.remove(path);
            return;
        }
    }
}
