//! The web view, over raw HTTP. Tier 2 tests it in a browser.

use crate::support::*;

fn parse_status_code(response: &str) -> &str {
    &response[9..12]
}

#[test]
fn server_requires_loopback_host_and_token_and_is_read_only() {
    let test_env = TestEnvironment::new();
    let [alice] = test_env.create_agents(["alice"]);
    let site = alice.start_web_server();
    let (host, token) = (&site.host, &site.token);
    assert!(host.starts_with("127.0.0.1:") && token.len() == 32 && *token != alice.start_web_server().token);
    for path in ["/", "/events", "/style.css", "/none", "/?token=", "/?token=0"] {
        assert_eq!(
            parse_status_code(&site.send_request(&format!("GET {path} HTTP/1.1\r\nHost: {host}"))),
            "403",
            "{path}"
        );
    }
    for host in ["rebound.example.test", "127.0.0.1.example.test:80", "localhost:80@example.test"] {
        assert_eq!(
            parse_status_code(&site.send_request(&format!("GET /?token={token} HTTP/1.1\r\nHost: {host}"))),
            "403",
            "{host}"
        );
    }
    let response = site.send_request(&format!("GET /?token={token} HTTP/1.1\r\nHost: {host}"));
    assert!(
        parse_status_code(&response) == "200"
            && response.contains("HttpOnly; SameSite=Strict")
            && response.contains("default-src 'none'")
    );
    assert_eq!(parse_status_code(&site.send_request(&format!("POST /?token={token} HTTP/1.1\r\nHost: {host}"))), "405");
    assert_eq!(
        ["/board", "/thread/ZZZ", "/topics/%00", "/board?page=4294967295&column=Closed"]
            .map(|path| parse_status_code(&site.get_page(path)).to_owned()),
        ["200", "404", "400", "200"]
    );
}

#[test]
fn long_lists_are_paginated_and_viewing_sets_no_read_mark_or_heartbeat() {
    let test_env = TestEnvironment::new();
    let [alice, bob] = test_env.create_agents(["alice", "bob"]);
    let writer = test_env.create_writer();
    for index in 100..160 {
        let extra_headers = "type: request\nto: bob\ntopic: big\nreply_to: 01K00000000000000000000100";
        writer.write_file(
            &format!("threads/big/{index}.md"),
            format_message_file(&index.to_string(), "alice", extra_headers, &format!("task number{index}")),
        );
    }
    writer.commit(Some(&alice.get_key_path("alice"))).push();
    let site = bob.start_web_server();
    for (path, page_count) in
        [("/topics/big?", 2), ("/board?column=Open&", 2), ("/search?q=task&", 3), ("/thread/000100?", 3)]
    {
        let html: String = (1..=page_count).map(|page| site.get_page(&format!("{path}page={page}"))).collect();
        assert!((100..160).all(|index| html.contains(&format!("number{index}"))), "{path}");
        assert!(
            html.contains(&format!("Page {page_count} of {page_count}"))
                && html.matches("rel=\"next\"").count() == page_count - 1,
            "{path}"
        );
    }
    assert!(site.get_page("/thread/000159").contains("Page 3 of 3"));
    assert!(site.server.stderr().contains("open that address"));
    assert_eq!((bob.list_unread_bodies().len(), &alice.run_json_single("who")[1]["liveness"]), (60, &json!(null)));
}
