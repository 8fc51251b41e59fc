//! Runs the agent hooks as an agent client does.

use std::io::Write;
use std::process::{ChildStdin, Stdio};

use assert_cmd::assert::Assert;

use super::{Agent, BackgroundProcess, Value, json, wait_until};

pub fn run_hook(agent: &Agent, args: &str, input: Value) -> Assert {
    assert_cmd::Command::from_std(agent.build_command(args)).write_stdin(input.to_string()).assert()
}

pub fn build_event(name: &str, session_id: &str) -> Value {
    json!({ "hook_event_name": name, "session_id": session_id, "tool_response": { "stdout": "x" } })
}

pub fn parse_hook_output(run: Assert) -> Value {
    serde_json::from_slice(&run.success().stderr("").get_output().stdout).unwrap()
}

pub fn get_added_context(run: Assert, event_name: &str) -> String {
    let output = parse_hook_output(run);
    let text = output["hookSpecificOutput"]["additionalContext"].as_str().unwrap().to_owned();
    assert_eq!(output, json!({ "hookSpecificOutput": { "hookEventName": event_name, "additionalContext": text } }));
    text
}

pub fn assert_silent_success(run: Assert) {
    run.success().stdout("").stderr("");
}

/// A stub agent client: a process that is not named like a shell, and runs commands as its children.
pub struct StubClient {
    pub process: BackgroundProcess,
    input: ChildStdin,
}

impl Agent {
    /// Returns a copy with the environment that Claude Code gives the hooks of an interactive session.
    pub fn with_claude_session(&self, session_id: &str) -> Self {
        self.with_env("CLAUDECODE", 1)
            .with_env("CLAUDE_CODE_SESSION_ID", session_id)
            .with_env("CLAUDE_PROJECT_DIR", self.dir.display())
    }

    pub fn start_hook(&self, args: &str, input: Value) -> BackgroundProcess {
        let mut command = self.build_command(args);
        command.stdin(Stdio::piped());
        let hook = BackgroundProcess::spawn(command);
        write!(hook.take_stdin(), "{input}").unwrap();
        hook
    }

    /// Starts a session, and waits until it is registered as alive. `client_args` are the client's own arguments.
    pub fn start_stub_client(&self, session_id: &str, client_args: &[&str]) -> StubClient {
        // The symlink gives the shell a different process name.
        let program = self.home.join("stub-client");
        let _ = std::os::unix::fs::symlink("/bin/sh", &program);
        let mut command = self.build_program_command(program.to_str().unwrap());
        command.args(["-s", "--"]).args(client_args).stdin(Stdio::piped());
        let process = BackgroundProcess::spawn(command);
        let client = StubClient { input: process.take_stdin(), process };
        client.run_hook("session-heal", build_event("SessionStart", session_id));
        let registration = format!("ls ~/.confer/git-confer/sessions/*/client-{}", client.process.get_pid());
        wait_until("the session is registered", || self.run_shell_unchecked(&registration).try_success().is_ok());
        client
    }
}

impl StubClient {
    /// Returns the exit code, and stdout and stderr as one line.
    pub fn run_script(&self, script: &str) -> (i32, String) {
        // No subshell, which would be a nearer ancestor with the same name.
        let report = r#"printf '%s %s\n' $? "$(tr '\n' ' ' <~/output.$$)""#;
        writeln!(&self.input, "{{ {script}; }} >~/output.$$ 2>&1 </dev/null; {report}").unwrap();
        let line = self.process.read_line();
        let (code, output) = line.split_once(' ').unwrap();
        (code.parse().unwrap(), output.into())
    }

    pub fn run_hook(&self, args: &str, input: Value) -> (i32, String) {
        self.run_script(&format!("echo '{input}' | git-confer {args}"))
    }
}
