//! Measures elapsed time across processes on this machine. A clock fault never increases the result.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClockReading {
    wall: Timestamp,
    /// Monotonic time since boot. It cannot be set, and on Linux it stops while the machine is suspended.
    uptime: SignedDuration,
}

impl ClockReading {
    /// `offset` is simulated elapsed time, so it applies to both clocks.
    pub(crate) fn capture(wall: Timestamp, offset: SignedDuration) -> Self {
        let uptime = SignedDuration::from_secs(clock_gettime(ClockId::Monotonic).tv_sec).saturating_add(offset);
        Self { wall, uptime }
    }

    /// Returns the smaller of the two clocks' elapsed times, or `None` if either is negative, as after a reboot.
    pub(crate) fn measure_since(&self, earlier: &Self) -> Option<Duration> {
        self.wall.duration_since(earlier.wall).min(self.uptime.saturating_sub(earlier.uptime)).try_into().ok()
    }
}
