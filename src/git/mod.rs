//! Repositories, objects, refs and transports. All git-specific code is in this module.

mod address;
mod clone;
mod command;
pub(crate) mod hooks;
mod jujutsu;
mod object;
mod project;
mod refs;
mod relocation;
mod repack;
mod repo;
mod transport;
mod worktree;

pub(crate) use address::resolve_path;
pub use address::{Address, strip_credentials};
pub(crate) use command::GitCommand;
pub use object::commit::RawCommit;
pub use object::commit_builder::{Author, CommitBuilder};
pub(crate) use object::commit_parser::load_manifest;
pub use object::commit_parser::parse_commits;
pub(crate) use object::heartbeat;
pub use object::objects::ObjectDatabase;
pub(crate) use object::pack::Pack;
pub(crate) use object::secrets::find_first_secret;
pub(crate) use object::transfer::{copy_history, hard_link_packs};
pub use object::walk::{LogRelation, OrderedCommit, order_commits};
pub(crate) use object::walk::{RESTORE_SUBJECT, find_newest_merge, was_restored};
pub(crate) use project::ProjectObject;
pub use refs::MAIN_REF;
pub(crate) use refs::PRESENCE_REF_PREFIX;
pub use repo::Repo;
pub(crate) use transport::exposure;
pub(crate) use transport::long_poll;
pub(crate) use transport::{LongPollOutcome, SwapOutcome, Transport, TransportContext};
pub(crate) use worktree::Worktree;
