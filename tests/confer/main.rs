//! The binaries against real git, in an emptied environment. Tests in `tier2` also need sshd and
//! confer-cli, and run with `cargo test --test confer -- --ignored`.

#![allow(unreachable_pub, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod advice;
mod board;
mod caution;
mod clone;
mod code;
mod contract;
mod crashes;
mod credentials;
mod deadlines;
mod docs;
mod doctor;
mod envelope;
mod fixture;
mod fold_properties;
mod gate;
mod handwritten;
mod harness;
mod hooks;
mod hostile_hubs;
mod identity;
mod lapses;
mod layers;
mod limits;
mod local_faults;
mod logging;
mod mail;
mod mcp;
mod merges;
mod moving;
mod outbox;
mod presence;
mod read_marks;
mod recovery;
mod remote_hubs;
mod scenarios;
mod screening;
mod search;
mod seats;
mod secrets;
mod sending;
mod sessions;
mod setup;
mod snapshots;
mod support;
mod surroundings;
mod tier2;
mod trust;
mod waiting;
mod waking;
mod web;
