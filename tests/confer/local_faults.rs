//! Faults in local files are diagnosed correctly, and no intact data is lost.

use std::os::unix::fs::MetadataExt;

use crate::support::*;

#[test]
fn stale_presence_ref_lock_is_reported_or_removed() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    bob.run_expect_success("note --to alice --text one");
    test_env.get_hub_host().write_file("refs/presence/bob.lock", "");
    let before = test_env.get_hub_host().run_shell_script("git rev-parse refs/presence/bob");
    let run = bob.with_clock_offset_minutes(60).run("note --to alice --text two").success();
    let is_reported = String::from_utf8_lossy(&run.get_output().stderr).contains("no heartbeat");
    assert!(is_reported || test_env.get_hub_host().run_shell_script("git rev-parse refs/presence/bob") != before);
    assert_eq!(alice.list_unread_bodies().len(), 2);
}

#[test]
fn index_is_not_deleted_after_a_transient_open_failure() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    // An open file keeps its inode from being reused.
    let index = std::fs::File::open(alice.get_state_directory().join("index.db")).unwrap();
    for limit in 4..9 {
        alice.run_shell_unchecked(&format!("ulimit -n {limit}; exec git-confer read --offline"));
        assert_eq!(index.metadata().unwrap().nlink(), 1, "ulimit -n {limit}");
    }
}

#[test]
fn corrupt_mirror_ref_is_not_reported_as_a_corrupt_store() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    alice.run_shell_script(&format!(
        "for ref in $(find {}/*.git/refs -type f); do echo garbage >$ref; done",
        alice.get_state_directory().display()
    ));
    alice.run("read").code(3).stderr(contains("git confer reconnect").and(contains("state.db").not()));
    alice.run_expect_success("reconnect");
    alice.run_expect_success("read");
}

#[test]
fn expired_retry_keys_are_deleted() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    test_env.run_without_hub(|| {
        ["a", "b", "c"].map(|text| alice.run_expect_error(&format!("note --to all --text {text}"), "queued"))
    });
    alice.run_expect_success("sync");
    let count_keys = || {
        let database = rusqlite::Connection::open(alice.get_state_directory().join("state.db")).unwrap();
        database.query_row("SELECT count(*) FROM repeats", [], |row| row.get::<_, u32>(0)).unwrap()
    };
    assert_eq!(count_keys(), 3);
    alice.with_clock_offset_minutes(365 * 24 * 60).run_expect_success("note --to all --text later");
    assert_eq!(count_keys(), 0);
}
