//! History is permanent, so secrets are rejected before publication and never echoed.

use assert_cmd::assert::Assert;

use crate::support::http::ServerMode;
use crate::support::*;

fn get_combined_output(result: &Assert) -> String {
    String::from_utf8_lossy(&[&result.get_output().stdout[..], &result.get_output().stderr].concat()).into()
}

#[test]
fn secret_in_message_card_or_push_is_rejected_without_echo() {
    let test_env = TestEnvironment::new();
    test_env.create_agents(["alice"]);
    let bob = test_env.join_in_clone("bob");
    let (token, tip) = (format!("ghp_{}", "a1B2".repeat(9)), test_env.get_hub_tip());
    let key = bob.get_key_path("bob").display().to_string();
    for command in [
        format!("git confer note --to alice --text 'use {token}'"),
        format!("git confer note --to alice --summary {token}"),
        format!("git confer note --to alice --body-file {key} --json"),
        format!("git confer describe --desc {token}"),
        format!("git confer join --role eve --no-bind --desc {token}"),
        format!(
            "echo {token} >>$(git confer append --draft --to alice --text x) && git add -A && git commit -qm m && git push"
        ),
        format!("cp {key} key && git add -A && git commit -qm m && git rm -q key && git commit -qm m && git push"),
        format!("git commit -q --allow-empty -m {token} && git push"),
    ] {
        let output =
            get_combined_output(&bob.run_shell_unchecked(&format!("git reset -q --hard {tip}; {command}")).failure());
        assert!(
            output.contains(" contain ") && !output.contains(&token) && !output.contains("b3Blbn"),
            "{command}: {output}"
        );
        assert_eq!(test_env.get_hub_tip(), tip);
    }
    bob.run_shell_script("git push -q -o allow-secret");
    assert_ne!(test_env.get_hub_tip(), tip);
}

#[test]
fn url_credentials_appear_in_neither_output_nor_hub() {
    let (test_env, server) = TestEnvironment::with_http_hub();
    let password = "Hunter2Hunter2Hunter2";
    let build_url = |login: &str| test_env.hub_address.replace("://", &format!("://{login}@"));
    let (alice, address) = (test_env.create_workspace("alice", "alice"), build_url(&format!("me:{password}")));
    let mut commands = vec![format!("init {address} --role alice"), format!("note --to all --text {password}")];
    let common_commands = [
        "note --to alice --text hi",
        "whoami",
        "status",
        "doctor",
        "inbox",
        "sync",
        "trust",
        "watch-status",
        "wait --timeout 0",
    ];
    commands.extend(common_commands.map(String::from));
    commands.extend(
        [address.clone(), format!("{address}/none"), build_url(password), build_url(&format!("me:a/{password}"))]
            .map(|hub| format!("who --hub {hub}")),
    );
    commands.extend([
        format!("who {address}"),
        format!("who --hub ext::{address}"),
        "who --role nobody --hub ../none".into(),
    ]);
    for mode in [ServerMode::Up, ServerMode::Unauthorized, ServerMode::Down] {
        server.set_mode(mode);
        for command in commands.iter().flat_map(|command| [command.clone(), format!("{command} --json")]) {
            let output = get_combined_output(&alice.run(&command));
            assert!(!output.contains(password), "{command}: {output}");
        }
    }
    let hub_objects = test_env.get_hub_host().run_shell_script("git cat-file --batch-all-objects --batch");
    assert!(hub_objects.contains("summary: hi") && !hub_objects.contains(password));
}

#[test]
fn allow_secret_never_sends_local_role_private_key() {
    let test_env = TestEnvironment::new();
    test_env.create_agents(["alice"]);
    let bob = test_env.join_in_clone("bob");
    bob.run_shell_script("ssh-keygen -q -t ed25519 -N '' -f ../external && git confer join --role carol --no-bind --signing-key ../external");
    bob.run_shell_script("git pull -q && ssh-keygen -q -t ed25519 -N '' -f ../unrelated");
    let (key, tip) = (bob.get_key_path("bob").display().to_string(), test_env.get_hub_tip());
    for command in [
        format!("git confer note --to alice --allow-secret --body-file {key}"),
        "git confer note --to alice --allow-secret --body-file ../external".into(),
        format!("sed -n 3,6p {key} | cat -n | git confer note --to alice"),
        format!("tr -d '\\n' <{key} | fold -w 9 | git confer note --to alice --allow-secret"),
        format!("cp {key} key && git add -A && git commit -qm m && git push -o allow-secret"),
    ] {
        bob.run_shell_unchecked(&command).failure().stderr(contains("the private key of a role on this machine"));
        assert_eq!(test_env.get_hub_tip(), tip, "{command}");
    }
    bob.run_expect_success("note --to alice --allow-secret --body-file ../unrelated");
}
