//! Records that output has reached its reader. A front end builds marks for what it rendered, writes its output, and
//! then commits the marks.

use super::inbox::Inbox;
use super::message::MessageView;
use super::readiness::collect_shown_readiness;
use super::snapshot::Snapshot;
use crate::context::{Context, ResolvedHub, Selector};
use crate::error::Result;
use crate::fold::board::Request;
use crate::format::{Kind, MessageId};
use crate::replica::{Replica, Seat, SyncPolicy};
use crate::state::{CursorFile, ListenerCursor, MailItem};
use crate::system::is_invariant_disabled;

/// The read marks, reported refusals and listener cursor for one seat's part of a response. Dropping it without a
/// commit has no effect.
#[derive(Clone)]
#[must_use]
pub struct PendingReadMarks {
    resolved_hub: ResolvedHub,
    mail: Vec<MailItem>,
    refusals: Vec<MessageId>,
    pub(crate) cursor_update: Option<CursorUpdate>,
}

/// A listener's next cursor, and the file to save it to.
#[derive(Clone)]
pub(crate) struct CursorUpdate {
    pub file: CursorFile,
    pub cursor: ListenerCursor,
}

impl CursorUpdate {
    pub(super) fn save(&self) -> Result<()> {
        self.file.save(&self.cursor)
    }
}

impl PendingReadMarks {
    /// For events, which mark no mail read.
    pub(crate) fn for_cursor(seat: &Seat, cursor_update: Option<CursorUpdate>) -> Self {
        Self { resolved_hub: seat.replica.to_resolved_hub(), mail: Vec::new(), refusals: Vec::new(), cursor_update }
    }

    /// For exactly the messages and refusals in `inbox`.
    pub fn for_inbox(seat: &Seat, inbox: &Inbox) -> Result<Self> {
        let mut mail = find_unread(seat, &inbox.letters)?;
        mail.extend(inbox.unsigned_mail.iter().cloned());
        if is_invariant_disabled("no-mail-lost") {
            mail = seat.list_unread(0, usize::MAX, |_| true)?;
        }
        let refusals = inbox.refusals.iter().map(|refusal| refusal.message.header.id.clone()).collect();
        Ok(Self { mail, refusals, ..Self::for_cursor(seat, inbox.readiness_cursor.clone()) })
    }

    /// For the `messages` that are unread mail of `seat`.
    pub fn for_messages(seat: &Seat, messages: &[MessageView]) -> Result<Self> {
        let is_shown = |request: &Request| messages.iter().any(|view| view.message.header.id == request.id);
        let has_request = messages.iter().any(|view| view.message.header.kind == Kind::Request);
        let cursor_update =
            has_request.then(|| collect_shown_readiness(seat, &Snapshot::open(seat.replica)?, is_shown)).transpose()?;
        Ok(Self { mail: find_unread(seat, messages)?, ..Self::for_cursor(seat, cursor_update.flatten()) })
    }

    /// Call after the output has been written.
    pub fn commit(&self, seat: &Seat) -> Result<()> {
        self.commit_after(seat, &mut || Ok(()))
    }

    /// Commits the marks of several seats if `finish_output`, which writes the last byte of the output, succeeds.
    pub(crate) fn commit_all(
        context: &Context,
        selector: &Selector,
        marks: &[Self],
        finish_output: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let Some((first, rest)) = marks.split_first() else { return finish_output() };
        let mut commit_rest = || Self::commit_all(context, selector, rest, finish_output);
        if first.is_cursor_only() {
            return commit_rest().and_then(|()| first.save_cursor());
        }
        first.commit_after(
            &Replica::open(context, first.resolved_hub.clone(), selector, SyncPolicy::Skip)?.seat()?,
            &mut commit_rest,
        )
    }

    fn is_cursor_only(&self) -> bool {
        self.mail.is_empty() && self.refusals.is_empty()
    }

    fn save_cursor(&self) -> Result<()> {
        self.cursor_update.iter().try_for_each(CursorUpdate::save)
    }

    /// Holds an exclusive transaction from before `finish_output` until the commit, so any process that acts on the
    /// finished output sees the marks.
    fn commit_after(&self, seat: &Seat, finish_output: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let (store, mut finish) = (&seat.replica.store, || finish_output().and_then(|()| self.save_cursor()));
        if self.is_cursor_only() {
            return finish();
        }
        store.with_exclusive_transaction(|| {
            seat.mark_items_read(&self.mail)?;
            self.refusals.iter().try_for_each(|id| store.mark_refusal_reported(id))?;
            finish()
        })?;
        // A seat that exists only through its key, as in a CI job, keeps its read cursor only in its heartbeat.
        if seat.replica.explicit_key_file.is_some() {
            seat.get_heartbeat_timestamp_file().remove();
            seat.publish_heartbeat();
        }
        Ok(())
    }
}

/// Looks each message up by id, since a merge may have reordered the log after `messages` were listed.
fn find_unread(seat: &Seat, messages: &[MessageView]) -> Result<Vec<MailItem>> {
    let (_transaction, mut seqs) = (seat.replica.index.begin_read()?, Vec::new());
    for view in messages {
        let record = seat.replica.index.find_message_record(&view.message.header.id)?;
        seqs.extend(record.filter(|record| record.blob == view.blob).map(|record| record.seq));
    }
    seat.list_unread_by_seq(seqs.into_iter())
}
