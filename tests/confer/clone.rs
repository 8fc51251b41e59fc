//! Ordinary git on `confer::` remotes.

use crate::support::*;

fn set_up_clone() -> (TestEnvironment, Agent, Agent) {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let bob = test_env.join_in_clone("bob");
    (test_env, alice, bob)
}

/// Returns scripts that each violate the push rule, paired with the expected rejection text.
pub fn prepare_forbidden_pushes(
    test_env: &TestEnvironment,
    alice: &Agent,
    clone: &Agent,
) -> Vec<(String, &'static str)> {
    let request = alice.run_expect_success("request --to alice --text original");
    let path = test_env.get_hub_host().run_shell_script(&format!("git grep -l {request} main | cut -d: -f2"));
    for (name, text) in [
        ("own", format_message_file("1", "bob", "to: alice", "x")),
        ("borrowed", format_message_file("2", "alice", "to: alice", "x")),
        ("short", format_message_file("5", "bob", &format!("reply_to: {}", shorten_id(&request)), "x")),
        ("typo", format_message_file("3", "bob", "to: alcie", "x")),
        ("seizing", format_message_file("4", "bob", &format!("type: done\nof: {request}"), "x")),
    ] {
        clone.write_file(&format!("../{name}.md"), text);
    }
    let commit = "git add -A && git commit -q -m x";
    let build_add_script = |name: &str| format!("cp ../{name}.md threads/general && {commit}");
    vec![
        (format!("{} --no-gpg-sign", build_add_script("own")), "it is unsigned"),
        (build_add_script("borrowed"), "speaks for alice"),
        (build_add_script("typo"), "did you mean alice?"),
        (build_add_script("short"), "too short to link"),
        (build_add_script("seizing"), "only its requester or an addressee"),
        (format!("echo more >>{path} && {commit}"), "was edited"),
        (format!("git rm -q {path} && {commit}"), "was deleted"),
        (format!("echo junk >threads/general/junk.md && {commit}"), "first line is not `---`"),
        (format!("echo more >>roles/alice.md && {commit}"), "alice did not sign it"),
        (
            format!("git reset -q --hard HEAD~ && touch x && {commit} && git pull -q --no-rebase --no-edit"),
            "it is a merge",
        ),
        ("git commit -q --amend --allow-empty -m rewritten".into(), "forces main"),
        ("git reset -q --hard HEAD~".into(), "forces main"),
    ]
}

#[test]
fn invalid_push_is_rejected_with_the_commit_the_reason_and_a_hint() {
    let (test_env, alice, bob) = set_up_clone();
    let pushes = prepare_forbidden_pushes(&test_env, &alice, &bob);
    let tip = test_env.get_hub_tip();
    for (change, reason) in pushes {
        let commit = bob.run_shell_script(&format!(
            "git fetch -q && git reset -q --hard origin/main && {change} && git rev-parse --short=10 HEAD"
        ));
        let rejection =
            contains(format!("confer: ‼ commit {commit}: ")).and(contains(reason)).and(contains("confer: · "));
        bob.run_shell_unchecked("git push --force").code(1).stderr(rejection.and(contains("[remote rejected]")));
    }
    bob.run_shell_unchecked("git push --force-with-lease").code(1).stderr(contains("forces main"));
    bob.run_shell_unchecked("git push origin :main").code(1).stderr(contains("deletes main"));
    bob.run_shell_unchecked("git push origin HEAD:refs/heads/topic").code(1).stderr(contains("no other branches"));
    assert_eq!(test_env.get_hub_host().run_shell_script("git for-each-ref --format='%(objectname)' refs/heads"), tip);
    assert!(alice.list_alarm_kinds().is_empty() && bob.list_alarm_kinds().is_empty());
}

#[test]
fn stale_force_with_lease_and_atomic_push_of_other_refs_publish_nothing() {
    let (test_env, alice, bob) = set_up_clone();
    alice.run_expect_success("note --to bob --text moved");
    let tip = test_env.get_hub_tip();
    bob.run_shell_script("git commit -q --allow-empty -m x");
    bob.run_shell_unchecked("git push --force-with-lease").code(1).stderr(contains("stale info"));
    bob.run_shell_unchecked("git pull -q && git push --atomic origin main main:topic")
        .code(1)
        .stderr(contains("atomic"));
    assert_eq!(test_env.get_hub_tip(), tip);
}

#[test]
fn remote_helper_reports_unsupported_options_and_missing_hubs() {
    let (test_env, _alice, bob) = set_up_clone();
    for option in ["--depth 1", "--shallow-since=2020-01-01"] {
        bob.run_shell_unchecked(&format!("git clone {option} confer::{} ../new", test_env.hub_address))
            .failure()
            .stderr(contains("shallow"));
        assert!(!test_env.get_path("new").exists());
    }
    let partial = format!(
        "git clone -q --filter=blob:none confer::{} ../new && git -C ../new pull -q && git -C ../new fsck",
        test_env.hub_address
    );
    bob.run_shell_unchecked(&partial).success().stderr(contains("cannot make a partial clone"));
    bob.run_shell_unchecked("git commit -q --allow-empty -m x && git push -o ci.skip")
        .failure()
        .stderr(contains("push-option"));
    bob.run_shell_unchecked("git clone confer::/nowhere/hub.git ../none")
        .failure()
        .stderr(contains("no repository at /nowhere/hub.git"));
    test_env.run_without_hub(|| bob.run_shell_unchecked("git fetch").failure().stderr(contains("no repository")));
}

#[test]
fn fetch_reports_each_forgery_once_per_clone_even_when_quiet() {
    let (test_env, _alice, bob) = set_up_clone();
    bob.run_shell_script(&format!("git clone -q confer::{} ../second", test_env.hub_address));
    test_env.create_writer().publish_file(
        "threads/general/a.md",
        &format_message_file("1", "alice", "to: bob", "forged"),
        None,
    );
    for clone in [&bob, &bob.with_directory("../second")] {
        clone
            .run_shell_unchecked("git pull -q")
            .success()
            .stderr(contains("FORGERY").count(1).and(contains("new message").not()));
        clone.run_shell_unchecked("git pull -q").success().stderr("");
    }
}

#[test]
fn rewritten_hub_never_updates_the_tracking_ref() {
    let (test_env, alice, bob) = set_up_clone();
    alice.run_expect_success("note --to bob --text kept");
    bob.run_shell_script("git pull -q");
    let (accepted, writer) = (test_env.get_hub_tip(), test_env.create_writer());
    for rewrite in ["git reset -q --hard HEAD~", "git commit -q --allow-empty -m other"] {
        writer.run_shell_script(rewrite);
        writer.force_push();
        // With the objects already present, git never asks the helper to fetch.
        bob.run_shell_script(&format!("git fetch -q {} main", test_env.hub_address));
        for command in ["git fetch", "git fetch --prune --force", "git pull"] {
            bob.run_shell_unchecked(command).success().stderr(contains("REWRITTEN HISTORY"));
            assert_eq!(bob.run_shell_script("git rev-parse origin/main"), accepted);
        }
    }
    assert_eq!(
        bob.run_shell_script(&format!(
            "git clone -q confer::{} ../new && git -C ../new rev-parse HEAD",
            test_env.hub_address
        )),
        accepted
    );
    bob.run_shell_unchecked("git commit -q --allow-empty -m x && git push").code(1).stderr(contains("rewritten"));
}

#[test]
fn draft_can_be_edited_committed_and_pushed() {
    let (test_env, alice, bob) = set_up_clone();
    alice.run_expect_error("append --draft --to bob", "bad-input");
    let (tip, path) = (test_env.get_hub_tip(), bob.run_expect_success("append --draft --to alice --topic plans"));
    assert_eq!(test_env.get_hub_tip(), tip);
    bob.run_shell_script(&format!(
        "echo 'Written by hand' >>{path} && git add -A && git commit -q -m note && git push -q"
    ));
    let received = alice.run_json_single("inbox");
    assert_eq!(
        [&received["summary"], &received["topic"], &received["trust"]["status"]],
        ["Written by hand", "plans", "first-sight"]
    );
    assert_eq!(bob.run_json_single("read")["proximity"], "same_repo");
}

#[test]
fn send_fast_forwards_only_a_clean_checkout_of_main() {
    let (test_env, _alice, bob) = set_up_clone();
    bob.run_expect_success("note --to alice --text 1");
    assert_eq!(
        bob.run_shell_script("git rev-parse HEAD origin/main | uniq; git status --porcelain"),
        test_env.get_hub_tip()
    );
    for change in ["echo dirty >>README.md", "git commit -q -a -m local", "git checkout -q -b elsewhere origin/main"] {
        let status_script = "git rev-parse HEAD; git status --porcelain";
        let before = bob.run_shell_script(&format!("{change}; {status_script}"));
        bob.run_expect_success("note --to alice --text more");
        assert_eq!(bob.run_shell_script(status_script), before);
    }
}

#[test]
fn join_enables_signing_in_a_plain_clone_and_leave_disables_it() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let carol = test_env.create_workspace("carol", "carol");
    carol.run_shell_script(&format!(
        "git clone -q {} . && git config user.name Mine && git confer join --role carol",
        test_env.hub_address
    ));
    carol.write_file(
        "threads/general/a.md",
        format!("\u{feff}{}", format_message_file("1", "Carol", "to: ALICE", "hi").replace('\n', "\r\n")),
    );
    alice.run_expect_success("note --to carol --text meanwhile");
    carol.run_shell_script(
        "git config --global pull.ff only && git add -A && git commit -q -m note && git pull -q && git push -q",
    );
    assert_eq!(alice.list_unread_bodies(), ["hi"]);
    carol.run_expect_success("leave");
    assert_eq!(carol.run_shell_script("git config --local --get-regexp 'user|gpg|pull'"), "user.name Mine");
}

#[test]
fn mirror_clones_added_remotes_and_rewritten_urls_work() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [alice] = test_env.create_agents(["alice"]);
    alice.run_expect_success("note --to all --text hi");
    let (hub, reader, push_count) =
        (&test_env.hub_address, test_env.create_workspace("reader", "reader"), server.get_push_count());
    let refs = format!(
        "{}\n{}",
        test_env.get_hub_tip(),
        test_env.get_hub_host().run_shell_script("git rev-parse refs/presence/alice")
    );
    let list_refs = "for-each-ref --format='%(objectname)' refs/presence refs/heads/main refs/remotes/hub/main | sort";
    let sorted = reader.run_shell_script(&format!("echo '{refs}' | sort"));
    assert_eq!(
        reader.run_shell_script(&format!("git clone -q --mirror confer::{hub} m.git && git -C m.git {list_refs}")),
        sorted
    );
    assert_eq!(
        reader.run_shell_script(&format!(
            "git init -q r && cd r && git remote add hub confer::{hub} && git fetch -q hub && git {list_refs}"
        )),
        sorted
    );
    reader.run_shell_script(&format!(
        "git config --global url.confer::{hub}.insteadOf {hub} && git clone -q {hub} c && git -C c fsck"
    ));
    assert_eq!(server.get_push_count(), push_count, "a clone with no role only reads");
}
