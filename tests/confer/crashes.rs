//! SIGKILL at every named crash point, and at random times. Afterwards no message is lost or duplicated, and
//! no state needs repair.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

#[derive(Debug, Clone, Copy)]
pub enum CrashTarget {
    Sender,
    /// Its message goes through the outbox.
    KeyedSender,
    Claimer,
    Joiner,
    Reader,
    Watcher,
    Fetcher,
    Pusher,
    FirstSync,
    Repack,
}

pub const CRASH_TARGETS: [CrashTarget; 10] = {
    use CrashTarget::*;
    [Sender, KeyedSender, Claimer, Joiner, Reader, Watcher, Fetcher, Pusher, FirstSync, Repack]
};

/// The processes of `alice` are killed repeatedly. Those of `bob`, on another machine, are not.
pub struct CrashScenario {
    test_env: TestEnvironment,
    alice: Agent,
    clone: Agent,
    bob: Agent,
    acknowledged_ids: RefCell<Vec<String>>,
    read_message_id: String,
}

impl CrashScenario {
    pub fn new(test_env: TestEnvironment) -> Self {
        let [alice, bob] = test_env.create_agents(["alice", "bob"]);
        let clone = test_env.create_workspace("alice", "clone");
        clone.run_shell_script(&format!(
            "git clone -q confer::{} . && git confer join --role carol",
            test_env.hub_address
        ));
        bob.run_expect_success("note --to alice --text 'never read'");
        let read = bob.run_expect_success("note --to alice --text read");
        alice.run_shell_script(&format!("git confer show {read} && git confer confirm-key bob --yes"));
        Self { test_env, alice, clone, bob, acknowledged_ids: RefCell::default(), read_message_id: read }
    }

    /// Returns the agent, the command to kill, and a retry command that must succeed afterwards.
    fn prepare_round(&self, target: CrashTarget, round_index: usize) -> (Agent, String, String) {
        let (alice, bob, hub) = (self.alice.clone(), &self.bob, &self.test_env.hub_address);
        let with_same_retry = |agent: Agent, command: String| (agent, command.clone(), command);
        match target {
            CrashTarget::Sender => (alice, format!("git-confer note --to bob --text sent{round_index}"), "true".into()),
            CrashTarget::KeyedSender => with_same_retry(
                alice,
                format!("git-confer note --to bob --key {round_index} --text keyed{round_index}"),
            ),
            CrashTarget::Claimer => with_same_retry(
                alice,
                format!(
                    "git-confer claim {}",
                    bob.run_expect_success(&format!("request --to alice --text job{round_index}"))
                ),
            ),
            CrashTarget::Joiner => with_same_retry(
                self.test_env.create_workspace("alice", &format!("desk{round_index}")),
                format!("git-confer join {hub} --role role-{round_index}"),
            ),
            CrashTarget::FirstSync => with_same_retry(
                self.test_env.create_workspace(&format!("new{round_index}"), &format!("new{round_index}")),
                format!("git-confer verify --hub {hub}"),
            ),
            CrashTarget::Reader => with_same_retry(
                alice,
                format!(
                    "git-confer show {}",
                    bob.run_expect_success(&format!("note --to alice --text shown{round_index}"))
                ),
            ),
            CrashTarget::Watcher => {
                bob.run_expect_success(&format!("note --to alice --text watched{round_index}"));
                (
                    alice,
                    format!("git-confer watch | grep -q watched{round_index}"),
                    format!("git-confer inbox --peek --all | grep -q watched{round_index}"),
                )
            }
            CrashTarget::Fetcher => {
                bob.run_expect_success(&format!("note --to carol --text fetched{round_index}"));
                (self.clone.clone(), "git fetch -q".into(), format!("git pull -q && git grep -q fetched{round_index}"))
            }
            CrashTarget::Pusher => {
                self.clone.run_shell_script(&format!("git pull -q && git confer append --draft --to bob --text pushed{round_index} && git add -A && git commit -qm m"));
                (self.clone.clone(), "git push -q".into(), "git pull -q && git push -q".into())
            }
            CrashTarget::Repack => {
                (0..3).for_each(|index| {
                    drop(bob.run_expect_success(&format!("note --to all --text packed{round_index}-{index}")))
                });
                with_same_retry(
                    alice,
                    format!("git-confer hook repack {}", self.test_env.get_path("hub.git").display()),
                )
            }
        }
    }

    /// Runs one round's command through `kill`, and asserts every invariant. Returns the killed command's stderr.
    fn run_round(
        &self,
        target: CrashTarget,
        round_index: usize,
        kill: impl FnOnce(&Agent, &str) -> std::process::Output,
    ) -> String {
        let (agent, command, retry_command) = self.prepare_round(target, round_index);
        let killed = kill(&agent, &command);
        let id = String::from_utf8_lossy(&killed.stdout).trim().to_owned();
        if matches!(target, CrashTarget::Sender | CrashTarget::KeyedSender) && !id.is_empty() {
            self.acknowledged_ids.borrow_mut().push(id);
        }
        agent.run_shell_unchecked(&retry_command).success();
        let stderr = String::from_utf8_lossy(&killed.stderr).into_owned();
        let context = format!("{target:?} {round_index}: {stderr}");
        let (alice_log, bob_log) = (self.alice.run_json("read"), self.bob.run_json("read"));
        let (ids, bodies) = (extract_strings(&bob_log, "/id"), extract_strings(&bob_log, "/body"));
        assert_eq!(extract_strings(&alice_log, "/id"), ids, "{context}");
        assert!(self.acknowledged_ids.borrow().iter().all(|id| ids.contains(&id.as_str())), "{context}");
        let nonempty_bodies: Vec<_> = bodies.iter().filter(|body| !body.is_empty()).collect();
        assert_eq!(nonempty_bodies.iter().collect::<BTreeSet<_>>().len(), nonempty_bodies.len(), "{context}");
        let inbox = self.alice.run_json("inbox");
        assert!(
            extract_strings(&inbox, "/body").contains(&"never read")
                && !extract_strings(&inbox, "/id").contains(&&*self.read_message_id),
            "{context}"
        );
        assert_eq!(inbox[0]["trust"]["status"], "verified", "{context}");
        stderr
    }

    pub fn assert_consistent(&self) {
        for agent in [&self.alice, &self.bob] {
            agent.run("status --check").success();
            agent.run("verify").success();
        }
        for repository in [
            self.test_env.get_path("hub.git"),
            self.alice.get_state_directory().join("mirror.git"),
            self.clone.dir.clone(),
        ] {
            let _repack_lock =
                std::fs::File::open(repository.join("confer/repack")).inspect(|lock_file| lock_file.lock().unwrap());
            self.alice.run_shell_script(&format!("git -C {} fsck --full --no-dangling", repository.display()));
        }
        assert_eq!(self.alice.run_shell_script("find ~/.confer ../hub.git -path '*/refs/*' -name 'tmp_*'"), "");
        assert!(self.alice.run_json("requests").iter().all(|request| request["holder"] == "alice"));
    }

    /// Returns the names of the crash points that were reached.
    pub fn kill_at_every_crash_point(&self, target: CrashTarget) -> BTreeSet<String> {
        let crash_at = |crash_index: usize| {
            let kill = |agent: &Agent, command: &str| {
                agent.with_env("CONFER_CRASH_AT", crash_index).run_shell_unchecked(command).get_output().clone()
            };
            Some(
                self.run_round(target, target as usize * 1000 + crash_index, kill)
                    .split_once("killed at ")?
                    .1
                    .lines()
                    .next()?
                    .to_owned(),
            )
        };
        let crash_points: BTreeSet<_> = (1..).map_while(crash_at).collect();
        assert!(!crash_points.is_empty(), "{target:?}");
        crash_points
    }

    /// Returns whether `target` was still running when the signal was sent.
    pub fn kill_at_random_time(&self, target: CrashTarget, round_index: usize, rng: &mut fastrand::Rng) -> bool {
        let mut was_running = false;
        self.run_round(target, round_index, |agent, command| {
            let mut shell = agent.build_program_command("/bin/sh");
            let child = shell.args(["-c", command]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            // The delay is the test's input, not synchronization.
            let max_delay_micros = 10_000 << rng.u32(..4);
            std::thread::sleep(Duration::from_micros(rng.u64(1_000..max_delay_micros)));
            was_running = kill_confer_process(child.id().cast_signed());
            child.wait_with_output().unwrap()
        });
        was_running
    }
}

/// Kills the first `git-confer` or `git-remote-confer` in the process tree of `pid`. Git itself is not killed, because
/// it would leave its own stale locks in the clone. Linux only.
fn kill_confer_process(pid: i32) -> bool {
    let read_proc_file = |file: &str| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let stat = read_proc_file("stat");
    if (stat.contains("(git-confer)") || stat.contains("(git-remote-conf)")) && !stat.contains(") Z ") {
        return kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).is_ok();
    }
    read_proc_file(&format!("task/{pid}/children"))
        .split_whitespace()
        .any(|child| kill_confer_process(child.parse().unwrap()))
}

#[test]
fn sender_killed_at_any_crash_point_loses_and_duplicates_no_message() {
    let scenario = CrashScenario::new(TestEnvironment::new());
    let crash_points = scenario.kill_at_every_crash_point(CrashTarget::KeyedSender);
    assert!(
        ["store-committed", "pack-half-placed", "ref-locked", "ref-moved", "index-committed"]
            .iter()
            .all(|crash_point| crash_points.contains(*crash_point)),
        "{crash_points:?}"
    );
    scenario.assert_consistent();
}

#[test]
#[ignore = "tier 2: long"]
fn interrupted_first_sync_resumes() {
    let test_env = TestEnvironment::new();
    let [_alice] = test_env.create_agents(["alice"]);
    let commit = "commit refs/heads/main\\ncommitter w <w@example.test> 0 +0000\\ndata 0\\n";
    let commits = format!("printf '{commit}from main^0\\n'; for n in $(seq 10000); do printf '{commit}'; done");
    test_env.get_hub_host().run_shell_script(&format!("({commits}) | git fast-import --quiet"));
    let get_accepted_tip =
        |reader: &Agent| reader.run_shell_script("cat ~/.confer/git-confer/hubs/*/mirror.git/refs/heads/main || :");
    let crash_reader = |crash_index: usize| {
        let reader =
            test_env.create_workspace(&format!("m{crash_index}"), "desk").with_env("CONFER_HUB", &test_env.hub_address);
        let killed = reader.with_env("CONFER_CRASH_AT", crash_index).run_shell_unchecked("git confer who");
        String::from_utf8_lossy(&killed.get_output().stderr).contains("killed at index-committed").then_some(reader)
    };
    let reader = (1..40).find_map(crash_reader).unwrap();
    let accepted_count: usize = test_env
        .get_hub_host()
        .run_shell_script(&format!("git rev-list --count {}", get_accepted_tip(&reader)))
        .parse()
        .unwrap();
    assert!((5_000..10_000).contains(&accepted_count), "{accepted_count}");
    reader.run_expect_success("verify");
    assert_eq!(get_accepted_tip(&reader), test_env.get_hub_tip());
}
