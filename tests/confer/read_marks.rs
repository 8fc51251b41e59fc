//! Mail is marked read only once it has been written to the reader, and text output is bounded.

use std::process::Stdio;

use crate::outbox::generate_text;
use crate::support::*;

/// Publishes `count` notes to bob in one commit, and returns the first one's id.
fn publish_notes(test_env: &TestEnvironment, alice: &Agent, count: u64, body_bytes: usize) -> String {
    let (writer, root_id) = (test_env.create_writer(), format!("01K{:0>23}", 0));
    for index in 0..count {
        let reply_to = if index == 0 { String::new() } else { format!("\nreply_to: {root_id}") };
        let header = format!("to: bob\nsummary: {}{reply_to}", generate_text(70, index));
        let text = format_message_file(&index.to_string(), "alice", &header, &"word ".repeat(body_bytes / 5));
        writer.write_file(&format!("threads/general/{index:04}.md"), text);
    }
    writer.commit(Some(&alice.get_key_path("alice"))).push();
    root_id
}

#[test]
fn text_output_is_bounded_and_omitted_messages_stay_unread() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let root_id = publish_notes(&test_env, &alice, 400, 500);
    for (command, continuation) in [
        ("wait --timeout 0", "git confer inbox"),
        ("poll", "--advance"),
        (&format!("thread {root_id} --full"), "--all"),
        ("inbox", "git confer inbox"),
    ] {
        let output = bob.run_shell_script(&format!("git confer {command} 2>&1"));
        assert!(output.len() < 18_000 && output.contains(continuation), "{command}: {output}");
    }
    let unread_count = bob.list_unread_bodies().len();
    assert!((300..400).contains(&unread_count), "{unread_count}");
    let mut expected: Vec<_> =
        bob.run_json("poll").iter().map(|event| shorten_id(event["id"].as_str().unwrap()).to_owned()).collect();
    for page in std::iter::repeat_with(|| bob.run_expect_success("poll --advance")).take_while(|page| !page.is_empty())
    {
        let ids: Vec<_> = page.lines().map(|line| line.split(' ').nth(1).unwrap()).collect();
        assert_eq!(ids, expected.drain(..ids.len()).collect::<Vec<_>>());
    }
    assert_eq!(expected, [""; 0]);
    assert!(bob.run_expect_success("inbox --all").len() > 200_000);
    assert!(bob.list_unread_bodies().is_empty());
}

#[test]
fn write_failure_leaves_messages_unread() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    publish_notes(&test_env, &alice, 120, 200);
    // The whole inbox would fit in a pipe buffer, so writing it succeeds even if the reader is `head`.
    bob.run_expect_success("inbox");
    let unread_count = bob.list_unread_bodies().len();
    assert!(unread_count > 60);

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    bob.build_command("inbox").stdout(writer).stderr(Stdio::null()).status().unwrap();
    assert_eq!(bob.list_unread_bodies().len(), unread_count);
}

#[test]
fn error_on_second_hub_loses_no_messages_from_first() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    for role in ["x", "y"] {
        bob.run_expect_success(&format!(
            "{} {} --role {role} --yes",
            if role == "x" { "init" } else { "join" },
            test_env.get_path("z.git").display()
        ));
    }
    alice.run_expect_success("note --to bob --text important");
    let response = bob.start_mcp_client().call_tool("inbox", json!({})).unwrap_or_else(|error| error);
    let is_unread = bob.with_env("CONFER_HUB", &test_env.hub_address).list_unread_bodies() == ["important"];
    assert_ne!(response.contains("important"), is_unread, "{response}");
}

#[test]
fn cancelled_mcp_call_marks_nothing_read() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let mcp = bob.start_mcp_client();
    let id = alice.run_expect_success("note --to bob --text important");
    bob.run_expect_success("sync");
    // Holding the database's write lock keeps the call running until after it is cancelled.
    let database = rusqlite::Connection::open(bob.get_state_directory().join("state.db")).unwrap();
    database.execute_batch("BEGIN EXCLUSIVE").unwrap();
    mcp.send_message(
        json!({ "id": 7, "method": "tools/call", "params": { "name": "thread", "arguments": { "id": id } } }),
    );
    wait_until("the call has started", || mcp.server.has_open_file("state.db"));
    mcp.send_message(json!({ "method": "notifications/cancelled", "params": { "requestId": 7 } }));
    mcp.send_request("ping", json!({}));
    drop(database);
    wait_until("the call has ended", || !mcp.server.has_open_file("state.db"));
    let server = mcp.close();
    assert!(server.wait_for_exit().success());
    assert_eq!(bob.list_unread_bodies(), ["important"]);
}

#[test]
fn memory_does_not_grow_with_unread_bodies() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let measure_peak_megabytes = || {
        bob.run_expect_success("sync");
        let mcp = bob.start_mcp_client();
        mcp.call_tool("wait", json!({ "timeout_secs": 0 })).unwrap();
        mcp.server.get_peak_megabytes()
    };
    let baseline = measure_peak_megabytes();
    publish_notes(&test_env, &alice, 50, 900_000);
    let growth = measure_peak_megabytes() - baseline;
    assert!(growth < 25.0, "{growth} MB for 45 MB of unread mail");
}

#[test]
fn body_whitespace_survives_delivery() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    for (sent, expected) in [
        ("@@ -1,2 +1,2 @@\n-a \n+a\t\n \n", "@@ -1,2 +1,2 @@\n-a \n+a\t\n "),
        ("+++ b/x.bat\n+echo\r\n+exit\r\n", "+++ b/x.bat\n+echo\r\n+exit\r"),
        ("\u{feff}one\r\ntwo\r\n", "one\ntwo"),
        ("\n\n  indented\n\n\n", "\n\n  indented\n\n"),
    ] {
        alice.write_file("body", sent);
        alice.run_expect_success("note --to bob --summary patch --body-file body");
        assert_eq!(bob.list_unread_bodies().last().unwrap(), expected);
    }
}

#[test]
fn body_read_from_stdin_is_reported() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let script = "printf 'a\\nb\\nc\\n' | while read task; do git confer request --to all --summary $task; done";
    alice.run_shell_unchecked(script).success().stderr(contains("4 bytes"));
}
