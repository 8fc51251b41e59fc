//! The server side of a long poll: a `git fetch` over SSH whose `upload-pack` starts only after `main` changes. Git
//! does all the transport, and the client verifies the result as it does any fetch.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::format::Oid;
use crate::git::command::GitCommand;
use crate::git::{MAIN_REF, Repo};
use crate::system::{CancellationToken, DirectoryWatcher};

/// Written to stderr, which SSH forwards to the client, to show that the poll is pending and the connection alive.
pub(crate) const KEEPALIVE_LINE: &str = "git-confer: waiting for main to move";
pub(crate) const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(8);
/// Heartbeat updates do not end a poll, so this bounds the staleness of the client's copy of them.
const MAX_POLL_DURATION: Duration = Duration::from_secs(60);
const FALLBACK_POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Returns the command for the hub's login shell, to which git appends the repository path. That shell's `PATH` seldom
/// includes the user's install directories.
pub(crate) fn format_server_command(known_tip: Oid) -> String {
    format!("env PATH=\"$PATH:$HOME/.cargo/bin:$HOME/.local/bin\" git-confer hook upload-pack {known_tip}")
}

/// Waits until `main` differs from `known_tip`, then runs `git upload-pack`. Returns early on cancellation.
pub(crate) fn serve_long_poll(
    path: &Path,
    known_tip: Oid,
    cancellation_token: &CancellationToken,
    send_keepalive: impl Fn(),
) -> Result<()> {
    if let Some(hub) = find_repository(path) {
        let (sender, receiver) = mpsc::channel();
        let cancellation_sender = sender.clone();
        let _cancellation_guard = cancellation_token.register_callback(move || _ = cancellation_sender.send(()));
        let mut watcher = DirectoryWatcher::new(move |_| _ = sender.send(()));
        let poll_interval = if watcher.watch_directory(&hub.get_branches_directory()) {
            KEEPALIVE_INTERVAL
        } else {
            FALLBACK_POLL_INTERVAL
        };
        let start_time = Instant::now();
        send_keepalive();
        while start_time.elapsed() < MAX_POLL_DURATION && hub.read_ref(MAIN_REF).is_ok_and(|tip| tip == Some(known_tip))
        {
            if receiver.recv_timeout(poll_interval).is_err() {
                send_keepalive();
            }
            if cancellation_token.is_cancelled() {
                return Ok(());
            }
        }
    }
    GitCommand::run_upload_pack(path)
}

/// Resolves `path` as `git upload-pack` does: `~/` is the home directory, and the `.git` suffix is optional.
fn find_repository(path: &Path) -> Option<Repo> {
    let expanded_path = path.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(path, home)| home.join(path));
    let path: PathBuf = expanded_path.unwrap_or_else(|| path.into());
    [path.clone(), path.with_added_extension("git")].into_iter().map(Repo::new).find(Repo::exists)
}
