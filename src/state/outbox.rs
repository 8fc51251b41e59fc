//! Unpublished messages, the record of messages sent from this machine, and their idempotency keys.

use std::path::PathBuf;

use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::Store;
use super::db::{Json, read_json_column};
use crate::error::{Failure, Result};
use crate::format::{Message, MessageId, Name, Oid};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct OutboxEntry {
    pub id: MessageId,
    pub role: Name,
    #[serde(with = "crate::format::path")]
    pub key_file: PathBuf,
    /// The message file, exactly as it is to be signed.
    #[serde(rename = "file")]
    pub message_text: String,
    pub blob: Oid,
}

impl OutboxEntry {
    pub(crate) fn parse_message(&self) -> Result<Message> {
        Ok(Message::parse(self.message_text.as_bytes())?)
    }
}

/// There is no variant for success: a published entry is removed from the outbox.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum OutboxStatus {
    /// Any process publishes it at the next sync with the hub.
    Queued,
    /// Its sender is pushing it onto this tip, or the result of that push is unknown. It is never pushed again.
    InDoubt(Option<Oid>),
    /// Kept until its sender drops or retries it.
    Refused(Failure),
}

impl Store {
    pub(crate) fn enqueue_entry(
        &self,
        entry: &OutboxEntry,
        status: &OutboxStatus,
        project: Option<&Name>,
    ) -> Result<()> {
        self.with_write_transaction(|| {
            self.db.execute(
                "INSERT INTO outbox VALUES(?, ?, ?, ?)",
                params![entry.id, entry.role, Json(entry), Json(status)],
            )?;
            self.record_sent_message(&entry.id, entry.blob, project)
        })
    }

    /// Returns all entries, oldest first.
    pub(crate) fn list_outbox_entries(&self) -> Result<Vec<(OutboxEntry, OutboxStatus)>> {
        self.select_entries("1", [])
    }

    /// Returns the entries that are queued or in doubt, oldest first.
    pub(crate) fn list_pending_entries(&self) -> Result<Vec<(OutboxEntry, OutboxStatus)>> {
        self.select_entries("progress -> 'refused' IS NULL", [])
    }

    /// Returns the refused entries not yet reported to their sender: those of `role`, or of every role if it is `None`.
    pub(crate) fn list_unreported_refusals(&self, role: Option<&Name>) -> Result<Vec<(OutboxEntry, OutboxStatus)>> {
        self.select_entries("progress -> 'refused' IS NOT NULL AND progress -> '$.refused.reported' IS NULL AND (?1 IS NULL OR role = ?1)", [role])
    }

    fn select_entries(
        &self,
        condition: &str,
        params: impl rusqlite::Params,
    ) -> Result<Vec<(OutboxEntry, OutboxStatus)>> {
        let sql = format!("SELECT entry, progress FROM outbox WHERE {condition} ORDER BY rowid");
        self.db.query_rows(&sql, params, |row| Ok((read_json_column(row)?, row.get::<_, Json<_>>(1)?.0)))
    }

    pub(crate) fn mark_refusal_reported(&self, id: &MessageId) -> Result<()> {
        let sql = "UPDATE outbox SET progress = json_set(progress, '$.refused.reported', 1)
            WHERE id = ? AND progress -> 'refused' IS NOT NULL";
        self.execute_write(sql, [id]).map(drop)
    }

    pub(crate) fn requeue_entry(&self, id: &MessageId) -> Result<()> {
        self.execute_write(
            "UPDATE outbox SET progress = ? WHERE id = ? AND progress -> 'refused' IS NOT NULL",
            params![Json(OutboxStatus::Queued), id],
        )
        .map(drop)
    }

    pub(crate) fn remove_expired_idempotency_keys(&self, now: Timestamp) -> Result<()> {
        self.execute_write("DELETE FROM repeats WHERE until <= ?", [now.as_second()]).map(drop)
    }

    /// Whether any entry is queued or in doubt.
    pub(crate) fn has_pending_entries(&self) -> Result<bool> {
        self.db.has_rows("SELECT 1 FROM outbox WHERE progress -> 'refused' IS NULL", [])
    }

    pub(crate) fn get_outbox_status(&self, id: &MessageId) -> Result<Option<OutboxStatus>> {
        self.db.query_row("SELECT progress FROM outbox WHERE id = ?", [id], read_json_column)
    }

    pub(crate) fn mark_refused(&self, id: &MessageId, failure: Failure) -> Result<()> {
        self.with_write_transaction(|| {
            self.db.execute(
                "UPDATE outbox SET progress = ? WHERE id = ?",
                params![Json(OutboxStatus::Refused(failure)), id],
            )?;
            self.db.execute("DELETE FROM repeats WHERE id = ?", [id]).map(drop)
        })
    }

    /// Removes an entry that is now in the log. A retry of it is deduplicated until `expires_at`.
    pub(crate) fn remove_published_entry(&self, id: &MessageId, role: &Name, expires_at: Timestamp) -> Result<()> {
        self.with_write_transaction(|| {
            self.db.execute("DELETE FROM outbox WHERE id = ?", [id])?;
            let sql = "UPDATE repeats SET until = ? WHERE role = ? AND key > 'retry:' AND id = ?";
            self.db.execute(sql, params![expires_at.as_second(), role, id]).map(drop)
        })
    }

    /// Removes an entry that was never published, and its idempotency keys.
    pub(crate) fn remove_unpublished_entry(&self, id: &MessageId) -> Result<()> {
        self.with_write_transaction(|| {
            self.db.execute("DELETE FROM outbox WHERE id = ?", [id])?;
            self.db.execute("DELETE FROM repeats WHERE id = ?", [id]).map(drop)
        })
    }

    pub(crate) fn record_sent_message(&self, id: &MessageId, blob: Oid, project: Option<&Name>) -> Result<()> {
        self.execute_write("REPLACE INTO sent VALUES(?, ?, ?)", params![id, blob, project]).map(drop)
    }

    /// Returns the blob that this machine sent as `id`, and the project that sent it.
    pub(crate) fn find_sent_message(&self, id: &MessageId) -> Result<Option<(Oid, Option<Name>)>> {
        self.db.query_row("SELECT blob, project FROM sent WHERE id = ?", [id], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Returns the id of the message that `role` sent with `key`, unless `key` has expired.
    pub(crate) fn find_by_idempotency_key(
        &self,
        role: &Name,
        key: &IdempotencyKey,
        now: Timestamp,
    ) -> Result<Option<MessageId>> {
        let sql = "SELECT id FROM repeats WHERE role = ? AND key = ? AND (until IS NULL OR until > ?)";
        self.db.query_value(sql, params![role, key.0, now.as_second()])
    }

    pub(crate) fn save_idempotency_key(&self, role: &Name, key: &IdempotencyKey, id: &MessageId) -> Result<()> {
        self.execute_write("REPLACE INTO repeats VALUES(?, ?, ?, NULL)", params![role, key.0, id]).map(drop)
    }

    pub(crate) fn remove_idempotency_key(&self, role: &Name, key: &IdempotencyKey) -> Result<()> {
        if !self.db.has_rows("SELECT 1 FROM repeats WHERE role = ? AND key = ?", params![role, key.0])? {
            return Ok(());
        }
        self.execute_write("DELETE FROM repeats WHERE role = ? AND key = ?", params![role, key.0]).map(drop)
    }
}

/// Identifies a send, so that running it again publishes no duplicate.
pub(crate) struct IdempotencyKey(String);

impl IdempotencyKey {
    /// Wraps the sender's `--key`, which never expires.
    pub(crate) fn from_user_key(key: &str) -> Self {
        Self(format!("key:{key}"))
    }

    /// Hashes the `content` of a send that exited with an error. The key expires shortly after publication.
    pub(crate) fn from_content(content: &impl Serialize) -> Result<Self> {
        use sha2::{Digest, Sha256};
        Ok(Self(format!("retry:{}", hex::encode(Sha256::digest(serde_json::to_vec(content)?)))))
    }
}
