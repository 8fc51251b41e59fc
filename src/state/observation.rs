//! The activity that this machine has observed of each role that holds a claim. Losing it only delays lease expiry.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::fold::Seq;
use crate::format::{MessageId, Name, Oid};
use crate::system::{self, ClockReading};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Observation {
    /// The role's latest valid heartbeats, regardless of their timestamps.
    pub heartbeats: Vec<Oid>,
    /// Its last signed commit.
    pub last_event: Option<Seq>,
    /// When it last ran a command on this machine.
    pub last_activity: Option<Timestamp>,
    /// When a change to any of the fields above was last observed.
    pub changed_at: ClockReading,
    /// The timestamp of its latest heartbeat, by its own clock.
    pub heartbeat_timestamp: Option<Timestamp>,
    pub heartbeat_interval_secs: Option<u64>,
    /// When each of its current claims was first observed.
    pub claims: BTreeMap<MessageId, ClockReading>,
}

pub(crate) struct ObservationFile(PathBuf);

impl ObservationFile {
    pub(crate) fn new(hub_directory: &Path, role: &Name) -> Self {
        Self(hub_directory.join(format!("observed-{role}")))
    }

    pub(crate) fn load(&self) -> Option<Observation> {
        system::load_disposable(&self.0)
    }

    pub(crate) fn save(&self, observation: &Observation) {
        system::save_disposable(&self.0, observation);
    }
}
