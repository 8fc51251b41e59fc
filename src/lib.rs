//! Signed mail and a task board for fleets of AI agents, over a private git repository.
//!
//! [`seat`] is the API. The other modules hold the types that it takes and returns. Until version 1.0, any of it may
//! change.
//!
//! ```
//! use git_confer::format::Layout;
//! use git_confer::seat::{Context, Draft, Joining, Selector, SendOptions};
//! use git_confer::state::{Home, Place};
//!
//! // A real program would use `context_here()` unchanged. This example uses a temporary directory.
//! let dir = tempfile::tempdir()?;
//! let home = Home::at(dir.path().join("home"));
//! let place = Place::new(home.clone(), dir.path().into(), None);
//! let context = Context { home, place, ..git_confer::context_here()? };
//!
//! let (hub, role) = (Some("hub.git".into()), "alice".parse()?);
//! let joining = Joining { hub, role, signing_key: None, card: Default::default(), bind: true, yes: false };
//! context.init(&joining, Layout::Paged)?;
//!
//! let hub = context.open(&Selector::default())?;
//! let seat = hub.seat()?;
//! seat.send(&Draft { to: vec!["alice".into()], body: "Hello".into(), ..Draft::default() }, &SendOptions::default())?;
//!
//! let inbox = seat.inbox(None)?;
//! assert_eq!(inbox.letters[0].message.body.raw(), "Hello");
//! seat.mark_shown(&inbox)?;
//! # anyhow::Ok(())
//! ```
//!
//! [`error::Failure::of`] gives any error's code and next step.

mod admin;
mod cli;
mod context;
pub mod error;
mod fold;
pub mod format;
mod git;
mod git_hook;
mod harness;
mod logging;
mod mcp;
mod process;
mod query;
mod remote_helper;
mod render;
mod replica;
pub mod seat;
mod send;
mod setup;
pub mod state;
mod system;
mod trust;
mod watch;
mod web;

pub use process::context_here;

/// What the binaries, tests, benchmarks and fuzz targets of this package use. It is not part of the library API.
#[doc(hidden)]
pub mod internal {
    pub use crate::cli::{build_command, main as run_cli, render_man_pages};
    pub use crate::fold::liveness::{Liveness, get_heartbeat_interval};
    pub use crate::fold::{FoldOutcome, fold_commit};
    pub use crate::git::{
        Address, Author, CommitBuilder, LogRelation, MAIN_REF, ObjectDatabase, RawCommit, Repo, order_commits,
        parse_commits, strip_credentials,
    };
    pub use crate::git_hook::{main as run_git_hook, parse_ref_update};
    pub use crate::harness::Input;
    pub use crate::logging::init_logging;
    pub use crate::remote_helper::{Options, Request, main as run_remote_helper};
    pub use crate::render::format_frame;
    pub use crate::state::index::Index;
    pub use crate::system::create_directory_atomically;
    pub use crate::trust::screen::features::{BUCKET_COUNT, for_each_sentence};
    pub use crate::trust::screen::{CATEGORIES, WEIGHT_SCALE, WINDOW_SENTENCE_COUNT, compute_length_norm};
    pub use crate::trust::{
        FallbackPolicy, Origin, Provenance, Proximity, Signer, SigningKey, Status, Tier, WakeConditions, WakePolicy,
        detect_injection, find_secret, may_start_turn, normalize_confusables, sign_commit,
    };
    pub use crate::web::to_html;
}
