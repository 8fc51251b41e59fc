//! The schema of `state.db`, as a list of migrations. SQLite's `user_version` counts those that have been applied.
//!
//! Never edit a released migration: append another.

use std::collections::HashSet;

use rusqlite::TransactionBehavior;
use schemerz::{Adapter, Migrator};

use super::db::Db;
use crate::error::Result;

pub(crate) const MIGRATIONS: &[&str] = &["
    CREATE TABLE hub(record TEXT NOT NULL);
    CREATE TABLE pins(role TEXT PRIMARY KEY, key TEXT NOT NULL, confirmed INT NOT NULL) WITHOUT ROWID;
    CREATE TABLE alarms(id TEXT UNIQUE NOT NULL, finding TEXT NOT NULL, raised TEXT NOT NULL,
        announced INT NOT NULL DEFAULT 0, acknowledged INT NOT NULL DEFAULT 0);
    CREATE INDEX unannounced ON alarms(announced) WHERE NOT announced;
    CREATE TABLE seats(role TEXT PRIMARY KEY, record TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE marks(role TEXT, blob BLOB, signed INT, PRIMARY KEY(role, blob, signed)) WITHOUT ROWID;
    CREATE TABLE beats(role TEXT PRIMARY KEY, id BLOB NOT NULL, heartbeat TEXT NOT NULL, objects TEXT NOT NULL);
    CREATE TABLE sent(id TEXT PRIMARY KEY, blob BLOB NOT NULL, project TEXT) WITHOUT ROWID;
    CREATE TABLE outbox(id TEXT UNIQUE NOT NULL, role TEXT NOT NULL, entry TEXT NOT NULL, progress TEXT NOT NULL);
    CREATE TABLE repeats(role TEXT, key TEXT, id TEXT NOT NULL, until INT, PRIMARY KEY(role, key)) WITHOUT ROWID;
"];

pub struct Migration {
    version: u32,
    sql: &'static str,
}

impl schemerz::Migration<u32> for Migration {
    fn id(&self) -> u32 {
        self.version
    }

    fn dependencies(&self) -> HashSet<u32> {
        (1..self.version).collect()
    }

    fn description(&self) -> &'static str {
        "state.db"
    }
}

impl Adapter<u32> for &Db {
    type MigrationType = Migration;
    type Error = rusqlite::Error;

    fn applied_migrations(&mut self) -> rusqlite::Result<HashSet<u32>> {
        Ok((1..=self.get_version()?).collect())
    }

    fn apply_migration(&mut self, Migration { version, sql }: &Migration) -> rusqlite::Result<()> {
        self.connection.execute_batch(&format!("{sql}; PRAGMA user_version = {version};"))
    }

    /// Migrations only go forward.
    fn revert_migration(&mut self, _: &Migration) -> rusqlite::Result<()> {
        Err(rusqlite::Error::InvalidQuery)
    }
}

/// Whether `db` has all of `migrations`. Fails if it is empty or from a later release.
pub(crate) fn is_current(db: &Db, migrations: &[&'static str]) -> Result<bool> {
    let (version, latest) = (db.get_version().map_err(|error| db.convert_error(error))?, migrations.len() as u32);
    super::check_format_version(&db.path, version, latest)?;
    Ok(version == latest)
}

/// Applies those of `migrations` that `db` lacks, all or none.
pub(crate) fn apply_migrations(db: &Db, migrations: &[&'static str]) -> Result<()> {
    let (transaction, mut migrator) = (db.begin_transaction(TransactionBehavior::Immediate)?, Migrator::new(db));
    migrator.register_multiple(migrations.iter().zip(1..).map(|(sql, version)| Migration { version, sql }))?;
    migrator
        .up(None)
        .map_err(|error| anyhow::Error::new(error).context(format!("cannot migrate {}", db.path.display())))?;
    db.commit(transaction)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_migration_keeps_the_released_data_and_a_failed_one_changes_nothing() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("state.db");
        let fixture = "/tests/fixtures/format-1/confer/git-confer/hubs/fixture-c2d9bd29003f088bcd27/state.db";
        std::fs::copy(env!("CARGO_MANIFEST_DIR").to_owned() + fixture, &path).unwrap();
        let db = Db::open(&path).unwrap();
        let append = |sql: &[&'static str]| [MIGRATIONS, sql].concat();
        let add_column = "ALTER TABLE pins ADD COLUMN note TEXT";

        assert!(is_current(&db, MIGRATIONS).unwrap() && !is_current(&db, &append(&[add_column])).unwrap());
        assert!(apply_migrations(&db, &append(&[add_column, "INVALID"])).is_err());
        assert_eq!(db.get_version().unwrap(), 1);
        apply_migrations(&db, &append(&[add_column])).unwrap();
        assert_eq!(db.query_value("SELECT count(*) FROM pins WHERE note IS NULL", []).unwrap(), Some(3));
        assert!(is_current(&db, MIGRATIONS).unwrap_err().to_string().contains("later release"));
    }
}
