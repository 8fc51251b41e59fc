//! Timeouts, and cancellation of waits from another thread.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::error::Code;

/// A command's timeout, shared by every lock and git process that it waits for.
#[derive(Clone)]
pub struct Deadline {
    timeout: Duration,
    start_time: Cell<Instant>,
    /// An absolute limit that `renew` does not extend.
    hard_limit: Cell<Option<Instant>>,
    pub cancellation_token: CancellationToken,
}

impl Deadline {
    pub(crate) fn from_timeout(timeout: Duration) -> Self {
        Self {
            timeout,
            start_time: Cell::new(Instant::now()),
            hard_limit: Cell::new(None),
            cancellation_token: CancellationToken::default(),
        }
    }

    pub(crate) fn get_timeout(&self) -> Duration {
        self.timeout
    }

    /// Returns a deadline that starts now and shares this one's cancellation token.
    pub(crate) fn with_timeout(&self, timeout: Duration) -> Self {
        Self { cancellation_token: self.cancellation_token.clone(), ..Self::from_timeout(timeout) }
    }

    pub(crate) fn get_remaining(&self) -> Duration {
        let until_limit =
            self.hard_limit.get().map_or(Duration::MAX, |limit| limit.saturating_duration_since(Instant::now()));
        if self.cancellation_token.is_cancelled() {
            Duration::ZERO
        } else {
            self.timeout.saturating_sub(self.start_time.get().elapsed()).min(until_limit)
        }
    }

    pub(crate) fn get_limit(&self) -> Option<Instant> {
        self.hard_limit.get()
    }

    pub(crate) fn set_hard_limit(&self, limit: Option<Instant>) {
        self.hard_limit.set(limit);
    }

    /// Runs `attempt`, and reverts any renewal that it made unless `is_progress` accepts its result.
    pub(crate) fn run_without_renewal<T>(
        &self,
        attempt: impl FnOnce() -> T,
        is_progress: impl FnOnce(&T) -> bool,
    ) -> T {
        let (start_time, result) = (self.start_time.get(), attempt());
        if !is_progress(&result) {
            self.start_time.set(start_time);
        }
        result
    }

    /// Restarts the timeout. Call it only on real progress, such as a transfer that is receiving data.
    pub fn renew(&self) {
        self.start_time.set(Instant::now());
    }

    pub(crate) fn build_unreachable_error(&self, resource: &str) -> anyhow::Error {
        self.build_timeout_error(Code::Unreachable, &format!("waiting for {resource}"))
    }

    pub(crate) fn build_timeout_error(&self, code: Code, operation: &str) -> anyhow::Error {
        if self.cancellation_token.is_cancelled() {
            return CancellationToken::build_interrupted_error();
        }
        if self.hard_limit.get().is_some_and(|limit| limit <= Instant::now()) {
            return code
                .with_message(format!("the timeout expired while {operation}"))
                .with_hint("run this again")
                .into();
        }
        code.with_message(format!("timed out after {:?} {operation}", self.timeout))
            .with_hint("try again, or raise CONFER_TIMEOUT (seconds)")
            .into()
    }
}

/// Thread-safe. `cancel_waits` runs every registered callback once; the token cannot be reset.
#[derive(Clone, Default)]
pub struct CancellationToken(Arc<Mutex<CancellationState>>);

#[derive(Default)]
struct CancellationState {
    is_cancelled: bool,
    last_callback_id: u64,
    callbacks: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
}

/// Unregisters its callback when dropped.
pub(crate) struct CancellationGuard(CancellationToken, u64);

impl CancellationToken {
    fn lock_state(&self) -> MutexGuard<'_, CancellationState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.lock_state().is_cancelled
    }

    pub(crate) fn cancel_waits(&self) {
        let mut state = self.lock_state();
        state.is_cancelled = true;
        let callbacks = std::mem::take(&mut state.callbacks);
        drop(state);
        callbacks.into_values().for_each(|callback| callback());
    }

    /// Runs `callback` on cancellation, or immediately if the token is already cancelled.
    pub(crate) fn register_callback(&self, callback: impl FnOnce() + Send + 'static) -> CancellationGuard {
        let mut state = self.lock_state();
        state.last_callback_id += 1;
        let (callback_id, is_cancelled) = (state.last_callback_id, state.is_cancelled);
        state.callbacks.insert(callback_id, Box::new(callback));
        drop(state);
        if is_cancelled {
            self.cancel_waits();
        }
        CancellationGuard(self.clone(), callback_id)
    }

    pub(crate) fn build_interrupted_error() -> anyhow::Error {
        Code::Interrupted.with_message("the command was interrupted").with_hint("run it again: no data was lost").into()
    }
}

impl Drop for CancellationGuard {
    fn drop(&mut self) {
        self.0.lock_state().callbacks.remove(&self.1);
    }
}
