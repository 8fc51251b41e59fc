//! Transport-independent scenarios. `tier2` also runs them over sshd.

use std::collections::{BTreeSet, HashMap};

use crate::support::*;

pub fn assert_all_commands_work(test_env: &TestEnvironment) {
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let question = alice.run_expect_success("note --to bob --topic parser --text 'Ready?'");
    let mail = bob.run_json_single("inbox");
    assert_eq!((&mail["id"], &mail["trust"]["status"]), (&json!(question), &json!("first-sight")));
    assert_eq!((&mail["tier"], &mail["proximity"]), (&json!("foreign"), &json!("relay")));

    bob.run_expect_success(&format!(
        "confirm-key alice --fingerprint {}",
        alice.run_json_single("whoami")["fpr"].as_str().unwrap()
    ));
    bob.run(&format!("verify {question} --strict")).success();
    bob.run_expect_success(&format!("append --reply-to {} --text Yes", shorten_id(&question)));
    assert_eq!(extract_strings(&alice.run_json(&format!("thread {question}")), "/body"), ["Ready?", "Yes"]);
    assert_eq!(alice.list_unread_bodies(), ["Yes"]);
    alice.run_expect_success("ack");

    bob.run_expect_success("describe --desc 'Writes parsers'");
    bob.run_expect_success("retire");
    alice.run_expect_success("group team --add alice,bob");
    let member = alice.run_json_single("whois parsers");
    assert_eq!(
        [&member["role"], &member["status"], &member["liveness"], &member["groups"][0]],
        ["bob", "dormant", "up", "team"]
    );
    bob.run_expect_success("resume");

    let request = alice.run_expect_success("request --to team --text 'Ship it' --offline");
    alice.run_expect_success("sync");
    assert_eq!(bob.run_expect_success("claim --next"), request);
    bob.run_expect_success(&format!("done {request}"));
    assert_eq!(alice.run_json_single("requests")["status"], "DONE");
    assert_eq!(alice.run_json_single("topics").as_array().unwrap().len(), 2);
    for command in ["reconnect", "status --check", "verify", "alarms --check", "leave"] {
        bob.run_expect_success(command);
    }
    test_env.get_hub_host().run_shell_script("git fsck --strict --no-dangling");
}

/// Joins four agents on each of four machines.
fn join_sixteen_agents(test_env: &TestEnvironment) -> Vec<Agent> {
    run_concurrently(0..4, |machine| {
        (0..4).map(|index| test_env.join_hub(&format!("m{machine}"), &format!("w{machine}{index}"))).collect::<Vec<_>>()
    })
    .concat()
}

pub fn assert_concurrent_sends_arrive(test_env: &TestEnvironment, messages_per_sender: usize) {
    let [boss] = test_env.create_agents(["boss"]);
    let send_notes = |agent: &Agent| {
        (0..messages_per_sender).map(|_| agent.run_expect_success("note --to boss --text same")).collect::<Vec<_>>()
    };
    let mut sent = run_concurrently(&join_sixteen_agents(test_env), send_notes).concat();
    let inbox = boss.run_json("inbox");
    let mut received = extract_strings(&inbox, "/id");
    sent.sort();
    received.sort();
    assert_eq!(received, sent);
    assert_eq!(sent.iter().collect::<BTreeSet<_>>().len(), 16 * messages_per_sender);
    boss.run("verify").success();
}

pub fn assert_concurrent_claims_have_one_winner(test_env: &TestEnvironment, round_count: usize) {
    let [boss] = test_env.create_agents(["boss"]);
    let workers = join_sixteen_agents(test_env);
    for _ in 0..round_count {
        let request = boss.run_expect_success("request --to all --text race");
        let results = run_concurrently(&workers, |worker| {
            let output = worker.build_command(&format!("claim {request} --json")).output().unwrap();
            (output.status.code().unwrap(), serde_json::from_slice::<Value>(&output.stdout).unwrap())
        });
        let (successes, failures): (Vec<_>, Vec<_>) = results.into_iter().partition(|(code, _)| *code == 0);
        let [(_, winner)] = successes.as_slice() else { panic!("winners: {successes:?}") };
        for (code, error) in failures {
            assert_eq!(
                (code, &error["code"], &error["holder"]),
                (3, &json!("already-claimed"), &winner["from"]),
                "{error}"
            );
            assert!(error["message"].as_str().unwrap().contains(winner["from"].as_str().unwrap()));
        }
        assert_eq!(boss.run_json_single(&format!("show {request}"))["holder"], winner["from"]);
    }
    assert_eq!(
        test_env.get_hub_host().run_shell_script("git grep -l '^type: claim' main | wc -l"),
        round_count.to_string()
    );
}

pub fn assert_workers_complete_all_requests(test_env: &TestEnvironment, request_count: usize) {
    let [boss] = test_env.create_agents(["boss"]);
    let mut random = fastrand::Rng::with_seed(7);
    let mut ids: Vec<String> = Vec::new();
    for index in 0..request_count {
        let after_flags: String =
            (0..random.usize(0..3).min(index)).map(|_| format!(" --after {}", ids[random.usize(0..index)])).collect();
        let priority = ["low", "normal", "high"][random.usize(0..3)];
        ids.push(boss.run_expect_success(&format!("request --to all --priority {priority} --text task{after_flags}")));
    }

    let done_count = std::sync::atomic::AtomicUsize::new(0);
    run_concurrently(&join_sixteen_agents(test_env), |worker| {
        while done_count.load(std::sync::atomic::Ordering::SeqCst) < request_count {
            let output = worker.build_command("claim --next --wait --timeout 0.5 --json").output().unwrap();
            let response: Value = serde_json::from_slice(&output.stdout).unwrap();
            // Under load the timeout can also end a wait for the lock or a push, and the next claim resolves that.
            if !matches!(response["code"].as_str(), Some("nothing-ready" | "busy" | "unreachable" | "outcome-unknown"))
            {
                let is_finished = worker
                    .build_command(&format!("done {}", response["id"]))
                    .output()
                    .is_ok_and(|output| output.status.success());
                // A failure ends every worker's loop, so that the test fails instead of hanging.
                done_count.fetch_add(if is_finished { 1 } else { request_count }, std::sync::atomic::Ordering::SeqCst);
                assert!(output.status.success() && is_finished, "{response}");
            }
        }
    });

    let log = boss.run_json("read");
    let get_log_indexes = |kind: &str| -> HashMap<_, _> {
        let events: Vec<_> = log.iter().enumerate().filter(|(_, event)| event["type"] == kind).collect();
        assert_eq!(events.len(), request_count, "{kind} events");
        events.into_iter().map(|(index, event)| (event["of"].as_str().unwrap(), index)).collect()
    };
    let (claim_indexes, done_indexes) = (get_log_indexes("claim"), get_log_indexes("done"));
    let board = boss.run_json("requests");
    assert_eq!(extract_strings(&board, "/status"), vec!["DONE"; request_count]);
    for request in &board {
        for dependency in request["after"].as_array().into_iter().flatten() {
            assert!(done_indexes[dependency.as_str().unwrap()] < claim_indexes[request["id"].as_str().unwrap()]);
        }
    }
    test_env.get_hub_host().run_shell_script("git fsck --no-dangling");
}

pub fn assert_plain_git_works(test_env: &TestEnvironment) {
    let [boss] = test_env.create_agents(["boss"]);
    let (alice, bob) = (test_env.join_in_clone("alice"), test_env.join_in_clone("bob"));
    for (agent, role) in [(&alice, "alice"), (&bob, "bob")] {
        agent.write_file(&format!("threads/general/{role}.md"), format_message_file(&role[..1], role, "to: all", role));
        agent.run_shell_script("git add -A && git commit -q -m note");
    }
    alice.run_shell_unchecked("git pull -q && git push --dry-run").success().stderr(contains("main -> main"));
    assert!(boss.list_unread_bodies().is_empty());
    alice.run_shell_unchecked("git push --force-with-lease").success().stderr(contains("main -> main"));
    bob.run_shell_unchecked("git push").failure().stderr(contains("(fetch first)"));
    bob.run_shell_unchecked("git pull").success().stderr(contains("1 new message for bob from alice").count(1));
    bob.run_shell_unchecked("git push --quiet").success().stderr("");
    assert_eq!(boss.list_unread_bodies(), ["alice", "bob"]);
    boss.run("verify").success();

    alice.run_shell_script("git update-ref refs/remotes/origin/gone HEAD");
    alice
        .run_shell_unchecked("git fetch --prune")
        .success()
        .stderr(contains("[deleted]").and(contains("main       -> origin/main")));
    assert_eq!(alice.run_shell_script("git rev-parse origin/main"), test_env.get_hub_tip());
    let listed_refs = alice.run_shell_script("git ls-remote origin | cut -f2");
    assert_eq!(listed_refs, "HEAD\nrefs/heads/main\nrefs/presence/alice\nrefs/presence/bob");
    alice.run_shell_script("git fsck --no-dangling && git rev-parse refs/presence/bob");
}

#[test]
fn all_commands_work_on_local_hub() {
    assert_all_commands_work(&TestEnvironment::new());
}

#[test]
fn all_commands_work_over_http() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    assert_all_commands_work(&test_env);
}

#[test]
fn plain_git_works_on_local_hub() {
    assert_plain_git_works(&TestEnvironment::new());
}

#[test]
fn plain_git_works_over_http() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    assert_plain_git_works(&test_env);
}

#[test]
fn concurrent_senders_lose_no_messages_on_local_hub() {
    assert_concurrent_sends_arrive(&TestEnvironment::new(), 6);
}

#[test]
fn concurrent_senders_lose_no_messages_over_http() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    assert_concurrent_sends_arrive(&test_env, 1);
}

#[test]
fn concurrent_claims_have_one_winner_on_local_hub() {
    assert_concurrent_claims_have_one_winner(&TestEnvironment::new(), 20);
}

#[test]
fn concurrent_workers_complete_60_requests() {
    assert_workers_complete_all_requests(&TestEnvironment::new(), 60);
}
