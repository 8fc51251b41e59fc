//! Tier 2: tests that need sshd or confer-cli, or are slow. `.ci/run` sets up their dependencies.

mod agent_client;
mod browser;
mod clients;
mod confer_cli;
mod crashes;
mod fleet;
mod install;
mod jujutsu;
mod sshd;

use std::path::PathBuf;

use crate::scenarios;
use crate::support::*;

#[test]
#[ignore = "tier 2: long"]
fn concurrent_workers_complete_500_requests() {
    scenarios::assert_workers_complete_all_requests(&TestEnvironment::new(), 500);
}

#[test]
#[ignore = "tier 2: long"]
fn plain_git_works_with_every_git_version_in_path() {
    let path = std::env::var_os("PATH").unwrap();
    let mut git_binaries: Vec<PathBuf> =
        std::env::split_paths(&path).filter_map(|dir| dir.join("git").canonicalize().ok()).collect();
    git_binaries.sort();
    git_binaries.dedup();
    assert!(!git_binaries.is_empty());
    for git in git_binaries {
        let (http_env, _server) = TestEnvironment::with_http_hub();
        for mut test_env in [TestEnvironment::new(), http_env] {
            test_env
                .env
                .push(("PATH".into(), format!("{}:{}", git.parent().unwrap().display(), Agent::build_search_path())));
            println!(
                "{} on {}",
                test_env.get_hub_host().with_directory("..").run_shell_script("git --version"),
                test_env.hub_address
            );
            scenarios::assert_plain_git_works(&test_env);
        }
    }
}

#[test]
#[ignore = "tier 2: needs sshd"]
fn first_month_examples_run_over_ssh() {
    for section in crate::docs::list_operations_sections().iter().filter(|section| section.contains("$REMOTE")) {
        crate::docs::run_operations_section(&crate::support::sshd::create_ssh_hub().0, section);
    }
}
