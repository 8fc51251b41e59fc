//! Read receipts. They may have false negatives, but no false positives.

use super::snapshot::Snapshot;
use crate::error::Result;
use crate::format::{MessageId, Name};
use crate::replica::Replica;

/// The recipients of one message, by whether they have read it.
#[derive(Debug, Clone)]
pub(crate) struct Receipts {
    pub id: MessageId,
    /// Roles that replied to it or acted on it, or signed a heartbeat whose read cursor is past it.
    pub seen_by: Vec<Name>,
    /// Recipients whose last heartbeat does not show it as read.
    pub pending_by: Vec<Name>,
    pub no_heartbeat_by: Vec<Name>,
}

/// Covers the recipients of message `id`, and any other role that replied to it.
pub(crate) fn get_receipts(replica: &Replica, id: &MessageId) -> Result<Receipts> {
    let snapshot = Snapshot::open(replica)?;
    let (stored, heartbeats) = (replica.find_message(id)?, replica.list_heartbeats()?);
    let (seq, view) = (stored.seq, snapshot.build_view(stored)?);
    let id = view.message.header.id;
    let reply_seqs = replica.index.list_linked_seqs(&id)?.into_iter().filter(|&linked_seq| linked_seq > seq);
    let mut replies = snapshot.load_views(reply_seqs)?;
    replies.retain(|reply| reply.trust.status.is_signed());
    let mut receipts = Receipts { id, seen_by: Vec::new(), pending_by: Vec::new(), no_heartbeat_by: Vec::new() };
    for role in replica.index.list_roles()? {
        let name = &role.name;
        let is_recipient = replica.index.list_mail(&role, seq - 1, 1, |_| Ok(true))?.iter().any(|item| item.seq == seq);
        let has_replied = name.as_str() != view.message.header.from.raw()
            && replies.iter().any(|reply| reply.message.header.from.raw() == name.as_str());
        // A read cursor skips unsigned mail, so it is no evidence that such a message was read.
        let cursor = heartbeats
            .get(name)
            .and_then(|heartbeat| heartbeat.get_read_cursor())
            .filter(|_| view.trust.status.is_signed());
        let roles = match () {
            () if has_replied || (is_recipient && replica.index.get_seq_after(cursor)? > seq) => &mut receipts.seen_by,
            () if !is_recipient => continue,
            () if heartbeats.contains_key(name) => &mut receipts.pending_by,
            () => &mut receipts.no_heartbeat_by,
        };
        roles.push(name.clone());
    }
    Ok(receipts)
}
