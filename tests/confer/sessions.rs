//! Notifications and claims belong to an agent's session.

use crate::support::hook::*;
use crate::support::*;

/// Returns `bob` and `alice` in two worktrees of one repository, so that each may start a turn for the other.
fn create_worktree_agents(test_env: &TestEnvironment) -> (Agent, Agent) {
    let bob = test_env.create_project("laptop", "app");
    bob.run_expect_success(&format!("init {} --role bob", test_env.hub_address));
    let alice = bob.add_worktree("alice");
    alice.run_expect_success("join --role alice");
    (bob, alice)
}

fn start_idle_hook(agent: &Agent, event_name: &str, session_id: &str) -> BackgroundProcess {
    let hook =
        agent.with_claude_session(session_id).start_hook("poll --hook=idle", build_event(event_name, session_id));
    wait_until("the idle hook waits", || hook.is_waiting());
    hook
}

#[test]
fn each_session_is_notified_and_one_shot_run_keeps_its_answer() {
    let test_env = TestEnvironment::new();
    let (bob, alice) = create_worktree_agents(&test_env);
    alice.run_expect_success("note --to bob --text hello");
    let one_shot = bob.with_claude_session("print").with_env("CLAUDE_CODE_SESSION_ATTENDED", 0);
    let notice = get_added_context(
        run_hook(&one_shot, "poll --hook=mid-turn", build_event("PostToolUse", "print")),
        "PostToolUse",
    );
    assert!(notice.contains("`mcp__confer__inbox` tool (or in a shell, `git confer inbox`)"), "{notice}");
    assert_silent_success(run_hook(&one_shot, "poll --hook", build_event("Stop", "print")));
    assert_silent_success(run_hook(&one_shot, "poll --hook=idle", build_event("SessionStart", "print")));

    for (client_args, event_name) in [(["exec", "hello"], "Stop"), (["-p", "hello"], "AfterAgent")] {
        let mut event = build_event(event_name, event_name);
        event["turn_id"] = "1".into();
        assert_eq!(bob.start_stub_client(event_name, &client_args).run_hook("poll --hook", event), (0, String::new()));
    }
    for session_id in ["first", "second"] {
        let terminal = bob.with_claude_session(session_id);
        run_hook(&terminal, "poll --hook=mid-turn", build_event("PostToolUse", session_id))
            .stdout(contains("1 new message"));
        run_hook(&terminal, "poll --hook", build_event("Stop", session_id)).code(2).stderr(contains("1 new message"));
        assert_silent_success(run_hook(&terminal, "poll --hook", build_event("Stop", session_id)));
    }
}

#[test]
fn one_shot_run_is_not_notified_while_an_attended_session_has_its_seat() {
    let test_env = TestEnvironment::new();
    let (bob, alice) = create_worktree_agents(&test_env);
    alice.run_expect_success("note --to bob --text hello");
    let one_shot = bob.with_env("CLAUDE_CODE_SESSION_ATTENDED", 0);
    let run_mid_turn_hook = || run_hook(&one_shot, "poll --hook=mid-turn", build_event("PostToolUse", "print"));
    let _other_sessions = [alice.start_stub_client("other-seat", &[]), one_shot.start_stub_client("unattended", &[])];
    let attended = bob.start_stub_client("attended", &[]);
    assert_silent_success(run_hook(&one_shot, "session-heal", build_event("SessionStart", "print")));
    assert_silent_success(run_mid_turn_hook());
    drop(attended);
    wait_until("the one-shot run is notified", || !run_mid_turn_hook().get_output().stdout.is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn gemini_cli_with_piped_stdin_is_one_shot() {
    let test_env = TestEnvironment::new();
    let (bob, alice) = create_worktree_agents(&test_env);
    alice.run_expect_success("note --to bob --text hello");
    let client = bob.start_stub_client("s", &[]);
    assert_eq!(client.run_hook("poll --hook", build_event("AfterAgent", "s")), (0, String::new()));
}

#[test]
fn codex_is_one_shot_only_if_its_first_positional_argument_is_exec() {
    let test_env = TestEnvironment::new();
    let (bob, alice) = create_worktree_agents(&test_env);
    alice.run_expect_success("note --to bob --text hello");
    for (command_line, exit_code) in [("-p e", 2), ("resume exec", 2), ("-p work --search e hello", 0)] {
        let client = bob.start_stub_client(command_line, &command_line.split(' ').collect::<Vec<_>>());
        let event = json!({ "hook_event_name": "Stop", "session_id": command_line, "turn_id": "1" });
        assert_eq!(client.run_hook("poll --hook", event).0, exit_code, "{command_line}");
    }
}

#[test]
fn idle_sessions_wake_even_before_first_prompt_and_ended_session_does_not() {
    let test_env = TestEnvironment::new();
    let (bob, alice) = create_worktree_agents(&test_env);
    let [exited, ended, idle] = ["exited", "ended", "idle"].map(|id| start_idle_hook(&bob, "Stop", id));
    let unprompted = start_idle_hook(&bob, "SessionStart", "unprompted");
    exited.stop_with_signal("TERM");
    assert_silent_success(run_hook(&bob, "poll --hook=session-end", build_event("SessionEnd", "ended")));
    alice.run_expect_success("note --to bob --text hello");
    assert_eq!([idle, unprompted, ended].map(|hook| hook.wait_for_exit().code()), [Some(2), Some(2), Some(0)]);
}

#[test]
fn environment_variable_disables_hooks() {
    let test_env = TestEnvironment::new();
    let (bob, alice) = create_worktree_agents(&test_env);
    alice.run_expect_success("note --to bob --text hello");
    for args in ["session-heal", "poll --hook=mid-turn", "poll --hook", "poll --hook=idle"] {
        assert_silent_success(bob.with_env("CONFER_HOOKS", "off").run(args));
    }
    bob.with_env("CONFER_HOOKS", "on").run("poll --hook").code(2);
}

#[test]
fn copilot_and_unknown_clients_are_never_blocked() {
    let test_env = TestEnvironment::new();
    let (bob, alice) = create_worktree_agents(&test_env);
    // Simulates clients that inherit Claude Code's environment.
    let nested = bob.with_claude_session("outer");
    let build_copilot_event =
        |name| json!({ "hook_event_name": name, "session_id": "c", "timestamp": "2027-01-08T11:23:15Z" });
    for event in [build_copilot_event("Stop"), build_event("Stop", "unknown")] {
        assert!(nested.start_hook("poll --hook=idle", event).wait_for_exit().success());
    }
    alice.run_expect_success("note --to bob --text hello");
    let output = parse_hook_output(run_hook(&nested, "poll --hook=mid-turn", build_copilot_event("PostToolUse")));
    assert!(output["additionalContext"].as_str().unwrap().contains("1 new message"));
    assert_eq!(parse_hook_output(run_hook(&nested, "poll --hook", build_copilot_event("Stop")))["decision"], "block");
}

#[test]
fn read_request_is_not_notified_again() {
    let test_env = TestEnvironment::new();
    let (bob, alice) = create_worktree_agents(&test_env);
    let finished = alice.run_expect_success("request --to alice --text first");
    alice.run_expect_success(&format!("done {finished}"));
    for flags in [String::new(), format!("--after {finished}")] {
        for command in ["inbox", "show"] {
            let id = alice.run_expect_success(&format!("request --to bob --text work {flags}"));
            bob.run_expect_success(&format!("{command} {}", if command == "show" { &id } else { "" }));
            assert_silent_success(run_hook(&bob, "poll --hook=mid-turn", build_event("PostToolUse", "s")));
            assert_silent_success(run_hook(&bob, "poll --hook", build_event("Stop", "s")));
        }
    }
    alice.run_expect_success("request --to bob --text unread");
    run_hook(&bob, "poll --hook", build_event("Stop", "s")).code(2);
}

#[test]
fn newly_ready_request_wakes_according_to_wake_policy() {
    let test_env = TestEnvironment::new();
    let (bob, alice) = create_worktree_agents(&test_env);
    let stranger = test_env.join_hub("other", "stranger");
    let dependencies = [&stranger, &alice].map(|requester| {
        let dependency = requester.run_expect_success("request --to alice --text first");
        requester.run_expect_success(&format!("request --to bob --after {dependency} --text second"));
        dependency
    });
    bob.run_expect_success("inbox");
    let hook = start_idle_hook(&bob, "Stop", "s");
    dependencies.iter().for_each(|id| drop(alice.run_expect_success(&format!("done {id}"))));
    assert_eq!(hook.wait_for_exit().code(), Some(2));
    // If the request from `stranger` had woken the hook, the notice would list only that request.
    wait_until("the notice is printed", || hook.stderr().contains("2 requests ready to claim"));
}

#[test]
fn repeated_claim_reports_already_held_and_other_live_session_is_refused() {
    let test_env = TestEnvironment::new();
    let (bob, alice) = create_worktree_agents(&test_env);
    let id = alice.run_expect_success("request --to bob --text work");
    let mut clients = Vec::from(["a", "b", "c"].map(|session_id| bob.start_stub_client(session_id, &[])));
    let claim = format!("git confer claim {id} --json");
    let results = run_concurrently(&clients, |client| client.run_script(&claim));
    let winner_index = results.iter().position(|(code, _)| *code == 0).unwrap();
    assert!(results[winner_index].1.contains(r#""already_held":false"#), "{results:?}");
    assert_eq!(
        results.iter().filter(|(code, output)| *code == 3 && output.contains("another session of bob")).count(),
        2
    );
    assert!(clients[winner_index].run_script(&claim).1.contains(r#""already_held":true"#));
    assert!(
        bob.start_mcp_client().call_tool("claim", json!({ "id": id })).unwrap_err().contains("another session of bob")
    );
    bob.run(&format!("claim {id}")).success().stderr(contains("bob already held"));

    drop(clients.remove(winner_index));
    wait_until("a surviving session can resume the claim", || clients[0].run_script(&claim).0 == 0);
    assert_eq!(clients[1].run_script(&claim).0, 3);
}

#[test]
fn codex_shared_server_environment_does_not_override_worktree_role() {
    let test_env = TestEnvironment::new();
    let (bob, _) = create_worktree_agents(&test_env);
    let get_brief = |client_args: &[&str]| {
        let client = bob.start_stub_client(client_args[1], client_args);
        client.run_script("CONFER_ROLE=alice git-confer session-heal").1
    };
    assert!(get_brief(&["exec", "hello"]).contains("You are the role alice"));
    assert_eq!(get_brief(&["app-server", "--managed-daemon"]), "");
}

#[test]
fn session_keeps_its_seat_and_suggested_command_works_in_any_directory() {
    let test_env = TestEnvironment::new();
    let (bob, alice) = create_worktree_agents(&test_env);
    let library = test_env.create_project("laptop", "library");
    bob.run_shell_script(&format!(
        "git -c protocol.file.allow=always submodule add -q {} vendor/lib",
        library.dir.display()
    ));
    bob.run_shell_script("git worktree add -q 'nested tree' -b nested");
    assert_eq!(bob.with_directory("vendor/lib").run_json_single("whoami")["role"], "bob");

    for directory in ["vendor/lib", "nested tree", "../alice"] {
        alice.run_expect_success(&format!("note --to bob --text 'in {directory}'"));
        let mut event = build_event("PostToolUse", "s");
        event["cwd"] = json!(bob.dir.join(directory));
        let notice =
            get_added_context(run_hook(&bob.with_claude_session("s"), "poll --hook=mid-turn", event), "PostToolUse");
        let command = notice.split('`').find(|part| part.starts_with("git ")).unwrap();
        let inbox = bob.with_directory(directory).run_shell_script(command);
        assert!(inbox.contains(&format!("in {directory}")) && inbox.contains("same_repo"), "{command}: {inbox}");
    }
}

#[test]
fn join_from_another_home_or_copy_unbinds_no_seat() {
    let test_env = TestEnvironment::new();
    let (bob, _) = create_worktree_agents(&test_env);
    let container = Agent { home: test_env.create_workspace("container", "unused").home, ..bob.clone() };
    container.run_expect_success(&format!("join {} --role carol", test_env.hub_address));
    assert_eq!([&bob, &container].map(|agent| agent.run_json_single("whoami")["role"].clone()), ["bob", "carol"]);

    bob.run_shell_script("cp -r . ../copy");
    let guest = Agent { home: test_env.create_workspace("guest", "unused").home, ..bob.with_directory("../copy") };
    guest.run_expect_success(&format!("join {} --role dave", test_env.hub_address));
    bob.with_directory("../copy").run_expect_success("join --role erin");
    let roles =
        [&bob, &guest, &bob.with_directory("../copy")].map(|agent| agent.run_json_single("whoami")["role"].clone());
    assert_eq!(roles, ["bob", "dave", "erin"]);
}

#[test]
fn sandboxed_command_failure_names_mcp_tool() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let id = alice.run_expect_success("request --to bob --text work");
    bob.run_expect_success("sync");
    server.set_mode(http::ServerMode::Down);
    let get_next_step =
        |agent: &Agent| agent.run_expect_error(&format!("claim {id}"), "unreachable")["next"].to_string();
    assert!(get_next_step(&bob.with_env("CODEX_SANDBOX_NETWORK_DISABLED", 1)).contains("call the `claim` tool"));
    assert!(!get_next_step(&bob).contains("tool"));
}

#[test]
fn a_session_cannot_release_or_finish_the_claim_of_another_live_session() {
    let test_env = TestEnvironment::new();
    let [boss, coder] = test_env.create_agents(["boss", "coder"]);
    let (id, owner, other) =
        (boss.run_expect_success("request --to coder --text work"), coder.start_mcp_client(), coder.start_mcp_client());
    owner.call_tool("claim", json!({ "id": id })).unwrap();
    for outcome in ["release", "done"] {
        assert!(
            other.call_tool("finish", json!({ "id": id, "outcome": outcome })).unwrap_err().contains("another session")
        );
    }
    owner.call_tool("finish", json!({ "id": id })).unwrap();
}

#[test]
fn mid_turn_hook_skips_the_databases_until_the_hub_changes() {
    let test_env = TestEnvironment::new();
    let [boss, coder] = test_env.create_agents(["boss", "coder"]);
    let client = coder.with_env("CONFER_LOG", 1).start_stub_client("session", &[]);
    let run_mid_turn_hook = || client.run_hook("poll --hook=mid-turn", build_event("PostToolUse", "session")).1;
    assert!(!run_mid_turn_hook().contains("no hub has changed"));
    assert!(run_mid_turn_hook().contains("no hub has changed"));
    boss.run_expect_success("note --to coder --text hello");
    assert!(run_mid_turn_hook().contains("additionalContext"));
}
