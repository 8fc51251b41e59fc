//! Syncs one hub for a subscription. Each worker has its own thread, so that an unresponsive hub does not block the
//! other hubs, and blocked output does not stop the machine's polling.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;

use crate::context::{Context, NoticeLevel, ResolvedHub, Selector};
use crate::error::{Code, Failure, Result};
use crate::git::{Address, LongPollOutcome};
use crate::replica::{
    LAST_POLL_FILE, LONG_POLL_REFUSED_FILE, MAX_POLL_INTERVAL, MIN_FORGE_POLL_INTERVAL, MIN_POLL_INTERVAL, Replica,
    SyncPolicy,
};
use crate::system::{CancellationToken, Deadline, FileLock};

/// How often a follower tries to acquire the poller lock, to replace a poller that has exited.
const FAILOVER_INTERVAL: Duration = Duration::from_millis(500);
const LONG_POLL_RETRY_INTERVAL: Duration = Duration::from_secs(10 * 60);
const HEARTBEAT_GRACE_PERIOD: Duration = Duration::from_secs(2);
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_millis(500);

/// How a waiter detects a hub's new commits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum NotificationChannel {
    FileEvents,
    LongPoll,
    Polling,
}

/// Dropping it stops the thread and any git subprocess that the thread is running.
pub(crate) struct SyncWorker {
    cancellation_token: CancellationToken,
    wake_sender: Sender<()>,
    state: Arc<WorkerState>,
    exit_receiver: Receiver<()>,
    /// The time by which the command must exit, if it has a timeout.
    hard_limit: Option<std::time::Instant>,
}

#[derive(Default)]
struct WorkerState {
    has_attempted_sync: AtomicBool,
    is_publishing_heartbeat: AtomicBool,
    is_stop_requested: AtomicBool,
}

struct SyncLoop<'a> {
    wake_receiver: Receiver<()>,
    state: Arc<WorkerState>,
    on_first_attempt: &'a dyn Fn(),
    /// Held by the machine's single poller of a remote hub.
    poller_lock: Option<FileLock>,
    /// The number of consecutive failed syncs.
    failure_count: u32,
}

impl SyncWorker {
    /// Calls `on_first_attempt` once the first sync has succeeded or failed. With `defer_initial_fetch`, leaves that
    /// sync to the machine's poller, if there is one.
    pub(crate) fn start(
        context: &Context,
        resolved_hub: ResolvedHub,
        selector: &Selector,
        defer_initial_fetch: bool,
        on_first_attempt: impl Fn() + Send + 'static,
    ) -> Self {
        let hard_limit = context.deadline.get_limit();
        let (on_notice, emitted_notices) = (context.on_notice.clone(), Mutex::new(HashSet::new()));
        let context = Context {
            deadline: Deadline::from_timeout(context.deadline.get_timeout()),
            // Deduplicates notices, which would otherwise repeat on every iteration.
            on_notice: Arc::new(move |level, notice| {
                if emitted_notices.lock().is_ok_and(|mut emitted_notices| emitted_notices.insert(notice.to_owned())) {
                    on_notice(level, notice);
                }
            }),
            on_progress: Arc::new(|_| ()),
            ..context.clone()
        };
        let ((wake_sender, wake_receiver), (exit_sender, exit_receiver)) = (mpsc::channel(), mpsc::channel::<()>());
        let worker = Self {
            cancellation_token: context.deadline.cancellation_token.clone(),
            wake_sender,
            state: Arc::default(),
            exit_receiver,
            hard_limit,
        };
        let (state, selector) = (worker.state.clone(), selector.clone());
        std::thread::spawn(move || {
            let _exit_sender = exit_sender;
            let mut sync_loop = SyncLoop {
                wake_receiver,
                state,
                on_first_attempt: &on_first_attempt,
                poller_lock: None,
                failure_count: 0,
            };
            while !sync_loop.is_stop_requested() {
                let open_result = Replica::open(&context, resolved_hub.clone(), &selector, SyncPolicy::Skip);
                if let Err(error) = open_result.and_then(|replica| sync_loop.run(&replica, defer_initial_fetch)) {
                    sync_loop.record_sync_attempt();
                    if !sync_loop.is_stop_requested() && Failure::of(&error).code != Code::HubMoved {
                        context.emit_notice(
                            NoticeLevel::Warning,
                            format!("cannot use {}: {}", resolved_hub.hub, Failure::of(&error)),
                        );
                    }
                    sync_loop.wait_for_wakeup(MAX_POLL_INTERVAL);
                }
            }
        });
        worker
    }

    pub(crate) fn has_attempted_sync(&self) -> bool {
        self.state.has_attempted_sync.load(Ordering::SeqCst)
    }

    /// Sending on the returned channel makes the worker sync immediately.
    pub(crate) fn get_wake_sender(&self) -> Sender<()> {
        self.wake_sender.clone()
    }

    /// Stops the worker immediately, even while it is publishing a heartbeat.
    pub(crate) fn interrupt(&self) {
        self.state.is_stop_requested.store(true, Ordering::SeqCst);
        self.cancellation_token.cancel_waits();
    }
}

impl Drop for SyncWorker {
    fn drop(&mut self) {
        self.state.is_stop_requested.store(true, Ordering::SeqCst);
        let _ = self.wake_sender.send(());
        // Without this grace period, a role that only runs short waits would never publish a heartbeat.
        if self.state.is_publishing_heartbeat.load(Ordering::SeqCst) {
            let remaining =
                self.hard_limit.map(|hard_limit| hard_limit.saturating_duration_since(std::time::Instant::now()));
            let _ = self.exit_receiver.recv_timeout(HEARTBEAT_GRACE_PERIOD.min(remaining.unwrap_or(Duration::MAX)));
        }
        self.cancellation_token.cancel_waits();
        let _ = self.exit_receiver.recv_timeout(SHUTDOWN_GRACE_PERIOD);
    }
}

impl SyncLoop<'_> {
    fn is_stop_requested(&self) -> bool {
        self.state.is_stop_requested.load(Ordering::SeqCst)
    }

    fn record_sync_attempt(&self) {
        if !self.state.has_attempted_sync.swap(true, Ordering::SeqCst) {
            (self.on_first_attempt)();
        }
    }

    /// Returns whether the worker was woken before `timeout`.
    fn wait_for_wakeup(&self, timeout: Duration) -> bool {
        let is_woken = !self.is_stop_requested() && self.wake_receiver.recv_timeout(timeout).is_ok();
        self.wake_receiver.try_iter().for_each(drop);
        is_woken
    }

    /// Returns when a stop is requested, or `replica` must be reopened.
    fn run(&mut self, replica: &Replica, defer_initial_fetch: bool) -> Result<()> {
        let is_local = matches!(replica.address, Address::Path(_));
        let has_active_poller = !is_local
            && !self.try_acquire_poller_lock(replica)?
            && !replica.get_poll_schedule(0).is_poller_inactive()
            && replica.get_signals().get_outage().is_none();
        let mut should_sync = !has_active_poller
            || !(defer_initial_fetch || get_notification_channel(replica) == NotificationChannel::LongPoll);
        loop {
            if should_sync {
                self.sync_with_hub(replica)?;
            }
            self.publish_heartbeat_if_due(replica)?;
            should_sync = match self.poller_lock {
                _ if is_local => {
                    self.wait_for_wakeup(
                        replica.get_poll_schedule(self.failure_count).get_retry_delay().unwrap_or(MAX_POLL_INTERVAL),
                    );
                    true
                }
                Some(_) => self.poll_hub(replica)?,
                None => self.wait_as_follower(replica)?,
            };
            if self.is_stop_requested() || replica.is_replaced() {
                return Ok(());
            }
        }
    }

    fn sync_with_hub(&mut self, replica: &Replica) -> Result<()> {
        replica.context.deadline.renew();
        self.poller_lock.iter().for_each(|_| replica.get_timestamp_file(LAST_POLL_FILE).write_time(Timestamp::now()));
        replica.sync(SyncPolicy::Fetch).map(|()| self.update_failure_count(replica))
    }

    /// Releases `poller_lock` when `failure_count > 0`, because the failure may be specific to this process's
    /// credentials.
    fn update_failure_count(&mut self, replica: &Replica) {
        self.failure_count = if replica.get_staleness().is_some() { self.failure_count.saturating_add(1) } else { 0 };
        self.poller_lock.take_if(|_| self.failure_count > 0);
    }

    fn publish_heartbeat_if_due(&self, replica: &Replica) -> Result<()> {
        replica.context.deadline.renew();
        let seat = replica.find_seat()?.filter(|seat| seat.has_pending_heartbeat() && !self.is_stop_requested());
        self.state.is_publishing_heartbeat.store(seat.is_some(), Ordering::SeqCst);
        self.record_sync_attempt();
        seat.iter().for_each(|seat| seat.publish_heartbeat_if_due());
        self.state.is_publishing_heartbeat.store(false, Ordering::SeqCst);
        Ok(())
    }

    /// The backoff is measured from the machine's last attempt, so that several waiters do not multiply the retries.
    fn try_acquire_poller_lock(&mut self, replica: &Replica) -> Result<bool> {
        let retry_delay = replica.get_poll_schedule(self.failure_count).get_retry_delay().unwrap_or_default();
        if self.poller_lock.is_none()
            && replica.get_timestamp_file(LAST_POLL_FILE).get_age().is_none_or(|age| age >= retry_delay)
        {
            self.poller_lock = FileLock::try_acquire(&replica.directory.join("poller"))?;
        }
        Ok(self.poller_lock.is_some())
    }

    /// Waits while another process polls the hub. Returns true if this worker should sync next.
    fn wait_as_follower(&mut self, replica: &Replica) -> Result<bool> {
        for _ in 0..4 {
            self.wait_for_wakeup(FAILOVER_INTERVAL);
            if self.is_stop_requested() || self.try_acquire_poller_lock(replica)? {
                break;
            }
        }
        replica.outage.replace(replica.get_signals().get_outage());
        if replica.get_staleness().is_some() {
            return Ok(self.poller_lock.is_some());
        }
        self.failure_count = 0;
        Ok(self.poller_lock.is_none() && replica.get_poll_schedule(0).is_poll_overdue())
    }

    /// Runs one iteration as the machine's poller. Returns true if a regular sync should follow.
    fn poll_hub(&mut self, replica: &Replica) -> Result<bool> {
        replica.get_timestamp_file(LAST_POLL_FILE).write_time(Timestamp::now());
        if get_notification_channel(replica) == NotificationChannel::Polling {
            let get_delay = || replica.get_poll_schedule(0).get_time_to_next_poll();
            return Ok(self.wait_for_wakeup(get_delay()) || get_delay().is_zero());
        }
        let keepalive = || {
            replica.get_timestamp_file(LAST_POLL_FILE).write_time(Timestamp::now());
            // A heartbeat error must not fail the poll; the next iteration encounters it again.
            let _ = self.publish_heartbeat_if_due(replica);
        };
        let (previous_tip, start_time) = (replica.get_accepted_tip()?, std::time::Instant::now());
        let outcome = run_long_poll(replica, &keepalive)?;
        // Avoids a busy loop if the hub responds immediately with no new commit.
        if matches!(outcome, LongPollOutcome::Fetched(_)) && replica.get_accepted_tip()? == previous_tip {
            self.wait_for_wakeup(MIN_FORGE_POLL_INTERVAL.saturating_sub(start_time.elapsed()));
        }
        if matches!(outcome, LongPollOutcome::Fetched(_)) || self.is_stop_requested() {
            self.update_failure_count(replica);
            return Ok(false);
        }
        self.wait_for_wakeup(MIN_POLL_INTERVAL);
        self.sync_with_hub(replica)?;
        match outcome {
            _ if self.failure_count > 0 => {}
            LongPollOutcome::Unavailable => {
                replica.get_timestamp_file(LONG_POLL_REFUSED_FILE).write_time(Timestamp::now())
            }
            _ => replica.context.emit_notice(
                NoticeLevel::Warning,
                format!("the connection to {} dropped and has been restored", replica.address),
            ),
        }
        Ok(false)
    }
}

pub(crate) fn get_notification_channel(replica: &Replica) -> NotificationChannel {
    let was_refused = || {
        replica.get_timestamp_file(LONG_POLL_REFUSED_FILE).get_age().is_some_and(|age| age < LONG_POLL_RETRY_INTERVAL)
    };
    match &replica.address {
        Address::Path(_) => NotificationChannel::FileEvents,
        address if address.is_ssh() && !address.is_forge() && !was_refused() => NotificationChannel::LongPoll,
        _ => NotificationChannel::Polling,
    }
}

/// Holds no lock while it waits, so the fetched tip may be behind the accepted tip.
fn run_long_poll(replica: &Replica, keepalive: &dyn Fn()) -> Result<LongPollOutcome> {
    let outcome = replica.create_transport().long_poll(replica.get_accepted_tip()?, keepalive)?;
    replica.context.deadline.renew();
    if let LongPollOutcome::Fetched(tip) = outcome {
        replica.get_timestamp_file(LONG_POLL_REFUSED_FILE).remove();
        let lock = replica.acquire_lock()?;
        lock.update_index()?;
        let is_tip_accepted = !replica.store.load_hub_record()?.is_rewritten && lock.accept_tip(tip)?;
        drop(lock);
        // Only a regular sync can distinguish a rewritten history from an outdated poll result.
        if !is_tip_accepted || replica.store.has_pending_entries()? || replica.get_signals().get_outage().is_some() {
            replica.sync(SyncPolicy::Fetch)?;
        }
    }
    Ok(outcome)
}
