//! Hooks for agent clients. They fail open: on any error they print nothing and exit 0.

mod clients;
mod one_shot;
mod protocol;
mod spec;

pub(crate) use clients::HARNESSES;
pub(crate) use one_shot::find_subcommand_index;
pub use protocol::Input;
pub(crate) use spec::{Approval, HarnessSpec, HookLayout, ServersFile, TrustStore};

use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::Context as _;

use crate::context::{Context, Selector};
use crate::error::{Code, Failure, Result};
use crate::git::Worktree;
use crate::process;
use crate::query::PendingReadMarks;
use crate::render::{self, AgentInterface};
use crate::replica::Replica;
use crate::state::{Place, Session};
use crate::system::{Deadline, ProcessInfo, spawn_background_task};
use crate::watch::{self, Listener, PendingNotification, Subscription};

/// Measured from the start of the hook. It leaves time to exit within a second.
const HOOK_TIMEOUT: Duration = Duration::from_millis(850);
/// For reading stdin, and for acquiring a lock.
const IO_TIMEOUT: Duration = Duration::from_millis(200);
const REFRESH_TIMEOUT: Duration = Duration::from_millis(600);
/// Disables every hook if its value satisfies [`is_off_value`].
pub(crate) const HOOKS_VARIABLE: &str = "CONFER_HOOKS";

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum HookEvent {
    /// The start of a session, or of a compacted context
    #[value(skip)]
    Start,
    /// The end of a turn: continue it with a notice if there is new mail
    Stop,
    /// After a tool call: add a line to the model's context if there is new mail
    MidTurn,
    /// While the agent is idle: wait, and exit 2 for mail that may start a turn
    Idle,
    /// The end of a session: stop its heartbeats, and forget its notifications
    SessionEnd,
}

/// The text for the agent, and the notifications that it delivers.
type Response = Option<(String, Vec<PendingNotification>)>;

pub(crate) fn is_off_value(value: &str) -> bool {
    matches!(value.to_ascii_lowercase().as_str(), "0" | "off" | "false" | "no")
}

pub(crate) fn main(event: HookEvent, selector: Result<Selector>) -> ExitCode {
    if process::get_env_var(HOOKS_VARIABLE).is_some_and(|value| is_off_value(&value)) {
        tracing::debug!(?event, "the hook is disabled by CONFER_HOOKS");
        return ExitCode::SUCCESS;
    }
    std::panic::set_hook(Box::new(|_| ()));
    let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| run_hook(event, selector?)));
    result.unwrap_or_else(|_| Err(anyhow::anyhow!("the hook panicked"))).unwrap_or_else(|error| {
        let Failure { code, message, .. } = Failure::of(&error);
        tracing::debug!(?event, ?code, reason = message, "the hook failed");
        ExitCode::SUCCESS
    })
}

fn run_hook(event: HookEvent, selector: Selector) -> Result<ExitCode> {
    let start_time = Instant::now();
    // If stdin stays open and empty, a person is running the hook.
    let input = run_with_timeout(IO_TIMEOUT, Input::read).unwrap_or_else(|| Ok(Input::default()))?;
    let event = if event == HookEvent::Stop && !input.is_turn_end() { HookEvent::MidTurn } else { event };
    tracing::debug!(?event, session = input.get_session_id(), "read the hook's input");
    if event == HookEvent::SessionEnd {
        let home = process::build_context(None)?.home;
        input.get_session_id().map(|id| Session::for_client_id(&home, id).remove_directory()).transpose()?;
        return Ok(ExitCode::SUCCESS);
    }
    if event == HookEvent::Idle && !input.can_block() {
        tracing::debug!("the client does not run the idle hook in the background");
        return Ok(ExitCode::SUCCESS);
    }
    let hook = Hook::new(input, selector, start_time)?;
    let response = if event == HookEvent::Idle {
        hook.wait_for_turn()?
    } else {
        hook.start_session_monitor()?;
        let (worker, timeout) = (hook.clone(), HOOK_TIMEOUT.saturating_sub(start_time.elapsed()));
        run_with_timeout(timeout, move || worker.build_response(event)).unwrap_or_else(|| {
            tracing::debug!(?timeout, "the hook timed out");
            hook.spawn_background_task("refresh", &[]).map(|_| None)
        })?
    };
    tracing::debug!(has_output = response.is_some(), "the hook has decided");
    let Some((text, notifications)) = response else { return Ok(ExitCode::SUCCESS) };
    let marks: Vec<_> = notifications.iter().map(|notification| notification.batch.marks.clone()).collect();
    let save_cursors = || PendingReadMarks::commit_all(&hook.context, &hook.selector, &marks, &mut || Ok(()));
    if matches!(event, HookEvent::Stop | HookEvent::Idle) {
        // Saved first: a notice that could not be recorded would keep the turn from ever ending.
        save_cursors()?;
        hook.input.continue_turn(&text)
    } else {
        let code = hook.input.add_context(&text)?;
        save_cursors().map(|()| code)
    }
}

/// Returns `None` if `work` takes longer than `timeout`, or panics.
fn run_with_timeout<T: Send + 'static>(timeout: Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, result) = mpsc::channel();
    std::thread::spawn(move || sender.send(work()));
    result.recv_timeout(timeout).ok()
}

#[derive(Clone)]
struct Hook {
    context: Context,
    selector: Selector,
    input: Arc<Input>,
    start_time: Instant,
    /// Whether the seat is that of the directory in which the client runs the MCP server.
    is_project_seat: bool,
}

impl Hook {
    /// A session keeps the seat of the directory that it started in, as its MCP server does. If that has none, it
    /// takes the seat of its working directory.
    fn new(input: Input, selector: Selector, start_time: Instant) -> Result<Self> {
        let open_context = |directory: &Path| {
            std::env::set_current_dir(directory)?;
            let context = process::context_here()?;
            let has_seat = selector.role.is_some() || !context.place.list_bound_seats()?.is_empty();
            has_seat.then_some(context).context("no seat is bound")
        };
        let project = input.list_project_directories().iter().find_map(|directory| open_context(directory).ok());
        let is_project_seat = project.is_some();
        let context = project.map_or_else(|| open_context(&input.get_working_directory().unwrap_or_default()), Ok)?;
        context.check_role_is_not_inherited(&selector)?;
        let session = input.get_session_id().map(|id| Session::for_client_id(&context.home, id));
        session.iter().try_for_each(|session| session.create_directory(&context.home))?;
        let context = Context { session, on_notice: Arc::new(|_, _| ()), on_progress: Arc::new(|_| ()), ..context };
        Ok(Self { context, selector, input: input.into(), start_time, is_project_seat })
    }

    fn describe_interface(&self) -> AgentInterface {
        let location = &self.context.place;
        let has_other_seats = |directory: std::path::PathBuf| {
            let worktree = Worktree::discover(&directory);
            Place::new(self.context.home.clone(), directory, worktree).list_bound_seats().ok()
                != location.list_bound_seats().ok()
        };
        AgentInterface {
            tool_prefix: self.input.get_tool_prefix().filter(|_| self.is_project_seat),
            seat_directory: self
                .input
                .get_working_directory()
                .is_some_and(has_other_seats)
                .then(|| location.get_root_directory().into()),
        }
    }

    fn spawn_background_task(&self, name: &str, arguments: &[&str]) -> Result<mpsc::Receiver<()>> {
        let hub = self.selector.hub.as_deref().map(|hub| ("CONFER_HUB", hub));
        let role = self.selector.role.as_ref().map(|role| ("CONFER_ROLE", role.as_str()));
        let offline = self.selector.offline.then_some((process::OFFLINE_VARIABLE, "1"));
        spawn_background_task(name, |command| command.args(arguments).envs(hub).envs(role).envs(offline))
    }

    /// Starts the process that marks the session as alive, unless it is running.
    fn start_session_monitor(&self) -> Result<()> {
        if let Some((session, id)) = self.context.session.as_ref().zip(self.input.get_session_id())
            && session.get_client_pid().is_none()
            && let Some(client) = ProcessInfo::find_client()
        {
            self.spawn_background_task("session", &[id, &client.pid.to_string()])?;
        }
        Ok(())
    }

    fn build_response(&self, event: HookEvent) -> Result<Response> {
        let context = Context { deadline: Deadline::from_timeout(IO_TIMEOUT), ..self.context.clone() };
        if event == HookEvent::MidTurn && watch::is_session_up_to_date(&context, &self.selector) {
            tracing::debug!("no hub has changed since the last check");
            return Ok(None);
        }
        let mut replicas = watch::list_hook_replicas(&context, &self.selector)?;
        let is_broken = |replica: &Result<Replica>| match replica {
            Ok(replica) => watch::is_seat_missing(replica).unwrap_or(false),
            Err(error) => Failure::of(error).code == Code::CorruptState,
        };
        let is_one_shot = self.input.is_one_shot();
        let accepts_notices = self.input.accepts_notices() && !(event == HookEvent::Stop && is_one_shot);
        let is_eager = event != HookEvent::MidTurn && accepts_notices;
        let due_count = replicas
            .iter()
            .flatten()
            .filter(|replica| watch::try_begin_refresh(replica, is_eager).unwrap_or(false))
            .count();
        let task = if event == HookEvent::Start && replicas.iter().any(is_broken) {
            Some("repair")
        } else {
            (due_count > 0).then_some("refresh")
        };
        tracing::debug!(
            seat_count = replicas.len(),
            accepts_notices,
            background_task = task,
            "opened the hook's seats"
        );
        if let Some(exit) = task.map(|task| self.spawn_background_task(task, &[])).transpose()?.filter(|_| is_eager) {
            let _ = exit.recv_timeout(REFRESH_TIMEOUT.saturating_sub(self.start_time.elapsed()));
            context.deadline.renew();
            replicas = watch::list_hook_replicas(&context, &self.selector)?;
        }
        let seats =
            replicas.iter().flatten().filter_map(|replica| replica.find_seat().ok()?).filter(|_| accepts_notices);
        let seats = seats.filter(|seat| {
            if let Some(session_id) = self.input.get_session_id() {
                let _ = one_shot::record_attendance(seat, session_id, !is_one_shot);
            }
            // A brief or a notice would make a one-shot run read the mail, which the attended session would then miss.
            !(is_one_shot && one_shot::has_attended_session(seat))
        });
        if event == HookEvent::Start {
            let briefs: Vec<_> = seats.filter_map(|seat| watch::build_seat_summary(&seat).ok()).collect();
            return Ok(
                (!briefs.is_empty()).then(|| (render::format_brief(&briefs, &self.describe_interface()), Vec::new()))
            );
        }
        let listener = if event == HookEvent::Stop { Listener::TurnEnd } else { Listener::MidTurn };
        let notifications: Vec<_> =
            seats.filter_map(|seat| watch::acquire_notification(&seat, listener).ok()?).collect();
        Ok((!notifications.is_empty())
            .then(|| (render::format_notice(&notifications, &self.describe_interface()), notifications)))
    }

    /// Shares the cursor of the end-of-turn hook, so that no message costs two turns.
    fn wait_for_turn(&self) -> Result<Response> {
        let replicas = watch::list_hook_replicas(&self.context, &self.selector)?;
        let seats = replicas.iter().flatten().filter_map(|replica| replica.find_seat().ok()?);
        let locks = seats.map(|seat| watch::try_acquire_idle_waiter_lock(&seat)).collect::<Result<Option<Vec<_>>>>()?;
        let Some(_locks) = locks.filter(|locks| !locks.is_empty()) else { return Ok(None) };
        drop(replicas);
        process::install_cancellation_handlers(&self.context.deadline.cancellation_token)?;
        let find_response = |subscription: &Subscription| {
            if self.context.session.as_ref().is_some_and(|session| !session.get_directory().exists()) {
                return Ok(Some(None));
            }
            let notifications: Vec<_> = subscription
                .iter_replicas()
                .filter_map(|replica| watch::acquire_notification(&replica.seat().ok()?, Listener::TurnEnd).ok()?)
                .collect();
            let may_start_turn = notifications.iter().any(PendingNotification::may_start_turn);
            Ok(may_start_turn
                .then(|| Some((render::format_notice(&notifications, &self.describe_interface()), notifications))))
        };
        Ok(self.context.subscribe(&self.selector, None)?.wait_until(|_| Ok(()), find_response)?.flatten())
    }
}
