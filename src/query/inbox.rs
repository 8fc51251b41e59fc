//! Unread mail. Listing does not mark it read: a front end marks the messages that it has shown in full.

use super::board::{RequestListing, list_unfinished_work};
use super::message::{MessageView, load_body};
use super::read_marks::CursorUpdate;
use super::readiness::collect_all_readiness;
use super::snapshot::Snapshot;
use crate::error::{Failure, Result};
use crate::fold::Seq;
use crate::format::{Message, MessageId};
use crate::replica::Seat;
use crate::state::{MailItem, OutboxStatus};

/// Unread mail, oldest first, and the role's unfinished work.
pub struct Inbox {
    pub letters: Vec<MessageView>,
    /// The number of unread messages beyond the requested limit.
    pub omitted_count: usize,
    /// Messages for this role that are not signed by their senders.
    pub(crate) unsigned_mail: Vec<MailItem>,
    /// The number of messages that a front end has shown, in full or in part.
    pub shown_count: usize,
    pub refusals: Vec<RefusedMessage>,
    pub work: RequestListing,
    pub(crate) readiness_cursor: Option<CursorUpdate>,
}

/// A queued message that was refused when the outbox was flushed.
#[derive(Debug, Clone)]
pub struct RefusedMessage {
    pub message: Message,
    pub failure: Failure,
}

impl Inbox {
    /// Counts the unsigned messages for this role, which `letters` excludes.
    pub fn count_unsigned(&self) -> usize {
        self.unsigned_mail.len()
    }
}

/// Returns the oldest `limit` unread messages, with the role's refusals and unfinished work.
pub(crate) fn load_inbox(seat: &Seat, limit: Option<usize>) -> Result<Inbox> {
    let inbox = load_inbox_headers(seat, limit)?;
    Ok(Inbox {
        letters: inbox.letters.iter().map(|view| load_body(seat.replica, view)).collect::<Result<_>>()?,
        ..inbox
    })
}

/// Like [`load_inbox`], without the message bodies.
pub(crate) fn load_inbox_headers(seat: &Seat, limit: Option<usize>) -> Result<Inbox> {
    let snapshot = Snapshot::open(seat.replica)?;
    let (unread, unsigned_mail) = list_unread(seat, &snapshot, 0)?;
    let letters = snapshot.load_header_views(unread.iter().map(|item| item.seq).take(limit.unwrap_or(usize::MAX)))?;
    let omitted_count = unread.len() - letters.len();
    Ok(Inbox {
        work: list_unfinished_work(seat, &snapshot, &letters)?,
        readiness_cursor: collect_all_readiness(seat, &snapshot)?,
        letters,
        omitted_count,
        unsigned_mail,
        shown_count: 0,
        refusals: list_refusals(seat)?,
    })
}

/// Returns the refusals that are neither shown nor acknowledged yet. The outbox also retains the others.
pub(crate) fn list_refusals(seat: &Seat) -> Result<Vec<RefusedMessage>> {
    let mut refusals = Vec::new();
    for (entry, status) in seat.replica.store.list_unreported_refusals(Some(&seat.role))? {
        if let OutboxStatus::Refused(failure) = status {
            refusals.push(RefusedMessage { message: entry.parse_message()?, failure });
        }
    }
    Ok(refusals)
}

/// Returns the unread mail after `after_seq`, as `(signed, unsigned)`.
pub(crate) fn list_unread(seat: &Seat, snapshot: &Snapshot, after_seq: Seq) -> Result<(Vec<MailItem>, Vec<MailItem>)> {
    let (mut signed, mut unsigned) = (Vec::new(), Vec::new());
    for item in seat.list_unread(after_seq, usize::MAX, |_| true)? {
        if snapshot.is_trusted_author(item.author.as_ref())? { &mut signed } else { &mut unsigned }.push(item);
    }
    Ok((signed, unsigned))
}

/// Marks message `id` read, or all messages if `id` is `None`. Returns how many were unread.
pub(crate) fn acknowledge_mail(seat: &Seat, id: Option<&MessageId>) -> Result<usize> {
    let mut refusals = list_refusals(seat)?;
    refusals.retain(|refusal| id.is_none_or(|id| refusal.message.header.id.matches_fragment(id)));
    let marked_count = match id.map(|id| seat.replica.find_message(id)) {
        None => {
            collect_all_readiness(seat, &Snapshot::open(seat.replica)?)?.iter().try_for_each(CursorUpdate::save)?;
            seat.mark_items_read(&seat.list_unread(0, usize::MAX, |_| true)?)?
        }
        Some(Err(_)) if !refusals.is_empty() => 0,
        Some(stored) => return seat.mark_seqs_read([stored?.seq].into_iter()),
    };
    refusals.iter().try_for_each(|refusal| seat.replica.store.mark_refusal_reported(&refusal.message.header.id))?;
    Ok(marked_count + refusals.len())
}

/// Counts signed mail only.
pub(crate) fn count_unread(seat: &Seat) -> Result<usize> {
    Ok(list_unread(seat, &Snapshot::open(seat.replica)?, 0)?.0.len())
}
