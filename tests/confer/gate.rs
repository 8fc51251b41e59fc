//! The gate, tested with plain git clients.

use crate::clone::prepare_forbidden_pushes;
use crate::support::*;

fn set_up_gated_hub() -> (TestEnvironment, Agent, Agent) {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    test_env
        .get_hub_host()
        .run_shell_script("git confer hooks install --gate && git config receive.denyNonFastForwards false");
    let bob = test_env.create_workspace("bob", "bob");
    bob.run_shell_script(&format!("git clone -q {} . && git confer join --role bob", test_env.hub_address));
    (test_env, alice, bob)
}

#[test]
fn gate_rejects_the_same_pushes_as_the_remote_helper() {
    let (test_env, alice, bob) = set_up_gated_hub();
    let pushes = prepare_forbidden_pushes(&test_env, &alice, &bob);
    let tip = test_env.get_hub_tip();
    // As under an SSH login whose PATH lacks git-confer.
    let plain_git_client = bob.without_git_confer();
    for (change, reason) in pushes {
        plain_git_client.run_shell_script(&format!("git fetch -q && git reset -q --hard origin/main && {change}"));
        plain_git_client
            .run_shell_unchecked("git push --force")
            .code(1)
            .stderr(contains("remote: confer: ‼ commit ").and(contains(reason)));
    }
    plain_git_client.run_shell_unchecked("git push origin :main").code(1).stderr(contains("deletes main"));
    let rejection = plain_git_client.run_shell_unchecked("git push origin HEAD:refs/heads/$(printf 'x\\377')").code(1);
    assert!(String::from_utf8_lossy(&rejection.get_output().stderr).contains("refs/heads/x\u{fffd} is not main"));
    assert_eq!(test_env.get_hub_host().run_shell_script("git for-each-ref --format='%(objectname)' refs/heads"), tip);

    plain_git_client.run_shell_script("git reset -q --hard origin/main && cp ../own.md threads/general && git add -A && git commit -q -m x && git push -q");
    assert_eq!(alice.list_unread_bodies(), ["original", "x"]);
}

#[test]
fn gate_rejects_forged_replayed_and_deleted_heartbeats() {
    let (test_env, alice, bob) = set_up_gated_hub();
    bob.run_expect_success("note --to alice --text beat");
    let old_heartbeat = bob.run_shell_script("git fetch -q origin refs/presence/bob && git rev-parse FETCH_HEAD");
    bob.with_clock_offset_minutes(2).run_expect_success("note --to alice --text again");
    alice.run_expect_success("note --to bob --text beat");
    let heartbeat_refs = test_env.get_hub_host().run_shell_script("git for-each-ref refs/presence");
    for (refspec, reason) in [
        (format!("{old_heartbeat}:refs/presence/alice"), "not signed by its role's key"),
        (
            format!("$(git commit-tree --no-gpg-sign -m x {old_heartbeat}^{{tree}}):refs/presence/bob"),
            "not signed by its role's key",
        ),
        (format!("{old_heartbeat}:refs/presence/bob"), "older"),
        (format!("{old_heartbeat}:refs/presence/nobody"), "no role"),
        (":refs/presence/alice".into(), "not a heartbeat"),
    ] {
        bob.run_shell_unchecked(&format!("git push --force origin {refspec}")).code(1).stderr(contains(reason));
    }
    assert_eq!(test_env.get_hub_host().run_shell_script("git for-each-ref refs/presence"), heartbeat_refs);
}

#[test]
fn gated_hub_serves_valid_clients_from_its_first_commit() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    test_env.get_hub_host().run_expect_success("hooks install --gate");
    crate::scenarios::assert_all_commands_work(&test_env);
    test_env.create_writer().commit(None).run_shell_unchecked("git push").code(1).stderr(contains("unsigned"));
}

#[test]
fn concurrent_senders_all_pass_the_gate() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    test_env.get_hub_host().run_expect_success("hooks install --gate");
    let agents = test_env.create_agents(["a", "b", "c", "d"]);
    run_concurrently(&agents, |agent| agent.run_expect_success("note --to all --text x"));
    assert_eq!(agents[0].list_unread_bodies().len(), 3);
}

#[test]
fn gate_chains_the_existing_hook_and_fails_open() {
    let test_env = TestEnvironment::new();
    let [_alice] = test_env.create_agents(["alice"]);
    let (host, writer) = (test_env.get_hub_host(), test_env.create_writer());
    host.write_script("hooks/pre-receive", "cut -d' ' -f3 >../seen; test ! -e ../closed");
    host.run_expect_success("hooks install --gate");
    writer.commit(None).run_shell_unchecked("git push").code(1).stderr(contains("unsigned"));
    assert_eq!(host.read_file("../seen"), "refs/heads/main\n");

    writer.write_script("../broken/git-confer", "exit 1");
    let broken =
        writer.with_env("PATH", format!("{}:{}", test_env.get_path("broken").display(), Agent::build_search_path()));
    broken.run_shell_unchecked("touch ../closed; git push").code(1);
    broken.run_shell_unchecked("rm ../closed; git push").success().stderr(contains("the gate could not run"));
    host.run_expect_success("hooks uninstall --gate");
    writer.commit(None).push();
    assert!(host.read_file("hooks/pre-receive").contains("../seen"));
}

#[test]
fn gate_accepts_only_the_restore_after_an_out_of_band_rewrite() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    test_env.get_hub_host().run_expect_success("hooks install --gate");
    let [alice] = test_env.create_agents(["alice"]);
    alice.run_expect_success("note --to all --text kept");
    let rewrite = "git -c user.name=x -c user.email=x@example.test commit-tree -p main~ -m x main~^{tree}";
    test_env.get_hub_host().run_shell_script(&format!("git update-ref refs/heads/main $({rewrite})"));
    test_env
        .create_workspace("new", "new")
        .run(&format!("join {} --role new", test_env.hub_address))
        .code(3)
        .stderr(contains("rewritten"));
    assert_eq!(alice.run_json_single("recover --restore --yes")["outcome"], "merged");
    assert_eq!(test_env.join_hub("bob", "bob").run_json_single("read")["body"], "kept");
}
