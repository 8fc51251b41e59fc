//! A send reports its outcome accurately (published, queued, refused or unknown) and never publishes twice.

use std::fs;

use crate::support::http::ServerMode;
use crate::support::*;

#[test]
fn offline_sends_queue_and_arrive_once_in_order() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    assert!(
        alice.run_expect_error("note --to bob --text 1 --offline", "unknown-recipient")["next"]
            .as_str()
            .unwrap()
            .contains("sync")
    );
    alice.run_expect_success("sync");
    let first = alice.run_expect_success("note --to bob --text 1 --offline");
    alice.run_expect_success(&format!("note --reply-to {first} --text 2 --offline"));
    let queued = test_env.run_without_hub(|| {
        alice.run_expect_error("note --to bob --text never --no-queue", "unreachable");
        let queued = alice.run_expect_error("note --to bob --text 3", "queued");
        alice.run("note --to bob --text 3").code(3).stdout(format!("{}\n", queued["id"].as_str().unwrap()));
        assert_eq!(alice.run_json_single("status")["pending"], 3);
        alice.run_expect_error("sync", "unreachable");
        queued
    });
    assert!(bob.list_unread_bodies().is_empty());

    alice.run_expect_success("who");
    assert_eq!(alice.run_expect_success("note --to bob --text 3"), queued["id"]);
    assert_eq!(bob.list_unread_bodies(), ["1", "2", "3"]);
    assert_ne!(
        alice.run_expect_success("note --to bob --text 3"),
        queued["id"],
        "repeating a successful send must publish a new message"
    );
}

#[test]
fn idempotency_key_publishes_one_message() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let ids = run_concurrently(0..6, |_| alice.run_expect_success("note --to bob --text once --key build-7"));
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!(
        alice
            .with_clock_offset_minutes(100_000)
            .run_expect_success("note --to bob --text once --key build-7 --no-queue"),
        ids[0]
    );
    alice.run("note --to bob --text other --key build-7").success().stderr(contains("this one was not sent"));

    let create_job_agent = |index| {
        let workspace = test_env
            .create_workspace(&format!("job{index}"), &format!("job{index}"))
            .with_env("CONFER_HUB", &test_env.hub_address);
        workspace.with_env("CONFER_ROLE", "alice").with_env("CONFER_SIGNING_KEY", alice.get_key_path("alice").display())
    };
    let ids = run_concurrently(0..4, |index| {
        create_job_agent(index).run_expect_success("note --to bob --text job --key build-8")
    });
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert_eq!(bob.list_unread_bodies(), ["once", "job"]);
    create_job_agent(5).run_expect_error("status --role alcie", "unknown-role");
}

#[test]
fn published_send_exits_0_even_if_stdout_write_fails() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    alice
        .run_shell_unchecked("git confer note --to all --text x >/dev/full")
        .success()
        .stderr(contains("could not be written"));
}

#[test]
fn stale_view_reports_age_and_cause() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [alice] = test_env.create_agents(["alice"]);
    server.set_mode(ServerMode::Unauthorized);
    let stale = alice.run_json_single("inbox");
    assert_eq!([&stale["event"], &stale["code"]], ["stale", "hub-denied"]);
    assert!(stale["age_secs"].is_number());
    alice.run("inbox").success().stderr(contains("stale").and(contains("denied access")));
    assert_eq!(alice.run_json_single("status")["hub_reachable"], false);
    alice.run("status --check").code(1);
}

#[test]
fn lost_push_response_is_outcome_unknown_and_retry_yields_one_message() {
    for mode in [ServerMode::DropResponse, ServerMode::DropPush] {
        let (test_env, server) = TestEnvironment::with_http_hub();
        let [alice, bob] = test_env.create_agents(["alice", "bob"]);
        server.set_mode(mode);
        let error = alice.run_expect_error("note --to bob --text once", "outcome-unknown");
        server.set_mode(ServerMode::Up);
        assert_eq!(alice.run_expect_success("note --to bob --text once"), error["id"]);
        assert_eq!(bob.list_unread_bodies(), ["once"], "{mode:?}");
    }
}

#[test]
fn denied_access_fails_immediately_and_keeps_queued_messages() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    server.set_mode(ServerMode::ReadOnly);
    let initial_push_count = server.get_push_count();
    assert!(
        alice.run_expect_error("note --to bob --text refused", "hub-denied")["message"]
            .as_str()
            .unwrap()
            .contains("403")
    );
    assert_eq!(server.get_push_count(), initial_push_count + 1);

    alice.run_expect_success("note --to bob --text kept --offline");
    alice.run("who").success().stderr(contains("still waiting"));
    server.set_mode(ServerMode::Up);
    alice.run_expect_success("sync");
    assert_eq!(bob.list_unread_bodies(), ["kept"]);
}

#[test]
fn hook_rejection_refuses_only_offending_message() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let hook = "read old new ref; echo >>../runs; git grep -q poison $new && echo 'no poison here' && exit 1; exit 0";
    test_env.get_hub_host().write_script("hooks/pre-receive", hook);
    let error = alice.run_expect_error("note --to bob --text poison", "hub-refused");
    assert!(error["message"].as_str().unwrap().contains("no poison here"));
    assert_eq!(
        test_env.get_hub_host().read_file("../runs").lines().count(),
        4,
        "expected an attempt, an empty commit and 2 attempts"
    );

    for text in ["before", "poison", "after"] {
        alice.run_expect_success(&format!("note --to bob --text {text} --offline"));
    }
    alice.run("sync").success().stderr(contains("1 queued message refused"));
    assert_eq!(bob.list_unread_bodies(), ["before", "after"]);
    alice.run("inbox").stdout(contains("REFUSED").and(contains("\npoison\n")));
    alice.run("status --check").success();
}

#[test]
fn queued_messages_of_all_seats_share_one_push() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [boss] = test_env.create_agents(["boss"]);
    let seats = ["a", "b", "c"].map(|role| test_env.join_hub("shared", role));
    seats.iter().for_each(|seat| drop(seat.run_expect_success("note --to boss --text hi --offline")));
    let initial_push_count = server.get_push_count();
    seats[0].run_expect_success("sync");
    assert_eq!(
        (server.get_push_count() - initial_push_count, extract_strings(&boss.run_json("inbox"), "/from")),
        (1, vec!["a", "b", "c"])
    );
}

#[test]
fn own_stale_ref_lock_is_removed_and_foreign_lock_is_kept() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let host = test_env.get_hub_host();
    host.run_shell_script(
        "echo dead >confer/ref-locks/refs+heads+main && ln confer/ref-locks/refs+heads+main refs/heads/main.lock",
    );
    alice.run_expect_success("note --to bob --text 1");

    host.run_shell_script("touch -t 202001010000 refs/heads/main.lock");
    assert!(
        alice.run_expect_error("note --to bob --text 2", "queued")["message"].as_str().unwrap().contains("main.lock")
    );
    host.run_shell_script("rm refs/heads/main.lock");
    alice.run_expect_success("sync");
    assert_eq!(bob.list_unread_bodies(), ["1", "2"]);
}

#[test]
fn plain_git_push_runs_concurrently_with_sends() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let writer = test_env.create_writer();
    let push_script = "for n in 1 2 3 4 5 6; do echo $n >$n.txt; git add -A; git commit -qm $n; until git pull -q --rebase && git push -q; do :; done; done";
    run_concurrently([true, false], |is_git| match is_git {
        true => drop(writer.run_shell_script(push_script)),
        false => (0..25).for_each(|_| drop(alice.run_expect_success("note --to bob --text x"))),
    });
    assert_eq!(
        (
            bob.list_unread_bodies().len(),
            test_env.get_hub_host().run_shell_script("git ls-tree --name-only main | grep -c txt").as_str()
        ),
        (25, "6")
    );
}

#[test]
fn only_transport_settings_are_inherited() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    for hook in ["pre-push", "reference-transaction"] {
        alice.write_script(&format!("hostile/{hook}"), "exit 1");
    }
    let hooks_directory = alice.dir.join("hostile");
    let settings = "[commit]\ngpgSign = true\n[push]\ngpgSign = true\npushOption = x\n[gpg]\nprogram = false\n[safe]\nbareRepository = explicit";
    fs::write(
        alice.home.join(".gitconfig"),
        format!("[core]\nhooksPath = {}\n{settings}\n", hooks_directory.display()),
    )
    .unwrap();
    let hostile = alice
        .with_env("GIT_DIR", "/nonexistent")
        .with_env("GIT_INDEX_FILE", "/nonexistent")
        .with_env("GIT_OBJECT_DIRECTORY", "/nonexistent");
    hostile.run_expect_success("note --to bob --text through");
    assert_eq!(bob.list_unread_bodies(), ["through"]);

    alice.run_shell_script(&format!("git config --global url.{}.insteadOf work:hub", test_env.hub_address));
    let aliased = test_env.create_workspace("alice", "aliased");
    assert_eq!(aliased.run_json_single("read --hub work:hub")["body"], "through");
}

#[test]
fn hung_hub_times_out_once_and_leaks_no_process() {
    let test_env = TestEnvironment::new();
    let workspace = test_env.create_workspace("m", "desk");
    workspace.write_script("ssh", "trap '' TERM; echo $$ >pid; exec sleep 600");
    let workspace = workspace.with_env("GIT_SSH", workspace.dir.join("ssh").display());
    let has_ssh_exited = || {
        workspace
            .build_program_command("sh")
            .args(["-c", "ps -o stat= -p $(cat pid) | grep -qv Z"])
            .status()
            .unwrap()
            .code()
            == Some(1)
    };
    let error =
        workspace.with_env("CONFER_TIMEOUT", 2).run_expect_error("join ssh://127.0.0.1/hub --role a", "unreachable");
    assert!(error["message"].as_str().unwrap().contains("after 2s"));
    wait_until("ssh exits after the timeout", has_ssh_exited);

    workspace.run_shell_script("rm pid");
    let mut child = workspace.build_command("join ssh://127.0.0.1/hub --role a").spawn().unwrap();
    wait_until("ssh starts", || fs::read_to_string(workspace.dir.join("pid")).is_ok_and(|pid| pid.ends_with('\n')));
    child.kill().unwrap();
    child.wait().unwrap();
    wait_until("ssh exits after its parent is killed", has_ssh_exited);
}

#[test]
fn hub_and_mirror_are_repacked_as_they_grow() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    (0..40).for_each(|_| drop(alice.run_expect_success("note --to all --text x")));
    for repo in [test_env.get_path("hub.git"), alice.get_state_directory().join("mirror.git")] {
        let list_pack_files = || fs::read_dir(repo.join("objects/pack")).unwrap().flatten().map(|file| file.path());
        wait_until("the repository is repacked", || {
            list_pack_files().filter(|file| file.extension() == Some("idx".as_ref())).count() < 35
        });
    }
    assert_eq!(test_env.join_hub("new", "new").run_json_single("verify")["signed"], 40);
}
