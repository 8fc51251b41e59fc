//! Buffered output. Stdout carries only results; notices go to stderr.

use std::cell::{Cell, RefCell};
use std::io::{self, BufWriter, Stdout, Write};

use serde::Serialize;

use crate::context::NoticeLevel;
use crate::error::{Failure, Result};
use crate::process;
use crate::render::ToText;
use crate::render::json::{self, HubReconnected, ToJson};
use crate::replica::Replica;
use crate::watch::ConnectivityChange;

pub(crate) struct Ui {
    pub is_json: bool,
    stdout: RefCell<BufWriter<Stdout>>,
    is_closed: Cell<bool>,
    is_predicate_false: Cell<bool>,
    has_printed: Cell<bool>,
}

impl Ui {
    pub(crate) fn new(is_json: bool) -> Self {
        let stdout = RefCell::new(BufWriter::with_capacity(1 << 16, io::stdout()));
        Self {
            is_json,
            stdout,
            is_closed: Cell::new(false),
            is_predicate_false: Cell::new(false),
            has_printed: Cell::new(false),
        }
    }

    /// Ignores `BrokenPipe`, which must not change the exit code.
    fn write(&self, write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) -> Result<()> {
        process::clear_progress();
        match self.is_closed.get() {
            true => Ok(()),
            false => write(&mut self.stdout.borrow_mut()).or_else(|error| {
                self.is_closed.set(true);
                if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error.into()) }
            }),
        }
    }

    pub(crate) fn print_line(&self, text: &str) -> Result<()> {
        self.has_printed.set(true);
        self.write(|stdout| writeln!(stdout, "{text}"))
    }

    pub(crate) fn print_json_line(&self, value: &impl Serialize) -> Result<()> {
        self.print_line(&json::format_line(value)?)
    }

    pub(crate) fn emit(&self, item: &(impl ToJson + ToText)) -> Result<()> {
        if self.is_json { self.print_json_line(&item.to_event()) } else { self.print_line(&item.to_text()) }
    }

    /// Returns false if any output was lost because stdout is closed.
    pub(crate) fn flush(&self) -> Result<bool> {
        self.write(BufWriter::flush).map(|()| !self.is_closed.get())
    }

    pub(crate) fn emit_notice(&self, level: NoticeLevel, notice: impl AsRef<str>) {
        // Keeps the order of stdout and stderr.
        let _ = self.flush();
        process::print_notice(level, notice.as_ref());
    }

    /// Records the result of a predicate. If `is_true` is false, the exit code is 1.
    pub(crate) fn set_predicate_result(&self, is_true: bool) {
        self.is_predicate_false.set(!is_true);
    }

    pub(crate) fn is_output_empty(&self) -> bool {
        !self.has_printed.get()
    }

    pub(crate) fn is_predicate_false(&self) -> bool {
        self.is_predicate_false.get()
    }

    /// Reports on stderr, and as a JSON event with `--json`, if `replica` could not be synced.
    pub(crate) fn report_if_stale(&self, replica: &Replica) -> Result<()> {
        replica
            .get_staleness()
            .map_or(Ok(()), |stale| self.report_connectivity_change(&ConnectivityChange::Lost(stale)))
    }

    /// Reports `change` on stderr, and as a JSON event with `--json`.
    pub(crate) fn report_connectivity_change(&self, change: &ConnectivityChange) -> Result<()> {
        match change {
            ConnectivityChange::Lost(stale) => {
                self.emit_notice(stale.get_notice_level(), stale.to_text());
                if self.is_json { self.emit(stale).and_then(|()| self.flush()).map(drop) } else { Ok(()) }
            }
            ConnectivityChange::Restored(hub) => {
                let reconnected = HubReconnected { hub: hub.to_string() };
                self.emit_notice(NoticeLevel::Info, reconnected.to_text());
                if self.is_json { self.emit(&reconnected) } else { Ok(()) }
            }
        }
    }

    /// Warns on stderr only, for commands whose JSON output is a single value.
    pub(crate) fn warn_if_stale(&self, replica: &Replica) {
        if let Some(stale) = replica.get_staleness() {
            self.emit_notice(stale.get_notice_level(), stale.to_text());
        }
    }

    /// Prints the stdout part of `failure`: its JSON event, or the id of a message that was kept.
    pub(crate) fn print_failure(&self, failure: &Failure) {
        let print_result = match &failure.id {
            _ if self.is_json => self.print_json_line(&failure.to_event()),
            Some(id) => self.print_line(id.as_str()),
            None => Ok(()),
        };
        // The exit code and stderr still report the failure.
        let _ = print_result.and_then(|()| self.flush());
    }
}
