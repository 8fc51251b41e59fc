//! `seats`, as worktrees are added, moved and removed.

use crate::support::*;

#[test]
fn prune_removes_only_missing_worktrees_and_copied_worktree_has_no_seat() {
    let test_env = TestEnvironment::new();
    let app = test_env.create_project("laptop", "app");
    app.run_shell_script("git confer init --role lead && git confer join --role person --no-bind");
    for role in ["moved", "dragged", "deleted", "busy"] {
        app.add_worktree(role).run_expect_success(&format!("join --role {role}"));
    }
    let request = app.run_expect_success("request --to busy --text work");
    app.run_expect_success(&format!("claim {request} --role busy"));
    app.run_shell_script("git worktree move ../moved ../moved-2 && git worktree remove ../busy && cd .. && rm -r deleted && mv dragged dragged-2");
    app.run_shell_script("cp -r ../moved-2 ../copy");
    app.with_directory("../copy").run_expect_error("whoami", "no-seat");
    assert_eq!(app.with_directory("../dragged-2").run_json_single("whoami")["role"], "dragged");

    let outside = test_env.create_workspace("laptop", "outside");
    let prune_seats =
        |flags: &str| outside.run_json(&format!("seats {flags}")).into_iter().filter(|seat| seat["pruned"] == true);
    assert_eq!(extract_strings(&prune_seats("--prune").collect::<Vec<_>>(), "/role"), ["deleted"]);
    assert_eq!(extract_strings(&prune_seats("--prune --yes").collect::<Vec<_>>(), "/role"), ["busy"]);
    assert_eq!(extract_strings(&outside.run_json("seats"), "/role"), ["dragged", "lead", "moved", "person"]);
    let stranger = app.add_worktree("stranger");
    stranger.run_expect_error("join --role moved", "needs-yes");
    stranger.run_expect_success("join --role deleted");
}

#[test]
fn project_rename_keeps_worktree_seats_even_before_worktree_repair() {
    let test_env = TestEnvironment::new();
    let app = test_env.create_project("laptop", "app");
    app.run_expect_success("init --role lead");
    app.add_worktree("review").run_expect_success("join --role coder");
    app.run_shell_script("mv ../app ../shop");
    let shop = test_env.create_workspace("laptop", "shop");
    assert!(shop.run_json("seats --prune").iter().all(|seat| seat["gone"] == false));
    shop.run_shell_script("git worktree repair");
    assert_eq!(shop.with_directory("../review").run_json_single("whoami")["role"], "coder");
    test_env.create_project("laptop", "app").run_expect_error("whoami", "no-seat");
}
