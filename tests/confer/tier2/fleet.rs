//! Twelve agents on three machines, over sshd, with injected network faults. `CONFER_FLEET_SECS` and
//! `CONFER_FLEET_SEED` set the duration and the seed. The seed fixes each actor's choices, not their timing.

mod checker;
mod rounds;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::support::proxy::{NetworkFaults, Proxy};
use crate::support::sshd::create_ssh_hub;
use crate::support::*;
use checker::{ClaimInterval, History};

const AGENT_COUNT: usize = 12;
/// Each machine's clock, as an offset in minutes from the true time.
const CLOCK_SKEW_MINUTES: [i64; 3] = [-4, 0, 3];

/// Drops the connection of one push in eight, either before or after the hub updates the ref.
const DISCONNECT_HOOK: &str = r#"cat >/dev/null
[ -f ../faults/on ] && [ -n "$SSH_CONNECTION" ] && [ $(($$ % 8)) = 0 ] || exit 0
touch ../faults/cut-$$
tries=0; while [ -f ../faults/cut-$$ ] && [ $((tries += 1)) -lt 200 ]; do sleep 0.01; done
case $0 in *pre-receive) exit 1 ;; esac"#;

fn get_env_u64(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct FleetSimulation {
    test_env: TestEnvironment,
    proxy: Proxy,
    agents: Vec<Agent>,
    history: Mutex<History>,
    deadline: Instant,
    seed: u64,
}

impl FleetSimulation {
    fn is_running(&self) -> bool {
        Instant::now() < self.deadline
    }

    /// Returns the exit code and the JSON events of the command `args`, which is allowed to fail.
    fn try_command(&self, agent_index: usize, args: &str) -> (Option<i32>, Vec<Value>) {
        let output = self.agents[agent_index].build_command(&format!("{args} --json")).output().unwrap();
        let lines = str::from_utf8(&output.stdout).unwrap().lines();
        (output.status.code(), lines.map(|line| serde_json::from_str(line).unwrap()).collect())
    }

    fn read_mail(&self, agent_index: usize, flags: &str) {
        let output = self.agents[agent_index].build_command(&format!("inbox {flags}")).output().unwrap();
        let shown_bodies = str::from_utf8(&output.stdout).unwrap().lines().filter(|line| line.starts_with("text-"));
        self.history
            .lock()
            .unwrap()
            .displayed_messages
            .extend(shown_bodies.map(|body| (format!("a{agent_index}"), body.to_owned())));
    }

    fn run_agent(&self, agent_index: usize) {
        let mut random = fastrand::Rng::with_seed(self.seed * 100 + agent_index as u64);
        for iteration in (0..).take_while(|_| self.is_running()) {
            let (recipient, text) = (
                format!("a{}", (agent_index + random.usize(1..AGENT_COUNT)) % AGENT_COUNT),
                format!("text-{agent_index}-{iteration}"),
            );
            match random.usize(..10) {
                0..4 => {
                    let (code, events) = self.try_command(agent_index, &format!("note --to {recipient} --text {text}"));
                    let mut history = self.history.lock().unwrap();
                    history.failed_send_count += usize::from(code != Some(0));
                    // A queued message must be delivered too.
                    history.accepted_sends.extend(
                        events.last().is_some_and(|event| event["id"].is_string()).then_some((recipient, text)),
                    );
                }
                4 => drop(
                    self.try_command(agent_index, &format!("request --to all --text job-{agent_index}-{iteration}")),
                ),
                5..8 => self.claim_first_request(agent_index, &mut random),
                _ => self.read_mail(agent_index, "--limit 1"),
            }
        }
    }

    /// Tries to claim the first open request even if it has a holder, so that claims conflict.
    fn claim_first_request(&self, agent_index: usize, random: &mut fastrand::Rng) {
        let (_, board) = self.try_command(agent_index, "requests --open --offline");
        let Some(request) = board.first().and_then(|request| request["id"].as_str()) else { return };
        if self.try_command(agent_index, &format!("claim {request}")).0 == Some(0) {
            let claimed_at = Instant::now();
            self.read_mail(agent_index, "--limit 1");
            self.history.lock().unwrap().claim_intervals.push(ClaimInterval {
                request: request.into(),
                agent_index,
                interval: claimed_at..Instant::now(),
                is_takeover: false,
            });
            self.try_command(agent_index, &format!("{} {request}", if random.bool() { "done" } else { "release" }));
        }
    }

    fn inject_network_faults(&self) {
        let (faults_directory, mut random) = (self.test_env.get_path("faults"), fastrand::Rng::with_seed(self.seed));
        let mut next_change_at = Instant::now();
        while self.is_running() {
            for disconnect_marker in faults_directory
                .read_dir()
                .unwrap()
                .map(|file| file.unwrap().path())
                .filter(|path| !path.ends_with("on"))
            {
                self.proxy.close_connections();
                std::fs::remove_file(disconnect_marker).unwrap();
                self.history.lock().unwrap().disconnect_count += 1;
            }
            if Instant::now() > next_change_at {
                let delay = Duration::from_millis([0, 0, 0, 10, 40, 700][random.usize(..6)]);
                self.proxy.set_faults(NetworkFaults { delay, is_partitioned: random.usize(..6) == 0 });
                next_change_at = Instant::now() + Duration::from_millis(random.u64(300..2500));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        std::fs::remove_file(faults_directory.join("on")).unwrap();
        self.proxy.set_faults(NetworkFaults::default());
    }

    /// Runs plain git, confer-cli and `git gc` concurrently on the hub's host.
    fn run_external_writers(&self, plain: &Agent, peer: &Agent) {
        for iteration in (0..).take_while(|_| self.is_running()) {
            let path = format!("threads/general/plain-{iteration}.md");
            plain.run_shell_script("git fetch -q && git reset -q --hard origin/main");
            plain.write_file(
                &path,
                format_message_file(&format!("{iteration}"), "plain", "to: a0", &format!("text-plain-{iteration}")),
            );
            let pushed_text = plain
                .run_shell_unchecked("git add -A && git commit -qm m && git push -q")
                .try_success()
                .map(|_| format!("text-plain-{iteration}"));
            let text = format!("text-peer-{iteration}");
            let sent_text = peer
                .run_shell_unchecked(&format!("$CONFER_CLI note --to a0 --summary {text} --text {text}"))
                .try_success()
                .map(|_| text);
            self.history
                .lock()
                .unwrap()
                .accepted_sends
                .extend([pushed_text, sent_text].into_iter().flatten().map(|text| ("a0".into(), text)));
            self.test_env.get_hub_host().run_shell_unchecked("git gc -q");
            std::thread::sleep(Duration::from_secs(1));
        }
    }
}

fn run_simulation(duration_secs: u64, broken_guarantee: &str) -> Vec<String> {
    let (mut test_env, sshd) = create_ssh_hub();
    let hub = test_env.get_path("hub.git").display().to_string();
    test_env.create_workspace("host", "founder").run_expect_success(&format!("init {hub} --role founder --flat"));
    let plain = test_env.create_workspace("plain", "plain");
    plain.run_shell_script(&format!(
        "git clone -q {hub} . && git confer join --role plain && git confer hooks uninstall"
    ));
    let peer = test_env
        .create_workspace("peer", "peer")
        .with_env("CONFER_CLI", std::env::var("CONFER_CLI").expect("tier 2 needs CONFER_CLI"));
    peer.run_shell_script(&format!("$CONFER_CLI clone {hub} clone --role peer"));
    let peer = peer.with_directory("clone");
    let proxy = sshd.start_proxy(&mut test_env);
    let join_agent = |agent_index: usize| {
        test_env
            .join_hub(&format!("m{}", agent_index % 3), &format!("a{agent_index}"))
            .with_clock_offset_minutes(CLOCK_SKEW_MINUTES[agent_index % 3])
    };
    let agents: Vec<_> = (0..AGENT_COUNT)
        .map(|agent_index| {
            join_agent(agent_index).with_env("CONFER_TIMEOUT", 4).with_env("CONFER_BREAK", broken_guarantee)
        })
        .collect();
    agents[0].run_expect_success("request --to all --text first");
    ["pre-receive", "post-receive"]
        .iter()
        .for_each(|name| test_env.get_hub_host().write_script(&format!("hooks/{name}"), DISCONNECT_HOOK));
    test_env.create_workspace("host", "faults").write_file("on", "");

    let (seed, deadline) = (get_env_u64("CONFER_FLEET_SEED", 1), Instant::now() + Duration::from_secs(duration_secs));
    let simulation = FleetSimulation { test_env, proxy, agents, history: Mutex::default(), deadline, seed };
    run_concurrently(0..AGENT_COUNT + 2, |actor| match actor {
        AGENT_COUNT => simulation.inject_network_faults(),
        _ if actor > AGENT_COUNT => simulation.run_external_writers(&plain, &peer),
        _ => simulation.run_agent(actor),
    });

    peer.run_shell_script("$CONFER_CLI sync");
    let machines = simulation.agents[..3].iter().map(|agent| agent.with_env("CONFER_TIMEOUT", 60));
    let readers: Vec<_> =
        machines.chain([simulation.test_env.create_workspace("fresh", "fresh").with_env("CONFER_HUB", &hub)]).collect();
    readers.iter().for_each(|reader| wait_until("the outbox empties", || reader.run("sync").try_success().is_ok()));
    readers.iter().for_each(|reader| drop(reader.run_expect_success("sync")));
    (0..AGENT_COUNT).for_each(|agent_index| simulation.read_mail(agent_index, "--offline --all"));
    let mut history = simulation.history.into_inner().unwrap();
    history.final_views = readers
        .iter()
        .map(|reader| [reader.run_json("read"), reader.run_json("requests"), reader.run_json("alarms")])
        .collect();
    println!("{}", history.format_summary());
    history.find_violations()
}

#[test]
#[ignore = "tier 2: needs sshd and confer-cli"]
fn a_fleet_under_network_faults_violates_no_invariant() {
    assert_eq!(run_simulation(get_env_u64("CONFER_FLEET_SECS", 25), ""), [""; 0]);
}

#[test]
#[ignore = "tier 2: needs sshd and confer-cli"]
fn checker_detects_disabled_guarantees() {
    // Whether two claims overlap in one run depends on timing.
    let mut missing_kinds = vec!["two holders", "never shown"];
    for _ in 0..5 {
        let violations = run_simulation(20, "all");
        missing_kinds.retain(|kind| !violations.iter().any(|violation| violation.contains(kind)));
        if missing_kinds.is_empty() {
            break;
        }
    }
    assert_eq!(missing_kinds, [""; 0]);
}
