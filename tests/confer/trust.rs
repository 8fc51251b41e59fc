//! Each input that the fold rejects, created with plain git. A `tN_` prefix is a threat number in `docs/trust.md`.

use crate::support::*;

fn create_fixture() -> (TestEnvironment, Agent, Agent, PlainGitWriter) {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let writer = test_env.create_writer();
    (test_env, alice, bob, writer)
}

fn list_trust_statuses(reader: &Agent) -> Vec<String> {
    let messages = reader.run_json("read").into_iter().filter(|object| object["event"] == "message");
    messages
        .map(|event| format!("{}: {}", event["body"].as_str().unwrap(), event["trust"]["status"].as_str().unwrap()))
        .collect()
}

#[test]
fn signatures_interoperate_with_git() {
    let (test_env, alice, bob, writer) = create_fixture();
    alice.run_expect_success("note --to bob --text ours");
    let public_key = std::fs::read_to_string(alice.get_key_path("alice").with_extension("pub")).unwrap();
    writer.write_file("../signers", format!("alice@confer.local {public_key}"));
    test_env
        .get_hub_host()
        .run_shell_unchecked("git -c gpg.ssh.allowedSignersFile=../signers verify-commit main")
        .success()
        .stderr(contains("Good \"git\" signature"));

    writer.publish_file(
        "threads/general/deep/er/any name.md",
        &format_message_file("1", "alice", "to: bob", "theirs"),
        Some(&alice.get_key_path("alice")),
    );
    assert_eq!(bob.list_unread_bodies(), ["ours", "theirs"]);
}

#[test]
fn t1_unsigned_message_is_mismatch_and_excluded_from_inbox() {
    let (_test_env, _alice, bob, writer) = create_fixture();
    writer.publish_file("threads/general/a.md", &format_message_file("1", "alice", "to: bob", "forged"), None);
    bob.run("inbox").success().stdout("").stderr(contains("FORGERY").and(contains("set aside 1 message")));
    bob.run("inbox").stderr(contains("FORGERY").not().and(contains("set aside").not()));
    bob.run("read").stdout(contains("‼ MISMATCH, claims to be \"alice\""));
    bob.run("verify 01K0").code(1);
    assert_eq!((bob.run_json_single("topics"), bob.run_json_single("status")["unread"].clone()), (json!([]), json!(0)));
}

#[test]
fn t2_message_signed_by_another_role_is_mismatch_even_in_commit_with_valid_message() {
    let (_test_env, alice, bob, writer) = create_fixture();
    writer.pull().write_file("threads/general/a.md", format_message_file("1", "bob", "to: alice", "own"));
    writer.write_file("threads/general/b.md", format_message_file("2", "alice", "to: alice", "borrowed"));
    writer.commit(Some(&bob.get_key_path("bob"))).push();
    assert_eq!(list_trust_statuses(&alice), ["own: first-sight", "borrowed: mismatch"]);
    assert_eq!(alice.list_unread_bodies(), ["own"]);
}

#[test]
fn t3_message_from_role_without_key_stays_unverified() {
    let (test_env, _alice, bob, writer) = create_fixture();
    writer.publish_file("threads/general/a.md", &format_message_file("1", "carol", "to: bob", "early"), None);
    writer.publish_file(
        "threads/general/b.md",
        &format_message_file("2", "alice@elsewhere", "to: bob", "relayed"),
        None,
    );
    test_env.join_hub("carol", "carol");
    assert_eq!(list_trust_statuses(&bob), ["early: unverified", "relayed: unverified"]);
    assert_eq!(extract_strings(&bob.run_json("read"), "/proximity"), ["unknown", "relay"]);
    assert!(bob.list_unread_bodies().is_empty());
}

#[test]
fn t4_card_key_change_is_ignored_and_stays_reported() {
    let (test_env, alice, bob, writer) = create_fixture();
    alice.run_expect_success("note --to bob --text before");
    writer.run_shell_script("ssh-keygen -q -t ed25519 -N '' -f ../evil");
    let (attacker_key, public_key) = (test_env.get_path("evil"), writer.read_file("../evil.pub"));
    for card in [
        format!("---\npubkey: {public_key}---\n"),
        "---\npubkey: null\n---\n".into(),
        format!("\u{feff}---\nx: &k {public_key}pubkey: *k\n---\n"),
    ] {
        writer.publish_file("roles/alice.md", &card, Some(&attacker_key));
    }
    writer.publish_file("threads/general/a.md", &format_message_file("1", "alice", "", "evil"), Some(&attacker_key));
    alice.run("note --to bob --text after").success().stderr(contains("KEY MISMATCH"));

    for reader in [&bob, &test_env.join_hub("new", "new")] {
        assert_eq!(list_trust_statuses(reader), ["before: first-sight", "evil: mismatch", "after: first-sight"]);
        assert_eq!(reader.list_alarm_kinds(), ["key-mismatch", "key-mismatch", "key-mismatch", "forged-message"]);
    }
    bob.run_expect_success("alarms --ack all");
    bob.run("status --check").success().stdout(contains("KEY MISMATCH"));
    bob.run("who").stdout(contains("KEY MISMATCH"));
    alice.run_expect_success("describe --desc mine");
    assert!(!writer.pull().read_file("roles/alice.md").contains(public_key.split(' ').nth(1).unwrap()));
}

#[test]
fn t5_card_edit_by_another_signer_is_ignored() {
    let (test_env, alice, bob, writer) = create_fixture();
    let card = writer.read_file("roles/alice.md");
    writer.publish_file(
        "roles/alice.md",
        &card.replace("display: alice", "display: Boss\nstatus: retired"),
        Some(&bob.get_key_path("bob")),
    );
    alice.run_expect_success("describe --desc real");
    let member = &bob.run_json_single("who")[0];
    assert_eq!([&member["display"], &member["status"], &member["desc"]], ["alice", "active", "real"]);

    writer.pull().run_shell_script("git rm -q roles/alice.md");
    writer.commit(None).push();
    writer.publish_file("roles/carol.md", &card, None);
    assert_eq!(extract_strings(bob.run_json_single("who").as_array().unwrap(), "/role"), ["alice", "bob"]);
    assert_eq!(test_env.join_hub("carol", "carol").run_json_single("whoami")["role"], "carol");
    alice.run_expect_success("reconnect");
    assert!(writer.pull().read_file("roles/alice.md").contains("desc: real"));
}

#[test]
fn t6_message_edit_is_ignored_even_from_its_author() {
    let (test_env, alice, bob, writer) = create_fixture();
    let id = alice.run_expect_success("note --to bob --text original");
    let path = writer.find_message_path(&id);
    writer.publish_file(
        &path,
        &writer.read_file(&path).replace("original", "edited"),
        Some(&alice.get_key_path("alice")),
    );
    writer.publish_file(&path, &format_message_file("1", "bob", "", "borrowed path"), Some(&bob.get_key_path("bob")));
    for reader in [&bob, &test_env.join_hub("new", "new")] {
        assert_eq!(list_trust_statuses(reader), ["original: first-sight"]);
        assert_eq!(reader.list_alarm_kinds(), ["edited-message", "edited-message"]);
        reader.run("verify").code(1);
    }
}

#[test]
fn t7_deleted_message_is_retained() {
    let (test_env, alice, bob, writer) = create_fixture();
    alice.run_expect_success("note --to bob --text kept");
    writer.pull().run_shell_script("git rm -q -r threads");
    writer.commit(None).push();
    assert_eq!(
        (bob.list_unread_bodies(), bob.list_alarm_kinds()),
        (vec!["kept".into()], vec!["deleted-message".into()])
    );
    assert_eq!(list_trust_statuses(&test_env.join_hub("new", "new")), ["kept: first-sight"]);
}

#[test]
fn t8_duplicate_id_resolves_to_first_signed_file() {
    let (_test_env, alice, bob, writer) = create_fixture();
    writer.publish_file("threads/general/a.md", &format_message_file("1", "alice", "to: bob", "squatter"), None);
    bob.run_expect_success("show 01K0");
    writer.publish_file(
        "threads/general/b.md",
        &format_message_file("1", "alice", "to: bob", "real"),
        Some(&alice.get_key_path("alice")),
    );
    writer.publish_file(
        "threads/general/c.md",
        &format_message_file("1", "bob", "to: bob", "duplicate"),
        Some(&bob.get_key_path("bob")),
    );
    assert_eq!(
        (list_trust_statuses(&bob), bob.list_unread_bodies()),
        (vec!["real: first-sight".into()], vec!["real".into()])
    );
    assert_eq!(bob.list_alarm_kinds(), ["forged-message", "duplicate-id"]);
}

#[test]
fn t9_malformed_files_are_reported_once_and_skipped() {
    let (_test_env, alice, bob, writer) = create_fixture();
    let valid_message = format_message_file("1", "alice", "to: bob", "good");
    writer.write_file("threads/a/binary.md", [0xff, 0, 1]);
    writer.write_file("threads/a/huge.md", format!("{valid_message}{}", "x".repeat(1 << 20)));
    writer.write_file("threads/a/no-fence.md", "hello");
    writer.write_file("threads/a/wrong-type.md", valid_message.replace("to: bob", "to: {a: b}"));
    writer.write_file("threads/a/long-word.md", valid_message.replace("to: bob", &format!("to: {}", "b".repeat(300))));
    writer.write_file("threads/a/note.txt", &valid_message);
    writer.write_file(&format!("threads/{}deep.md", "d/".repeat(20)), &valid_message);
    writer.write_file("roles/Not A Name.md", "---\n---\n");
    writer.write_file("threads/z/good.md", &valid_message);
    writer.run_shell_script("ln -s /dev/zero threads/a/link.md");
    writer.commit(Some(&alice.get_key_path("alice"))).push();

    bob.run("read").success().stderr(contains("was passed over").count(9));
    bob.run("read").success().stderr("");
    alice.run_expect_success("note --to bob --text after");
    assert_eq!(bob.list_unread_bodies(), ["good", "after"]);
    bob.run("status --check").success();
}

/// Replaces `threads` in the hub's root tree with the entry (mode, type and id) that `entry_script` prints.
fn replace_threads_entry(writer: &PlainGitWriter, entry_script: &str) {
    writer.pull().run_shell_script(&format!(
        "entry=$({entry_script})
        root=$( (git ls-tree HEAD | grep -v threads; printf '%s\\tthreads\\n' \"$entry\") | git mktree)
        git push -q origin $(git commit-tree -p HEAD -m junk $root):main"
    ));
}

#[test]
fn t10_malformed_tree_blocks_no_send_or_later_commit() {
    let (_test_env, alice, bob, writer) = create_fixture();
    let tree_bomb_script = "id=$(git hash-object -w README.md); kind='100644 blob'
        for level in 1 2 3 4 5 6 7 8 9; do
            id=$(for n in 0 1 2 3 4 5 6 7 8 9; do printf '%s %s\\t%s.md\\n' \"$kind\" $id $n; done | git mktree); kind='040000 tree'
        done; echo $kind $id";
    replace_threads_entry(&writer, "echo 100644 blob $(git hash-object -w README.md)");
    alice.run_expect_success("note --to bob --text 'past a file'");
    replace_threads_entry(&writer, &format!("echo 160000 commit {}", "1".repeat(40)));
    alice.run_expect_success("note --to bob --text 'past a submodule'");
    replace_threads_entry(&writer, tree_bomb_script);
    alice.run_expect_success("note --to bob --text 'past a bomb'");
    assert_eq!(bob.list_unread_bodies(), ["past a file", "past a submodule", "past a bomb"]);
    assert_eq!(bob.list_alarm_kinds(), ["deleted-message", "malformed-file"]);
}

#[test]
fn t11_valid_commit_never_authenticates_injected_files() {
    let (test_env, alice, bob, writer) = create_fixture();
    let key = alice.get_key_path("alice");
    writer.publish_file("threads/general/planted.md", &format_message_file("1", "alice", "to: bob", "planted"), None);
    writer.run_shell_script("chmod +x threads/general/planted.md");
    writer.commit(Some(&key)).push();

    // A tree with its entries out of order, which any later commit would sort.
    writer.write_file("../second.md", format_message_file("2", "alice", "to: bob", "hidden"));
    let blob = hex::decode(writer.run_shell_script("git hash-object -w ../second.md")).unwrap();
    writer.write_file("../unsorted", [b"100644 z.md\0", &blob[..], b"100644 a.md\0", &blob[..]].concat());
    let tree = writer.run_shell_script("git hash-object -w -t tree --literally ../unsorted");
    writer.run_shell_script(&format!(
        "root=$( (git ls-tree HEAD | grep -v threads; printf '040000 tree {tree}\\tthreads\\n') | git mktree)
        git push -q origin $(git commit-tree -p HEAD -m junk $root):main"
    ));
    alice.run_expect_success("note --to bob --text real");
    assert_eq!(list_trust_statuses(&bob), ["planted: mismatch", "real: first-sight"]);
    assert_eq!(list_trust_statuses(&test_env.join_hub("new", "new")), list_trust_statuses(&bob));
}

#[test]
fn t12_history_from_another_hub_is_never_authenticated() {
    let (_test_env, alice, bob, writer) = create_fixture();
    let other_env = TestEnvironment::new();
    let alice_on_other_hub = Agent { dir: other_env.create_workspace("m", "desk").dir, ..alice.clone() };
    alice_on_other_hub.run_expect_success(&format!("init {} --role alice", other_env.hub_address));
    other_env.join_hub("carol", "carol");
    alice_on_other_hub.run_expect_success("note --to all --text 'said elsewhere'");
    writer.run_shell_script(&format!(
        "git pull -q --no-rebase --allow-unrelated-histories -X ours {} main",
        other_env.hub_address
    ));
    writer.push();

    assert_eq!(list_trust_statuses(&bob), ["said elsewhere: mismatch"]);
    assert_eq!(extract_strings(bob.run_json_single("who").as_array().unwrap(), "/role"), ["alice", "bob"]);
    alice.run_expect_success("note --to bob --text here");
    assert_eq!(bob.list_unread_bodies(), ["here"]);
}

#[test]
fn t13_merge_commit_yields_no_events_and_both_parents_are_folded() {
    let (_test_env, alice, bob, writer) = create_fixture();
    let request = alice.run_expect_success("request --to bob --text work");
    let key = bob.get_key_path("bob");
    writer.pull().run_shell_script("git checkout -q -b side");
    writer.write_file(
        "threads/general/side.md",
        format_message_file("1", "bob", &format!("type: done\nto: alice\nof: {request}"), "side"),
    );
    writer.commit(Some(&key));
    alice.run_expect_success("note --to all --text main");
    writer.run_shell_script("git checkout -q main && git pull -q && git merge -q --no-ff --no-commit side");
    writer.write_file("threads/general/evil.md", format_message_file("2", "bob", "to: alice", "in the merge"));
    writer.commit(Some(&key)).push();

    assert_eq!(extract_strings(&alice.run_json("read"), "/body"), ["work", "main", "side"]);
    assert_eq!(
        (alice.list_unread_bodies(), alice.run_json_single("requests")["status"].clone()),
        (vec!["side".into()], json!("DONE"))
    );
    assert_eq!(alice.list_alarm_kinds(), ["malformed-file"]);
}

#[test]
fn commit_that_git_parses_as_root_is_treated_as_root() {
    let (_test_env, alice, bob, writer) = create_fixture();
    writer.run_shell_script(&format!(
        "odd=$(printf 'tree %s\\nparent {}' $(git mktree </dev/null) | git hash-object -w -t commit --literally --stdin)
        git push -q origin $(git commit-tree -p HEAD -p $odd -m merge HEAD^{{tree}}):main",
        "1".repeat(40)
    ));
    alice.run_expect_success("note --to bob --text after");
    assert_eq!(bob.list_unread_bodies(), ["after"]);
}

#[test]
fn t14_rewritten_history_is_rejected_until_accepted_tip_returns() {
    let (test_env, alice, bob, writer) = create_fixture();
    alice.run_expect_success("note --to bob --text kept");
    bob.run_expect_success("sync");
    let accepted_tip = test_env.get_hub_tip();
    for rewrite in ["git reset -q --hard HEAD~", "git commit -q --allow-empty -m other"] {
        if rewrite.contains("reset") {
            writer.pull();
        }
        writer.run_shell_script(rewrite);
        writer.force_push();
        bob.run("read").success().stdout(contains("kept")).stderr(contains("‼").and(contains("rewritten")));
        bob.run("verify").code(1);
    }
    let rewritten_tip = test_env.get_hub_tip();
    bob.run_expect_error("note --to alice --text held", "queued");
    bob.run_expect_error("describe --desc x", "rewritten-history");
    assert_eq!(
        (test_env.get_hub_tip(), bob.run_json_single("status")["alarms"][0]["kind"].clone()),
        (rewritten_tip, json!("rewritten-history"))
    );

    writer.run_shell_script(&format!("git reset -q --hard {accepted_tip}"));
    writer.force_push();
    bob.run_expect_success("sync");
    assert_eq!(alice.list_unread_bodies(), ["held"]);
}

#[test]
fn t15_object_with_mismatched_hash_is_rejected() {
    let (test_env, alice, bob, writer) = create_fixture();
    writer.publish_file(
        "threads/general/a.md",
        &format_message_file("1", "alice", "to: bob", "real"),
        Some(&alice.get_key_path("alice")),
    );
    writer.write_file("../fake.md", format_message_file("1", "alice", "to: bob", "fake"));
    test_env.get_hub_host().run_shell_script(
        "loose() { echo objects/$(echo $1 | cut -c1-2)/$(echo $1 | cut -c3-); }
        real=$(git rev-parse main:threads/general/a.md); fake=$(git hash-object -w ../fake.md)
        mv -f $(loose $fake) $(loose $real)",
    );
    bob.run("read --full").stdout(contains("fake").not()).stderr(contains("confer: "));
}
