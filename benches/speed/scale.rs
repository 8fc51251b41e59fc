//! Every command and interface, by history size, role count and hub layout.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use git_confer::format::Layout;
use git_confer::internal::{Signer, SigningKey, sign_commit};

use crate::hubs::{HubSpec, ensure_template};
use crate::shell::{Shell, measure_medians};
use crate::support::{BackgroundProcess, json};
use crate::{AGENT_FLAGS, ROUND_COUNT, format_target, print_table_header};

/// The word searched for is in most messages, which is the worst case for ranking.
const READ_COMMANDS: [&str; 16] = [
    "read --last 20",
    "read --last 1",
    "inbox",
    "who",
    "requests --open",
    "requests",
    "topics",
    "status",
    "show ID",
    "thread ID",
    "seen ID",
    "fleet",
    "poll",
    "search retry",
    "search retry schema --from agent1 --since 400d",
    "refs src",
];
const HOOK_COMMANDS: [&str; 3] = ["poll --hook=mid-turn", "poll --hook", "session-heal"];
const WEB_PATHS: [&str; 7] =
    ["/", "/board", "/topics", "/topics/topic1?page=20", "/thread/ID", "/fleet", "/search?q=retry"];
/// These must take at most 1.5 times as long at 100,000 messages as at 1,000.
const CONSTANT_TIME_COMMANDS: [&str; 7] = ["note", "read", "inbox", "claim", "who", "poll --hook", "session-heal"];
const NOTE_FLAGS: &str = "--to agent1 --topic topic1 --text hello";

/// One machine on one hub, with its mail read and one thread of its own.
struct HubFixture {
    shell: Shell,
    request_id: String,
}

/// Returns the generated hubs, then each directory in `CONFER_BENCH_HUBS` that has a `hub.git` and `keys/agent0`.
fn list_hub_templates() -> Result<Vec<(String, PathBuf)>> {
    let paged = |message_count| HubSpec::new(Layout::Paged, message_count);
    let specs = [
        ("100", paged(100)),
        ("1,000", paged(1_000)),
        ("10,000", paged(10_000)),
        ("100,000", paged(100_000)),
        ("10,000, 200 roles", HubSpec { role_count: 200, ..paged(10_000) }),
        ("10,000, flat", HubSpec::new(Layout::Flat, 10_000)),
    ];
    let mut hubs =
        specs.into_iter().map(|(name, spec)| Ok((name.into(), ensure_template(spec)?))).collect::<Result<Vec<_>>>()?;
    for directory in std::env::split_paths(&std::env::var_os("CONFER_BENCH_HUBS").unwrap_or_default())
        .filter(|directory| directory.is_dir())
    {
        hubs.push((
            directory.file_name().context("a path in CONFER_BENCH_HUBS has no file name")?.to_string_lossy().into(),
            directory,
        ));
    }
    Ok(hubs)
}

/// Returns the duration in seconds and the peak heap size in megabytes. Linux only.
fn measure_join(shell: &Shell) -> Result<(f64, f64)> {
    let (start_time, process) = (
        Instant::now(),
        BackgroundProcess::spawn(shell.build_command(&format!("git-confer join ~/hub.git {AGENT_FLAGS}"))?),
    );
    let mut peak_heap_mb = 0.0_f64;
    while let Some(heap_mb) = process.get_memory_megabytes("RssAnon") {
        peak_heap_mb = peak_heap_mb.max(heap_mb);
        std::thread::sleep(Duration::from_millis(10));
    }
    anyhow::ensure!(process.wait_for_exit().success(), "{}", process.stderr());
    Ok((start_time.elapsed().as_secs_f64(), peak_heap_mb))
}

fn measure_verification_micros() -> Result<f64> {
    let commit = sign_commit(&SigningKey::from_seed(&[1; 32]), &"parent 0\n".repeat(25), "subject\n")?;
    let start_time = Instant::now();
    anyhow::ensure!(
        (0..5000).all(|_| Signer::from_commit(commit.as_bytes()).is_some()),
        "signature verification failed"
    );
    Ok(start_time.elapsed().as_secs_f64() * 1e6 / 5000.0)
}

fn measure_millis<T>(operation: impl FnOnce() -> T) -> f64 {
    let start_time = Instant::now();
    operation();
    start_time.elapsed().as_secs_f64() * 1000.0
}

/// Prints each hub's median over interleaved rounds, and the ratio of 100,000 messages to 1,000.
fn print_measured_row(
    name: &str,
    limit: Option<f64>,
    hub_count: usize,
    measure: impl Fn(usize) -> Result<f64>,
) -> Result<()> {
    let mut samples = vec![Vec::new(); hub_count];
    for hub_index in (0..ROUND_COUNT).flat_map(|_| 0..hub_count) {
        samples[hub_index].push(measure(hub_index)?);
    }
    let times = samples
        .iter_mut()
        .map(|values| measure_medians(ROUND_COUNT, || Ok([values.pop().unwrap_or_default()])).map(|[median]| median));
    let times = times.collect::<Result<Vec<_>>>()?;
    let growth = times[3] / times[1];
    let growth_target = CONSTANT_TIME_COMMANDS
        .iter()
        .any(|command| name.starts_with(&format!("`{command}")))
        .then(|| format_target("1.5x".into(), growth <= 1.5));
    let target = limit
        .map(|limit| format_target(format!("{limit} ms"), times[3] <= limit))
        .or(growth_target)
        .unwrap_or_default();
    println!(
        "| {name} | {} | {growth:.1}x | {target} |",
        times.iter().map(|median| format!("{median:.1}")).collect::<Vec<_>>().join(" | ")
    );
    Ok(())
}

pub fn measure_scaling(temp_directory: &Path) -> Result<()> {
    let (hubs, mut fixtures) = (list_hub_templates()?, Vec::new());
    print_table_header(&[
        "First join",
        "Seconds",
        "Times the signature checks on one core",
        "Heap, MB",
        "`inbox --limit 20` with all unread",
    ]);
    for (name, template) in &hubs {
        let shell = Shell::with_hub(temp_directory, template)?;
        let commit_count: f64 = shell.run_command("git -C ~/hub.git rev-list --count main")?.parse()?;
        let (verification_micros, (seconds, peak_heap_mb)) = (measure_verification_micros()?, measure_join(&shell)?);
        let unread_count =
            shell.run_command("git-confer status --json")?.parse::<serde_json::Value>()?["unread"].take();
        let [inbox_ms] = measure_medians(5, || Ok([shell.time_command("git confer inbox --peek --limit 20")?]))?;
        println!(
            "| {name} | {seconds:.2} | {:.1}x of {verification_micros:.0} µs | {peak_heap_mb:.0} | {inbox_ms:.1} ms for {unread_count} |",
            seconds * 1e6 / commit_count / verification_micros
        );
        shell.run_command("git-confer ack")?;
        shell.run_command("git-confer search retry")?;
        // It exits 2, once, if a request is ready.
        shell.build_command("git-confer poll --hook")?.output()?;
        fixtures
            .push(HubFixture { request_id: shell.run_command(&format!("git-confer request {NOTE_FLAGS}"))?, shell });
    }

    let names = hubs.iter().map(|(name, _)| name.as_str());
    print_table_header(
        &["Messages"].into_iter().chain(names).chain(["100,000 over 1,000", "Target"]).collect::<Vec<_>>(),
    );
    let measure_command = |name: &str, limit, command_line: &str| {
        print_measured_row(&format!("`{name}`"), limit, fixtures.len(), |hub_index| {
            fixtures[hub_index].shell.time_command(&command_line.replace("ID", &fixtures[hub_index].request_id))
        })
    };
    for read_command in READ_COMMANDS {
        measure_command(
            &read_command.replace(" ID", ""),
            read_command.starts_with("search").then_some(20.0),
            &format!("git confer {read_command}"),
        )?;
    }
    // Harnesses start these directly.
    HOOK_COMMANDS.iter().try_for_each(|hook| {
        measure_command(hook, hook.ends_with("turn").then_some(5.0), &format!("git-confer {hook}"))
    })?;
    measure_command("note", None, &format!("git confer note {NOTE_FLAGS}"))?;
    print_measured_row("`claim`", None, fixtures.len(), |hub_index| {
        let shell = &fixtures[hub_index].shell;
        let id = shell.run_command("git-confer request --to agent0 --topic topic1 --text work")?;
        shell
            .time_command(&format!("git confer claim {id}"))
            .and_then(|time| shell.run_command(&format!("git-confer done {id}")).map(|_| time))
    })?;
    let clients: Vec<_> = fixtures.iter().map(|fixture| fixture.shell.to_agent().start_mcp_client()).collect();
    let note = json!({ "to": ["agent1"], "topic": "topic1", "text": "hello" });
    for (tool, arguments) in [("inbox", json!({})), ("who", json!({})), ("board", json!({})), ("send", note)] {
        print_measured_row(&format!("MCP `{tool}`"), None, fixtures.len(), |hub_index| {
            Ok(measure_millis(|| clients[hub_index].call_tool(tool, arguments.clone()).unwrap()))
        })?;
    }
    let web_servers: Vec<_> = fixtures.iter().map(|fixture| fixture.shell.to_agent().start_web_server()).collect();
    for page in WEB_PATHS {
        let fetch_page = |hub_index: usize| {
            assert!(
                web_servers[hub_index]
                    .get_page(&page.replace("ID", &fixtures[hub_index].request_id))
                    .starts_with("HTTP/1.1 200")
            )
        };
        print_measured_row(&format!("Web `{page}`"), Some(50.0), fixtures.len(), |hub_index| {
            Ok(measure_millis(|| fetch_page(hub_index)))
        })?;
    }
    print_measured_row("The web server's peak, in MB", None, fixtures.len(), |hub_index| {
        Ok(web_servers[hub_index].server.get_peak_megabytes())
    })?;
    print_measured_row("The peak of `note`, `read`, `inbox` and `who`, in MB", None, fixtures.len(), |hub_index| {
        let measure_peak = |args: &str| {
            let shell = &fixtures[hub_index].shell;
            shell.run_command(&format!("time -f %M -o ~/peak git-confer {args}"))?;
            anyhow::Ok(shell.run_command("cat ~/peak")?.parse::<f64>()? / 1024.0)
        };
        [&format!("note {NOTE_FLAGS}"), "read --last 20", "inbox", "who"]
            .into_iter()
            .try_fold(0.0, |maximum, args| Ok(measure_peak(args)?.max(maximum)))
    })
}

/// Runs only if selected by name: generating the hub is slow and needs several gigabytes.
pub fn measure_million_messages(temp_directory: &Path) -> Result<()> {
    print_table_header(&[
        "Messages",
        "First join, seconds",
        "Its heap, MB",
        "State on disk, MB",
        "`note`",
        "`inbox`",
        "`read --last 20`",
    ]);
    for message_count in [100_000, 1_000_000] {
        let shell = Shell::with_hub(temp_directory, &ensure_template(HubSpec::new(Layout::Paged, message_count))?)?;
        let (seconds, peak_heap_mb) = measure_join(&shell)?;
        let state_mb = measure_disk_usage_kb(&shell, "~/.confer")? / 1024.0;
        shell.run_command("git-confer ack")?;
        let time_command = |args: &str| shell.time_command(&format!("git confer {args}"));
        let [note, inbox, read] = measure_medians(ROUND_COUNT, || {
            Ok([time_command(&format!("note {NOTE_FLAGS}"))?, time_command("inbox")?, time_command("read --last 20")?])
        })?;
        println!(
            "| {message_count} | {seconds:.1} | {peak_heap_mb:.0} | {state_mb:.0} | {note:.1} | {inbox:.1} | {read:.1} |"
        );
    }
    Ok(())
}

fn measure_disk_usage_kb(shell: &Shell, directory: &str) -> Result<f64> {
    Ok(shell
        .run_command(&format!("du -sk {directory}"))?
        .split_whitespace()
        .next()
        .context("`du` printed no size")?
        .parse()?)
}

/// Measures a hub that is written only by real sends, with no manual maintenance.
pub fn measure_growth(temp_directory: &Path) -> Result<()> {
    const SENDS: usize = 20_000;
    let shell = Shell::with_hub(temp_directory, &ensure_template(HubSpec::new(Layout::Paged, 100))?)?;
    shell.run_command(&format!("git-confer join ~/hub.git {AGENT_FLAGS}"))?;
    shell.run_command("git-confer join --no-bind --role agent1 --signing-key ~/keys/agent1")?;
    let watcher = shell.to_agent().start_watcher("--role agent1");
    let mut rng = fastrand::Rng::with_seed(1);
    let mut times = Vec::new();
    for index in 0..SENDS {
        let text = format!("{index} {}", crate::hubs::generate_text(&mut rng, 50));
        times.push(
            shell.time_command(&format!("git confer note --to agent1 --topic topic{} --text '{text}'", index % 4))?,
        );
        watcher.read_events_until(&text);
    }
    let compute_median = |times: &[f64]| {
        let mut times = times.iter();
        measure_medians(times.len(), || Ok([*times.next().context("no samples remain")?]))
    };
    let ([first], [last]) = (compute_median(&times[..500])?, compute_median(&times[SENDS - 500..])?);
    print_table_header(&["20,000 real sends, each seen by a watcher", "Measured", "Target"]);
    println!(
        "| The last 500 over the first 500 | {last:.1} / {first:.1} ms | {} |",
        format_target("1.5x".into(), last <= 1.5 * first)
    );
    println!("| The slowest | {:.0} ms | |", times.iter().copied().fold(0.0, f64::max));
    let kb_per_message = measure_disk_usage_kb(&shell, "~/hub.git")? / SENDS as f64;
    println!(
        "| The hub on disk, a message | {kb_per_message:.2} KB | {} |",
        format_target("3 KB".into(), kb_per_message <= 3.0)
    );
    Ok(())
}
