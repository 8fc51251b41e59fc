//! Reading, building, ordering and copying git objects.

pub(crate) mod commit;
pub(crate) mod commit_builder;
pub(crate) mod commit_parser;
pub(crate) mod heartbeat;
pub(crate) mod objects;
pub(crate) mod pack;
pub(crate) mod secrets;
pub(crate) mod transfer;
pub(crate) mod tree;
pub(crate) mod walk;
