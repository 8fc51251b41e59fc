//! Which events wake a role, and which events each listener receives.

use crate::support::*;

fn list_summaries(events: &[Value]) -> Vec<&str> {
    extract_strings(events, "/summary")
}

#[test]
fn only_actionable_messages_wake_by_default_and_filters_change_selection() {
    let test_env = TestEnvironment::new();
    let [alice, bob, carol] = test_env.create_agents(["alice", "bob", "carol"]);
    let own_request = bob.run_expect_success("request --to alice --text mine");
    alice.run_expect_success(&format!("claim {own_request}"));
    alice.run_expect_success(&format!("append --type ack --reply-to {own_request} --text thanks"));
    alice.run_expect_success("note --to carol --cc bob --text copy");
    alice.run_expect_success("note --to bob --priority low --topic side --text aside");
    alice.run_expect_success("request --to bob --text task");
    alice.run_expect_success(&format!("done {own_request} --text result"));
    carol.run_expect_success("note --to alice --cc bob --priority high --topic side --text end");
    for (flags, expected) in [
        ("", &["aside", "task", "result", "end"][..]),
        ("--wake-on alert", &["task", "end"]),
        ("--wake-on all", &["claim", "thanks", "aside", "task", "result", "end"]),
        ("--wake-on-cc", &["copy", "aside", "task", "result", "end"]),
        ("--min-priority normal", &["task", "result", "end"]),
        ("--topic side", &["aside", "end"]),
    ] {
        assert_eq!(list_summaries(&bob.start_watcher(flags).read_events_until("end")), expected, "{flags}");
    }
    assert_eq!(bob.list_unread_bodies().len(), 7);
}

#[test]
fn watch_all_shows_new_messages_for_other_roles_and_marks_none_read() {
    let test_env = TestEnvironment::new();
    let [alice, bob, person] = test_env.create_agents(["alice", "bob", "person"]);
    alice.run_expect_success("note --to bob --text before");
    let watcher = person.start_watcher("--all");
    person.run_expect_success("note --to bob --text own");
    alice.run_expect_success("note --to bob --text after");
    assert_eq!(list_summaries(&watcher.read_events_until("after")), ["after"]);
    assert_eq!(bob.list_unread_bodies(), ["before", "own", "after"]);
}

#[test]
fn ready_takeover_and_alarm_events_are_emitted_once() {
    let test_env = TestEnvironment::new();
    let [alice, bob, carol] = test_env.create_agents(["alice", "bob", "carol"]);
    let first = alice.run_expect_success("request --to carol --text first");
    let second = alice.run_expect_success(&format!("request --to bob --after {first} --text second"));
    let watcher = bob.start_watcher("");
    assert_eq!(watcher.read_event()["event"], "message");
    carol.run_expect_success(&format!("done {first}"));
    let ready = watcher.read_event();
    assert_eq!([&ready["event"], &ready["id"]], ["ready", second.as_str()]);

    bob.run_expect_success(&format!("claim {second} --lease 1m"));
    carol.run_expect_success("sync");
    carol.with_clock_offset_minutes(45).run_expect_success(&format!("claim {second} --yes"));
    let takeover = watcher.read_event();
    assert_eq!([&takeover["event"], &takeover["holder"], &takeover["former_holder"]], ["takeover", "carol", "bob"]);
    assert_eq!(watcher.read_event()["kind"], "suspect-takeover");

    test_env.create_writer().publish_file(
        "threads/general/x.md",
        &format_message_file("F0", "alice", "to: bob", "forged"),
        None,
    );
    assert_eq!(
        [&watcher.read_event()["trust"]["status"], &watcher.read_event()["kind"]],
        ["mismatch", "forged-message"]
    );
    alice.run_expect_success("note --to bob --text end");
    assert_eq!(watcher.read_events_until("end").len(), 1);
}

#[test]
fn new_role_is_notified_of_its_open_requests() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let id = alice.run_expect_success("request --to all --text work");
    let event = test_env.join_hub("bob", "bob").run_json_single("poll");
    assert_eq!([&event["event"], &event["id"]], ["ready", id.as_str()]);
}

#[test]
fn wait_returns_while_messages_are_unread_but_not_for_claim_or_forgery() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let own_request = bob.run_expect_success("request --to alice --text work");
    alice.run_expect_success(&format!("claim {own_request}"));
    test_env.create_writer().publish_file(
        "threads/general/x.md",
        &format_message_file("F0", "alice", "to: bob", "forged"),
        None,
    );
    bob.run("wait --timeout 0").code(1).stdout("").stderr(contains("bob on"));

    let waiter = bob.spawn_command("wait");
    wait_until("the waiter is waiting", || bob.run_json_single("watch-status")["state"] == "waiting");
    alice.run_expect_success("note --to bob --text wake");
    assert!(waiter.read_line().ends_with("wake") && waiter.wait_for_exit().success());
    assert_eq!(list_summaries(&bob.run_json("wait --timeout 0")), ["wake"]);
    bob.run_expect_success("inbox");
    bob.run("wait --timeout 0.05").code(1);
}

#[test]
fn wait_returns_for_newly_ready_request_until_inbox_shows_it() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let first = alice.run_expect_success("request --to alice --text first");
    alice.run_expect_success(&format!("request --to bob --after {first} --text second"));
    bob.run_expect_success("inbox");
    bob.run("wait --timeout 0").code(1);
    alice.run_expect_success(&format!("done {first}"));
    (0..2).for_each(|_| assert_eq!(bob.run_json_single("wait --timeout 0")["event"], "ready"));
    bob.run_expect_success("inbox");
    bob.run("wait --timeout 0").code(1);
}

#[test]
fn listener_cursors_are_independent_and_future_id_hides_no_message() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let watcher = bob.start_watcher("");
    alice.with_clock_offset_minutes(1_000_000).run_expect_success("note --to bob --text future");
    let newest = alice.run_expect_success("note --to bob --text now");
    assert_eq!(list_summaries(&watcher.read_events_until("now")), ["future", "now"]);
    for command in ["poll", "poll --advance"] {
        assert_eq!(list_summaries(&bob.run_json(command)), ["future", "now"]);
    }
    assert!(bob.run_json("poll").is_empty());
    bob.run_expect_success(&format!("show {newest}"));
    assert_eq!(bob.list_unread_bodies(), ["future"]);
}

#[test]
fn restarted_watcher_resumes_from_cursor_and_reports_unread_count() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    alice.run_expect_success("note --to bob --text one");
    let first = bob.start_watcher("");
    first.read_events_until("one");
    first.stop_with_signal("TERM");
    alice.run_expect_success("note --to bob --text two");
    let events = bob.start_watcher("").read_events_until("two");
    assert_eq!((extract_strings(&events, "/event"), &events[0]["count"]), (vec!["backlog", "message"], &json!(1)));
}

#[test]
fn burst_wakes_once_with_every_id_despite_malformed_file() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let waiter = bob.spawn_command("wait --json");
    let writer = test_env.create_writer();
    writer.write_file("threads/general/0.md", "not a message");
    (10..40).for_each(|index| {
        writer.write_file(
            &format!("threads/general/{index}.md"),
            format_message_file(&index.to_string(), "alice", "to: bob", "x"),
        )
    });
    writer.commit(Some(&alice.get_key_path("alice"))).push();
    let ids: std::collections::BTreeSet<_> = (0..30).map(|_| waiter.read_event()["id"].to_string()).collect();
    assert!(ids.len() == 30 && waiter.wait_for_exit().success());
}
