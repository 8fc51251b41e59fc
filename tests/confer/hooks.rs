//! Git hooks: coexistence with existing hooks, and new-message notifications.

use crate::support::*;

fn create_plain_clone(test_env: &TestEnvironment, role: &str) -> Agent {
    let clone = test_env.create_workspace(role, role);
    clone.run_shell_script(&format!("git clone -q {} .", test_env.hub_address));
    clone
}

/// Returns a copy of `agent` whose `PATH` starts with a stub `git-confer` that runs `body`.
fn with_stub_binary(agent: &Agent, body: &str) -> Agent {
    agent.write_script("../stand-in/git-confer", body);
    agent.with_env("PATH", format!("{}/../stand-in:{}", agent.dir.display(), Agent::build_search_path()))
}

#[test]
fn pull_from_a_plain_remote_folds_and_prints_each_notice_once() {
    let (http_env, _server) = TestEnvironment::with_http_hub();
    for test_env in [TestEnvironment::new(), http_env] {
        let [alice] = test_env.create_agents(["alice"]);
        let bob = create_plain_clone(&test_env, "bob");
        bob.run_expect_success("join --role bob");
        alice.run_expect_success("note --to bob --text 1");
        alice.run_expect_success("note --to bob --text 2");
        test_env.create_writer().publish_file(
            "threads/general/a.md",
            &format_message_file("1", "alice", "to: bob", "forged"),
            None,
        );
        bob.run_shell_script("git commit -q --allow-empty -m local");
        let notices =
            contains("confer: · 2 new messages for bob from alice").count(1).and(contains("FORGERY").count(1));
        bob.run_shell_unchecked("git pull -q").success().stderr(notices);
        bob.run_shell_unchecked("git pull -q && git pack-refs --all").success().stderr("");
        wait_until("the hook has indexed both messages as unread", || {
            bob.run_json_single("status --offline")["unread"] == 2
        });
    }
}

#[test]
fn tracking_ref_is_not_trusted_as_the_hub_tip() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    let [alice] = test_env.create_agents(["alice"]);
    let bob = create_plain_clone(&test_env, "bob");
    bob.run_shell_script(
        "git confer join --role bob && git init -q --bare ../fork && git config remote.origin.pushurl ../fork",
    );
    bob.run_shell_script("git commit -q --allow-empty -m elsewhere && git push -q");
    bob.run_expect_success("note --to alice --text hi");
    assert_eq!((alice.list_unread_bodies(), bob.list_alarm_kinds()), (vec!["hi".into()], vec![]));
}

#[test]
fn post_merge_hook_notifies_if_the_fetch_did_not() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let bob = test_env.join_in_clone("bob");
    alice.run_expect_success("note --to bob --text hi");
    bob.run_shell_unchecked("git -c core.hooksPath=/dev/null fetch -q && git merge -q")
        .success()
        .stderr(contains("1 new message"));
}

#[test]
fn push_to_a_bare_hub_is_folded_on_its_host() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    alice.run_expect_success(&format!("hooks install --hub {}", test_env.hub_address));
    test_env
        .create_writer()
        .write_file("threads/general/a.md", format_message_file("1", "alice", "to: alice", "pushed"));
    let pusher = Agent { home: alice.home.clone(), ..test_env.create_workspace("writer", "writer") };
    pusher.run_shell_script(
        "git add -A && git -c user.name=x -c user.email=x@example.test commit -q -m x && git push -q",
    );
    assert_eq!(alice.run_json_single("read --offline")["body"], "pushed");
}

#[test]
fn only_an_update_of_the_hub_branch_spawns_a_process() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let bob = test_env.join_in_clone("bob");
    let bob =
        with_stub_binary(&bob, &format!("echo \"$*\" >>../runs; exec {} \"$@\"", env!("CARGO_BIN_EXE_git-confer")));
    bob.run_shell_script(
        ": >../runs; git pull -q; git branch x; git tag y; git commit -q --allow-empty -m z; git reset -q --hard HEAD~",
    );
    assert_eq!(bob.read_file("../runs"), "");
    alice.run_expect_success("note --to bob --text hi");
    bob.run_shell_script("git fetch -q && git pull -q");
    assert_eq!(bob.read_file("../runs"), "hook reference-transaction\n");
}

#[test]
fn missing_or_broken_git_confer_never_blocks_git() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let bob = create_plain_clone(&test_env, "bob");
    bob.run_expect_success("join --role bob");
    let missing_binary = bob.without_git_confer();
    let corrupt = bob.with_env("CONFER_HOME", "/dev/null/x");
    for clone in [with_stub_binary(&bob, "touch ~/crashed; echo noise; kill -SEGV $$"), missing_binary, corrupt] {
        alice.run_expect_success("note --to bob --text hi");
        assert_eq!(clone.run_shell_script("git pull -q && git rev-parse HEAD"), test_env.get_hub_tip());
    }
    assert!(bob.home.join("crashed").exists());
}

#[test]
fn existing_hook_is_chained_and_restored_on_uninstall() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let bob = create_plain_clone(&test_env, "bob");
    // Like many hook managers, it finds its library and the hook name from `$0`.
    bob.write_file(".git/hooks/library", "log() { echo \"${0##*/} $1: $(cut -d' ' -f3)\" >>../log; }");
    let hook = ". \"${0%/*}/library\"; log $1; ! grep -q forbidden ../log";
    for name in ["reference-transaction", "post-merge"] {
        bob.write_script(&format!(".git/hooks/{name}"), hook);
    }
    let listing = "cd .git && cksum hooks/* && ls -d hooks* && ls -l hooks | cut -c1-10";
    let before = bob.run_shell_script(listing);
    bob.run_expect_success("join --role bob");
    assert!(bob.run_json("hooks install").iter().all(|hook| hook["installed"] == true && hook["chained"].is_string()));

    alice.run_expect_success("note --to bob --text hi");
    bob.run_shell_unchecked(": >../log; git pull -q").success().stderr(contains("1 new message"));
    for line in [
        "reference-transaction prepared: refs/remotes/origin/main",
        "committed: refs/remotes/origin/main",
        "post-merge 0: ",
    ] {
        assert!(bob.read_file("../log").contains(line), "{line}");
    }
    bob.run_shell_unchecked("git branch forbidden").failure();

    bob.run_expect_success("hooks uninstall");
    bob.run_expect_success("hooks uninstall");
    bob.run("hooks status --check").code(1);
    assert_eq!(bob.run_shell_script(listing), before);
}

#[test]
fn second_install_never_overwrites_the_saved_hook() {
    let test_env = TestEnvironment::new();
    let [_alice] = test_env.create_agents(["alice"]);
    let clone = create_plain_clone(&test_env, "bob");
    clone.write_script(".git/hooks/post-merge", "echo first");
    clone.run_expect_success("hooks install");
    clone.write_script(".git/hooks/post-merge", "echo second");
    clone.run_expect_error("hooks install", "already-exists");
    assert_eq!(clone.run_shell_script(".git/hooks.before-confer/post-merge; .git/hooks/post-merge"), "first\nsecond");
    test_env
        .create_workspace("m", "project")
        .run_shell_unchecked("git init -q && git confer hooks install")
        .code(3)
        .stderr(contains("neither a clone"));
}

#[test]
fn hooks_follow_hooks_path_and_each_worktree_has_its_own_role() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let bob = create_plain_clone(&test_env, "bob");
    bob.run_shell_script(&format!(
        "git config core.hooksPath {} && git confer join --role bob",
        test_env.get_path("elsewhere").display()
    ));
    assert_eq!(bob.run_shell_script("ls ../elsewhere"), "post-merge\nreference-transaction");

    bob.run_shell_script("git worktree add -q --track -b second ../second origin/main");
    let carol = bob.with_directory("../second");
    carol.run_expect_success("join --role carol");
    assert_eq!(
        [bob.run_shell_script("git config user.name"), carol.run_shell_script("git config user.name")],
        ["bob", "carol"]
    );
    alice.run_expect_success("note --to carol --text hi");
    carol.run_shell_unchecked("git pull -q").success().stderr(contains("1 new message for carol"));
}

#[test]
fn join_does_not_modify_global_hooks_or_expose_shims_to_commits() {
    let test_env = TestEnvironment::new();
    let [_alice] = test_env.create_agents(["alice"]);
    let bob = create_plain_clone(&test_env, "bob");
    bob.run_shell_unchecked("git config --global core.hooksPath ~/hooks && git confer join --role bob")
        .success()
        .stderr(contains("no hooks"));
    assert!(!bob.home.join("hooks").exists());
    bob.run_shell_script(
        "git config core.hooksPath .githooks && git confer reconnect && git confer hooks status --check",
    );
    assert_eq!(bob.run_shell_script("git status --porcelain"), "");
}

#[test]
fn hook_rewritten_unchanged_by_its_manager_is_chained_again() {
    let test_env = TestEnvironment::new();
    test_env.create_agents(["alice"]);
    let bob = test_env.join_in_clone("bob");
    let rewrite_hook = || {
        bob.run_shell_script("rm -f .git/hooks/post-merge");
        bob.write_script(".git/hooks/post-merge", "echo managed")
    };
    for action in ["install", "install", "uninstall"] {
        rewrite_hook();
        bob.run_expect_success(&format!("hooks {action}"));
        assert_eq!(bob.run_shell_script(".git/hooks/post-merge 2>/dev/null"), "managed");
    }
    assert!(!bob.dir.join(".git/hooks.before-confer").exists());
}
