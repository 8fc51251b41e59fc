//! Index queries. The cost of each is proportional to the size of its result, not to the length of the log.

use std::ops::Range;

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::super::db::read_json_column;
use super::{Index, POSITION_SHIFT, reverse_id};
use crate::error::Result;
use crate::fold::board::Request;
use crate::fold::wake::Route;
use crate::fold::{Finding, Group, Lineage, MessageRecord, Role, Seq};
use crate::format::{Message, MessageId, Name, Oid, Untrusted};
use crate::trust::Attribution;

pub(super) const SELECT_TIP: &str = "SELECT id FROM commits ORDER BY position DESC";
pub(super) const SELECT_MESSAGE_RECORD: &str = "SELECT seq, id, path, blob, author FROM messages";
const SELECT_STORED_MESSAGE: &str =
    "SELECT header, body, seq, commits.id, blob, author, forged, time, ignored, octet_length(body)
    FROM messages CROSS JOIN commits ON position = seq >> 20";
/// Like `SELECT_STORED_MESSAGE`, but omits the body, so that its pages are not read.
const SELECT_STORED_HEADER: &str =
    "SELECT header, '', seq, commits.id, blob, author, forged, time, ignored, octet_length(body)
    FROM messages CROSS JOIN commits ON position = seq >> 20";
const _: () = assert!(POSITION_SHIFT == 20, "SELECT_STORED_MESSAGE and SELECT_STORED_HEADER hard-code POSITION_SHIFT");

/// A message as the fold recorded it.
#[derive(Debug, Clone, PartialEq)]
pub struct StoredMessage {
    pub message: Message,
    pub seq: Seq,
    pub commit: Oid,
    pub blob: Oid,
    pub attribution: Attribution,
    pub time: Timestamp,
    /// Why the board ignored the message's transition, if it did.
    pub ignored_reason: Option<String>,
    pub body_bytes: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub struct MailItem {
    pub seq: Seq,
    pub blob: Oid,
    /// `None` unless it is signed.
    pub author: Option<Name>,
    pub route: Route,
}

/// Statistics of one role's signed messages in one topic.
#[derive(Debug, Clone, PartialEq)]
pub struct TopicActivity {
    pub topic: Name,
    pub author: Name,
    pub message_count: u32,
    pub request_count: u32,
    pub last_seq: Seq,
}

pub(super) fn read_message_record(row: &Row) -> rusqlite::Result<MessageRecord> {
    Ok(MessageRecord { seq: row.get(0)?, id: row.get(1)?, path: row.get(2)?, blob: row.get(3)?, author: row.get(4)? })
}

fn read_stored_message(row: &Row) -> rusqlite::Result<StoredMessage> {
    Ok(StoredMessage {
        message: Message { header: read_json_column(row)?, body: row.get(1)? },
        seq: row.get(2)?,
        commit: row.get(3)?,
        blob: row.get(4)?,
        attribution: match (row.get_ref(5)?.as_str().is_ok(), row.get(6)?) {
            (true, _) => Attribution::Signed,
            (false, true) => Attribution::Forged,
            (false, false) => Attribution::NoKey,
        },
        time: Timestamp::from_second(row.get(7)?).unwrap_or_default(),
        ignored_reason: row.get(8)?,
        body_bytes: row.get::<_, u32>(9)? as usize,
    })
}

fn build_log_changed_error() -> anyhow::Error {
    anyhow::anyhow!("the log changed while it was being read; run the command again")
}

impl Index {
    /// Runs `reads` in one transaction, so that they acquire the lock once and see a consistent snapshot.
    pub(crate) fn with_read_transaction<T>(&self, reads: impl FnOnce() -> Result<T>) -> Result<T> {
        let _transaction = self.begin_read()?;
        reads()
    }

    /// Every read sees one state of the index until the result is dropped. Returns `None` inside a transaction.
    pub(crate) fn begin_read(&self) -> Result<Option<rusqlite::Transaction<'_>>> {
        Ok(self.db.connection.is_autocommit().then(|| self.db.connection.unchecked_transaction()).transpose()?)
    }

    pub fn get_tip(&self) -> Result<Option<Oid>> {
        self.db.query_value(SELECT_TIP, [])
    }

    pub(crate) fn get_root(&self) -> Result<Option<Oid>> {
        self.db.query_value("SELECT id FROM commits ORDER BY position", [])
    }

    pub(crate) fn has_commit(&self, commit: Oid) -> Result<bool> {
        self.db.has_rows("SELECT 1 FROM commits WHERE id = ?", [commit])
    }

    pub fn get_lineage(&self, commit: Oid) -> Result<Option<Lineage>> {
        let sql = "SELECT coalesce(foreign_root, (SELECT id FROM commits ORDER BY position)), weight FROM commits WHERE id = ?";
        self.db.query_row(sql, [commit], |row| Ok(Lineage { root: row.get(0)?, weight: row.get(1)? }))
    }

    /// Returns the `Seq` of the last commit that `role` signed, and of its last message.
    pub(crate) fn get_last_signed_seqs(&self, role: &Name) -> Result<(Option<Seq>, Option<Seq>)> {
        let sql = "SELECT (SELECT seq FROM roles JOIN signers USING(key) WHERE name = ?1),
            (SELECT max(last) FROM activity WHERE author = ?1)";
        let (signer_seq, message_seq): (Option<Seq>, _) =
            self.db.query_row(sql, [role], |row| Ok((row.get(0)?, row.get(1)?)))?.unwrap_or_default();
        Ok((signer_seq.max(message_seq), message_seq))
    }

    pub(crate) fn get_newest_role(&self) -> Result<Option<Name>> {
        self.db.query_value("SELECT name FROM roles ORDER BY rowid DESC", [])
    }

    pub(crate) fn list_holders(&self) -> Result<Vec<Name>> {
        self.db.query_rows("SELECT DISTINCT holder FROM requests WHERE holder IS NOT NULL", [], |row| row.get(0))
    }

    /// Returns a `Seq` between the messages up to `commit` and all later ones. Returns 0 unless `commit` is
    /// on the main line, because only there are the preceding commits the same in every history.
    pub(crate) fn get_seq_after(&self, commit: Option<Oid>) -> Result<Seq> {
        let position: Option<i64> =
            self.db.query_value("SELECT position FROM commits WHERE id = ? AND main", [commit])?;
        Ok(position.map_or(0, |position| (position + 1) << POSITION_SHIFT))
    }

    /// Returns the last commit on the main line before the message at `seq`.
    pub(crate) fn find_commit_before(&self, seq: Seq) -> Result<Option<Oid>> {
        self.db.query_value(
            "SELECT id FROM commits WHERE position < ? AND main ORDER BY position DESC",
            [seq >> POSITION_SHIFT],
        )
    }

    pub fn list_findings_after(&self, seq: Seq) -> Result<Vec<Finding>> {
        self.db.query_rows(
            "SELECT finding FROM findings WHERE position >= ?",
            [seq >> POSITION_SHIFT],
            read_json_column,
        )
    }

    pub(crate) fn find_role(&self, name: &Name) -> Result<Option<Role>> {
        self.db.query_row("SELECT role FROM roles WHERE name = ?", [name], read_json_column)
    }

    /// Returns the roles in join order.
    pub fn list_roles(&self) -> Result<Vec<Role>> {
        self.db.query_rows("SELECT role FROM roles ORDER BY rowid", [], read_json_column)
    }

    /// Whether a name of `role` is confusable with another role's name of higher precedence: ids precede other names,
    /// then earlier names precede later ones. So copying a role's name cannot get that role flagged.
    pub(crate) fn is_lookalike(&self, role: &Name) -> Result<bool> {
        let sql = "SELECT 1 FROM shapes AS own CROSS JOIN shapes AS other USING(shape)
            WHERE own.role = ? AND (other.is_id, -other.rowid) > (own.is_id, -own.rowid)";
        self.db.has_rows(sql, [role])
    }

    pub(crate) fn find_group(&self, name: &Name) -> Result<Option<Group>> {
        self.db.query_row("SELECT members FROM groups WHERE name = ?", [name], read_json_column)
    }

    pub fn list_groups(&self) -> Result<Vec<Group>> {
        self.db.query_rows("SELECT members FROM groups", [], read_json_column)
    }

    /// Returns every valid recipient name: roles, groups and keyless cards.
    pub(crate) fn list_addressable_names(&self) -> Result<Vec<Name>> {
        let sql = "SELECT name FROM roles UNION SELECT name FROM groups UNION SELECT name FROM keyless";
        self.db.query_rows(sql, [], |row| row.get(0))
    }

    pub(crate) fn is_addressable(&self, name: &Name) -> Result<bool> {
        let sql = "SELECT 1 FROM roles WHERE name = ?1 UNION ALL SELECT 1 FROM groups WHERE name = ?1
            UNION ALL SELECT 1 FROM keyless WHERE name = ?1";
        self.db.has_rows(sql, [name])
    }

    pub(crate) fn find_message_record(&self, id: &MessageId) -> Result<Option<MessageRecord>> {
        self.db.query_row(&format!("{SELECT_MESSAGE_RECORD} WHERE id = ?"), [id], read_message_record)
    }

    /// Resolves `reference` as a full id, or as a suffix of the id of exactly one signed message.
    pub(crate) fn resolve_reference(&self, reference: &MessageId) -> Result<Option<MessageRecord>> {
        let exact_match = self.find_message_record(reference)?;
        if exact_match.as_ref().is_some_and(|record| record.author.is_some())
            || reference.as_str().len() < MessageId::MIN_REFERENCE_LENGTH
        {
            return Ok(exact_match);
        }
        let sql = format!(
            "{SELECT_MESSAGE_RECORD} WHERE id_backwards BETWEEN ?1 AND ?1 || '~' AND +author IS NOT NULL LIMIT 2"
        );
        let mut matches = self.db.query_rows(&sql, [reverse_id(reference)], read_message_record)?;
        Ok(matches.pop().filter(|_| matches.is_empty()).or(exact_match))
    }

    /// Returns up to 6 messages whose ids start or end with `fragment`, signed ones first.
    pub(crate) fn list_fragment_matches(&self, fragment: &MessageId) -> Result<Vec<MessageRecord>> {
        let sql = format!(
            "{SELECT_MESSAGE_RECORD} WHERE id BETWEEN ?1 AND ?1 || '~' OR id_backwards BETWEEN ?2 AND ?2 || '~'
            ORDER BY author IS NULL, +seq DESC LIMIT 6"
        );
        self.db.query_rows(&sql, params![fragment, reverse_id(fragment)], read_message_record)
    }

    pub(crate) fn load_message(&self, seq: Seq) -> Result<StoredMessage> {
        self.find_message(seq)?.ok_or_else(build_log_changed_error)
    }

    /// Like [`Index::load_message`], with an empty body.
    pub(crate) fn load_header(&self, seq: Seq) -> Result<StoredMessage> {
        self.db
            .query_row(&format!("{SELECT_STORED_HEADER} WHERE seq = ?"), [seq], read_stored_message)?
            .ok_or_else(build_log_changed_error)
    }

    pub(crate) fn load_body(&self, id: &MessageId, blob: Oid) -> Result<Untrusted> {
        self.db
            .query_value("SELECT body FROM messages WHERE id = ? AND blob = ?", params![id, blob])?
            .ok_or_else(build_log_changed_error)
    }

    pub(crate) fn list_seqs_after(&self, after_seq: Seq) -> Result<Vec<Seq>> {
        self.db.query_rows("SELECT seq FROM messages WHERE seq > ? ORDER BY seq", [after_seq], |row| row.get(0))
    }

    /// Returns `None` if the message was unsigned, and a signed message with the same id has since replaced it.
    pub(crate) fn find_message(&self, seq: Seq) -> Result<Option<StoredMessage>> {
        self.db.query_row(&format!("{SELECT_STORED_MESSAGE} WHERE seq = ?"), [seq], read_stored_message)
    }

    /// Returns the first `limit` messages after `after_seq`.
    pub(crate) fn list_messages_after(&self, after_seq: Seq, limit: u32) -> Result<Vec<StoredMessage>> {
        self.db.query_rows(
            &format!("{SELECT_STORED_MESSAGE} WHERE seq > ? ORDER BY seq LIMIT ?"),
            params![after_seq, limit],
            read_stored_message,
        )
    }

    /// Returns the messages at the offsets in `window`, where offset 0 is the newest.
    pub(crate) fn list_newest_seqs(&self, topic: Option<&Name>, window: Range<usize>) -> Result<Vec<Seq>> {
        let filter = if topic.is_some() { "topic = ?1" } else { "?1 IS NULL" };
        let sql = format!("SELECT seq FROM messages WHERE {filter} ORDER BY seq DESC LIMIT ?2 OFFSET ?3");
        self.db.query_rows(&sql, params![topic, window.len() as i64, window.start as i64], |row| row.get(0))
    }

    pub(crate) fn count_messages(&self, topic: Option<&Name>) -> Result<usize> {
        let sql = "SELECT (SELECT total(messages) FROM activity WHERE ?1 IS NULL OR topic = ?1)
            + (SELECT count(*) FROM messages INDEXED BY unsigned WHERE author IS NULL AND (?1 IS NULL OR topic = ?1))";
        Ok(self.db.query_value::<f64>(sql, [topic])?.unwrap_or(0.0) as usize)
    }

    /// Returns the last `limit` messages after `after_seq`, oldest first.
    pub fn list_latest_messages(
        &self,
        after_seq: Seq,
        topic: Option<&Name>,
        limit: Option<u32>,
    ) -> Result<Vec<StoredMessage>> {
        let filter = if topic.is_some() { "topic = ?1" } else { "?1 IS NULL" };
        let sql = format!("{SELECT_STORED_MESSAGE} WHERE {filter} AND seq > ?2 ORDER BY seq DESC LIMIT ?3");
        let mut messages =
            self.db.query_rows(&sql, params![topic, after_seq, limit.map_or(-1, i64::from)], read_stored_message)?;
        messages.reverse();
        Ok(messages)
    }

    pub(crate) fn list_unsigned_messages(&self) -> Result<Vec<StoredMessage>> {
        self.db.query_rows(
            &format!("{SELECT_STORED_MESSAGE} WHERE author IS NULL ORDER BY +seq"),
            [],
            read_stored_message,
        )
    }

    /// Returns each signed message's blob id, paired with `false` if the board ignored the message.
    pub(crate) fn list_signed_blobs(&self) -> Result<Vec<(Oid, bool)>> {
        let sql = "SELECT blob, ignored IS NULL FROM messages WHERE author IS NOT NULL";
        self.db.query_rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub(crate) fn find_by_idempotency_key(&self, author: &Name, key: &Untrusted) -> Result<Option<MessageId>> {
        self.db.query_value("SELECT id FROM once WHERE author = ? AND key = ?", params![author, key])
    }

    /// Returns the messages that reply to, act on or supersede `id`.
    pub fn list_linked_seqs(&self, id: &MessageId) -> Result<Vec<Seq>> {
        self.db.query_rows("SELECT seq FROM links JOIN messages USING(seq) WHERE target = ?", [id], |row| row.get(0))
    }

    /// Returns the first `limit` items that match `predicate` and were delivered to `role` after `after_seq`: by name,
    /// by group, or to everyone since it joined.
    pub fn list_mail(
        &self,
        role: &Role,
        after_seq: Seq,
        limit: usize,
        predicate: impl Fn(&MailItem) -> Result<bool>,
    ) -> Result<Vec<MailItem>> {
        let sql = "WITH shown AS NOT MATERIALIZED (
                 SELECT * FROM mail WHERE author IS NOT NULL OR EXISTS(SELECT 1 FROM messages WHERE seq = mail.seq)
             )
             SELECT seq, blob, author, route FROM shown WHERE role = ?1 AND seq > ?2 UNION ALL
             SELECT seq, blob, author, route FROM shown WHERE role = ?3 AND seq > ?4 AND author IS NOT ?1 ORDER BY 1";
        let read_item = |row: &Row| {
            let route = [Route::Affected, Route::To].get(row.get::<_, u8>(3)? as usize).copied().unwrap_or(Route::Cc);
            Ok(MailItem { seq: row.get(0)?, blob: row.get(1)?, author: row.get(2)?, route })
        };
        let mut mail: Vec<MailItem> = Vec::new();
        self.db.find_map_rows(
            sql,
            params![role.name, after_seq, Name::EVERYONE, after_seq.max(role.joined_after)],
            read_item,
            |item| {
                if let Some(duplicate) = mail.last_mut().filter(|last| last.seq == item.seq) {
                    duplicate.route = duplicate.route.min(item.route);
                } else if mail.len() == limit {
                    return Ok(Some(()));
                } else if predicate(&item)? {
                    mail.push(item);
                }
                Ok(None)
            },
        )?;
        Ok(mail)
    }

    pub fn list_topic_activity(&self) -> Result<Vec<TopicActivity>> {
        self.db.query_rows("SELECT topic, author, messages, requests, last FROM activity", [], |row| {
            Ok(TopicActivity {
                topic: row.get(0)?,
                author: row.get(1)?,
                message_count: row.get(2)?,
                request_count: row.get(3)?,
                last_seq: row.get(4)?,
            })
        })
    }

    pub fn find_request(&self, id: &MessageId) -> Result<Option<Request>> {
        self.db.query_row("SELECT request FROM requests WHERE id = ?", [id], read_json_column)
    }

    /// Returns the requests in log order.
    pub fn list_unfinished_requests(&self) -> Result<Vec<Request>> {
        let mut requests: Vec<Request> = self.db.query_rows(
            "SELECT request FROM requests INDEXED BY live_requests WHERE live",
            [],
            read_json_column,
        )?;
        requests.sort_by_key(|request| request.seq);
        Ok(requests)
    }

    /// Returns the unfinished requests of which `role` is the requester, an addressee or a claimant, in log order.
    pub(crate) fn list_unfinished_requests_for_role(&self, role: &Name) -> Result<Vec<Request>> {
        let sql =
            "SELECT request FROM requests WHERE seq IN (SELECT seq FROM concerns WHERE role IN (?, ?)) ORDER BY seq";
        self.db.query_rows(sql, params![role, Name::EVERYONE], read_json_column)
    }

    /// Returns every published version requirement with its author and message id, newest first.
    pub(crate) fn list_version_requirements(&self) -> Result<Vec<(semver::VersionReq, Name, MessageId)>> {
        let sql = "SELECT range, author, id FROM floors CROSS JOIN messages USING(seq) ORDER BY floors.seq DESC";
        self.db.query_rows(sql, [], |row| Ok((read_json_column(row)?, row.get(1)?, row.get(2)?)))
    }

    /// Returns the closed requests at the offsets in `window`, newest first.
    pub fn list_closed_requests(&self, window: Range<usize>) -> Result<Vec<Request>> {
        let [limit, offset] = [window.len(), window.start].map(|count| i64::try_from(count).unwrap_or(-1));
        self.db.query_rows(
            "SELECT request FROM requests WHERE NOT live ORDER BY seq DESC LIMIT ? OFFSET ?",
            [limit, offset],
            read_json_column,
        )
    }

    pub fn count_requests(&self) -> Result<usize> {
        Ok(self.db.query_value::<u32>("SELECT count(*) FROM requests", [])?.unwrap_or(0) as usize)
    }

    pub(crate) fn list_requests_held_by(&self, role: &Name) -> Result<Vec<Request>> {
        self.db.query_rows("SELECT request FROM requests WHERE holder = ? ORDER BY seq", [role], read_json_column)
    }

    /// Calls `visit` on unfinished requests, by priority and then in log order, and returns the first `Some`.
    pub(crate) fn find_map_unfinished_requests<T>(
        &self,
        visit: impl FnMut(Request) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        self.db.find_map_rows(
            "SELECT request FROM requests WHERE live ORDER BY priority, seq",
            [],
            read_json_column,
            visit,
        )
    }
}
