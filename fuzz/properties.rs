//! Invariants for arbitrary input. The fuzzer searches for counterexamples, and `cargo test` replays `seeds/`.

use git_confer::format::{self, Card, Heartbeat, Members, Message, Untrusted, is_unsafe_char, tokenize_words};
use git_confer::internal::{self, Options, Request, Signer, SigningKey, Tier, detect_injection, find_secret};

/// A parsed message round-trips, unless its serialized form exceeds a size limit.
pub fn check_message(bytes: &[u8]) {
    let Ok(message) = Message::parse(bytes) else { return };
    match message.to_file_text() {
        Ok(file) => assert_eq!(Message::parse(file.as_bytes()), Ok(message), "{file:?}"),
        Err(error) => assert!(error.to_string().contains(" over "), "{error}"),
    }
}

pub fn check_card(bytes: &[u8]) {
    let Ok(text) = format::decode_text(bytes) else { return };
    if let Ok(members) = Members::parse(&text) {
        assert_eq!(Members::parse(&members.to_file_text().unwrap()), Ok(members));
    }
    if let Ok(card) = Card::parse(&text) {
        let file = card.to_file_text(Some(&text)).unwrap();
        assert_eq!(Card::parse(&file), Ok(card), "{file:?}");
    }
}

pub fn check_heartbeat(bytes: &[u8]) {
    if let Ok(heartbeat) = Heartbeat::parse(bytes) {
        internal::Liveness::from_age(heartbeat.last_seen.as_duration(), internal::get_heartbeat_interval(&heartbeat));
        heartbeat.parse_client_version();
    }
}

/// The test key has signed only the seed commit, so any commit that verifies must have the same payload.
pub fn check_commit(bytes: &[u8]) {
    internal::RawCommit::parse(bytes.into()).map(|commit| commit.get_commit_time());
    if Signer::from_commit(bytes).is_some_and(|signer| signer.key() == SigningKey::from_seed(&[7; 32]).to_public_key())
    {
        let is_signature = |line: &&[u8]| line.starts_with(b"gpgsig ") || line.starts_with(b" ");
        let strip_signature = |bytes: &[u8]| {
            bytes.split(|&byte| byte == b'\n').filter(|line| !is_signature(line)).collect::<Vec<_>>().join(&b'\n')
        };
        assert_eq!(strip_signature(bytes), strip_signature(include_bytes!("seeds/commit/signed")));
    }
}

pub fn check_remote_helper(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let (mut lines, options) = (text.lines().map(String::from), Options::default());
    while let Ok(Some(request)) = Request::read(&mut lines) {
        if let Request::Option(option) = request {
            let _ = options.set_option(&option, |_| ());
        }
    }
    let _ = internal::Address::parse(&*text, "/".as_ref())
        .map(|address| (address.get_directory_name(), address.get_secret().is_some()));
}

pub fn check_hook_input(bytes: &[u8]) {
    let _ = internal::Input::parse(bytes).map(|input| (input.is_turn_end(), input.list_project_directories()));
    let _ = internal::parse_ref_update(&String::from_utf8_lossy(bytes));
}

pub fn check_renderer(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let is_sanitized = |output: &str| {
        !output.chars().any(|c| is_unsafe_char(c) && !matches!(c, '\n' | '\t' | '\u{e0062}'..='\u{e007f}'))
    };
    let mut message = Message::parse(b"---\nid: A\nfrom: a\ntype: note\nts: x\n---\n").unwrap();
    (message.body, message.header.summary) = (text.as_ref().into(), text.chars().rev().collect::<String>().into());
    let framed = internal::format_frame("advice", &message, &[]);
    assert!(is_sanitized(&framed) && framed.matches(['⟦', '⟧']).count() == 4);
    assert!(framed.lines().all(|line| !line.trim_start().to_lowercase().starts_with("confer:")));
    let line = Untrusted::from(text.as_ref()).to_truncated_line(bytes.len() % 50 + 1);
    assert!(is_sanitized(&line) && !line.contains('\n') && line.chars().count() <= 50);
    let html = internal::to_html(&message.body);
    for tag in html.split('<').skip(1).map(|rest| rest.split('>').next().unwrap()) {
        let is_plain = tag.trim_matches(['/', ' ']).chars().all(|c| c.is_ascii_alphanumeric())
            && !tag.contains("script")
            && !tag.contains("img");
        assert!(
            is_plain
                || tag.starts_with("ol start=")
                || (tag.starts_with("a href=\"http") && tag.matches('"').count() == 6),
            "{tag}"
        );
    }
    assert!(is_sanitized(&html), "{html:?}");
    let _ = (
        detect_injection(&text, Tier::Foreign),
        find_secret(&text),
        tokenize_words(&text).count(),
        internal::strip_credentials(&text),
    );
}
