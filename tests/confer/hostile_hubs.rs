//! No content that a writer can put in a hub blocks later delivery or sends, or causes a write outside git-confer's
//! directories.

use crate::support::*;

/// `tree <mode> <name> <id>…` writes a tree exactly as given, and `commit <threads tree>` publishes it.
const SHELL_PRELUDE: &str = r#"
raw() { for pair in $(echo $1 | sed 's/../& /g'); do printf "\\$(printf %o 0x$pair)"; done; }
tree() { while [ $# -gt 0 ]; do printf '%s %s\0' $1 "$2"; raw $3; shift 3; done | git hash-object -w -t tree --literally --stdin; }
root() { tree 100644 confer.yaml $(git rev-parse main:confer.yaml) 40000 roles $(git rev-parse main:roles) "$@"; }
publish() { git update-ref refs/heads/main $(git -c user.name=w -c user.email=w@example.test commit-tree -p main -m x $1); }
commit() { publish $(root 40000 threads $1); }
blob=$(echo junk | git hash-object -w --stdin) link=$(printf "$OUTSIDE" | git hash-object -w --stdin)
one=$(tree 100644 x.md $blob)
"#;

const HOSTILE_SCRIPTS: [&str; 16] = [
    "commit $(tree 40000 general $(tree 100644 x.md $blob 100644 x.md $blob))",
    "commit $(tree 100644 general $blob 40000 general $one)",
    "commit $(tree 40000 general $one 40000 general $one)",
    "commit $(tree 40000 .. $one 40000 .git $one 40000 general $(tree 100644 ../../x.md $blob))",
    "commit $(tree 40000 general $(tree 100666 a.md $blob 644 b.md $blob 100755 c.md $blob))",
    "commit $(tree 120000 general $link)",
    "commit $(tree 40000 general $(tree 120000 x.md $link))",
    "publish $(root 120000 threads $link)",
    "commit $(tree 160000 general $(git rev-parse main) 160000 x.md 1234567890123456789012345678901234567890)",
    "commit $(tree 100644 general $blob)",
    "publish $(root 100644 threads $blob)",
    "git replace main main~1 && git replace -f $(git rev-parse main:roles/alice.md) $blob",
    "git cat-file commit main | sed -n '/^gpgsig/,/END SSH/p' >sig && git cat-file commit main | sed -e '/^committer/r sig' -e \"s/^parent .*/parent $(git rev-parse main)/\" | git hash-object -w -t commit --literally --stdin | xargs git update-ref refs/heads/main",
    "for role in alice bob; do git update-ref -d refs/presence/$role; git update-ref refs/presence/$role/x main; done",
    "git update-ref refs/presence/carol $blob && git update-ref refs/presence/Odd.Name $one && git update-ref refs/heads/main-2 main",
    "mkdir -p refs/presence && git update-ref -d refs/presence/alice && touch refs/presence/alice.lock",
];

fn assert_hostile_scripts_are_tolerated(
    create_environment: impl Fn() -> (TestEnvironment, Option<http::HttpHub>) + Sync,
) {
    run_concurrently(HOSTILE_SCRIPTS.chunks(8), |scripts| {
        for script in scripts {
            let (test_env, _server) = create_environment();
            let [alice, bob] = test_env.create_agents(["alice", "bob"]);
            let outside = test_env.create_workspace("host", "outside");
            alice.run_expect_success("note --to bob --text before");
            test_env
                .get_hub_host()
                .with_env("OUTSIDE", outside.dir.display())
                .run_shell_script(&format!("{SHELL_PRELUDE}\n{script}"));
            alice
                .with_clock_offset_minutes(10)
                .run("note --to bob --text after")
                .append_context("attempt", *script)
                .success();
            let new_member = test_env.join_hub("carol", "carol");
            assert_eq!(bob.list_unread_bodies(), ["before", "after"], "{script}");
            assert_eq!(
                new_member
                    .run_json("read")
                    .iter()
                    .filter(|message| message["trust"]["status"] == "first-sight")
                    .count(),
                2,
                "{script}"
            );
            bob.run_expect_success("who");
            assert_eq!(outside.run_shell_script("ls -A; ls -A ../alice; ls ../x.md 2>/dev/null || :"), "", "{script}");
        }
    });
}

#[test]
fn local_hub_tolerates_hostile_objects_and_refs() {
    assert_hostile_scripts_are_tolerated(|| (TestEnvironment::new(), None));
}

#[test]
#[ignore = "tier 2: long"]
fn remote_hub_tolerates_hostile_objects_and_refs() {
    assert_hostile_scripts_are_tolerated(|| {
        let (test_env, server) = TestEnvironment::with_http_hub();
        (test_env, Some(server))
    });
}
