//! `state.db`: this user's durable state for one hub, which cannot be rebuilt from the log.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Row, TransactionBehavior, params};
use serde::{Deserialize, Serialize};

use super::build_corruption_error;
use super::db::{Db, Json, read_json_column};
use super::migrations::{MIGRATIONS, apply_migrations, is_current};
use crate::error::Result;
use crate::fold::Finding;
use crate::format::{Heartbeat, Layout, Name, Oid};
use crate::git::Address;
use crate::git::heartbeat::HeartbeatObjects;
use crate::system;
use crate::trust::{Pin, PublicKey, Tier, WakePolicy};

const FILE: &str = "state.db";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct HubRecord {
    pub address: Address,
    /// The root commit, pinned at the first sync.
    pub id: Option<Oid>,
    pub layout: Layout,
    pub tier: Tier,
    #[serde(rename = "wake", default)]
    pub wake_policy: WakePolicy,
    /// Whether the hub lacked the accepted history at the last sync.
    #[serde(rename = "rewritten")]
    pub is_rewritten: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SeatRecord {
    #[serde(with = "crate::format::path")]
    pub key_file: PathBuf,
    /// The commit up to which all mail has been processed, so that the inbox never scans the whole history.
    #[serde(rename = "floor")]
    pub read_cursor: Option<Oid>,
}

#[derive(Debug, Clone)]
pub struct Alarm {
    pub id: String,
    pub finding: Finding,
    pub raised_at: Timestamp,
    pub is_acknowledged: bool,
}

impl Alarm {
    pub(crate) fn get_short_id(&self) -> &str {
        &self.id[self.id.len().saturating_sub(6)..]
    }
}

pub(crate) struct Store {
    pub(super) db: Db,
}

impl Store {
    pub(crate) fn create(hub_directory: &Path, address: &Address) -> Result<()> {
        let hub = HubRecord {
            address: address.clone(),
            id: None,
            layout: Layout::Flat,
            tier: Tier::Foreign,
            wake_policy: WakePolicy::SameRepo,
            is_rewritten: false,
        };
        let db = Db::create(&hub_directory.join(FILE), "", 0)?;
        apply_migrations(&db, MIGRATIONS)?;
        db.execute("INSERT INTO hub VALUES(?)", [Json(hub)])?;
        system::sync_path(&hub_directory.join(FILE))
    }

    /// A rollback journal keeps the whole store in one file, so that a backup or a partial copy cannot
    /// silently lack the latest transactions.
    pub(crate) fn open(hub_directory: &Path) -> Result<(Self, HubRecord)> {
        let path = hub_directory.join(FILE);
        // A file that exists but cannot be opened, such as on file descriptor exhaustion, is not corrupt.
        let db = Db::open(&path).map_err(|error| match path.is_file() {
            true => anyhow::Error::new(error).context(format!("cannot open {}", path.display())),
            false => build_corruption_error(&path, error),
        })?;
        let store = Self { db };
        // One transaction, since each costs every command a lock and a journal check.
        let read_if_current = || is_current(&store.db, MIGRATIONS)?.then(|| store.load_hub_record()).transpose();
        let hub = match store.with_read_transaction(read_if_current)? {
            Some(hub) => hub,
            None => apply_migrations(&store.db, MIGRATIONS).and_then(|()| store.load_hub_record())?,
        };
        Ok((store, hub))
    }

    /// Runs `change` in an atomic, durable transaction, or in the enclosing one if there is one.
    pub(crate) fn with_write_transaction<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        self.with_durable_transaction(TransactionBehavior::Immediate, change)
    }

    /// Like [`Store::with_write_transaction`], but blocks readers from the start of `change` until it is committed.
    pub(crate) fn with_exclusive_transaction<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        self.with_durable_transaction(TransactionBehavior::Exclusive, change)
    }

    fn with_durable_transaction<T>(
        &self,
        behavior: TransactionBehavior,
        change: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if !self.db.connection.is_autocommit() {
            return change();
        }
        // On macOS a plain `fsync` does not flush the drive's cache.
        self.db.execute_batch("PRAGMA journal_mode = PERSIST; PRAGMA fullfsync = ON")?;
        let apply_change = || change().inspect(|_| system::trigger_fail_point("store-changed"));
        self.run_transaction(behavior, apply_change).inspect(|_| system::trigger_fail_point("store-committed"))
    }

    /// Acquires the database's lock once for all of `reads`.
    pub(crate) fn with_read_transaction<T>(&self, reads: impl FnOnce() -> Result<T>) -> Result<T> {
        if self.db.connection.is_autocommit() {
            self.run_transaction(TransactionBehavior::Deferred, reads)
        } else {
            reads()
        }
    }

    fn run_transaction<T>(&self, behavior: TransactionBehavior, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.db.begin_transaction(behavior)?;
        let result = operation()?;
        self.db.commit(transaction)?;
        Ok(result)
    }

    pub(super) fn execute_write(&self, sql: &str, params: impl rusqlite::Params) -> Result<bool> {
        self.with_write_transaction(|| Ok(self.db.execute(sql, params)? > 0))
    }

    pub(crate) fn load_hub_record(&self) -> Result<HubRecord> {
        self.db
            .query_row("SELECT record FROM hub", [], read_json_column)?
            .ok_or_else(|| build_corruption_error(&self.db.path, "its `hub` table is empty"))
    }

    pub(crate) fn update_hub_record(&self, edit: impl FnOnce(&mut HubRecord)) -> Result<()> {
        self.with_write_transaction(|| {
            let mut hub = self.load_hub_record()?;
            edit(&mut hub);
            self.execute_write("UPDATE hub SET record = ?1 WHERE record != ?1", [Json(hub)]).map(drop)
        })
    }

    pub(crate) fn list_pins(&self) -> Result<BTreeMap<Name, Pin>> {
        let read_pin =
            |row: &Row| Ok((row.get(0)?, Pin { key: row.get::<_, Json<_>>(1)?.0, is_confirmed: row.get(2)? }));
        Ok(self.db.query_rows("SELECT role, key, confirmed FROM pins", [], read_pin)?.into_iter().collect())
    }

    pub(crate) fn get_pin(&self, role: &Name) -> Result<Option<Pin>> {
        self.db.query_row("SELECT key, confirmed FROM pins WHERE role = ?", [role], |row| {
            Ok(Pin { key: read_json_column(row)?, is_confirmed: row.get(1)? })
        })
    }

    /// Inserts a pin for `role`, or confirms the existing one if its key is `key`. A pinned key is never replaced.
    pub(crate) fn pin_key(&self, role: &Name, key: PublicKey, is_confirmed: bool) -> Result<()> {
        let sql = "INSERT INTO pins VALUES(?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET confirmed = 1 WHERE key = ?2 AND ?3 AND NOT confirmed";
        self.execute_write(sql, params![role, Json(key), is_confirmed]).map(drop)
    }

    pub(crate) fn raise_alarm(&self, finding: &Finding, now: Timestamp) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO alarms(id, finding, raised) VALUES(?, ?, ?)";
        self.execute_write(sql, params![finding.compute_id(), Json(finding), Json(now)]).map(drop)
    }

    /// For a `finding` that can recur with the same id. It is stored as announced, because the caller reports it.
    pub(crate) fn reraise_alarm(&self, finding: &Finding, now: Timestamp) -> Result<()> {
        self.execute_write(
            "REPLACE INTO alarms VALUES(?, ?, ?, 1, 0)",
            params![finding.compute_id(), Json(finding), Json(now)],
        )
        .map(drop)
    }

    pub(crate) fn list_alarms(&self) -> Result<Vec<Alarm>> {
        self.select_alarms("1")
    }

    /// Returns the serious alarms that are not acknowledged.
    pub(crate) fn list_open_alarms(&self) -> Result<Vec<Alarm>> {
        let mut alarms = self.select_alarms("NOT acknowledged")?;
        alarms.retain(|alarm| alarm.finding.kind.is_serious());
        Ok(alarms)
    }

    fn select_alarms(&self, condition: &str) -> Result<Vec<Alarm>> {
        let sql = format!("SELECT id, finding, raised, acknowledged FROM alarms WHERE {condition} ORDER BY rowid");
        self.db.query_rows(&sql, [], |row| {
            let (Json(finding), Json(raised)) = (row.get(1)?, row.get(2)?);
            Ok(Alarm { id: row.get(0)?, finding, raised_at: raised, is_acknowledged: row.get(3)? })
        })
    }

    /// Returns the alarms that no command has announced yet. Each is returned once.
    pub(crate) fn take_unannounced_findings(&self) -> Result<Vec<Finding>> {
        if !self.db.has_rows("SELECT 1 FROM alarms WHERE NOT announced", [])? {
            return Ok(Vec::new());
        }
        self.with_write_transaction(|| {
            self.db.query_rows(
                "UPDATE alarms SET announced = 1 WHERE NOT announced RETURNING finding",
                [],
                read_json_column,
            )
        })
    }

    pub(crate) fn acknowledge_alarm(&self, id: &str) -> Result<()> {
        self.execute_write("UPDATE alarms SET acknowledged = 1, announced = 1 WHERE id = ?", [id]).map(drop)
    }

    pub(crate) fn list_seats(&self) -> Result<BTreeMap<Name, SeatRecord>> {
        let read_seat = |row: &Row| Ok((row.get(1)?, read_json_column(row)?));
        Ok(self.db.query_rows("SELECT record, role FROM seats", [], read_seat)?.into_iter().collect())
    }

    pub(crate) fn has_seats(&self) -> Result<bool> {
        self.db.has_rows("SELECT 1 FROM seats", [])
    }

    pub(crate) fn get_seat(&self, role: &Name) -> Result<Option<SeatRecord>> {
        self.db.query_row("SELECT record FROM seats WHERE role = ?", [role], read_json_column)
    }

    pub(crate) fn save_seat(&self, role: &Name, seat: &SeatRecord) -> Result<()> {
        self.execute_write("REPLACE INTO seats VALUES(?, ?)", params![role, Json(seat)]).map(drop)
    }

    pub(crate) fn remove_seat(&self, role: &Name) -> Result<()> {
        self.execute_write("DELETE FROM seats WHERE role = ?", [role]).map(drop)
    }

    /// A read mark is keyed by `blob` and `is_signed`, so reading a forgery cannot mark a genuine message as read.
    pub(crate) fn is_marked_read(&self, role: &Name, blob: Oid, is_signed: bool) -> Result<bool> {
        self.db
            .has_rows("SELECT 1 FROM marks WHERE role = ? AND blob = ? AND signed = ?", params![role, blob, is_signed])
    }

    pub(crate) fn mark_read(&self, role: &Name, blob: Oid, is_signed: bool) -> Result<()> {
        self.execute_write("INSERT OR IGNORE INTO marks VALUES(?, ?, ?)", params![role, blob, is_signed]).map(drop)
    }

    /// Returns the newest verified heartbeat and its commit, for `role_filter` or, if that is `None`, for every role.
    pub(crate) fn list_heartbeats(&self, role_filter: Option<&Name>) -> Result<BTreeMap<Name, (Oid, Heartbeat)>> {
        let read_heartbeat = |row: &Row| Ok((row.get(2)?, (row.get(1)?, read_json_column(row)?)));
        Ok(self
            .db
            .query_rows(
                "SELECT heartbeat, id, role FROM beats WHERE ?1 IS NULL OR role = ?1",
                [role_filter],
                read_heartbeat,
            )?
            .into_iter()
            .collect())
    }

    pub(crate) fn get_heartbeat(&self, role: &Name) -> Result<Option<Heartbeat>> {
        self.db.query_row("SELECT heartbeat FROM beats WHERE role = ?", [role], read_json_column)
    }

    pub(crate) fn list_heartbeat_objects(&self) -> Result<Vec<(Name, HeartbeatObjects)>> {
        self.db.query_rows("SELECT objects, role FROM beats ORDER BY role", [], |row| {
            Ok((row.get(1)?, read_json_column(row)?))
        })
    }

    /// Stores `heartbeat` unless a newer one is already stored for its role.
    pub(crate) fn save_heartbeat(&self, heartbeat: &Heartbeat, objects: &HeartbeatObjects) -> Result<()> {
        self.with_write_transaction(|| {
            if self.get_heartbeat(&heartbeat.role)?.is_none_or(|stored| stored.last_seen <= heartbeat.last_seen) {
                let row = params![heartbeat.role, objects.id, Json(heartbeat), Json(objects)];
                self.db.execute("REPLACE INTO beats VALUES(?, ?, ?, ?)", row)?;
            }
            Ok(())
        })
    }
}
