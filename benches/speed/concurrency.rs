//! Concurrent senders, on local hubs and over SSH, compared with confer-cli.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::shell::measure_medians;
use crate::support::proxy::NetworkFaults;
use crate::support::sshd::create_ssh_hub;
use crate::support::{Agent, TestEnvironment, run_concurrently};
use crate::{format_target, get_confer_cli_path, print_table_header};

/// Senders on one flat hub, distributed across machines, and the program that they run.
struct SenderGroup {
    senders: Vec<Agent>,
    program: String,
}

impl SenderGroup {
    fn with_git_confer(environment: &TestEnvironment, sender_count: usize, machine_count: usize) -> Self {
        environment
            .create_workspace("m0", "founder")
            .run_expect_success(&format!("init {} --role founder --flat", environment.hub_address));
        Self {
            senders: (0..sender_count)
                .map(|index| environment.join_hub(&format!("m{}", index % machine_count), &format!("s{index}")))
                .collect(),
            program: "git confer".into(),
        }
    }

    fn with_confer_cli(environment: &TestEnvironment, sender_count: usize) -> Result<Self> {
        let (program, workspace) = (get_confer_cli_path()?, environment.create_workspace("m0", "workspace"));
        workspace.run_shell_script(&format!("{program} init {} founder --role founder", environment.hub_address));
        let create_clone = |index| {
            workspace.run_shell_script(&format!("{program} clone {} s{index} --role s{index}", environment.hub_address))
        };
        Ok(Self {
            senders: (0..sender_count)
                .map(|index| (create_clone(index), workspace.with_directory(&format!("s{index}"))).1)
                .collect(),
            program,
        })
    }

    /// Returns the duration of one send in milliseconds, or `None` if it failed.
    fn time_send(&self, sender: &Agent) -> Option<f64> {
        let mut argv =
            self.program.split(' ').chain(["note", "--to", "founder", "--summary", "hello", "--text", "hello"]);
        let mut command = sender.build_program_command(argv.next()?);
        let start_time = Instant::now();
        command
            .args(argv)
            .output()
            .ok()
            .filter(|output| output.status.success())
            .map(|_| start_time.elapsed().as_secs_f64() * 1000.0)
    }

    /// Returns the successful sends per second, the p99 latency in milliseconds, and the failure count.
    fn measure_throughput(&self, sends_per_sender: usize) -> (f64, f64, usize) {
        let start_time = Instant::now();
        let results = run_concurrently(&self.senders, |sender| {
            (0..sends_per_sender).map(|_| self.time_send(sender)).collect::<Vec<_>>()
        })
        .concat();
        let mut latencies: Vec<_> = results.iter().flatten().copied().collect();
        latencies.sort_by(f64::total_cmp);
        let p99_ms = latencies.get(latencies.len() * 99 / 100).copied().unwrap_or_default();
        (latencies.len() as f64 / start_time.elapsed().as_secs_f64(), p99_ms, results.len() - latencies.len())
    }
}

fn print_throughput_comparison(
    name: &str,
    baseline: &SenderGroup,
    candidate: &SenderGroup,
    send_counts: [usize; 2],
    target: f64,
) {
    let ((baseline_rate, _, baseline_failure_count), (rate, p99_ms, failure_count)) =
        (baseline.measure_throughput(send_counts[0]), candidate.measure_throughput(send_counts[1]));
    let target = format_target(format!("{target}x"), rate / baseline_rate >= target);
    println!(
        "| {name} | {baseline_rate:.1}/s, {baseline_failure_count} failed | {rate:.0}/s, {failure_count} failed, p99 {p99_ms:.0} ms | {:.1}x | {target} |",
        rate / baseline_rate
    );
}

pub fn measure_concurrent_sends(_: &Path) -> Result<()> {
    print_table_header(&["Sends", "confer-cli", "`git confer`", "Times faster", "Target"]);
    let environments = [TestEnvironment::new(), TestEnvironment::new()];
    print_throughput_comparison(
        "16 at once, local hub",
        &SenderGroup::with_confer_cli(&environments[0], 16)?,
        &SenderGroup::with_git_confer(&environments[1], 16, 1),
        [4, 40],
        15.0,
    );

    let [mut baseline, mut candidate, mut distributed] = [(); 3].map(|()| create_ssh_hub());
    let proxies =
        [&mut baseline, &mut candidate, &mut distributed].map(|(environment, sshd)| sshd.start_proxy(environment));
    let (baseline, candidate, distributed) = (
        SenderGroup::with_confer_cli(&baseline.0, 8)?,
        SenderGroup::with_git_confer(&candidate.0, 8, 1),
        SenderGroup::with_git_confer(&distributed.0, 9, 3),
    );
    for (link, one_way_delay_ms) in [("loopback SSH", 0), ("SSH with a 50 ms round trip", 25)] {
        proxies.iter().for_each(|proxy| {
            proxy.set_faults(NetworkFaults {
                delay: Duration::from_millis(one_way_delay_ms),
                ..NetworkFaults::default()
            })
        });
        let [baseline_ms, candidate_ms] = measure_medians(7, || {
            Ok([&baseline, &candidate].map(|group| group.time_send(&group.senders[0]).unwrap_or(f64::NAN)))
        })?;
        println!(
            "| One, {link} | {baseline_ms:.0} ms | {candidate_ms:.0} ms | {:.1}x | {} |",
            baseline_ms / candidate_ms,
            format_target("3x".into(), baseline_ms / candidate_ms >= 3.0)
        );
        let [inbox_ms] = measure_medians(7, || {
            let start_time = Instant::now();
            candidate.senders[0].run_expect_success("inbox");
            Ok([start_time.elapsed().as_secs_f64() * 1000.0])
        })?;
        println!("| `inbox`, or any report, {link} | | {inbox_ms:.0} ms | | |");
        print_throughput_comparison(&format!("8 at once, {link}"), &baseline, &candidate, [2, 10], 3.0);
        let (rate, p99_ms, failure_count) = distributed.measure_throughput(10);
        println!(
            "| 9 at once from 3 machines, {link} | | {rate:.0}/s, {failure_count} failed, p99 {p99_ms:.0} ms | | |"
        );
    }
    Ok(())
}
