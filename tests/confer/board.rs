//! Requests, claims and leases through the command line.

use std::process::Stdio;

use crate::support::http::ServerMode;
use crate::support::*;

fn set_up_agents() -> (TestEnvironment, [Agent; 3]) {
    let test_env = TestEnvironment::new();
    let agents = test_env.create_agents(["boss", "ann", "ben"]);
    (test_env, agents)
}

fn get_status_and_holder(reader: &Agent, id: &str) -> String {
    let request = reader.run_json_single(&format!("show {id}"));
    format!("{} {}", request["status"].as_str().unwrap(), request["holder"].as_str().unwrap_or("-"))
}

#[test]
fn request_supports_every_transition_and_repeats_are_no_ops() {
    let (test_env, [boss, ann, ben]) = set_up_agents();
    let id = boss.run_expect_success("request --to ann,ben --text work");
    for (agent, verb, expected) in [
        (&ann, "claim", "CLAIMED ann"),
        (&ann, "blocked", "BLOCKED ann"),
        (&ann, "claim", "CLAIMED ann"),
        (&boss, "release", "OPEN -"),
        (&boss, "blocked", "BLOCKED -"),
        (&ben, "append --type claim --of", "CLAIMED ben"),
        (&ben, "error", "ERROR -"),
        (&boss, "reopen", "OPEN -"),
        (&ann, "defer", "OPEN -"),
        (&ann, "done --as obsolete", "DONE -"),
        (&boss, "reopen", "OPEN -"),
        (&boss, "append --type supersede --supersedes", "SUPERSEDED -"),
    ] {
        agent.run_expect_success(&format!("{verb} {}", shorten_id(&id)));
        assert_eq!(get_status_and_holder(&boss, &id), expected, "{verb}");
        if !verb.contains("claim") {
            let tip = test_env.get_hub_tip();
            assert_eq!(agent.run_json_single(&format!("{verb} {id}"))["outcome"], "unchanged");
            assert_eq!(test_env.get_hub_tip(), tip);
        }
    }
    boss.run("inbox").stdout(contains("ERROR ").and(contains("Summary: claim").not()));
    assert_eq!(boss.run_json_single(&format!("show {id}"))["history"].as_array().unwrap().len(), 12);
}

#[test]
fn failed_claim_reports_a_specific_error_code() {
    let (_world, [boss, ann, ben]) = set_up_agents();
    let [claimed, closed] =
        ["held", "closed"].map(|text| boss.run_expect_success(&format!("request --to ann --text {text}")));
    ben.run_expect_error(&format!("claim {claimed}"), "needs-yes");
    ben.run_expect_success(&format!("claim {claimed} --yes"));
    ann.run_expect_success(&format!("done {closed}"));
    let note = boss.run_expect_success("note --to ann --text chat");
    for (args, code) in [
        (claimed.as_str(), "already-claimed"),
        (&closed, "closed"),
        (&note, "not-a-request"),
        ("ZZZZZZ", "unknown-id"),
        ("01", "ambiguous-id"),
        ("--next", "nothing-ready"),
        (&format!("{claimed} --offline"), "unreachable"),
        (&format!("{claimed} --lease 25h"), "bad-input"),
    ] {
        ann.run_expect_error(&format!("claim {args}"), code);
    }
    assert_eq!(ann.run_json_single("status")["pending"], 0, "claims are never queued");
}

#[test]
fn unsigned_or_unauthorized_events_are_ignored_and_listed_with_the_reason() {
    let (test_env, [boss, ann, ben]) = set_up_agents();
    let id = boss.run_expect_success("request --to ann,ben --text work");
    ann.run_expect_success(&format!("claim {id}"));
    assert_eq!(ben.run_expect_error(&format!("done {id}"), "already-claimed")["holder"], "ann");
    ben.run_expect_error(&format!("append --type release --of {id}"), "not-permitted");
    ben.run_expect_error(&format!("note --supersedes {id} --text mine"), "not-permitted");

    let (writer, key) = (test_env.create_writer(), ben.get_key_path("ben"));
    writer.publish_file(
        "threads/x/a.md",
        &format_message_file("1", "ann", &format!("type: done\nof: {id}"), "unsigned"),
        None,
    );
    let backdated = format!("type: claim\nts: 2001-01-01T00:00:00Z\nof: {id}");
    writer.publish_file("threads/x/b.md", &format_message_file("0", "ben", &backdated, "backdated"), Some(&key));
    assert_eq!(get_status_and_holder(&boss, &id), "CLAIMED ann");
    for command in ["show", "thread"] {
        let reasons =
            contains("[ignored: its sender did not sign it]").and(contains("[ignored: it is already claimed by ann]"));
        boss.run(&format!("{command} {id}")).stdout(reasons.and(contains("is CLAIMED by ann")));
    }
}

#[test]
fn offline_done_is_one_commit_and_a_deferred_rejection_reaches_the_inbox() {
    let (test_env, [boss, ann, ben]) = set_up_agents();
    let [accepted, rejected] =
        ["kept", "lost"].map(|text| boss.run_expect_success(&format!("request --to ann,ben --text {text}")));
    ann.run_expect_success("sync");
    ann.run_expect_error(&format!("reopen {accepted} --offline"), "not-permitted");
    for id in [&accepted, &rejected] {
        ann.run_expect_success(&format!("done {id} --text result --offline"));
    }
    ben.run_expect_success(&format!("claim {rejected}"));
    let before = test_env.get_hub_tip();
    let rejection = &ann.run_json("inbox")[0];
    assert_eq!([&rejection["event"], &rejection["code"], &rejection["body"]], ["refused", "already-claimed", "result"]);
    assert_eq!(test_env.get_hub_host().run_shell_script(&format!("git rev-list --count {before}..main")), "1");
    assert_eq!(
        [get_status_and_holder(&boss, &accepted), get_status_and_holder(&boss, &rejected)],
        ["DONE -", "CLAIMED ben"]
    );
}

#[test]
fn claim_next_orders_ready_requests_by_priority_then_log_order() {
    let (_world, [boss, ann, _ben]) = set_up_agents();
    boss.run_expect_success("group crew --add ann");
    let send_request = |args: &str| boss.run_expect_success(&format!("request --text x {args}"));
    send_request("--to ben --priority high");
    send_request("--to ann --priority high --defer");
    let low = send_request("--to ann --priority low");
    let first = send_request("--to crew");
    let second = send_request("--to all");
    let waiting = send_request(&format!("--to ann --priority high --after {}", shorten_id(&first)));
    ann.run_expect_error(&format!("claim {waiting}"), "needs-yes");

    assert_eq!(
        [ann.run_expect_success("claim --next"), ann.run_expect_success("claim --next")],
        [first.clone(), second]
    );
    ann.run_expect_success(&format!("done {first}"));
    assert_eq!([ann.run_expect_success("claim --next"), ann.run_expect_success("claim --next")], [waiting, low]);
    ann.run_expect_error("claim --next --wait --timeout 0.1", "nothing-ready");
}

#[test]
fn claim_next_with_wait_claims_a_new_request() {
    let (http_env, _server) = TestEnvironment::with_http_hub();
    for test_env in [TestEnvironment::new(), http_env] {
        let [boss, ann] = test_env.create_agents(["boss", "ann"]);
        let waiter = ann.build_command("claim --next --wait --timeout 60").stdout(Stdio::piped()).spawn().unwrap();
        wait_until("the waiter publishes a heartbeat", || boss.run_json_single("who")[0]["liveness"] == "up");
        let id = boss.run_expect_success("request --to ann --text work");
        assert_eq!(String::from_utf8(waiter.wait_with_output().unwrap().stdout).unwrap().trim(), id);
    }
}

#[test]
fn failed_dependency_marks_a_request_stuck_and_notifies_its_requester() {
    let (_world, [boss, ann, ben]) = set_up_agents();
    let first = boss.run_expect_success("request --to ann --text first");
    let second = ben.run_expect_success(&format!("request --to ann --text second --after {first}"));
    ben.run_expect_error(
        &format!("request --to ann --text x --after {}", boss.run_expect_success("note --to ann --text chat")),
        "not-a-request",
    );
    ann.run_expect_success(&format!("done {first} --as wont-do --text no"));

    assert_eq!(ben.list_unread_bodies(), ["no"]);
    ben.run("inbox").stdout(contains(format!("stuck on {}", shorten_id(&first))));
    ann.run_expect_error("claim --next", "nothing-ready");
    boss.run_expect_success(&format!("reopen {first}"));
    ann.run_expect_success(&format!("done {first}"));
    assert_eq!(ann.run_expect_success("claim --next"), second);
}

#[test]
fn live_holder_keeps_its_claim_and_takeover_from_a_down_holder_is_recorded() {
    let (_world, [boss, ann, ben]) = set_up_agents();
    let id = boss.run_expect_success("request --to all --text work");
    ann.run_expect_success(&format!("claim {id} --lease 45m"));
    let claim = format!("claim {id}");
    ben.with_clock_offset_minutes(40).run_expect_error(&claim, "already-claimed");

    ann.with_clock_offset_minutes(100).run_expect_success("note --to boss --text 'still building'");
    boss.with_clock_offset_minutes(100).run_expect_success("sync");
    for minutes in [100, 120] {
        ben.with_clock_offset_minutes(minutes).run_expect_error(&claim, "already-claimed");
    }
    let expired = boss.with_clock_offset_minutes(146).run_json_single("requests --ready");
    assert_eq!([&expired["status"], &expired["holder_liveness"]], ["CLAIMED", "down"]);
    assert_eq!(ben.with_clock_offset_minutes(146).run_expect_success("claim --next"), id);

    let [boss, ann] = [boss, ann].map(|agent| agent.with_clock_offset_minutes(147));
    assert_eq!(boss.run_json_single("requests")["claimants"], json!(["ben", "ann"]));
    for recipient in [&boss, &ann] {
        assert!(
            recipient
                .run_json("inbox")
                .iter()
                .any(|message| message["from"] == "ben" && message["replaces"].is_string())
        );
        assert!(recipient.list_alarm_kinds().is_empty());
    }
    ann.run_expect_error(&format!("done {id}"), "already-claimed");
}

#[test]
fn t16_future_dated_takeover_or_takeover_from_a_live_holder_raises_an_alarm() {
    for (offset_minutes, detail) in [(600, "dated in the future"), (2, "was not down")] {
        let (test_env, [boss, ann, ben]) = set_up_agents();
        let id = boss.run_expect_success("request --to all --text work");
        let claim = ann.run_json_single(&format!("claim {id} --lease 1s"))["message_id"].clone();
        let timestamp = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(offset_minutes);
        let takeover = format_message_file(
            "1",
            "ben",
            &format!("type: claim\nts: {timestamp}\nof: {id}\nreplaces: {claim}"),
            "mine",
        );
        test_env.create_writer().publish_file("threads/x/a.md", &takeover, Some(&ben.get_key_path("ben")));
        boss.run("requests").stdout(contains("boss → ben")).stderr(contains("SUSPECT TAKEOVER").and(contains(detail)));
        assert!(ann.list_unread_bodies().contains(&"mine".into()));
    }
}

#[test]
fn in_doubt_claim_is_resolved_before_the_next_claim() {
    for mode in [ServerMode::DropResponse, ServerMode::DropPush] {
        let (test_env, server) = TestEnvironment::with_http_hub();
        let [boss, ann] = test_env.create_agents(["boss", "ann"]);
        let [first, second] =
            ["1", "2"].map(|text| boss.run_expect_success(&format!("request --to ann --text {text}")));
        server.set_mode(mode);
        assert_eq!(ann.run_expect_error("claim --next", "outcome-unknown")["id"], first);
        ann.run_expect_error(&format!("claim {second}"), "unreachable");

        server.set_mode(ServerMode::Up);
        ann.run_expect_success("sync");
        assert_eq!(
            get_status_and_holder(&boss, &first),
            if mode == ServerMode::DropResponse { "CLAIMED ann" } else { "OPEN -" }
        );
        assert_eq!(ann.run_expect_success("claim --next"), first, "{mode:?}");
        assert_eq!(
            [get_status_and_holder(&boss, &first), get_status_and_holder(&boss, &second)],
            ["CLAIMED ann", "OPEN -"]
        );
        assert_eq!(ann.run_expect_success("claim --next"), second);
    }
}

#[test]
fn claimed_request_is_listed_until_it_is_released() {
    let (_world, [boss, ann, ben]) = set_up_agents();
    let id = boss.run_expect_success("request --to ann,ben --text work");
    ann.run_expect_success(&format!("claim {id}"));
    ben.run("inbox").stdout(contains("is CLAIMED by ann"));
    assert!(ann.list_unread_bodies().is_empty());
    for command in ["inbox", "status"] {
        ann.run(command).stdout(contains(format!("Unfinished work for ann:\nCLAIMED  {}", shorten_id(&id))));
    }
    assert_eq!(ann.run_json_single("status")["claimed"][0]["id"], id);
    assert_eq!(ann.run_json_single("leave --release")["released"], json!([id]));
    assert_eq!(get_status_and_holder(&boss, &id), "OPEN -");
}

#[test]
fn requests_applies_filters_and_sorts_text_rows_by_category() {
    let (_world, [boss, ann, ben]) = set_up_agents();
    let send_request =
        |name: &str, args: &str| boss.run_expect_success(&format!("request --to ann --text {name} {args}"));
    let ids = [
        send_request("done", ""),
        send_request("backlog", "--defer"),
        send_request("claimed", "--project app"),
        send_request("blocked", ""),
    ];
    send_request("waiting", &format!("--after {}", ids[2]));
    send_request("ready", "--priority high");
    ann.run_expect_success(&format!("done {} --project app", ids[0]));
    ann.run_expect_success(&format!("claim {}", ids[2]));
    boss.run_expect_success(&format!("blocked {}", ids[3]));

    for (agent, filter, expected) in [
        (&ann, "--open", &["claimed", "waiting", "ready"][..]),
        (&ann, "--ready --blocked", &["blocked", "ready"]),
        (&ann, "--claimed", &["claimed"]),
        (&ann, "--backlog --mine", &["backlog"]),
        (&ann, "--project app", &["done", "claimed"]),
        (&ben, "--mine", &[]),
        (&ben, "--claimed", &[]),
    ] {
        assert_eq!(extract_strings(&agent.run_json(&format!("requests {filter}")), "/body"), expected, "{filter}");
    }
    let board = boss.with_clock_offset_minutes(2).run_expect_success("requests");
    let without_ids: Vec<_> = board.lines().take(6).map(|row| format!("{}{}", &row[..9], &row[17..])).collect();
    let expected = [
        "BLOCKED  2m  boss → ann                blocked".to_owned(),
        "OPEN     2m  boss → ann  high          ready".into(),
        "CLAIMED  2m  boss → ann  57m left      claimed".into(),
        format!("OPEN     2m  boss → ann  after {}  waiting", shorten_id(&ids[2])),
        "OPEN     2m  boss → ann  backlog       backlog".into(),
        "DONE     2m  boss → ann                done".into(),
    ];
    assert_eq!(without_ids, expected);

    (0..30).for_each(|_| drop(boss.run_expect_success("request --to ann --text more --offline")));
    let board = boss.run_expect_success("requests");
    assert_eq!(
        board.lines().nth(25),
        Some("1 blocked, 31 ready, 1 claimed, 1 waiting, 1 backlog, 1 closed; 11 not shown (--all)")
    );
    assert_eq!(boss.run_expect_success("requests --all").lines().count(), 37);
}

#[test]
fn transition_repeated_after_a_reopen_is_not_deduplicated() {
    let (test_env, [boss, ann, _ben]) = set_up_agents();
    let id = boss.run_expect_success("request --to ann --text work");
    let (done, reopen) = (format!("done {id}"), format!("reopen {id}"));
    ann.run_expect_success("sync");
    test_env.run_without_hub(|| ann.run_expect_error(&done, "queued"));
    ann.run_expect_success("sync");
    boss.run_expect_success(&reopen);
    ann.run_expect_success(&done);
    assert_eq!(get_status_and_holder(&boss, &id), "DONE -");
    ann.run_expect_error(&format!("{done} --text 'a correction'"), "closed");
    boss.run_expect_success(&reopen);
    test_env.run_without_hub(|| ann.run_expect_error(&done, "closed"));
}

#[test]
fn claim_reported_as_unpublished_cannot_be_applied_by_a_delayed_push() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [boss, ann] = test_env.create_agents(["boss", "ann"]);
    let id = boss.run_expect_success("request --to ann --text work");
    server.set_mode(ServerMode::DropPush);
    ann.run_expect_error("claim --next", "outcome-unknown");
    server.set_mode(ServerMode::Up);
    assert_eq!(ann.run_json("inbox")[0]["event"], "refused");
    server.deliver_dropped_push(&test_env);
    assert_eq!(get_status_and_holder(&boss, &id), "OPEN -");
}

#[test]
fn done_with_an_incomplete_dependency_warns_with_or_without_the_outbox() {
    let (_world, [boss, ann, _ben]) = set_up_agents();
    let first = boss.run_expect_success("request --to ann --text first");
    for flag in ["", "--no-queue"] {
        let later = boss.run_expect_success(&format!("request --to ann --text later --after {first}"));
        ann.run(&format!("done {later} {flag}")).success().stderr(contains("which is not completed"));
    }
}

#[test]
fn report_to_a_third_role_also_notifies_and_wakes_the_requester() {
    let (_world, [boss, ann, ben]) = set_up_agents();
    for verb in ["done", "error", "blocked"] {
        let id = boss.run_expect_success("request --to ann --text work");
        ann.run_expect_success(&format!("claim {id}"));
        boss.run_expect_success("inbox");
        ann.run_expect_success(&format!("{verb} {id} --to ben --text report"));
        for reader in [&boss, &ben] {
            reader.run("wait --timeout 0").success();
            assert_eq!(reader.list_unread_bodies(), ["report"], "{verb}");
            reader.run_expect_success("inbox");
        }
    }
}

#[test]
fn claim_next_filters_by_project_and_topic() {
    let (_world, [boss, ann, _]) = set_up_agents();
    boss.run_expect_success("request --to all --project backend --topic api --text first");
    let [by_project, by_topic] = ["--project docs", "--topic docs"]
        .map(|flag| boss.run_expect_success(&format!("request --to all {flag} --text work")));
    assert_eq!(
        [ann.run_expect_success("claim --next --topic docs"), ann.run_expect_success("claim --next --project docs")],
        [by_topic, by_project]
    );
    ann.run("claim --next --project docs").code(3).stderr(contains("no request is ready"));
}

#[test]
fn flag_without_effect_is_rejected() {
    let (test_env, [boss, ann, _]) = set_up_agents();
    let id = boss.run_expect_success("request --to ann --text work");
    ann.run_expect_success(&format!("claim {id}"));
    let tip = test_env.get_hub_tip();
    for flag in ["--to ben", "--priority high"] {
        ann.run(&format!("release {id} {flag}")).failure().stderr(contains(flag.split(' ').next().unwrap()));
    }
    assert_eq!(test_env.get_hub_tip(), tip);
}
