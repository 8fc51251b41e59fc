//! `recover`, across several machines.

use crate::support::*;

/// Rolls the hub back by one message that `alice` and `bob` have both accepted.
fn create_rolled_back_hub() -> (TestEnvironment, Agent, Agent) {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    alice.run_expect_success("note --to bob --text before");
    bob.run_expect_success("sync");
    test_env.get_hub_host().run_shell_script("git update-ref refs/heads/main main~ && git gc -q --prune=now");
    (test_env, alice, bob)
}

#[test]
fn restore_fast_forwards_rolled_back_hub() {
    let (test_env, alice, bob) = create_rolled_back_hub();
    bob.run_expect_error("note --to alice --text held", "queued");
    let tip = test_env.get_hub_tip();
    alice.run_expect_error("recover --restore", "needs-yes");
    assert_eq!(test_env.get_hub_tip(), tip);

    assert_eq!(alice.run_json_single("recover --restore --yes")["outcome"], "fast-forwarded");
    assert_eq!((bob.list_unread_bodies(), alice.list_unread_bodies()), (vec!["before".into()], vec!["held".into()]));
    alice.run("status --check").success();
    assert_eq!(alice.run_json_single("recover --restore --yes")["outcome"], "not-needed");
    test_env.get_hub_host().run_shell_script("git fsck --no-dangling");
}

#[test]
fn restore_keeps_messages_sent_after_rewrite() {
    let (test_env, alice, bob) = create_rolled_back_hub();
    let carol = test_env.join_hub("carol", "carol");
    for text in ["since", "and since"] {
        carol.run_expect_success(&format!("note --to bob --text '{text}'"));
    }
    let (accepted_tip, rewritten_tip) = (alice.run_json_single("status")["tip"].clone(), test_env.get_hub_tip());
    assert_eq!(alice.run_json_single("recover --restore --yes")["outcome"], "merged");
    assert_eq!(
        test_env.get_hub_host().run_shell_script("git log -1 --format=%P main"),
        format!("{} {rewritten_tip}", accepted_tip.as_str().unwrap())
    );

    assert!(!carol.run_expect_error("sync", "rewritten-history")["next"].as_str().unwrap().contains("--restore"));
    assert_eq!(carol.run_json_single("recover --accept --yes")["dropped"], 0);
    carol.run_expect_success("note --to bob --text after");
    assert_eq!(bob.list_unread_bodies(), ["before", "since", "and since", "after"]);
    for reader in [&alice, &bob, &carol, &test_env.join_hub("new", "new")] {
        reader.run("verify").success();
        assert_eq!(extract_strings(&reader.run_json("read"), "/body"), bob.list_unread_bodies());
    }
    assert_eq!(
        test_env.get_hub_host().run_shell_script("git fsck --no-dangling && git ls-tree -r main threads | grep -c md$"),
        "4"
    );
}

#[test]
fn accept_adopts_hub_history_per_machine() {
    let (test_env, alice, bob) = create_rolled_back_hub();
    test_env.join_hub("carol", "carol").run_expect_success("note --to bob --text since");
    assert!(
        bob.run_expect_error("recover --accept", "needs-yes")["message"].as_str().unwrap().contains("drop 1 signed")
    );
    assert_eq!(bob.list_unread_bodies(), ["before"]);
    bob.run_expect_success("recover --accept --yes");
    assert_eq!(bob.list_unread_bodies(), ["since"]);
    bob.run("status --check").success();

    alice.run_expect_error("note --to bob --text queued", "queued");
    alice.run_expect_success("recover --accept --yes");
    assert_eq!(bob.list_unread_bodies(), ["since", "queued"]);
}

#[test]
fn restore_recreates_deleted_hub() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    alice.run_expect_success("note --to bob --text kept");
    std::fs::remove_dir_all(&test_env.hub_address).unwrap();
    alice.run_expect_error(&format!("init {} --role alice", test_env.hub_address), "rewritten-history");
    alice.run_expect_success("recover --restore --yes");
    assert_eq!(bob.list_unread_bodies(), ["kept"]);
}

#[test]
fn t18_log_key_that_differs_from_pin_is_key_mismatch() {
    let test_env = TestEnvironment::new();
    let [bob, _alice] = test_env.create_agents(["bob", "alice"]);
    bob.run_expect_success("sync");
    test_env.get_hub_host().run_shell_script("git update-ref refs/heads/main main~");
    let impostor = test_env.create_workspace("impostor", "impostor");
    impostor.run_expect_success(&format!("join {} --role alice", test_env.hub_address));
    impostor.run_expect_success("request --to bob --text 'trust me'");

    bob.run("recover --accept --yes").success().stderr(contains("KEY MISMATCH"));
    assert_eq!(bob.run_json_single("read")["trust"]["status"], "mismatch");
    bob.run("inbox").stdout("").stderr(contains("set aside 1"));
    bob.run_expect_error("claim --next", "nothing-ready");
    bob.run("verify").code(1);
}

#[test]
fn restored_message_ordered_before_read_messages_stays_unread() {
    let test_env = TestEnvironment::new();
    let [alice, bob, carol] = test_env.create_agents(["alice", "bob", "carol"]);
    alice.run_expect_success("note --to bob --text lost");
    test_env.get_hub_host().run_shell_script("git update-ref refs/heads/main main~");
    carol.run_expect_success("note --to bob --text read");
    bob.run_expect_success("inbox");
    alice.run_expect_success("recover --restore --yes");
    bob.run_expect_success("recover --accept --yes");
    assert_eq!(bob.list_unread_bodies(), ["lost"]);
}
