//! Parsing and serialization of everything stored in a hub. No I/O.

mod card;
mod command_hints;
mod frontmatter;
mod heartbeat;
mod id;
mod kind;
mod lint;
mod manifest;
mod message;
mod name;
mod oid;
pub mod path;
mod reference;
mod time_spec;
mod tokenizer;
mod unsafe_chars;
mod untrusted;
mod version;

pub use card::{Card, Intent, Members};
pub use command_hints::{quote_shell_word, replace_suggested_commands};
pub use frontmatter::{MAX_BODY_BYTES, MAX_FILE_BYTES, ParseError, decode_text, decode_utf8, normalize_body};
pub use heartbeat::Heartbeat;
pub use id::MessageId;
pub use kind::Kind;
pub use lint::find_ineffective_lines;
pub use manifest::{Layout, MANIFEST_PATH, Manifest, PEER_ID_PATH, PEER_MARKER_PATH};
pub use message::{Header, Message, Priority, Resolution};
pub use name::Name;
pub use oid::Oid;
pub use reference::CodeRef;
pub use time_spec::{TimeSpec, parse_duration};
pub use tokenizer::tokenize_words;
pub use unsafe_chars::{TextSegment, is_invisible, is_unsafe_char, split_segments};
pub use untrusted::Untrusted;
pub use version::{CLIENT, get_client_version, parse_version_range};

/// The hub's top-level directories.
pub const THREADS_DIRECTORY: &str = "threads";
pub const ROLES_DIRECTORY: &str = "roles";
pub const GROUPS_DIRECTORY: &str = "groups";

/// Joins the first five `items` with commas, followed by a count of the rest.
pub fn format_truncated_list(items: impl IntoIterator<Item: std::fmt::Display>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(5).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        remaining_count => format!("{shown} and {remaining_count} more"),
    }
}
