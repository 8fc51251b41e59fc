//! Agent sessions on this machine. Each has a disposable directory under `sessions/`:
//!
//! ```text
//! client-<pid>            locked for as long as the session, in the client process <pid>, is alive
//! claim-<role>-<id>       the session made the latest claim by <role> on the request <id>
//! <hub>.<role>.attended   a person attends the session, so one-shot runs on that seat get no notifications
//! <hub>.<role>.<name>     notification cursors and their locks
//! ```

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::Home;
use crate::error::Result;
use crate::format::{MessageId, Name};
use crate::git::Address;
use crate::system::{self, ProcessInfo, ProcessLock, TimestampFile};

const CLIENT_PREFIX: &str = "client-";
const SERVER_PREFIX: &str = "mcp-";
/// How long the cursors of a session that exited without its end hook are kept, for when it is resumed.
const RETENTION_PERIOD: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, PartialEq)]
pub struct Session {
    directory: PathBuf,
}

/// A session whose process is running.
pub(crate) struct LiveSession {
    session: Session,
    pub client_pid: u32,
}

impl Session {
    /// `id` is the client's own identifier, which may be any text.
    pub(crate) fn for_client_id(home: &Home, id: &str) -> Self {
        Self { directory: home.get_state_path("sessions").join(hex::encode(&Sha256::digest(id)[..12])) }
    }

    /// An MCP server receives no session id, but lives exactly as long as its session.
    pub(crate) fn for_mcp_server(home: &Home) -> Self {
        Self { directory: home.get_state_path("sessions").join(format!("{SERVER_PREFIX}{}", std::process::id())) }
    }

    pub(crate) fn is_mcp_server(&self) -> bool {
        self.directory.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(SERVER_PREFIX.as_bytes()))
    }

    pub(crate) fn get_directory(&self) -> &Path {
        &self.directory
    }

    pub(crate) fn create_directory(&self, home: &Home) -> Result<()> {
        if !self.directory.exists() {
            home.create_directories()?;
            fs::create_dir_all(&self.directory)?;
        }
        Ok(())
    }

    pub(crate) fn remove_directory(&self) -> Result<()> {
        Ok(system::ignore_not_found(fs::remove_dir_all(&self.directory)).map(drop)?)
    }

    /// Marks the session as alive until the result is dropped. Returns `None` if it is marked already.
    pub(crate) fn register(&self, client_pid: u32) -> Result<Option<ProcessLock>> {
        ProcessLock::try_acquire_exclusive(&self.directory.join(format!("{CLIENT_PREFIX}{client_pid}")))
    }

    /// Returns `None` unless the session is alive.
    pub(crate) fn get_client_pid(&self) -> Option<u32> {
        fs::read_dir(&self.directory).ok()?.flatten().find_map(|entry| {
            let pid = entry.file_name().to_str()?.strip_prefix(CLIENT_PREFIX)?.parse().ok()?;
            ProcessLock::find_holder(&entry.path()).ok()?.map(|_| pid)
        })
    }

    /// The path of this session's file `name` for one seat.
    pub(crate) fn get_seat_path(&self, hub: &Address, role: &Name, name: &str) -> PathBuf {
        self.directory.join(format!("{}.{role}.{name}", hub.get_directory_name()))
    }

    fn get_claim_path(&self, role: &Name, request: &MessageId) -> PathBuf {
        self.directory.join(format!("claim-{role}-{request}"))
    }
}

impl LiveSession {
    /// A client's hooks and its MCP server register one session twice. One client process may also host several.
    pub(crate) fn is_same_session(&self, other: &Self) -> bool {
        self.client_pid == other.client_pid
            && (self.session == other.session || self.session.is_mcp_server() != other.session.is_mcp_server())
    }

    pub(crate) fn has_claim(&self, role: &Name, request: &MessageId) -> bool {
        self.session.get_claim_path(role, request).exists()
    }

    pub(crate) fn set_claim(&self, role: &Name, request: &MessageId, is_claimed: bool) -> Result<()> {
        let path = self.session.get_claim_path(role, request);
        Ok(system::ignore_not_found(if is_claimed { fs::write(path, "") } else { fs::remove_file(path) }).map(drop)?)
    }

    /// Finds the session that this process runs in: `hint` if that is its own MCP server, and otherwise one whose
    /// client is the nearest ancestor, preferring `hint`.
    pub(crate) fn find_current<'a>(sessions: &'a [Self], hint: Option<&Session>) -> Option<&'a Self> {
        let is_hinted = |live_session: &Self| Some(&live_session.session) == hint;
        if sessions.is_empty() || hint.is_some_and(Session::is_mcp_server) {
            return sessions.iter().find(|live_session| is_hinted(live_session));
        }
        ProcessInfo::list_ancestors().find_map(|ancestor| {
            let client_sessions = sessions.iter().filter(|live_session| live_session.client_pid == ancestor.pid);
            client_sessions.max_by_key(|live_session| (is_hinted(live_session), !live_session.session.is_mcp_server()))
        })
    }
}

impl Home {
    fn list_sessions(&self) -> Result<impl Iterator<Item = Session>> {
        Ok(self.list_entries("sessions", |_| true)?.into_iter().map(|directory| Session { directory }))
    }

    pub(crate) fn list_live_sessions(&self) -> Result<Vec<LiveSession>> {
        let sessions = self.list_sessions()?;
        Ok(sessions
            .filter_map(|session| Some(LiveSession { client_pid: session.get_client_pid()?, session }))
            .collect())
    }

    pub(crate) fn remove_expired_sessions(&self) -> Result<()> {
        let is_expired = |session: &Session| {
            TimestampFile(session.directory.clone()).get_age().is_some_and(|age| age > RETENTION_PERIOD)
                && session.get_client_pid().is_none()
        };
        self.list_sessions()?.filter(is_expired).try_for_each(|session| session.remove_directory())
    }
}
