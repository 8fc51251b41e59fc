//! Distinguishes one-shot runs from attended sessions, which have priority for a seat's mail.

use std::fs;

use super::spec::OneShotCondition;
use crate::error::Result;
use crate::process;
use crate::replica::Seat;
use crate::state::Session;
use crate::system::{self, ProcessInfo};

const TERMINAL_PATH_PREFIXES: [&str; 4] = ["/dev/pts/", "/dev/ptmx", "/dev/tty", "/dev/console"];

impl OneShotCondition {
    pub(super) fn is_met(&self) -> bool {
        let matches_client =
            |predicate: &dyn Fn(ProcessInfo) -> bool| ProcessInfo::find_client().is_some_and(predicate);
        match *self {
            Self::Variable { name, value_prefix } => {
                process::get_env_var(name).is_some_and(|value| value.starts_with(value_prefix))
            }
            Self::Flag(options) => matches_client(&|client| client.has_argument(options)),
            Self::Subcommand { names, value_options } => matches_client(&|client| {
                let arguments: Vec<_> =
                    client.arguments.iter().skip(1).map(|argument| argument.to_string_lossy()).collect();
                find_subcommand_index(&arguments, value_options)
                    .is_some_and(|index| names.contains(&&*arguments[index]))
            }),
            Self::RedirectedStdin { editor_options } => {
                matches_client(&|client| has_redirected_stdin(client.pid) && !client.has_argument(editor_options))
            }
        }
    }
}

/// Returns the index of the first positional argument before any `--`. Each of `value_options` consumes one argument.
pub(crate) fn find_subcommand_index(arguments: &[impl AsRef<str>], value_options: &[&str]) -> Option<usize> {
    let mut index = 0;
    loop {
        match arguments.get(index)?.as_ref() {
            "--" => return None,
            option if option.starts_with('-') => index += 1 + usize::from(value_options.contains(&option)),
            _ => return Some(index),
        }
    }
}

/// Returns false if it is unknown, as on a system without `/proc`.
fn has_redirected_stdin(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/fd/0"))
        .is_ok_and(|path| !TERMINAL_PATH_PREFIXES.iter().any(|prefix| path.to_string_lossy().starts_with(prefix)))
}

/// The name of a file in the directory of each attended session on `seat`. The file contains the session id.
fn format_marker_name(seat: &Seat) -> String {
    format!("{}.{}.attended", seat.replica.address.get_directory_name(), seat.role)
}

/// Records whether the session `session_id` is attended on `seat`. A resumed session may differ from its last run.
pub(crate) fn record_attendance(seat: &Seat, session_id: &str, is_attended: bool) -> Result<()> {
    let session = Session::for_client_id(&seat.replica.context.home, session_id);
    let path = session.get_directory().join(format_marker_name(seat));
    match (is_attended, path.exists()) {
        (true, false) => Ok(fs::write(path, session_id)?),
        (false, true) => Ok(fs::remove_file(path)?),
        _ => Ok(()),
    }
}

/// Whether a live session is attended on `seat`. Returns false if the hook's own context has no session.
pub(crate) fn has_attended_session(seat: &Seat) -> bool {
    let (context, marker_name) = (seat.replica.context, format_marker_name(seat));
    let directories =
        context.session.iter().flat_map(|session| fs::read_dir(system::get_parent(session.get_directory())));
    directories
        .flatten()
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path().join(&marker_name)).ok())
        .any(|session_id| Session::for_client_id(&context.home, &session_id).get_client_pid().is_some())
}
