//! Setup, seats, keys and local state.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Creates a project with one commit and a second worktree, on a machine with no git identity.
fn create_two_worktrees(test_env: &TestEnvironment) -> (Agent, Agent) {
    let main = test_env.create_workspace("laptop", "app");
    main.run_shell_script(
        "git init -q -b main && git -c user.name=x -c user.email=x@example.test commit -q --allow-empty -m start",
    );
    main.run_shell_script("git worktree add -q ../app-b && mkdir -p ../app-b/deep/down");
    (main, test_env.create_workspace("laptop", "app-b"))
}

#[test]
fn init_and_join_in_two_worktrees_need_no_other_setup() {
    let test_env = TestEnvironment::new();
    let (agent_a, agent_b) = create_two_worktrees(&test_env);
    let snapshot_script =
        "git for-each-ref; git status --porcelain --ignored; git worktree list; cat .git/config; cksum .git/index";
    let before = agent_a.run_shell_script(snapshot_script);
    agent_a.run_shell_script("git confer init --role a");
    agent_b.run_shell_script("git confer join --role b");
    agent_a.run_shell_script("git confer note --to b --text hello");

    let received = agent_b.with_directory("deep/down").run_json_single("inbox");
    assert_eq!(
        [&received["body"], &received["trust"]["status"], &received["tier"], &received["proximity"]],
        ["hello", "verified", "own", "same_repo"]
    );
    assert_eq!(agent_a.run_shell_script(snapshot_script), before);
    for (path, mode) in [(".confer", 0o700), (".confer/git-confer", 0o700), (".confer/keys/a", 0o600)] {
        assert_eq!(fs::metadata(agent_a.home.join(path)).unwrap().permissions().mode() & 0o777, mode, "{path}");
    }
    agent_a.run("init --role a").success();
    agent_b.run_expect_error("init --role c --no-bind", "already-exists");
}

#[test]
fn moved_project_keeps_its_seat_and_a_copy_or_recreated_worktree_has_none() {
    let test_env = TestEnvironment::new();
    let (agent_a, agent_b) = create_two_worktrees(&test_env);
    agent_a.run_expect_success("init --role a");
    agent_b.run_expect_success("join --role b");
    agent_a.run_shell_script(
        "git worktree remove --force ../app-b && git worktree add -q --detach ../app-b && cp -a . ../copy",
    );
    agent_b.run_expect_error("whoami", "no-seat");
    agent_a.with_directory("../copy").run_expect_error("whoami", "no-seat");

    agent_a.run_shell_script("mv ../app ../renamed");
    assert_eq!(test_env.create_workspace("laptop", "renamed").run_json_single("whoami")["role"], "a");
}

#[test]
fn missing_or_ambiguous_seat_is_an_error() {
    let test_env = TestEnvironment::new();
    let (agent_a, agent_b) = create_two_worktrees(&test_env);
    agent_a.run_expect_success("init --role a");
    let error = agent_b.run_expect_error("inbox", "no-seat");
    assert!(error["next"].as_str().unwrap().contains("--role a --hub"));
    agent_b.run("who").success().stdout(contains("a  ✓"));

    agent_b.run_expect_error("join --role a", "needs-yes");
    agent_a.run_expect_error("join --role second", "needs-yes");
    agent_a.run_expect_success("join --role person --no-bind");
    agent_a.run("inbox").success().stdout("").stderr(contains("no unread mail for a on ").and(contains(".git")));
    agent_a.run_expect_success("join --role second --yes");
    agent_a.run_expect_error("note --to all --text x", "ambiguous-seat");
    assert_eq!(agent_a.with_env("CONFER_ROLE", "second").run_json_single("whoami")["role"], "second");
    assert_eq!(
        test_env.create_workspace("laptop", "elsewhere").run_json_single("whoami --role person")["role"],
        "person"
    );
    agent_a.run_expect_error("note --role stranger --to all --text x", "no-seat");
}

#[test]
fn inbox_and_status_cover_every_hub_and_an_id_resolves_its_hub() {
    let (first_env, second_env) = (TestEnvironment::new(), TestEnvironment::new());
    let [alice, bob] = first_env.create_agents(["alice", "bob"]);
    let [carol] = second_env.create_agents(["carol"]);
    bob.run_expect_success(&format!("join {} --role bob", second_env.hub_address));
    alice.run_expect_success("note --to bob --text one");
    let id = carol.run_expect_success("note --to bob --text two");

    assert_eq!(bob.list_unread_bodies(), ["one", "two"]);
    assert_eq!(bob.run_json_single("status")["unread"], 2);
    bob.run_expect_error("note --to all --text x", "ambiguous-seat");
    bob.run_expect_success(&format!("note --reply-to {} --text back", shorten_id(&id)));
    assert_eq!(carol.list_unread_bodies(), ["back"]);
}

#[test]
fn leave_unbinds_and_rejoining_loses_no_message() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    alice.run_expect_success("note --to bob --text read");
    bob.run_expect_success("inbox");
    bob.run_expect_success("note --to alice --text parting --offline");
    test_env.run_without_hub(|| bob.run_expect_error("leave", "needs-yes"));
    bob.run_expect_success("leave");
    assert_eq!(alice.list_unread_bodies(), ["parting"]);
    bob.run("leave").success().stderr(contains("nothing to leave"));
    bob.run_expect_error("inbox", "no-seat");
    alice.run_expect_success("note --to bob --text meanwhile");
    assert_eq!(test_env.join_hub("bob", "bob").list_unread_bodies(), ["meanwhile"]);
}

#[test]
fn three_environment_variables_replace_join() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let job = test_env.create_workspace("container", "job").with_env("CONFER_HUB", &test_env.hub_address);
    alice.run_expect_success("note --to all --text public");
    let unseated = job.run_json_single("read");
    assert_eq!([&unseated["proximity"], &unseated["if_unsure"]], ["unknown", "fail_closed"]);

    job.run_shell_script("ssh-keygen -q -t ed25519 -N '' -f key");
    job.with_env("CONFER_ROLE", "ci")
        .with_env("CONFER_SIGNING_KEY", "key")
        .run_expect_success("note --to alice --text built");
    assert_eq!(alice.run_json_single("inbox")["trust"]["status"], "first-sight");
}

#[test]
fn unusable_key_is_rejected_with_its_cause() {
    let test_env = TestEnvironment::new();
    let [_alice] = test_env.create_agents(["alice"]);
    let workspace = test_env.create_workspace("other", "other");
    workspace.run_shell_script("ssh-keygen -q -t ed25519 -a 1 -N secret -f locked && ssh-keygen -q -t ecdsa -N '' -f ecdsa && ssh-keygen -q -t rsa -b 1024 -N '' -f rsa");
    let tip = test_env.get_hub_tip();
    for (key, cause) in [
        ("locked", "passphrase"),
        ("ecdsa", "ecdsa-sha2-nistp256"),
        ("rsa", "rsa"),
        ("locked.pub", "public key"),
        ("gone", "No such file"),
    ] {
        let error = workspace
            .run_expect_error(&format!("join {} --role x --signing-key {key}", test_env.hub_address), "unusable-key");
        assert!(error["message"].as_str().unwrap().split_once(": ").unwrap().1.contains(cause), "{error}");
    }
    assert_eq!(test_env.get_hub_tip(), tip);

    workspace.run_shell_script("ssh-keygen -q -t ed25519 -N '' -f unix");
    workspace.write_file("windows", format!("\u{feff}{}", workspace.read_file("unix").replace('\n', "\r\n")));
    workspace.run_expect_success(&format!("join {} --role x --signing-key windows", test_env.hub_address));
}

#[test]
fn role_is_permanently_bound_to_its_key() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let impostor = test_env.create_workspace("other", "other");
    impostor.run_expect_error(&format!("join {} --role alice", test_env.hub_address), "name-taken");
    impostor.run_shell_script("ssh-keygen -q -t ed25519 -N '' -f key");
    impostor.run_expect_error(&format!("join {} --role alice --signing-key key", test_env.hub_address), "key-mismatch");
    impostor.run_expect_success(&format!(
        "join {} --role Alice --signing-key {}",
        test_env.hub_address,
        alice.get_key_path("alice").display()
    ));
}

#[test]
fn fifty_concurrent_joins_all_succeed() {
    let test_env = TestEnvironment::new();
    let [boss] = test_env.create_agents(["boss"]);
    run_concurrently(0..50, |index| test_env.join_hub(&format!("m{}", index % 5), &format!("r{index}")));
    assert_eq!(boss.run_json_single("who").as_array().unwrap().len(), 51);
}

#[test]
fn repository_that_is_not_a_hub_is_never_written_to() {
    let test_env = TestEnvironment::new();
    test_env.create_bare_hub();
    let ansible = test_env.create_workspace("m", "ansible");
    ansible.write_file("roles/web.md", "---\n---\n");
    ansible.run_shell_script(&format!(
        "git init -q -b main && git remote add origin {} && git add -A",
        test_env.hub_address
    ));
    ansible.run_shell_script(
        "git -c user.name=x -c user.email=x@example.test commit -q -m roles && git push -q origin main",
    );
    let tip = test_env.get_hub_tip();
    ansible.run_expect_error("note --role a --to all --text x", "no-seat");
    ansible.run_expect_error("join --role a", "no-seat");
    ansible.run_expect_error(&format!("join {} --role a", test_env.hub_address), "not-a-hub");
    ansible.run_expect_error(&format!("init {} --role a", test_env.hub_address), "not-a-hub");
    ansible.run_expect_error("join . --role a", "unsupported-hub");
    assert_eq!(test_env.get_hub_tip(), tip);
}

#[test]
fn unsupported_hub_format_is_rejected_with_its_cause() {
    let test_env = TestEnvironment::new();
    let workspace = test_env.create_workspace("m", "desk").with_env("GIT_DEFAULT_HASH", "sha256");
    workspace.run_shell_script("git init -q --bare sha256.git");
    workspace.run("init sha256.git --role a").code(3).stderr(contains("sha256 objects"));
    workspace.run_expect_success(&format!("init {} --role a", test_env.hub_address));
    assert_eq!(
        test_env
            .get_hub_host()
            .run_shell_script("git rev-parse --show-object-format && git config receive.denyNonFastForwards"),
        "sha1\ntrue"
    );

    let writer = test_env.create_writer();
    writer.run_shell_script("git checkout -q --orphan next && echo 'format: 2' >confer.yaml");
    writer.commit(None).force_push();
    test_env
        .create_workspace("new", "new")
        .run(&format!("join {} --role b", test_env.hub_address))
        .code(3)
        .stderr(contains("format 2").and(contains("upgrade")));
}

#[test]
fn no_file_can_change_the_hub_id() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let root = test_env.get_hub_host().run_shell_script("git rev-list --max-parents=0 main");
    test_env.create_writer().publish_file(".confer-hub-id", &"a".repeat(40), None);
    alice.run_expect_success("sync");
    for agent in [alice, test_env.join_hub("bob", "bob")] {
        assert_eq!(agent.run_json_single("whoami")["hub_id"], root);
    }
}

#[test]
fn corrupt_store_is_an_error_and_a_missing_index_is_rebuilt() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    for text in ["first", "second"] {
        alice.run_expect_success(&format!("note --to bob --text {text}"));
    }
    bob.run_expect_success("inbox --limit 1");
    let query_messages = || (bob.run_json("read"), bob.list_unread_bodies());
    let before = query_messages();
    fs::remove_file(bob.get_state_directory().join("index.db")).unwrap();
    assert_eq!(query_messages(), before);
    for file in ["index.db", "index.db-wal"] {
        fs::write(bob.get_state_directory().join(file), "not a database, and long enough to look like one".repeat(100))
            .unwrap();
    }
    assert_eq!(query_messages(), before);
    fs::remove_dir_all(bob.get_state_directory().join("mirror.git")).unwrap();
    bob.run_expect_error("read", "corrupt-state");
    bob.run_expect_success("reconnect");
    assert_eq!(query_messages(), before);

    bob.run_shell_script(&format!(
        "cd {} && rm index.db mirror.git/objects/pack/*",
        bob.get_state_directory().display()
    ));
    bob.run_expect_error("read", "corrupt-state");
    bob.run_expect_success("reconnect");
    assert_eq!(query_messages(), before);
    fs::remove_file(bob.get_key_path("bob")).unwrap();
    bob.run("status --check").code(1).stdout(contains("cannot use the key"));

    let store = fs::read(bob.get_state_directory().join("state.db")).unwrap();
    for corrupt_bytes in [&store[..0], &store[..store.len() / 2], b"junk"] {
        fs::write(bob.get_state_directory().join("state.db"), corrupt_bytes).unwrap();
        bob.run_expect_error("read", "corrupt-state");
    }
    fs::remove_file(bob.get_state_directory().join("state.db")).unwrap();
    bob.run_expect_error("reconnect", "corrupt-state");
}

#[test]
fn key_confirmations_are_validated_and_can_be_exported_and_imported() {
    let test_env = TestEnvironment::new();
    let [alice, bob, carol] = test_env.create_agents(["alice", "bob", "carol"]);
    let id = alice.run_expect_success("note --to all --text hi");
    bob.run(&format!("verify {id} --strict")).code(1);
    bob.run_expect_error("confirm-key alice --fingerprint SHA256:wrong", "key-mismatch");
    assert_eq!(bob.run_json_single("confirm-key alice")["confirmed"], false);
    bob.run_expect_success("confirm-key alice --yes");

    carol.write_file(
        "keys",
        format!("\u{feff}{}\r\n\r\n", bob.run_expect_success("confirm-key --export").replace('\n', "\r\n")),
    );
    carol.run_expect_success("confirm-key --import keys");
    carol.run("verify --strict").success();
    carol.run_expect_error("trust own", "needs-yes");
    assert_eq!(carol.run_json_single("trust shared --yes")["tier"], "shared");
}

#[test]
fn key_that_differs_from_the_confer_cli_pin_is_a_mismatch() {
    let test_env = TestEnvironment::new();
    let [alice, carol] = test_env.create_agents(["alice", "carol"]);
    let sent = alice.run_expect_success("note --to all --text hello");
    let (bob, root) = (test_env.create_workspace("bob", "bob"), alice.run_json_single("hub")["hub_id"].take());
    let keyring = format!("../home-bob/.confer/keyring/{}.json", root.as_str().unwrap());
    let join = format!("join {} --role bob", test_env.hub_address);
    bob.write_file(&keyring, "{");
    bob.run_expect_error(&join, "corrupt-state");
    let key = carol.run_shell_script("cut -d' ' -f1,2 ~/.confer/keys/carol.pub");
    bob.write_file(&keyring, json!({ "alice": { "pubkey": key }, "carol": { "pubkey": key } }).to_string());
    bob.run_expect_success(&join);
    assert_eq!(bob.run_json_single(&format!("show {sent}"))["trust"]["status"], "mismatch");
    assert_eq!(
        (bob.list_alarm_kinds(), &bob.run_json_single("confirm-key carol")["confirmed"]),
        (vec!["key-mismatch".into()], &json!(true))
    );
}
