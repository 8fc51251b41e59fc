//! The `git confer` command line: one module for each command, or family of commands.

mod alarms;
mod append;
mod claim;
mod confirm_key;
mod demo;
mod describe;
mod doctor;
mod fleet;
mod group;
mod hooks;
mod hub;
mod inbox;
mod input;
mod join;
mod manual;
mod outbox;
mod read;
mod recover;
mod requests;
mod sandbox;
mod screen;
mod search;
mod seat;
mod serve;
mod setup;
mod status;
mod ui;
mod verify;
mod watch;
mod who;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use ui::Ui;

use crate::context::{Context, NoticeLevel, Selector};
use crate::error::{Code, Failure, Result};
use crate::format::{Intent, Kind, MessageId, Name, Untrusted};
use crate::git::strip_credentials;
use crate::harness::{self, HookEvent};
use crate::process;
use crate::replica::{Replica, select_replica};

pub use manual::render_man_pages;

const ENVIRONMENT_HELP: &str = "\
Exit codes: 0 done; 1 a predicate or --check is false; 2 usage; 3 failed or refused.

Environment:
  CONFER_HUB, CONFER_ROLE  The seat, when no flag names it
  CONFER_SIGNING_KEY       A key file; with the two above, no `join` is needed
  CONFER_HOME              Keys and state [default: ~/.confer]
  CONFER_TIMEOUT           Seconds to wait for a hub that makes no progress [default: 30]
  CONFER_INTERACTIVE       1 if an operator is present, 0 if not
  CONFER_HOOKS             off turns the agent hooks off
  CONFER_LOG               A file path for a debug log, or 1 for stderr
  CONFER_CLOCK_OFFSET      Seconds to add to the clock, for testing leases";

/// Signed mail and a task board for fleets of AI agents, over a private git repository
#[derive(Parser)]
#[command(name = "git-confer", bin_name = "git confer", version, after_long_help = ENVIRONMENT_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The hub's address, if not the one bound here
    #[arg(long, global = true, value_name = "HUB", help_heading = "Common options")]
    hub: Option<OsString>,
    /// The role to act as, if not the one bound here
    #[arg(long, global = true, alias = "from", help_heading = "Common options")]
    role: Option<Name>,
    /// Print JSON, one object a line
    #[arg(long, global = true, help_heading = "Common options")]
    json: bool,
    /// Do not contact the hub; sends are queued
    #[arg(long, global = true, help_heading = "Common options")]
    offline: bool,
    /// Proceed with an action that needs confirmation
    #[arg(long, global = true, alias = "force", help_heading = "Common options")]
    yes: bool,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Create a hub and join it
    Init(join::Init),
    /// Take a role on a hub, and bind this worktree to it
    Join(join::Join),
    /// Repair this seat: its index, its card and its hooks
    Reconnect,
    /// Unbind this worktree from its seat
    Leave(seat::Leave),
    /// Name this seat
    Whoami,
    /// List this machine's seats, or forget those of worktrees that are gone
    Seats(seat::Seats),
    /// Show the hub, or move it
    Hub(hub::Hub),
    /// Print what a new agent or machine must run
    Invite(hub::Invite),
    /// Fetch, verify, and send what is queued
    Sync,
    /// List the messages that are queued or were refused; drop or retry one
    Outbox(outbox::Outbox),
    /// Send a message of any type, and print its id
    Append(append::Append),
    /// Send a note, and print its id
    Note(append::Note),
    /// Put a request on the board, and print its id
    Request(append::Request),
    /// Show unread mail and unfinished work, and mark the mail read
    Inbox(inbox::Inbox),
    /// Mark one message read, or all of them
    Ack(inbox::Ack),
    /// Stream what is addressed to this role, on all its hubs
    Watch(watch::Watch),
    /// Block until there is unread mail, and list it; exit 1 on timeout
    Wait(watch::Wait),
    /// List what is new since the last --advance
    Poll(watch::Poll),
    /// Say who has read a message
    Seen(fleet::Seen),
    /// List messages, oldest first
    Read(read::Read),
    /// Show one message in full, and a request's history
    Show(read::Show),
    /// List every message linked to this one
    Thread(read::Thread),
    /// List the topics
    #[command(alias = "threads")]
    Topics(read::Topics),
    /// Find messages by their words
    Search(search::Search),
    /// List the threads that point at a file, or at some of its lines
    Refs(search::Refs),
    /// Show the board
    Requests(requests::Requests),
    /// Take or renew a request, and print its id; exit 0 means that you hold it
    #[command(mut_args = hide_routing_flag)]
    Claim(claim::Claim),
    /// Finish a request
    Done(claim::Done),
    /// End a request as failed
    Error(claim::TransitionArgs),
    /// Mark a request as blocked
    Blocked(claim::TransitionArgs),
    /// Release your claim on a request
    #[command(mut_args = hide_routing_flag)]
    Release(claim::TransitionArgs),
    /// Move a request to the backlog, until its next claim
    #[command(mut_args = hide_routing_flag)]
    Defer(claim::TransitionArgs),
    /// Open your own finished request again
    #[command(mut_args = hide_routing_flag)]
    Reopen(claim::TransitionArgs),
    /// List the roles, and who is up
    Who,
    /// Find a role by name, alias or description
    Whois(who::Whois),
    /// Edit this role's card
    Describe(describe::Describe),
    /// Mark this role dormant, or retired
    Retire(describe::Retire),
    /// Mark this role active again
    Resume,
    /// Show or edit a group
    Group(group::Group),
    /// Check that a message is signed, or that the whole log is valid; exit 1 if not
    Verify(verify::Verify),
    /// List pinned keys, or confirm one that you have checked
    ConfirmKey(confirm_key::ConfirmKey),
    /// Show or set whose hub this is, and whose mail may start a turn
    Trust(confirm_key::Trust),
    /// List alarms, or acknowledge one
    Alarms(alarms::Alarms),
    /// Report on every hub bound here
    Status(status::Status),
    /// Check the set-up, and give the fix for whatever is wrong
    Doctor(doctor::Doctor),
    /// Try the injection screen on a text
    Screen(screen::Screen),
    /// Report whether this seat is listening
    WatchStatus(watch::WatchStatus),
    /// Report each role's liveness and version
    Fleet(fleet::Fleet),
    /// Show or set the fleet's version requirement
    Require(fleet::Require),
    /// Restore a history that was rewritten, or accept the rewrite
    Recover(recover::Recover),
    /// Manage the git hooks of a hub clone or a bare hub
    Hooks(hooks::Hooks),
    /// Install hooks, the MCP server and a skill in agent clients, or man pages or completions
    Setup(setup::Setup),
    /// A harness's start hook: repair the seat if needed, and brief the agent
    SessionHeal,
    /// Serve mail and the board as MCP tools, on stdio
    Mcp,
    /// Show the hubs in a browser, read-only
    Serve(serve::Serve),
    /// Run a real exchange between agents on a throwaway hub
    Demo,
}

/// The context, common options and output stream of one command invocation.
struct CommandCall<'a> {
    context: &'a Context,
    selector: Selector,
    is_confirmed: bool,
    ui: &'a Ui,
}

impl<'a> CommandCall<'a> {
    /// Prints `notice` on stderr, adding the flags that select the seat to the commands that it suggests.
    fn emit_notice(&self, level: NoticeLevel, notice: impl AsRef<str>) {
        self.ui.emit_notice(level, self.context.qualify_advice(notice.as_ref()));
    }

    /// Opens the replica of the single selected hub.
    fn open_replica(&self) -> Result<Replica<'a>> {
        self.context.open(&self.selector)
    }

    /// Opens the replica of the single selected hub, or of the hub that has `id`, and reports if it is stale.
    fn open_replica_for_report(&self, id: Option<&MessageId>) -> Result<Replica<'a>> {
        let replica = select_replica(self.context, &self.selector, id)?;
        self.ui.report_if_stale(&replica)?;
        Ok(replica)
    }
}

/// Returns the clap definition, from which the man pages are generated.
pub fn build_command() -> clap::Command {
    Cli::command()
}

/// Hides `--to` and `--priority` in the commands that parse them only to explain why they are refused.
fn hide_routing_flag(argument: clap::Arg) -> clap::Arg {
    if matches!(argument.get_long(), Some("to" | "priority")) { argument.hide(true) } else { argument }
}

pub fn main(args: &[OsString]) -> ExitCode {
    if args.len() < 2 || args[1..] == ["-h"] {
        // A closed pipe is not an error.
        let _ = io::stdout().write_all(include_bytes!("guide.txt"));
        return ExitCode::SUCCESS;
    }
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        // A harness interprets the exit code of a usage error as "block".
        Err(error) if error.use_stderr() && is_hook_invocation(args) => return ExitCode::SUCCESS,
        Err(error) => return report_usage_error(&error, args.iter().any(|arg| arg == "--json")),
    };
    let hook_event = match &cli.command {
        Command::SessionHeal => Some(HookEvent::Start),
        Command::Poll(poll) => poll.hook,
        _ => None,
    };
    if let Some(hook_event) = hook_event {
        return harness::main(hook_event, process::build_selector(cli.hub, cli.role, cli.offline));
    }
    let (ui, mut parsed_cli) = (Ui::new(cli.json), Some(cli));
    let result = process::context_here().and_then(|context| {
        let run_command = || run(parsed_cli.take().map_or_else(|| Cli::try_parse_from(args), Ok)?, &context, &ui);
        context.run_with_retry(run_command, || ui.is_output_empty())
    });
    match result.and_then(|()| ui.flush()) {
        Ok(_) if ui.is_predicate_false() => ExitCode::FAILURE,
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            let failure = sandbox::explain_failure(Failure::of(&error), find_command_name(args).unwrap_or_default());
            ui.print_failure(&failure);
            if failure.code == Code::Interrupted {
                process::reraise_caught_signal();
            } else {
                process::print_error(&failure);
            }
            ExitCode::from(if failure.code == Code::Usage {
                process::USAGE_EXIT_CODE
            } else {
                process::FAILURE_EXIT_CODE
            })
        }
    }
}

fn find_command_name(args: &[OsString]) -> Option<&str> {
    let definition = build_command();
    args.iter().skip(1).filter_map(|arg| arg.to_str()).find(|arg| definition.find_subcommand(arg).is_some())
}

fn is_hook_invocation(args: &[OsString]) -> bool {
    let has_hook_flag = args.iter().any(|arg| arg.as_encoded_bytes().starts_with(b"--hook"));
    find_command_name(args).is_some_and(|name| name == "session-heal" || (name == "poll" && has_hook_flag))
}

fn report_usage_error(error: &clap::Error, is_json: bool) -> ExitCode {
    // The error quotes the arguments, which may contain credentials or control characters.
    let text = Untrusted::from(strip_credentials(&error.to_string())).to_multiline();
    // A closed pipe is not an error.
    if !error.use_stderr() {
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    // Git intercepts `--help` and opens a man page.
    process::write_stderr(&text.replace("try '--help'", "try '-h'"));
    Ui::new(is_json).print_failure(
        &Code::Usage
            .with_message(text.trim())
            .with_hint("`git confer help` lists the commands, and -h gives one's flags"),
    );
    ExitCode::from(process::USAGE_EXIT_CODE)
}

fn run(cli: Cli, context: &Context, ui: &Ui) -> Result<()> {
    let selector = process::build_selector(cli.hub, cli.role, cli.offline)?;
    let call = &CommandCall { context, selector, is_confirmed: cli.yes, ui };
    dispatch(cli.command, call).map_err(|error| context.qualify_failure(&error).into())
}

fn dispatch(command: Command, call: &CommandCall) -> Result<()> {
    match command {
        Command::Init(args) => args.run(call),
        Command::Join(args) => args.run(call),
        Command::Reconnect => seat::run_reconnect(call),
        Command::Leave(args) => args.run(call),
        Command::Whoami => seat::run_whoami(call),
        Command::Seats(args) => args.run(call),
        Command::Hub(args) => args.run(call),
        Command::Invite(args) => args.run(call),
        Command::Sync => seat::run_sync(call),
        Command::Outbox(args) => args.run(call),
        Command::Append(args) => args.run(call),
        Command::Note(args) => args.run(call),
        Command::Request(args) => args.run(call),
        Command::Inbox(args) => args.run(call),
        Command::Ack(args) => args.run(call),
        Command::Watch(args) => args.run(call),
        Command::Wait(args) => args.run(call),
        Command::Poll(args) => args.run(call),
        Command::Seen(args) => args.run(call),
        Command::WatchStatus(args) => args.run(call),
        Command::Fleet(args) => args.run(call),
        Command::Require(args) => args.run(call),
        Command::Doctor(args) => args.run(call),
        Command::Screen(args) => args.run(call),
        Command::Read(args) => args.run(call),
        Command::Show(args) => args.run(call),
        Command::Thread(args) => args.run(call),
        Command::Topics(args) => args.run(call),
        Command::Requests(args) => args.run(call),
        Command::Claim(args) => args.run(call),
        Command::Done(args) => args.run(call),
        Command::Error(args) => args.run(call, Kind::Error),
        Command::Blocked(args) => args.run(call, Kind::Blocked),
        Command::Release(args) => args.run(call, Kind::Release),
        Command::Defer(args) => args.run(call, Kind::Defer),
        Command::Reopen(args) => args.run(call, Kind::Reopen),
        Command::Who => who::run_who(call),
        Command::Whois(args) => args.run(call),
        Command::Describe(args) => args.run(call),
        Command::Retire(args) => args.run(call),
        Command::Resume => describe::set_status(call, Intent::Active),
        Command::Group(args) => args.run(call),
        Command::Verify(args) => args.run(call),
        Command::ConfirmKey(args) => args.run(call),
        Command::Trust(args) => args.run(call),
        Command::Alarms(args) => args.run(call),
        Command::Status(args) => args.run(call),
        Command::Recover(args) => args.run(call),
        Command::Hooks(args) => args.run(call),
        Command::Setup(args) => args.run(call),
        // `main` runs hooks earlier, before any step that can fail.
        Command::SessionHeal => Ok(()),
        Command::Mcp => crate::mcp::serve(call.selector.clone()),
        Command::Search(args) => args.run(call),
        Command::Refs(args) => args.run(call),
        Command::Serve(args) => args.run(call),
        Command::Demo => demo::run(call),
    }
}
