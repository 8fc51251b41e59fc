//! Every command that the output suggests runs as printed, with spaces in the paths and two hubs bound.

use std::collections::BTreeSet;

use crate::docs::get_repo_path;
use crate::support::hook::*;
use crate::support::*;

/// Error codes which show that a suggested command did not resolve the intended hub, seat or message.
const RESOLUTION_ERROR_CODES: &[&str] =
    &["usage", "ambiguous-seat", "no-seat", "unknown-id", "unknown-role", "not-a-hub"];

/// Returns the text of each `git` or `chmod` command between backticks.
fn extract_commands(output: &str) -> BTreeSet<String> {
    let quoted = output.lines().flat_map(|line| line.split('`').skip(1).step_by(2));
    quoted.filter(|text| text.starts_with("git ") || text.starts_with("chmod ")).map(Into::into).collect()
}

fn fill_placeholders(command: &str, get_value: impl Fn(&str) -> String) -> String {
    let mut pieces = command.split('<');
    let prefix = pieces.next().unwrap().to_owned();
    pieces
        .map(|piece| piece.split_once('>').unwrap())
        .fold(prefix, |filled, (name, rest)| filled + &get_value(name) + rest)
}

#[test]
fn every_command_in_a_source_string_parses() {
    let listing = std::process::Command::new("grep")
        .args(["-rh", "--include=*.rs", "`git confer ", "src"])
        .current_dir(get_repo_path(""))
        .output();
    let listing = String::from_utf8(listing.unwrap().stdout).unwrap();
    let code: Vec<_> =
        listing.lines().filter(|line| !line.trim_start().starts_with("//") && !line.contains("{arguments}")).collect();
    let commands = extract_commands(&code.join("\n"));
    assert!(commands.len() > 50, "{commands:?}");
    for command in
        commands.iter().filter(|command| command.starts_with("git confer ") && !command.contains(['"', '\\']))
    {
        let command = ["{seat}", "{flags}", "{hub_flag}", "{role_flag}", "{address_argument}"]
            .iter()
            .fold(command.replace("{client}", "claude"), |text, name| text.replace(name, ""));
        let command = command.replace("setup {}", "setup claude").replace('{', "<").replace('}', ">");
        let words = shlex::split(&fill_placeholders(&command, |_| "x".into())).unwrap();
        let error = git_confer::internal::build_command().try_get_matches_from(&words[1..]).err();
        assert!(error.as_ref().is_none_or(|error| !error.use_stderr()), "{command}: {}", error.unwrap());
    }
}

#[test]
fn every_suggested_command_runs_as_printed() {
    let test_env = TestEnvironment::new();
    let (bob, alice) = (test_env.create_project("my laptop", "my app"), test_env.create_workspace("other", "alice"));
    let hubs = ["first hub.git", "second hub.git"].map(|name| format!("'{}'", test_env.get_path(name).display()));
    let hub = &hubs[1];
    for hub in &hubs {
        alice.run_expect_success(&format!("init {hub} --role alice"));
    }
    let executed = std::cell::RefCell::new(BTreeSet::new());
    let run_suggested_commands = |agent: &Agent, output: &str| {
        let commands = extract_commands(output);
        assert!(!commands.is_empty(), "no suggested command in: {output}");
        for command in commands {
            let subcommand = command.split_once("confer ").map_or("", |(_, rest)| rest.split(' ').next().unwrap());
            if matches!(subcommand, "watch" | "wait") || command.contains("--wait") {
                // These block, so they only have to reach the waiting state.
                let waiter = agent.spawn_command(command.strip_prefix("git confer ").unwrap());
                wait_until(&command, || waiter.has_exited() || waiter.is_waiting());
                assert!(!waiter.has_exited() || waiter.wait_for_exit().success(), "{command}: {}", waiter.stderr());
            } else if !command.contains("<address") && !command.contains("backup") {
                // The others need a remote that only the user can provide.
                let filled = fill_placeholders(&command, |name| match name {
                    "role" | "name" if matches!(subcommand, "join" | "init") => "newcomer --no-bind".into(),
                    "role" => "alice".into(),
                    "hub" => hub.clone(),
                    "id" if subcommand == "alarms" => "all".into(),
                    "id" => alice.run_expect_success(&format!("request --to all --text work --hub {}", hubs[0])),
                    _ => "word".into(),
                });
                let run =
                    agent.run_shell_unchecked(&if subcommand.is_empty() { filled } else { format!("{filled} --json") });
                let stdout = String::from_utf8_lossy(&run.get_output().stdout).into_owned();
                let is_misdirected = RESOLUTION_ERROR_CODES
                    .iter()
                    .any(|code| stdout.contains(&format!(r#""event":"error","v":1,"code":"{code}""#)));
                assert!(
                    !is_misdirected && (run.get_output().status.success() || stdout.contains("\"event\"")),
                    "{command}: {stdout}"
                );
            }
            executed.borrow_mut().insert(subcommand.to_owned());
        }
    };
    let run_with_suggestions = |agent: &Agent, args: &str| {
        let output = agent.run(args).get_output().clone();
        run_suggested_commands(agent, &String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    };

    run_with_suggestions(&bob, &format!("init {} --role bob", hubs[0]));
    run_with_suggestions(&bob, &format!("join {hub} --role bob"));
    run_with_suggestions(&bob, &format!("join {hub} --role carol --no-bind"));
    run_suggested_commands(
        &bob,
        &get_added_context(run_hook(&bob, "session-heal", build_event("SessionStart", "s")), "SessionStart"),
    );
    run_with_suggestions(&bob, &format!("claim --next --hub {hub}"));
    run_with_suggestions(&bob, &format!("claim --next --hub {hub} --role carol"));
    let request = alice.run_expect_success(&format!("request --to all --text work --hub {hub}"));
    let note = alice.run_expect_success(&format!("note --to bob --text hello --hub {hub}"));
    alice.run_expect_success(&format!("claim {request}"));
    (0..12).for_each(|index| drop(alice.run_expect_success(&format!("request --to bob --text {index} --hub {hub}"))));
    bob.run_shell_script(&format!("git confer ack; git clone -q {hub} ../forger; chmod 755 ~/.confer"));
    let forger = bob.with_directory("../forger");
    forger.write_file("threads/x/1.md", format_message_file("1", "alice", "to: bob", "forged"));
    forger.run_shell_script("git add -A && git commit -qm forged && git push -q");
    for args in [
        "inbox".into(),
        "status".into(),
        "watch-status".into(),
        "show ZZZZZZ".into(),
        format!("claim {request}"),
        format!("claim {note}"),
        format!("release {request}"),
        format!("show ZZZZZZ --hub {hub}"),
        format!("note --to nobody --text x --hub {hub}"),
        format!("note --to alice --text x --draft --hub {hub}"),
        format!("whois nobody --hub {hub}"),
        format!("group --hub {hub}"),
        format!("group team --hub {hub}"),
        format!("alarms --ack zzz --hub {hub}"),
        format!("verify --strict --hub {hub}"),
        format!("invite alice --hub {hub}"),
        "doctor".into(),
    ] {
        // The hint for `--draft` creates a new clone, so it runs in the parent directory.
        if args.contains("--draft") {
            let hint = bob.run_expect_error(&args, "bad-input")["next"].as_str().unwrap().to_owned();
            bob.with_directory("..").run_shell_script(extract_commands(&hint).first().unwrap());
        } else {
            run_with_suggestions(&bob, &args);
        }
    }
    forger.run_shell_script(
        "git push -q --force --receive-pack='git -c receive.denyNonFastForwards=false receive-pack' origin HEAD~2:main",
    );
    run_with_suggestions(&bob, "status");
    run_with_suggestions(&bob, "sync");
    let expected = [
        "alarms",
        "claim",
        "confirm-key",
        "group",
        "inbox",
        "join",
        "read",
        "recover",
        "requests",
        "trust",
        "verify",
        "watch",
        "who",
    ];
    assert!(expected.iter().all(|subcommand| executed.borrow().contains(*subcommand)), "{:?}", executed.borrow());
}
