//! Input that exceeds a limit is rejected on send and skipped on read, in bounded memory.

use crate::support::*;

const MIB: usize = 1 << 20;

#[test]
fn sender_and_reader_enforce_the_same_limits() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let writer = test_env.create_writer();
    alice.write_file("fits", "x".repeat(MIB) + "\n");
    alice.write_file("over", "x".repeat(MIB + 1));
    alice.run_expect_success(&format!("note --to bob --body-file fits --summary {}", "s".repeat(60_000)));
    alice.run_expect_error("note --to bob --body-file over", "too-large");
    alice.run_expect_error(&format!("note --to bob --summary {}", "s".repeat(66_000)), "too-large");
    let recipients: Vec<_> = (0..1025).map(|index| format!("r{index}")).collect();
    writer.pull();
    for (index, headers, body) in [
        (1, "to: bob".to_owned(), "x".repeat(MIB + 1)),
        (2, format!("to: bob\nsummary: {}", "s".repeat(66_000)), "x".into()),
        (3, format!("to: [bob, {}]", recipients.join(",")), "x".into()),
    ] {
        writer.write_file(
            &format!("threads/x/{index}.md"),
            format_message_file(&index.to_string(), "alice", &headers, &body),
        );
    }
    writer
        .write_file(&format!("threads/{}4.md", "deep/".repeat(17)), format_message_file("4", "alice", "to: bob", "x"));
    writer.commit(Some(&alice.get_key_path("alice"))).push();
    assert_eq!(bob.list_unread_bodies().iter().map(String::len).collect::<Vec<_>>(), [MIB]);
    assert_eq!(bob.list_alarm_kinds(), ["malformed-file"; 4]);
}

/// Commits the tree that `script` prints as the directory `threads/bomb`. Asserts that an existing reader and a new
/// one still receive messages, with peak memory below 200 MB.
fn assert_delivery_with_bomb(script: &str) {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    test_env.get_hub_host().run_shell_script(&format!(
        "bomb=$({script})
        threads=$(printf '040000 tree %s\\tbomb\\n' $bomb | git mktree)
        root=$({{ git ls-tree main | grep -v 'threads$'; printf '040000 tree %s\\tthreads\\n' $threads; }} | git mktree)
        git update-ref refs/heads/main $(git -c user.name=w -c user.email=w@example.test commit-tree -p main -m bomb $root)
        git repack -adq"
    ));
    alice.run_expect_success("note --to bob --text after");
    let new_reader = test_env
        .create_workspace("new", "new")
        .with_env("CONFER_HUB", &test_env.hub_address)
        .with_env("CONFER_ROLE", "bob");
    for reader in [bob.clone(), new_reader.with_env("CONFER_SIGNING_KEY", bob.get_key_path("bob").display())] {
        let start_time = std::time::Instant::now();
        let watcher = reader.start_watcher("");
        watcher.read_events_until("after");
        println!("{:?}, {:.0} MB", start_time.elapsed(), watcher.get_peak_megabytes());
        assert!(watcher.get_peak_megabytes() < 200.0);
        assert!((1..=60).contains(&reader.list_alarm_kinds().len()));
    }
}

const SINGLE_FILE_TREE_SCRIPT: &str =
    "git hash-object -w --stdin | xargs printf '100644 blob %s\\tx.md\\n' | git mktree";

#[test]
fn yaml_alias_bomb_is_skipped() {
    let levels: String =
        (1..40).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9))).collect();
    let bomb = format_message_file("1", "alice", &format!("a0: &a0 x\n{levels}to: *a39"), "x");
    assert_delivery_with_bomb(&format!("printf %s '{bomb}' | {SINGLE_FILE_TREE_SCRIPT}"));
}

#[test]
fn tree_bomb_is_skipped() {
    let widen = "tree=$(seq 10 | sed \"s/^/040000 tree $tree\\t/\" | git mktree)";
    assert_delivery_with_bomb(&format!(
        "tree=$(echo x | {SINGLE_FILE_TREE_SCRIPT}); for level in $(seq 12); do {widen}; done; echo $tree"
    ));
}

#[test]
#[ignore = "tier 2: long"]
fn tree_bomb_just_within_the_limits_raises_a_bounded_number_of_alarms() {
    let blob = format!("printf %s '{}' | git hash-object -w --stdin", format_message_file("1", "alice", "", "x"));
    assert_delivery_with_bomb(&format!(
        "blob=$({blob}); seq 99000 | sed \"s/.*/100644 blob $blob\\t&.md/\" | git mktree"
    ));
}

#[test]
#[ignore = "tier 2: long"]
fn blob_of_500_mb_is_skipped() {
    assert_delivery_with_bomb(&format!("head -c 500000000 /dev/zero | {SINGLE_FILE_TREE_SCRIPT}"));
}
