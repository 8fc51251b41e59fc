//! Waiter processes: change detection, failure handling and termination.

use std::net::TcpListener;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::http::ServerMode;
use crate::support::*;

#[test]
fn local_hub_wakes_watcher_for_every_kind_of_writer() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let carol = test_env.join_in_clone("carol");
    let watcher = bob.start_watcher("");
    // Without file events, the fallback timers would take 10 s per message.
    let assert_prompt_wake = |body| {
        let sent_at = Instant::now();
        watcher.read_events_until(body);
        assert!(sent_at.elapsed() < Duration::from_secs(5), "{body}");
    };
    alice.run_expect_success("note --to bob --text command");
    assert_prompt_wake("command");
    carol.run_shell_script("git pull -q && git confer append --draft --to bob --text helper && git add -A && git commit -qm m && git push -q");
    assert_prompt_wake("helper");
    test_env.create_writer().publish_file(
        "threads/general/x.md",
        &format_message_file("1", "alice", "to: bob", "plain"),
        Some(&alice.get_key_path("alice")),
    );
    assert_prompt_wake("plain");
    assert_eq!(bob.run_json_single("watch-status")["via"], "file-events");
}

#[test]
fn watcher_exits_on_closed_stdout_and_next_watcher_gets_messages() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let mut watcher = bob.build_command("watch").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the watcher has started", || bob.run_json_single("watch-status")["watching"] == true);
    drop(watcher.stdout.take());
    wait_until("the watcher has exited", || bob.run_json_single("watch-status")["state"] == "not-listening");
    assert!(watcher.wait().unwrap().success());
    alice.run_expect_success("note --to bob --text hello");
    assert_eq!(bob.start_watcher("").read_event()["body"], "hello");
}

#[test]
fn seat_has_one_watcher_whose_lock_indicates_liveness() {
    let test_env = TestEnvironment::new();
    let [bob] = test_env.create_agents(["bob"]);
    bob.run("watch-status --check").code(1);
    let first = bob.start_watcher("");
    assert_eq!(bob.run_json_single("watch-status --check")["pid"], first.get_pid());
    bob.run_expect_error("watch", "already-watching");
    first.send_signal("STOP");
    let second = bob.start_watcher("--replace");
    assert!(first.wait_for_exit().success());
    assert_eq!(bob.run_json_single("watch-status")["pid"], second.get_pid());
    second.stop_with_signal("KILL");
    bob.run("watch-status --check").code(1).stdout(contains("not listening"));
}

#[test]
fn watch_covers_hub_joined_later_and_continues_while_another_hangs() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let other_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let [carol] = other_env.create_agents(["carol"]);
    let watcher = bob.start_watcher("");
    bob.run_expect_success(&format!("join {} --role bob", other_env.hub_address));
    alice.run_expect_success("note --to bob --text first");
    watcher.read_events_until("first");
    wait_until("both hubs are watched", || extract_strings(&bob.run_json("watch-status"), "/state") == ["watching"; 2]);
    drop((watcher, server));

    let unresponsive_proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxied_bob = bob
        .with_env("http_proxy", format!("http://{}", unresponsive_proxy.local_addr().unwrap()))
        .with_env("CONFER_TIMEOUT", 600);
    let watcher = proxied_bob.start_watcher("");
    carol.run_expect_success("note --to bob --text second");
    assert_eq!(watcher.read_events_until("second").last().unwrap()["hub"], other_env.hub_address);
    assert!(watcher.stop_with_signal("TERM").success());
}

#[test]
fn hub_outage_is_reported_once_and_loses_no_messages() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [alice] = test_env.create_agents(["alice"]);
    let watchers: [(BackgroundProcess, Agent); 2] =
        ["bob", "carol"].map(|role| test_env.join_hub("shared", role)).map(|agent| (agent.start_watcher(""), agent));
    server.set_mode(ServerMode::Unauthorized);
    for (watcher, _) in &watchers {
        let stale = watcher.read_event();
        assert_eq!([&stale["event"], &stale["code"]], ["stale", "hub-denied"]);
    }
    watchers[0].1.run("wait --timeout 0").code(1).stderr(contains("this view is stale"));
    test_env.create_writer().publish_file(
        "threads/general/x.md",
        &format_message_file("1", "alice", "to: all", "meanwhile"),
        Some(&alice.get_key_path("alice")),
    );
    server.set_mode(ServerMode::Up);
    for (watcher, _) in &watchers {
        let events = [watcher.read_event(), watcher.read_event()];
        let mut kinds = extract_strings(&events, "/event");
        kinds.sort();
        assert_eq!((kinds, watcher.stderr().matches("stale").count()), (vec!["message", "reconnected"], 1));
    }
}

#[test]
fn watcher_survives_hub_replacement_and_index_deletion() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let watcher = bob.start_watcher("");
    wait_until("the watcher publishes a heartbeat", || alice.run_json_single("who")[1]["liveness"] == "up");
    let parent_directory = alice.with_directory("..");
    parent_directory.run_shell_script("cp -R hub.git copy.git && rm -rf hub.git");
    assert_eq!(watcher.read_event()["event"], "stale");
    parent_directory.run_shell_script("mv copy.git hub.git");
    assert_eq!(watcher.read_event()["event"], "reconnected");
    bob.run_expect_success("reconnect");
    alice.run_expect_success("note --to bob --text hello");
    assert_eq!(watcher.read_events_until("hello").len(), 1);
}

#[test]
fn waiters_on_one_machine_share_one_poller_with_failover() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [alice] = test_env.create_agents(["alice"]);
    let agents = ["a", "b", "c", "d", "e", "f"].map(|role| test_env.join_hub("shared", role));
    let mut watchers: Vec<_> = agents.iter().map(|agent| agent.start_watcher("")).collect();
    let writer = test_env.create_writer();
    for round in ["one", "two"] {
        let (initial_fetch_count, started_at) = (server.get_fetch_count(), Instant::now());
        writer.publish_file(
            &format!("threads/general/{round}.md"),
            &format_message_file(round, "alice", "to: all", round),
            Some(&alice.get_key_path("alice")),
        );
        watchers.iter().for_each(|watcher| drop(watcher.read_events_until(round)));
        // A single poller fetches at most once every 2 s, so the bound scales with the elapsed time.
        assert!(server.get_fetch_count() - initial_fetch_count <= 2 + started_at.elapsed().as_secs() as usize / 2);
        watchers.remove(0).stop_with_signal("KILL");
    }
}

#[test]
fn signal_terminates_wait_without_claiming() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    for command in ["wait", "claim --next --wait"] {
        let waiter = bob.spawn_command(command);
        wait_until("the waiter is waiting", || bob.run_json_single("watch-status")["state"] == "waiting");
        assert_eq!(waiter.stop_with_signal("TERM").signal(), Some(15));
    }
    // The request exists while the waiter is alive, and the waiter has not yet run when the signal arrives.
    let waiter = bob.spawn_command("claim --next --wait");
    wait_until("the waiter is waiting", || waiter.is_waiting());
    waiter.send_signal("STOP");
    alice.run_expect_success("request --to bob --text work");
    waiter.send_signal("TERM");
    assert_eq!(waiter.stop_with_signal("CONT").signal(), Some(15));
    assert_eq!(alice.run_json_single("requests")["status"], "OPEN");
}

#[test]
fn poller_with_broken_transport_fails_over_to_another() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    let [alice] = test_env.create_agents(["alice"]);
    let [bob, carol] = ["bob", "carol"].map(|role| test_env.join_hub("shared", role));
    let broken_watcher = carol.with_env("GIT_ALLOW_PROTOCOL", "none").start_watcher("");
    assert_eq!(broken_watcher.read_event()["event"], "stale");
    let watcher = bob.start_watcher("");
    alice.run_expect_success("note --to bob --text hello");
    watcher.read_events_until("hello");
}
