//! A command exits within its timeout, and waiting for a lock does not block other commands.

use std::fs::File;
use std::time::{Duration, Instant};

use crate::outbox::ADVANCE_MAIN_SCRIPT;
use crate::support::*;

#[test]
fn sender_that_loses_every_push_race_times_out_without_blocking_others() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    let [boss] = test_env.create_agents(["boss"]);
    let [ann, ben] = ["ann", "ben"].map(|role| test_env.join_hub("shared", role));
    boss.run_expect_success("request --to all --text work");
    let is_anns_push = "read old new ref; test $ref = refs/heads/main && git log -1 --format=%s $new | grep -q ^ann:";
    test_env
        .get_hub_host()
        .write_script("hooks/pre-receive", &format!("{is_anns_push} || exit 0; touch ../raced; {ADVANCE_MAIN_SCRIPT}"));

    let claimer = ann.spawn_command("claim --next --wait --timeout 600");
    wait_until("the first race is lost", || test_env.get_path("raced").exists());
    ben.run_expect_success("note --to boss --text unhindered");
    assert!(!claimer.has_exited());
    drop(claimer);

    let start_time = Instant::now();
    ann.run("claim --next --wait --timeout 2").failure();
    // The timeout may end between two pushes or during one.
    let late_send = ann.with_env("CONFER_TIMEOUT", 2).run("note --to boss --text late --json").code(3);
    late_send.stdout(contains(r#""code":"queued""#).or(contains(r#""code":"outcome-unknown""#)));
    assert!(start_time.elapsed() < Duration::from_secs(25));
    assert_eq!(boss.run_json_single("requests")["status"], "OPEN");
    test_env.get_hub_host().run_shell_script("rm hooks/pre-receive");
    ann.run_expect_success("sync");
    assert_eq!(boss.list_unread_bodies(), ["unhindered", "late"]);
}

#[test]
fn lock_timeout_is_not_an_outage_and_leaks_no_thread() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let mcp = bob.with_env("CONFER_TIMEOUT", 1).start_mcp_client();
    let request = alice.run_expect_success("request --to bob --text work");
    let lock = File::open(bob.get_state_directory().join("lock")).unwrap();
    lock.lock().unwrap();
    bob.with_env("CONFER_TIMEOUT", 1).run_expect_error("sync", "busy");
    assert!(!bob.get_state_directory().join("signals/outage").exists());

    let count_descriptors = || {
        mcp.call_tool("claim", json!({ "id": request })).unwrap_err();
        std::fs::read_dir(format!("/proc/{}/fd", mcp.server.get_pid())).unwrap().count()
    };
    let counts = [(); 3].map(|()| count_descriptors());
    assert_eq!(counts, [counts[0]; 3]);
}
