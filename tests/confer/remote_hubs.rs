//! Non-default hub configurations and git settings.

use crate::support::http::ServerMode;
use crate::support::*;

#[test]
fn retry_after_is_respected() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [bob, alice] = test_env.create_agents(["bob", "alice"]);
    server.set_mode(ServerMode::RateLimited);
    let count_requests = || server.get_fetch_count() + server.get_push_count();
    let initial_request_count = count_requests();
    alice.run("note --to bob --text later").code(3);
    server.set_mode(ServerMode::Up);
    alice.with_clock_offset_minutes(4).run("sync").code(3);
    assert_eq!(count_requests(), initial_request_count + 1);
    alice.with_clock_offset_minutes(6).run_expect_success("sync");
    assert_eq!(bob.list_unread_bodies(), ["later"]);
}

#[test]
fn lagging_replica_is_rollback_only_after_grace_period() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [alice] = test_env.create_agents(["alice"]);
    test_env.update_replica();
    alice.run_expect_success("note --to all --text one");
    server.set_mode(ServerMode::StaleReplica);
    alice.run_expect_success("sync");
    alice.with_clock_offset_minutes(1).run_expect_success("note --to all --text two");
    server.set_mode(ServerMode::Up);
    assert_eq!((alice.with_clock_offset_minutes(5).run_json("read").len(), alice.list_alarm_kinds()), (2, vec![]));

    server.set_mode(ServerMode::StaleReplica);
    alice.with_clock_offset_minutes(6).run_expect_success("sync");
    alice.with_clock_offset_minutes(9).run_expect_error("sync", "rewritten-history");
}

/// Returns an agent whose stub `ssh` runs the command locally.
fn connect_over_stub_ssh(test_env: &TestEnvironment, name: &str) -> Agent {
    let agent = test_env.create_workspace(name, name);
    agent.write_script("ssh", "echo >>~/ssh-calls; for command; do :; done; exec sh -c \"$command\"");
    agent.with_env("GIT_SSH_COMMAND", agent.dir.join("ssh").display())
}

#[test]
fn doctor_reports_unchecked_hub_privacy() {
    let test_env = TestEnvironment::new();
    test_env.create_bare_hub();
    let alice = connect_over_stub_ssh(&test_env, "alice");
    alice.run_expect_success(&format!("init alias.invalid:{} --role alice", test_env.hub_address));
    alice.run("doctor").stdout(contains("not checked"));
}

#[test]
#[ignore = "tier 2: needs git 2.54 or later"]
fn reftable_hub_works_over_ssh_with_gate_and_long_poll() {
    let mut test_env = TestEnvironment::new();
    test_env.env.push(("PATH".into(), get_path_with_recent_git()));
    test_env
        .get_hub_host()
        .run_shell_script("git init -q --bare -b main --ref-format=reftable && git confer hooks install --gate");
    let [alice, bob] = ["alice", "bob"].map(|role| connect_over_stub_ssh(&test_env, role));
    alice.run_expect_success(&format!("init host.invalid:{} --role alice", test_env.hub_address));
    bob.run_expect_success(&format!("join host.invalid:{} --role bob", test_env.hub_address));
    let watcher = bob.start_watcher("");
    test_env.wait_for_long_poll();
    bob.run_shell_script(": >~/ssh-calls");
    alice.run_expect_success("note --to bob --text hello");
    watcher.read_events_until("hello");
    test_env.wait_for_long_poll();
    assert!(bob.run_shell_script("wc -l <~/ssh-calls").parse::<u32>().unwrap() < 10);
}

#[test]
#[ignore = "tier 2: needs git 2.54 or later"]
fn user_config_hooks_do_not_run_in_mirror() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    let [alice] = test_env.create_agents(["alice"]);
    let bob = test_env.create_project("bob", "bob").with_env("PATH", get_path_with_recent_git());
    bob.run_shell_script(
        "git config --global hook.log.command 'echo >>~/hook-calls #'
        for event in pre-push reference-transaction; do git config --global --add hook.log.event $event; done
        git branch proof && rm ~/hook-calls",
    );
    bob.run_expect_success(&format!("join {} --role bob", test_env.hub_address));
    alice.run_expect_success("note --to bob --text one");
    bob.run_expect_success("note --to alice --text two");
    bob.run_shell_unchecked("test -e ~/hook-calls").code(1);
}

fn get_path_with_recent_git() -> String {
    let directory = std::env::var("CONFER_RECENT_GIT").expect("CONFER_RECENT_GIT must name a directory with git");
    format!("{directory}:{}", Agent::build_search_path())
}

#[test]
fn init_diagnoses_sha256_or_master_only_remote() {
    for (setup, expected) in [
        ("git init -q --bare --object-format=sha256", "--object-format=sha1"),
        (
            "git init -q --bare && git update-ref refs/heads/master $(git -c user.name=w -c user.email=w@example.test commit-tree -m x $(git mktree </dev/null))",
            "needs an empty repository",
        ),
    ] {
        let test_env = TestEnvironment::new();
        test_env.get_hub_host().run_shell_script(setup);
        let alice = connect_over_stub_ssh(&test_env, "alice");
        alice
            .run(&format!("init host.invalid:{} --role alice", test_env.hub_address))
            .code(3)
            .stderr(contains(expected));
    }
}

#[test]
fn init_rejects_git_remote_name() {
    let test_env = TestEnvironment::new();
    let project = test_env.create_project("machine", "project");
    project.run_shell_script("git remote add origin ../elsewhere.git");
    project.run("init origin --role alice").code(3).stderr(contains("remote"));
    assert!(!project.dir.join("origin").exists());
}

#[test]
fn invite_and_pending_mcp_wait_follow_hub_move() {
    let test_env = TestEnvironment::new();
    let (alice, destination) =
        (test_env.create_project("machine", "project"), test_env.get_path("moved.git").display().to_string());
    alice.run_expect_success("init --role alice");
    let bob = alice.add_worktree("bob");
    bob.run_expect_success("join --role bob");
    let mcp = bob.start_mcp_client();
    mcp.send_message(json!({ "id": 7, "method": "tools/call", "params": { "name": "wait", "arguments": {} } }));
    wait_until("the waiter is waiting", || mcp.server.is_waiting());
    alice.run_expect_success(&format!("hub move {destination}"));
    alice.run_expect_success("note --to bob --text followed");
    assert!(mcp.server.read_event().to_string().contains("followed"));
    alice.run("invite").success().stdout(contains(format!("join {destination}")));
}

#[test]
fn remote_helper_pushes_with_gpg_sign_if_asked() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let bob = test_env.join_in_clone("bob");
    bob.run_shell_script("git config push.gpgSign if-asked && git confer append --draft --to alice --text hello");
    bob.run_shell_script("git add -A && git commit -qm message && git push -q");
    assert_eq!(alice.list_unread_bodies(), ["hello"]);
}

#[test]
fn fatal_error_on_one_hub_does_not_stop_watch_of_another() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let other_hub = test_env.create_workspace("bob", "other.git");
    bob.run_expect_success(&format!("init {} --role bob", other_hub.dir.display()));
    let watcher = bob.start_watcher("");
    // Two roles on one hub make its seat ambiguous.
    bob.run_expect_success(&format!("join {} --role second --yes", other_hub.dir.display()));
    wait_until("the error is reported", || watcher.stderr().contains("second"));
    alice.run_expect_success("note --to bob --text hello");
    watcher.read_events_until("hello");
}
