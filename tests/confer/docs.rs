//! Documentation tests: `man/` matches its sources, and the walkthroughs produce the documented output.

mod roff;
pub mod session;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::*;

pub fn get_repo_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read_repo_file(path: &str) -> String {
    fs::read_to_string(get_repo_path(path)).unwrap()
}

fn render_man_pages() -> BTreeMap<String, String> {
    let from_docs = [
        ("git-remote-confer.1", "remote-helper"),
        ("confer-hub.5", "hub-format"),
        ("confer-hooks.7", "hooks"),
        ("confer-trust.7", "trust"),
    ];
    let from_docs = from_docs
        .map(|(page, doc)| (page.into(), roff::from_markdown(page, &read_repo_file(&format!("docs/{doc}.md")))));
    git_confer::internal::render_man_pages().unwrap().into_iter().chain(from_docs).collect()
}

#[test]
fn man_pages_match_their_sources() {
    let expected = render_man_pages();
    if std::env::var_os("UPDATE_MAN").is_some() {
        fs::remove_dir_all(get_repo_path("man")).and_then(|()| fs::create_dir(get_repo_path("man"))).unwrap();
        expected.iter().for_each(|(name, page)| fs::write(get_repo_path("man").join(name), page).unwrap());
    }
    let hint = "run `UPDATE_MAN=1 cargo test man_pages`";
    assert_eq!(fs::read_dir(get_repo_path("man")).unwrap().count(), expected.len(), "{hint}");
    for (name, page) in expected {
        assert!(read_repo_file(&format!("man/{name}")) == page, "man/{name} is out of date: {hint}");
    }
}

#[test]
fn every_threat_has_a_test() {
    let tests = ["trust", "board", "presence", "recovery"]
        .map(|file| read_repo_file(&format!("tests/confer/{file}.rs")))
        .concat();
    let doc = read_repo_file("docs/trust.md");
    let threats: Vec<u32> =
        doc.lines().filter_map(|line| line.strip_prefix("| T")?.split(' ').next()?.parse().ok()).collect();
    assert!(!threats.is_empty());
    for threat in threats {
        assert!(tests.contains(&format!("fn t{threat}_")), "T{threat}");
    }
}

#[test]
fn guide_examples_are_valid_commands() {
    let test_env = TestEnvironment::new();
    let user = test_env.create_workspace("laptop", "work");
    let guide = user.run_shell_script("git confer");
    assert_eq!(user.run_shell_script("git confer -h"), guide);
    let examples: Vec<_> = guide.lines().filter_map(|line| line.strip_prefix("  git ")?.split("  ").next()).collect();
    assert!(examples.len() > 12);
    for example in examples {
        git_confer::internal::build_command().try_get_matches_from(shlex::split(example).unwrap()).unwrap();
    }
}

#[test]
fn walkthrough_output_matches_the_docs() {
    let test_env = TestEnvironment::new();
    session::run_console_blocks(&test_env.create_workspace("laptop", "work"), &read_repo_file("docs/walkthrough.md"));
}

/// Runs `section` of `docs/living.md` in the project that the page describes, with the hub's address in `$REMOTE`.
pub fn run_operations_section(test_env: &TestEnvironment, section: &str) {
    let app = test_env.create_project("laptop", "app");
    app.run_expect_success("init --role alice");
    app.add_worktree("review").run_expect_success("join --role bob");
    session::run_console_blocks(&app.with_env("REMOTE", &test_env.hub_address), section);
}

pub fn list_operations_sections() -> Vec<String> {
    read_repo_file("docs/living.md").split("\n## ").skip(1).map(Into::into).collect()
}

#[test]
fn operations_guide_output_matches_the_docs() {
    list_operations_sections().iter().for_each(|section| run_operations_section(&TestEnvironment::new(), section));
}
