//! Runs a real agent client, with its default permissions and sandbox, against a mock model on loopback.

use std::io::Write;
use std::process::{ChildStdin, Stdio};

use super::clients::{SCRIPTS_DIRECTORY, get_clients_directory};
use crate::support::*;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Client {
    Claude,
    Codex,
    Gemini,
}

/// One agent in one client. The test supplies the mock model's replies.
pub struct AgentClient {
    pub agent: Agent,
    client: Client,
    model: BackgroundProcess,
    replies: ChildStdin,
}

/// An interactive client in a tmux session.
pub struct Terminal<'a> {
    agent: &'a Agent,
    socket: String,
}

impl AgentClient {
    /// Follows the user's setup steps: logs in, runs `git confer setup`, and trusts the directory and our hooks.
    pub fn set_up(client: Client, agent: &Agent) -> Self {
        let mut command = agent.build_program_command("node");
        command.arg(format!("{SCRIPTS_DIRECTORY}/model.mjs")).env("HOME", "/nonexistent").stdin(Stdio::piped());
        let model = BackgroundProcess::spawn(command);
        let (replies, url) = (model.take_stdin(), model.read_line());
        let temporary_directory = agent.home.with_file_name("tmp");
        std::fs::create_dir_all(&temporary_directory).unwrap();
        let mut agent = agent
            .with_env("PATH", format!("{}/node_modules/.bin:{}", get_clients_directory(), Agent::build_search_path()));
        // A request for any other host reaches the mock instead, which relays nothing.
        for name in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            agent = agent.with_env(name, &url);
        }
        agent = agent.with_env("NO_PROXY", "127.0.0.1").with_env("TMPDIR", temporary_directory.display());
        let agent_client = Self { agent: log_in(client, &agent, &url), client, model, replies };
        agent_client.agent.run_expect_success(&format!("setup {client}"));
        if client == Client::Codex {
            assert_eq!(agent_client.check_access(), [true, false]);
            let terminal = agent_client.open_terminal("codex");
            terminal.choose_codex_option(2, "Trust all and continue");
            wait_until("Codex trusts the hooks", || agent_client.check_access() == [true, true]);
        }
        assert_eq!(agent_client.check_access(), [true, true]);
        agent_client
    }

    /// Returns whether `doctor` says that the agent can send, and can receive.
    fn check_access(&self) -> [bool; 2] {
        let checks = self.agent.run_json("doctor --offline");
        let check = checks.iter().find(|check| check["client"] == self.client.to_string()).unwrap();
        ["can_send", "can_receive"].map(|key| check[key] == true)
    }

    pub fn start_one_shot(&self) -> BackgroundProcess {
        let arguments: &[&str] = match self.client {
            Client::Claude => &["-p", "hello"],
            Client::Codex => &["exec", "hello"],
            Client::Gemini => &["--model", "mock", "-p", "hello"],
        };
        let mut command = self.agent.build_program_command(&self.client.to_string());
        command.args(arguments);
        BackgroundProcess::spawn(command)
    }

    pub fn open_terminal(&self, command_line: &str) -> Terminal<'_> {
        let terminal = Terminal { agent: &self.agent, socket: self.agent.home.join("tmux").display().to_string() };
        terminal.run_tmux(&format!("new-session -d -x 160 -y 50 'exec {command_line}'"));
        terminal
    }

    /// Waits for the client's next request to the model, which blocks until the test replies.
    pub fn expect_request(&self, expected: &[&str]) -> String {
        let request =
            std::iter::repeat_with(|| self.model.read_line()).find(|line| !line.starts_with(r#"{"stray""#)).unwrap();
        let tail = &request[request.floor_char_boundary(request.len().saturating_sub(4000))..];
        expected.iter().for_each(|text| assert!(request.contains(text), "{text:?} is missing from …{tail}"));
        request
    }

    pub fn send_reply(&self, reply: Value) {
        writeln!(&self.replies, "{reply}").unwrap();
    }

    pub fn call_tool(&self, name: &str, args: Value) {
        self.send_reply(match self.client {
            Client::Claude => json!({ "tool": format!("mcp__confer__{name}"), "args": args }),
            Client::Codex => json!({ "namespace": "mcp__confer", "tool": name, "args": args }),
            Client::Gemini => json!({ "tool": format!("mcp_confer_{name}"), "args": args }),
        });
    }

    /// Calls `who` until the model's input contains `notice`, because a remote hub is fetched in the background.
    pub fn call_tool_until_notified(&self, notice: &str) -> String {
        let mut requests = (0..20).map(|_| {
            self.call_tool("who", json!({}));
            self.expect_request(&[])
        });
        requests
            .find(|request| request.contains(notice))
            .unwrap_or_else(|| panic!("{notice:?} is missing after 20 tool calls"))
    }

    pub fn end_turn(&self) {
        self.send_reply(json!({ "text": "Final answer." }));
    }

    pub fn finish_one_shot(&self, run: &BackgroundProcess) {
        self.end_turn();
        assert!(run.wait_for_exit().success(), "{}", run.stderr());
        assert_eq!(run.read_line(), "Final answer.");
    }
}

/// Points the client at the mock, turns off its update checks and telemetry, and trusts the directory.
fn log_in(client: Client, agent: &Agent, url: &str) -> Agent {
    let write_settings = |path: &str, text: String| agent.write_file(agent.home.join(path).to_str().unwrap(), text);
    let directory = agent.dir.to_str().unwrap();
    match client {
        Client::Claude => {
            let first_run_answers = json!({
                "hasCompletedOnboarding": true,
                "customApiKeyResponses": { "approved": ["mock"] },
                "projects": { directory: { "hasTrustDialogAccepted": true } },
            });
            write_settings(".claude.json", first_run_answers.to_string());
            let disable_flags = [
                "DISABLE_TELEMETRY",
                "DISABLE_AUTOUPDATER",
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
                "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
            ];
            let agent = agent.with_env("ANTHROPIC_BASE_URL", url).with_env("ANTHROPIC_API_KEY", "mock");
            disable_flags.iter().fold(agent, |agent, name| agent.with_env(name, 1))
        }
        Client::Codex => {
            let config = format!(
                r#"model = "mock"
model_provider = "mock"
model_providers.mock = {{ name = "mock", base_url = "{url}/v1" }}
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ apps = false, plugins = false, daemon_auto_start = false, daemon_updates = false }}

[projects."{directory}"]
trust_level = "trusted"
"#
            );
            write_settings(".codex/config.toml", config);
            agent.clone()
        }
        Client::Gemini => {
            let settings = json!({
                "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
                "privacy": { "usageStatisticsEnabled": false },
                "security": { "auth": { "selectedType": "gemini-api-key" } },
                "telemetry": { "enabled": false },
            });
            write_settings(".gemini/settings.json", settings.to_string());
            write_settings(".gemini/trustedFolders.json", json!({ directory: "TRUST_FOLDER" }).to_string());
            // A relaunched child would outlive a test that fails.
            agent
                .with_env("GOOGLE_GEMINI_BASE_URL", url)
                .with_env("GEMINI_API_KEY", "mock")
                .with_env("GEMINI_CLI_NO_RELAUNCH", 1)
        }
    }
}

impl Terminal<'_> {
    fn run_tmux(&self, args: &str) -> String {
        self.agent.run_shell_script(&format!("tmux -u -S '{}' {args}", self.socket))
    }

    pub fn get_screen(&self) -> String {
        self.run_tmux("capture-pane -p")
    }

    pub fn wait_for_text(&self, text: &str) {
        wait_until(text, || self.get_screen().contains(text));
    }

    /// Codex can drop a key sent just after it draws a menu. A digit only moves the selection, so it is safe to resend.
    fn choose_codex_option(&self, option_number: u8, label: &str) {
        self.wait_for_text(label);
        let selected_line = format!("› {option_number}. {label}");
        wait_until(&selected_line, || {
            self.run_tmux(&format!("send-keys -l {option_number}"));
            self.get_screen().contains(&selected_line)
        });
        self.run_tmux("send-keys Enter");
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let _ = self.agent.run_shell_unchecked(&format!("tmux -S '{}' kill-server", self.socket));
    }
}
