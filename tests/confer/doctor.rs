//! Each `doctor` finding includes a fix, and fails `--check` until the fix is applied.

use crate::support::http::ServerMode;
use crate::support::*;

fn list_failed_checks(agent: &Agent) -> Vec<String> {
    let mut checks = agent.run_json("doctor");
    checks.retain(|check| check["ok"] == false);
    assert!(checks.iter().all(|check| check["fix"].is_string()));
    agent.run("doctor --check").code(i32::from(!checks.is_empty()));
    extract_strings(&checks, "/check").into_iter().map(Into::into).collect()
}

#[test]
fn each_fault_is_reported_in_isolation_and_cleared_by_its_fix() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    assert_eq!(list_failed_checks(&test_env.create_workspace("nobody", "nobody")), ["seat"]);
    let bob = test_env.join_in_clone("bob");
    assert_eq!(list_failed_checks(&bob), ["confirmed-keys", "second-copy"]);
    bob.run_expect_success("confirm-key alice --yes");
    test_env.get_hub_host().run_shell_script(
        "git init -q --bare ../backup.git && git remote add backup ../backup.git && git push -q backup main",
    );
    let hide_helper_script = format!(
        "mkdir -p ../bin && ln -sf $(which git git-confer ssh-keygen) ../bin && echo {}",
        test_env.get_path("bin").display()
    );
    assert_eq!(
        (
            list_failed_checks(&bob),
            list_failed_checks(&bob.with_env("PATH", bob.run_shell_script(&hide_helper_script)))
        ),
        (vec![], vec!["helper".to_owned()])
    );

    let key = bob.get_key_path("bob").display().to_string();
    for (fault, expected, fix) in [
        (format!("chmod 644 {key}"), &["permissions", "key"][..], format!("chmod 600 {key}")),
        ("chmod 755 ~/.confer".into(), &["permissions"], "chmod 700 ~/.confer".into()),
        (
            format!("mv {key} ../kept && cp {} {key}", alice.get_key_path("alice").display()),
            &["key"],
            format!("mv ../kept {key}"),
        ),
        ("git confer hooks uninstall".into(), &["hooks"], "git confer hooks install".into()),
    ] {
        bob.run_shell_script(&fault);
        assert_eq!(list_failed_checks(&bob), expected, "{fault}");
        bob.run_shell_script(&fix);
    }
    test_env.run_without_hub(|| {
        bob.run_expect_success("note --to alice --text later --offline");
        assert_eq!(list_failed_checks(&bob), ["reachable", "outbox"]);
    });
    test_env.create_writer().publish_file("threads/x/1.md", &format_message_file("1", "alice", "", "forged"), None);
    assert_eq!(list_failed_checks(&bob), ["alarms"]);
    bob.run_expect_success("alarms --ack all");
    assert!(list_failed_checks(&bob).is_empty());

    for (minutes, direction) in [(-20, "behind"), (20, "ahead")] {
        alice.run_expect_success("ack");
        alice.with_clock_offset_minutes(minutes).run_expect_success("poll");
        assert_eq!(list_failed_checks(&bob), ["clock"]);
        bob.run("doctor").stdout(contains(direction));
    }
}

#[test]
fn private_check_fails_only_if_the_hub_allows_anonymous_access() {
    let (mut test_env, server) = TestEnvironment::with_http_hub();
    let anonymous_url = test_env.hub_address.clone();
    test_env.hub_address = anonymous_url.replace("://", "://me:password@");
    let [alice] = test_env.create_agents(["alice"]);
    assert_eq!(list_failed_checks(&alice), ["private"]);
    server.set_mode(ServerMode::AuthenticationRequired);
    assert!(list_failed_checks(&alice).is_empty());

    let bob = test_env.create_workspace("bob", "bob");
    bob.run_shell_script(
        "git config --global credential.helper '!f() { echo username=me; echo password=password; }; f'",
    );
    bob.run_shell_script("printf 'machine 127.0.0.1 login me password password' >~/.netrc");
    bob.run_expect_success(&format!("join {anonymous_url} --role bob"));
    assert_eq!(list_failed_checks(&bob), ["confirmed-keys"]);
}
