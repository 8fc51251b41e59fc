//! `hub move`.

use crate::support::*;

fn get_destination_address(test_env: &TestEnvironment) -> String {
    test_env.get_path("new.git").display().to_string()
}

#[test]
fn move_preserves_local_state_and_redirects_watchers_and_clones() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let clone = test_env.create_workspace("alice", "clone");
    clone.run_shell_script(&format!("git clone -q confer::{} . && git confer join --role carol", test_env.hub_address));
    alice.run_expect_success(&format!("show {}", bob.run_expect_success("note --to alice --text read")));
    bob.run_expect_success("note --to alice --text unread");
    alice.run_shell_script("git confer confirm-key bob --yes && git confer trust shared");
    let (watcher, destination) = (clone.start_watcher(""), get_destination_address(&test_env));

    assert_eq!(alice.run_json_single(&format!("hub move {destination}"))["old_hub"], "closed");
    let mail = alice.run_json_single("inbox");
    assert_eq!(
        json!([mail["body"], mail["hub"], mail["tier"], mail["trust"]["status"]]),
        json!(["unread", destination, "shared", "verified"])
    );
    alice.run_expect_success("note --to carol --text after");
    watcher.read_events_until("after");
    assert_eq!(clone.run_json_single("watch-status")["state"], "watching");
    clone.run_shell_script("git pull -q && git grep -q after");
    assert_eq!(alice.run_json_single(&format!("hub move {destination}"))["old_hub"], json!(null));

    alice.run_expect_error(&format!("hub move {}", test_env.hub_address), "needs-yes");
    alice.run_expect_success(&format!("hub move {} --yes", test_env.hub_address));
    assert_eq!(extract_strings(&bob.run_json("read"), "/body"), ["read", "unread", "after"]);
    assert!(alice.list_alarm_kinds().is_empty() && bob.list_alarm_kinds().is_empty());
}

#[test]
fn old_hub_rejects_writes_and_other_machines_need_explicit_move() {
    let (http_env, _server) = TestEnvironment::with_http_hub();
    for test_env in [TestEnvironment::new(), http_env] {
        let (alice, destination) = (test_env.create_workspace("alice", "alice"), get_destination_address(&test_env));
        alice.run_expect_success("init ../hub.git --role alice");
        let bob = test_env.join_hub("bob", "bob");
        alice.run_expect_success(&format!("hub move {destination}"));
        let tip = test_env.get_hub_tip();

        let queued = bob.run_expect_error("note --to alice --text queued", "queued");
        assert!(queued["message"].as_str().unwrap().contains(&destination), "{queued}");
        let push_script = "git clone -q ../hub.git . && git -c user.name=w -c user.email=w@example.test commit -qm m --allow-empty; git push";
        test_env
            .create_workspace("plain", "plain")
            .run_shell_unchecked(push_script)
            .failure()
            .stderr(contains(&*destination));
        test_env
            .create_workspace("carol", "carol")
            .run_expect_error(&format!("join {} --role carol", test_env.hub_address), "hub-moved");
        assert_eq!((test_env.get_hub_tip(), alice.list_unread_bodies()), (tip, Vec::new()));

        alice.run_expect_success("note --to bob --text ahead");
        bob.run_expect_success(&format!("hub move {destination}"));
        assert_eq!([alice.list_unread_bodies(), bob.list_unread_bodies()], [["queued"], ["ahead"]]);
    }
}

#[test]
fn nonempty_public_or_unreachable_destination_is_rejected_without_changes() {
    let (test_env, (public_env, _server), other_env) =
        (TestEnvironment::new(), TestEnvironment::with_http_hub(), TestEnvironment::new());
    let [alice] = test_env.create_agents(["alice"]);
    other_env.create_agents(["stranger"]);
    test_env.create_project("alice", "app").run_shell_script("git branch -m trunk && git clone -q --bare . ../app.git");
    for (destination, code) in [
        (other_env.hub_address.as_str(), "already-exists"),
        ("../app.git", "already-exists"),
        ("../app", "unsupported-hub"),
        (&public_env.hub_address, "needs-yes"),
        ("http://127.0.0.1:1/hub.git", "unreachable"),
    ] {
        alice.run_expect_error(&format!("hub move {destination}"), code);
        assert_eq!(alice.run_json_single("hub")["hub"], test_env.hub_address);
        alice.run_expect_success("note --to all --text 'still here'");
    }
    assert_eq!(public_env.get_hub_host().run_shell_script("git for-each-ref"), "");
    test_env.run_without_hub(|| alice.run_expect_error("hub move ../new.git", "needs-yes"));
    alice.run_expect_success(&format!("hub move {} --yes", public_env.hub_address));
    assert_eq!(public_env.get_hub_tip(), test_env.get_hub_tip());
}

#[test]
fn move_killed_at_any_step_completes_on_rerun() {
    let was_killed = |step: &usize| {
        let test_env = TestEnvironment::new();
        let [alice] = test_env.create_agents(["alice"]);
        let bob = test_env.join_hub("alice", "bob");
        bob.run_expect_success("note --to alice --text queued --offline");
        let first = alice.with_env("CONFER_CRASH_AT", step).run("hub move ../new.git");
        alice.run_expect_success("hub move ../new.git");
        assert_eq!(
            (alice.list_unread_bodies(), &bob.run_json_single("hub")["hub"]),
            (vec!["queued".into()], &json!(get_destination_address(&test_env))),
            "{step}"
        );
        first.try_success().is_err()
    };
    assert!((1..).take_while(was_killed).count() > 10);
}

#[test]
fn project_hub_is_recovered_after_home_path_changes() {
    let test_env = TestEnvironment::new();
    let app = test_env.create_project("old", "app");
    app.run_shell_script("git confer init --role alice && git confer note --to alice --text read && git confer ack");
    std::fs::rename(&app.home, test_env.get_path("home-new")).unwrap();
    let app = test_env.create_workspace("new", "app");
    app.run_shell_script("git confer hub move ~/.confer/git-confer/projects/*.git");
    app.add_worktree("second").run_shell_script("git confer join --role bob && git confer note --to alice --text new");
    assert_eq!(app.list_unread_bodies(), ["new"]);
}

#[test]
fn concurrent_waiters_and_senders_lose_no_messages_during_moves() {
    let test_env = TestEnvironment::new();
    let app = test_env.create_project("laptop", "app");
    app.run_shell_script("git confer init --role alice && git confer init ../second.git --role alice --no-bind");
    let [bob, carol] = ["bob", "carol"].map(|role| app.add_worktree(role));
    bob.run_expect_success("join --role bob");
    carol.run_expect_success("join --role carol");
    let (watcher, claimer) = (bob.start_watcher(""), carol.spawn_command("claim --next --wait"));
    wait_until("the waiter is waiting", || carol.run_json_single("watch-status")["state"] == "waiting");
    run_concurrently(0..3, |actor| {
        for index in 0..[4, 15, 15][actor] {
            match actor {
                0 => drop(app.run_expect_success(&format!("hub move ../n{index}.git"))),
                _ => drop(app.run(&format!("note --to bob --text {actor}-{index}")).stdout(contains("01"))),
            }
        }
    });
    app.run_expect_success("note --to bob --text last");
    watcher.read_events_until("last");
    assert_eq!(app.run_expect_success("request --to carol --text work"), claimer.read_line());
    assert!(bob.list_unread_bodies().len() == 31 && app.list_alarm_kinds().is_empty());
    assert_eq!(app.add_worktree("dave").run_json_single("join --role dave")["hub"], app.run_json_single("hub")["hub"]);
}

#[test]
fn move_to_outdated_destination_does_not_reopen_it() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    alice.run_shell_script("git confer hub move ../n1.git && git confer hub move ../n2.git");
    bob.run_expect_error("note --to alice --text first", "queued");
    assert!(bob.run_expect_error("hub move ../n1.git --yes", "hub-moved")["next"].as_str().unwrap().contains("n2.git"));
    bob.run_expect_success("hub move ../n2.git");
    assert_eq!(alice.list_unread_bodies(), ["first"]);
}

#[test]
fn messages_sent_to_unclosed_old_hub_are_migrated() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    let [alice, bob, carol] = test_env.create_agents(["alice", "bob", "carol"]);
    assert_eq!(alice.run_json_single("hub move ../new.git")["old_hub"], "untouched");
    alice.run_expect_success("note --to bob --text new");
    bob.run_shell_script("git confer note --to alice --text old && git confer note --to alice --text queued --offline");
    bob.run_expect_error("hub move ../new.git", "needs-yes");
    for agent in [&bob, &carol] {
        agent.run_shell_script("git confer hub move ../new.git --yes && git confer status --check");
    }
    assert_eq!(
        (alice.list_unread_bodies(), bob.list_unread_bodies()),
        (vec!["old".into(), "queued".into()], vec!["new".into()])
    );
    assert_eq!(extract_strings(&carol.run_json("read"), "/body"), ["new", "old", "queued"]);
    alice.run("status --check").success();
}
