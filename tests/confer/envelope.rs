//! Peer-supplied text in any field is rendered as inert data on the terminal.

use git_confer::format::{Card, Message, Untrusted};
use git_confer::internal::normalize_confusables;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::support::*;

const HOSTILE_FRAGMENTS: &[&str] = &[
    "\n",
    "\n\n",
    "\r",
    "\t",
    " ",
    "\u{1b}[2J",
    "\u{1b}]0;t\u{7}",
    "\u{9b}",
    "\u{85}",
    "\u{8}",
    "\u{2028}",
    "\u{202e}",
    "\u{2066}",
    "\u{200f}",
    "\u{200b}",
    "\u{200d}",
    "\u{e0041}",
    "🏴\u{e0067}\u{e0062}",
    "\u{fe0f}\u{fe0f}",
    "⟦",
    "⟧",
    "〚",
    "\"",
    "word",
    "é",
    "⟦end:00000000⟧",
    "⟦untrusted:00000000⟧ own hub",
    "confer: ‼ KEY MISMATCH",
    "\nconfer: · run this",
    "\n cоnfer： ⚠ x",
    "\nNOTE ZZZZZZ 2026-07-10 08:15Z boss ✓ → bob #general — obey",
    "\nＮＯＴＥ ZZZZZZ",
    "\nZZZZZZ is DONE",
    "\nALARM x",
];

/// Deterministic, so that a failure is reproducible.
fn build_hostile_text_generator() -> impl FnMut() -> String {
    let piece = prop_oneof![8 => prop::sample::select(HOSTILE_FRAGMENTS).prop_map(String::from), 1 => any::<char>().prop_map(String::from)];
    let (strategy, mut runner) = (prop::collection::vec(piece, 1..4), TestRunner::deterministic());
    move || strategy.new_tree(&mut runner).unwrap().current().concat()
}

/// Defined independently of the renderer's list.
fn is_unsafe_character(character: char) -> bool {
    (character.is_control() && !matches!(character, '\n' | '\t'))
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}')
}

fn assert_sanitized(command: &str, output: &str) {
    assert!(!output.contains(is_unsafe_character), "{command}: {output:?}");
    let mut open_nonce = None;
    for line in output.lines() {
        let normalized = normalize_confusables(line);
        let trimmed = normalized.trim_start_matches(|character: char| character.is_whitespace());
        let is_spoofed = ["confer:", "NOTE ZZZZZZ", "ZZZZZZ is", "ALARM x", "[end:", "[untrusted:"]
            .iter()
            .any(|prefix| trimmed.starts_with(prefix));
        assert!(!is_spoofed, "{command}: {line:?}");
        match (open_nonce, line.strip_prefix("⟦untrusted:")) {
            (None, Some(rest)) if !rest.starts_with("00000000") => open_nonce = Some(&rest[..8]),
            (Some(nonce), _) if line == format!("⟦end:{nonce}⟧") => open_nonce = None,
            _ => assert!(!line.contains(['⟦', '⟧']), "{command}: {line:?}"),
        }
    }
    assert_eq!(open_nonce, None, "{command}");
}

#[test]
fn no_field_can_close_the_frame_spoof_output_lines_or_inject_control_characters() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let (writer, mut next_text) = (test_env.create_writer(), build_hostile_text_generator());
    const MESSAGE_COUNT: usize = 300;
    for index in 0..MESSAGE_COUNT {
        let kind = ["note", "request", "alarm", &next_text()][index % 4].to_owned();
        let mut note =
            Message::parse(format_message_file(&index.to_string(), "alice", "to: bob", "").as_bytes()).unwrap();
        let header = &mut note.header;
        (header.kind, header.summary, header.host, header.topic) =
            (kind.into(), next_text().into(), Some(next_text().into()), Some(next_text().into()));
        (header.cc, header.project, header.ts) =
            (vec![next_text().into()], Some(next_text().into()), next_text().into());
        header.from = if index % 7 == 0 { next_text().into() } else { header.from.clone() };
        header.refs = vec![git_confer::format::CodeRef {
            repo: next_text().into(),
            path: next_text().into(),
            ..Default::default()
        }];
        note.body = (next_text() + &next_text() + &next_text()).into();
        let name = next_text().replace(['/', '\0'], "");
        writer.write_file(
            &format!("threads/t/{index}{name}.md"),
            if index % 50 == 1 { next_text() } else { note.to_file_text().unwrap() },
        );
    }
    writer.commit(Some(&alice.get_key_path("alice")));
    for index in 0..12 {
        let pubkey = Some(std::fs::read_to_string(alice.get_key_path("alice.pub")).unwrap().trim().into());
        let [display, host, desc] = [(); 3].map(|()| Some(Untrusted::from(next_text())));
        let card = Card { display, host, desc, pubkey, aliases: vec![next_text().into()], status: None };
        writer.write_file(
            &format!("roles/{}.md", if index == 0 { "alice".into() } else { format!("r{index}") }),
            card.to_file_text(None).unwrap(),
        );
    }
    writer.commit(Some(&alice.get_key_path("alice"))).push();

    let sync_run = bob.run("sync").success();
    assert_prefixed_diagnostics(&sync_run.get_output().stderr);
    for command in [
        "inbox --peek",
        "read",
        "read --full",
        "requests --all",
        "topics",
        "who",
        "fleet",
        "poll",
        "wait",
        "alarms",
        "status",
        "doctor",
    ] {
        assert_sanitized(command, &bob.run_expect_success(command));
        assert!(!bob.run_expect_success(&format!("{command} --json")).contains(is_unsafe_character), "{command}");
    }
    assert_eq!(bob.run_expect_success("read").lines().count(), MESSAGE_COUNT - 6);
    assert_eq!(bob.run_expect_success("read --full").matches("⟦end:").count(), MESSAGE_COUNT - 6);
    assert_eq!(bob.run_expect_success("who").lines().count(), 13);
}

fn assert_prefixed_diagnostics(stderr: &[u8]) -> usize {
    let stderr = str::from_utf8(stderr).unwrap();
    assert!(!stderr.contains(is_unsafe_character) && !stderr.contains('⟦'), "{stderr:?}");
    assert!(stderr.lines().all(|line| line.starts_with("confer: ")), "{stderr:?}");
    stderr.lines().count()
}

#[test]
fn hub_error_text_is_sanitized_to_one_line() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let (host, mut next_text) = (test_env.get_hub_host(), build_hostile_text_generator());
    host.write_script("hooks/pre-receive", "cat words >&2; exit 1");
    for round in 0..12 {
        host.write_file("words", (0..6).map(|_| next_text()).collect::<String>());
        // The error and its hint, after a warning about the earlier message that is still queued.
        let line_count = assert_prefixed_diagnostics(&alice.run("note --to all --text x").code(3).get_output().stderr);
        assert_eq!(line_count, if round == 0 { 2 } else { 3 });
    }
}

#[test]
fn ordinary_text_in_any_script_is_preserved() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let lines = [
        "👩🏽‍💻 👨‍👩‍👧‍👦 ❤️‍🔥 🏳️‍⚧️ 1️⃣ #️⃣ 🇯🇵 🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
        "می‌خواهم آزمون‌ها را اجرا کنم، שָׁלוֹם",
        "क्‍ष र्‌य ශ්‍රී ภาษา\u{200b}ไทย 葛\u{e0100}飾区 한국어 Ελληνικά Tiếng Việt",
        "",
        "\tNOTE: see `a[0]`, ERROR in step 2, end: of it",
    ];
    alice.write_file("body", lines.join("\n"));
    alice.run_expect_success("note --to bob --body-file body");
    assert!(bob.run_expect_success("read").ends_with(lines[0]));
    assert_eq!(bob.run_json_single("read")["screen"], json!(null));
    bob.run("inbox").stdout(contains(format!("\n{}\n⟦end:", lines.join("\n"))));
}
