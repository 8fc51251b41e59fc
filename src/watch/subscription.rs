//! Waits for changes on any of a worktree's hubs.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use super::events::{Event, list_actionable_events};
use super::watcher::get_waiter_lock_path;
use super::worker::SyncWorker;
use crate::context::{Context, NoticeLevel, ResolvedHub, Selector};
use crate::error::{Code, Failure, Result};
use crate::fold::wake::EventFilter;
use crate::git::{Address, Transport};
use crate::replica::{MAX_POLL_INTERVAL, Replica, Staleness, SyncPolicy};
use crate::system::{CancellationGuard, CancellationToken, DirectoryWatcher, ProcessLock};

/// Needed even with file events, because a lease can lapse without a commit.
pub(crate) const TICK_INTERVAL: Duration = Duration::from_secs(10);
const FALLBACK_TICK_INTERVAL: Duration = Duration::from_millis(250);
/// How long a new subscription waits for the first sync of remote hubs.
const INITIAL_SYNC_TIMEOUT: Duration = Duration::from_secs(3);
/// A wait that overruns by this much indicates that the process was suspended.
const SUSPEND_THRESHOLD: Duration = Duration::from_secs(30);

/// A hub has become unreachable, or reachable again. Each change is reported once.
pub enum ConnectivityChange {
    Lost(Staleness),
    Restored(Address),
}

/// Keeps the selected hubs synced, and publishes their seats' heartbeats, until it is dropped.
pub struct Subscription<'a> {
    context: &'a Context,
    selector: Selector,
    entries: Vec<SubscriptionEntry<'a>>,
    directory_watcher: DirectoryWatcher,
    has_file_events: bool,
    uses_seats: bool,
    /// Maps each local hub's branches directory to the worker to wake when it changes.
    worker_wake_senders: Arc<Mutex<HashMap<PathBuf, Sender<()>>>>,
    bindings_changed: Arc<AtomicBool>,
    wake_sender: Sender<()>,
    wake_receiver: Receiver<()>,
    /// The per-hub errors that have already been reported.
    reported_errors: RefCell<HashSet<String>>,
    last_tick: Instant,
    expires_at: Option<Instant>,
    _cancellation_guard: CancellationGuard,
}

pub(crate) struct SubscriptionEntry<'a> {
    replica: Replica<'a>,
    worker: Option<SyncWorker>,
    waiter_lock: Option<ProcessLock>,
    is_stale: bool,
}

/// Subscribes to every hub that `selector` selects, now or later, for at most `timeout`.
pub(crate) fn subscribe<'a>(
    context: &'a Context,
    selector: &Selector,
    timeout: Option<Duration>,
) -> Result<Subscription<'a>> {
    start_subscription(context, selector, timeout, true)
}

/// Like [`subscribe`], but publishes no heartbeat and does not register any role as listening.
pub(crate) fn subscribe_read_only<'a>(context: &'a Context, selector: &Selector) -> Result<Subscription<'a>> {
    start_subscription(context, selector, None, false)
}

fn start_subscription<'a>(
    context: &'a Context,
    selector: &Selector,
    timeout: Option<Duration>,
    uses_seats: bool,
) -> Result<Subscription<'a>> {
    let ((wake_sender, wake_receiver), start_time) = (mpsc::channel(), Instant::now());
    let worker_wake_senders = Arc::<Mutex<HashMap<PathBuf, Sender<()>>>>::default();
    let (cancel_sender, change_sender, shared_senders) =
        (wake_sender.clone(), wake_sender.clone(), worker_wake_senders.clone());
    let (bindings_directory, bindings_changed) = (context.home.get_bindings_directory(), Arc::<AtomicBool>::default());
    let shared_bindings_changed = bindings_changed.clone();
    let directory_watcher = DirectoryWatcher::new(move |path| {
        shared_bindings_changed
            .fetch_or(path.is_some_and(|path| path.starts_with(&bindings_directory)), Ordering::SeqCst);
        let Ok(senders) = shared_senders.lock() else { return };
        let mut affected =
            senders.iter().filter(|(directory, _)| path.is_none_or(|path| path.starts_with(directory))).peekable();
        if path.is_none() || affected.peek().is_none() {
            let _ = change_sender.send(());
        }
        affected.for_each(|(_, sender)| _ = sender.send(()));
    });
    // No operation, even a transfer that is making progress, exceeds `timeout` by more than `INITIAL_SYNC_TIMEOUT`.
    context
        .deadline
        .set_hard_limit(timeout.and_then(|timeout| start_time.checked_add(timeout.checked_add(INITIAL_SYNC_TIMEOUT)?)));
    let mut subscription = Subscription {
        context,
        selector: selector.clone(),
        entries: Vec::new(),
        directory_watcher,
        has_file_events: true,
        uses_seats,
        worker_wake_senders,
        bindings_changed,
        wake_sender,
        wake_receiver,
        reported_errors: RefCell::default(),
        last_tick: start_time,
        expires_at: timeout.and_then(|timeout| start_time.checked_add(timeout)),
        _cancellation_guard: context.deadline.cancellation_token.register_callback(move || _ = cancel_sender.send(())),
    };
    subscription.run_tick()?;
    let is_pending =
        |entry: &SubscriptionEntry| entry.worker.as_ref().is_some_and(|worker| !worker.has_attempted_sync());
    while subscription.entries.iter().any(is_pending) && !context.deadline.cancellation_token.is_cancelled() {
        if subscription.wake_receiver.recv_timeout(INITIAL_SYNC_TIMEOUT.saturating_sub(start_time.elapsed())).is_err() {
            for entry in subscription.entries.iter().filter(|entry| is_pending(entry)) {
                context.emit_notice(NoticeLevel::Warning, format!("{} has not responded yet", entry.replica.address));
            }
            break;
        }
    }
    subscription.reload_cached_state().map(|()| subscription)
}

impl<'a> Subscription<'a> {
    /// Returns the replicas as of the last wait.
    pub fn iter_replicas(&self) -> impl ExactSizeIterator<Item = &Replica<'a>> {
        self.entries.iter().map(|entry| &entry.replica)
    }

    /// Converts an error on `hub` to a one-time warning and `None`, if the subscription includes another hub.
    pub fn tolerate_error<T>(&self, hub: &Address, result: Result<T>) -> Result<Option<T>> {
        let Err(error) = result else { return result.map(Some) };
        let Failure { code, message, next: hint, .. } = self.context.qualify_failure(&error);
        if self.iter_replicas().all(|replica| replica.address == *hub)
            || matches!(code, Code::Interrupted | Code::HubMoved | Code::AlreadyWatching)
        {
            return Err(error);
        }
        let warning = format!("cannot use {hub}: {message}; {}", hint.unwrap_or_default());
        if self.reported_errors.borrow_mut().insert(warning.clone()) {
            self.context.emit_notice(NoticeLevel::Warning, warning);
        }
        Ok(None)
    }

    /// Returns the connectivity changes since the previous call.
    fn take_connectivity_changes(&mut self) -> Vec<ConnectivityChange> {
        let take_change = |entry: &mut SubscriptionEntry| {
            let stale = entry.replica.get_staleness();
            let has_changed = std::mem::replace(&mut entry.is_stale, stale.is_some()) != stale.is_some();
            has_changed.then(|| {
                stale.map_or_else(
                    || ConnectivityChange::Restored(entry.replica.address.clone()),
                    ConnectivityChange::Lost,
                )
            })
        };
        self.entries.iter_mut().filter_map(take_change).collect()
    }

    /// Waits until a hub has actionable events that match `filter`. Returns one list per replica, in the order of
    /// [`Self::iter_replicas`], or an empty vector on timeout.
    pub fn wait_for_actionable_events(
        &mut self,
        filter: &EventFilter,
        on_connectivity_change: impl Fn(&ConnectivityChange) -> Result<()>,
    ) -> Result<Vec<Vec<Event>>> {
        let find_events = |subscription: &Self| {
            let find_in_replica = |replica: &Replica| {
                let events = replica.announce_alarms().and_then(|()| list_actionable_events(&replica.seat()?, filter));
                Ok(subscription.tolerate_error(&replica.address, events)?.unwrap_or_default())
            };
            let events_by_replica = subscription.iter_replicas().map(find_in_replica).collect::<Result<Vec<_>>>()?;
            Ok(events_by_replica.iter().any(|events| !events.is_empty()).then_some(events_by_replica))
        };
        Ok(self.wait_until(on_connectivity_change, find_events)?.unwrap_or_default())
    }

    /// Calls `check` now and after every possible change, until it returns `Some`. Returns `None` at the timeout.
    pub fn wait_until<T>(
        &mut self,
        on_connectivity_change: impl Fn(&ConnectivityChange) -> Result<()>,
        mut check: impl FnMut(&Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        loop {
            self.take_connectivity_changes().iter().try_for_each(&on_connectivity_change)?;
            let result = check(self)?;
            if result.is_some() || !self.wait_for_change()? {
                return Ok(result);
            }
        }
    }

    /// Blocks until something may have changed. Returns false at the timeout.
    fn wait_for_change(&mut self) -> Result<bool> {
        let remaining =
            self.expires_at.map_or(Duration::MAX, |expires_at| expires_at.saturating_duration_since(Instant::now()));
        if remaining.is_zero() {
            return Ok(false);
        }
        let tick_interval = if self.has_file_events { TICK_INTERVAL } else { FALLBACK_TICK_INTERVAL };
        let (timeout, start_time) =
            (tick_interval.saturating_sub(self.last_tick.elapsed()).min(remaining), SystemTime::now());
        let _ = self.wake_receiver.recv_timeout(timeout);
        self.wake_receiver.try_iter().for_each(drop);
        let overrun = start_time.elapsed().unwrap_or_default().saturating_sub(timeout);
        if overrun > SUSPEND_THRESHOLD {
            let notice = format!("this machine or process was suspended for {} s; syncing again", overrun.as_secs());
            self.context.emit_notice(NoticeLevel::Warning, notice);
        }
        if overrun > SUSPEND_THRESHOLD || !self.has_file_events {
            let due_entries = self
                .entries
                .iter()
                .filter(|entry| overrun > SUSPEND_THRESHOLD || matches!(entry.replica.address, Address::Path(_)));
            due_entries.flat_map(|entry| &entry.worker).for_each(|worker| _ = worker.get_wake_sender().send(()));
        }
        self.context.deadline.renew();
        if self.last_tick.elapsed() >= tick_interval
            || self.bindings_changed.swap(false, Ordering::SeqCst)
            || self.iter_replicas().any(Replica::is_replaced)
        {
            self.run_tick()?;
        }
        self.reload_cached_state().map(|()| true)
    }

    fn reload_cached_state(&mut self) -> Result<()> {
        if self.context.deadline.cancellation_token.is_cancelled() {
            return Err(CancellationToken::build_interrupted_error());
        }
        for index in (0..self.entries.len()).rev() {
            let replica = &self.entries[index].replica;
            if self.tolerate_error(&replica.address, replica.sync(SyncPolicy::Cached))?.is_none() {
                // The next tick reopens the replica.
                self.entries.remove(index);
                continue;
            }
            // A hub that is reachable again may be a recreated directory, which needs a new watch.
            if self.entries[index].is_stale && self.entries[index].replica.get_staleness().is_none() {
                self.register_directory_watches(index);
            }
        }
        Ok(())
    }

    /// Applies changes to the bindings, and records that this process is still listening.
    fn run_tick(&mut self) -> Result<()> {
        self.last_tick = Instant::now();
        // While a hub is being moved, its new directory exists before the bindings refer to it.
        if self.iter_replicas().any(Replica::is_replaced) {
            drop(self.context.place.lock_bindings(&self.context.deadline)?);
        }
        self.context.with_resolved_hubs(&self.selector.clone(), |resolved_hubs| self.update_entries(resolved_hubs))?;
        self.has_file_events = self.directory_watcher.watch_directory(&self.context.home.get_bindings_directory());
        for index in 0..self.entries.len() {
            let entry = &self.entries[index];
            entry.waiter_lock.iter().for_each(ProcessLock::touch);
            self.tolerate_error(&entry.replica.address, entry.replica.find_seat())?
                .flatten()
                .iter()
                .for_each(|seat| seat.record_activity());
            self.register_directory_watches(index);
        }
        Ok(())
    }

    fn update_entries(&mut self, mut resolved_hubs: Vec<ResolvedHub>) -> Result<()> {
        resolved_hubs.iter_mut().filter(|_| !self.uses_seats).for_each(|resolved_hub| resolved_hub.roles.clear());
        self.entries
            .retain(|entry| resolved_hubs.contains(&entry.replica.to_resolved_hub()) && !entry.replica.is_replaced());
        resolved_hubs.retain(|resolved_hub| self.iter_replicas().all(|replica| replica.address != resolved_hub.hub));
        let results: Vec<_> = resolved_hubs
            .into_iter()
            .map(|resolved_hub| (resolved_hub.hub.clone(), self.add_entry(resolved_hub)))
            .collect();
        results.into_iter().try_for_each(|(hub, result)| self.tolerate_error(&hub, result).map(drop))
    }

    fn add_entry(&mut self, resolved_hub: ResolvedHub) -> Result<()> {
        let replica = Replica::open(self.context, resolved_hub.clone(), &self.selector, SyncPolicy::FetchIfEmpty)?;
        let seat = replica.find_seat()?;
        let waiter_lock = seat
            .as_ref()
            .map(|seat| ProcessLock::try_acquire_shared(&get_waiter_lock_path(seat)))
            .transpose()?
            .flatten();
        seat.iter().for_each(|seat| seat.record_activity());
        let (wake_sender, defer_initial_fetch) = (
            self.wake_sender.clone(),
            self.expires_at.is_none_or(|expires_at| expires_at > Instant::now() + 2 * MAX_POLL_INTERVAL),
        );
        let start_worker = || {
            SyncWorker::start(self.context, resolved_hub, &self.selector, defer_initial_fetch, move || {
                _ = wake_sender.send(())
            })
        };
        self.entries.push(SubscriptionEntry {
            replica,
            worker: (!self.selector.offline).then(start_worker),
            waiter_lock,
            is_stale: false,
        });
        Ok(())
    }

    fn register_directory_watches(&mut self, index: usize) {
        let SubscriptionEntry { replica, worker, .. } = &self.entries[index];
        self.has_file_events &= self.directory_watcher.watch_directory(replica.get_signals().ensure_directory());
        if let Some((local_hub, worker)) =
            Transport::open_local_hub(&replica.address).ok().flatten().zip(worker.as_ref())
        {
            let branches_directory = local_hub.get_branches_directory();
            self.worker_wake_senders
                .lock()
                .into_iter()
                .for_each(|mut senders| _ = senders.insert(branches_directory.clone(), worker.get_wake_sender()));
            self.has_file_events &= self.directory_watcher.watch_directory(&branches_directory);
            // Covers a commit that arrived before the watch was registered.
            let _ = worker.get_wake_sender().send(());
        }
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        self.context.deadline.set_hard_limit(None);
        if self.context.deadline.cancellation_token.is_cancelled() {
            for SubscriptionEntry { replica, worker, .. } in &self.entries {
                worker.iter().for_each(SyncWorker::interrupt);
                replica.create_transport().close_ssh_connection();
            }
        }
    }
}
