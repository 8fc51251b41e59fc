//! `setup`, which edits other programs' settings files and must preserve their content.

use crate::support::*;

fn create_user_in_home_directory(test_env: &TestEnvironment) -> Agent {
    let user = test_env.create_workspace("laptop", "home-laptop");
    user.run_shell_script("mkdir -p ../bin && ln -s $(which git git-confer sh cat ls find sort ln mkdir chmod) ../bin");
    user.with_env("PATH", test_env.get_path("bin").display())
}

#[test]
fn setup_preserves_other_settings_and_is_idempotent_and_reversible() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    user.run_expect_error("setup", "bad-input");
    let files = [
        (".claude/settings.json", "{\n    \"z\": 12345678901234567890123,\n    \"hooks\": {\n        \"Stop\": [\n            { \"hooks\": [{ \"type\": \"command\", \"command\": \"say done\" }] }\n        ]\n    },\n    \"a\": [1.50]\n}\n".to_owned()),
        (".gemini/settings.json", "\u{feff}{\r\n\t// mine\r\n\t\"theme\": \"dark\"\r\n}\r\n".into()),
    ];
    files.iter().for_each(|(path, text)| user.write_file(path, text));
    user.run_shell_script("mkdir .codex .cursor dotfiles && echo '{\"version\": 1, \"mine\": true}' >dotfiles/c && chmod 600 dotfiles/c && ln -s ../dotfiles/c .cursor/hooks.json");
    let take_snapshot =
        || user.run_shell_script("find . -type f -o -type l | sort; cat .claude/settings.json .gemini/settings.json");
    let before = take_snapshot();

    let first = user.run_json("setup");
    let format_changes = |events: &[Value]| {
        extract_strings(events, "/change").into_iter().filter(|change| *change != "-").collect::<Vec<_>>().join(" ")
    };
    assert_eq!(format_changes(&first), "updated created created created created created updated updated created");
    assert!(extract_strings(&first, "/text").iter().any(|step| step.contains("/hooks")));
    assert!(!format_changes(&user.run_json("setup")).contains("ated"));
    let claude: Value = serde_json::from_str(&user.read_file(".claude/settings.json")).unwrap();
    assert_eq!(claude.as_object().unwrap().keys().collect::<Vec<_>>(), ["z", "hooks", "a", "permissions"]);
    assert_eq!(claude["permissions"], json!({ "allow": ["mcp__confer"] }));
    let commands = extract_strings(claude["hooks"]["Stop"].as_array().unwrap(), "/hooks/0/command");
    assert_eq!(commands, ["say done", "git-confer poll --hook", "git-confer poll --hook=idle"]);
    assert!(
        user.read_file(".gemini/settings.json").contains("\"timeout\": 10000")
            && user.read_file("dotfiles/c").contains("postToolUse")
    );
    assert!(user.run_shell_script("ls -l dotfiles/c").starts_with("-rw-------"));

    assert_eq!(format_changes(&user.run_json("setup codex --remove")), "removed removed");
    user.run("setup --remove").code(3).stdout(contains("would be removed"));
    user.run_expect_success("setup --remove --yes");
    assert_eq!(take_snapshot(), before);
    assert_eq!(
        serde_json::from_str::<Value>(&user.read_file("dotfiles/c")).unwrap(),
        json!({ "version": 1, "mine": true })
    );
}

#[test]
fn unparsable_settings_file_is_unchanged_and_blocks_no_other_client() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    user.run_shell_script("mkdir .codex");
    for text in ["{ broken", "[]", "{\"hooks\": []}", "{\"hooks\": {\"Stop\": 1}}", "{} // comment"] {
        user.write_file(".claude/settings.json", text);
        assert!(
            user.run_expect_error("setup", "bad-input")["message"].as_str().unwrap().contains(".claude/settings.json")
        );
        assert_eq!(user.read_file(".claude/settings.json"), text);
    }
    assert!(user.read_file(".codex/hooks.json").contains("session-heal"));
    user.write_file(".gemini/settings.json", "{ \"a\": 1 \"b\": 2 }");
    user.run("setup").code(3).stderr(contains(".claude/settings.json").and(contains(".gemini/settings.json")));
    user.run("doctor").stdout(contains("claude cannot send or receive: cannot read").and(contains("codex can send")));
}

#[test]
fn join_configures_harness_only_with_setup_flag_and_writes_no_role() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    user.run_shell_script("mkdir .claude");
    user.run_expect_success(&format!("init {} --role quartz", test_env.hub_address));
    assert_eq!(user.run_shell_script("ls .claude"), "");
    user.run_expect_success("join --role quartz --setup --hub ../hub.git");
    let written = user.run_shell_script("cat .claude/settings.json .claude/skills/git-confer/SKILL.md");
    assert!(written.contains("session-heal") && !written.contains("quartz"));
}

#[test]
fn remove_restores_clones_hubs_and_home_directory() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let (clone, app) = (test_env.create_workspace("alice", "clone"), test_env.create_project("alice", "app"));
    clone.run_shell_script(&format!("git clone -q confer::{} .", test_env.hub_address));
    clone.write_script(".git/hooks/post-merge", "echo mine");
    let files = "find ~ ../app ../clone/.git/hooks* ../hub.git/hooks -type f 2>/dev/null | grep -v -e /.confer/ -e app/.git/ | sort";
    let take_snapshot =
        || alice.run_shell_script(&format!("{files}; cat ../clone/.git/config ../clone/.git/hooks/post-merge"));
    let before = take_snapshot();
    clone.run_expect_success("join --role bob");
    app.run_expect_success(&format!("join {} --role carol", test_env.hub_address));
    app.run_expect_success("setup claude --project");
    alice.run_shell_script(
        "git confer setup man; git confer setup completions; git confer hooks install --gate --hub ../hub.git",
    );
    let installed = take_snapshot();
    alice
        .run("setup --remove")
        .code(3)
        .stdout(contains("git-confer-hub-move.1").and(contains("git hooks in").count(2)));
    assert_eq!(take_snapshot(), installed);
    alice.run("setup --remove --yes").success().stdout(contains(format!("kept the hub at {}", test_env.hub_address)));
    assert_eq!(take_snapshot(), before);
    alice.run("setup --remove").success().stderr(contains("nothing was set up"));
    app.run_expect_success("note --to alice --text 'the keys still work'");
}

#[test]
fn read_only_file_fails_one_client_and_symlinks_and_formatting_are_preserved() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    let (single_line_json, toml) =
        (r#"{"theme":"dark","mcpServers":{"other":{"command":"x"}}}"#, "\u{feff}# mine\r\nmodel = 'x'\r\n");
    user.write_file(".claude/settings.json", "{}");
    user.write_file(".gemini/settings.json", single_line_json);
    user.write_file(".codex/config.toml", toml);
    user.write_file("dotfiles/skill", "old");
    user.run_shell_script("chmod 444 .claude/settings.json && ln -s ../dotfiles/hooks.json .codex/hooks.json");
    user.run_shell_script(
        "mkdir -p .agents/skills/git-confer && ln -s ~/dotfiles/skill .agents/skills/git-confer/SKILL.md",
    );

    user.run("setup").code(3).stderr(contains(".claude/settings.json was not modified: it is read-only"));
    assert!(user.read_file(".claude/settings.json") == "{}" && !user.dir.join(".claude.json").exists());
    assert!(
        user.dir.join(".codex/hooks.json").is_symlink()
            && user.read_file("dotfiles/hooks.json").contains("session-heal")
    );
    let gemini = user.read_file(".gemini/settings.json");
    assert!(!gemini.contains('\n') && gemini.contains(r#""trust":true"#), "{gemini}");
    assert!(user.read_file(".codex/config.toml").starts_with(toml));

    user.run_expect_success("setup --remove --yes");
    assert_eq!(
        [user.read_file(".gemini/settings.json"), user.read_file(".codex/config.toml")],
        [single_line_json, toml]
    );
    assert!(
        user.read_file("dotfiles/skill").contains("name: git-confer")
            && !user.dir.join(".agents/skills/git-confer").exists()
    );
}

#[test]
fn setup_reports_allowed_tools_and_approves_no_foreign_mcp_server() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    let events = user.run_json("setup codex");
    let grant = events.iter().find(|event| event["event"] == "allowed").unwrap();
    assert_eq!(grant["tools"].as_array().unwrap().len(), 8);
    let config = user.read_file(".codex/config.toml");
    assert!(
        ["default_tools_approval_mode = \"approve\"", "CONFER_ROLE", "SSH_AUTH_SOCK"]
            .iter()
            .all(|text| config.contains(text))
    );

    let foreign_config = r#"{"mcpServers": {"confer": {"command": "another-program"}}}"#;
    user.write_file(".claude.json", foreign_config);
    user.run("setup claude").code(3).stderr(contains("another program's MCP server"));
    assert!(user.read_file(".claude.json") == foreign_config && !user.dir.join(".claude/settings.json").exists());
    user.write_file(
        ".claude.json",
        r#"{"mcpServers": {"confer": {"command": "git-confer", "args": ["mcp", "--role", "x"]}}}"#,
    );
    assert!(
        user.run_expect_success("setup claude").contains("No shell command is allowed")
            && user.read_file(".claude.json").contains("--role")
    );
}

#[test]
fn doctor_reports_send_and_receive_ability_per_client_and_its_fix_works() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    user.run_shell_script("mkdir .claude .gemini");
    let diagnose = |client| diagnose_client(&user, client);
    assert_eq!(diagnose("claude"), (false, false, "run `git confer setup claude`".into()));
    user.run_expect_success("setup");
    assert_eq!(diagnose("claude"), (true, true, String::new()));
    assert!(diagnose("gemini").2.contains("trust the directory"));
    user.write_file(".gemini/trustedFolders.json", json!({ user.dir.to_str().unwrap(): "TRUST_FOLDER" }).to_string());
    assert_eq!(diagnose("gemini"), (true, true, String::new()));

    user.write_file(".claude/settings.local.json", r#"{"disableAllHooks": true}"#);
    assert!(matches!(diagnose("claude"), (true, false, fix) if fix.contains("settings.local.json")));
    user.write_file(".claude/settings.local.json", r#"{"permissions": {"deny": ["mcp__confer"]}}"#);
    assert!(matches!(diagnose("claude"), (false, true, fix) if fix.contains("settings.local.json")));
}

/// Returns `can_send`, `can_receive` and the fix from `doctor`'s check of `client`.
fn diagnose_client(user: &Agent, client: &str) -> (bool, bool, String) {
    let check = user.run_json("doctor").into_iter().find(|check| check["client"] == client).unwrap();
    assert_eq!(check["ok"], check["fix"].is_null());
    (check["can_send"] == true, check["can_receive"] == true, check["fix"].as_str().unwrap_or_default().to_owned())
}

fn format_server_settings(entry: Value) -> String {
    json!({ "mcpServers": { "confer": entry } }).to_string()
}

#[test]
fn user_hook_that_runs_git_confer_survives_setup_and_removal() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    let hooks = ["poll --hook --role coder && notify-send done", "poll --hook --role coder", "session-heal >log"]
        .map(|arguments| json!({ "type": "command", "command": format!("git-confer {arguments}") }));
    let settings = json!({ "hooks": { "Stop": [{ "hooks": hooks }] } }).to_string();
    user.write_file(".claude/settings.json", &settings);
    user.run_shell_script("git confer setup claude && git confer setup claude --remove");
    assert_eq!(user.read_file(".claude/settings.json"), settings);
}

#[test]
fn doctor_names_project_file_whose_server_shadows_the_user_entry() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    user.run_expect_success("setup claude");
    for (command, advice) in [("another-program", "rename"), ("/missing/git-confer", "setup claude --project")] {
        user.write_file(".mcp.json", format_server_settings(json!({ "command": command, "args": ["mcp"] })));
        user.run("doctor").stdout(contains("/.mcp.json").and(contains(advice)));
    }
    user.run_expect_success("setup claude --project");
    assert!(diagnose_client(&user, "claude").0);
}

#[test]
fn server_entry_without_mcp_argument_is_reported_and_repaired() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    for (client, path) in [("claude", ".claude.json"), ("codex", ".codex/config.toml")] {
        user.run_expect_success(&format!("setup {client}"));
        user.write_file(path, user.read_file(path).replace(r#""mcp""#, r#""--role", "coder""#));
        assert!(!diagnose_client(&user, client).0, "{client}");
        user.run_expect_success(&format!("setup {client}"));
        assert!(diagnose_client(&user, client).0 && user.read_file(path).contains("coder"), "{client}");
    }
}

#[test]
fn doctor_reports_server_disabled_for_the_project() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    for (directory, can_send) in [("/other", true), (user.dir.to_str().unwrap(), false)] {
        let settings = json!({ "projects": { directory: { "disabledMcpServers": ["confer"] } } });
        user.write_file(".claude.json", settings.to_string());
        user.run_expect_success("setup claude");
        assert_eq!(diagnose_client(&user, "claude").0, can_send);
    }
}

#[test]
fn doctor_reports_each_disabled_tool() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    let grant = user.run_json("setup codex").into_iter().find(|event| event["event"] == "allowed").unwrap();
    let config = user.read_file(".codex/config.toml");
    for tool in grant["tools"].as_array().unwrap().iter().chain([&json!("other")]) {
        user.write_file(".codex/config.toml", format!("{config}disabled_tools = [{tool}]\n"));
        assert_eq!(diagnose_client(&user, "codex").0, tool == "other", "{tool}");
    }
}

#[test]
fn doctor_reports_hooks_disabled_by_environment_variable() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    user.run_expect_success("setup claude");
    assert_eq!(
        diagnose_client(&user.with_env("CONFER_HOOKS", "off"), "claude"),
        (true, false, "unset CONFER_HOOKS".into())
    );
    user.write_file(".claude/settings.local.json", r#"{"env": {"CONFER_HOOKS": "0"}}"#);
    assert!(matches!(diagnose_client(&user, "claude"), (true, false, fix) if fix.contains("settings.local.json")));
}

#[test]
fn removal_keeps_permission_rule_for_foreign_server() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    user.run_expect_success("setup claude");
    user.write_file(".claude.json", format_server_settings(json!({ "command": "another-program" })));
    user.run_expect_success("setup claude --remove");
    assert!(user.run_shell_script("cat .claude/settings.json || true").contains("mcp__confer"));
}

#[test]
fn removal_keeps_comment_above_toml_server_entry() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    let entry = "[mcp_servers.confer]\ncommand = 'git-confer'\n[mcp_servers.confer.env]\nA = 'b'\n";
    for (prefix, suffix) in [("model = 'x'\n\n# mine\n", "\n[other]\nkey = 1\n"), ("# mine\n", "")] {
        user.write_file(".codex/config.toml", [prefix, entry, suffix].concat());
        user.run_expect_success("setup codex --remove");
        assert_eq!(user.read_file(".codex/config.toml"), [prefix, suffix].concat());
    }
}

#[test]
fn removal_deletes_empty_skill_directories() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    user.run_shell_script("mkdir .claude .codex && git confer setup && git confer setup --remove --yes");
    assert_eq!(user.run_shell_script("find . -name skills -o -name .agents"), "");
}

#[test]
fn failed_write_reverts_the_other_edits_of_the_client() {
    let test_env = TestEnvironment::new();
    let user = create_user_in_home_directory(&test_env);
    // The directory of the link's target cannot be created, even by root, because it is a dangling link.
    user.run_shell_script("ln -s missing dangling && ln -s dangling/claude.json .claude.json");
    user.run("setup claude").code(3).stdout("").stderr(contains(".claude.json was not modified"));
    assert!(!user.dir.join(".claude").exists());
    user.write_file(".claude/settings.json", "{ }");
    user.run("setup claude").code(3);
    assert_eq!(user.read_file(".claude/settings.json"), "{ }");
}
