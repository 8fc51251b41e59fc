//! `index.db`: the fold of a log, cached so that no command scans the history. Disposable.

mod ancestry;
mod query;
mod transaction;

pub(crate) use query::{MailItem, StoredMessage};
pub(crate) use transaction::IndexTransaction;

use std::path::Path;

use super::db::Db;
use crate::error::Result;
use crate::system::Deadline;

/// Increment it whenever the schema or a rule of the fold changes: the index is then rebuilt.
pub(super) const VERSION: u32 = 7;
/// A message's `seq` is its commit's position, shifted left by this many bits, plus its index in that commit.
const POSITION_SHIFT: u32 = 20;
const FILE: &str = "index.db";

const TABLES: &[&str] = &[
    "commits", "findings", "roles", "groups", "keyless", "messages", "once", "links", "mail", "activity", "requests",
    "waits", "floors", "shapes", "concerns", "signers",
];
const SCHEMA: &str = "
    CREATE TABLE commits(position INTEGER PRIMARY KEY, id BLOB UNIQUE, native INT, main INT,
        weight INT, foreign_root BLOB, ancestor_floor INT, ancestor_start INT);
    CREATE TABLE signers(key TEXT PRIMARY KEY, seq INT) WITHOUT ROWID;
    CREATE TABLE findings(position INT, finding TEXT);
    CREATE TABLE roles(name TEXT UNIQUE, key TEXT, role TEXT);
    CREATE TABLE shapes(shape TEXT, role TEXT, is_id INT, UNIQUE(shape, role));
    CREATE INDEX shapes_of_role ON shapes(role);
    CREATE TABLE groups(name TEXT PRIMARY KEY, members TEXT) WITHOUT ROWID;
    CREATE TABLE keyless(name TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE messages(seq INTEGER PRIMARY KEY, id TEXT UNIQUE, id_backwards TEXT UNIQUE, path TEXT, blob BLOB,
        author TEXT, forged INT, topic TEXT, time INT, ignored TEXT, header TEXT, body TEXT);
    CREATE INDEX signed_paths ON messages(path) WHERE author IS NOT NULL;
    CREATE INDEX unsigned ON messages(forged) WHERE author IS NULL;
    CREATE INDEX topics ON messages(topic);
    CREATE TABLE once(author TEXT, key TEXT, id TEXT, PRIMARY KEY(author, key)) WITHOUT ROWID;
    CREATE TABLE links(target TEXT, seq INT, PRIMARY KEY(target, seq)) WITHOUT ROWID;
    CREATE TABLE mail(role TEXT, seq INT, route INT, blob BLOB, author TEXT, PRIMARY KEY(role, seq)) WITHOUT ROWID;
    CREATE TABLE activity(topic TEXT, author TEXT, messages INT, requests INT, last INT,
        PRIMARY KEY(topic, author)) WITHOUT ROWID;
    CREATE INDEX activity_by_author ON activity(author);
    CREATE TABLE requests(seq INTEGER PRIMARY KEY, id TEXT UNIQUE, live INT, priority INT, holder TEXT, request TEXT);
    CREATE INDEX live_requests ON requests(priority) WHERE live;
    CREATE INDEX held_requests ON requests(holder) WHERE holder IS NOT NULL;
    CREATE TABLE concerns(role TEXT, seq INT, PRIMARY KEY(role, seq)) WITHOUT ROWID;
    CREATE TABLE floors(seq INTEGER PRIMARY KEY, range TEXT);
    CREATE TABLE waits(on_id TEXT, seq INT, PRIMARY KEY(on_id, seq)) WITHOUT ROWID;
";

pub struct Index {
    db: Db,
}

impl Index {
    pub(crate) fn open(hub_directory: &Path, deadline: &Deadline) -> Result<Self> {
        Db::open_disposable(&hub_directory.join(FILE), SCHEMA, VERSION, query::SELECT_TIP, deadline)
            .map(|db| Self { db })
    }

    pub fn open_in_memory() -> Result<Self> {
        Ok(Self { db: Db::create(Path::new(":memory:"), SCHEMA, VERSION)? })
    }

    pub(crate) fn delete_files(hub_directory: &Path) -> Result<()> {
        Db::delete_files(&hub_directory.join(FILE))
    }
}

fn reverse_id(id: &crate::format::MessageId) -> String {
    id.as_str().chars().rev().collect()
}
