//! A claim expires if and only if its holder is down.

use crate::support::*;

/// `ann` claims a request, and `ben` observes the claim. Returns the agents and the `claim <id>` arguments.
fn create_claim(test_env: &TestEnvironment, lease: &str) -> ([Agent; 3], String) {
    let agents @ [boss, ann, ben] = &test_env.create_agents(["boss", "ann", "ben"]);
    let claim = format!("claim {}", boss.run_expect_success("request --to all --text work"));
    ann.run_expect_success(&format!("{claim} --lease {lease}"));
    ben.run_expect_error(&claim, "already-claimed");
    (agents.clone(), claim)
}

#[test]
fn claim_expiry_is_correct_when_the_hub_rejects_heartbeats() {
    let test_env = TestEnvironment::new();
    let ([_, ann, ben], claim) = create_claim(&test_env, "10m");
    test_env
        .get_hub_host()
        .write_script("hooks/update", "test $1 = refs/heads/main || { echo only branches; exit 1; }");
    ann.with_clock_offset_minutes(40).run("note --to boss --text alive").success().stderr(contains("only branches"));
    ben.with_clock_offset_minutes(41).run_expect_error(&claim, "already-claimed");
    ann.with_clock_offset_minutes(49).run_expect_success("inbox");
    ben.with_clock_offset_minutes(55).run_expect_error(&claim, "already-claimed");
    ann.with_clock_offset_minutes(55).run("doctor").stdout(contains("heartbeats").and(contains("only branches")));
    ben.with_clock_offset_minutes(56).run_expect_error(&claim, "already-claimed");
    ben.with_clock_offset_minutes(70).run_expect_success(&claim);
}

#[test]
fn clock_skew_does_not_affect_claim_expiry() {
    for (holder_skew, competitor_skew) in [(-30, 0), (30, 0), (0, 30), (0, -30), (-30, 30)] {
        let test_env = TestEnvironment::new();
        let ([_, ann, ben], claim) = &create_claim(&test_env, "10m");
        let with_skew = |agent: &Agent, minutes, skew_minutes: i64| {
            agent.with_clock_offset_minutes(minutes).with_env("CONFER_WALL_CLOCK_ERROR", skew_minutes * 60)
        };
        for minutes in [1, 8, 15] {
            with_skew(ann, minutes, holder_skew).run_expect_success("note --to boss --text alive");
            with_skew(ben, minutes + 1, competitor_skew).run_expect_error(claim, "already-claimed");
        }
        with_skew(ben, 30, competitor_skew).run_expect_success(claim);
    }
}

#[test]
fn suspend_or_clock_jump_on_the_competing_machine_does_not_expire_a_claim() {
    let test_env = TestEnvironment::new();
    let ([_, _, ben], claim) = create_claim(&test_env, "10m");
    ben.with_env("CONFER_WALL_CLOCK_ERROR", 8 * 3600).run_expect_error(&claim, "already-claimed");
    ben.with_clock_offset_minutes(11).with_env("CONFER_WALL_CLOCK_ERROR", 8 * 3600).run_expect_success(&claim);
}

#[test]
fn any_command_records_activity() {
    let test_env = TestEnvironment::new();
    let ([_, ann, ben], claim) = create_claim(&test_env, "30m");
    for (minutes, command) in [(25, "inbox"), (50, "status"), (75, "sync")] {
        ann.with_clock_offset_minutes(minutes).run_expect_success(command);
        ben.with_clock_offset_minutes(minutes + 10).run_expect_error(&claim, "already-claimed");
    }
}

#[test]
fn idle_session_keeps_its_claim_until_its_process_exits() {
    let test_env = TestEnvironment::new();
    let [boss, ann, ben] = test_env.create_agents(["boss", "ann", "ben"]);
    let claim = format!("claim {}", boss.run_expect_success("request --to all --text work"));
    ann.run_expect_success(&format!("{claim} --lease 10m"));
    let client = ann.with_clock_offset_minutes(1).start_stub_client("session", &[]);
    let get_heartbeat = || test_env.get_hub_host().run_shell_script("git rev-parse refs/presence/ann");
    ben.run_expect_error(&claim, "already-claimed");
    for minutes in [45, 90] {
        let previous = get_heartbeat();
        // Makes the next heartbeat due, as the passing of an interval would.
        ann.run_shell_script(&format!("rm -f {}/beat-ann", ann.get_state_directory().display()));
        wait_until("the session publishes a heartbeat", || get_heartbeat() != previous);
        ben.with_clock_offset_minutes(minutes).run_expect_error(&claim, "already-claimed");
    }
    drop(client);
    wait_until("the session's monitor exits", || ann.list_processes().is_empty());
    ben.with_clock_offset_minutes(91).run_expect_error(&claim, "already-claimed");
    ben.with_clock_offset_minutes(102).run_expect_success(&claim);
}

#[test]
fn pins_missing_from_a_restored_state_backup_are_recreated() {
    let test_env = TestEnvironment::new();
    let [boss] = test_env.create_agents(["boss"]);
    let state_path = boss.get_state_directory().join("state.db");
    let backup = std::fs::read(&state_path).unwrap();
    let ann = test_env.join_hub("ann", "ann");
    let claim = format!("claim {}", boss.run_expect_success("request --to all --text work"));
    ann.run_expect_success(&format!("{claim} --lease 10m"));
    boss.run_expect_success("sync");
    std::fs::write(&state_path, backup).unwrap();
    assert_eq!(boss.run_json("who")[0]["trust"], test_env.join_hub("other", "zed").run_json("who")[0]["trust"]);
    for minutes in [20, 40] {
        ann.with_clock_offset_minutes(minutes).run_expect_success("note --to boss --text alive");
        boss.with_clock_offset_minutes(minutes + 1).run_expect_error(&claim, "already-claimed");
    }

    boss.with_clock_offset_minutes(55).run_expect_success(&claim);
}

#[test]
fn short_lease_expires_after_three_heartbeat_intervals() {
    let test_env = TestEnvironment::new();
    let ([_, _, ben], claim) = create_claim(&test_env, "2s");
    ben.with_clock_offset_minutes(2).run_expect_error(&claim, "already-claimed");
    ben.with_clock_offset_minutes(4).run_expect_success(&claim);
}

#[test]
fn hub_outage_does_not_count_as_holder_inactivity() {
    let test_env = TestEnvironment::new();
    let ([_, _, ben], claim) = create_claim(&test_env, "10m");
    test_env.run_without_hub(|| ben.with_clock_offset_minutes(20).run_expect_error(&claim, "unreachable"));
    ben.with_clock_offset_minutes(21).run_expect_error(&claim, "already-claimed");
    ben.with_clock_offset_minutes(25).run_expect_success(&claim);
}

#[test]
fn period_of_rejected_pushes_does_not_count_as_holder_inactivity() {
    let test_env = TestEnvironment::new();
    let ([_, _, ben], claim) = create_claim(&test_env, "10m");
    test_env.get_hub_host().write_script("hooks/pre-receive", "echo maintenance; exit 1");
    ben.with_clock_offset_minutes(20).run(&claim).code(3);
    test_env.get_hub_host().run_shell_script("rm hooks/pre-receive");
    ben.with_clock_offset_minutes(21).run_expect_error(&claim, "already-claimed");
    ben.with_clock_offset_minutes(25).run_expect_success(&claim);
}

#[test]
fn a_live_session_that_once_held_a_request_does_not_keep_another_roles_claim_alive() {
    let test_env = TestEnvironment::new();
    let [boss, ann, ben] = test_env.create_agents(["boss", "ann", "ben"]);
    let (id, mcp) = (boss.run_expect_success("request --to all --text work"), ann.start_mcp_client());
    mcp.call_tool("claim", json!({ "id": id })).unwrap();
    mcp.call_tool("finish", json!({ "id": id, "outcome": "release" })).unwrap();
    ben.run_expect_success(&format!("claim {id} --lease 10m"));
    ann.run_expect_success("sync");
    ann.with_clock_offset_minutes(11).run_expect_success(&format!("claim {id}"));
}
