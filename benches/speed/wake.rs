//! Latency from a send to a watcher's output, and the resource usage of idle watchers.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::shell::measure_medians;
use crate::support::sshd::create_ssh_hub;
use crate::support::{Agent, BackgroundProcess, TestEnvironment, run_concurrently, wait_until};
use crate::{ROUND_COUNT, format_target, get_confer_cli_path, print_table_header};

/// Lets the previous round's background tasks finish, as they would between an agent's turns.
const ROUND_DELAY: Duration = Duration::from_millis(300);
/// Longer than a forge's heartbeat interval.
const IDLE_DURATION: Duration = Duration::from_secs(360);

fn compute_elapsed_millis(start: Instant, end: Instant) -> f64 {
    end.saturating_duration_since(start).as_secs_f64() * 1000.0
}

/// Returns the milliseconds until the last watcher prints the message: from the sender's start, and from its exit.
fn time_notification(sender: &Agent, program: &str, recipient: &str, watchers: &[BackgroundProcess]) -> [f64; 2] {
    std::thread::sleep(ROUND_DELAY);
    let mut send_command = sender.build_program_command(program);
    send_command
        .args(["note", "--to", recipient, "--summary", "ping", "--text", "ping"])
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    std::thread::scope(|scope| {
        let start_time = Instant::now();
        let sender_thread =
            scope.spawn(move || send_command.status().is_ok_and(|status| status.success()).then(Instant::now));
        watchers.iter().for_each(|watcher| drop(watcher.read_events_until("ping")));
        let wake_time = Instant::now();
        [
            compute_elapsed_millis(start_time, wake_time),
            compute_elapsed_millis(sender_thread.join().ok().flatten().expect("the send failed"), wake_time),
        ]
    })
}

pub fn measure_latency(_: &Path) -> Result<()> {
    let (confer_cli, git_confer) = (get_confer_cli_path()?, env!("CARGO_BIN_EXE_git-confer"));
    print_table_header(&["From starting the sender to the watcher's line", "confer-cli", "`git-confer`", "Target"]);

    let (baseline_environment, environment) = (TestEnvironment::new(), TestEnvironment::new());
    let workspace = baseline_environment.create_workspace("one", "workspace");
    workspace.run_shell_script(&format!(
        "{confer_cli} init {0} a --role a && {confer_cli} clone {0} b --role b && cd a && {confer_cli} sync",
        baseline_environment.hub_address
    ));
    let mut watch_command = workspace.with_directory("b").build_program_command(&confer_cli);
    watch_command.args(["watch", "--json"]);
    let baseline_watcher = [BackgroundProcess::spawn(watch_command)];
    wait_until("the watcher publishes a heartbeat", || {
        !baseline_environment.get_hub_host().run_shell_script("git for-each-ref refs/presence").is_empty()
    });
    let [sender] = environment.create_agents(["a"]);
    let watcher = [environment.join_hub("a", "b").start_watcher("")];
    let run_round = || {
        Ok([
            time_notification(&workspace.with_directory("a"), &confer_cli, "b", &baseline_watcher)[0],
            time_notification(&sender, git_confer, "b", &watcher)[0],
        ])
    };
    let [baseline_ms, local_ms] = measure_medians(ROUND_COUNT, run_round)?;
    let target =
        format_target(format!("20x, and it is {:.0}x", baseline_ms / local_ms), baseline_ms / local_ms >= 20.0);
    println!("| One machine | {baseline_ms:.0} | {local_ms:.1} | {target} |");

    let watchers: Vec<_> =
        (0..50).map(|index| environment.join_hub("a", &format!("w{index}")).start_watcher("")).collect();
    let [broadcast_ms, _] =
        measure_medians(ROUND_COUNT, || Ok(time_notification(&sender, git_confer, "all", &watchers)))?;
    println!(
        "| The last of 50 watchers | | {broadcast_ms:.0} | {} |",
        format_target("250 ms".into(), broadcast_ms <= 250.0)
    );
    drop(watchers);

    let (environment, _sshd) = create_ssh_hub();
    let [sender, reader] = environment.create_agents(["a", "b"]);
    let watcher = [reader.start_watcher("")];
    let [total_ms, after_push_ms] = measure_medians(ROUND_COUNT, || {
        environment.wait_for_long_poll();
        Ok(time_notification(&sender, git_confer, "b", &watcher))
    })?;
    println!("| Two machines, over loopback SSH | | {total_ms:.0} | |");
    println!(
        "| The same, from the sender's exit | | {after_push_ms:.0} | {} |",
        format_target("100 ms".into(), after_push_ms <= 100.0)
    );
    Ok(())
}

/// Returns the CPU seconds of `watcher` itself and of its reaped children. Linux only.
fn read_cpu_seconds(watcher: &BackgroundProcess) -> Result<[f64; 2]> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", watcher.get_pid()))?;
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(4);
    let ticks = fields.map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    Ok([(ticks[0] + ticks[1]) / 100.0, (ticks[2] + ticks[3]) / 100.0])
}

pub fn measure_idle_cost(_: &Path) -> Result<()> {
    let ((ssh, _sshd), (http, _server), (fleet, forge)) =
        (create_ssh_hub(), TestEnvironment::with_http_hub(), TestEnvironment::with_http_hub());
    let local = TestEnvironment::new();
    let single_watchers = [("Local hub", &local), ("SSH hub", &ssh), ("HTTP hub", &http)];
    let single_watchers =
        single_watchers.map(|(name, environment)| (name, environment.create_agents(["a"])[0].start_watcher("")));
    fleet.create_agents(["founder"]);
    let agents: Vec<_> =
        (0..36).map(|index| fleet.join_hub(&format!("m{}", index % 3), &format!("agent{index}"))).collect();
    let _watchers = run_concurrently(&agents, |agent| agent.start_watcher(""));
    std::thread::sleep(Duration::from_secs(60));

    let cpu_before =
        single_watchers.iter().map(|(_, watcher)| read_cpu_seconds(watcher)).collect::<Result<Vec<_>>>()?;
    let (initial_pushes, initial_fetches) = (forge.get_push_count(), forge.get_fetch_count());
    std::thread::sleep(IDLE_DURATION);
    print_table_header(&["An idle watcher", "Its share of a core", "That of the git it runs", "Peak memory", "Target"]);
    for ((name, watcher), cpu_before) in single_watchers.iter().zip(cpu_before) {
        let (cpu_after, memory) = (read_cpu_seconds(watcher)?, watcher.get_peak_megabytes());
        let [watcher_percent, git_percent] =
            [0, 1].map(|index| 100.0 * (cpu_after[index] - cpu_before[index]) / IDLE_DURATION.as_secs_f64());
        let target = format_target("0.1% in all, 15 MB".into(), watcher_percent + git_percent < 0.1 && memory < 15.0);
        println!("| {name} | {watcher_percent:.3}% | {git_percent:.3}% | {memory:.1} MB | {target} |");
    }
    let pushes_per_minute = (forge.get_push_count() - initial_pushes) as f64 * 60.0 / IDLE_DURATION.as_secs_f64();
    let fetches_per_second = (forge.get_fetch_count() - initial_fetches) as f64 / IDLE_DURATION.as_secs_f64();
    print_table_header(&["12 idle watchers on each of 3 machines cost a forge", "Measured", "Target"]);
    println!("| Pushes a minute | {pushes_per_minute:.2} | {} |", format_target("2".into(), pushes_per_minute <= 2.0));
    println!(
        "| Fetches a second | {fetches_per_second:.2} | {} |",
        format_target("1".into(), fetches_per_second <= 1.0)
    );
    Ok(())
}
