//! The only module that spawns the `git` program.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use anyhow::{Context, bail};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::error::Result;
use crate::git::transport::settings::DISABLED_CONFIG_HOOKS;
use crate::system::Deadline;

/// Set for every git subprocess, so that git-confer's own hooks do nothing.
const NESTED_VAR: &str = "CONFER_NESTED";

/// The variables that select a repository: `git rev-parse --local-env-vars`, except the `-c` settings, which may
/// configure the transport.
const REPOSITORY_VARS: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

const FIXED_VARS: &[(&str, &str)] = &[
    (NESTED_VAR, "1"),
    ("LC_ALL", "C"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS_REQUIRE", "force"),
];

/// Overrides the user's non-transport settings in git-confer's own repositories.
const INTERNAL_REPOSITORY_SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.fsync=committed,derived-metadata",
    "core.useReplaceRefs=false",
    "fetch.fsckObjects=false",
    "fetch.pruneTags=false",
    "fetch.unpackLimit=1",
    "fetch.writeCommitGraph=false",
    "gc.packRefs=false",
    "maintenance.auto=false",
    "protocol.confer.allow=never",
    "push.followTags=false",
    "push.gpgSign=false",
    "push.negotiate=false",
    "push.pushOption=",
    "push.recurseSubmodules=no",
    "push.useForceIfIncludes=false",
];

/// Leads git's process group, and kills the group when its stdin closes: on timeout, or when this process dies for any
/// reason. SIGTERM is sent first, so that git removes its lock files.
const WATCHDOG_SCRIPT: &str = "trap '' TERM; read -r _; kill -TERM 0; sleep 1; kill -KILL 0";

pub(crate) struct GitCommand {
    command: Command,
    stdin_bytes: Vec<u8>,
}

pub(crate) struct GitOutput {
    pub succeeded: bool,
    pub stdout: String,
    /// Without progress lines.
    pub stderr: String,
}

impl GitCommand {
    fn new() -> Self {
        Self::from_program("git")
    }

    fn from_program(program: &str) -> Self {
        let mut command = Command::new(program);
        command.envs(FIXED_VARS.iter().copied());
        // The user's askpass program may supply a credential. Without one, ssh must fail instead of using the terminal.
        if std::env::var_os("SSH_ASKPASS").is_none_or(|program| program.is_empty()) {
            command.env("SSH_ASKPASS", "false");
        }
        for variable in REPOSITORY_VARS {
            command.env_remove(variable);
        }
        Self { command, stdin_bytes: Vec::new() }
    }

    pub(crate) fn for_git_directory(git_dir: &Path) -> Self {
        let settings =
            INTERNAL_REPOSITORY_SETTINGS.iter().copied().chain(DISABLED_CONFIG_HOOKS.iter().map(String::as_str));
        let settings = settings.flat_map(|setting| ["-c", setting]);
        Self::new().arg("--git-dir").arg(git_dir).args(settings)
    }

    /// Runs in a user's worktree, with the user's settings.
    pub(crate) fn for_worktree(directory: &Path) -> Self {
        Self::new().arg("-C").arg(directory)
    }

    /// Runs the user's ssh `command` through the shell, as git does.
    pub(super) fn for_ssh(command: &str) -> Self {
        Self::from_program("/bin/sh").args(["-c", &format!("{command} \"$@\""), "ssh"])
    }

    /// Serves a fetch on this process's own stdin and stdout.
    pub(super) fn run_upload_pack(repository: &Path) -> Result<()> {
        Ok(Self::new().args(["upload-pack", "--"]).arg(repository).command.status().map(drop)?)
    }

    /// A partial clone would otherwise fetch any missing object that is queried.
    pub(super) fn without_fetching(mut self) -> Self {
        self.command.env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
        self
    }

    /// Removes the user's settings and credentials.
    pub(super) fn without_identity(mut self) -> Self {
        self.command.envs([("HOME", "/dev/null"), ("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        for variable in [
            "GIT_CONFIG_COUNT",
            "GIT_CONFIG_PARAMETERS",
            "GIT_SSL_CERT",
            "GIT_SSL_KEY",
            "NETRC",
            "GIT_ASKPASS",
            "SSH_ASKPASS",
        ] {
            self.command.env_remove(variable);
        }
        self
    }

    pub(super) fn with_ssh_command(mut self, command: Option<String>) -> Self {
        self.command.envs(command.map(|command| ("GIT_SSH_COMMAND", command)));
        self
    }

    pub(super) fn set_env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(crate) fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub(crate) fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub(crate) fn with_stdin(self, input: String) -> Self {
        Self { stdin_bytes: input.into(), ..self }
    }

    /// Returns git's trimmed stdout, or an error with its stderr if it fails.
    pub(crate) fn run_for_stdout(self, deadline: &Deadline) -> Result<String> {
        let output = self.run(deadline, &|_| ())?;
        if !output.succeeded {
            bail!("git failed: {}", output.summarize_stderr());
        }
        Ok(output.stdout.trim().into())
    }

    /// The only argument that is logged, since the others may hold credentials.
    fn find_subcommand(&self) -> Option<String> {
        let is_word = |argument: &&str| {
            argument.starts_with(char::is_alphabetic) && argument.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        };
        self.command.get_args().filter_map(|argument| argument.to_str()).find(is_word).map(Into::into)
    }

    /// Runs until git exits or `deadline` expires. Each progress line renews `deadline`, so a large transfer times out
    /// only if it stalls.
    pub(crate) fn run(mut self, deadline: &Deadline, on_progress: &dyn Fn(&str)) -> Result<GitOutput> {
        if deadline.cancellation_token.is_cancelled() {
            return Err(deadline.build_unreachable_error("the hub"));
        }
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG_SCRIPT])
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start /bin/sh")?;
        let (subcommand, started) = (self.find_subcommand(), std::time::Instant::now());
        tracing::debug!(subcommand, "starting git");
        let command = self.command.process_group(watchdog.id().cast_signed());
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot start `git`; install it, or put it on PATH")?;

        let (sender, receiver) = mpsc::channel();
        let cancellation_sender = sender.clone();
        let cancellation_guard = deadline
            .cancellation_token
            .register_callback(move || drop(cancellation_sender.send(ProcessEvent::Cancelled)));
        spawn_pipe_reader(child.stdout.take(), sender.clone(), ProcessEvent::Stdout);
        spawn_pipe_reader(child.stderr.take(), sender.clone(), ProcessEvent::Stderr);
        std::thread::spawn(move || {
            // If git closes its stdin early, its exit status reports the failure.
            let _ = child.stdin.take().map(|mut stdin| stdin.write_all(&self.stdin_bytes));
            sender.send(ProcessEvent::Exited(child.wait().is_ok_and(|status| status.success())))
        });

        let (mut stdout, mut stderr, mut cancellation_guard) = (Vec::new(), Vec::new(), Some(cancellation_guard));
        let (mut exit_result, mut is_aborted) = (None, false);
        loop {
            // A shared ssh connection can keep the pipes open long after git has exited.
            let timeout =
                if cancellation_guard.is_some() { deadline.get_remaining() } else { Duration::from_millis(200) };
            match receiver.recv_timeout(timeout) {
                Ok(ProcessEvent::Stdout(bytes)) => stdout.extend(bytes),
                Ok(ProcessEvent::Stderr(bytes)) => {
                    let text = String::from_utf8_lossy(&bytes);
                    if let Some(line) = text.rsplit(['\r', '\n']).find(|line| is_progress_line(line)) {
                        on_progress(line.trim());
                        deadline.renew();
                    }
                    stderr.extend(bytes);
                }
                Ok(ProcessEvent::Exited(succeeded)) => (exit_result, cancellation_guard) = (Some(succeeded), None),
                Ok(ProcessEvent::Cancelled) | Err(_) if cancellation_guard.is_some() => {
                    (is_aborted, cancellation_guard) = (true, None);
                    drop(watchdog.stdin.take());
                }
                Ok(ProcessEvent::Cancelled) => {}
                Err(_) => break,
            }
        }
        tracing::debug!(subcommand, succeeded = exit_result, is_aborted, elapsed = ?started.elapsed(), "git ended");
        let Some(succeeded) = exit_result.filter(|_| !is_aborted) else {
            kill_process_group(Pid::from_child(&watchdog), Signal::KILL)?;
            watchdog.wait()?;
            return Err(deadline.build_unreachable_error("the hub"));
        };
        crate::system::trigger_fail_point("git-ended");
        watchdog.kill()?;
        watchdog.wait()?;
        let stderr = String::from_utf8_lossy(&stderr);
        let error_lines = stderr.split(['\r', '\n']).map(str::trim).filter(|line| !is_progress_line(line));
        Ok(GitOutput {
            succeeded,
            stdout: String::from_utf8_lossy(&stdout).into(),
            stderr: super::strip_credentials(&error_lines.collect::<Vec<_>>().join("\n")),
        })
    }
}

impl GitOutput {
    /// Joins the messages of git and the hub into one line, without boilerplate.
    pub(crate) fn summarize_stderr(&self) -> String {
        let boilerplate = [
            "hint:",
            "Please make sure you have",
            "and the repository exists",
            "error: failed to push",
            "error: unable to read askpass response from 'false'",
        ];
        let lines = self.stderr.lines().map(|line| line.trim_start_matches("fatal: "));
        let lines = lines.filter(|line| !line.is_empty() && !boilerplate.iter().any(|prefix| line.starts_with(prefix)));
        lines.take(12).collect::<Vec<_>>().join("; ").chars().take(2000).collect()
    }
}

fn is_progress_line(line: &str) -> bool {
    line == super::long_poll::KEEPALIVE_LINE
        || line.contains(" objects: ")
        || line.contains("Resolving deltas: ")
        || ["remote: Total ", "Total ", "Delta compression "].iter().any(|prefix| line.starts_with(prefix))
}

enum ProcessEvent {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    Exited(bool),
    Cancelled,
}

fn spawn_pipe_reader(
    pipe: Option<impl Read + Send + 'static>,
    sender: Sender<ProcessEvent>,
    build_event: fn(Vec<u8>) -> ProcessEvent,
) {
    let Some(mut pipe) = pipe else { return };
    std::thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(byte_count @ 1..) = pipe.read(&mut buffer) {
            if sender.send(build_event(buffer[..byte_count].to_vec())).is_err() {
                break;
            }
        }
    });
}
