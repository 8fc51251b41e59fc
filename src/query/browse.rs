//! Message, thread and topic queries.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use jiff::Timestamp;

use super::board::Task;
use super::code::{Citation, list_citations};
use super::message::{MessageView, load_body};
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::fold::Seq;
use crate::format::{Kind, MessageId, Name};
use crate::replica::Replica;
use crate::state::StoredMessage;

/// One message, with its board state if it is a request.
pub(crate) struct MessageDetails {
    pub view: MessageView,
    pub task: Option<Task>,
    /// Every transition of the request, whether applied or ignored.
    pub history: Vec<MessageView>,
    pub citations: Vec<Citation>,
}

/// Counts signed messages only.
#[derive(Debug, Clone)]
pub(crate) struct Topic {
    pub name: Name,
    pub message_count: u32,
    pub participants: Vec<Name>,
    pub last_activity: Timestamp,
    pub age_secs: i64,
    pub request_count: u32,
    pub open_request_count: usize,
}

impl Topic {
    /// Whether the topic has unfinished requests and no activity for `days`.
    pub(crate) fn is_stale(&self, days: u32) -> bool {
        self.open_request_count > 0 && self.age_secs >= i64::from(days) * 24 * 60 * 60
    }
}

/// Oldest first.
pub(crate) fn list_messages(
    replica: &Replica,
    topic: Option<&Name>,
    last_count: Option<u32>,
) -> Result<Vec<MessageView>> {
    Snapshot::open(replica)?.build_views(replica.index.list_latest_messages(0, topic, last_count)?)
}

/// Returns the messages in `window`, where index 0 is the newest, and the total count.
pub(crate) fn list_newest_messages(
    replica: &Replica,
    topic: Option<&Name>,
    window: Range<usize>,
) -> Result<(Vec<MessageView>, usize)> {
    let index = &replica.index;
    let snapshot = Snapshot::open(replica)?;
    Ok((snapshot.load_views(index.list_newest_seqs(topic, window)?.into_iter())?, index.count_messages(topic)?))
}

/// Follows parent links from `seq` to the first message of the thread.
pub(crate) fn find_thread_root(replica: &Replica, seq: Seq) -> Result<StoredMessage> {
    let mut stored = replica.index.load_message(seq)?;
    loop {
        let parent = stored
            .message
            .header
            .list_linked_ids()
            .next()
            .map(|link| replica.index.resolve_reference(link))
            .transpose()?
            .flatten();
        let Some(parent) = parent.filter(|parent| parent.seq < stored.seq) else { return Ok(stored) };
        stored = replica.index.load_message(parent.seq)?;
    }
}

/// Loads the message, signed or not, whose id has `id` as a prefix or suffix. Does not mark it read.
pub(crate) fn load_message(replica: &Replica, id: &MessageId) -> Result<MessageView> {
    let stored = replica.find_message(id)?;
    Snapshot::open(replica)?.build_view(stored)
}

/// Like [`load_message`], with the message's transitions and cited code.
pub(crate) fn load_message_details(replica: &Replica, id: &MessageId) -> Result<MessageDetails> {
    let snapshot = Snapshot::open(replica)?;
    let view = snapshot.build_view(replica.find_message(id)?)?;
    let id = &view.message.header.id;
    let task = snapshot.find_task(&view)?;
    let mut history = snapshot.load_views(replica.index.list_linked_seqs(id)?.into_iter())?;
    history.retain(|event| {
        let header = &event.message.header;
        let matches_id = |link: &Option<MessageId>| link.as_ref().is_some_and(|link| id.matches_fragment(link));
        (header.kind.is_transition() && matches_id(&header.of)) || matches_id(&header.supersedes)
    });
    Ok(MessageDetails { citations: list_citations(replica.context, &view)?, view, task, history })
}

/// Returns the task for each of `views`, or `None` where it is not a request.
pub(crate) fn find_tasks(replica: &Replica, views: &[MessageView]) -> Result<Vec<Option<Task>>> {
    // Most inboxes contain no request, so avoid reloading the roster.
    if views.iter().all(|view| view.message.header.kind != Kind::Request) {
        return Ok(vec![None; views.len()]);
    }
    let snapshot = Snapshot::open(replica)?;
    views.iter().map(|view| snapshot.find_task(view)).collect()
}

/// Returns every message transitively linked to `id`, in either direction, in log order.
pub(crate) fn load_thread(replica: &Replica, id: &MessageId) -> Result<Vec<MessageView>> {
    load_thread_headers(replica, id)?.iter().map(|view| load_body(replica, view)).collect()
}

/// Like [`load_thread`], without the bodies.
pub(crate) fn load_thread_headers(replica: &Replica, id: &MessageId) -> Result<Vec<MessageView>> {
    let snapshot = Snapshot::open(replica)?;
    let mut thread = BTreeMap::new();
    let mut pending_seqs = BTreeSet::from([replica.find_message(id)?.seq]);
    while let Some(seq) = pending_seqs.pop_first() {
        let stored = replica.index.load_header(seq)?;
        let mut linked_seqs = replica.index.list_linked_seqs(&stored.message.header.id)?;
        for link in stored.message.header.list_linked_ids() {
            linked_seqs.extend(replica.index.resolve_reference(link)?.map(|target| target.seq));
        }
        thread.insert(seq, stored);
        pending_seqs.extend(linked_seqs.into_iter().filter(|seq| !thread.contains_key(seq)));
    }
    snapshot.build_views(thread.into_values().collect())
}

/// Most recently active first.
pub(crate) fn list_topics(replica: &Replica) -> Result<Vec<Topic>> {
    let snapshot = Snapshot::open(replica)?;
    let mut open_counts = BTreeMap::<Name, usize>::new();
    for request in replica.index.list_unfinished_requests()? {
        *open_counts.entry(request.topic).or_default() += 1;
    }
    let mut topics = BTreeMap::new();
    for rows in replica.index.list_topic_activity()?.chunk_by(|left, right| left.topic == right.topic) {
        let Some(latest) = rows.iter().max_by_key(|row| row.last_seq) else { continue };
        let last_activity = replica.index.load_message(latest.last_seq)?.time;
        let topic = Topic {
            name: latest.topic.clone(),
            message_count: rows.iter().map(|row| row.message_count).sum(),
            participants: rows.iter().map(|row| row.author.clone()).collect(),
            last_activity,
            age_secs: snapshot.now.duration_since(last_activity).as_secs().max(0),
            request_count: rows.iter().map(|row| row.request_count).sum(),
            open_request_count: open_counts.get(&latest.topic).copied().unwrap_or(0),
        };
        topics.insert(latest.last_seq, topic);
    }
    Ok(topics.into_values().rev().collect())
}
