//! Full-text search.

use crate::support::*;

fn search_summaries(agent: &Agent, args: &str) -> Vec<String> {
    extract_strings(&agent.run_json(&format!("search {args}")), "/summary").into_iter().map(Into::into).collect()
}

#[test]
fn hits_are_ranked_filtered_and_have_snippets() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let filler = "and so on ".repeat(30);
    alice
        .with_clock_offset_minutes(-3 * 24 * 60)
        .run_expect_success("note --to bob --summary 'Deploying' --text 'We deploy on Fridays'");
    assert_eq!(search_summaries(&alice, "deployed"), ["Deploying"]);
    bob.run_expect_success(&format!(
        "request --to alice --topic ops --summary Other --text '{filler} after the deploy, tidy up {filler}'"
    ));
    (0..3).for_each(|_| drop(bob.run_expect_success("note --to alice --text unrelated")));
    assert_eq!(search_summaries(&alice, "DEPLOY"), ["Deploying", "Other"]);
    let today = jiff::Timestamp::now().strftime("%F");
    for filter in [
        "--from bob",
        "--topic ops",
        "--type Request",
        "--since 1d",
        "tidy",
        &format!("--since 1h --until {today} --role alice"),
    ] {
        assert_eq!(search_summaries(&alice, &format!("deploy {filter}")), ["Other"], "{filter}");
    }
    assert_eq!(search_summaries(&alice, "deploy --until 2d"), ["Deploying"]);
    let snippet = alice.run_json_single("search tidy")["snippet"].as_str().unwrap().to_owned();
    assert!(snippet.starts_with('…') && snippet.contains("the deploy, tidy up") && snippet.len() < 200, "{snippet}");
    alice.run("search deploy --since 03/04/2026").code(2);
    assert_eq!(alice.list_unread_bodies().len(), 4);
}

#[test]
fn query_operators_are_literal_and_any_unicode_script_matches() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    for text in [
        "Café Straße naïve",
        "東京都のサーバーを再起動しました",
        "배포가 완료되었습니다",
        "Привет, ЁЖИК",
        "cats OR dogs",
        "use foo_bar::baz(\"x\")",
        "bar foo",
    ] {
        alice.write_file("body", text);
        alice.run_expect_success("note --to all --body-file body");
    }
    for (query, expected_prefix) in [
        ("cafe strasse NAIVE", "Café"),
        ("cafe\u{301}", "Café"),
        ("東京", "東京"),
        ("ｻｰﾊﾞｰ 起動", "東京"),
        ("완료", "배포"),
        ("ежик", "Привет"),
        ("OR", "cats"),
        ("'\"cats* NEAR(' dogs", ""),
        ("summary:cats", ""),
        ("foo OR dogs", ""),
        ("京東", ""),
        ("'foo_bar::baz(\"'", "use"),
        ("foo-bar", "use"),
    ] {
        let hits = search_summaries(&alice, query);
        assert!(
            hits.len() == usize::from(!expected_prefix.is_empty())
                && hits.iter().all(|hit| hit.starts_with(expected_prefix)),
            "{query}: {hits:?}"
        );
    }
    alice.run_expect_error("search '*'", "bad-input");
}

#[test]
fn search_index_is_rebuilt_after_history_rewrite_or_corruption() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    alice.run_expect_success("note --to all --text 'the old word'");
    assert_eq!(search_summaries(&alice, "word"), ["the old word"]);
    test_env.get_hub_host().run_shell_script("git update-ref refs/heads/main main~");
    alice.run_expect_success("recover --accept --yes");
    alice.run_expect_success("note --to all --text 'the new word'");
    assert_eq!(
        (search_summaries(&alice, "new"), search_summaries(&alice, "old").len()),
        (vec!["the new word".into()], 0)
    );
    alice.run_shell_script(&format!(
        "cd {} && rm catalog.db-* && echo junk >catalog.db",
        alice.get_state_directory().display()
    ));
    assert_eq!(search_summaries(&alice, "word"), ["the new word"]);
}
