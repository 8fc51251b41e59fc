//! Code references in messages.

use crate::support::*;

fn create_project_with_source(test_env: &TestEnvironment) -> Agent {
    let app = test_env.create_project("laptop", "My App");
    app.write_file("src/a.rs", "one\ntwo\nthree\nfour\n");
    app.run_shell_script("git add -A && git commit -qm a");
    app.run_expect_success(&format!("init {} --role alice", test_env.hub_address));
    app
}

#[test]
fn reference_pins_the_commit_and_blob_and_rejects_uncommitted_lines() {
    let test_env = TestEnvironment::new();
    let app = create_project_with_source(&test_env);
    let send_reference = |agent: &Agent, reference: &str| {
        agent.run_json_single(&format!(
            "show {}",
            agent.run_expect_success(&format!("note --to all --text see --ref '{reference}'"))
        ))["refs"][0]
            .take()
    };
    let expected = json!({
        "repo": "my-app", "sha": app.run_shell_script("git rev-parse HEAD"), "path": "src/a.rs", "range": [2, 3],
        "content_hash": app.run_shell_script("git rev-parse HEAD:src/a.rs"), "ref_name": "main", "ref_type": "branch",
        "commit_date": app.run_shell_script("git log -1 --format=%cI"),
    });
    for (dir, reference) in
        [("", "src/a.rs#L2-L3"), ("src", "a.rs#L2-3"), ("src", "../src/./a.rs#L2-L3"), ("src", "my-app:src/a.rs#L2-L3")]
    {
        assert_eq!(send_reference(&app.with_directory(dir), reference), expected);
    }
    assert_eq!(send_reference(&app, "other:a.rs")["sha"], "unresolved");

    app.write_file("new.rs", "x");
    let assert_rejected =
        |reference: &str| app.run_expect_error(&format!("note --to all --text see --ref '{reference}'"), "bad-input");
    for reference in ["new.rs", "none.rs", "../outside", "src/a.rs#L4-L5", "src/a.rs@nowhere"] {
        assert_rejected(reference);
    }
    for (edited, is_rejected) in [
        ("one\ntwo\nTHREE\nfour\n", true),
        ("zero\none\ntwo\nthree\nfour\n", true),
        ("ONE\ntwo\nthree\nFOUR\nfive\n", false),
    ] {
        app.write_file("src/a.rs", edited);
        app.run("note --to all --text see --ref 'src/a.rs#L2-L3'").code(if is_rejected { 3 } else { 0 });
        assert_rejected("src/a.rs");
    }
    assert_eq!(send_reference(&app, "src/a.rs@HEAD")["content_hash"], expected["content_hash"]);
}

#[test]
fn show_displays_referenced_lines_and_their_drift_in_the_readers_checkout() {
    let test_env = TestEnvironment::new();
    let app = create_project_with_source(&test_env);
    let id = app.run_expect_success("note --to all --text see --ref 'src/a.rs#L2-L3'");
    let clone = test_env.create_workspace("laptop", "renamed");
    clone.run_shell_script(&format!(
        "git clone -q '../My App' . && git confer join {} --role bob",
        test_env.hub_address
    ));
    clone
        .run(&format!("show {id}"))
        .stdout(contains("Ref (unchanged since): my-app:src/a.rs@").and(contains("2 │ two\n    3 │ three\n⟦end")));
    let get_code = |agent: &Agent| agent.run_json_single(&format!("show {id}"))["code"][0].take();
    for (change, expected) in [
        ("echo five >>src/a.rs", "unchanged"),
        ("printf 'x\\ny\\ntwo\\nthree\\n' >src/a.rs", "moved"),
        ("echo two >src/a.rs", "changed"),
        ("rm src/a.rs", "deleted"),
    ] {
        clone.run_shell_script(change);
        assert_eq!(get_code(&clone)["uncommitted"], true);
        clone.run_shell_script("git commit -qam change");
        let code = get_code(&clone);
        assert_eq!(
            json!([code["status"], code["lines"], code["uncommitted"]]),
            json!([expected, ["two", "three"], false])
        );
        assert_eq!(code["now_at"], json!((expected == "moved").then_some(3)));
    }
    assert_eq!(get_code(&test_env.join_hub("far", "far"))["status"], "unavailable");
}

#[test]
fn peer_reference_cannot_read_outside_the_committed_tree() {
    let test_env = TestEnvironment::new();
    let app = create_project_with_source(&test_env);
    app.run_shell_script("ln -s ../secret link && git add link && git commit -qm link && echo HIDDEN >../secret && echo HIDDEN >untracked");
    let (head, blob) =
        (app.run_shell_script("git rev-parse HEAD"), app.run_shell_script("git hash-object -w untracked"));
    let (outside, writer) = (test_env.get_path("secret").display().to_string(), test_env.create_writer());
    let targets = [
        (&*head, "../secret"),
        (&head, &outside),
        (&head, "untracked"),
        (&head, "link"),
        (&head, ".git/config"),
        (&blob, ""),
        ("--output=x", "a"),
        ("", "untracked"),
        (&head, &format!("x\n{blob}")),
    ];
    let references =
        targets.map(|(sha, path)| json!({ "repo": "my-app", "sha": sha, "path": path, "content_hash": blob }));
    writer.publish_file(
        "threads/x/1.md",
        &format_message_file("1", "alice", &format!("refs: {}", json!(references)), "see"),
        Some(&app.get_key_path("alice")),
    );
    let output = app.run_expect_success("show 000001");
    assert!(
        !output.contains("HIDDEN")
            && !output.contains("[core]")
            && output.matches("Ref (not in this checkout)").count() == 8,
        "{output}"
    );
}

#[test]
fn refs_lists_threads_by_file_directory_or_line_range() {
    let test_env = TestEnvironment::new();
    let app = create_project_with_source(&test_env);
    let root = app.run_expect_success("note --to all --text question");
    let reply = app.run_expect_success(&format!("note --reply-to {root} --text answer --ref 'src/a.rs#L1-L2'"));
    let whole = app.run_expect_success("note --to all --text whole --ref src/a.rs");
    let other = app.run_expect_success("note --to all --text other --ref other:src/a.rs");
    let list_threads = |agent: &Agent, target: &str| {
        extract_strings(&agent.run_json(&format!("refs '{target}'")), "/thread").join(" ")
    };
    for target in ["src/a.rs", "src", "src/a.rs#L2-L9", "my-app:src/a.rs"] {
        assert_eq!(list_threads(&app, target), format!("{root} {whole}"), "{target}");
    }
    assert_eq!(
        [
            list_threads(&app.with_directory("src"), "a.rs#L3"),
            list_threads(&app, "other:src"),
            list_threads(&app, "src/a")
        ],
        [whole, other, String::new()]
    );
    app.run("refs src/a.rs").stdout(contains("— question\n  NOTE ").and(contains(shorten_id(&reply))));
}

#[test]
fn references_handle_duplicate_lines_unmerged_commits_and_at_signs() {
    let test_env = TestEnvironment::new();
    let app = test_env.create_project("laptop", "my_app");
    app.run_expect_success("init --role lead");
    let behind = app.add_worktree("behind");
    app.run_shell_script("printf 'a\\nsame\\nb\\nsame\\n' >icon@2x && git add -A && git commit -qm m");
    let id = app.run_expect_success("note --to all --text look --ref icon@2x#L4 --ref my_app:icon@2x@HEAD#L2");
    let get_drift = |reader: &Agent| reader.run_json_single(&format!("show {id}"))["code"][0].take();
    assert_eq!(get_drift(&behind)["status"], "unmerged");
    app.run_shell_script("printf 'new\\na\\nsame\\nb\\nsame\\n' >icon@2x && git commit -qam m");
    assert_eq!(get_drift(&app)["now_at"], 5);
    app.run_shell_script("printf 'a\\nsame\\nb\\nother\\n' >icon@2x && git commit -qam m");
    assert_eq!(get_drift(&app)["status"], "changed");
    assert_eq!(app.run_json_single("refs icon@2x")["id"], id);
}
