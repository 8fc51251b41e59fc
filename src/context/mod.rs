//! Configuration, and the resolution of a selector to hubs and roles.

mod advice;
mod selection;

pub use advice::AdviceScope;
pub use selection::Selector;
pub(crate) use selection::{ResolvedHub, build_ambiguous_seat_error, format_seat_flags, require_single_hub};

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::{SignedDuration, Timestamp};

use crate::error::{Code, Failure, Result};
use crate::git::TransportContext;
use crate::state::{Home, Place, Session};
use crate::system::{self, ClockReading, Deadline};
use crate::trust::FallbackPolicy;

/// The severity of a notice.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NoticeLevel {
    Alarm,
    Warning,
    Info,
}

/// A notice may contain text from a peer, so print it as [`Untrusted`](crate::format::Untrusted).
pub(crate) type NoticeHandler = Arc<dyn Fn(NoticeLevel, &str) + Send + Sync>;

/// The library's configuration and process environment, supplied by a front end.
#[derive(Clone)]
pub struct Context {
    pub home: Home,
    pub place: Place,
    pub host: String,
    /// Added to the system clock, so that leases and liveness can be tested without waiting.
    pub clock_offset: SignedDuration,
    pub deadline: Deadline,
    pub fallback_policy: FallbackPolicy,
    /// Set once a message may be in the outbox or on the hub, after which the command is not safe to retry.
    pub has_sent: Arc<AtomicBool>,
    /// The agent session that this process serves or runs in, if known.
    pub session: Option<Session>,
    /// Whether a send fast-forwards the clone of the hub that it runs in.
    pub updates_checkout: bool,
    pub advice_scope: AdviceScope,
    pub on_notice: NoticeHandler,
    /// Called during long operations with a progress line that replaces the previous one.
    pub on_progress: Arc<dyn Fn(&str) + Send + Sync>,
}

impl Context {
    /// Returns the system time plus `clock_offset`.
    pub(crate) fn get_current_time(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(self.clock_offset.saturating_add(system::get_wall_clock_error())).unwrap_or(now)
    }

    pub(crate) fn get_transport_context(&self) -> TransportContext<'_> {
        TransportContext {
            deadline: &self.deadline,
            on_progress: &*self.on_progress,
            worktree: self.place.worktree.as_ref(),
            now: self.get_current_time(),
        }
    }

    pub(crate) fn read_clocks(&self) -> ClockReading {
        ClockReading::capture(self.get_current_time(), self.clock_offset)
    }

    /// Returns the current time truncated to seconds, the precision of messages and heartbeats.
    pub(crate) fn get_truncated_time(&self) -> Timestamp {
        Timestamp::from_second(self.get_current_time().as_second()).unwrap_or_default()
    }

    pub(crate) fn report_verification_progress(&self, verified_count: usize, total_count: usize) {
        (self.on_progress)(&format!("Verifying commits: {verified_count}/{total_count}"));
    }

    /// Retries `operation` once after [`Code::DamagedIndex`] or [`Code::HubMoved`], if `has_sent` is unset and
    /// `can_retry` returns true. The retry rebuilds the index, or resolves the new address.
    pub(crate) fn run_with_retry<T>(
        &self,
        mut operation: impl FnMut() -> Result<T>,
        can_retry: impl Fn() -> bool,
    ) -> Result<T> {
        operation().or_else(|error| match Failure::of(&error).code {
            Code::DamagedIndex | Code::HubMoved if can_retry() && !self.has_sent.load(Ordering::SeqCst) => {
                self.deadline.renew();
                operation()
            }
            _ => Err(error),
        })
    }

    /// Qualifies the commands in `notice` and passes it to `on_notice`.
    pub(crate) fn emit_notice(&self, level: NoticeLevel, notice: impl AsRef<str>) {
        (self.on_notice)(level, &self.qualify_advice(notice.as_ref()));
    }
}

pub(crate) fn generate_random_u128() -> Result<u128> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    Ok(u128::from_le_bytes(bytes))
}
