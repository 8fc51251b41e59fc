use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use assert_cmd::assert::{Assert, OutputAssertExt};
use serde_json::Value;

const BINARY_PATH: &str = env!("CARGO_BIN_EXE_git-confer");

/// A simulated user. Its commands inherit no environment variable except `PATH`.
#[derive(Clone)]
pub struct Agent {
    pub home: PathBuf,
    pub dir: PathBuf,
    pub env: Vec<(String, String)>,
}

impl Agent {
    pub fn build_search_path() -> String {
        format!("{}:{}", Path::new(BINARY_PATH).parent().unwrap().display(), std::env::var("PATH").unwrap())
    }

    /// Returns a copy whose `PATH` has git and the usual shell tools, but no git-confer.
    pub fn without_git_confer(&self) -> Self {
        self.run_shell_script("mkdir -p ~/tools && for tool in git ssh-keygen sh cat cp mkdir rm touch; do ln -sf $(command -v $tool) ~/tools; done");
        self.with_env("PATH", self.home.join("tools").display())
    }

    pub fn with_env(&self, name: &str, value: impl ToString) -> Self {
        let mut agent = self.clone();
        agent.env.push((name.into(), value.to_string()));
        agent
    }

    /// Returns a copy whose clock is `minutes` ahead.
    pub fn with_clock_offset_minutes(&self, minutes: i64) -> Self {
        self.with_env("CONFER_CLOCK_OFFSET", minutes * 60)
    }

    pub fn with_directory(&self, dir: &str) -> Self {
        Self { dir: self.dir.join(dir), ..self.clone() }
    }

    /// Adds the worktree `../<name>` to this project.
    pub fn add_worktree(&self, name: &str) -> Self {
        self.run_shell_script(&format!("git worktree add -q ../{name}"));
        Self { dir: self.dir.with_file_name(name), ..self.clone() }
    }

    pub fn build_program_command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", &self.home)
            .env("PATH", Self::build_search_path())
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command.envs(self.env.iter().cloned()).current_dir(&self.dir).stdin(Stdio::null());
        command
    }

    pub fn build_command(&self, args: &str) -> Command {
        let mut command = self.build_program_command(BINARY_PATH);
        command.args(shlex::split(args).unwrap());
        command
    }

    pub fn run(&self, args: &str) -> Assert {
        self.build_command(args).output().unwrap().assert().append_context("args", args.to_owned())
    }

    pub fn run_shell_unchecked(&self, script: &str) -> Assert {
        self.build_program_command("/bin/sh")
            .args(["-ec", script])
            .output()
            .unwrap()
            .assert()
            .append_context("script", script.to_owned())
    }

    /// Returns the trimmed stdout.
    pub fn run_expect_success(&self, args: &str) -> String {
        get_trimmed_stdout(&self.run(args).success())
    }

    /// Asserts that `script` succeeds, and returns its trimmed stdout.
    pub fn run_shell_script(&self, script: &str) -> String {
        get_trimmed_stdout(&self.run_shell_unchecked(script).success())
    }

    pub fn run_json(&self, args: &str) -> Vec<Value> {
        self.run_expect_success(&format!("{args} --json"))
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    pub fn run_json_single(&self, args: &str) -> Value {
        let [object] = self.run_json(args).try_into().unwrap();
        object
    }

    /// Asserts that the command exits 3 with the error `code`, and returns the JSON error.
    pub fn run_expect_error(&self, args: &str, code: &str) -> Value {
        let output = get_trimmed_stdout(&self.run(&format!("{args} --json")).code(3));
        let error: Value = serde_json::from_str(output.lines().last().unwrap()).unwrap();
        assert_eq!((error["event"].as_str(), error["code"].as_str()), (Some("error"), Some(code)), "{args}: {error}");
        error
    }

    pub fn list_unread_bodies(&self) -> Vec<String> {
        let messages = self.run_json("inbox").into_iter().filter(|object| object["event"] == "message");
        messages.map(|message| message["body"].as_str().unwrap().into()).collect()
    }

    pub fn list_alarm_kinds(&self) -> Vec<String> {
        self.run_json("alarms").iter().filter_map(|alarm| alarm["kind"].as_str()).map(Into::into).collect()
    }

    pub fn get_key_path(&self, role: &str) -> PathBuf {
        self.home.join(".confer/keys").join(role)
    }

    /// Assumes that this machine has state for exactly one hub.
    pub fn get_state_directory(&self) -> PathBuf {
        fs::read_dir(self.home.join(".confer/git-confer/hubs")).unwrap().next().unwrap().unwrap().path()
    }

    pub fn write_file(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    /// A child process writes the file: if another test's fork inherited a writable descriptor from this process,
    /// executing the script would fail with `ETXTBSY`.
    pub fn write_script(&self, path: &str, body: &str) {
        self.write_file(&format!("{path}.text"), format!("#!/bin/sh\n{body}\n"));
        self.run_shell_script(&format!("cp '{path}.text' '{path}' && rm '{path}.text'"));
        fs::set_permissions(self.dir.join(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn read_file(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap()
    }
}

fn get_trimmed_stdout(assert: &Assert) -> String {
    String::from_utf8_lossy(&assert.get_output().stdout).trim().into()
}
