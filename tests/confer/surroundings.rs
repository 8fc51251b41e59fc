//! A faulty environment causes at worst a clear error, never lost messages or reset trust state.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use crate::support::*;

/// Overwrites all but the first `intact_page_count` pages, which let the database still open.
fn corrupt_database(path: &std::path::Path, intact_page_count: u64) {
    let file = std::fs::File::options().write(true).open(path).unwrap();
    let offset = intact_page_count * 4096;
    file.write_all_at(&vec![0xab; (file.metadata().unwrap().len() - offset) as usize], offset).unwrap();
}

#[test]
fn index_corrupted_at_any_page_is_rebuilt() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    (0..12).for_each(|number| drop(alice.run_expect_success(&format!("note --to bob --text {number}"))));
    for (intact_page_count, command) in [
        (0, "who"),
        (1, "read"),
        (4, "inbox --peek"),
        (8, "search 3"),
        (12, "requests"),
        (4, "note --to alice --body-file ../body"),
    ] {
        bob.write_file("../body", "sent once");
        bob.run_expect_success("sync");
        let index_path = bob.get_state_directory().join("index.db");
        rusqlite::Connection::open(&index_path).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        corrupt_database(&index_path, intact_page_count);
        bob.run_expect_success(command);
        assert_eq!(bob.list_unread_bodies().len(), 12, "{command}");
    }
    assert_eq!(alice.list_unread_bodies(), ["sent once"]);
}

#[test]
fn corrupt_or_newer_state_database_is_error_and_never_resets_trust() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    alice.run_expect_success("note --to bob --text hello");
    let database_path = bob.get_state_directory().join("state.db");
    let original_bytes = std::fs::read(&database_path).unwrap();
    let bump_schema_version =
        || rusqlite::Connection::open(&database_path).unwrap().execute_batch("PRAGMA user_version = 2").unwrap();
    let (truncate_to_zero, truncate_to_half) = (
        || std::fs::write(&database_path, "").unwrap(),
        || std::fs::write(&database_path, &original_bytes[..original_bytes.len() / 2]).unwrap(),
    );
    for (corrupt, expected_hint) in [
        (&bump_schema_version as &dyn Fn(), "upgrade"),
        (&truncate_to_zero, "backup"),
        (&truncate_to_half, "backup"),
        (&|| corrupt_database(&database_path, 2), "backup"),
    ] {
        corrupt();
        for command in ["inbox", "who", "reconnect", "join --role bob --hub ../hub.git"] {
            let error = bob.run_expect_error(command, "corrupt-state");
            assert!(
                error["message"].as_str().unwrap().contains("state.db")
                    && error["next"].as_str().unwrap().contains(expected_hint),
                "{error}"
            );
        }
        std::fs::write(&database_path, &original_bytes).unwrap();
    }
    assert_eq!(bob.list_unread_bodies(), ["hello"]);
}

#[test]
fn missing_git_binary_fails_only_remote_hub_sends() {
    let (http_env, _server) = TestEnvironment::with_http_hub();
    for (test_env, is_local) in [(TestEnvironment::new(), true), (http_env, false)] {
        let [alice, bob] = test_env.create_agents(["alice", "bob"]);
        alice.run_expect_success("sync");
        let result = alice.with_env("PATH", "/none").run("note --to bob --text hello");
        if is_local {
            result.success()
        } else {
            result.code(3).stderr(contains("cannot start `git`"))
        };
        alice.run_expect_success("sync");
        assert_eq!(bob.list_unread_bodies(), ["hello"]);
    }
}

#[test]
fn paths_may_contain_spaces_and_non_utf8_bytes() {
    for name in [&b"a b'c\"$d"[..], b"caf\xe9"] {
        let test_env = TestEnvironment::new();
        let root = test_env.get_path("").join(OsStr::from_bytes(name));
        let [alice, bob] = ["alice", "bob"].map(|role| Agent {
            home: root.join(role),
            dir: root.join(role).join("desk"),
            env: Vec::new(),
        });
        for agent in [&alice, &bob] {
            std::fs::create_dir_all(&agent.dir).unwrap();
        }
        alice.run_shell_script("git init -q && git confer init \"$HOME/../hub.git\" --role alice");
        bob.run_shell_script("git clone -q confer::../../hub.git . && git confer join --role bob");
        alice.run_expect_success("request --to bob --text one");
        bob.run_shell_unchecked("git pull -q").success().stderr(contains("1 new message"));
        bob.run_shell_script(
            "git confer claim --next --wait && git confer append --draft --to alice --text two --json",
        );
        bob.run_shell_script("git pull -q && git add -A && git commit -qm m && git push -q");
        assert_eq!(alice.list_unread_bodies(), ["", "two"]);
        for command in ["doctor", "status", "whoami", "hooks status", "search two", "watch-status"] {
            bob.run_json(command);
        }
        assert_eq!(extract_strings(&bob.run_json("hooks status --check"), "/hook").len(), 2);
    }
}

#[test]
fn commands_work_inside_another_repositorys_git_hook() {
    let (test_env, _server) = TestEnvironment::with_http_hub();
    let [bob] = test_env.create_agents(["bob"]);
    let app = test_env.create_project("laptop", "app");
    app.run_expect_success(&format!("join {} --role alice", test_env.hub_address));
    app.write_script(".git/hooks/pre-commit", "git confer note --to bob --text pre-commit");
    app.write_script(".git/hooks/post-commit", "git confer note --to bob --text post-commit --ref a");
    let linked = app.add_worktree("linked");
    linked.run_expect_success("join --role carol");
    for agent in [&app, &linked] {
        agent.run_shell_script("echo x >a && git add a && git commit -qm a a && git fsck --no-dangling");
        assert_eq!(
            (
                agent.run_shell_script("git status --short"),
                agent.run_shell_script("git for-each-ref refs/confer refs/presence")
            ),
            (String::new(), String::new())
        );
    }
    assert_eq!(bob.list_unread_bodies(), ["pre-commit", "post-commit", "pre-commit", "post-commit"]);
}

#[test]
fn hostile_global_git_config_has_no_effect() {
    let (http_env, _server) = TestEnvironment::with_http_hub();
    for test_env in [TestEnvironment::new(), http_env] {
        let [alice, bob] = ["alice", "bob"].map(|role| test_env.create_workspace(role, role));
        for agent in [&alice, &bob] {
            agent.write_script("../hostile/reference-transaction", "exit 1");
            agent.run_shell_script("for hook in pre-push pre-receive update pre-auto-gc; do cp ../hostile/reference-transaction ../hostile/$hook; done");
            let (hooks, hub) = (test_env.get_path("hostile").display().to_string(), &test_env.hub_address);
            let config = format!(
                "[commit]\ngpgsign = true\n[gpg]\nprogram = false\n[push]\ngpgSign = true\ndefault = nothing\n\
                 [core]\nhooksPath = {hooks}\nautocrlf = true\npager = false\n[transfer]\nfsckObjects = true\n[safe]\nbareRepository = explicit\n\
                 [init]\ndefaultObjectFormat = sha256\ndefaultRefFormat = reftable\ndefaultBranch = trunk\n\
                 [url \"confer::{hub}\"]\ninsteadOf = {hub}\n[color]\nui = always\n[fetch]\nprune = true\n[pack]\npackSizeLimit = 1\n"
            );
            std::fs::write(agent.home.join(".gitconfig"), config).unwrap();
        }
        let [alice, bob] = [alice, bob]
            .map(|agent| agent.with_env("GIT_DEFAULT_HASH", "sha256").with_env("GIT_DEFAULT_REF_FORMAT", "reftable"));
        alice.run_expect_success(&format!("init {} --role alice", test_env.hub_address));
        (0..22).for_each(|number| drop(alice.run_expect_success(&format!("note --to all --text 'line\n{number}'"))));
        bob.run_expect_success(&format!("join {} --role bob", test_env.hub_address));
        bob.run_expect_success(&format!("claim {}", alice.run_expect_success("request --to bob --text work")));
        assert_eq!(
            (&bob.run_json_single("verify")["signed"], &bob.run_json("read")[0]["body"]),
            (&json!(24), &json!("line\n0"))
        );
        wait_until("the mirror is repacked", || {
            alice.get_state_directory().join("mirror.git/objects/pack").read_dir().unwrap().count() < 40
        });
    }
}

/// Runs `script` with the home directory of `agent` on a 2 MB tmpfs.
fn run_on_tmpfs(agent: &Agent, script: &str) -> String {
    agent.write_file(
        "../script",
        format!("cp -a ~ ../saved && mount -t tmpfs -o size=2m tmpfs ~ && cp -a ../saved/. ~\n{script}"),
    );
    agent.run_shell_script("unshare -rm sh -e ../script 2>&1")
}

#[test]
#[ignore = "tier 2: needs user namespaces"]
fn full_disk_is_reported_at_every_write_and_loses_no_messages() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let script = "cat /dev/zero >~/filler || :
        for n in $(seq 40); do
            git confer note --to bob --text try$n --json || :
            truncate -s -4096 ~/filler
        done
        rm ~/filler; git confer sync; git confer status --check";
    let outcomes: Vec<Value> =
        run_on_tmpfs(&alice, script).lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let expected_bodies = outcomes
        .iter()
        .zip(1..)
        .filter(|(outcome, _)| outcome["id"].is_string())
        .map(|(_, number)| format!("try{number}"));
    assert_eq!(bob.list_unread_bodies(), expected_bodies.collect::<Vec<_>>());
    let refused: Vec<_> = outcomes.iter().filter(|outcome| outcome["id"].is_null()).collect();
    assert!(!refused.is_empty() && refused.len() < 40);
    assert!(refused.iter().all(|error| error["next"].as_str().unwrap().contains("space")), "{refused:?}");
}

#[test]
#[ignore = "tier 2: needs user namespaces"]
fn read_only_home_is_reported_and_nothing_is_sent() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let script = "mount -o remount,ro ~; git confer note --to bob --text x --json || :; git confer poll --hook </dev/null; mount -o remount,rw ~; git confer status --check";
    let error: Value = serde_json::from_str(run_on_tmpfs(&alice, script).lines().next().unwrap()).unwrap();
    assert!(error["next"].as_str().unwrap().contains("writable") && bob.list_unread_bodies().is_empty(), "{error}");
}
