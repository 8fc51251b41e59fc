//! Heartbeats.

use crate::support::*;

fn list_liveness(reader: &Agent) -> Vec<String> {
    extract_strings(reader.run_json_single("who").as_array().unwrap(), "/liveness")
        .into_iter()
        .map(Into::into)
        .collect()
}

#[test]
fn fetch_publishes_at_most_one_heartbeat_per_interval() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let bob = test_env.join_in_clone("bob");
    assert_eq!(list_liveness(&alice), ["-", "-"]);
    let fetch_heartbeat_after = |minutes| {
        bob.with_clock_offset_minutes(minutes).run_shell_script("git fetch");
        test_env.get_hub_host().run_shell_script("git rev-parse refs/presence/bob")
    };
    let first = fetch_heartbeat_after(0);
    assert_eq!(
        bob.with_env("CONFER_CLOCK_OFFSET", 20).run_shell_script("git fetch && git rev-parse refs/presence/bob"),
        first
    );
    assert_ne!(fetch_heartbeat_after(2), first);
    let liveness_states = [3, 10, 33].map(|minutes| list_liveness(&alice.with_clock_offset_minutes(minutes)).remove(1));
    assert_eq!(liveness_states, ["up", "idle", "down"]);
}

/// `bob` has not read `message_id`, and his last valid heartbeat is one hour old.
struct HeartbeatFixture {
    test_env: TestEnvironment,
    alice: Agent,
    bob: Agent,
    message_id: String,
}

impl HeartbeatFixture {
    fn new() -> Self {
        let test_env = TestEnvironment::new();
        let [alice, bob] = test_env.create_agents(["alice", "bob"]);
        bob.with_clock_offset_minutes(-60).run_expect_success("poll");
        let id = alice.run_expect_success("note --to bob --text unread");
        let fixture = Self { test_env, alice, bob, message_id: id };
        fixture.assert_initial_state();
        fixture
    }

    /// Force-pushes to `refs/presence/bob` a current heartbeat with version 9.0.0 and its cursor at the hub's tip.
    /// `overrides` replaces fields of that heartbeat.
    fn push_heartbeat(&self, signer: Option<(&Agent, &str)>, overrides: Value) {
        let hub = self.test_env.get_hub_host().run_shell_script("git rev-list --max-parents=0 main");
        let mut heartbeat = json!({
            "role": "bob", "last_seen": jiff::Timestamp::now(), "cursor": self.test_env.get_hub_tip(), "hub": hub,
            "interval_secs": 60, "client": "git-confer 9.0.0",
        });
        heartbeat.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        let writer = self.test_env.create_writer();
        writer.run_shell_script("git checkout -q --orphan beat && git rm -qrf .");
        writer.write_file("presence.json", heartbeat.to_string());
        writer.commit(signer.map(|(agent, role)| agent.get_key_path(role)).as_deref());
        writer.run_shell_script("git push -qf origin HEAD:refs/presence/bob");
    }

    /// Returns `[liveness, version, seen_by]`: the first two for `bob`, the last for `message_id`.
    fn get_reported_state(&self) -> Value {
        let bob = &self.alice.run_json_single("fleet")["agents"][1];
        json!([
            bob["liveness"],
            bob["version"],
            self.alice.run_json_single(&format!("seen {}", self.message_id))["seen_by"]
        ])
    }

    fn assert_initial_state(&self) {
        assert_eq!(self.get_reported_state(), json!(["down", env!("CARGO_PKG_VERSION"), []]));
    }
}

#[test]
fn signed_heartbeat_reports_liveness_version_and_receipts() {
    let fixture = HeartbeatFixture::new();
    fixture.push_heartbeat(Some((&fixture.bob, "bob")), json!({}));
    assert_eq!(fixture.get_reported_state(), json!(["up", "9.0.0", ["bob"]]));
}

#[test]
fn t17_unsigned_heartbeat_is_ignored() {
    let fixture = HeartbeatFixture::new();
    fixture.push_heartbeat(None, json!({}));
    fixture.assert_initial_state();
    let list_ref_command = "git -C ../c for-each-ref --format='%(objectname)' refs/presence/bob";
    let served_oid = fixture
        .alice
        .run_shell_script(&format!("git clone -q confer::{} ../c && {list_ref_command}", fixture.test_env.hub_address));
    assert_ne!(served_oid, fixture.test_env.get_hub_host().run_shell_script("git rev-parse refs/presence/bob"));
}

#[test]
fn t17_heartbeat_signed_by_another_role_is_ignored() {
    let fixture = HeartbeatFixture::new();
    fixture.push_heartbeat(Some((&fixture.alice, "alice")), json!({}));
    fixture.assert_initial_state();
}

#[test]
fn t17_replayed_heartbeat_is_ignored() {
    let fixture = HeartbeatFixture::new();
    let earlier = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(2);
    fixture.push_heartbeat(Some((&fixture.bob, "bob")), json!({ "last_seen": earlier }));
    fixture.assert_initial_state();
}

#[test]
fn t17_future_dated_heartbeat_is_ignored() {
    let fixture = HeartbeatFixture::new();
    let later = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    fixture.push_heartbeat(Some((&fixture.bob, "bob")), json!({ "last_seen": later }));
    fixture.assert_initial_state();
}

#[test]
fn t17_heartbeat_for_another_hub_is_ignored() {
    let fixture = HeartbeatFixture::new();
    fixture.push_heartbeat(Some((&fixture.bob, "bob")), json!({ "hub": "ab".repeat(20) }));
    fixture.assert_initial_state();
}

#[test]
fn t17_heartbeat_on_another_roles_ref_is_ignored_even_with_shared_key() {
    let fixture = HeartbeatFixture::new();
    fixture.push_heartbeat(Some((&fixture.bob, "bob")), json!({ "role": "twin" }));
    fixture.assert_initial_state();
}

#[test]
fn confer_cli_heartbeat_yields_no_receipt_or_version() {
    let fixture = HeartbeatFixture::new();
    fixture
        .push_heartbeat(Some((&fixture.bob, "bob")), json!({ "hub": null, "client": null, "build": "0.8.44 unknown" }));
    assert_eq!(fixture.get_reported_state(), json!(["up", null, []]));
    let new_machine = fixture.test_env.create_workspace("new", "new");
    new_machine.run_expect_success(&format!(
        "join {} --role bob --signing-key {}",
        fixture.test_env.hub_address,
        fixture.bob.get_key_path("bob").display()
    ));
    assert_eq!(new_machine.list_unread_bodies(), ["unread"]);
}

#[test]
fn seen_counts_only_read_cursors_and_signed_replies() {
    let test_env = TestEnvironment::new();
    let [alice, bob, carol, dave, _] = test_env.create_agents(["alice", "bob", "carol", "dave", "erin"]);
    let id = alice.run_expect_success("note --to all --text news");
    test_env.join_hub("late", "late").run_expect_success("poll");
    bob.run_expect_success("inbox");
    bob.run_expect_success("poll");
    carol.run_expect_success("wait");
    carol.run_expect_success("poll --advance");
    dave.run_expect_success(&format!("note --reply-to {id} --text thanks"));
    test_env.create_writer().publish_file(
        "threads/general/x.md",
        &format_message_file("F0", "erin", &format!("reply_to: {id}"), "forged"),
        None,
    );
    let seen = alice.run_json_single(&format!("seen {id}"));
    let lists = json!([seen["seen_by"], seen["pending_by"], seen["no_heartbeat_by"]]);
    assert_eq!(lists, json!([["bob", "dave"], ["carol"], ["erin"]]));
}

#[test]
fn send_warns_about_down_or_retired_recipient() {
    let test_env = TestEnvironment::new();
    let [alice, bob, carol, _] = test_env.create_agents(["alice", "bob", "carol", "dave"]);
    bob.run_expect_success("poll");
    carol.run_expect_success("retire --permanent");
    alice.run("note --to bob,dave --text now").success().stderr("");
    let warnings = contains("bob is down").and(contains("carol has retired")).and(contains("dave is down"));
    alice.with_clock_offset_minutes(40).run("note --to bob,carol --cc dave --text later").success().stderr(warnings);
}

#[test]
fn latest_signed_version_requirement_applies_and_outdated_watcher_warns_once() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let watcher = bob.start_watcher("");
    wait_until("the watcher publishes a heartbeat", || list_liveness(&alice)[1] == "up");
    alice.run("require banana").code(2);
    assert_eq!(alice.run_json_single("require 99.1")["requires"], ">=99.1");
    test_env.create_writer().publish_file(
        "threads/general/x.md",
        &format_message_file("F0", "nobody", "type: require\nrequires: '*'", ""),
        None,
    );
    alice.run("fleet --check").code(1).stdout(contains("below the required version"));
    alice.run_expect_success("note --to bob --text after");
    assert_eq!(extract_strings(&watcher.read_events_until("after"), "/event"), ["update-available", "message"]);
    bob.run_expect_success("require --bump");
    alice.run("fleet --check").success();
    assert_eq!(alice.run_json_single("require '*'")["requires"], json!(null));
}

#[test]
fn heartbeat_failure_does_not_fail_send() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    test_env.get_hub_host().write_script("hooks/update", "test $1 = refs/heads/main");
    alice.run("note --to bob --text hi").success().stderr(contains("no heartbeat"));
    assert_eq!((bob.list_unread_bodies(), list_liveness(&bob)), (vec!["hi".into()], vec!["up".into(), "-".into()]));
}

#[test]
fn heartbeats_of_one_machine_share_one_push() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [boss] = test_env.create_agents(["boss"]);
    let clones = ["a", "b"].map(|role| {
        let clone = test_env.create_workspace("shared", role);
        clone.run_shell_script(&format!(
            "git clone -q confer::{} . && git confer join --role {role} && git fetch -q",
            test_env.hub_address
        ));
        clone
    });
    let initial_push_count = server.get_push_count();
    clones[1].with_env("CONFER_CLOCK_OFFSET", 175).run_shell_script("git fetch -q");
    clones.iter().for_each(|clone| drop(clone.with_env("CONFER_CLOCK_OFFSET", 400).run_shell_script("git fetch -q")));
    assert_eq!(server.get_push_count() - initial_push_count, 1);
    assert_eq!(list_liveness(&boss.with_env("CONFER_CLOCK_OFFSET", 950))[..2], ["up", "up"]);
}

#[test]
fn existing_role_on_new_machine_resumes_from_published_cursor() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    alice.run_expect_success("note --to bob --text read");
    bob.run_expect_success("inbox");
    alice.run_expect_success("note --to bob --text unread");
    bob.run_expect_success("note --to alice --text beat");
    let new_machine = test_env.create_workspace("new", "new");
    new_machine.run_expect_success(&format!(
        "join {} --role bob --signing-key {}",
        test_env.hub_address,
        bob.get_key_path("bob").display()
    ));
    assert_eq!(new_machine.list_unread_bodies(), ["unread"]);
}
