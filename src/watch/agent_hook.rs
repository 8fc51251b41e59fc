//! Queries for the hooks of an agent harness. None blocks on the network except [`refresh_replicas`], which runs in a
//! separate process.

use std::fs;
use std::time::Duration;

use jiff::Timestamp;

use super::events::{Event, EventBatch, Listener, collect_events, get_hook_state_path};
use crate::context::{Context, ResolvedHub, Selector};
use crate::error::Result;
use crate::fold::wake::EventFilter;
use crate::format::{MessageId, Name};
use crate::git::{Address, MAIN_REF, Repo};
use crate::query::count_unread;
use crate::replica::{MIRROR_DIRECTORY, PollSchedule, Replica, Seat, SyncPolicy, open_replicas};
use crate::system::{FileLock, ProcessLock, TimestampFile};

const REFRESH_TIMESTAMP_FILE: &str = "refreshed";
/// Without a new commit, only a lapsing lease can produce an event.
const IDLE_RECHECK_INTERVAL: Duration = Duration::from_secs(60);

/// The seat state that an agent needs when its context is new. Contains no text written by a peer.
pub(crate) struct SeatSummary {
    pub role: Name,
    pub hub_address: String,
    pub held_requests: Vec<MessageId>,
    pub unread_count: usize,
    pub alarm_count: usize,
    pub is_stale: bool,
    /// The main commands, with the flags that select this seat.
    pub shell_commands: String,
}

/// Events that this process has the exclusive right to report, until the value is dropped.
pub(crate) struct PendingNotification {
    pub role: Name,
    pub batch: EventBatch,
    /// The command, in backticks, that shows the events.
    pub inbox_command: String,
    _lock: FileLock,
}

/// Opens the replicas for which `selector` selects exactly one role. Never blocks on the network.
pub(crate) fn list_hook_replicas<'a>(context: &'a Context, selector: &Selector) -> Result<Vec<Result<Replica<'a>>>> {
    let mut replicas = open_replicas(context, selector, SyncPolicy::LocalOnly)?;
    replicas.retain(|replica| !replica.as_ref().is_ok_and(|replica| replica.roles.len() != 1));
    Ok(replicas)
}

/// Syncs each hub of `selector` and publishes its heartbeat, unless another process holds its refresh lock.
pub(crate) fn refresh_replicas(context: &Context, selector: &Selector) -> Result<()> {
    let refresh = |replica: Result<Replica>| {
        let replica = replica?;
        context.deadline.renew();
        if let Some(_lock) = FileLock::try_acquire(&replica.directory.join("refresh"))? {
            replica.sync(SyncPolicy::Fetch)?;
            replica.seat()?.publish_heartbeat();
        }
        Ok(())
    };
    open_replicas(context, selector, SyncPolicy::Skip)?.into_iter().map(refresh).fold(Ok(()), Result::and)
}

/// Returns whether [`refresh_replicas`] is due, and if so records it as started. With `is_eager`, it is due whenever
/// the replica may be behind the hub.
pub(crate) fn try_begin_refresh(replica: &Replica, is_eager: bool) -> Result<bool> {
    let seat = replica.find_seat()?.inspect(Seat::record_activity);
    let has_pending_work = replica.index.get_tip()?.is_none() || seat.is_none_or(|seat| seat.has_pending_heartbeat());
    let schedule = replica.get_poll_schedule(u32::from(replica.get_staleness().is_some()));
    let is_due = schedule.is_refresh_due(
        replica.get_timestamp_file(REFRESH_TIMESTAMP_FILE).get_age(),
        has_pending_work,
        is_eager,
    );
    if is_due {
        replica.get_timestamp_file(REFRESH_TIMESTAMP_FILE).write_time(Timestamp::now());
    }
    Ok(is_due)
}

/// Whether the role has neither a seat nor an explicit key, which `reconnect` repairs.
pub(crate) fn is_seat_missing(replica: &Replica) -> Result<bool> {
    Ok(replica.explicit_key_file.is_none() && replica.find_seat()?.is_none())
}

/// Called at the start of an agent's session.
pub(crate) fn build_seat_summary(seat: &Seat) -> Result<SeatSummary> {
    let replica = seat.replica;
    Ok(SeatSummary {
        role: seat.role.clone(),
        hub_address: replica.address.to_string(),
        held_requests: replica.index.list_requests_held_by(&seat.role)?.into_iter().map(|request| request.id).collect(),
        unread_count: count_unread(seat)?,
        alarm_count: replica.store.list_open_alarms()?.len(),
        is_stale: replica.get_staleness().is_some(),
        shell_commands: replica.qualify_advice(
            "`git confer inbox`, `git confer who`, `git confer note --to <role> --text <text>`, \
                 `git confer claim <id>`, `git confer done <id> --text <text>`",
        ),
    })
}

/// Returns the actionable events that `listener` has not reported, if any, under a lock that stops other processes from
/// reporting them. Excludes unsigned messages and alarms, which must not interrupt an agent.
pub(crate) fn acquire_notification(seat: &Seat, listener: Listener) -> Result<Option<PendingNotification>> {
    let replica = seat.replica;
    let idle_marker = TimestampFile(get_hook_state_path(seat, &format_idle_marker_name(listener)));
    let tip = replica.index.get_tip()?.map(String::from).unwrap_or_default();
    if listener == Listener::MidTurn && is_recently_checked(&idle_marker, &tip) {
        return Ok(None);
    }
    let lock = FileLock::acquire(&idle_marker.0.with_added_extension("lock"), &replica.context.deadline)?;
    let mut batch = collect_events(seat, listener, &EventFilter::default())?;
    batch.events.retain(|event| event.is_signed() && !matches!(event, Event::Alarm(_) | Event::UpdateAvailable(_)));
    if batch.events.is_empty() {
        batch.marks.commit(seat)?;
        return Ok(fs::write(&idle_marker.0, tip).map(|()| None)?);
    }
    Ok(Some(PendingNotification {
        role: seat.role.clone(),
        batch,
        inbox_command: replica.qualify_advice("`git confer inbox`"),
        _lock: lock,
    }))
}

/// The marker holds the tip at which `listener` last had no events.
fn format_idle_marker_name(listener: Listener) -> String {
    format!("quiet-{listener}")
}

fn is_recently_checked(idle_marker: &TimestampFile, tip: &str) -> bool {
    fs::read_to_string(&idle_marker.0).is_ok_and(|checked_tip| checked_tip == tip)
        && idle_marker.get_age().is_some_and(|age| age < IDLE_RECHECK_INTERVAL)
}

/// Whether the hook after a tool call certainly has nothing to do. It opens no database, which is half of that hook's
/// cost. It requires a live session, whose monitor records the role's activity in the hook's place.
pub(crate) fn is_session_up_to_date(context: &Context, selector: &Selector) -> bool {
    let Some(session) = context.session.as_ref().filter(|session| session.get_client_pid().is_some()) else {
        return false;
    };
    let is_unchanged = |ResolvedHub { hub, roles }: &ResolvedHub| {
        let ([role], directory) = (roles.as_slice(), context.home.get_hub_directory(hub)) else { return false };
        let repository = match hub {
            Address::Path(path) => Repo::new(path),
            Address::Url(_) if PollSchedule::load(hub, &directory, 0).is_poll_overdue() => return false,
            Address::Url(_) => Repo::new(directory.join(MIRROR_DIRECTORY)),
        };
        let idle_marker = TimestampFile(session.get_seat_path(hub, role, &format_idle_marker_name(Listener::MidTurn)));
        repository
            .read_ref(MAIN_REF)
            .ok()
            .flatten()
            .is_some_and(|tip| is_recently_checked(&idle_marker, &String::from(tip)))
    };
    context.resolve_hubs(selector).is_ok_and(|hubs| hubs.iter().all(is_unchanged))
}

/// Returns `None` if this session already has a waiter that can start a turn.
pub(crate) fn try_acquire_idle_waiter_lock(seat: &Seat) -> Result<Option<ProcessLock>> {
    ProcessLock::try_acquire_exclusive(&get_hook_state_path(seat, "idler"))
}

impl PendingNotification {
    /// Whether any of the events may start a turn of an idle agent.
    pub(crate) fn may_start_turn(&self) -> bool {
        self.batch.events.iter().any(|event| match event {
            Event::Ready(task) => task.view.may_start_turn(&self.role),
            event => event.get_message().is_some_and(|view| view.may_start_turn(&self.role)),
        })
    }
}
