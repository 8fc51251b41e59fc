//! Files with editor variations (BOM, CRLF, whitespace), and text that YAML would parse as another type.

use crate::support::*;

#[path = "../../fuzz/properties.rs"]
mod properties;

fn build_editor_variants(canonical: &str) -> [String; 6] {
    [
        canonical.into(),
        format!("\u{feff}{}", canonical.replace('\n', "\r\n")),
        format!("\n{canonical}"),
        format!("\u{feff} \r\n{canonical}"),
        canonical.trim_end().into(),
        canonical.replace("---\n", "--- \t\n"),
    ]
}

#[test]
fn message_variants_parse_like_the_canonical_form() {
    let test_env = TestEnvironment::new();
    let [alice, reader] = test_env.create_agents(["alice", "007"]);
    let canonical = "---\nid: ID\nfrom: alice\ntype: request\nts: 2026-07-10T08:15:00Z\nto: ['007']\nsummary: '1.50'\n---\n\nOne\n\nTwo\n";
    let substitutions = [
        ("['007']", "007"),
        ("['007']", "[007]"),
        ("['007']", "\n- 007"),
        ("alice", "ALICE"),
        ("request", "Request"),
        ("'1.50'", "1.50"),
        ("08:15:00Z", "10:15:00+02:00"),
    ];
    let variants =
        build_editor_variants(canonical).into_iter().chain(substitutions.map(|(from, to)| canonical.replace(from, to)));
    let writer = test_env.create_writer();
    let count = variants
        .zip(10..)
        .map(|(text, index)| {
            writer.write_file(&format!("threads/x/{index}.md"), text.replace("ID", &index.to_string()))
        })
        .count();
    writer.commit(Some(&alice.get_key_path("alice"))).push();
    let messages = reader.run_json("inbox").into_iter().filter(|object| object["event"] == "message");
    let actual: Vec<_> = messages
        .map(|object| {
            json!([object["from"], object["status"], object["ts"], object["to"], object["summary"], object["body"]])
        })
        .collect();
    assert_eq!(actual, vec![json!(["alice", "OPEN", "2026-07-10T08:15:00Z", ["007"], "1.50", "One\n\nTwo"]); count]);
}

#[test]
fn card_group_and_body_file_variants_parse_like_the_canonical_form() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let writer = test_env.create_writer();
    let card =
        writer.read_file("roles/alice.md").replace("display: alice", "display: NUMBER\nStatus: Dormant\naliases: 1e3");
    let group = "---\nmembers: Bob, alice\n---\n";
    for (index, ((card, group), body)) in build_editor_variants(&card)
        .iter()
        .zip(build_editor_variants(group))
        .zip(build_editor_variants("One\n  Two\n"))
        .enumerate()
    {
        writer.pull().write_file(&format!("groups/g{index}.md"), group);
        writer.write_file("roles/alice.md", card.replace("NUMBER", &format!("0{index}")));
        writer.commit(Some(&alice.get_key_path("alice"))).push();
        let member = &bob.run_json_single("who")[0];
        assert_eq!(
            json!([member["display"], member["status"], member["aliases"]]),
            json!([format!("0{index}"), "dormant", ["1e3"]])
        );
        alice.write_file("body", body);
        alice.run_expect_success(&format!("note --to g{index} --body-file body"));
    }
    // Blank lines at the start of a body are part of it.
    let bodies: Vec<_> = bob.list_unread_bodies().iter().map(|body| body.trim_start().to_owned()).collect();
    assert_eq!((bodies, bob.list_alarm_kinds()), (vec!["One\n  Two".to_owned(); 6], vec![]));
}

#[test]
fn ambiguous_or_non_utf8_file_is_reported_with_its_cause() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let (writer, canonical) = (test_env.create_writer(), format_message_file("1", "alice", "to: bob", "café"));
    let utf16: Vec<u8> = format!("\u{feff}{canonical}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files = [
        ("latin1", canonical.chars().map(|character| character as u8).collect(), "not UTF-8"),
        ("utf16", utf16.clone(), "not UTF-8"),
        ("twice", canonical.replace("to: bob", "to: bob\nTo: alice").into_bytes(), "duplicate field `to`"),
        ("colon", canonical.replace("to: bob", "summary: a: b").into_bytes(), "line 6"),
    ];
    files.iter().for_each(|(name, bytes, _)| writer.write_file(&format!("threads/x/{name}.md"), bytes));
    writer.commit(Some(&alice.get_key_path("alice"))).push();
    let alarms = bob.run_expect_success("alarms");
    for (name, _, cause) in files {
        assert!(
            alarms.lines().any(|line| line.contains(&format!("{name}.md")) && line.contains(cause)),
            "{name}: {alarms}"
        );
    }
    alice.write_file("notes.txt", utf16);
    alice.run("note --to bob --body-file notes.txt").code(3).stderr(contains("notes.txt").and(contains("not UTF-8")));
}

#[test]
fn yaml_sensitive_text_round_trips() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    for text in [
        "no",
        "007",
        "a: b",
        "~",
        "null",
        "1e3",
        "# x",
        "*a &a",
        "'\"",
        "---",
        "[x",
        "a\u{2028}b\u{85}c",
        "%YAML",
        "2026-07-10",
    ] {
        let body = format!("---\nid: {text}\n---\n\n  {text}");
        alice.build_command("note --to bob").args(["--summary", text, "--text", &body]).output().unwrap();
        alice.build_command("describe").arg(format!("--desc={text}")).output().unwrap();
        let received = bob.run_json_single("read --last 1");
        assert_eq!([&received["summary"], &received["body"]], [text, &body]);
        assert!(text.contains('\u{85}') || bob.run_json_single("who")[0]["desc"] == text, "{text}");
    }
}

#[test]
fn fuzz_seeds_satisfy_their_properties() {
    use properties::*;
    let targets = [
        ("message", check_message as fn(&[u8])),
        ("card", check_card),
        ("heartbeat", check_heartbeat),
        ("commit", check_commit),
        ("helper", check_remote_helper),
        ("hook_input", check_hook_input),
        ("renderer", check_renderer),
    ];
    for (name, property) in targets {
        let seeds = std::fs::read_dir(format!("{}/fuzz/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert!(seeds.map(|seed| property(&std::fs::read(seed.unwrap().path()).unwrap())).count() > 0);
    }
    assert!(git_confer::internal::Signer::from_commit(include_bytes!("../../fuzz/seeds/commit/signed")).is_some());
}

#[test]
fn summary_with_yaml_indicators_is_read_verbatim() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let (writer, summaries) = (test_env.create_writer(), ["Fix issue #42", "&mut self", "!bang"]);
    for (index, summary) in summaries.iter().enumerate() {
        let text = format_message_file(&index.to_string(), "alice", &format!("to: bob\nsummary: {summary}"), "body");
        writer.write_file(&format!("threads/general/{index}.md"), text);
    }
    writer.commit(Some(&alice.get_key_path("alice"))).push();
    assert_eq!(extract_strings(&bob.run_json("inbox"), "/summary"), summaries);
}

#[test]
fn routing_header_is_normalized_or_rejected_by_the_remote_helper() {
    let test_env = TestEnvironment::new();
    let [bob] = test_env.create_agents(["bob"]);
    let (alice, root) = (test_env.join_in_clone("alice"), bob.run_expect_success("note --to all --text root"));
    let push_message = |id_suffix: &str, headers: &str| {
        alice.run_shell_script("git fetch -q && git reset -q --hard origin/main");
        alice.write_file(
            &format!("threads/general/{id_suffix}.md"),
            format_message_file(id_suffix, "alice", headers, "body"),
        );
        alice.run_shell_unchecked("git add -A && git commit -qm message && git push -q")
    };
    push_message("1", &format!("to: alice; bob\nreply-to: {root}\npriority: urgent")).success();
    let received = bob.run_json_single("inbox");
    assert_eq!(json!([received["reply_to"], received["priority"]]), json!([root, "high"]));
    for (headers, cause) in
        [("to: bob & carol", "bob & carol"), ("to: bob\npriority: asap", "asap"), ("to: bob\nsumary: x", "summary")]
    {
        push_message("2", headers).code(1).stderr(contains(cause));
    }
}

#[test]
fn editing_a_card_preserves_the_value_of_an_unknown_key() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let writer = test_env.create_writer();
    let card = writer.read_file("roles/alice.md").replace("display: alice", "display: alice\nsdk: 1.10");
    writer.publish_file("roles/alice.md", &card, Some(&alice.get_key_path("alice")));
    alice.run_expect_success("describe --display Alice");
    assert!(writer.pull().read_file("roles/alice.md").contains("1.10"));
}
