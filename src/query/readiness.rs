//! Which requests are ready for a role, and which of those it has been shown.

use super::read_marks::CursorUpdate;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::fold::Role;
use crate::fold::board::Request;
use crate::fold::wake::EventFilter;
use crate::replica::Seat;
use crate::state::{CursorFile, ListenerCursor};

pub(crate) fn get_inbox_cursor_file(seat: &Seat) -> CursorFile {
    CursorFile::new(&seat.replica.directory, &seat.role, "inbox")
}

/// Saving the returned cursor stops `list_actionable_events` from reporting the requests that are ready now.
pub(crate) fn collect_all_readiness(seat: &Seat, snapshot: &Snapshot) -> Result<Option<CursorUpdate>> {
    collect_shown_readiness(seat, snapshot, |_| true)
}

/// Adds the ready requests that satisfy `is_shown` to those that the role has been shown.
pub(crate) fn collect_shown_readiness(
    seat: &Seat,
    snapshot: &Snapshot,
    is_shown: impl Fn(&Request) -> bool,
) -> Result<Option<CursorUpdate>> {
    let (file, role) = (get_inbox_cursor_file(seat), seat.replica.require_role(&seat.role)?);
    let (mut requests, notified_conditions) =
        (list_ready_requests(seat, snapshot, &EventFilter::default())?, file.load().notified_conditions);
    requests.retain(|request| {
        needs_ready_event(request, &role)
            && (is_shown(request) || notified_conditions.contains(&format_ready_condition(request)))
    });
    let cursor = ListenerCursor {
        notified_conditions: requests.iter().map(format_ready_condition).collect(),
        ..ListenerCursor::default()
    };
    Ok((cursor != file.load()).then_some(CursorUpdate { file, cursor }))
}

pub(crate) fn list_ready_requests(seat: &Seat, snapshot: &Snapshot, filter: &EventFilter) -> Result<Vec<Request>> {
    let mut requests = Vec::new();
    for request in seat.replica.index.list_unfinished_requests_for_role(&seat.role)? {
        // A role is not notified of its own request to everyone, or of a request that it has just released.
        let last_author = request.last_transition.as_ref().map_or(&request.requester, |transition| &transition.author);
        if *last_author != seat.role
            && request.is_addressed_to(&seat.role)
            && filter.matches_topic_and_priority(&request.topic, request.priority)
            && snapshot.compute_readiness(&request)?.is_ready
        {
            requests.push(request);
        }
    }
    Ok(requests)
}

/// False if the request was ready at creation, in which case its mail event is the notification.
pub(crate) fn has_become_ready(request: &Request) -> bool {
    request.last_transition.is_some() || !request.after.is_empty()
}

/// False if the request's arrival in the mailbox of `role` already announced that it is ready.
pub(crate) fn needs_ready_event(request: &Request, role: &Role) -> bool {
    has_become_ready(request) || (request.seq <= role.joined_after && !request.addressees.contains(&role.name))
}

/// Identifies one interval during which `request` is ready. Cursor files store this string.
pub(crate) fn format_ready_condition(request: &Request) -> String {
    format!("ready {}", request.last_transition.as_ref().map_or(&request.id, |transition| &transition.id))
}
