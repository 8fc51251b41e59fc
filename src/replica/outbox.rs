//! Lists and drops outbox entries, and resolves those that are published or in doubt.

use jiff::SignedDuration;

use super::Replica;
use super::lock::ReplicaLock;
use super::seat::Seat;
use crate::context::NoticeLevel;
use crate::error::{Code, Result};
use crate::format::{Message, MessageId, Oid};
use crate::state::{OutboxEntry, OutboxStatus};

/// The period after publication during which the retry of a failed send is deduplicated.
const RETRY_WINDOW: SignedDuration = SignedDuration::from_hours(1);

/// A message that is not on the hub.
pub(crate) struct OutboxItem {
    pub message: Message,
    pub hub: String,
    pub status: OutboxStatus,
}

impl Replica<'_> {
    pub(crate) fn is_published(&self, entry: &OutboxEntry) -> Result<bool> {
        let record = self.index.find_message_record(&entry.id)?;
        Ok(record.is_some_and(|record| record.blob == entry.blob && record.author.as_ref() == Some(&entry.role)))
    }

    /// Removes each entry that is in the log with the same blob and signer.
    pub(crate) fn remove_published_entries(&self) -> Result<()> {
        let retry_deadline = self.context.get_current_time().checked_add(RETRY_WINDOW)?;
        self.store.with_write_transaction(|| {
            for (entry, _) in self.store.list_outbox_entries()? {
                if self.is_published(&entry)? {
                    self.store.remove_published_entry(&entry.id, &entry.role, retry_deadline)?;
                }
            }
            Ok(())
        })
    }

    /// Returns each entry with the base commit of its push.
    pub(crate) fn list_in_doubt_entries(&self) -> Result<Vec<(OutboxEntry, Option<Oid>)>> {
        let extract_base =
            |(entry, status)| if let OutboxStatus::InDoubt(base) = status { Some((entry, base)) } else { None };
        Ok(self.store.list_pending_entries()?.into_iter().filter_map(extract_base).collect())
    }

    /// Returns the queued and refused messages of the selected roles, or of every seat if `roles` is empty. Oldest
    /// first.
    pub(crate) fn list_outbox(&self) -> Result<Vec<OutboxItem>> {
        let entries = self
            .store
            .list_outbox_entries()?
            .into_iter()
            .filter(|(entry, _)| self.roles.is_empty() || self.roles.contains(&entry.role));
        entries
            .map(|(entry, status)| {
                Ok(OutboxItem { message: entry.parse_message()?, hub: self.address.to_string(), status })
            })
            .collect()
    }

    /// Returns the item of [`Replica::list_outbox`] whose id starts or ends with `fragment`. Fails unless exactly one
    /// does.
    pub(crate) fn find_outbox_item(&self, fragment: &MessageId) -> Result<OutboxItem> {
        let mut items = self.list_outbox()?;
        items.retain(|item| item.message.header.id.matches_fragment(fragment));
        let code = if items.is_empty() { Code::UnknownId } else { Code::AmbiguousId };
        let failure = code.with_message(format!("{} unpublished messages match {fragment}", items.len()));
        let [item] = items.try_into().map_err(|_| failure.with_hint("`git confer outbox` lists them"))?;
        Ok(item)
    }

    pub(crate) fn count_pending_entries(&self) -> Result<usize> {
        Ok(self.store.list_pending_entries()?.len())
    }
}

impl ReplicaLock<'_> {
    /// Must be called after a fetch.
    pub(crate) fn drain_outbox(&self) -> Result<()> {
        self.resolve_in_doubt_entries()?;
        self.flush_outbox(None)
    }

    /// A delayed push can be applied as long as the hub's tip is its `base`, so this first advances the tip with an
    /// empty commit. An entry stays in doubt if the key to sign that commit cannot be read.
    fn resolve_in_doubt_entries(&self) -> Result<()> {
        for (entry, base) in self.list_in_doubt_entries()? {
            if self.get_accepted_tip()? == base {
                let Ok(key) = self.read_key(&entry.role, &entry.key_file) else { continue };
                self.publish_empty_commit(&entry.role, &key, &format!("withdraw {}", entry.id))?;
            }
            if self.is_published(&entry)? {
                let header = entry.parse_message()?.header;
                let (kind, id) = (&header.kind, header.get_subject_id().as_short_str());
                self.context.emit_notice(
                    NoticeLevel::Info,
                    format!("the {kind} {id} by {} was published by an earlier attempt", entry.role),
                );
            } else {
                let failure = Code::Unreachable.with_message("its push never reached the hub");
                self.store.mark_refused(&entry.id, failure.with_hint("run the command again if it is still needed"))?;
            }
        }
        self.remove_published_entries()
    }
}

impl Seat<'_> {
    /// Permanently deletes a queued or refused message, and returns it.
    pub(crate) fn drop_outbox_item(&self, fragment: &MessageId) -> Result<OutboxItem> {
        // Prevents a concurrent push of the message.
        let _lock = self.replica.acquire_lock()?;
        self.replica.remove_published_entries()?;
        let item = self.replica.find_outbox_item(fragment)?;
        if matches!(item.status, OutboxStatus::InDoubt(_)) {
            let failure =
                Code::OutcomeUnknown.with_message(format!("it is still unknown whether {fragment} was published"));
            return Err(failure.with_hint("run `git confer sync`, which finds the outcome").into());
        }
        self.replica.store.remove_unpublished_entry(&item.message.header.id).map(|()| item)
    }
}
