//! Sending messages, from an [`Action`] to the hub or the outbox.

mod action;
mod checkout;
mod claim;
mod code_ref;
mod compose;
mod delivery;
mod draft;
mod group;
mod idempotency;
mod pipeline;

pub use action::Action;
pub(crate) use action::ActionFields;
pub(crate) use checkout::{fast_forward_checkout, find_checkout, write_draft};
pub use delivery::{Delivery, SendOptions, Sent};
pub(crate) use delivery::{load_published, retry_outbox_item};
pub use draft::Draft;
pub(crate) use group::edit_group;
pub(crate) use pipeline::{select_destination, send_draft};
