//! Derives a role's liveness from its last activity, and the inactivity after which its claims expire.

use std::time::Duration;

use jiff::SignedDuration;
use strum::Display;

use crate::format::Heartbeat;

pub(crate) const HEARTBEAT_INTERVAL_SECS: u64 = 60;
/// Forges rate-limit pushes, and each heartbeat is a push.
pub(crate) const FORGE_HEARTBEAT_INTERVAL_SECS: u64 = 5 * 60;
const MAX_HEARTBEAT_INTERVAL_SECS: u64 = 10 * 60;
/// confer-cli publishes a heartbeat every twelve fetches, with this minimum interval.
const PEER_MIN_HEARTBEAT_INTERVAL_SECS: u64 = 180;
pub(crate) const DOWN_AFTER: SignedDuration = SignedDuration::from_mins(30);
/// How far ahead of our clock a time may be before it counts as the future.
pub(crate) const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Liveness {
    Up,
    Idle,
    Down,
}

impl Liveness {
    pub fn from_age(age: SignedDuration, interval_secs: u64) -> Self {
        match age {
            _ if age.is_negative() || age.unsigned_abs() <= get_up_duration(interval_secs) => Self::Up,
            _ if age <= DOWN_AFTER => Self::Idle,
            _ => Self::Down,
        }
    }
}

/// The seconds between the heartbeats of the role that signed `heartbeat`.
pub fn get_heartbeat_interval(heartbeat: &Heartbeat) -> u64 {
    let peer_interval = heartbeat.poll_secs.saturating_mul(12).max(PEER_MIN_HEARTBEAT_INTERVAL_SECS);
    heartbeat.interval_secs.unwrap_or(peer_interval).min(MAX_HEARTBEAT_INTERVAL_SECS)
}

/// Three heartbeat intervals.
pub(crate) fn get_up_duration(interval_secs: u64) -> Duration {
    Duration::from_secs(3 * interval_secs.min(MAX_HEARTBEAT_INTERVAL_SECS))
}

/// The shorter of the lease and [`DOWN_AFTER`], but at least three heartbeat intervals.
pub(crate) fn get_required_inactivity(lease_secs: u64, interval_secs: u64) -> Duration {
    Duration::from_secs(lease_secs).min(DOWN_AFTER.unsigned_abs()).max(get_up_duration(interval_secs))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn liveness_declines_with_age_and_a_long_interval_is_capped() {
        let get_liveness = |age, interval_secs| Liveness::from_age(SignedDuration::from_secs(age), interval_secs);
        let expected = [Liveness::Up, Liveness::Idle, Liveness::Idle, Liveness::Down];
        assert_eq!([180, 181, 1800, 1801].map(|age| get_liveness(age, 60)), expected);
        assert_eq!(get_liveness(1801, u64::MAX), Liveness::Down);
    }
}
