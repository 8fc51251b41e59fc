//! Computes when to poll a hub next.

use std::path::Path;
use std::time::Duration;

use super::sync::LAST_SYNC_FILE;
use super::{MIRROR_DIRECTORY, Replica};
use crate::git::{Address, Repo};
use crate::system::TimestampFile;

pub(crate) const MIN_POLL_INTERVAL: Duration = Duration::from_millis(500);
pub(crate) const MIN_FORGE_POLL_INTERVAL: Duration = Duration::from_secs(2);
pub(crate) const MAX_POLL_INTERVAL: Duration = Duration::from_secs(10);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);
/// Polling a local hub puts no load on a server.
const MAX_LOCAL_RETRY_DELAY: Duration = Duration::from_secs(2);
/// A poller that is inactive for this long is considered stopped, even if it still holds its lock.
const POLLER_TIMEOUT: Duration = Duration::from_secs(20);
const MIN_REFRESH_INTERVAL: Duration = Duration::from_secs(2);

/// The timestamp file that records when this machine's poller was last active.
pub(crate) const LAST_POLL_FILE: &str = "polled";
/// The timestamp file that records when the hub last refused a long poll.
pub(crate) const LONG_POLL_REFUSED_FILE: &str = "long-poll-refused";

/// The inputs to the poll timing. Only `load` reads clocks and files.
#[derive(Clone, Copy, Default)]
pub(crate) struct PollSchedule {
    is_local: bool,
    is_forge: bool,
    /// The time since the accepted tip last changed.
    idle_time: Option<Duration>,
    /// The time since any process on this machine last fetched.
    last_sync_age: Option<Duration>,
    poller_age: Option<Duration>,
    failure_count: u32,
    /// From 0 to 1.
    jitter: f32,
}

impl Replica<'_> {
    /// `failure_count` is the number of consecutive failed syncs.
    pub(crate) fn get_poll_schedule(&self, failure_count: u32) -> PollSchedule {
        PollSchedule::load(&self.address, &self.directory, failure_count)
    }
}

impl PollSchedule {
    /// Reads only file timestamps in `directory`, the replica's.
    pub(crate) fn load(address: &Address, directory: &Path, failure_count: u32) -> Self {
        Self {
            is_local: matches!(address, Address::Path(_)),
            is_forge: address.is_forge(),
            idle_time: Repo::new(directory.join(MIRROR_DIRECTORY)).get_main_timestamp_file().get_age(),
            last_sync_age: TimestampFile(directory.join(LAST_SYNC_FILE)).get_age(),
            poller_age: TimestampFile(directory.join(LAST_POLL_FILE)).get_age(),
            failure_count,
            jitter: fastrand::f32(),
        }
    }

    /// The interval is a quarter of the idle time, within bounds.
    pub(crate) fn get_time_to_next_poll(&self) -> Duration {
        let min_interval = if self.is_forge { MIN_FORGE_POLL_INTERVAL } else { MIN_POLL_INTERVAL };
        let interval = self
            .idle_time
            .map_or(MAX_POLL_INTERVAL, |idle_time| (idle_time / 4).clamp(min_interval, MAX_POLL_INTERVAL));
        interval.saturating_sub(self.last_sync_age.unwrap_or(Duration::MAX))
    }

    /// Exponential back-off. Returns `None` if `failure_count` is 0.
    pub(crate) fn get_retry_delay(&self) -> Option<Duration> {
        let delay = MIN_POLL_INTERVAL.saturating_mul(1 << self.failure_count.checked_sub(1)?.min(16));
        let max_delay = if self.is_local { MAX_LOCAL_RETRY_DELAY } else { MAX_RETRY_DELAY };
        Some(delay.min(max_delay).mul_f32(0.75 + self.jitter / 4.0))
    }

    pub(crate) fn is_poller_inactive(&self) -> bool {
        self.poller_age.is_none_or(|age| age > POLLER_TIMEOUT)
    }

    /// Returns true if a poll is due and this machine has no active poller.
    pub(crate) fn is_poll_overdue(&self) -> bool {
        self.is_poller_inactive() && self.get_time_to_next_poll().is_zero()
    }

    /// Returns true if an agent hook should start a background sync. With `is_eager`, a remote hub is always assumed to
    /// have new commits.
    pub(crate) fn is_refresh_due(&self, refresh_age: Option<Duration>, has_pending_work: bool, is_eager: bool) -> bool {
        let min_interval = match self.failure_count {
            1.. => MAX_RETRY_DELAY,
            0 if is_eager && !self.is_local => Duration::ZERO,
            0 => MIN_REFRESH_INTERVAL,
        };
        let is_behind = !self.is_local && (is_eager || self.is_poll_overdue());
        (has_pending_work || is_behind) && refresh_age.is_none_or(|age| age >= min_interval)
    }

    pub(crate) fn is_heartbeat_due(heartbeat_age: Option<Duration>, interval: Duration) -> bool {
        heartbeat_age.is_none_or(|age| age >= interval)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn poll_interval_scales_with_idle_time_within_bounds() {
        let get_millis = |idle_secs, is_forge| {
            let (idle_time, contact_age) = (Some(Duration::from_secs(idle_secs)), Some(Duration::ZERO));
            PollSchedule { idle_time, last_sync_age: contact_age, is_forge, ..PollSchedule::default() }
                .get_time_to_next_poll()
                .as_millis()
        };
        assert_eq!(
            [get_millis(0, false), get_millis(0, true), get_millis(12, false), get_millis(600, false)],
            [500, 2000, 3000, 10_000]
        );
    }

    #[test]
    fn retry_delay_doubles_up_to_maximum() {
        let get_secs = |failure_count| {
            let schedule = PollSchedule { failure_count, jitter: 1.0, ..PollSchedule::default() };
            schedule.get_retry_delay().map(|delay| delay.as_secs())
        };
        assert_eq!([0, 2, 3, u32::MAX].map(get_secs), [None, Some(1), Some(2), Some(30)]);
    }
}
