//! A role's read marks and read cursor.

use std::collections::BTreeSet;

use super::seat::Seat;
use crate::error::Result;
use crate::fold::Seq;
use crate::format::{Header, Oid};
use crate::state::{MailItem, SeatRecord};

impl Seat<'_> {
    /// Returns the oldest `limit` unread items after `after_seq` that satisfy `predicate`.
    pub(crate) fn list_unread(
        &self,
        after_seq: Seq,
        limit: usize,
        predicate: impl Fn(&MailItem) -> bool,
    ) -> Result<Vec<MailItem>> {
        let (index, store) = (&self.replica.index, &self.replica.store);
        store.with_read_transaction(|| {
            let cursor_seq = index.get_seq_after(store.get_seat(&self.role)?.and_then(|seat| seat.read_cursor))?;
            index.list_mail(&self.replica.require_role(&self.role)?, cursor_seq.max(after_seq), limit, |item| {
                Ok(predicate(item) && !store.is_marked_read(&self.role, item.blob, item.author.is_some())?)
            })
        })
    }

    /// Returns the last commit up to which this role has no unread signed mail.
    pub(crate) fn compute_read_cursor(&self) -> Result<Option<Oid>> {
        self.find_commit_before_first_unread(|item| item.author.is_some())
    }

    fn find_commit_before_first_unread(&self, predicate: impl Fn(&MailItem) -> bool) -> Result<Option<Oid>> {
        let index = &self.replica.index;
        index.with_read_transaction(|| match self.list_unread(0, 1, predicate)?.first() {
            Some(item) => index.find_commit_before(item.seq),
            None => index.get_tip(),
        })
    }

    /// Marks `items` as read and advances the read cursor. Returns the number of signed items.
    pub(crate) fn mark_items_read(&self, items: &[MailItem]) -> Result<usize> {
        let store = &self.replica.store;
        if !items.is_empty() {
            store.with_write_transaction(|| {
                items.iter().try_for_each(|item| store.mark_read(&self.role, item.blob, item.author.is_some()))?;
                let (seat, read_cursor) =
                    (store.get_seat(&self.role)?, self.find_commit_before_first_unread(|_| true)?);
                seat.map_or(Ok(()), |seat| store.save_seat(&self.role, &SeatRecord { read_cursor, ..seat }))
            })?;
        }
        Ok(items.iter().filter(|item| item.author.is_some()).count())
    }

    /// Marks as read the messages in `seqs` that are unread mail of this role.
    pub(crate) fn mark_seqs_read(&self, seqs: impl Iterator<Item = Seq>) -> Result<usize> {
        self.mark_items_read(&self.list_unread_by_seq(seqs)?)
    }

    pub(crate) fn list_unread_by_seq(&self, seqs: impl Iterator<Item = Seq>) -> Result<Vec<MailItem>> {
        let seqs: BTreeSet<_> = seqs.collect();
        let Some((first, last)) = seqs.first().zip(seqs.last()) else { return Ok(Vec::new()) };
        // Accepting items after `last` makes the scan reach its limit and stop there.
        let mut items = self.list_unread(first - 1, seqs.len(), |item| item.seq > *last || seqs.contains(&item.seq))?;
        items.retain(|item| item.seq <= *last);
        Ok(items)
    }

    pub(crate) fn mark_linked_messages_read(&self, sent_header: &Header) -> Result<()> {
        let targets = sent_header
            .list_linked_ids()
            .map(|id| self.replica.index.find_message_record(id))
            .collect::<Result<Vec<_>>>()?;
        self.mark_seqs_read(targets.into_iter().flatten().map(|target| target.seq)).map(drop)
    }
}
