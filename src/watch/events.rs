//! Collects the events that a listener has not reported yet. Nothing here marks mail read.

use std::collections::BTreeSet;
use std::path::PathBuf;

use semver::VersionReq;
use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::fold::Seq;
use crate::fold::wake::{EventFilter, ReceivedMessage, Route};
use crate::format::{Name, get_client_version};
use crate::query::{
    CursorUpdate, MessageView, PendingReadMarks, RefusedMessage, Snapshot, Task, find_version_requirement_in,
    format_ready_condition, get_inbox_cursor_file, has_become_ready, list_ready_requests, list_refusals, load_body,
    needs_ready_event,
};
use crate::replica::{Replica, Seat};
use crate::state::{Alarm, CursorFile, ListenerCursor};

/// Each listener has its own cursor, so that none hides mail from another. The variant names are part of file names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Listener {
    /// Has one cursor per filter, so that an event that one filter skipped is still reported to another.
    Watch,
    Poll,
    /// The hook at the end of an agent's turn.
    TurnEnd,
    /// The hook between tool calls.
    MidTurn,
}

/// An event for a listener. Its message has no body until `load_event_body` loads it.
#[derive(Debug, Clone)]
pub enum Event {
    Mail(MessageView),
    /// A claim that replaced this role's claim, or a claim on this role's request, and the previous holder.
    Takeover(MessageView, Name),
    /// A request for this role that can be claimed now, and has no `Mail` event in the same batch.
    Ready(Box<Task>),
    /// The number of messages that an earlier watcher reported and that are still unread.
    Backlog(usize),
    Refused(RefusedMessage),
    Alarm(Alarm),
    /// This client's version does not satisfy the fleet's version requirement.
    UpdateAvailable(VersionReq),
}

/// Events in reporting order.
pub(crate) struct EventBatch {
    pub events: Vec<Event>,
    /// Commit after the events have been written; until then, they are reported again.
    pub marks: PendingReadMarks,
}

impl Event {
    /// Returns the message of a `Mail` or `Takeover` event.
    pub fn get_message(&self) -> Option<&MessageView> {
        match self {
            Self::Mail(view) | Self::Takeover(view, _) => Some(view),
            _ => None,
        }
    }

    /// Returns the key that records this event in a cursor's `notified_conditions`, or `None` for mail events.
    fn get_condition(&self) -> Option<String> {
        Some(match self {
            Self::Ready(task) => format_ready_condition(&task.request),
            Self::Refused(refusal) => format!("refused {}", refusal.message.header.id),
            Self::Alarm(alarm) => format!("alarm {}", alarm.id),
            Self::UpdateAvailable(range) => format!("update {range}"),
            Self::Mail(_) | Self::Takeover(..) | Self::Backlog(_) => return None,
        })
    }

    /// Unsigned events are emitted only on a JSON stream, whose reader checks `trust.status`.
    pub fn is_signed(&self) -> bool {
        self.get_message().is_none_or(|view| view.trust.status.is_signed())
    }
}

pub(crate) fn load_event_body(replica: &Replica, event: &Event) -> Result<Event> {
    Ok(match event {
        Event::Mail(view) => Event::Mail(load_body(replica, view)?),
        Event::Takeover(view, previous_holder) => Event::Takeover(load_body(replica, view)?, previous_holder.clone()),
        Event::Ready(task) => Event::Ready(Task { view: load_body(replica, &task.view)?, ..(**task).clone() }.into()),
        other => other.clone(),
    })
}

/// Keeps the first `max_count` events of `batch`, and adjusts its cursor so that the next call reports the rest.
/// Returns the number omitted.
pub(crate) fn truncate_batch(replica: &Replica, batch: &mut EventBatch, max_count: usize) -> Result<usize> {
    let omitted = batch.events.split_off(max_count.min(batch.events.len()));
    if let Some(CursorUpdate { cursor, .. }) = &mut batch.marks.cursor_update {
        if let Some(view) = omitted.first().and_then(Event::get_message) {
            (cursor.commit, cursor.first_omitted) = (replica.index.find_commit_before(view.seq)?, Some(view.seq));
        }
        omitted
            .iter()
            .filter_map(Event::get_condition)
            .for_each(|condition| _ = cursor.notified_conditions.remove(&condition));
    }
    Ok(omitted.len())
}

/// Returns the events that match `filter` and that `listener` has not reported yet.
pub(crate) fn collect_events(seat: &Seat, listener: Listener, filter: &EventFilter) -> Result<EventBatch> {
    let cursor_name = match listener {
        Listener::Watch => format!("watch-{}", hex::encode(&Sha256::digest(serde_json::to_vec(filter)?)[..4])),
        _ => listener.to_string(),
    };
    let (index, is_hook) = (&seat.replica.index, matches!(listener, Listener::TurnEnd | Listener::MidTurn));
    let file = match is_hook && seat.replica.context.session.is_some() {
        true => CursorFile::from_path(get_hook_state_path(seat, &cursor_name)),
        false => CursorFile::new(&seat.replica.directory, &seat.role, &cursor_name),
    };
    let old_cursor = file.load();
    let snapshot = Snapshot::open(seat.replica)?;
    let mut new_cursor = ListenerCursor { commit: index.get_tip()?, ..ListenerCursor::default() };
    let after_seq = match old_cursor.first_omitted {
        Some(seq) if index.find_commit_before(seq)? == old_cursor.commit => seq - 1,
        _ => index.get_seq_after(old_cursor.commit)?,
    };
    let mut events = list_mail_events(seat, &snapshot, filter, after_seq)?;
    let mut record_if_new = |condition: String| {
        new_cursor.notified_conditions.insert(condition.clone()) && !old_cursor.notified_conditions.contains(&condition)
    };
    let mail_seqs: BTreeSet<_> = events.iter().filter_map(Event::get_message).map(|view| view.seq).collect();
    let (role, shown_conditions) =
        (seat.replica.require_role(&seat.role)?, get_inbox_cursor_file(seat).load().notified_conditions);
    for request in list_ready_requests(seat, &snapshot, filter)? {
        let has_mail_event = mail_seqs.contains(&request.seq);
        // A notice costs the agent a turn, so a hook omits what the role has already been shown.
        let is_already_shown = is_hook
            && (!needs_ready_event(&request, &role) || shown_conditions.contains(&format_ready_condition(&request)));
        if record_if_new(format_ready_condition(&request)) && !has_mail_event && !is_already_shown {
            events.push(Event::Ready(snapshot.load_task_without_body(request)?.into()));
        }
    }
    let requirement = find_version_requirement_in(seat.replica, &snapshot)?
        .filter(|requirement| !requirement.is_satisfied_by(&get_client_version()));
    let conditions = list_refusals(seat)?
        .into_iter()
        .map(Event::Refused)
        .chain(seat.replica.store.list_open_alarms()?.into_iter().map(Event::Alarm))
        .chain(requirement.map(|requirement| Event::UpdateAvailable(requirement.range)));
    events.extend(conditions.filter(|event| event.get_condition().is_some_and(&mut record_if_new)));
    // Avoids a cursor write in every waiter for messages to other roles.
    let needs_save = old_cursor.notified_conditions != new_cursor.notified_conditions
        || after_seq == 0
        || filter.include_other_roles
        || listener == Listener::Poll
        || !seat.list_unread(after_seq, 1, |_| true)?.is_empty();
    let cursor_update = (needs_save && new_cursor != old_cursor).then_some(CursorUpdate { file, cursor: new_cursor });
    Ok(EventBatch { events, marks: PendingReadMarks::for_cursor(seat, cursor_update) })
}

/// Counts unread mail that precedes `batch`, for a starting watcher: the previous watcher's output may never have been
/// read.
pub(crate) fn build_backlog_event(seat: &Seat, batch: &EventBatch, filter: &EventFilter) -> Result<Option<Event>> {
    let first_new_seq = batch.events.iter().filter_map(Event::get_message).map(|view| view.seq).min();
    let unread = list_mail_events(seat, &Snapshot::open(seat.replica)?, filter, 0)?;
    let is_before_batch =
        |event: &&Event| event.get_message().is_some_and(|view| first_new_seq.is_none_or(|new_seq| view.seq < new_seq));
    let backlog_count = unread.iter().filter(|event| event.is_signed()).filter(is_before_batch).count();
    Ok((backlog_count > 0).then_some(Event::Backlog(backlog_count)))
}

/// Returns unread mail that matches `filter`, refusals, and requests that have become ready since the inbox was last
/// shown. It saves no cursor, so it has no side effects.
pub(crate) fn list_actionable_events(seat: &Seat, filter: &EventFilter) -> Result<Vec<Event>> {
    let snapshot = Snapshot::open(seat.replica)?;
    let shown_conditions = get_inbox_cursor_file(seat).load().notified_conditions;
    let mut events = list_mail_events(seat, &snapshot, filter, 0)?;
    events.retain(Event::is_signed);
    for request in list_ready_requests(seat, &snapshot, filter)? {
        let is_listed = events.iter().filter_map(Event::get_message).any(|view| view.seq == request.seq);
        if has_become_ready(&request) && !is_listed && !shown_conditions.contains(&format_ready_condition(&request)) {
            events.push(Event::Ready(snapshot.load_task_without_body(request)?.into()));
        }
    }
    Ok(events.into_iter().chain(list_refusals(seat)?.into_iter().map(Event::Refused)).collect())
}

/// In log order. Other roles' mail is included only if `after_seq > 0`, so a new listener does not replay the history.
fn list_mail_events(seat: &Seat, snapshot: &Snapshot, filter: &EventFilter, after_seq: Seq) -> Result<Vec<Event>> {
    let index = &seat.replica.index;
    let unread = seat.list_unread(after_seq, usize::MAX, |_| true)?;
    let find_route =
        |seq| unread.binary_search_by_key(&seq, |item| item.seq).ok().map(|item_index| unread[item_index].route);
    let views = match filter.include_other_roles && after_seq > 0 {
        true => snapshot.load_header_views(index.list_seqs_after(after_seq)?.into_iter())?,
        false => snapshot.load_header_views(unread.iter().map(|item| item.seq))?,
    };
    let mut events = Vec::new();
    for view in views {
        let (header, route) = (&view.message.header, find_route(view.seq));
        let request_id = header.of.as_ref().filter(|_| header.kind.is_transition() && view.ignored_reason.is_none());
        let target = request_id.map(|request_id| index.resolve_reference(request_id)).transpose()?.flatten();
        let changed_request = target.map(|target| index.find_request(&target.id)).transpose()?.flatten();
        let is_own_message =
            route.is_none() && view.trust.status.is_signed() && header.from.raw() == seat.role.as_str();
        if is_own_message
            || !filter.matches_message(&ReceivedMessage {
                header,
                reader: &seat.role,
                route,
                changed_request: changed_request.as_ref(),
            })
        {
            continue;
        }
        let replaced_claim = header.replaces.as_ref().filter(|_| route == Some(Route::Affected));
        events.push(
            match replaced_claim
                .map(|claim| index.find_message_record(claim))
                .transpose()?
                .and_then(|record| record?.author)
            {
                Some(previous_holder) => Event::Takeover(view, previous_holder),
                None => Event::Mail(view),
            },
        );
    }
    Ok(events)
}

/// Returns the path of state file `name`, scoped to the current session, or to the seat if there is no session.
pub(crate) fn get_hook_state_path(seat: &Seat, name: &str) -> PathBuf {
    let (replica, role) = (seat.replica, &seat.role);
    match &replica.context.session {
        Some(session) => session.get_seat_path(&replica.address, role, name),
        None => replica.directory.join(format!("{name}-{role}")),
    }
}
