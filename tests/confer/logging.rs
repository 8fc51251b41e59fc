//! The debug log.

use crate::support::hook::{build_event, run_hook};
use crate::support::*;

#[test]
fn the_log_is_off_by_default_and_records_decisions_without_content() {
    let (mut test_env, _server) = TestEnvironment::with_http_hub();
    test_env.hub_address = test_env.hub_address.replace("//", "//user:hunter2@");
    let [bob, alice] = test_env.create_agents(["bob", "alice"]);
    alice.run("note --to bob --text unlogged").success().stderr("");

    let path = test_env.get_path("debug.log");
    let [bob, alice] = [bob, alice].map(|agent| agent.with_env("CONFER_LOG", path.display()));
    bob.run_expect_success("note --to alice --text confidential");
    alice.start_mcp_client().call_tool("send", json!({ "to": ["bob"], "text": "confidential" })).unwrap();
    run_hook(&bob.with_env("CONFER_HOOKS", "off"), "poll --hook", json!({})).success();
    run_hook(&bob.with_env("CONFER_ROLE", "not a role"), "poll --hook", build_event("Stop", "session"))
        .success()
        .stderr("");
    let log = std::fs::read_to_string(path).unwrap();
    for expected in ["subcommand=\"push\"", "tried the lock", "retrying the push", "CONFER_HOOKS", "the hook failed"] {
        assert!(log.contains(expected), "{expected}: {log}");
    }
    assert!(!log.contains("confidential") && !log.contains("hunter2"), "{log}");
}
