//! Workspaces made by the real `jj`.

use crate::support::*;

#[test]
#[ignore = "tier 2: needs jj"]
fn jujutsu_workspace_behaves_as_worktree() {
    let test_env = TestEnvironment::new();
    let lead = test_env.create_project("laptop", "app");
    lead.run_shell_script("echo one >file && git add file && git commit -qm file && jj git init --colocate && git confer init --role lead");
    for (directory, role) in [("../sibling", "sibling"), ("nested", "nested")] {
        lead.run_shell_script(&format!("jj workspace add {directory}"));
        let workspace = lead.with_directory(directory);
        workspace.run_expect_error("note --to lead --text early", "no-seat");
        workspace.run_expect_success(&format!("join --role {role}"));
        workspace.run_expect_success("note --to lead --text hello --ref 'file#L1'");
        let mail = lead.run_json_single("inbox");
        assert_eq!([&mail["from"], &mail["proximity"], &mail["refs"][0]["path"]], [role, "same_repo", "file"]);
        lead.run_expect_success("ack");
        assert!(!workspace.run_shell_script("jj status").contains("confer"));
    }
    assert!(lead.run_json("seats").iter().all(|seat| seat["gone"] == false));
}
