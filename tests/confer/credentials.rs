//! Any configuration that lets git access a remote from a worktree also lets git-confer access the hub.

use crate::support::http::ServerMode;
use crate::support::*;

const CREDENTIAL_HELPER_SCRIPT: &str = "echo $1 >>~/helper-calls; echo username=u; echo password=p";

#[test]
fn credentials_are_read_from_every_source_that_git_uses() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [boss] = test_env.create_agents(["boss"]);
    server.set_mode(ServerMode::AuthenticationRequired);
    let header = "'Authorization: Basic dTpw'";
    let setups = [
        format!("git config http.{}.extraheader {header}", test_env.hub_address),
        "git config credential.helper \"$HOME/helper\"".into(),
        format!("git config url.{}.insteadOf {}", test_env.hub_address.replace("//", "//u:p@"), test_env.hub_address),
        format!(
            "git config -f ~/work http.extraheader {header}; git config --global includeIf.gitdir:$PWD/.path ~/work"
        ),
        "git config core.askPass /bin/echo".into(),
    ];
    for (index, setup) in setups.iter().enumerate() {
        let project = test_env.create_project(&format!("machine{index}"), &format!("project{index}"));
        project.write_script(&format!("{}/helper", project.home.display()), CREDENTIAL_HELPER_SCRIPT);
        project.run_expect_error(&format!("join {} --role r{index}", test_env.hub_address), "hub-denied");
        project.run_shell_script(&format!("{setup}; git ls-remote {}", test_env.hub_address));
        project.run_expect_success(&format!("join {} --role r{index}", test_env.hub_address));
        project.run_expect_success("note --to boss --text hello");
        project.run_shell_unchecked("grep -rq -e dTpw -e u:p@ ~/.confer").code(1);
    }
    assert_eq!(boss.with_env("GIT_ASKPASS", "/bin/echo").list_unread_bodies().len(), setups.len());
}

#[test]
fn project_ssh_command_is_used() {
    let test_env = TestEnvironment::new();
    test_env.create_bare_hub();
    let project = test_env.create_project("machine", "project");
    project.write_script("ssh", "for command; do :; done; exec sh -c \"$command\"");
    project.run_shell_script("git config core.sshCommand ./ssh && git config ssh.variant simple");
    project.run_expect_success(&format!("init hub.invalid:{} --role alice", test_env.hub_address));
    let id = project.run_expect_success("note --to all --text hello");
    test_env.get_hub_host().run_shell_script(&format!("git grep -q {id} main"));
}

#[test]
fn spurious_401_does_not_erase_the_stored_credential() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let [alice] = test_env.create_agents(["alice"]);
    alice.write_script("helper", CREDENTIAL_HELPER_SCRIPT);
    alice.run_shell_script("git config --global credential.helper \"$PWD/helper\"");
    server.set_mode(ServerMode::Unauthorized);
    alice.run("sync").code(3);
    let calls = alice.run_shell_script("cat ~/helper-calls");
    assert!(calls.contains("get") && !calls.contains("erase"), "{calls}");
}
