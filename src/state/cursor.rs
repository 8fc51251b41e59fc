//! Each listener's notification cursor. A notification never marks mail as read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Home;
use crate::error::Result;
use crate::format::{Name, Oid};
use crate::system;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListenerCursor {
    /// The last commit whose mail was reported. If `None`, all unread mail is reported.
    pub commit: Option<Oid>,
    /// The message to resume from, if the output limit was reached within the mail that follows `commit`.
    pub first_omitted: Option<crate::fold::Seq>,
    /// The conditions that were reported and still hold, such as a request being ready.
    #[serde(rename = "told")]
    pub notified_conditions: BTreeSet<String>,
}

/// One file per listener, so that listeners that wake concurrently do not contend for a database lock.
#[derive(Clone)]
pub(crate) struct CursorFile(PathBuf);

impl CursorFile {
    pub(crate) fn new(hub_directory: &Path, role: &Name, listener: &str) -> Self {
        Self(hub_directory.join("positions").join(format!("{role}.{listener}.json")))
    }

    pub(crate) fn from_path(path: PathBuf) -> Self {
        Self(path)
    }

    /// Returns the default if the file is unreadable: that repeats notifications, whereas an error would block them.
    pub(crate) fn load(&self) -> ListenerCursor {
        Home::load_state_file(&self.0).ok().flatten().unwrap_or_default()
    }

    pub(crate) fn save(&self, cursor: &ListenerCursor) -> Result<()> {
        std::fs::create_dir_all(system::get_parent(&self.0))?;
        Home::save_state_file(&self.0, cursor)
    }
}
