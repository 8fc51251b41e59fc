//! The lock held during every fetch, fold and publication of a replica.

use std::time::Duration;

use super::Replica;
use crate::error::Result;
use crate::system::FileLock;

pub(crate) const LOCK_FILE: &str = "lock";

/// Guards the mirror, the index and the flushing of the outbox. The operations that change them are its methods.
pub(crate) struct ReplicaLock<'a> {
    replica: &'a Replica<'a>,
    lock: FileLock,
}

impl Replica<'_> {
    /// Fails with [`Code::Busy`](crate::error::Code::Busy) at the deadline, which is not an outage of the hub.
    pub(crate) fn acquire_lock(&self) -> Result<ReplicaLock<'_>> {
        Ok(ReplicaLock {
            replica: self,
            lock: FileLock::acquire(&self.directory.join(LOCK_FILE), &self.context.deadline)?,
        })
    }

    pub(crate) fn try_acquire_lock(&self) -> Result<Option<ReplicaLock<'_>>> {
        Ok(FileLock::try_acquire(&self.directory.join(LOCK_FILE))?.map(|lock| ReplicaLock { replica: self, lock }))
    }
}

impl ReplicaLock<'_> {
    /// Releases the lock for `duration`, then reacquires it. After an error the lock is not held.
    pub(super) fn release_for(&self, duration: Duration) -> Result<()> {
        self.lock.release_for(duration, &self.context.deadline)
    }
}

impl<'a> std::ops::Deref for ReplicaLock<'a> {
    type Target = Replica<'a>;

    fn deref(&self) -> &Replica<'a> {
        self.replica
    }
}
