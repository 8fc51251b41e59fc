//! This user's verified copy of one hub: syncing, validating, publishing, the outbox and heartbeats.

mod accept;
mod alarms;
mod card;
mod confer_cli_import;
mod flush;
mod heartbeat;
mod lapse;
mod lock;
mod lookup;
mod mailbox;
mod open;
mod outbox;
mod publish;
mod schedule;
mod seat;
mod secrets;
mod sync;
mod transaction;
mod validation;

pub use card::CardEdit;
pub(crate) use card::build_name_taken_error;
pub(crate) use heartbeat::verify_heartbeat;
pub(crate) use lock::{LOCK_FILE, ReplicaLock};
pub(crate) use open::{open_replicas, select_replica};
pub(crate) use outbox::OutboxItem;
pub(crate) use schedule::{
    LAST_POLL_FILE, LONG_POLL_REFUSED_FILE, MAX_POLL_INTERVAL, MIN_FORGE_POLL_INTERVAL, MIN_POLL_INTERVAL, PollSchedule,
};
pub use seat::Seat;
pub(crate) use secrets::OWN_KEY_SECRET_KIND;
pub use sync::Staleness;
pub(crate) use sync::SyncPolicy;
pub(crate) use transaction::{Conflict, PublishOutcome, Transaction, push_history};
pub(crate) use validation::{
    apply_commits, build_forced_push_error, build_non_main_ref_error, list_new_commits, prefix_with_commit,
    refold_reordered_log, validate_commits, validate_push,
};

use std::cell::{Cell, RefCell};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::context::{Context, ResolvedHub};
use crate::error::{Code, Failure, Result};
use crate::fold::Role;
use crate::format::{Name, Oid, quote_shell_word};
use crate::git::{Address, MAIN_REF, Repo, Transport};
use crate::state::{Index, Signals, Store, read_key};
use crate::system::{self, TimestampFile};
use crate::trust::SigningKey;

pub(crate) const MIRROR_DIRECTORY: &str = "mirror.git";
const FILE_RETENTION: jiff::SignedDuration = jiff::SignedDuration::from_hours(90 * 24);

/// This user's verified copy of one hub, shared by every seat and clone on the machine.
pub struct Replica<'a> {
    pub(crate) context: &'a Context,
    pub(crate) address: Address,
    pub(crate) directory: PathBuf,
    pub(crate) store: Store,
    pub(crate) index: Index,
    /// Its `main` is the accepted tip.
    pub(crate) mirror: Repo,
    pub(crate) offline: bool,
    /// The error of the last sync, if it failed.
    pub(crate) outage: RefCell<Option<Failure>>,
    /// The error of the last sync's outbox flush, if it failed.
    pub(crate) flush_failure: RefCell<Option<Failure>>,
    /// The time at which the last sync was requested. Any fetch that started later satisfies it.
    pub(crate) sync_requested_at: Cell<Timestamp>,
    /// Set if the cached state is used without a fetch, to save a round trip to a remote hub.
    pub(crate) is_fetch_skipped: Cell<bool>,
    /// The roles that the selector resolved to.
    pub(crate) roles: Vec<Name>,
    /// The path from `Selector::signing_key`, which makes `join` unnecessary.
    pub(crate) explicit_key_file: Option<PathBuf>,
    /// The inode numbers of the directory and its two databases when they were opened.
    pub(crate) database_inodes: [Option<u64>; 3],
}

impl Replica<'_> {
    /// Qualifies the commands in `text` for this hub.
    pub(crate) fn qualify_advice(&self, text: &str) -> String {
        self.context.qualify_advice_for_hub(&self.to_resolved_hub(), text)
    }

    /// Makes this the hub that the context's next notices and errors refer to.
    pub(crate) fn select_for_advice(&self) -> &Self {
        self.context.advice_scope.set_resolved_hub(Some(self.to_resolved_hub()));
        self
    }

    /// Fails if this machine has moved the hub since it was opened.
    pub(crate) fn check_address(&self) -> Result<()> {
        let stored_address = self.store.load_hub_record()?.address;
        if stored_address == self.address { Ok(()) } else { Err(build_hub_moved_error(&stored_address)) }
    }

    /// Returns true if a database was deleted, replaced or moved, in which case the replica must be reopened.
    pub(crate) fn is_replaced(&self) -> bool {
        read_database_inodes(&self.directory) != self.database_inodes
    }

    pub(crate) fn read_key(&self, role: &Name, path: &Path) -> Result<SigningKey> {
        read_key(&self.context.home.locate_key(role, path.into()))
    }

    pub(crate) fn to_resolved_hub(&self) -> ResolvedHub {
        ResolvedHub { hub: self.address.clone(), roles: self.roles.clone() }
    }

    pub(crate) fn get_signals(&self) -> Signals {
        Signals::new(&self.directory)
    }

    /// The `Display` output of the address omits credentials.
    pub fn get_address(&self) -> &Address {
        &self.address
    }

    /// Returns the last verified tip.
    pub(crate) fn get_accepted_tip(&self) -> Result<Option<Oid>> {
        self.mirror.read_ref(MAIN_REF).map_err(|error| {
            match error
                .chain()
                .any(|cause| cause.downcast_ref::<std::io::Error>().is_some_and(|cause| cause.raw_os_error().is_some()))
            {
                true => error,
                false => Code::CorruptState
                    .with_message(format!("the mirror is damaged: {error:#}"))
                    .with_hint("run `git confer reconnect`")
                    .into(),
            }
        })
    }

    pub(crate) fn create_transport(&self) -> Transport<'_> {
        Transport::new(&self.address, &self.mirror, self.context.get_transport_context())
    }

    pub(crate) fn get_timestamp_file(&self, name: &str) -> TimestampFile {
        TimestampFile(self.directory.join(name))
    }

    pub(crate) fn require_role(&self, name: &Name) -> Result<Role> {
        self.index.find_role(name)?.ok_or_else(|| {
            let failure = Code::UnknownRole.with_message(format!("{name} is not a role on {}", self.address));
            failure.with_hint("`git confer who` lists the roles, and `git confer join --role <role>` adds one").into()
        })
    }

    /// Fails if the replica is offline or the last sync failed. Guards operations that are never queued.
    pub(crate) fn require_online(&self) -> Result<()> {
        if self.offline {
            let failure = Code::Unreachable
                .with_message("this operation requires a response from the hub, so it cannot be queued");
            return Err(failure.with_hint("run it without --offline").into());
        }
        self.outage.borrow().clone().map_or(Ok(()), |outage| Err(outage.into()))
    }

    /// Removes watcher cursors and damaged mirrors older than [`FILE_RETENTION`]. Losing a cursor only repeats
    /// notifications of unread mail.
    pub(crate) fn remove_expired_files(&self) -> Result<()> {
        for (directory, marker) in [(self.directory.join("positions"), ".watch-"), (self.directory.clone(), "damaged-")]
        {
            for entry in system::ignore_not_found(fs::read_dir(directory))?.into_iter().flatten().flatten() {
                let is_expired = || {
                    TimestampFile(entry.path()).read_time().is_some_and(|modified| {
                        self.context.get_current_time().duration_since(modified) > FILE_RETENTION
                    })
                };
                let has_marker =
                    entry.file_name().to_string_lossy().contains(marker) && entry.path().extension().is_some();
                if has_marker && is_expired() {
                    system::ignore_not_found(if entry.path().is_dir() {
                        fs::remove_dir_all(entry.path())
                    } else {
                        fs::remove_file(entry.path())
                    })?;
                }
            }
        }
        Ok(())
    }
}

impl<'a> Replica<'a> {
    /// Opens the stored state, creating it if it is missing. Does not fetch.
    pub(crate) fn load(context: &'a Context, address: &Address) -> Result<Self> {
        let directory = context.home.get_hub_directory(address);
        if !directory.exists() {
            Transport::check_local_hub(address)?;
            context.home.create_directories()?;
            system::create_directory_atomically(&directory, |directory| {
                Repo::new(directory.join(MIRROR_DIRECTORY)).init_bare()?;
                Store::create(directory, address)
            })?;
        }
        let (store, record) = Store::open(&directory)?;
        if record.address != *address {
            // Waits for the move to finish: once this lock is released, the bindings contain the new address.
            drop(context.place.lock_bindings(&context.deadline)?);
            return Err(build_hub_moved_error(&record.address));
        }
        let mirror = Repo::new(directory.join(MIRROR_DIRECTORY));
        if !mirror.exists() {
            let failure =
                Code::CorruptState.with_message(format!("the mirror {} is missing", mirror.as_path().display()));
            return Err(failure.with_hint("run `git confer reconnect`").into());
        }
        Ok(Self {
            context,
            address: address.clone(),
            index: Index::open(&directory, &context.deadline)?,
            database_inodes: read_database_inodes(&directory),
            directory,
            store,
            mirror,
            offline: false,
            outage: RefCell::new(None),
            flush_failure: RefCell::new(None),
            sync_requested_at: Cell::new(Timestamp::now()),
            is_fetch_skipped: Cell::new(false),
            roles: Vec::new(),
            explicit_key_file: None,
        })
    }
}

fn read_database_inodes(directory: &Path) -> [Option<u64>; 3] {
    [directory.into(), directory.join("state.db"), directory.join("index.db")]
        .map(|path| Some(path.symlink_metadata().ok()?.ino()))
}

fn build_hub_moved_error(new_address: &Address) -> anyhow::Error {
    let failure = Code::HubMoved.with_message(format!("this machine has moved the hub to {new_address}"));
    failure
        .with_hint(format!(
            "use that address; if a worktree still has the old one, run `git confer hub move {}` in it",
            quote_shell_word(new_address)
        ))
        .into()
}
