//! Merge commits created with plain git.

use crate::support::*;

fn create_board() -> (TestEnvironment, [Agent; 3], PlainGitWriter, String) {
    let test_env = TestEnvironment::new();
    let agents = test_env.create_agents(["boss", "ann", "ben"]);
    let request = agents[0].run_expect_success("request --to all --text work");
    let writer = test_env.create_writer();
    (test_env, agents, writer, request)
}

#[test]
fn claim_survives_merge_in_either_parent_order() {
    let hub_first_merge =
        "git fetch -q && git branch -f side && git reset -q --hard origin/main && git merge -q --no-edit side";
    for merge in ["git pull -q --no-rebase --no-edit", hub_first_merge] {
        let (test_env, [boss, ann, ben], writer, request) = create_board();
        ann.run_expect_success(&format!("claim {request}"));
        boss.run_expect_success("sync");
        for index in 0..3 {
            writer.write_file("NOTES.md", format!("revision {index}"));
            writer.commit(Some(&boss.get_key_path("boss")));
        }
        writer.run_shell_script(merge);
        writer.push();

        let newcomer = test_env.join_hub("new", "cat");
        for rival in [&ben, &newcomer] {
            rival.run_expect_error(&format!("claim {request}"), "already-claimed");
        }
        ann.run_expect_success(&format!("done {request}"));
        for reader in [&boss, &ann, &ben, &newcomer] {
            assert_eq!(extract_strings(&reader.run_json("requests"), "/status"), ["DONE"], "{merge}");
            assert_eq!((reader.list_alarm_kinds(), reader.run_json("read").len()), (vec![], 3));
        }
    }
}

#[test]
fn conflicting_merged_claims_block_request_until_recover() {
    let (test_env, [boss, ann, ben], writer, request) = create_board();
    let other = boss.run_expect_success("request --to all --text other");
    writer.pull().write_file(
        "threads/general/ben.md",
        format_message_file("1", "ben", &format!("type: claim\nof: {request}"), "mine"),
    );
    writer.commit(Some(&ben.get_key_path("ben")));
    ann.run_expect_success(&format!("claim {request}"));
    writer.run_shell_script("git pull -q --no-rebase --no-edit");
    writer.push();

    let newcomer = test_env.join_hub("new", "cat");
    for reader in [&boss, &ann, &ben, &newcomer] {
        let row = &reader.run_json("requests")[0];
        assert_eq!(json!([row["id"], row["holder"], row["contested"]]), json!([request, "ann", true]));
    }
    assert_eq!(boss.list_alarm_kinds(), ["conflicting-merge"]);
    ann.run_expect_success(&format!("release {request}"));
    ben.run_expect_error(&format!("claim {request}"), "contested");
    assert_eq!(ben.run_expect_success("claim --next"), other);

    assert_eq!(boss.run_json_single("recover --accept --yes")["outcome"], "resolved");
    newcomer.run_expect_success(&format!("claim {request}"));
}

#[test]
fn a_pull_into_an_unrelated_signed_history_changes_nothing() {
    let (test_env, [boss, ann, ben], writer, request) = create_board();
    ann.run_expect_success(&format!("claim {request}"));
    writer.run_shell_script("git checkout -q --orphan unrelated && git rm -qrf . && echo notes >NOTES.md");
    writer.commit(Some(&boss.get_key_path("boss")));
    writer.run_shell_script("git pull -q --no-rebase --no-edit --allow-unrelated-histories origin main");
    writer.push();
    for rival in [&ben, &test_env.join_hub("new", "cat")] {
        rival.run_expect_error(&format!("claim {request}"), "already-claimed");
    }
    ann.run_expect_success(&format!("done {request}"));
}
