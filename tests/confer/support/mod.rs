//! Temporary test environments of machines, agents and hubs.

mod agent;
pub mod hook;
pub mod http;
mod mcp;
pub mod proxy;
mod running;
pub mod sshd;
mod web;
mod writer;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use agent::Agent;
pub use mcp::McpClient;
pub use predicates::prelude::PredicateBooleanExt;
pub use predicates::str::contains;
pub use running::BackgroundProcess;
pub use serde_json::{Value, json};
use tempfile::TempDir;
pub use writer::{PlainGitWriter, format_message_file};

pub struct TestEnvironment {
    dir: TempDir,
    /// The address that agents join.
    pub hub_address: String,
    /// Environment variables for every agent that is created later.
    pub env: Vec<(String, String)>,
}

impl TestEnvironment {
    pub fn new() -> Self {
        Self::new_in(&std::env::temp_dir())
    }

    pub fn new_in(parent: &std::path::Path) -> Self {
        let dir = tempfile::Builder::new().prefix("confer-test-").tempdir_in(parent).unwrap();
        let hub = dir.path().canonicalize().unwrap().join("hub.git").display().to_string();
        Self { dir, hub_address: hub, env: Vec::new() }
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join(name)
    }

    /// Creates the empty working directory `name`. Each `machine` has its own `HOME`.
    pub fn create_workspace(&self, machine: &str, name: &str) -> Agent {
        let (home, dir) = (self.get_path(&format!("home-{machine}")), self.get_path(name));
        for dir in [&home, &dir] {
            fs::create_dir_all(dir).unwrap();
        }
        Agent { home, dir, env: self.env.clone() }
    }

    /// Creates a git repository with one commit on `machine`.
    pub fn create_project(&self, machine: &str, name: &str) -> Agent {
        let project = self.create_workspace(machine, name);
        project
            .run_shell_script("git config --global user.name dev && git config --global user.email dev@example.test");
        project.run_shell_script("git init -q -b main && git commit -q --allow-empty -m start");
        project
    }

    /// The first of `roles` initializes the hub, and the others join it. Each has its own machine.
    pub fn create_agents<const N: usize>(&self, roles: [&str; N]) -> [Agent; N] {
        roles.map(|role| {
            let agent = self.create_workspace(role, role);
            agent.run_expect_success(&format!(
                "{} {} --role {role}",
                if role == roles[0] { "init" } else { "join" },
                self.hub_address
            ));
            agent
        })
    }

    pub fn join_hub(&self, machine: &str, role: &str) -> Agent {
        let agent = self.create_workspace(machine, role);
        agent.run_expect_success(&format!("join {} --role {role}", self.hub_address));
        agent
    }

    /// Joins as `role` on its own machine, in a `confer::` clone.
    pub fn join_in_clone(&self, role: &str) -> Agent {
        let agent = self.create_workspace(role, role);
        agent
            .run_shell_unchecked(&format!(
                "git clone -q confer::{} . && git confer join --role {role}",
                self.hub_address
            ))
            .success();
        agent
    }

    /// Returns an agent whose working directory is the bare hub, on the hub's machine.
    pub fn get_hub_host(&self) -> Agent {
        self.create_workspace("host", "hub.git")
    }

    pub fn get_hub_tip(&self) -> String {
        self.get_hub_host().run_shell_script("git rev-parse main")
    }

    /// Creates an empty bare repository, for a hub that is accessed through a server.
    pub fn create_bare_hub(&self) {
        self.get_hub_host().run_shell_script("git init -q --bare -b main && git config http.receivepack true");
    }

    /// Makes the hub unreachable while `action` runs, by renaming its directory.
    pub fn run_without_hub<T>(&self, action: impl FnOnce() -> T) -> T {
        fs::rename(self.get_path("hub.git"), self.get_path("away.git")).unwrap();
        let result = action();
        fs::rename(self.get_path("away.git"), self.get_path("hub.git")).unwrap();
        result
    }
}

/// Returns the string at the JSON `pointer` in each object, or `-` if there is none.
pub fn extract_strings<'a>(objects: &'a [Value], pointer: &str) -> Vec<&'a str> {
    objects.iter().map(|object| object.pointer(pointer).and_then(Value::as_str).unwrap_or("-")).collect()
}

pub fn shorten_id(id: &str) -> &str {
    &id[id.len() - 6..]
}

/// Runs `task` on one thread per item. A barrier starts the threads together.
pub fn run_concurrently<T: Send, R: Send>(items: impl IntoIterator<Item = T>, task: impl Fn(T) -> R + Sync) -> Vec<R> {
    let items: Vec<_> = items.into_iter().collect();
    let barrier = std::sync::Barrier::new(items.len());
    let run_task = |item| {
        barrier.wait();
        task(item)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| run_task(item))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

pub fn wait_until(description: &str, condition: impl Fn() -> bool) {
    const TIMEOUT: Duration = Duration::from_secs(60);
    let start_time = Instant::now();
    while !condition() {
        assert!(start_time.elapsed() < TIMEOUT, "timed out after {TIMEOUT:?} waiting until {description}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
