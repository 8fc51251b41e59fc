//! `catalog.db`: the full-text index, code references and hourly message counts. Disposable, and updated
//! only by the commands that read it, so that it adds no latency to the others.

use std::ops::Range;
use std::path::Path;

use rusqlite::{TransactionBehavior, params};

use super::db::{Db, Json, read_json_column};
use super::index::VERSION;
use super::{Index, StoredMessage};
use crate::error::Result;
use crate::fold::Seq;
use crate::format::{CodeRef, Oid, tokenize_words};
use crate::system::Deadline;

const FILE: &str = "catalog.db";
const SCHEMA: &str = "
    CREATE TABLE progress(commit_id BLOB, seq_after INT, last INT);
    INSERT INTO progress VALUES(NULL, 0, 0);
    CREATE VIRTUAL TABLE texts USING fts5(summary, body, labels, content = '', tokenize = 'porter ascii');
    CREATE TABLE times(seq INTEGER PRIMARY KEY, time INT);
    CREATE TABLE hours(hour INTEGER PRIMARY KEY, messages INT, first INT, last INT);
    CREATE TABLE refs(path TEXT, seq INT, reference TEXT);
    CREATE INDEX refs_by_path ON refs(path);
";
const BATCH_SIZE: u32 = 500;
/// Ranking time is linear in the number of matches, so only this many of the newest are ranked.
pub(crate) const MAX_RANKED_MATCHES: usize = 1000;

pub(crate) struct SearchIndex(Db);

/// Encodes a filter's `value` as a single token that cannot collide with a word of a message.
pub(crate) fn encode_label(kind: &str, value: &str) -> String {
    format!("\u{1f3f7}{kind}{}0", hex::encode(value))
}

fn tokenize_text(text: &str) -> String {
    tokenize_words(text).map(|(_, word)| word + " ").collect()
}

impl SearchIndex {
    pub(crate) fn open(hub_directory: &Path, deadline: &Deadline) -> Result<Self> {
        Db::open_disposable(&hub_directory.join(FILE), SCHEMA, VERSION, "SELECT last FROM progress", deadline).map(Self)
    }

    pub(crate) fn delete_files(hub_directory: &Path) -> Result<()> {
        Db::delete_files(&hub_directory.join(FILE))
    }

    /// Indexes and commits the next batch of messages from `index`. Returns whether more may remain.
    pub(crate) fn index_next_batch(&self, index: &Index) -> Result<bool> {
        let read_progress = || {
            let row =
                self.0.query_row("SELECT * FROM progress", [], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
            let (commit, seq_after, last_seq): (Option<Oid>, Seq, Seq) = row.unwrap_or_default();
            anyhow::Ok((commit, (index.get_seq_after(commit)? == seq_after).then_some(last_seq)))
        };
        if read_progress()?
            .1
            .is_some_and(|last_seq| index.list_messages_after(last_seq, 1).is_ok_and(|next| next.is_empty()))
        {
            return Ok(false);
        }
        self.0.execute_batch("PRAGMA synchronous = NORMAL")?;
        let transaction = self.0.begin_transaction(TransactionBehavior::Immediate)?;
        let last_seq = read_progress()?.1;
        if last_seq.is_none() {
            self.0.execute_batch(
                "INSERT INTO texts(texts) VALUES('delete-all'); DELETE FROM times; DELETE FROM hours; DELETE FROM refs",
            )?;
        }
        let (tip, batch) = index.with_read_transaction(|| {
            Ok((index.get_tip()?, index.list_messages_after(last_seq.unwrap_or(0), BATCH_SIZE)?))
        })?;
        batch.iter().try_for_each(|stored| self.insert_message(stored))?;
        let last_seq = batch.last().map(|stored| stored.seq).or(last_seq).unwrap_or(0);
        self.0.execute(
            "UPDATE progress SET commit_id = ?, seq_after = ?, last = ?",
            params![tip, index.get_seq_after(tip)?, last_seq],
        )?;
        self.0.commit(transaction)?;
        self.0.truncate_wal_if_large().map(|()| batch.len() == BATCH_SIZE as usize)
    }

    fn insert_message(&self, StoredMessage { message, seq, time, .. }: &StoredMessage) -> Result<()> {
        let header = &message.header;
        let labels = [
            encode_label("from", header.from.raw()),
            encode_label("topic", header.topic().as_str()),
            encode_label("type", &header.kind.to_string()),
        ];
        let (summary, body) = (tokenize_text(header.summary.raw()), tokenize_text(message.body.raw()));
        self.0.execute(
            "INSERT INTO texts(rowid, summary, body, labels) VALUES(?, ?, ?, ?)",
            params![seq, summary, body, labels.join(" ")],
        )?;
        self.0.execute("INSERT INTO times VALUES(?, ?)", [*seq, time.as_second()])?;
        let sql =
            "INSERT INTO hours VALUES(?1, 1, ?2, ?2) ON CONFLICT DO UPDATE SET messages = messages + 1, last = ?2";
        self.0.execute(sql, [time.as_second().div_euclid(3600), *seq])?;
        for reference in &header.refs {
            self.0.execute("INSERT INTO refs VALUES(?, ?, ?)", params![reference.path, seq, Json(reference)])?;
        }
        Ok(())
    }

    /// Returns the newest [`MAX_RANKED_MATCHES`] messages in `time_range` (Unix seconds) that match all `phrases` and
    /// `labels`, best match first. Input is tokenised and quoted, so it is never parsed as FTS5 syntax.
    pub(crate) fn search(&self, phrases: &[&str], labels: &[String], time_range: Range<i64>) -> Result<Vec<Seq>> {
        let terms = phrases
            .iter()
            .map(|phrase| tokenize_text(phrase))
            .filter(|phrase| !phrase.is_empty())
            .chain(labels.iter().cloned());
        let query: String = terms.map(|term| format!("\"{term}\" ")).collect();
        let bounds_sql = "SELECT min(first), max(last) FROM hours WHERE hour BETWEEN ? AND ?";
        let hours = [time_range.start, time_range.end].map(|second| second.div_euclid(3600));
        let bounds = self
            .0
            .query_row(bounds_sql, hours, |row| Ok(row.get::<_, Option<Seq>>(0)?.zip(row.get::<_, Option<Seq>>(1)?)))?;
        let Some((first_seq, last_seq)) = bounds.flatten() else { return Ok(Vec::new()) };
        let sql = "SELECT seq FROM (
                SELECT seq, bm25(texts, 3.0, 1.0, 0.0) AS score FROM texts CROSS JOIN times ON seq = texts.rowid
                WHERE texts MATCH ? AND texts.rowid BETWEEN ? AND ? AND time >= ? AND time < ? ORDER BY texts.rowid DESC LIMIT ?
            ) ORDER BY score, seq DESC";
        self.0.query_rows(
            sql,
            params![query, first_seq, last_seq, time_range.start, time_range.end, MAX_RANKED_MATCHES as u32],
            |row| row.get(0),
        )
    }

    /// Returns the references to `path` or its descendants, in log order.
    pub(crate) fn list_references(&self, path: &str) -> Result<Vec<(Seq, CodeRef)>> {
        let sql = "SELECT reference, seq FROM refs WHERE path = ?1 OR path BETWEEN ?1 || '/' AND ?1 || '0' OR ?1 = '' ORDER BY +seq";
        self.0.query_rows(sql, [path], |row| Ok((row.get(1)?, read_json_column(row)?)))
    }

    /// Returns the message count of each non-empty hour in `hours`, which are counted from the Unix epoch.
    pub(crate) fn count_messages_by_hour(&self, hours: Range<i64>) -> Result<Vec<(i64, u32)>> {
        let sql = "SELECT hour, messages FROM hours WHERE hour >= ? AND hour < ?";
        self.0.query_rows(sql, [hours.start, hours.end], |row| Ok((row.get(0)?, row.get(1)?)))
    }
}
