//! The index as the fold's ledger, inside one transaction.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use rusqlite::{Transaction, TransactionBehavior, params};

use super::super::db::{Db, Json, read_json_column};
use super::ancestry::Ancestry;
use super::query::{SELECT_MESSAGE_RECORD, read_message_record};
use super::{Index, POSITION_SHIFT, TABLES, reverse_id};
use crate::error::Result;
use crate::fold::board::Request;
use crate::fold::wake::Route;
use crate::fold::{BranchKind, Commit, Finding, Group, Ledger, Lineage, MessageRecord, NewMessage, Role, Seq};
use crate::format::{Kind, MessageId, Name, Oid, Untrusted};
use crate::trust::{Attribution, NameSkeleton, PublicKey};

/// While it is open, this connection's queries see the applied commits as if they were in the log. This is how a
/// commit is validated before it is published.
pub struct IndexTransaction<'a> {
    index: &'a Index,
    db: &'a Db,
    transaction: Transaction<'a>,
    last_seq: Cell<Seq>,
    /// The ancestry of the current commit, or `None` if that is on the main line.
    ancestry: Cell<Option<Ancestry>>,
    root_commit: Cell<Option<Oid>>,
    /// A role's key never changes, so only a rollback invalidates this cache.
    key_cache: RefCell<HashMap<Name, PublicKey>>,
}

impl Index {
    pub fn begin_transaction(&self) -> Result<IndexTransaction<'_>> {
        self.db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = -49152")?;
        let transaction = self.db.begin_transaction(TransactionBehavior::Immediate)?;
        Ok(IndexTransaction {
            index: self,
            db: &self.db,
            transaction,
            last_seq: Cell::new(0),
            ancestry: Cell::new(None),
            root_commit: Cell::new(self.get_root()?),
            key_cache: RefCell::default(),
        })
    }
}

impl IndexTransaction<'_> {
    pub(crate) fn index(&self) -> &Index {
        self.index
    }

    pub fn commit(self) -> Result<()> {
        self.db.commit(self.transaction)?;
        crate::system::trigger_fail_point("index-committed");
        self.db.truncate_wal_if_large()
    }

    pub(crate) fn clear_tables(&self) -> Result<()> {
        self.root_commit.take();
        self.key_cache.take();
        TABLES.iter().try_for_each(|table| self.db.execute_batch(&format!("DELETE FROM {table}")))
    }

    /// Runs `operation` in a savepoint. Its changes are kept only if it returns `Ok(Ok(_))`.
    pub(crate) fn with_savepoint<T, E>(
        &self,
        operation: impl FnOnce() -> Result<Result<T, E>>,
    ) -> Result<Result<T, E>> {
        self.db.execute("SAVEPOINT attempt", [])?;
        let result = operation()?;
        if result.is_err() {
            self.key_cache.take();
            self.db.execute("ROLLBACK TO attempt", [])?;
        }
        self.db.execute("RELEASE attempt", [])?;
        Ok(result)
    }

    fn record_ancestry(&self, commit: &Commit, position: i64) -> Result<Ancestry> {
        let sql = "SELECT coalesce(ancestor_floor, position), coalesce(ancestor_start, position), position FROM commits WHERE id = ?";
        let read_parent = |id| {
            self.db.query_row(sql, [id], |row| {
                Ok(Ancestry { prefix_end: row.get(0)?, range_start: row.get(1)?, position: row.get(2)? })
            })
        };
        let parents = commit.parents.iter().filter_map(|id| read_parent(id).transpose()).collect::<Result<_>>()?;
        let ancestry = Ancestry::from_parents(position, parents);
        let sql = "UPDATE commits SET ancestor_floor = ?, ancestor_start = ? WHERE position = ?";
        self.execute(sql, [ancestry.prefix_end, ancestry.range_start, position]).map(|()| ancestry)
    }

    fn execute(&self, sql: &str, params: impl rusqlite::Params) -> Result<()> {
        self.db.execute(sql, params).map(drop)
    }
}

impl Ledger for IndexTransaction<'_> {
    fn append_commit(&self, commit: &Commit) -> Result<bool> {
        let mut is_native = commit.parents.is_empty() && self.index.get_tip()?.is_none();
        for parent in &commit.parents {
            is_native = is_native || self.db.has_rows("SELECT 1 FROM commits WHERE id = ? AND native", [parent])?;
        }
        let Lineage { root, weight } = commit.lineage;
        self.root_commit.set(self.root_commit.get().or(Some(root)));
        let foreign_root = (self.root_commit.get() != Some(root)).then_some(root);
        let row = params![commit.id, is_native, commit.branch_kind == BranchKind::Main, weight, foreign_root];
        self.execute("INSERT INTO commits VALUES(NULL, ?, ?, ?, ?, ?, NULL, NULL)", row)?;
        let position = self.db.connection.last_insert_rowid();
        self.last_seq.set(position << POSITION_SHIFT);
        self.ancestry
            .set((commit.branch_kind != BranchKind::Main).then(|| self.record_ancestry(commit, position)).transpose()?);
        Ok(is_native)
    }

    fn is_ancestor(&self, seq: Seq) -> bool {
        self.ancestry.get().is_none_or(|ancestry| ancestry.contains(seq >> POSITION_SHIFT))
    }

    fn record_signer(&self, key: PublicKey) -> Result<()> {
        self.execute("REPLACE INTO signers VALUES(?, ?)", params![Json(key), self.last_seq.get()])
    }

    fn add_finding(&self, finding: &Finding) -> Result<()> {
        self.execute("INSERT INTO findings VALUES(?, ?)", params![self.last_seq.get() >> POSITION_SHIFT, Json(finding)])
    }

    fn find_role(&self, name: &Name) -> Result<Option<Role>> {
        self.index.find_role(name)
    }

    fn find_role_key(&self, role: &Name) -> Result<Option<PublicKey>> {
        if let Some(&key) = self.key_cache.borrow().get(role) {
            return Ok(Some(key));
        }
        let key = self.db.query_row("SELECT key FROM roles WHERE name = ?", [role], read_json_column)?;
        self.key_cache.borrow_mut().extend(key.map(|key| (role.clone(), key)));
        Ok(key)
    }

    fn find_role_by_key(&self, key: PublicKey) -> Result<Option<Name>> {
        self.db.query_value("SELECT name FROM roles WHERE key = ? ORDER BY rowid", [Json(key)])
    }

    fn is_bound(&self, key: PublicKey) -> Result<bool> {
        Ok(self.key_cache.borrow().values().any(|&cached_key| cached_key == key)
            || self.find_role_by_key(key)?.is_some())
    }

    fn put_role(&self, role: &Role) -> Result<()> {
        // A shape that the role still has keeps its row, and so its precedence by `rowid`.
        let shapes: Vec<_> = [role.name.as_str()]
            .into_iter()
            .chain(role.list_other_names())
            .flat_map(|name| NameSkeleton::from_name(name).0)
            .collect();
        let sql = "DELETE FROM shapes WHERE role = ? AND shape NOT IN (SELECT value FROM json_each(?))";
        self.execute(sql, params![role.name, Json(&shapes)])?;
        for (shape_index, shape) in shapes.iter().enumerate() {
            self.execute("INSERT OR IGNORE INTO shapes VALUES(?, ?, ?)", params![shape, role.name, shape_index < 2])?;
        }
        let sql = "INSERT INTO roles VALUES(?1, ?2, ?3) ON CONFLICT DO UPDATE SET role = ?3";
        self.execute(sql, params![role.name, Json(role.key), Json(role)])
    }

    fn find_group(&self, name: &Name) -> Result<Option<Group>> {
        self.index.find_group(name)
    }

    fn put_group(&self, group: &Group) -> Result<()> {
        self.execute("REPLACE INTO groups VALUES(?, ?)", params![group.name, Json(group)])
    }

    fn add_keyless_role(&self, name: &Name) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO keyless VALUES(?)", [name])
    }

    fn is_addressable(&self, name: &Name) -> Result<bool> {
        Ok(self.find_role_key(name)?.is_some() || self.index.is_addressable(name)?)
    }

    fn get_last_seq(&self) -> Seq {
        self.last_seq.get()
    }

    fn find_message(&self, id: &MessageId) -> Result<Option<MessageRecord>> {
        self.index.find_message_record(id)
    }

    fn resolve_reference(&self, reference: &MessageId) -> Result<Option<MessageRecord>> {
        self.index.resolve_reference(reference)
    }

    fn find_signed_message_by_path(&self, path: &Untrusted) -> Result<Option<MessageRecord>> {
        self.db.query_row(
            &format!("{SELECT_MESSAGE_RECORD} WHERE path = ? AND author IS NOT NULL"),
            [path],
            read_message_record,
        )
    }

    fn add_message(&self, entry: &NewMessage) -> Result<Seq> {
        let header = &entry.message.header;
        let author = (entry.attribution == Attribution::Signed).then_some(&header.from);
        let (seq, topic) = (self.last_seq.get() + 1, header.topic());
        self.last_seq.set(seq);
        let is_forged = entry.attribution == Attribution::Forged;
        self.execute(
            "INSERT INTO messages VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?)",
            params![
                seq,
                header.id,
                reverse_id(&header.id),
                entry.path,
                entry.blob,
                author,
                is_forged,
                topic,
                entry.time.as_second(),
                Json(header),
                entry.message.body
            ],
        )?;
        if author.is_some() {
            if let Some(key) = &header.once {
                self.execute("REPLACE INTO once VALUES(?, ?, ?)", params![author, key, header.id])?;
            }
            let sql = "INSERT INTO activity VALUES(?1, ?2, 1, ?3, ?4)
                ON CONFLICT DO UPDATE SET messages = messages + 1, requests = requests + ?3, last = ?4";
            self.execute(sql, params![topic, author, header.kind == Kind::Request, seq])?;
        }
        Ok(seq)
    }

    fn remove_message(&self, seq: Seq) -> Result<()> {
        self.execute("DELETE FROM messages WHERE seq = ?", [seq])
    }

    fn add_link(&self, seq: Seq, target: &MessageId) -> Result<()> {
        self.execute("INSERT OR IGNORE INTO links VALUES(?, ?)", params![target, seq])
    }

    fn deliver_message(&self, seq: Seq, role: Option<&Name>, route: Route) -> Result<()> {
        let sql = "INSERT INTO mail SELECT ?1, seq, ?3, blob, author FROM messages WHERE seq = ?2
            ON CONFLICT DO UPDATE SET route = min(route, ?3)";
        self.execute(sql, params![role.map_or(Name::EVERYONE, Name::as_str), seq, route as u8])
    }

    fn set_version_requirement(&self, seq: Seq, range: &semver::VersionReq) -> Result<()> {
        self.execute("INSERT INTO floors VALUES(?, ?)", params![seq, Json(range)])
    }

    fn mark_ignored(&self, seq: Seq, reason: &str) -> Result<()> {
        self.execute("UPDATE messages SET ignored = ? WHERE seq = ?", params![reason, seq])
    }

    fn find_request(&self, id: &MessageId) -> Result<Option<Request>> {
        self.index.find_request(id)
    }

    fn put_request(&self, request: &Request) -> Result<()> {
        if request.last_transition.is_none() {
            for id in &request.after {
                self.execute("INSERT OR IGNORE INTO waits VALUES(?, ?)", params![id, request.seq])?;
            }
        }
        let (is_live, priority) = (!request.status.is_final(), request.priority as u8);
        let participant_sql = if is_live {
            "INSERT OR IGNORE INTO concerns VALUES(?, ?)"
        } else {
            "DELETE FROM concerns WHERE role = ? AND seq = ?"
        };
        let participants =
            request.addressees.iter().chain(&request.claimants).chain([&request.requester]).map(Name::as_str);
        for role in participants.chain(request.to_everyone.then_some(Name::EVERYONE)) {
            self.execute(participant_sql, params![role, request.seq])?;
        }
        let sql = "INSERT INTO requests VALUES(?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT DO UPDATE SET live = ?3, holder = ?5, request = ?6";
        self.execute(sql, params![request.seq, request.id, is_live, priority, request.get_holder(), Json(request)])
    }

    fn list_dependents(&self, id: &MessageId) -> Result<Vec<Request>> {
        self.db.query_rows(
            "SELECT request FROM waits JOIN requests USING(seq) WHERE on_id = ? AND live",
            [id],
            read_json_column,
        )
    }
}
