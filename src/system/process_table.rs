//! Queries about other processes.

use std::ffi::OsString;

use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// Programs that a client starts only to run one command.
const WRAPPER_PROGRAMS: &[&str] = &["sh", "ash", "bash", "dash", "zsh", "fish", "env", "git", "timeout"];
const MAX_ANCESTOR_COUNT: usize = 64;

pub(crate) struct ProcessInfo {
    pub pid: u32,
    pub arguments: Vec<OsString>,
    name: OsString,
    parent_pid: Option<u32>,
}

impl ProcessInfo {
    /// Returns `None` if the process has exited.
    pub(crate) fn load(pid: u32) -> Option<Self> {
        let (mut system, id) = (System::new().ok()?, Pid::from_u32(pid));
        let fields = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, fields);
        let is_running = |process: &&Process| !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead);
        let process = system.process(id).filter(is_running)?;
        let parent_pid = process.parent().map(Pid::as_u32);
        Some(Self { pid, arguments: process.cmd().into(), name: process.name().into(), parent_pid })
    }

    /// Starts with this process's parent.
    pub(crate) fn list_ancestors() -> impl Iterator<Item = Self> {
        let parent = Self::load(std::os::unix::process::parent_id());
        std::iter::successors(parent, |child| Self::load(child.parent_pid?)).take(MAX_ANCESTOR_COUNT)
    }

    /// The nearest ancestor that is not a shell or a similar wrapper: for a hook or an MCP server, the agent client.
    pub(crate) fn find_client() -> Option<Self> {
        Self::list_ancestors().find(|ancestor| WRAPPER_PROGRAMS.iter().all(|wrapper| ancestor.name != *wrapper))
    }

    /// Whether it has one of `options`, alone or as `option=value`.
    pub(crate) fn has_argument(&self, options: &[&str]) -> bool {
        let mut names = self.arguments.iter().skip(1).filter_map(|argument| argument.to_str()?.split('=').next());
        names.any(|name| options.contains(&name))
    }
}
