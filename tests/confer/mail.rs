//! Reading, unread mail, groups and cards.

use crate::support::*;

#[test]
fn reply_inherits_topic_and_recipients_even_from_own_message() {
    let test_env = TestEnvironment::new();
    let [alice, bob, _carol, _dave] = test_env.create_agents(["alice", "bob", "carol", "dave"]);
    let first = alice.run_expect_success("note --to bob,carol --cc dave --topic Parser --text first");
    for (agent, to) in [(&alice, ["bob", "carol"]), (&bob, ["alice", "carol"])] {
        let reply = agent.run_json_single(&format!(
            "show {}",
            agent.run_expect_success(&format!("note --reply-to {first} --text more"))
        ));
        assert_eq!((&reply["to"], &reply["cc"], &reply["topic"]), (&json!(to), &json!(["dave"]), &json!("parser")));
        assert!(reply["id"].as_str().unwrap() > first.as_str());
    }
    let request = alice.run_expect_success("request --to bob --topic build --text work");
    bob.run_expect_success(&format!("claim {request}"));
    bob.run_expect_success(&format!("done {request}"));
    let thread = alice.run_json(&format!("thread {request}"));
    assert_eq!(
        (extract_strings(&thread, "/topic"), extract_strings(&thread, "/to/0")),
        (vec!["build"; 3], vec!["bob", "alice", "alice"])
    );
}

#[test]
fn read_marks_are_per_message_and_read_only_commands_set_none() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let ids = ["1", "2", "3", "4", "5"].map(|text| alice.run_expect_success(&format!("note --to bob --text {text}")));
    for command in ["inbox --peek", "inbox --json", "read --full", "status"] {
        bob.run_expect_success(command);
    }
    bob.run_expect_success(&format!("show {}", ids[4]));
    bob.run_expect_success(&format!("ack {}", shorten_id(&ids[1]).to_lowercase()));
    bob.run_expect_success(&format!("note --reply-to {} --text seen", ids[2]));
    assert_eq!(bob.list_unread_bodies(), ["1", "4"]);
    bob.run_expect_success("inbox --limit 1");
    assert_eq!(bob.list_unread_bodies(), ["4"]);
    assert_eq!([bob.run_json_single("ack")["count"].clone(), bob.run_json_single("ack")["count"].clone()], [1, 0]);
}

#[test]
fn inbox_to_closed_pipe_leaves_messages_unread() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    alice.run_expect_success("note --to bob --text kept");
    bob.run_shell_script("mkfifo pipe && { (exec <pipe) & exec 3>pipe; wait; git-confer inbox >&3; }");
    assert_eq!(bob.list_unread_bodies(), ["kept"]);
}

#[test]
fn group_resolves_at_send_time_and_new_role_starts_at_its_join() {
    let test_env = TestEnvironment::new();
    let [alice, bob, carol] = test_env.create_agents(["alice", "bob", "carol"]);
    alice.run_expect_success("group team --add alice --add bob");
    alice.run_expect_success("note --to team --text early");
    alice.run_expect_success("note --to all --text news");
    alice.run_expect_success("group team --add carol --remove bob");
    alice.run_expect_success("note --to team --text late");
    assert_eq!(
        [alice.list_unread_bodies(), bob.list_unread_bodies(), carol.list_unread_bodies()],
        [vec![], vec!["early", "news"], vec!["news", "late"]]
    );

    alice.run_expect_success("request --to all --text waiting");
    let newcomer_inbox = test_env.join_hub("dave", "dave").run_json("inbox");
    assert_eq!(
        (extract_strings(&newcomer_inbox, "/event"), extract_strings(&newcomer_inbox, "/body")),
        (vec!["request"], vec!["waiting"])
    );
}

#[test]
fn only_creator_edits_group_and_groups_share_role_namespace() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    alice.run_expect_success("group team --add alice");
    bob.run_expect_error("group team --add bob", "not-permitted");
    bob.run_expect_error("group alice --add bob", "name-taken");
    alice.run_expect_error("group team --add bbo", "unknown-recipient");
    test_env
        .create_workspace("m", "m")
        .run_expect_error(&format!("join {} --role team", test_env.hub_address), "name-taken");
    test_env.create_writer().publish_file(
        "groups/team.md",
        "---\nmembers: [bob]\n---\n",
        Some(&bob.get_key_path("bob")),
    );
    assert_eq!(bob.run_json_single("group team")["members"], json!(["alice"]));
}

#[test]
fn id_resolves_from_any_unique_prefix_or_suffix() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let [first, _] = ["a", "b"].map(|text| alice.run_expect_success(&format!("note --to all --text {text}")));
    for fragment in [&first[..20], &first[18..], &first.to_lowercase()] {
        assert_eq!(alice.run_json_single(&format!("show {fragment}"))["body"], "a");
    }
    alice.run_expect_error("show 01", "ambiguous-id");
    alice.run_expect_error("show ZZZZZZZZ", "unknown-id");

    let writer = test_env.create_writer();
    writer.publish_file(
        "threads/x/same-tail.md",
        &format_message_file(shorten_id(&first), "nobody", "", "decoy"),
        None,
    );
    assert_eq!(alice.run_json_single(&format!("show {}", shorten_id(&first)))["body"], "a");
}

#[test]
fn read_and_topics_use_log_order() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    alice.run_expect_success("request --to bob --topic build --text 1");
    bob.with_clock_offset_minutes(-600).run_expect_success("note --to alice --text 2");
    bob.run_expect_success("note --to alice --topic build --text 3");
    assert_eq!(extract_strings(&alice.run_json("read"), "/body"), ["1", "2", "3"]);
    assert_eq!(extract_strings(&alice.run_json("read --last 2"), "/body"), ["2", "3"]);
    assert_eq!(extract_strings(&alice.run_json("read --topic build"), "/body"), ["1", "3"]);
    let build_topic = &alice.run_json_single("topics --open")[0];
    let actual =
        [&build_topic["topic"], &build_topic["messages"], &build_topic["participants"], &build_topic["open_requests"]];
    assert_eq!(actual, [&json!("build"), &json!(2), &json!(["alice", "bob"]), &json!(1)]);
    assert_eq!(alice.run_json_single("topics --closed")[0]["topic"], "general");
    assert_eq!(alice.run_json_single("topics --stale"), json!([]));
}

#[test]
fn role_resolves_by_alias_and_can_retire() {
    let test_env = TestEnvironment::new();
    let [alice, eve] = test_env.create_agents(["alice", "eve"]);
    eve.run_expect_success("describe --add-alias helper");
    assert_eq!(alice.run_json_single("whois the helper")["role"], "eve");
    assert_eq!(eve.run_json_single("retire --permanent")["status"], "retired");
    alice.run("note --to eve --text bye").success().stderr(contains("eve has retired"));
}

#[test]
fn paged_day_directory_overflows_at_256_files() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let first = alice.run_expect_success("note --to all --text first");
    let writer = test_env.create_writer();
    let day_directory = writer.find_message_path(&first).rsplit_once('/').unwrap().0.to_owned();
    (1..256).for_each(|index| {
        writer.write_file(
            &format!("{day_directory}/{index}.md"),
            format_message_file(&index.to_string(), "alice", "", "filler"),
        )
    });
    writer.commit(Some(&alice.get_key_path("alice"))).push();

    let sent_at: jiff::Timestamp =
        alice.run_json_single(&format!("show {first}"))["ts"].as_str().unwrap().parse().unwrap();
    let noon = sent_at.as_second() / 86_400 * 86_400 + 43_200;
    let same_day = alice.with_env("CONFER_CLOCK_OFFSET", noon - jiff::Timestamp::now().as_second());
    assert!(
        writer
            .find_message_path(&same_day.run_expect_success("note --to all --text next"))
            .starts_with(&format!("{day_directory}-2/"))
    );
    assert_eq!(alice.run_json_single("verify")["signed"], 257);
}
