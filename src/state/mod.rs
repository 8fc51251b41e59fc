//! Everything under `~/.confer`.
//!
//! ```text
//! keys/<role>                      shared with confer-cli
//! git-confer/bindings/<id>.json    the seats of one worktree or directory
//! git-confer/projects/<id>.json    the hubs that a project has joined
//! git-confer/projects/<id>.git     a project's own hub
//! git-confer/sessions/<id>/        one agent session (disposable)
//! git-confer/hubs/<name>-<hash>/   mirror.git, state.db and positions/ (durable); the rest is disposable
//! ```

mod binding;
mod confer_cli;
mod cursor;
mod db;
mod home;
pub(crate) mod index;
mod migrations;
mod observation;
mod outbox;
mod project;
mod search_index;
mod session;
mod signals;
mod store;

pub use binding::Place;
pub(crate) use binding::SeatName;
pub(crate) use cursor::{CursorFile, ListenerCursor};
pub use home::Home;
pub(crate) use home::read_key;
pub(crate) use index::{Index, IndexTransaction, MailItem, StoredMessage};
pub(crate) use observation::{Observation, ObservationFile};
pub(crate) use outbox::{IdempotencyKey, OutboxEntry, OutboxStatus};
pub(crate) use search_index::{MAX_RANKED_MATCHES, SearchIndex, encode_label};
pub(crate) use session::{LiveSession, Session};
pub(crate) use signals::Signals;
pub(crate) use store::{Alarm, SeatRecord, Store};

use std::fmt::Display;
use std::path::Path;

use crate::error::Code;

/// The format version of every durable file.
const FORMAT_VERSION: u32 = 1;

pub(crate) fn build_corruption_error(path: &Path, reason: impl Display) -> anyhow::Error {
    let failure = Code::CorruptState.with_message(format!("cannot read {}: {reason}", path.display()));
    let path_to_move = if path.extension().is_some_and(|extension| extension == "db") {
        crate::system::get_parent(path)
    } else {
        path
    };
    let hint = format!(
        "restore it from a backup, or move {} aside and run `git confer join <hub> --role <role>` again",
        path_to_move.display()
    );
    failure.with_hint(hint).into()
}

fn check_format_version(path: &Path, version: u32, latest: u32) -> crate::error::Result<()> {
    match version {
        0 => Err(build_corruption_error(path, "it is empty or corrupt")),
        _ if version <= latest => Ok(()),
        _ => {
            let failure = Code::CorruptState
                .with_message(format!("{} has format {version}, from a later release", path.display()));
            Err(failure.with_hint("upgrade git-confer").into())
        }
    }
}
