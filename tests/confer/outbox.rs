//! Queued messages survive transient faults, and refused messages stay in the outbox.

use crate::support::http::ServerMode;
use crate::support::*;

/// Returns `byte_count` bytes of incompressible text that matches no secret detection rule.
pub fn generate_text(byte_count: usize, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..byte_count).map(|index| if index % 12 == 6 { ' ' } else { random.alphanumeric() }).collect()
}

#[test]
fn transient_rejection_leaves_all_messages_queued() {
    for reason in ["Internal Server Error", "rate limit exceeded", "computer says no"] {
        let test_env = TestEnvironment::new();
        let [bob, alice] = test_env.create_agents(["bob", "alice"]);
        let bodies: Vec<_> = (0..5).map(|index| format!("note-{index}")).collect();
        bodies
            .iter()
            .for_each(|body| drop(alice.run_expect_success(&format!("note --to bob --text {body} --offline"))));
        test_env.get_hub_host().write_script("hooks/pre-receive", &format!("echo >>../runs; echo {reason}; exit 1"));
        alice.run("sync").code(3).stderr(contains(reason));
        assert!(test_env.get_hub_host().read_file("../runs").lines().count() <= 4, "{reason}");
        assert_eq!(extract_strings(&alice.run_json("outbox"), "/status"), ["queued"; 5]);
        test_env.get_hub_host().run_shell_script("rm hooks/pre-receive");
        alice.run_expect_success("sync");
        assert_eq!((bob.list_unread_bodies(), alice.run_json("outbox").len()), (bodies, 0));
    }
}

/// Moves `main` from inside a `pre-receive` hook, as another machine's push would.
pub const ADVANCE_MAIN_SCRIPT: &str = "unset GIT_QUARANTINE_PATH GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES
    git update-ref refs/heads/main $(git -c user.name=w -c user.email=w@example.test commit-tree -p main -m race main^{tree})";

#[test]
fn any_rejection_is_retried_as_conflict_if_hub_tip_moved() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    let [bob, alice] = test_env.create_agents(["bob", "alice"]);
    let request = alice.run_expect_success("request --to bob --text work");
    test_env
        .get_hub_host()
        .write_script("hooks/pre-receive", &format!("rm $0; {ADVANCE_MAIN_SCRIPT}; echo XY123456; exit 1"));
    assert_eq!(bob.run_expect_success("claim --next"), request);
}

#[test]
fn oversized_batch_is_split_and_oversized_message_blocks_no_other() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [bob, alice] = test_env.create_agents(["bob", "alice"]);
    let bodies = [60_000, 200_000, 60_000, 60_000].into_iter().zip(0..).map(|(size, seed)| generate_text(size, seed));
    let mut bodies: Vec<_> = bodies.collect();
    for body in &bodies {
        alice.write_file("body", body);
        alice.run_expect_success("note --to bob --summary large --body-file body --offline");
    }
    server.set_mode(ServerMode::SizeLimit(80_000));
    alice.run("sync").stderr(contains("1 queued message refused"));
    let refused = alice.run_json_single("outbox");
    assert_eq!(
        json!([refused["status"], refused["code"], refused["body"]]),
        json!(["refused", "too-large", bodies.remove(1)])
    );
    assert_eq!(bob.list_unread_bodies(), bodies);
}

#[test]
fn refused_message_is_kept_until_retried_or_dropped() {
    let test_env = TestEnvironment::new();
    let [bob, alice] = test_env.create_agents(["bob", "alice"]);
    test_env.get_hub_host().write_script("hooks/pre-receive", "read old new ref; ! git grep -q banned $new");
    let [first, second] = ["one", "two"]
        .map(|suffix| alice.run_expect_success(&format!("note --to bob --text 'banned {suffix}' --offline")));
    // Each accepted message shows that the hub works, which lets one rejection count.
    ["one", "two"].iter().for_each(|text| drop(alice.run_expect_success(&format!("note --to bob --text {text}"))));
    bob.run_expect_success("ack");
    let mcp = alice.start_mcp_client();
    assert!(mcp.call_tool("inbox", json!({})).unwrap().contains("banned one"));
    alice.run_expect_success("inbox");
    assert_eq!(extract_strings(&alice.run_json("outbox"), "/status"), ["refused"; 2]);
    alice.run(&format!("outbox {}", shorten_id(&first))).success().stdout(contains("\nbanned one\n"));
    assert!(mcp.call_tool("thread", json!({ "id": shorten_id(&second) })).unwrap().contains("\nbanned two\n"));

    assert!(alice.start_web_server().get_page("/").contains(&format!("git confer outbox {}", shorten_id(&first))));

    test_env.get_hub_host().run_shell_script("rm hooks/pre-receive");
    alice.run_expect_success(&format!("outbox --drop {first}"));
    assert_eq!(alice.run_expect_success(&format!("outbox --retry {second}")), second);
    assert_eq!((bob.list_unread_bodies(), alice.run_json("outbox").len()), (vec!["banned two".into()], 0));
}

#[test]
fn in_doubt_claim_with_missing_key_blocks_no_other_role() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [boss] = test_env.create_agents(["boss"]);
    let [ann, ben] = ["ann", "ben"].map(|role| test_env.join_hub("shared", role));
    let claim = format!("claim {}", boss.run_expect_success("request --to ann --text work"));
    server.set_mode(ServerMode::DropPush);
    ann.run_expect_error(&claim, "outcome-unknown");
    ben.run_expect_success("note --to boss --text queued --offline");
    ann.run_shell_script("mv ~/.confer/keys/ann ~/key");
    server.set_mode(ServerMode::Up);
    ben.run("sync");
    assert_eq!(boss.list_unread_bodies(), ["queued"]);
    ann.run_shell_script("mv ~/key ~/.confer/keys/ann");
    ann.run_expect_success(&claim);
}

#[test]
fn unstarted_push_is_not_in_doubt() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [alice] = test_env.create_agents(["alice"]);
    server.set_mode(ServerMode::NotFoundOnPush);
    alice.run_expect_error("note --to all --text hello", "queued");
    assert_eq!(alice.run_json_single("outbox")["status"], "queued");
}

#[test]
fn offline_hooks_and_reconnect_publish_nothing() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    alice.run_expect_success("note --to all --text queued --offline");
    let refs = test_env.get_hub_host().run_shell_script("git for-each-ref");
    for command in ["poll --hook", "session-heal", "reconnect"] {
        hook::run_hook(&alice.with_clock_offset_minutes(5), &format!("{command} --offline"), json!({})).success();
        wait_until("the hook's child processes exit", || alice.list_processes().is_empty());
        assert_eq!(test_env.get_hub_host().run_shell_script("git for-each-ref"), refs, "{command}");
    }
}

#[test]
fn a_message_that_is_rejected_in_transient_words_stays_queued_and_blocks_no_other() {
    let test_env = TestEnvironment::new();
    let [bob, alice] = test_env.create_agents(["bob", "alice"]);
    let hook = "read old new ref; ! git grep -q banned $new || { echo remove it and try again; exit 1; }";
    test_env.get_hub_host().write_script("hooks/pre-receive", hook);
    alice.run_expect_error("note --to bob --text banned", "queued");
    alice.run_expect_success("note --to bob --text good");
    assert_eq!(
        (bob.list_unread_bodies(), alice.run_json_single("outbox")["status"].clone()),
        (vec!["good".into()], json!("queued"))
    );
}

#[test]
fn a_fault_that_spares_empty_commits_or_every_other_push_refuses_nothing() {
    for hook in [
        "read old new ref; git diff --quiet $old $new || { echo file scanner is down; exit 1; }",
        "if rm ../toggle 2>/dev/null; then exit 0; fi; touch ../toggle; echo backend node failed; exit 1",
        "echo repository exceeds maximum allowed size; exit 1",
    ] {
        let test_env = TestEnvironment::new();
        let [bob, alice] = test_env.create_agents(["bob", "alice"]);
        (0..5)
            .for_each(|index| drop(alice.run_expect_success(&format!("note --to bob --text note-{index} --offline"))));
        test_env.get_hub_host().write_script("hooks/pre-receive", hook);
        alice.run("sync");
        test_env.get_hub_host().run_shell_script("rm hooks/pre-receive");
        alice.run_expect_success("sync");
        assert_eq!(bob.list_unread_bodies().len(), 5, "{hook}");
    }
}

#[test]
fn several_messages_whose_pushes_get_no_answer_block_no_other() {
    let test_env = TestEnvironment::new();
    let [bob, alice] = test_env.create_agents(["bob", "alice"]);
    for text in ["fatal-1", "fatal-2", "good"] {
        alice.run_expect_success(&format!("note --to bob --text {text} --offline"));
    }
    test_env
        .get_hub_host()
        .write_script("hooks/pre-receive", "read old new ref; ! git grep -q fatal- $new || kill -9 $PPID");
    alice.run("sync").code(3);
    assert_eq!(bob.list_unread_bodies(), ["good"]);
}
