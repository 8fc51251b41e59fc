//! `--json` output. The fields of the structs here are the released keys, in output order.
//!
//! A type from another module is embedded only if its serialised form is also stored on the hub or on disk. A result
//! that has no type in the library is a public struct here, which the front end constructs.

mod board;
mod code;
mod demo;
mod fleet;
mod health;
mod hub;
mod message;
mod outbox;
mod roster;
mod setup;
mod trust;
mod watch;

pub(crate) use board::build_request_message_event;
pub(crate) use code::list_mention_events;
pub(crate) use demo::{DemoNarration, DemoStep};
pub(crate) use hub::{HubSynced, LeaveReport, ServerListening};
pub(crate) use message::{DraftWritten, MailAcknowledged};
pub(crate) use outbox::DroppedMessage;
pub(crate) use setup::{FileChange, KeptItem, ManualStep};
pub(crate) use trust::{ScreenResult, TrustSettings};
pub(crate) use watch::{HubReconnected, build_watch_event};

use std::fmt::Write;

use serde::Serialize;

use crate::error::{Failure, Result};
use crate::format::is_unsafe_char;

/// Raised only if a key changes its meaning or is removed.
const JSON_VERSION: u32 = 1;

pub(crate) trait ToJson {
    /// The value of the `event` key.
    const EVENT: &str;

    /// The keys other than `event` and `v`.
    fn to_fields(&self) -> impl Serialize;

    fn to_event(&self) -> impl Serialize {
        build_event(Self::EVENT, self.to_fields())
    }
}

/// Implements [`ToJson`] for a type whose own fields are the keys.
macro_rules! define_event {
    ($type:ty, $event:literal) => {
        impl $crate::render::json::ToJson for $type {
            const EVENT: &'static str = $event;

            fn to_fields(&self) -> impl serde::Serialize {
                self
            }
        }
    };
}
use define_event;

define_event!(Failure, "error");

#[derive(Serialize)]
struct Envelope<T> {
    event: &'static str,
    v: u32,
    #[serde(flatten)]
    fields: T,
}

fn build_event<T>(event: &'static str, fields: T) -> Envelope<T> {
    Envelope { event, v: JSON_VERSION, fields }
}

/// Returns one line of JSON, in which characters that could control a terminal are `\u`-escaped.
pub(crate) fn format_line(value: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(value)?;
    if json.bytes().all(|byte| byte < 0x7f) {
        return Ok(json);
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match is_unsafe_char(character) {
            true => character.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(escaped, "\\u{unit:04x}"))?,
            false => escaped.push(character),
        }
    }
    Ok(escaped)
}
