//! Four agents on three machines, over HTTP and in simulated time, so that leases expire. Agents run concurrently
//! within a round. `CONFER_FLEET_SEED` is the first seed, and `CONFER_FLEET_RUNS` the number of runs.

use std::sync::Mutex;
use std::time::Instant;

use fastrand::Rng;

use super::checker::{ClaimInterval, History};
use super::get_env_u64;
use crate::outbox::generate_text;
use crate::support::http::{HttpHub, ServerMode};
use crate::support::*;

const AGENT_COUNT: usize = 4;
const ROUND_COUNT: usize = 14;
/// Just over the heartbeat interval of an HTTP hub.
const ROUND_SECS: i64 = 330;
/// Four rounds.
const LEASE_DURATION: &str = "22m";
const REJECTION_REASONS: [&str; 3] = ["Internal Server Error", "rate limit exceeded", "policy check failed"];

#[derive(Default)]
struct Machine {
    uptime_secs: i64,
    clock_error_secs: i64,
    /// Remaining rounds of suspension; 0 if the machine is running.
    suspended_round_count: usize,
}

struct Worker {
    index: usize,
    agent: Agent,
    random: Rng,
    claim_interval: Option<ClaimInterval>,
}

struct Trial {
    test_env: TestEnvironment,
    server: HttpHub,
    machines: [Machine; 3],
    elapsed_secs: i64,
    history: Mutex<History>,
}

impl Trial {
    fn apply_clocks(&self, worker: &Worker) -> Agent {
        let Machine { uptime_secs, clock_error_secs, .. } = &self.machines[worker.index % 3];
        let wall_error_secs = self.elapsed_secs - uptime_secs + clock_error_secs;
        worker.agent.with_env("CONFER_CLOCK_OFFSET", uptime_secs).with_env("CONFER_WALL_CLOCK_ERROR", wall_error_secs)
    }

    fn advance_time(&mut self, seconds: i64) {
        self.elapsed_secs += seconds;
        for machine in &mut self.machines {
            machine.uptime_secs += if machine.suspended_round_count == 0 { seconds } else { 0 };
            machine.suspended_round_count = machine.suspended_round_count.saturating_sub(1);
        }
    }

    fn end_claim_interval(&self, worker: &mut Worker) -> Option<String> {
        let mut hold = worker.claim_interval.take()?;
        let request = hold.request.clone();
        hold.interval.end = Instant::now();
        self.history.lock().unwrap().claim_intervals.push(hold);
        Some(request)
    }

    fn read_mail(&self, worker: &Worker) {
        let output = self.apply_clocks(worker).build_command("inbox --all").output().unwrap();
        let shown = str::from_utf8(&output.stdout).unwrap().lines().filter(|line| line.starts_with("text-"));
        self.history
            .lock()
            .unwrap()
            .displayed_messages
            .extend(shown.map(|text| (format!("a{}", worker.index), text.to_owned())));
    }

    fn send_note(&self, worker: &mut Worker, text: String, padding_bytes: usize, flags: &str) {
        let (agent, recipient) = (self.apply_clocks(worker), format!("a{}", (worker.index + 1) % AGENT_COUNT));
        agent.write_file("body", format!("{text}\n{}", generate_text(padding_bytes, worker.random.u64(..))));
        let (is_success, output) = try_command(&agent, &format!("note --to {recipient} --body-file body {flags}"));
        let mut history = self.history.lock().unwrap();
        history.failed_send_count += usize::from(!is_success);
        history.accepted_sends.extend(output["id"].is_string().then_some((recipient, text)));
    }

    fn run_round(&self, worker: &mut Worker, round: usize, requests: &[String]) {
        if self.machines[worker.index % 3].suspended_round_count > 0 {
            // From here on the hub has no evidence that the holder is alive.
            self.end_claim_interval(worker);
            return;
        }
        let (agent, text) = (self.apply_clocks(worker), format!("text-{}-{round}", worker.index));
        match (worker.random.usize(..10), &worker.claim_interval) {
            (0, _) => (0..2).for_each(|part| self.send_note(worker, format!("{text}-{part}"), 12_000, "--offline")),
            (1 | 2, _) => self.send_note(worker, text, 0, ""),
            (3, Some(_)) => drop(try_command(&agent, &format!("release {}", self.end_claim_interval(worker).unwrap()))),
            (_, Some(_)) => {}
            (_, None) => {
                let request = worker.random.choice(requests).unwrap().clone();
                if let (true, claim) = try_command(&agent, &format!("claim {request} --lease {LEASE_DURATION}")) {
                    let (won_at, message_id) = (Instant::now(), claim["message_id"].as_str().unwrap());
                    let is_takeover =
                        agent.run_json(&format!("show {message_id} --offline"))[0]["replaces"].is_string();
                    worker.claim_interval = Some(ClaimInterval {
                        request,
                        agent_index: worker.index,
                        interval: won_at..won_at,
                        is_takeover,
                    });
                }
                return;
            }
        }
        self.read_mail(worker);
    }

    /// A hub fault lasts for one round, and the next round has none.
    fn inject_faults(&mut self, round: usize, random: &mut Rng) {
        let host = self.test_env.get_hub_host();
        host.run_shell_script("rm -f hooks/pre-receive");
        self.server.set_mode(ServerMode::Up);
        match (round % 2, random.usize(..4)) {
            (0, _) => self.test_env.update_replica(),
            (_, 0) => {
                let reason = random.choice(REJECTION_REASONS).unwrap();
                host.write_script("hooks/pre-receive", &format!("echo {reason}; exit 1"));
            }
            (_, 1) => self.server.set_mode(ServerMode::SizeLimit(15_000)),
            (_, 2) => self.server.set_mode(ServerMode::StaleReplica),
            _ => {}
        }
        for machine in &mut self.machines {
            if round == 0 || random.usize(..12) == 0 {
                machine.clock_error_secs = random.i64(-1..=1) * 1800;
            }
            if machine.suspended_round_count == 0 && random.usize(..9) == 0 {
                machine.suspended_round_count = random.usize(1..10);
            }
        }
    }

    /// Commits a note in a clone that is behind the hub, and publishes it with a merge.
    fn merge_with_plain_git(&self, plain: &Agent, round: usize, is_hub_first: bool) {
        let text = format!("text-plain-{round}");
        plain.write_file(
            &format!("threads/general/{text}.md"),
            format_message_file(&round.to_string(), "plain", "to: a0", &text),
        );
        plain.run_shell_script("git add -A && git commit -qm note && git fetch -q && git branch -f side");
        plain.run_shell_script(match is_hub_first {
            true => "git reset -q --hard origin/main && git merge -q --no-edit side",
            false => "git merge -q --no-edit origin/main",
        });
        plain.run_shell_script("git push -q");
        self.history.lock().unwrap().accepted_sends.push(("a0".into(), text));
    }
}

/// Returns whether the command succeeded, and its last JSON object.
fn try_command(agent: &Agent, args: &str) -> (bool, Value) {
    let output = agent.build_command(&format!("{args} --json")).output().unwrap();
    let last_line = str::from_utf8(&output.stdout).unwrap().lines().last();
    (output.status.success(), last_line.map_or(Value::Null, |line| serde_json::from_str(line).unwrap()))
}

fn run_trial(seed: u64, broken_guarantee: &str) -> Vec<String> {
    let ((mut test_env, server), mut random) = (TestEnvironment::with_http_hub(), Rng::with_seed(seed));
    test_env.env.push(("CONFER_BREAK".into(), broken_guarantee.into()));
    let hub = test_env.get_path("hub.git").display().to_string();
    let (founder, plain) = (test_env.create_workspace("host", "founder"), test_env.create_workspace("plain", "plain"));
    founder.run_expect_success(&format!("init {hub} --role founder"));
    plain.run_shell_script(&format!(
        "git clone -q {hub} . && git confer join --role plain && git confer hooks uninstall"
    ));
    let requests = ["one", "two"].map(|text| founder.run_expect_success(&format!("request --to all --text {text}")));
    let create_worker = |index| {
        let agent = test_env.join_hub(&format!("m{}", index % 3), &format!("a{index}"));
        Worker { index, agent, random: random.fork(), claim_interval: None }
    };
    let mut workers: Vec<_> = (0..AGENT_COUNT).map(create_worker).collect();
    workers.iter().for_each(|worker| drop(worker.agent.run_expect_success("sync")));
    if random.bool() {
        test_env.get_hub_host().write_script("hooks/update", "test $1 = refs/heads/main");
    }

    let mut trial =
        Trial { test_env, server, machines: Default::default(), elapsed_secs: 0, history: Mutex::default() };
    for round in 0..ROUND_COUNT {
        trial.inject_faults(round, &mut random);
        if round % 2 == 0 && random.bool() {
            trial.merge_with_plain_git(&plain, round, random.bool());
        }
        run_concurrently(&mut workers, |worker| trial.run_round(worker, round, &requests));
        trial.advance_time(ROUND_SECS);
    }

    trial.test_env.get_hub_host().run_shell_script("rm -f hooks/pre-receive");
    trial.server.set_mode(ServerMode::Up);
    trial.machines.iter_mut().for_each(|machine| machine.suspended_round_count = 0);
    for worker in &mut workers {
        trial.end_claim_interval(worker);
        trial.apply_clocks(worker).run_expect_success("sync");
    }
    workers.iter().for_each(|worker| trial.read_mail(worker));
    // Every holder is now dead, so a newcomer must be able to take each request.
    let newcomer = trial.test_env.join_hub("new", "newcomer");
    for request in &requests {
        newcomer.with_clock_offset_minutes(23).run_expect_success(&format!("claim {request}"));
    }

    let readers =
        workers[..3].iter().map(|worker| trial.apply_clocks(worker)).chain([newcomer.with_clock_offset_minutes(23)]);
    let get_view = |reader: Agent| {
        // A wrong clock does make a takeover's date suspect. `claim_intervals` shows whether it was early.
        let alarms =
            reader.run_json("alarms").into_iter().filter(|alarm| alarm["kind"] != "suspect-takeover").collect();
        [reader.run_json("read"), reader.run_json("requests"), alarms]
    };
    let views = readers.map(get_view).collect();
    let history = History { final_views: views, ..trial.history.into_inner().unwrap() };
    let takeover_count = history.claim_intervals.iter().filter(|hold| hold.is_takeover).count();
    println!("seed {seed}: {}; {takeover_count} takeovers", history.format_summary());
    history.find_violations()
}

#[test]
#[ignore = "tier 2: slow"]
fn merges_wrong_clocks_suspends_and_hub_faults_violate_no_invariant() {
    let first_seed = get_env_u64("CONFER_FLEET_SEED", 1);
    for seed in first_seed..first_seed + get_env_u64("CONFER_FLEET_RUNS", 4) {
        assert_eq!(run_trial(seed, ""), [""; 0], "seed {seed}");
    }
}

#[test]
#[ignore = "tier 2: slow"]
fn checker_detects_takeover_from_live_holder() {
    let mut violations = (1..=4).flat_map(|seed| run_trial(seed, "no-early-takeover"));
    assert!(violations.any(|violation| violation.contains("taken from a live holder")));
}
