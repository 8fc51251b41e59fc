//! The shared scenarios, and the long poll, over a real sshd on loopback.

use crate::scenarios;
use crate::support::sshd::{create_ssh_hub, create_ssh_hub_with_env};
use crate::support::*;

#[test]
#[ignore = "tier 2: needs sshd"]
fn all_commands_work() {
    let (test_env, _sshd) = create_ssh_hub();
    scenarios::assert_all_commands_work(&test_env);
}

#[test]
#[ignore = "tier 2: needs sshd"]
fn plain_git_works_through_gate() {
    let (test_env, _sshd) = create_ssh_hub();
    test_env.get_hub_host().run_expect_success("hooks install --gate");
    scenarios::assert_plain_git_works(&test_env);
    let writer = test_env.create_writer();
    writer
        .commit(None)
        .run_shell_unchecked(&format!("git push {} main", test_env.hub_address))
        .code(1)
        .stderr(contains("unsigned"));
}

#[test]
#[ignore = "tier 2: needs sshd"]
fn concurrent_senders_lose_no_messages() {
    let (test_env, _sshd) = create_ssh_hub();
    scenarios::assert_concurrent_sends_arrive(&test_env, 3);
}

#[test]
#[ignore = "tier 2: needs sshd"]
fn concurrent_claims_have_one_winner() {
    let (test_env, _sshd) = create_ssh_hub();
    scenarios::assert_concurrent_claims_have_one_winner(&test_env, 15);
}

#[test]
#[ignore = "tier 2: needs sshd"]
fn rejected_ssh_key_fails_immediately_without_prompt() {
    let (test_env, _sshd) = create_ssh_hub();
    let [alice] = test_env.create_agents(["alice"]);
    test_env.create_workspace("host", "ssh").write_file("client.pub", "");
    // A multiplexed connection outlives its key's revocation; a different `SSH_AUTH_SOCK` forces a new login.
    let alice = alice.with_env("SSH_AUTH_SOCK", "/none");
    assert!(
        alice.run_expect_error("note --to all --text x", "hub-denied")["message"]
            .as_str()
            .unwrap()
            .contains("Permission denied")
    );
}

fn count_logins(test_env: &TestEnvironment) -> usize {
    test_env.create_workspace("host", "ssh").read_file("log").matches("Accepted publickey").count()
}

#[test]
#[ignore = "tier 2: needs sshd"]
fn machine_long_polls_over_one_connection_and_reconnects() {
    let (test_env, sshd) = create_ssh_hub();
    let [alice] = test_env.create_agents(["alice"]);
    let initial_count = count_logins(&test_env);
    let [bob, carol] = ["bob", "carol"].map(|role| test_env.join_hub("shared", role));
    let (first, second) = (bob.start_watcher(""), carol.start_watcher(""));
    for round in ["one", "two", "three"] {
        test_env.wait_for_long_poll();
        alice.run_expect_success(&format!("note --to all --text {round}"));
        assert_eq!((first.read_events_until(round).len(), second.read_events_until(round).len()), (1, 1));
    }
    assert_eq!(
        (count_logins(&test_env) - initial_count, &bob.run_json_single("watch-status")["via"]),
        (1, &json!("long-poll"))
    );

    test_env.wait_for_long_poll();
    sshd.drop_connections();
    alice.run_shell_unchecked("git confer note --to all --text four || git confer sync").success();
    assert_eq!(extract_strings(&first.read_events_until("four"), "/body").last(), Some(&"four"));
    wait_until("the dropped connection is reported", || (first.stderr() + &second.stderr()).contains("dropped"));

    assert_eq!(first.stop_with_signal("TERM").code(), Some(0));
    alice.run_expect_success("note --to all --text five");
    second.read_events_until("five");
    assert_eq!(second.stop_with_signal("INT").code(), Some(0));
    wait_until("all processes have exited", || bob.list_processes().is_empty());
}

#[test]
#[ignore = "tier 2: needs sshd"]
fn git_shell_account_falls_back_to_polling() {
    let (test_env, _sshd) = create_ssh_hub_with_env("A=b\nForceCommand git shell -c \"$SSH_ORIGINAL_COMMAND\"");
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let watcher = bob.start_watcher("");
    wait_until("the watcher falls back to polling", || bob.run_json_single("watch-status")["via"] == "polling");
    alice.run_expect_success("note --to bob --text hello");
    assert_eq!(extract_strings(&watcher.read_events_until("hello"), "/event"), ["message"]);
}

#[test]
#[ignore = "tier 2: needs sshd"]
fn user_control_path_is_not_overridden() {
    let (test_env, _sshd) = create_ssh_hub();
    let ssh = test_env.create_workspace("host", "ssh");
    ssh.write_file("config", format!("{}ControlPath {}/theirs\n", ssh.read_file("config"), ssh.dir.display()));
    let [alice] = test_env.create_agents(["alice"]);
    let initial_count = count_logins(&test_env);
    alice.run_expect_success("sync");
    assert_eq!(count_logins(&test_env), initial_count + 1);
}

#[test]
#[ignore = "tier 2: needs sshd"]
fn long_poller_backs_off_on_rewritten_history_and_resumes_after_restore() {
    let (test_env, _sshd) = create_ssh_hub_with_env(&format!("PATH={}\nLogLevel VERBOSE", Agent::build_search_path()));
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let (watcher, tip) = (bob.start_watcher(""), test_env.get_hub_tip());
    let count_sessions =
        || test_env.create_workspace("host", "ssh").read_file("log").matches("Starting session").count();
    test_env.wait_for_long_poll();
    let (initial_count, started_at) = (count_sessions(), std::time::Instant::now());
    test_env.get_hub_host().run_shell_script("git update-ref refs/heads/main $(git -c user.name=w -c user.email=w@example.test commit-tree -p main~1 -m other main^{tree})");
    assert_eq!(watcher.read_event()["event"] == "stale", watcher.read_event()["event"] == "alarm");
    wait_until("the poller has retried 5 times", || count_sessions() >= initial_count + 5);
    assert!(started_at.elapsed().as_millis() > 1000);
    test_env.get_hub_host().run_shell_script(&format!("git update-ref refs/heads/main {tip}"));
    alice.run_expect_success("note --to bob --text back");
    watcher.read_events_until("back");
}
