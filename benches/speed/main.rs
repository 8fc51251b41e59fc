//! Median process run times on identical local hubs, compared with confer-cli and with plain git.
//!
//! `CONFER_CLI=<path of confer> cargo bench [-- <section>…]` prints Markdown tables.

#![allow(unreachable_pub, clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod concurrency;
mod hubs;
mod scale;
mod shell;
#[expect(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/confer/support/mod.rs"]
mod support;
mod wake;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use git_confer::format::Layout;
use shell::{Shell, measure_medians};

const MESSAGE_COUNTS: [usize; 2] = [100, 10_000];
const ROUND_COUNT: usize = 15;
const AGENT_FLAGS: &str = "--role agent0 --signing-key ~/keys/agent0";

fn main() -> Result<()> {
    let selected_sections: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let temp_directory = tempfile::tempdir()?;
    for (name, section) in [
        ("commands", measure_commands as fn(&Path) -> _),
        ("join", measure_first_join),
        ("scale", scale::measure_scaling),
        ("crowd", concurrency::measure_concurrent_sends),
        ("growth", scale::measure_growth),
        ("git", measure_git_overhead),
        ("wake", wake::measure_latency),
        ("idle", wake::measure_idle_cost),
        ("million", scale::measure_million_messages),
    ] {
        if (selected_sections.is_empty() && name != "million") || selected_sections.iter().any(|arg| arg == name) {
            section(temp_directory.path())?;
        }
    }
    Ok(())
}

fn get_confer_cli_path() -> Result<String> {
    std::env::var("CONFER_CLI").context("set CONFER_CLI to the path of confer-cli 0.8.44's `confer`")
}

fn create_machine(temp_directory: &Path, layout: Layout, message_count: usize) -> Result<Shell> {
    Shell::with_hub(temp_directory, &hubs::ensure_template(hubs::HubSpec::new(layout, message_count))?)
}

fn print_table_header(columns: &[&str]) {
    println!("\n| {} |\n|---{}|", columns.join(" | "), "|--:".repeat(columns.len() - 1));
}

fn format_target(target: String, is_met: bool) -> String {
    format!("{target}{}", if is_met { "" } else { " (missed)" })
}

fn measure_commands(temp_directory: &Path) -> Result<()> {
    let confer_cli = get_confer_cli_path()?;
    print_table_header(&[
        "Command",
        "Messages",
        "confer-cli",
        "`git confer`",
        "Times faster",
        "Target",
        "`git-confer`",
        "Paged hub",
    ]);
    for (size_index, message_count) in MESSAGE_COUNTS.into_iter().enumerate() {
        let [baseline, flat, paged] = [Layout::Flat, Layout::Flat, Layout::Paged]
            .map(|layout| create_machine(temp_directory, layout, message_count));
        let (baseline, flat, paged) = (baseline?, flat?, paged?);
        baseline.run_command(&format!("{confer_cli} clone ~/hub.git clone {AGENT_FLAGS}"))?;
        let baseline = baseline.with_subdirectory("clone");
        for shell in [&flat, &paged] {
            shell.run_command(&format!("git-confer join ~/hub.git {AGENT_FLAGS}"))?;
        }
        let variants =
            [(&baseline, confer_cli.as_str()), (&flat, "git confer"), (&flat, "git-confer"), (&paged, "git confer")];
        for (shell, program) in variants {
            shell.run_command(&format!("{program} ack"))?;
        }
        let message = "--to agent0 --topic topic1 --summary hello --text hello";
        // Read-only commands run first, while each hub still has exactly `message_count` messages.
        for (name, targets) in [
            ("read --last 20", Some([50.0, 100.0])),
            ("read --last 20 --json", None),
            ("who", Some([25.0, 100.0])),
            ("requests --open", Some([4.0, 60.0])),
            ("requests --open --json", None),
            ("inbox", None),
            ("note", Some([8.0, 25.0])),
            ("claim", None),
        ] {
            let time_variant = |(shell, program): (&Shell, &str)| match name {
                "note" => shell.time_command(&format!("{program} note {message}")),
                "claim" => shell.time_command(&format!(
                    "{program} claim {}",
                    shell.run_command(&format!("{program} request {message}"))?
                )),
                read_command => shell.time_command(&format!("{program} {read_command}")),
            };
            let run_round = || {
                Ok([
                    time_variant(variants[0])?,
                    time_variant(variants[1])?,
                    time_variant(variants[2])?,
                    time_variant(variants[3])?,
                ])
            };
            let [baseline_ms, flat_ms, direct_ms, paged_ms] = measure_medians(ROUND_COUNT, run_round)?;
            let ratio = baseline_ms / flat_ms;
            let target = targets
                .map(|ratios| format_target(format!("{}x", ratios[size_index]), ratio >= ratios[size_index]))
                .unwrap_or_default();
            println!(
                "| `{name}` | {message_count} | {baseline_ms:.1} | {flat_ms:.1} | {ratio:.1}x | {target} | {direct_ms:.1} | {paged_ms:.1} |"
            );
        }
    }
    Ok(())
}

/// Measures the time to join with no local state, then read and verify every message.
fn measure_first_join(temp_directory: &Path) -> Result<()> {
    let confer_cli = get_confer_cli_path()?;
    print_table_header(&["First join and verify", "confer-cli", "`git confer`", "Times faster", "Target", "Paged hub"]);
    for message_count in [100, 1_000] {
        let time_join = |layout, join_command: &str, directory: &str, program: &str, round_count| {
            let shell = create_machine(temp_directory, layout, message_count)?;
            let [millis] = measure_medians(round_count, || {
                shell.remove_paths("~/.confer clone")?;
                let join_ms = shell.time_command(&format!("{join_command} {AGENT_FLAGS}"))?;
                let (lines, read_ms) = shell
                    .with_subdirectory(directory)
                    .run_timed(&format!("{program} read --json --last {message_count}"))?;
                let is_signed = |line: &&str| line.contains(r#""first-sight""#) || line.contains(r#""verified""#);
                ensure!(
                    lines.lines().filter(is_signed).count() == message_count,
                    "{program} did not verify all {message_count} messages"
                );
                Ok([join_ms + read_ms])
            })?;
            anyhow::Ok(millis)
        };
        let time_git_confer = |layout| time_join(layout, "git confer join ~/hub.git", "", "git confer", 5);
        let (flat, paged) = (time_git_confer(Layout::Flat)?, time_git_confer(Layout::Paged)?);
        let baseline =
            time_join(Layout::Flat, &format!("{confer_cli} clone ~/hub.git clone"), "clone", &confer_cli, 1)?;
        let target =
            if message_count == 1_000 { format_target("100x".into(), baseline / flat >= 100.0) } else { String::new() };
        println!(
            "| {message_count} messages | {baseline:.0} | {flat:.0} | {:.0}x | {target} | {paged:.0} |",
            baseline / flat
        );
    }
    Ok(())
}

fn measure_git_overhead(temp_directory: &Path) -> Result<()> {
    print_table_header(&["Git command", "Hub", "Plain git", "Ours", "Cost", "Target"]);
    for (layout, message_count) in
        [Layout::Paged, Layout::Flat].into_iter().flat_map(|layout| MESSAGE_COUNTS.map(|size| (layout, size)))
    {
        let shell = create_machine(temp_directory, layout, message_count)?;
        let print_ratio_row = |name: &str, [plain_ms, helper_ms]: [f64; 2]| {
            let target = format_target("2x".into(), helper_ms <= 2.0 * plain_ms);
            println!(
                "| {name} | {layout}, {message_count} | {plain_ms:.1} | {helper_ms:.1} | {:.2}x | {target} |",
                helper_ms / plain_ms
            );
        };
        let [plain, cold, warm] = measure_medians(if message_count > 100 { 5 } else { ROUND_COUNT }, || {
            let time_clone =
                |stale_paths: &str, command| shell.remove_paths(stale_paths).and_then(|()| shell.time_command(command));
            let helper_command = "git clone -q confer::~/hub.git with_helper";
            let plain = time_clone("plain", "git clone -q --no-local ~/hub.git plain")?;
            Ok([
                plain,
                time_clone("with_helper ~/.confer", helper_command)?,
                time_clone("with_helper", helper_command)?,
            ])
        })?;
        print_ratio_row("`clone`, first on the machine", [plain, cold]);
        print_ratio_row("`clone`, again", [plain, warm]);

        shell.run_command("git clone -q --no-local ~/hub.git hooked")?;
        let [plain, with_helper, hooked] =
            ["plain", "with_helper", "hooked"].map(|directory| shell.with_subdirectory(directory));
        for clone in [&with_helper, &hooked] {
            clone.run_command(&format!("git-confer join {AGENT_FLAGS} --yes"))?;
        }
        print_ratio_row(
            "`fetch`, nothing new",
            measure_medians(ROUND_COUNT, || {
                Ok([plain.time_command("git fetch")?, with_helper.time_command("git fetch")?])
            })?,
        );

        shell.run_command("git clone -q --no-local ~/hub.git noop_hooks")?;
        let noop_hooks = shell.with_subdirectory("noop_hooks");
        for hook in ["post-merge", "reference-transaction"] {
            noop_hooks.run_command(&format!("sh -c 'echo \\#!/bin/sh >$0 && chmod +x $0' .git/hooks/{hook}"))?;
        }
        for clone in [&plain, &noop_hooks] {
            clone.run_command("git config pull.rebase true")?;
        }
        // A local sender's commit is already verified; a remote sender's is verified during the pull.
        let (local_sender, remote_sender) = ("git-confer", "env CONFER_HOME=~/remote-home git-confer");
        for sender in [local_sender, remote_sender] {
            shell.run_command(&format!("{sender} join ~/hub.git --role agent1 --signing-key ~/keys/agent1"))?;
        }
        for (name, clone, sender, has_target) in [
            ("`pull`, hooks that do nothing", &noop_hooks, local_sender, false),
            ("`pull`, our hooks, mail from this machine", &hooked, local_sender, true),
            ("`pull`, our hooks, mail from another machine", &hooked, remote_sender, true),
            ("`pull`, helper and hooks, mail from another machine", &with_helper, remote_sender, false),
        ] {
            let [plain_ms, hooked_ms] = measure_medians(2 * ROUND_COUNT, || {
                shell.run_command(&format!("{sender} note --to agent0 --topic topic1 --text hello"))?;
                Ok([plain.time_command("git pull -q")?, clone.time_command("git pull -q")?])
            })?;
            let overhead_ms = hooked_ms - plain_ms;
            let target = if has_target { format_target("+10 ms".into(), overhead_ms <= 10.0) } else { String::new() };
            println!(
                "| {name} | {layout}, {message_count} | {plain_ms:.1} | {hooked_ms:.1} | {overhead_ms:+.1} ms | {target} |"
            );
        }
    }
    Ok(())
}
