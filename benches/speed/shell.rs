//! Runs and times whole processes, each with a temporary `HOME`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::support::Agent;

#[derive(Clone)]
pub struct Shell {
    pub home: PathBuf,
    pub working_directory: PathBuf,
}

impl Shell {
    /// Creates a simulated machine with its own copy of the hub in `template`, at `../hub.git`.
    pub fn with_hub(root: &Path, template: &Path) -> Result<Self> {
        let home = tempfile::tempdir_in(root)?.keep();
        let shell = Self { working_directory: home.join("workspace"), home };
        fs::create_dir(&shell.working_directory)?;
        shell.run_command(&format!("cp -R {0}/hub.git {0}/keys ..", template.display()))?;
        // Flush now, so that writeback of the copy does not distort the first measurement.
        shell.run_command("sync")?;
        Ok(shell)
    }

    pub fn with_subdirectory(&self, subdirectory: &str) -> Self {
        Self { working_directory: self.working_directory.join(subdirectory), ..self.clone() }
    }

    pub fn remove_paths(&self, paths: &str) -> Result<()> {
        self.run_command(&format!("rm -rf {paths}")).and_then(|_| self.run_command("sync")).map(drop)
    }

    pub fn to_agent(&self) -> Agent {
        Agent { home: self.home.clone(), dir: self.working_directory.clone(), env: Vec::new() }
    }

    /// Expands `~` in `command_line` to `self.home`.
    pub fn build_command(&self, command_line: &str) -> Result<Command> {
        let argv = shlex::split(&command_line.replace('~', &self.home.to_string_lossy()))
            .with_context(|| format!("invalid quoting in `{command_line}`"))?;
        let binary_directory = Path::new(env!("CARGO_BIN_EXE_git-confer")).parent().context("no target directory")?;
        let path = format!("{}:{}", binary_directory.display(), std::env::var("PATH")?);
        // Resolve the program here: with a modified PATH, `Command` would fall back to the slower `fork`.
        let mut candidates = std::env::split_paths(&path).map(|directory| directory.join(&argv[0]));
        let mut command = Command::new(
            candidates.find(|program| program.is_file()).with_context(|| format!("{} is not on PATH", argv[0]))?,
        );
        command.args(&argv[1..]).current_dir(&self.working_directory).stdin(Stdio::null());
        command.env_clear().env("HOME", &self.home).env("PATH", path);
        Ok(command)
    }

    /// Returns the command's stdout and its duration in milliseconds.
    pub fn run_timed(&self, command_line: &str) -> Result<(String, f64)> {
        let (mut command, start_time) = (self.build_command(command_line)?, Instant::now());
        let output = command.output()?;
        let elapsed_ms = start_time.elapsed().as_secs_f64() * 1000.0;
        ensure!(output.status.success(), "`{command_line}` failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok((String::from_utf8(output.stdout)?, elapsed_ms))
    }

    pub fn run_command(&self, command_line: &str) -> Result<String> {
        Ok(self.run_timed(command_line)?.0.trim().into())
    }

    pub fn time_command(&self, command_line: &str) -> Result<f64> {
        Ok(self.run_timed(command_line)?.1)
    }
}

/// Returns the median of each column. Each round measures every column, so that drift affects all equally.
pub fn measure_medians<const N: usize>(
    round_count: usize,
    mut run_round: impl FnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    let samples = (0..round_count).map(|_| run_round()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|column| {
        let mut values: Vec<_> = samples.iter().map(|sample| sample[column]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    }))
}
