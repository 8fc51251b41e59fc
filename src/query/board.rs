//! The current board: the fold's requests, evaluated against the clock and presence.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use strum::Display;

use super::message::MessageView;
use super::presence::get_liveness;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::fold::board::{Request, Status};
use crate::fold::liveness::Liveness;
use crate::format::{MessageId, Name, Priority};
use crate::replica::{Replica, Seat};
use crate::state::Observation;
use crate::system::is_invariant_disabled;

/// Whether a request can be claimed, and what prevents it.
#[derive(Debug, Clone)]
pub struct RequestReadiness {
    pub holder_liveness: Option<Liveness>,
    pub is_lapsed: bool,
    /// How much longer this machine must observe no activity from the holder. `None` if the claim cannot lapse now.
    pub time_to_lapse: Option<Duration>,
    /// The dependencies that are not completed.
    pub pending_dependencies: Vec<MessageId>,
    /// A dependency is missing, or was closed without being completed.
    pub is_stuck: bool,
    pub is_ready: bool,
}

/// A request and its readiness at `now`.
#[derive(Debug, Clone)]
pub struct Task {
    pub view: MessageView,
    pub request: Request,
    pub readiness: RequestReadiness,
    pub now: Timestamp,
}

/// A request's category on the board, most urgent first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "lowercase")]
pub enum BoardCategory {
    Lapsed,
    Stuck,
    Blocked,
    Ready,
    Claimed,
    Waiting,
    Backlog,
    Closed,
}

/// A subset of the matching requests, with counts of all matches.
#[derive(Default)]
pub struct RequestListing {
    pub tasks: Vec<Task>,
    /// Includes the matches that are omitted from `tasks`.
    pub counts: BTreeMap<BoardCategory, usize>,
    /// The command, in backticks, that lists a role's remaining work. Set only if requests are omitted.
    pub continuation_command: Option<String>,
}

/// The five status flags are combined with OR, and the other fields with AND. The default matches every request.
#[derive(Debug, Clone, Default)]
pub struct RequestFilter {
    pub open: bool,
    pub ready: bool,
    pub claimed: bool,
    pub blocked: bool,
    pub backlog: bool,
    pub mine: bool,
    /// `none` matches requests with no project.
    pub project: Option<String>,
}

pub(crate) struct HolderState {
    liveness: Option<Liveness>,
    observation: Observation,
}

impl Task {
    /// Returns the time since the request was sent.
    pub fn get_age_secs(&self) -> i64 {
        self.now.duration_since(self.view.time).as_secs().max(0)
    }
}

impl RequestReadiness {
    /// `self` must be the readiness of `request`.
    pub fn get_category(&self, request: &Request) -> BoardCategory {
        match request.status {
            status if status.is_final() => BoardCategory::Closed,
            _ if request.deferred => BoardCategory::Backlog,
            _ if request.contested => BoardCategory::Stuck,
            _ if self.is_lapsed => BoardCategory::Lapsed,
            Status::Blocked => BoardCategory::Blocked,
            Status::Claimed => BoardCategory::Claimed,
            _ if self.is_stuck => BoardCategory::Stuck,
            _ if self.is_ready => BoardCategory::Ready,
            _ => BoardCategory::Waiting,
        }
    }
}

impl RequestListing {
    /// Counts all matches.
    pub fn count_total(&self) -> usize {
        self.counts.values().sum()
    }

    /// Counts the matches that are not in `tasks`.
    pub fn count_omitted(&self) -> usize {
        self.count_total().saturating_sub(self.tasks.len())
    }
}

impl Snapshot<'_> {
    fn get_holder_state(&self, role: &Name) -> Result<Rc<HolderState>> {
        if let Some(cached) = self.holder_cache.borrow().get(role) {
            return Ok(cached.clone());
        }
        let liveness = get_liveness(self.replica, role, self.replica.find_heartbeat(role)?.as_ref())?;
        let state = Rc::new(HolderState { liveness, observation: self.replica.observe_role(role)? });
        self.holder_cache.borrow_mut().insert(role.clone(), state.clone());
        Ok(state)
    }

    pub(crate) fn compute_readiness(&self, request: &Request) -> Result<RequestReadiness> {
        let holder = request.get_holder().map(|holder| self.get_holder_state(holder)).transpose()?;
        let holder_liveness = holder.as_ref().and_then(|holder| holder.liveness);
        let time_to_lapse =
            holder.map(|holder| self.replica.get_time_to_lapse(request, &holder.observation)).transpose()?.flatten();
        let is_lease_expired = || request.active_claim.as_ref().is_some_and(|claim| claim.expires < Some(self.now));
        let is_lapsed =
            time_to_lapse == Some(Duration::ZERO) || (is_invariant_disabled("no-early-takeover") && is_lease_expired());
        let (mut pending_dependencies, mut is_stuck) = (Vec::new(), false);
        for id in request.after.iter().filter(|_| !request.status.is_final()) {
            let dependency = self.replica.index.find_request(id)?;
            is_stuck |= dependency.as_ref().is_none_or(Request::is_abandoned);
            if !dependency.as_ref().is_some_and(Request::is_completed) {
                pending_dependencies.push(id.clone());
            }
        }
        let is_available =
            (request.status == Status::Open || is_lapsed) && !request.deferred && pending_dependencies.is_empty();
        let is_ready = is_available && !request.contested && self.is_trusted_author(Some(&request.requester))?;
        Ok(RequestReadiness { holder_liveness, is_lapsed, time_to_lapse, pending_dependencies, is_stuck, is_ready })
    }

    pub(crate) fn load_task(&self, request: Request) -> Result<Task> {
        let view = self.build_view(self.replica.index.load_message(request.seq)?)?;
        self.build_task(request, view)
    }

    pub(crate) fn load_task_without_body(&self, request: Request) -> Result<Task> {
        let view = self.build_view(self.replica.index.load_header(request.seq)?)?;
        self.build_task(request, view)
    }

    /// Returns `None` if `view` is not a request on the board.
    pub(crate) fn find_task(&self, view: &MessageView) -> Result<Option<Task>> {
        let request = self.replica.index.find_request(&view.message.header.id)?;
        request.map(|request| self.build_task(request, view.clone())).transpose()
    }

    fn build_task(&self, request: Request, view: MessageView) -> Result<Task> {
        Ok(Task { view, readiness: self.compute_readiness(&request)?, request, now: self.now })
    }

    /// Without `limit`, lists every request that satisfies `predicate`, in input order. With it, lists the requests
    /// that `holder` holds, followed by the `limit` most urgent others.
    fn build_listing(
        &self,
        requests: Vec<Request>,
        predicate: impl Fn(&Request, &RequestReadiness) -> bool,
        limit: Option<usize>,
        holder: Option<&Name>,
    ) -> Result<RequestListing> {
        let (mut matches, mut counts) = (Vec::new(), BTreeMap::new());
        for request in requests {
            let readiness = self.compute_readiness(&request)?;
            if predicate(&request, &readiness) {
                *counts.entry(readiness.get_category(&request)).or_default() += 1;
                matches.push((request, readiness));
            }
        }
        if let Some(limit) = limit {
            let is_held = |request: &Request| holder.is_some() && request.get_holder() == holder;
            matches.sort_by_key(|(request, readiness)| match readiness.get_category(request) {
                BoardCategory::Closed => (true, BoardCategory::Closed, Priority::Normal, -request.seq),
                category => (!is_held(request), category, request.priority, request.seq),
            });
            matches.truncate(limit + matches.iter().filter(|(request, _)| is_held(request)).count());
        }
        let views = self.load_views(matches.iter().map(|(request, _)| request.seq))?;
        let build_task = |((request, readiness), view)| Task { view, request, readiness, now: self.now };
        Ok(RequestListing {
            tasks: matches.into_iter().zip(views).map(build_task).collect(),
            counts,
            continuation_command: None,
        })
    }
}

/// Returns one listing per group of categories: its requests in `window`, most urgent first. A group that contains
/// `Closed` must contain no other category, and is sorted newest first.
pub(crate) fn list_columns<const N: usize>(
    replica: &Replica,
    groups: [&[BoardCategory]; N],
    window: Range<usize>,
) -> Result<[RequestListing; N]> {
    let snapshot = Snapshot::open(replica)?;
    let mut columns = groups.map(|_| RequestListing::default());
    let with_category = |request: Request| Ok((snapshot.compute_readiness(&request)?.get_category(&request), request));
    let mut unfinished =
        replica.index.list_unfinished_requests()?.into_iter().map(with_category).collect::<Result<Vec<_>>>()?;
    unfinished.sort_by_key(|(category, request)| (*category, request.priority, request.seq));
    for (group, column) in groups.iter().zip(&mut columns) {
        let group_requests = unfinished.iter().filter(|(category, _)| group.contains(category));
        group_requests.clone().for_each(|(category, _)| *column.counts.entry(*category).or_default() += 1);
        let mut page: Vec<_> =
            group_requests.skip(window.start).take(window.len()).map(|(_, request)| request.clone()).collect();
        if group.contains(&BoardCategory::Closed) {
            column.counts.insert(BoardCategory::Closed, replica.index.count_requests()? - unfinished.len());
            page = replica.index.list_closed_requests(window.clone())?;
        }
        column.tasks = page.into_iter().map(|request| snapshot.load_task(request)).collect::<Result<_>>()?;
    }
    Ok(columns)
}

/// Returns all matches in log order, or the `limit` most urgent. `filter.mine` requires a seat. With a seat,
/// `filter.claimed` matches only that role's claims.
pub(crate) fn list_requests(replica: &Replica, filter: &RequestFilter, limit: Option<usize>) -> Result<RequestListing> {
    let seat = if filter.mine { Some(replica.seat()?) } else { replica.find_seat()? };
    let role = seat.as_ref().map(Seat::get_role);
    let has_status_filter = filter.open || filter.ready || filter.claimed || filter.blocked || filter.backlog;
    let predicate = |request: &Request, readiness: &RequestReadiness| {
        let is_held = request.active_claim.is_some() && (role.is_none() || request.get_holder() == role);
        let is_mine = |role: &Name| {
            request.requester == *role || request.is_addressed_to(role) || request.claimants.contains(role)
        };
        let matches_status =
            (filter.open && matches!(request.status, Status::Open | Status::Claimed) && !request.deferred)
                || (filter.ready && readiness.is_ready)
                || (filter.claimed && is_held)
                || (filter.blocked && request.status == Status::Blocked)
                || (filter.backlog && request.deferred);

        (matches_status || !has_status_filter)
            && (!filter.mine || role.is_some_and(is_mine))
            && filter.project.iter().all(|project| request.is_in_project(project))
    };
    let snapshot = Snapshot::open(replica)?;
    let mut requests = replica.index.list_unfinished_requests()?;
    if has_status_filter {
        return snapshot.build_listing(requests, predicate, limit, None);
    }
    // The unfiltered board needs only the latest `limit` closed requests, and a count of the rest.
    let closed_limit = limit.filter(|_| !filter.mine && filter.project.is_none());
    let unfinished_count = requests.len();
    requests.extend(replica.index.list_closed_requests(0..closed_limit.unwrap_or(usize::MAX))?);
    requests.sort_by_key(|request| request.seq);
    let mut listing = snapshot.build_listing(requests, predicate, limit, None)?;
    if let Some(closed_count) = listing.counts.get_mut(&BoardCategory::Closed).filter(|_| closed_limit.is_some()) {
        *closed_count = replica.index.count_requests()? - unfinished_count;
    }
    Ok(listing)
}

/// Lists every request that the role holds, followed by at most `MAX_UNHELD_REQUESTS` others: its own requests that
/// need its action, and requests that are ready for it and not in `shown_messages`.
pub(crate) fn list_unfinished_work(
    seat: &Seat,
    snapshot: &Snapshot,
    shown_messages: &[MessageView],
) -> Result<RequestListing> {
    const MAX_UNHELD_REQUESTS: usize = 10;
    let (index, role) = (&seat.replica.index, &seat.role);
    let shown_seqs: BTreeSet<_> = shown_messages.iter().map(|view| view.seq).collect();
    let predicate = |request: &Request, readiness: &RequestReadiness| {
        let needs_requester =
            readiness.is_stuck || readiness.is_lapsed || request.contested || request.status == Status::Blocked;
        request.get_holder() == Some(role)
            || (request.requester == *role && needs_requester)
            || (request.is_addressed_to(role) && readiness.is_ready && !shown_seqs.contains(&request.seq))
    };

    let requests = index.list_unfinished_requests_for_role(role)?;
    let listing = snapshot.build_listing(requests, predicate, Some(MAX_UNHELD_REQUESTS), Some(role))?;
    let continuation_command =
        (listing.count_omitted() > 0).then(|| seat.replica.qualify_advice("`git confer requests --mine`"));
    Ok(RequestListing { continuation_command, ..listing })
}
