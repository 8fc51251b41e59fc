//! The connection wrapper and column conversions shared by the SQLite databases.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rusqlite::config::DbConfig;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{
    Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Row, Statement, ToSql, Transaction,
    TransactionBehavior,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Code, Result};
use crate::format::{MessageId, Name, Oid, Untrusted};
use crate::system::{self, Deadline, FileLock};

/// The first connection to a database reads its whole write-ahead log, so the log is truncated above this size.
const MAX_WAL_BYTES: u64 = 256 << 10;

pub struct Db {
    pub connection: Connection,
    pub path: PathBuf,
    /// If true, a corrupt file is deleted and rebuilt, and needs no manual recovery.
    is_disposable: bool,
}

impl Db {
    /// Never creates the file: a missing database must not read as an empty one.
    pub(crate) fn open(path: &Path) -> rusqlite::Result<Self> {
        let mut connection =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_handler(Some(|attempt_count| {
            std::thread::sleep(Duration::from_micros(fastrand::u64(200..1800)));
            attempt_count < 30_000
        }))?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Self { connection, path: path.into(), is_disposable: false })
    }

    /// Creates a database without a journal or syncs, so `path` must not be visible to other processes yet.
    pub(crate) fn create(path: &Path, schema: &str, version: u32) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.execute_batch(&format!(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; BEGIN; {schema} PRAGMA user_version = {version}; COMMIT;"
        ))?;
        Ok(Self { connection, path: path.into(), is_disposable: false })
    }

    /// Opens a database that can be rebuilt. It is recreated empty if it is missing, has another `version`, or is too
    /// corrupt to execute `probe_sql`.
    pub(crate) fn open_disposable(
        path: &Path,
        schema: &str,
        version: u32,
        probe_sql: &str,
        deadline: &Deadline,
    ) -> Result<Self> {
        // Other errors, such as file descriptor exhaustion, do not indicate corruption and are propagated.
        let open_if_usable = || {
            if !path.try_exists()? {
                return Ok(None);
            }
            let db = Self { is_disposable: true, ..Self::open(path)? };
            // A checkpoint on every close would add two syncs to each command.
            db.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
            let is_current = || {
                Ok(db.get_version()? == version && db.connection.prepare_cached(probe_sql)?.exists([]).map(|_| true)?)
            };
            match is_current() {
                Ok(is_current) => Ok(is_current.then_some(db)),
                Err(error) if is_corruption(&error) => Ok(None),
                Err(error) => Err(db.convert_error(error)),
            }
        };
        // Another process may be replacing the file, so a failure is conclusive only while the lock is held.
        if let Ok(Some(db)) = open_if_usable() {
            return Ok(db);
        }
        let _lock = FileLock::acquire(&path.with_extension("lock"), deadline)?;
        if let Some(db) = open_if_usable()? {
            return Ok(db);
        }
        Self::delete_files(path)?;
        let temporary_path = path.with_extension("db-new");
        Self::create(&temporary_path, schema, version)?.connection.execute_batch("PRAGMA journal_mode = WAL")?;
        fs::rename(temporary_path, path)?;
        open_if_usable()?.ok_or_else(|| anyhow::anyhow!("cannot open the newly created database {}", path.display()))
    }

    pub(crate) fn delete_files(path: &Path) -> Result<()> {
        for extension in ["db", "db-wal", "db-shm", "db-new", "db-new-wal", "db-new-shm"] {
            system::ignore_not_found(fs::remove_file(path.with_extension(extension)))?;
        }
        Ok(())
    }

    pub(crate) fn truncate_wal_if_large(&self) -> Result<()> {
        if fs::metadata(self.path.with_extension("db-wal")).is_ok_and(|wal| wal.len() > MAX_WAL_BYTES) {
            self.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        }
        Ok(())
    }

    pub(crate) fn get_version(&self) -> rusqlite::Result<u32> {
        self.connection.query_row("PRAGMA user_version", [], |row| row.get(0))
    }

    /// Adds the database's path and a recovery hint to `error`. Deletes a disposable database that is corrupt.
    pub(crate) fn convert_error(&self, error: rusqlite::Error) -> anyhow::Error {
        let is_invalid_data =
            matches!(error, rusqlite::Error::FromSqlConversionFailure(..) | rusqlite::Error::InvalidColumnType(..));
        let kind = match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => None,
            Some(ErrorCode::DiskFull) => Some(io::ErrorKind::StorageFull),
            Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => Some(io::ErrorKind::ReadOnlyFilesystem),
            _ => (!is_invalid_data).then_some(io::ErrorKind::Other),
        };
        match kind {
            Some(kind) => {
                anyhow::Error::new(io::Error::new(kind, error)).context(format!("cannot use {}", self.path.display()))
            }
            None if self.is_disposable && Self::delete_files(&self.path).is_ok() => {
                let failure = Code::DamagedIndex
                    .with_message(format!("{} was corrupt, and has been deleted: {error}", self.path.display()));
                failure.with_hint("run this again: the next command rebuilds it").into()
            }
            None => super::build_corruption_error(&self.path, error),
        }
    }

    fn with_statement<T>(&self, sql: &str, operation: impl FnOnce(&mut Statement) -> rusqlite::Result<T>) -> Result<T> {
        self.connection
            .prepare_cached(sql)
            .and_then(|mut statement| operation(&mut statement))
            .map_err(|error| self.convert_error(error))
    }

    pub(crate) fn execute_batch(&self, sql: &str) -> Result<()> {
        self.connection.execute_batch(sql).map_err(|error| self.convert_error(error))
    }

    pub(crate) fn begin_transaction(&self, behavior: TransactionBehavior) -> Result<Transaction<'_>> {
        Transaction::new_unchecked(&self.connection, behavior).map_err(|error| self.convert_error(error))
    }

    pub(crate) fn commit(&self, transaction: Transaction) -> Result<()> {
        transaction.commit().map_err(|error| self.convert_error(error))
    }

    /// Returns the number of rows changed.
    pub(crate) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.with_statement(sql, |statement| statement.execute(params))
    }

    pub(crate) fn query_row<T>(
        &self,
        sql: &str,
        params: impl Params,
        map_row: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        self.with_statement(sql, |statement| statement.query_row(params, map_row).optional())
    }

    pub(crate) fn query_rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        map_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.with_statement(sql, |statement| statement.query_map(params, map_row)?.collect())
    }

    /// Reads rows until `visit` returns `Some`, and returns that value.
    pub(crate) fn find_map_rows<R, T>(
        &self,
        sql: &str,
        params: impl Params,
        map_row: impl FnMut(&Row) -> rusqlite::Result<R>,
        mut visit: impl FnMut(R) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let scan_rows = |statement: &mut Statement| {
            let mut results = statement.query_map(params, map_row)?.map(|row| row.map(|row| visit(row).transpose()));
            results.find_map(Result::transpose).transpose()
        };
        self.with_statement(sql, scan_rows)?.transpose()
    }

    pub(crate) fn query_value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        self.query_row(sql, params, |row| row.get(0))
    }

    pub(crate) fn has_rows(&self, sql: &str, params: impl Params) -> Result<bool> {
        self.with_statement(sql, |statement| statement.exists(params))
    }
}

/// `Unknown` is SQLite's code for a statement that does not match the schema.
fn is_corruption(error: &rusqlite::Error) -> bool {
    matches!(
        error.sqlite_error_code(),
        None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
    )
}

/// A value stored in one column as JSON.
pub(crate) struct Json<T>(pub T);

/// Deserialises the first column of `row`.
pub(crate) fn read_json_column<T: DeserializeOwned>(row: &Row) -> rusqlite::Result<T> {
    row.get(0).map(|Json(value)| value)
}

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.to_sql(slot)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}

impl ToSql for Oid {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(slot)
    }
}

impl FromSql for Oid {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        FromSql::column_result(value).map(Self)
    }
}

macro_rules! impl_sql_as_text {
    ($($type:ty: $accessor:ident),*) => {$(
        impl ToSql for $type {
            fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
                self.$accessor().to_sql(slot)
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef) -> FromSqlResult<Self> {
                String::column_result(value)?.try_into().map_err(FromSqlError::other)
            }
        }
    )*};
}
impl_sql_as_text!(Name: as_str, MessageId: as_str, Untrusted: raw);
