//! Real MCP clients and agent clients, each under a scratch `HOME` that is outside the temporary directory.
//! `CONFER_CLIENTS` is a directory in which `tests/clients/package.json` has been installed.

use super::agent_client::{AgentClient, Client};
use crate::support::sshd::serve_over_ssh;
use crate::support::*;

pub const SCRIPTS_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients");

pub fn get_clients_directory() -> String {
    std::env::var("CONFER_CLIENTS").expect("tier 2 needs CONFER_CLIENTS, the directory that holds node_modules")
}

/// Sandboxes leave `/tmp` writable, which would hide a failure.
fn create_test_environment() -> TestEnvironment {
    TestEnvironment::new_in("/var/tmp".as_ref())
}

/// Returns `bob` and `alice`, in two worktrees of one project.
fn create_agents(test_env: &TestEnvironment, hub: &str) -> (Agent, Agent) {
    let bob = test_env.create_project("laptop", "app");
    bob.run_expect_success(&format!("init {hub} --role bob"));
    let alice = bob.add_worktree("alice");
    alice.run_expect_success("join --role alice");
    (bob, alice)
}

fn wait_for_cleanup(agent: &Agent) {
    let is_git_confer =
        |process: &String| process.split(' ').next().is_some_and(|program| program.ends_with("git-confer"));
    wait_until("no hook, monitor or server is left running", || !agent.list_processes().iter().any(is_git_confer));
}

/// The agent is notified of a request, reads it, claims it and reports it done: on a local hub, and on an SSH hub.
fn complete_request(client: Client) {
    let (ssh_env, _sshd) = serve_over_ssh(create_test_environment(), &format!("PATH={}", Agent::build_search_path()));
    for (test_env, hub) in [(&create_test_environment(), ""), (&ssh_env, ssh_env.hub_address.as_str())] {
        let (bob, alice) = create_agents(test_env, hub);
        let session = AgentClient::set_up(client, &bob);
        let run = session.start_one_shot();
        session.expect_request(&["You are the role bob", "MCP server's tools need no approval"]);
        let id = alice.run_expect_success("request --to bob --summary PEERWORD --text 'Port the parser'");
        let model_request =
            session.call_tool_until_notified(&format!("1 new message from alice ({})", shorten_id(&id)));
        assert!(!model_request.contains("PEERWORD"), "the notice contains the sender's summary, PEERWORD");
        session.call_tool("inbox", json!({}));
        session.expect_request(&["Port the parser"]);
        session.call_tool("claim", json!({ "id": shorten_id(&id) }));
        session.expect_request(&["is CLAIMED by bob"]);
        session.call_tool("finish", json!({ "id": shorten_id(&id), "text": "Ported" }));
        session.expect_request(&[]);
        assert_eq!(alice.run_json_single("requests")["status"], "DONE");

        // Mail at the end of a one-shot run does not replace its answer, and stays unread.
        alice.run_expect_success("note --to bob --text late");
        session.finish_one_shot(&run);
        assert_eq!(bob.list_unread_bodies(), ["late"]);
        wait_for_cleanup(&bob);
    }
}

#[test]
#[ignore = "tier 2: needs the MCP SDK from npm"]
fn official_mcp_client_sends_claims_and_finishes_request() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let directory_args =
        [&alice.home, &alice.dir, &bob.home, &bob.dir].map(|dir| format!("'{}'", dir.display())).join(" ");
    let id = alice
        .with_env("CONFER_CLIENTS", get_clients_directory())
        .run_shell_script(&format!("node '{SCRIPTS_DIRECTORY}/mcp.mjs' {directory_args}"));
    let request = alice.run_json_single("requests");
    assert_eq!([&request["id"], &request["status"]], [&id, "DONE"]);
}

#[test]
#[ignore = "tier 2: needs Claude Code and sshd"]
fn claude_code_completes_request_with_default_settings() {
    complete_request(Client::Claude);
}

#[test]
#[ignore = "tier 2: needs Codex, tmux and sshd"]
fn codex_completes_request_with_default_settings() {
    complete_request(Client::Codex);
}

#[test]
#[ignore = "tier 2: needs Gemini CLI and sshd"]
fn gemini_cli_completes_request_with_default_settings() {
    complete_request(Client::Gemini);
}

#[test]
#[ignore = "tier 2: needs Claude Code, Codex and tmux"]
fn claude_code_and_codex_exchange_request_and_reply() {
    let test_env = create_test_environment();
    let (bob, alice) = create_agents(&test_env, "");
    let (claude, codex) = (AgentClient::set_up(Client::Claude, &alice), AgentClient::set_up(Client::Codex, &bob));
    let (claude_run, codex_run) = (claude.start_one_shot(), codex.start_one_shot());
    codex.expect_request(&["You are the role bob"]);
    claude.expect_request(&["You are the role alice"]);
    claude.call_tool("send", json!({ "to": ["bob"], "type": "request", "text": "Count the tests" }));
    claude.expect_request(&[]);
    claude.call_tool("wait", json!({ "timeout_secs": 120 }));

    // The command fails in Codex's sandboxed shell, and its error names the MCP tool to call.
    let program = env!("CARGO_BIN_EXE_git-confer");
    codex.send_reply(json!({ "tool": "exec_command", "args": { "cmd": format!("{program} claim --next") } }));
    codex.expect_request(&["call the `claim` tool", "1 new message from alice"]);
    codex.call_tool("claim", json!({}));
    codex.expect_request(&["Count the tests"]);
    codex.call_tool("finish", json!({ "id": bob.run_json_single("requests")["id"], "text": "There are 263" }));
    codex.expect_request(&[]);
    claude.expect_request(&["call inbox"]);
    claude.call_tool("inbox", json!({}));
    claude.expect_request(&["There are 263"]);
    claude.finish_one_shot(&claude_run);
    codex.finish_one_shot(&codex_run);
}

#[test]
#[ignore = "tier 2: needs Codex and tmux"]
fn codex_uses_role_from_environment() {
    let test_env = create_test_environment();
    let (bob, alice) = create_agents(&test_env, "");
    bob.run_expect_success("join --role carol --no-bind");
    let codex = AgentClient::set_up(Client::Codex, &bob.with_env("CONFER_ROLE", "carol"));
    let run = codex.start_one_shot();
    codex.expect_request(&["You are the role carol"]);
    codex.call_tool("send", json!({ "to": ["alice"], "text": "hello" }));
    codex.expect_request(&[]);
    codex.finish_one_shot(&run);
    assert_eq!(alice.run_json_single("inbox")["from"], "carol");
}

#[test]
#[ignore = "tier 2: needs Claude Code and tmux"]
fn interactive_claude_code_wakes_and_is_notified_after_failed_tool_call() {
    let test_env = create_test_environment();
    let (bob, alice) = create_agents(&test_env, "");
    let claude = AgentClient::set_up(Client::Claude, &bob);
    // The default mode at a terminal needs the vendor's classifier. `manual` prompts before any other tool runs.
    let terminal = claude.open_terminal("claude --permission-mode manual");
    let send_note = || {
        format!("1 new message from alice ({})", shorten_id(&alice.run_expect_success("note --to bob --text hello")))
    };
    // The first note arrives before any prompt.
    for _ in 0..2 {
        // The other end-of-turn hook must have exited, or it might deliver the notice.
        wait_until("only the idle hook is running", || {
            bob.run_json_single("watch-status")["state"] == "waiting"
                && !bob.list_processes().iter().any(|process| process.contains("poll --hook "))
        });
        let notice = send_note();
        claude.expect_request(&[&notice, "You are the role bob"]);
        claude.call_tool("inbox", json!({}));
        claude.expect_request(&[]);
        claude.end_turn();
    }
    drop(terminal);
    wait_for_cleanup(&bob);

    let run = claude.start_one_shot();
    claude.expect_request(&[]);
    let notice = send_note();
    claude.send_reply(json!({ "tool": "Read", "args": { "file_path": bob.dir.join("missing") } }));
    claude.expect_request(&[&notice]);
    claude.send_reply(json!({ "tool": "Skill", "args": { "skill": "git-confer" } }));
    claude.expect_request(&["Claim a request before you start on it"]);
    claude.finish_one_shot(&run);
}

#[test]
#[ignore = "tier 2: needs Gemini CLI and tmux"]
fn interactive_gemini_cli_continues_turn_without_hook_failure() {
    let test_env = create_test_environment();
    let (bob, alice) = create_agents(&test_env, "");
    let gemini = AgentClient::set_up(Client::Gemini, &bob);
    let terminal = gemini.open_terminal("gemini --model mock --prompt-interactive hello");
    gemini.expect_request(&[]);
    alice.run_expect_success("note --to bob --text hello");
    gemini.end_turn();
    gemini.expect_request(&["1 new message from alice", "mcp_confer_inbox"]);
    gemini.send_reply(json!({ "text": "Second answer." }));
    terminal.wait_for_text("Second answer.");
    assert!(!terminal.get_screen().contains("failed for event"), "{}", terminal.get_screen());
}

#[test]
#[ignore = "tier 2: needs Claude Code and Copilot CLI"]
fn copilot_cli_runs_claude_code_project_hooks_without_blocking() {
    let test_env = create_test_environment();
    let (bob, alice) = create_agents(&test_env, "");
    let mock = AgentClient::set_up(Client::Claude, &bob);
    bob.run_expect_success("setup claude --project");
    bob.write_file(
        bob.home.join(".copilot/config.json").to_str().unwrap(),
        json!({ "trustedFolders": [bob.dir] }).to_string(),
    );
    let mut command = mock.agent.build_program_command("/bin/sh");
    command.args(["-c", "COPILOT_PROVIDER_BASE_URL=$ANTHROPIC_BASE_URL exec copilot -s -p hello"]);
    command.envs([("COPILOT_OFFLINE", "true"), ("COPILOT_PROVIDER_TYPE", "anthropic"), ("COPILOT_MODEL", "mock")]);
    let run = BackgroundProcess::spawn(command);
    mock.expect_request(&["You are the role bob"]);
    alice.run_expect_success("note --to bob --text hello");
    mock.send_reply(json!({ "tool": "view", "args": { "path": bob.dir } }));
    mock.expect_request(&["1 new message from alice"]);
    mock.finish_one_shot(&run);
}
