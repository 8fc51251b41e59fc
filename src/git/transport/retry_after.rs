//! Respects an HTTP hub's `Retry-After` header, which git shows only in its trace.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};

use crate::git::Repo;
use crate::system::TimestampFile;

/// A longer delay is capped, and a stored time that is further ahead is treated as a clock error.
const MAX_DELAY: SignedDuration = SignedDuration::from_hours(1);

impl Repo {
    fn get_retry_timestamp_file(&self) -> TimestampFile {
        TimestampFile(self.as_path().join("retry-after"))
    }

    /// Returns the remainder of the delay that this mirror's hub requested.
    pub(crate) fn get_retry_delay(&self, now: Timestamp) -> Option<SignedDuration> {
        let delay = self.get_retry_timestamp_file().read_time()?.duration_since(now);
        (delay.is_positive() && delay <= MAX_DELAY).then_some(delay)
    }

    /// `trace` is the `GIT_TRACE_CURL` file of a command that failed.
    pub(crate) fn record_retry_delay(&self, trace: &Path, now: Timestamp) {
        let trace = String::from_utf8_lossy(&std::fs::read(trace).unwrap_or_default()).to_lowercase();
        let Some((_, value)) = trace.lines().rev().find_map(|line| line.split_once("recv header: retry-after:")) else {
            return;
        };
        let parse_date =
            || Some(jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value.trim()).ok()?.duration_since(now));
        let delay = value.trim().parse().ok().map(SignedDuration::from_secs).or_else(parse_date);
        if let Some(retry_time) = delay.and_then(|delay| now.checked_add(delay.min(MAX_DELAY)).ok()) {
            self.get_retry_timestamp_file().write_time(retry_time);
        }
    }
}
