//! Terminal output, and the text that agents read through MCP and hooks.

mod board;
mod code;
mod demo;
mod fleet;
mod frame;
mod health;
mod hub;
mod layout;
mod message;
mod notice;
mod outbox;
mod page;
mod roster;
mod setup;
mod tools;
mod trust;
mod watch;

pub(crate) use board::{format_board, format_work};
pub(crate) use code::format_reference;
pub use frame::format_frame;
pub(crate) use health::format_checks;
pub(crate) use hub::format_seats;
pub(crate) use layout::{format_count, format_duration, format_list, format_table};
pub(crate) use message::{format_full_message, format_name, list_inbox_diagnostics};
pub(crate) use notice::{AgentInterface, format_brief, format_notice};
pub(crate) use page::{MAX_LISTED_COUNT, OutputConsumer, Page, format_excerpt, format_outbox_page};
pub(crate) use roster::format_roster;
pub(crate) use tools::{SERVER_NAME, format_sandbox_hint, rewrite_advice_for_mcp};
pub(crate) use watch::format_event_line;

pub(crate) trait ToText {
    /// Returns complete lines, without the final newline. Untrusted text is sanitised.
    fn to_text(&self) -> String;
}
