//! `git-confer hook <name>`: the entry point for git, through the shims in `hooks/` or over SSH, and for background
//! tasks. It always exits 0.

use std::ffi::OsString;
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use crate::admin::{self, RefUpdate};
use crate::context::{Context, NoticeLevel, Selector};
use crate::error::{Failure, Result};
use crate::format::Oid;
use crate::git::{Repo, Worktree, long_poll};
use crate::state::Session;
use crate::system::{CancellationToken, Deadline, spawn_background_task};
use crate::{process, watch};

/// Short, because git blocks on the hook and the notification is optional.
const REF_UPDATE_TIMEOUT: Duration = Duration::from_secs(5);

pub fn main(args: &[OsString]) -> ExitCode {
    let result = match args.first().and_then(|name| name.to_str()) {
        Some("post-merge" | "reference-transaction") => handle_ref_update(),
        Some("pre-receive") => run_gate(),
        Some("sync") => run_background_task(|context, _| admin::sync_clone(context)),
        Some("refresh") => run_background_task(watch::refresh_replicas),
        Some("repair") => run_background_task(admin::repair_seats),
        Some("session") => run_background_task(|context, selector| monitor_session(context, selector, &args[1..])),
        Some("repack") => args.iter().skip(1).try_for_each(|directory| Repo::new(directory).repack()),
        Some("upload-pack") => serve_upload_pack(&args[1..]),
        _ => Ok(()),
    };
    process::clear_progress();
    let reason = result.as_ref().err().map(|error| Failure::of(error).message);
    tracing::debug!(name = ?args.first(), reason, "the git hook or background task ended");
    if let Err(error) = result {
        process::print_notice(NoticeLevel::Warning, &format!("the hook failed: {}", Failure::of(&error)));
    }
    ExitCode::SUCCESS
}

/// Git runs hooks at the root of a worktree, or inside a bare repository.
fn handle_ref_update() -> Result<()> {
    let repository = Repo::new(process::get_current_directory()?);
    let clone = (!repository.is_bare()).then(|| Worktree::discover(repository.as_path())).flatten();
    let context = Context { deadline: Deadline::from_timeout(REF_UPDATE_TIMEOUT), ..process::build_context(clone)? };
    if context.place.worktree.is_none() {
        return admin::handle_hub_update(&context, &repository);
    }
    if admin::handle_clone_update(&context)? {
        spawn_background_task("sync", |command| command)?;
    }
    Ok(())
}

/// Runs `task`, in a process that outlives the hook that spawned it.
fn run_background_task(task: impl FnOnce(&Context, &Selector) -> Result<()>) -> Result<()> {
    task(&process::context_here()?, &process::build_selector(None, None, false)?)
}

/// Blocks until the agent's session ends.
fn monitor_session(context: &Context, selector: &Selector, args: &[OsString]) -> Result<()> {
    let [session_id, pid] = args else { anyhow::bail!("expected a session id and a process id") };
    let (session, client_pid) =
        (Session::for_client_id(&context.home, &session_id.to_string_lossy()), pid.to_string_lossy().parse()?);
    let Some(_registration) = session.register(client_pid)? else { return Ok(()) };
    watch::keep_session_alive(context, selector, &session, client_pid)
}

/// The server side of a long poll, which a client starts over SSH.
fn serve_upload_pack(args: &[OsString]) -> Result<()> {
    let [known_tip, path] = args else { anyhow::bail!("expected a commit id and a repository path") };
    let cancellation_token = CancellationToken::default();
    process::install_cancellation_handlers(&cancellation_token)?;
    let send_keepalive = || drop(io::stderr().write_all(format!("{}\n", long_poll::KEEPALIVE_LINE).as_bytes()));
    long_poll::serve_long_poll(path.as_ref(), known_tip.to_string_lossy().parse()?, &cancellation_token, send_keepalive)
}

fn run_gate() -> Result<()> {
    // A ref name need not be UTF-8. Decode lossily, because an error here would bypass validation.
    let lines = io::stdin().lock().split(b'\n');
    let updates = lines.map(|line| parse_ref_update(&String::from_utf8_lossy(&line?))).collect::<Result<Vec<_>>>()?;
    let quarantine = std::env::var_os("GIT_QUARANTINE_PATH").map(PathBuf::from);
    let context = process::build_context(None)?;
    let refusals = admin::validate_ref_updates(
        &context,
        &Repo::new(process::get_current_directory()?),
        quarantine.as_deref(),
        &updates,
    )?;
    refusals.iter().for_each(process::print_error);
    Ok(writeln!(io::stdout(), "{}", if refusals.is_empty() { "accept" } else { "refuse" })?)
}

pub fn parse_ref_update(line: &str) -> Result<RefUpdate> {
    let [old, new, ref_name] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        anyhow::bail!("git sent `{line}`, which is not a ref update");
    };
    let parse_id = |text: &str| text.parse::<Oid>().map(|id| Some(id).filter(|id| id.0 != [0; 20]));
    Ok(RefUpdate { ref_name: ref_name.into(), old_id: parse_id(old)?, new_id: parse_id(new)? })
}
