//! Imports this user's pins and read marks from confer-cli.

use super::Replica;
use super::seat::Seat;
use crate::context::NoticeLevel;
use crate::error::Result;
use crate::format::Oid;

impl Replica<'_> {
    /// On the first sync this runs before the log's keys are pinned, so that a conflicting key raises an alarm.
    pub(crate) fn import_confer_cli_pins(&self, root: Oid) -> Result<()> {
        let (existing_pins, mut imported_pins) =
            (self.store.list_pins()?, self.context.home.load_confer_cli_pins(root)?);
        imported_pins.retain(|(role, pin)| {
            existing_pins
                .get(role)
                .is_none_or(|existing| existing.key == pin.key && pin.is_confirmed && !existing.is_confirmed)
        });
        if !imported_pins.is_empty() {
            self.store.with_write_transaction(|| {
                imported_pins.iter().try_for_each(|(role, pin)| self.store.pin_key(role, pin.key, pin.is_confirmed))
            })?;
            let confirmed_count = imported_pins.iter().filter(|(_, pin)| pin.is_confirmed).count();
            self.context.emit_notice(
                NoticeLevel::Info,
                format!("imported {} pin(s) from confer-cli, {confirmed_count} confirmed", imported_pins.len()),
            );
        }
        Ok(())
    }
}

impl Seat<'_> {
    /// Imports confer-cli's current pins, and its read marks if `is_new_seat`.
    pub(crate) fn import_confer_cli_state(&self, is_new_seat: bool) -> Result<()> {
        let replica = self.replica;
        let Some(root) = replica.index.get_root()? else { return Ok(()) };
        replica.import_confer_cli_pins(root)?;
        let marks = if is_new_seat {
            replica.context.home.load_confer_cli_read_marks(root, &self.role)?
        } else {
            return Ok(());
        };
        if marks.read_cursor.is_none() && marks.read_ids.is_empty() {
            return Ok(());
        }
        let mut read_seqs = Vec::new();
        for item in self.list_unread(0, usize::MAX, |item| item.author.is_some())? {
            let header = replica.index.load_message(item.seq)?.message.header;
            // confer-cli's inbox excluded copies and broadcasts.
            let is_direct_recipient = header.to.iter().any(|name| name.raw() == self.role.as_str());
            let is_covered_by_cursor = marks.read_cursor.as_ref().is_some_and(|cursor| header.id <= *cursor);
            read_seqs.extend(
                (marks.read_ids.contains(&header.id) || (is_direct_recipient && is_covered_by_cursor))
                    .then_some(item.seq),
            );
        }
        if let marked_count @ 1.. = self.mark_seqs_read(read_seqs.into_iter())? {
            replica.context.emit_notice(
                NoticeLevel::Info,
                format!("{marked_count} message(s) stay read, as they are in confer-cli"),
            );
        }
        Ok(())
    }
}
