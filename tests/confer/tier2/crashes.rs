//! SIGKILL for every kind of process, and the fsync order of a send.

use crate::crashes::{CRASH_TARGETS, CrashScenario, CrashTarget};
use crate::support::*;

#[test]
#[ignore = "tier 2: long"]
fn every_process_kind_recovers_from_kill_at_every_step() {
    for process_kind in CRASH_TARGETS {
        let fixture = CrashScenario::new(TestEnvironment::new());
        println!("{process_kind:?}: {:?}", fixture.kill_at_every_crash_point(process_kind));
        fixture.assert_consistent();
    }
    let (test_env, _server) = TestEnvironment::with_http_hub();
    let fixture = CrashScenario::new(test_env);
    for process_kind in [CrashTarget::Sender, CrashTarget::Claimer, CrashTarget::FirstSync] {
        println!("{process_kind:?}, over HTTP: {:?}", fixture.kill_at_every_crash_point(process_kind));
    }
    fixture.assert_consistent();
}

#[test]
#[ignore = "tier 2: long"]
fn thousand_randomly_timed_kills_need_no_repair() {
    run_concurrently([1, 2], |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for process_kind in CRASH_TARGETS {
            let fixture = CrashScenario::new(TestEnvironment::new());
            let kills = (0..2000).filter(|&round| fixture.kill_at_random_time(process_kind, round, &mut random));
            assert_eq!(kills.take(50).count(), 50, "{process_kind:?}");
            fixture.assert_consistent();
        }
    });
}

/// Asserts that `trace` has, in order, one line for each of `steps` that contains all of that step's substrings.
fn assert_in_order(trace: &str, steps: &[&[&str]]) {
    let mut lines = trace.lines();
    for step in steps {
        assert!(
            lines.any(|line| step.iter().all(|substring| line.contains(substring))),
            "{step:?} is missing or out of order in\n{trace}"
        );
    }
}

fn trace_syscalls(agent: &Agent, args: &str) -> String {
    agent.run_shell_script(&format!("strace -f -y -o ../trace -e trace=fsync,fdatasync,%file,write git-confer {args}"));
    let trace = agent.read_file("../trace");
    let is_relevant =
        |line: &&str| ["sync(", "rename", "link", "execve(", "write(1<"].iter().any(|call| line.contains(call));
    let trace = trace.lines().filter(is_relevant).collect::<Vec<_>>().join("\n");
    // Every temporary file must be fsynced before it is renamed.
    for (offset, prefix) in trace
        .match_indices("/tmp_confer_")
        .filter(|(offset, _)| trace[..*offset].rsplit('\n').next().unwrap().contains("rename"))
    {
        let name = &trace[offset..offset + prefix.len() + 6];
        assert!(
            trace[..offset].lines().any(|line| line.contains("fsync(") && line.contains(name)),
            "{name} in\n{trace}"
        );
    }
    trace
}

#[test]
#[ignore = "tier 2: needs strace"]
fn objects_and_outbox_are_fsynced_before_dependent_writes() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    for flags in ["", "--key k"] {
        let steps: &[&[&str]] = &[
            &["fsync(", "state.db>"],
            &["link", "hub.git/objects/pack/", ".pack"],
            &["link", "hub.git/objects/pack/", ".idx"],
            &["fsync(", "mirror.git/objects/pack>"],
            &["fsync(", "hub.git/objects/pack>"],
            &["fsync(", "refs+heads+main>"],
            &["rename", "hub.git/refs/heads/main.lock"],
            &["fsync(", "hub.git/refs/heads>"],
            &["rename", "mirror.git/refs/heads/main\""],
            &["fsync(", "mirror.git/refs/heads>"],
            &["write(1<"],
        ];
        assert_in_order(&trace_syscalls(&alice, &format!("note --to all --text x {flags}")), steps);
    }
    assert_in_order(
        &trace_syscalls(&alice, "note --to all --text y --offline"),
        &[&["fsync(", "state.db>"], &["write(1<"]],
    );

    let (test_env, _server) = TestEnvironment::with_http_hub();
    let [alice] = test_env.create_agents(["alice"]);
    let steps: &[&[&str]] = &[
        &["fsync(", "state.db>"],
        &["fsync(", "mirror.git/objects/pack>"],
        &["execve(", "git-remote-http"],
        &["fsync(", "mirror.git/refs/heads>"],
        &["fsync(", "state.db>"],
        &["write(1<"],
    ];
    assert_in_order(&trace_syscalls(&alice, "note --to all --text x"), steps);
}
