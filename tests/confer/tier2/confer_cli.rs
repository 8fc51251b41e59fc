//! Sharing a hub with confer-cli 0.8.44, which runs as a black box under a scratch `HOME`.

use std::process::Stdio;

use crate::support::*;

/// Creates a workspace with confer-cli on its `PATH`.
fn create_peer_workspace(test_env: &TestEnvironment) -> Agent {
    let program = std::env::var("CONFER_CLI").expect("tier 2 needs CONFER_CLI, the path of confer-cli's `confer`");
    let workspace = test_env.create_workspace("peer", "peer");
    std::os::unix::fs::symlink(program, workspace.dir.join("confer")).unwrap();
    workspace.with_env("PATH", format!("{}:{}", workspace.dir.display(), Agent::build_search_path()))
}

/// Creates a confer-cli clone joined as `peer`. `subcommand` is `init` or `clone`.
fn create_peer_clone(test_env: &TestEnvironment, subcommand: &str) -> Agent {
    let workspace = create_peer_workspace(test_env);
    workspace.run_shell_script(&format!("confer {subcommand} {} clone --role peer", test_env.hub_address));
    workspace.with_directory("clone")
}

fn run_peer_json(peer: &Agent, args: &str) -> Vec<Value> {
    let output = peer.run_shell_script(&format!("confer sync >/dev/null && confer {args} --json"));
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn assert_interoperability(agent: &Agent, peer: &Agent) {
    peer.run_shell_script("confer sync");
    let question =
        peer.run_shell_script("confer note --to us --topic parser --summary Ready? --text 'Line one\n\nLine two'");
    let mail = agent.run_json_single("inbox");
    assert_eq!(
        [&mail["id"], &mail["body"], &mail["trust"]["status"]],
        [&question, "Line one\n\nLine two", "first-sight"]
    );

    let answer =
        agent.run_expect_success(&format!("note --reply-to {question} --text 'yes: 100%' --ref app:src/a.rs#L1-L2"));
    agent.run_expect_success("describe --display 'Our Agent' --add-alias 123");
    agent.run_expect_success("group team --add peer");
    let group_message_id = agent.run_expect_success("note --to team --summary true");
    let inbox = run_peer_json(peer, "inbox");
    assert_eq!(
        (extract_strings(&inbox, "/id"), extract_strings(&inbox, "/trust/status")),
        (vec![answer.as_str(), &group_message_id], vec!["first-sight"; 2])
    );
    peer.run_shell_script(&format!("confer verify {answer}"));
    let member = &run_peer_json(peer, "who")[0][1];
    assert_eq!(
        [&member["display"], &member["liveness"], &member["trust"]["status"]],
        ["Our Agent", "up", "first-sight"]
    );

    let peer_request = peer.run_shell_script("confer request --to us --summary work --text work");
    assert_eq!(agent.run_expect_success("claim --next"), peer_request);
    assert_eq!(run_peer_json(peer, "requests")[0]["claimants"], json!(["us"]));
    agent.run_expect_success(&format!("done {peer_request}"));
    let own_id = agent.run_expect_success("request --to peer --text work");
    peer.run_shell_script(&format!("confer sync && confer claim {own_id}"));
    let claimed_request = agent.with_clock_offset_minutes(100_000).run_json_single("requests --open");
    assert_eq!(
        (&claimed_request["holder"], &claimed_request["lease_expires"], &claimed_request["ready"]),
        (&json!("peer"), &json!(null), &json!(false))
    );
    peer.run_shell_script(&format!("confer done {own_id}"));
    for board in [agent.run_json("requests"), run_peer_json(peer, "requests")] {
        assert_eq!(extract_strings(&board, "/status"), ["DONE", "DONE"]);
    }

    let mut watcher =
        peer.build_program_command("confer").arg("watch").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let wait_result = std::panic::catch_unwind(|| {
        wait_until("confer-cli's heartbeat is accepted", || agent.run_json_single("who")[0]["liveness"] == "up")
    });
    watcher.kill().and_then(|()| watcher.wait()).unwrap();
    wait_result.unwrap();
    agent.run_expect_success("require 0.1");
    let peer_entry = &agent.run_json_single("fleet")["agents"][0];
    assert_eq!(json!([peer_entry["version"], peer_entry["satisfies_floor"]]), json!([null, null]));
    let fleet = &run_peer_json(peer, "fleet")[0];
    let own_entry = fleet["agents"].as_array().unwrap().iter().find(|entry| entry["role"] == "us").unwrap();
    assert_eq!(json!([own_entry["build"], fleet["requires"]]), json!([null, null]));
    agent.run("verify").success();
    assert!(agent.list_alarm_kinds().is_empty());
}

#[test]
#[ignore = "tier 2: needs confer-cli"]
fn git_confer_joins_hub_created_by_confer_cli() {
    let test_env = TestEnvironment::new();
    let peer = create_peer_clone(&test_env, "init");
    peer.run_shell_script("confer note --to all --summary early --text early");
    let agent = test_env.join_hub("us", "us");
    assert_eq!(agent.run_json_single("read")["trust"]["status"], "first-sight");
    assert_interoperability(&agent, &peer);
}

#[test]
#[ignore = "tier 2: needs confer-cli"]
fn confer_cli_joins_flat_hub_through_gate() {
    let test_env = TestEnvironment::new();
    let agent = test_env.create_workspace("us", "us");
    agent.run_expect_success(&format!("init {} --role us --flat", test_env.hub_address));
    test_env.get_hub_host().run_expect_success("hooks install --gate");
    assert_interoperability(&agent, &create_peer_clone(&test_env, "clone"));
}

#[test]
#[ignore = "tier 2: needs confer-cli"]
fn one_role_uses_both_tools_with_one_key() {
    let test_env = TestEnvironment::new();
    let peer = create_peer_clone(&test_env, "init");
    peer.run_expect_success("join --role peer");
    let own_id = peer.run_expect_success("note --to all --text ours");
    peer.run_shell_script(&format!(
        "confer sync && confer verify {own_id} --strict && confer note --to all --summary theirs --text theirs"
    ));
    peer.run("verify --strict").success();
}

#[test]
#[ignore = "tier 2: needs confer-cli"]
fn watcher_is_live_for_confer_cli_and_wakes_on_its_messages() {
    let test_env = TestEnvironment::new();
    let peer = create_peer_clone(&test_env, "init");
    let watcher = test_env.join_hub("us", "us").start_watcher("");
    wait_until("confer-cli reports the watcher as up", || run_peer_json(&peer, "who")[0][1]["liveness"] == "up");
    peer.run_shell_script("confer note --to us --summary hello --text hello");
    assert_eq!(watcher.read_events_until("hello").len(), 1);
}

#[test]
#[ignore = "tier 2: needs confer-cli"]
fn migration_guide_examples_run_and_cover_every_command() {
    let (test_env, doc) = (TestEnvironment::new(), crate::docs::read_repo_file("docs/confer-cli.md"));
    crate::docs::session::run_console_blocks(&create_peer_workspace(&test_env), &doc);
    let help = test_env
        .create_workspace("peer", "peer")
        .run_shell_script("./confer --help | sed -n '/^Commands/,/^  help/p' | grep -v '^  help'");
    let commands: Vec<_> = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.len() > 50);
    for command in commands {
        assert!(doc.contains(&format!("`{command}`")) || doc.contains(&format!("`{command} ")), "{command}");
    }
}

#[test]
#[ignore = "tier 2: needs confer-cli"]
fn join_imports_confer_cli_key_and_read_marks() {
    let test_env = TestEnvironment::new();
    let agent = test_env.create_workspace("us", "us");
    agent.run_expect_success(&format!("init {} --role us --flat", test_env.hub_address));
    let workspace = create_peer_workspace(&test_env);
    workspace.run_shell_script("ssh-keygen -q -t ed25519 -N '' -f key");
    workspace
        .run_shell_script(&format!("confer clone {} clone --role peer --signing-key $PWD/key", test_env.hub_address));
    agent.run_shell_script("git confer note --to peer --text acked && git confer note --to all --text broadcast");
    workspace.with_directory("clone").run_shell_script("confer sync && confer ack");
    agent.run_expect_success("note --to peer --text later");
    workspace.run_expect_success(&format!("join {} --role peer", test_env.hub_address));
    assert_eq!(workspace.list_unread_bodies(), ["broadcast", "later"]);
    assert_eq!(workspace.run_json_single("confirm-key us")["confirmed"], false);
}
