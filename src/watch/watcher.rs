//! A seat's single watcher process, which is running exactly while it holds the watcher lock.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use rustix::process::{Signal, kill_process};

use super::subscription::TICK_INTERVAL;
use super::worker::{NotificationChannel, get_notification_channel};
use crate::error::{Code, Result};
use crate::format::Name;
use crate::query::count_unread;
use crate::replica::{Seat, Staleness};
use crate::system::ProcessLock;

/// Whether a process on this machine is listening for a seat's mail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ListenerState {
    /// `watch` is running.
    Watching,
    /// `wait`, or another blocking command, is running.
    Waiting,
    /// The listener exists, but is stopped or blocked on writing its output.
    Stalled,
    NotListening,
}

/// The `watch-status` report for one seat.
#[derive(Debug, Clone)]
pub(crate) struct WatchStatus {
    pub role: Name,
    pub hub_address: String,
    pub state: ListenerState,
    pub pid: Option<i32>,
    pub channel: NotificationChannel,
    pub last_heartbeat: Option<Timestamp>,
    pub unread_count: usize,
    pub stale: Option<Staleness>,
}

impl WatchStatus {
    /// Whether new mail would be detected.
    pub(crate) fn is_healthy(&self) -> bool {
        matches!(self.state, ListenerState::Watching | ListenerState::Waiting) && self.stale.is_none()
    }
}

fn get_watcher_lock_path(seat: &Seat) -> PathBuf {
    seat.replica.directory.join(format!("watcher-{}", seat.role))
}

pub(crate) fn get_waiter_lock_path(seat: &Seat) -> PathBuf {
    seat.replica.directory.join(format!("waiters-{}", seat.role))
}

/// If another watcher holds the lock, terminates it if `should_replace`, and otherwise fails.
pub(crate) fn acquire_watcher_lock(seat: &Seat, should_replace: bool) -> Result<ProcessLock> {
    let (path, deadline) = (get_watcher_lock_path(seat), &seat.replica.context.deadline);
    loop {
        if let Some(lock) = ProcessLock::try_acquire_exclusive(&path)? {
            return Ok(lock);
        }
        let Some(holder) = ProcessLock::find_holder(&path)? else { continue };
        let Some(pid) = holder.pid.filter(|_| should_replace && !deadline.get_remaining().is_zero()) else {
            let process = holder.pid.map_or("another container".into(), |pid| format!("process {pid}"));
            let failure = Code::AlreadyWatching.with_message(format!(
                "{} is already being watched on {}, by {process}",
                seat.role, seat.replica.address
            ));
            return Err(failure.with_hint("read that watcher's output, or take over with --replace").into());
        };
        // A stopped process needs `SIGCONT` to handle `SIGTERM`. Errors are ignored: the process may have just exited.
        let _ = [Signal::TERM, Signal::CONT].map(|signal| kill_process(pid, signal));
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn get_listener_state(seat: &Seat) -> Result<(ListenerState, Option<i32>)> {
    let watcher =
        ProcessLock::find_holder(&get_watcher_lock_path(seat))?.map(|holder| (ListenerState::Watching, holder));
    let waiter = ProcessLock::find_holder(&get_waiter_lock_path(seat))?.map(|holder| (ListenerState::Waiting, holder));
    Ok(watcher.or(waiter).map_or((ListenerState::NotListening, None), |(state, holder)| {
        let is_stalled = holder.last_touch_time.elapsed().is_ok_and(|idle_time| idle_time > 3 * TICK_INTERVAL);
        (if is_stalled { ListenerState::Stalled } else { state }, holder.pid.map(|pid| pid.as_raw_pid()))
    }))
}

/// Acquires no lock, so it never blocks a watcher.
pub(crate) fn get_watch_status(seat: &Seat) -> Result<WatchStatus> {
    let (replica, (state, pid)) = (seat.replica, get_listener_state(seat)?);
    Ok(WatchStatus {
        role: seat.role.clone(),
        hub_address: replica.address.to_string(),
        state,
        pid,
        channel: get_notification_channel(replica),
        last_heartbeat: replica.store.get_heartbeat(&seat.role)?.map(|heartbeat| heartbeat.last_seen),
        unread_count: count_unread(seat)?,
        stale: replica.get_staleness(),
    })
}
