//! `tests/fixtures/format-1` is a hub and a machine's durable state as the first release wrote them.
//! Every later release must load both without data loss. Never regenerate it: add a new fixture directory.

use git_confer::internal::SigningKey;

use crate::support::*;

fn restore_fixture(test_env: &TestEnvironment) -> Agent {
    let bob = test_env.create_workspace("laptop", "app");
    bob.run_shell_script(&format!(
        "cp -R {}/tests/fixtures/format-1/. .. && mv ../confer ~/.confer && mkdir ~/.confer/keys",
        env!("CARGO_MANIFEST_DIR")
    ));
    bob.run_shell_script("git init -q && mv ../ids .git/confer");
    bob.run_shell_script(&format!(
        "git config --global url.{}.insteadOf ssh://hub.example.test/fixture.git",
        test_env.hub_address
    ));
    std::fs::write(bob.get_key_path("bob"), SigningKey::from_seed(&[2; 32]).to_openssh("").unwrap()).unwrap();
    bob
}

#[test]
fn format_1_fixture_loads_without_data_loss() {
    let test_env = TestEnvironment::new();
    let bob = restore_fixture(&test_env);
    let status = bob.run_json_single("status --offline");
    assert_eq!(
        json!([status["role"], status["tier"], status["pending"], status["unread"]]),
        json!(["bob", "shared", 1, 1])
    );
    assert_eq!(bob.list_unread_bodies(), ["unread"]);
    let keys = bob
        .run_json("confirm-key")
        .iter()
        .map(|key| format!("{} {}", key["role"], key["confirmed"]))
        .collect::<Vec<_>>();
    assert_eq!(keys, ["\"alice\" true", "\"bob\" true", "\"carol\" false"]);
    let alarm = bob.run_json_single("alarms");
    assert_eq!(json!([alarm["kind"], alarm["acknowledged"]]), json!(["forged-message", true]));
    let log = bob.run_json("read");
    assert_eq!(extract_strings(&log, "/summary"), ["unread", "read", "work", "claim", "once", "forged", "queued"]);
    assert_eq!(log[4]["proximity"], "same_repo");
    assert_eq!(bob.run_expect_success("note --to alice --key k --text once"), log[4]["id"]);
    assert_eq!(
        [&bob.run_json_single("requests")["holder"], &bob.run_json_single("group team")["owner"]],
        ["bob", "alice"]
    );
    assert!(bob.run_json_single("who")[0]["last_seen"].is_string());
}

/// `tests/fixtures/format-1-cursors` is the same machine's state after the first release also ran these two commands,
/// the second with the hub unreachable.
#[test]
fn released_retry_key_alarm_and_watcher_cursor_keep_their_effect() {
    let watch_flags = "--wake-on-cc --min-priority low";
    let send = "request --to alice --cc carol --topic plan --priority high --project demo --src agent --defer \
        --summary Retry --text retried";
    let test_env = TestEnvironment::new();
    let bob = restore_fixture(&test_env);
    let overlay = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1-cursors");
    bob.run_shell_script(&format!("cp -R '{overlay}/.' {}", bob.get_state_directory().display()));

    let queued_id = bob.run_json("outbox").pop().unwrap()["id"].clone();
    let sent = bob.run_json_single(send);
    assert_eq!(json!([sent["id"], sent["repeated"], sent["outcome"]]), json!([queued_id, true, "published"]));
    assert_eq!(extract_strings(&bob.run_json("read --topic plan"), "/body"), ["retried"]);
    bob.run("alarms --check").success();

    let watcher = bob.start_watcher(watch_flags);
    bob.run_expect_success("note --to bob --text new");
    assert_eq!(extract_strings(&watcher.read_events_until("new"), "/event"), ["backlog", "message"]);
}
