//! A hub that has moved rejects writes and reports its new address. That address is never followed automatically.

use std::fs;
use std::path::PathBuf;

use super::hooks::Hook;
use super::refs::HubWriteLock;
use super::{Address, Repo};
use crate::error::{Code, Failure, Result};
use crate::format::Untrusted;
use crate::system::{self, Deadline};

/// The text that precedes the new address in the `pre-receive` shim's output.
const MOVED_MESSAGE_PREFIX: &str = "this hub has moved to ";

fn build_moved_failure(new_address: &str) -> Failure {
    let new_address = Untrusted::from(new_address.trim()).to_truncated_line(300);
    let quoted_address = shlex::try_quote(&new_address).unwrap_or_default();
    let message = format!("the hub reports that it has moved to {new_address}, and accepts no more writes");
    Code::HubMoved.with_message(message).with_hint(format!(
        "if its operator confirms that, run `git confer hub move {quoted_address}` where you have a seat, \
         or else join that address"
    ))
}

/// Returns a `HubMoved` failure if the `stderr` of a rejected push reports a new address.
pub(super) fn parse_moved_failure(stderr: &str) -> Option<Failure> {
    stderr
        .lines()
        .find_map(|line| line.split_once(MOVED_MESSAGE_PREFIX))
        .map(|(_, new_address)| build_moved_failure(new_address))
}

impl Repo {
    fn get_moved_marker_path(&self) -> PathBuf {
        self.get_confer_directory().join("moved")
    }

    pub(crate) fn check_not_moved(&self) -> Result<()> {
        let marker = system::ignore_not_found(system::read_file_limited(&self.get_moved_marker_path()))?;
        marker.map_or(Ok(()), |new_address| Err(build_moved_failure(&String::from_utf8_lossy(&new_address)).into()))
    }

    /// Returns false and changes nothing if another OS user owns the hub, or if it sets `core.hooksPath`.
    pub(crate) fn mark_moved(&self, new_address: &Address, deadline: &Deadline) -> Result<bool> {
        if !self.is_owned_by_current_user()? || self.load_config()?.string("core.hooksPath").is_some() {
            return Ok(false);
        }
        let _write_lock = HubWriteLock::acquire(self, deadline)?;
        Hook::PreReceive.install(&self.as_path().join("hooks"))?;
        system::replace_file(&self.get_moved_marker_path(), format!("{new_address}\n").as_bytes(), 0o666).map(|()| true)
    }

    pub(crate) fn has_moved_to(&self, address: &Address) -> bool {
        fs::read_to_string(self.get_moved_marker_path())
            .is_ok_and(|new_address| new_address.trim() == address.to_string())
    }

    /// Makes the hub accept writes again, when it is moved back to this address.
    pub(crate) fn clear_moved_marker(&self) -> Result<()> {
        Ok(system::ignore_not_found(fs::remove_file(self.get_moved_marker_path())).map(drop)?)
    }
}
