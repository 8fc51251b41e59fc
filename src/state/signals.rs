//! Notifications to the waiting processes on this machine, through a directory that they watch. Disposable.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::Failure;
use crate::system::{self, TimestampFile};

pub(crate) struct Signals(PathBuf);

impl Signals {
    pub(crate) fn new(hub_directory: &Path) -> Self {
        Self(hub_directory.join("signals"))
    }

    /// Returns the directory to watch. A failure to create it is ignored.
    pub(crate) fn ensure_directory(&self) -> &Path {
        let _ = fs::create_dir(&self.0);
        &self.0
    }

    /// Signals that the index has new commits.
    pub(crate) fn notify_waiters(&self) {
        TimestampFile(self.0.join("tip")).write_time(jiff::Timestamp::now());
    }

    /// Returns the failure of the last attempt, by any process, to access the hub.
    pub(crate) fn get_outage(&self) -> Option<Failure> {
        serde_json::from_slice(&fs::read(self.0.join("outage")).ok()?).ok()
    }

    /// Returns whether this ended an outage. If the write fails, each waiter detects the outage at its next sync.
    pub(crate) fn set_outage(&self, outage: Option<&Failure>) -> bool {
        let path = self.0.join("outage");
        match outage {
            None => return fs::remove_file(path).is_ok(),
            Some(outage) if self.get_outage().is_some_and(|recorded| recorded.code == outage.code) => {}
            Some(outage) => {
                self.ensure_directory();
                let _ = serde_json::to_vec(outage).map(|bytes| system::replace_file(&path, &bytes, 0o600));
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An end-to-end test cannot detect a missing event, because waiters also poll on a timer.
    #[test]
    fn every_signal_triggers_a_file_event() {
        let directory = tempfile::tempdir().unwrap();
        let signals = Signals::new(directory.path());
        let outage = crate::error::Code::Unreachable.with_message("down");
        let (notify, fail, recover) =
            (|| signals.notify_waiters(), || _ = signals.set_outage(Some(&outage)), || _ = signals.set_outage(None));
        for signal in [&notify as &dyn Fn(), &notify, &fail, &recover] {
            let (sender, receiver) = std::sync::mpsc::channel();
            let mut events = system::DirectoryWatcher::new(move |_| _ = sender.send(()));
            assert!(events.watch_directory(signals.ensure_directory()));
            signal();
            receiver.recv_timeout(std::time::Duration::from_secs(60)).unwrap();
        }
    }
}
