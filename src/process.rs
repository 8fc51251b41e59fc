//! Process-level services for the front ends: environment variables, signals and stderr.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::{Duration, Instant};

use anyhow::Context as _;
use jiff::SignedDuration;
use rustix::event::{PollFd, PollFlags};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::context::{AdviceScope, Context, NoticeLevel, Selector};
use crate::error::{Code, Failure, Result};
use crate::format::{Name, Untrusted};
use crate::git::Worktree;
use crate::state::{Home, Place, Session};
use crate::system::{CancellationToken, Deadline};
use crate::trust::FallbackPolicy;

pub(crate) const USAGE_EXIT_CODE: u8 = 2;
pub(crate) const FAILURE_EXIT_CODE: u8 = 3;
/// Passes `--offline` to our background processes.
pub(crate) const OFFLINE_VARIABLE: &str = "CONFER_OFFLINE";
const DEFAULT_TIMEOUT_SECS: u32 = 30;
/// Operations shorter than this print no progress line.
const PROGRESS_DELAY: Duration = Duration::from_millis(200);
const PROGRESS_WIDTH: usize = 72;

static IS_PROGRESS_SHOWN: AtomicBool = AtomicBool::new(false);

/// The time allowed for cleanup after SIGINT or SIGTERM.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(1);
static CAUGHT_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Cancels `cancellation_token` on SIGINT or SIGTERM, or when the read end of stdout is closed.
pub(crate) fn install_cancellation_handlers(cancellation_token: &CancellationToken) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    let (signal_token, hangup_token) = (cancellation_token.clone(), cancellation_token.clone());
    std::thread::spawn(move || {
        CAUGHT_SIGNAL.store(signals.forever().next().unwrap_or(SIGTERM), Ordering::SeqCst);
        signal_token.cancel_waits();
        // The main thread may be blocked indefinitely writing to a full pipe.
        std::thread::sleep(SHUTDOWN_GRACE_PERIOD);
        reraise_caught_signal();
    });
    std::thread::spawn(move || {
        let stdout = io::stdout();
        // Only an error or a hang-up ends the poll. macOS reports neither unless an event is requested.
        let mut poll_fds = [PollFd::new(&stdout, PollFlags::HUP)];
        if rustix::io::retry_on_intr(|| rustix::event::poll(&mut poll_fds, None)).is_ok()
            && poll_fds[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
        {
            hangup_token.cancel_waits();
        }
    });
    Ok(())
}

/// Terminates the process with the caught signal, if any, so that an enclosing shell loop also exits.
pub(crate) fn reraise_caught_signal() {
    let _ = signal_hook::low_level::emulate_default_handler(CAUGHT_SIGNAL.load(Ordering::SeqCst));
}

/// An empty variable counts as unset.
pub(crate) fn get_env_var_os(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

pub(crate) fn get_env_var(name: &str) -> Option<String> {
    get_env_var_os(name).map(|value| value.to_string_lossy().into())
}

pub(crate) fn parse_env_var<T: std::str::FromStr<Err: std::fmt::Display>>(name: &str) -> Result<Option<T>> {
    let parse = |value: String| {
        value
            .parse()
            .map_err(|error| Code::Usage.with_message(format!("{name}: {error}")).with_hint("correct or unset it"))
    };
    Ok(get_env_var(name).map(parse).transpose()?)
}

/// Builds a selector from the flags, falling back to the `CONFER_` environment variables.
pub(crate) fn build_selector(hub: Option<OsString>, role: Option<Name>, offline: bool) -> Result<Selector> {
    Ok(Selector {
        hub: hub.or_else(|| get_env_var_os("CONFER_HUB")),
        role: role.map_or_else(|| parse_env_var("CONFER_ROLE"), |role| Ok(Some(role)))?,
        signing_key: get_env_var_os("CONFER_SIGNING_KEY").map(Into::into),
        offline: offline || get_env_var(OFFLINE_VARIABLE).is_some_and(|value| value == "1"),
    })
}

pub(crate) fn find_executable(program: &str) -> Option<PathBuf> {
    let is_executable =
        |path: &PathBuf| path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0);
    env::split_paths(&env::var_os("PATH")?).map(|directory| directory.join(program)).find(is_executable)
}

pub(crate) fn is_in_search_path(variable: &str, directory: &Path) -> bool {
    env::split_paths(&env::var_os(variable).unwrap_or_default()).any(|entry| entry == directory)
}

pub(crate) fn get_current_directory() -> Result<PathBuf> {
    env::current_dir().context("cannot read the current directory")
}

/// Builds a context for the current directory from the `CONFER_` environment variables. Notices go to stderr.
pub fn context_here() -> Result<Context> {
    build_context(Worktree::discover(&get_current_directory()?))
}

pub(crate) fn build_context(worktree: Option<Worktree>) -> Result<Context> {
    let cwd = get_current_directory()?;
    let home = get_env_var_os("CONFER_HOME").map(PathBuf::from);
    let home = home
        .or_else(|| Some(env::home_dir()?.join(".confer")))
        .context("there is no home directory; set CONFER_HOME")?;
    let home = Home::at(cwd.join(home));
    let session_id = get_env_var("CODEX_SESSION_ID").or_else(|| get_env_var("CLAUDE_CODE_SESSION_ID"));
    let session = session_id.map(|id| Session::for_client_id(&home, &id));
    let interactive = get_env_var("CONFER_INTERACTIVE").map(|setting| setting == "1");
    let has_terminal = io::stdin().is_terminal() || io::stderr().is_terminal();
    let timeout_secs: u32 = parse_env_var("CONFER_TIMEOUT")?.unwrap_or(DEFAULT_TIMEOUT_SECS);
    let started_at = Instant::now();
    Ok(Context {
        place: Place::new(home.clone(), cwd, worktree),
        home,
        host: gethostname::gethostname().to_string_lossy().into(),
        clock_offset: SignedDuration::from_secs(parse_env_var("CONFER_CLOCK_OFFSET")?.unwrap_or(0)),
        deadline: Deadline::from_timeout(Duration::from_secs(timeout_secs.into())),
        fallback_policy: FallbackPolicy::from_environment(interactive, get_env_var("CI").is_some(), has_terminal),
        has_sent: Arc::default(),
        session,
        updates_checkout: true,
        advice_scope: AdviceScope::default(),
        on_notice: Arc::new(print_notice),
        on_progress: Arc::new(move |line| {
            if started_at.elapsed() > PROGRESS_DELAY && io::stderr().is_terminal() {
                show_progress(line);
            }
        }),
    })
}

/// Sanitises `notice`, which may contain text from a peer or a hub. Every diagnostic is formatted here.
pub(crate) fn format_diagnostic(level: NoticeLevel, notice: &str) -> String {
    let symbol = match level {
        NoticeLevel::Alarm => '‼',
        NoticeLevel::Warning => '⚠',
        NoticeLevel::Info => '·',
    };
    format!("confer: {symbol} {}", Untrusted::from(notice))
}

pub(crate) fn print_notice(level: NoticeLevel, notice: &str) {
    clear_progress();
    write_stderr(&format!("{}\n", format_diagnostic(level, notice)));
}

pub(crate) fn print_error(failure: &Failure) {
    print_notice(NoticeLevel::Alarm, &failure.message);
    failure.next.iter().for_each(|hint| print_notice(NoticeLevel::Info, hint));
}

pub(crate) fn show_progress(line: &str) {
    IS_PROGRESS_SHOWN.store(true, Ordering::Relaxed);
    write_stderr(&format!(
        "\r{:PROGRESS_WIDTH$}",
        format!("confer: · {}", Untrusted::from(line).to_truncated_line(PROGRESS_WIDTH - 10))
    ));
}

pub(crate) fn clear_progress() {
    if IS_PROGRESS_SHOWN.swap(false, Ordering::Relaxed) {
        write_stderr(&format!("\r{:PROGRESS_WIDTH$}\r", ""));
    }
}

/// Ignores write errors, which cannot be reported anywhere else.
pub(crate) fn write_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
