use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CLIENT, Name, Oid, ParseError, Untrusted};

/// The one file of the commit at `refs/presence/<role>`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    pub role: Name,
    pub host: Option<Untrusted>,
    pub last_seen: Timestamp,
    /// The last commit up to which the role has no unread mail.
    pub cursor: Option<Oid>,
    /// A confer-cli watcher's fetch interval. confer-cli considers a role up for `24 * poll_secs`.
    #[serde(default)]
    pub poll_secs: u64,
    /// Seconds between heartbeats.
    pub interval_secs: Option<u64>,
    /// The hub's id, so that a heartbeat cannot be replayed on another hub. confer-cli omits it.
    pub hub: Option<Oid>,
    pub client: Option<Untrusted>,
    /// confer-cli's version. Never written here, because confer-cli would interpret it as a confer-cli version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<Untrusted>,
}

impl Heartbeat {
    pub const FILE: &str = "presence.json";
    pub const MAX_BYTES: usize = 4096;

    /// `None` unless git-confer wrote the heartbeat.
    pub fn parse_client_version(&self) -> Option<semver::Version> {
        self.client.as_ref()?.raw().strip_prefix(CLIENT)?.parse().ok()
    }

    /// Returns `None` for a confer-cli heartbeat, whose `cursor` also advances past unread messages.
    pub fn get_read_cursor(&self) -> Option<Oid> {
        self.hub.and(self.cursor)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        serde_json::from_slice(bytes).map_err(ParseError::new)
    }
}
