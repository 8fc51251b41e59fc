use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;

use super::{Agent, wait_until};

/// A child process that is killed on drop.
pub struct BackgroundProcess {
    child: Mutex<Child>,
    stdout_lines: Mutex<Receiver<String>>,
    stderr: Arc<Mutex<String>>,
}

fn spawn_line_reader(pipe: impl Read + Send + 'static, on_line: impl FnMut(String) + Send + 'static) {
    std::thread::spawn(move || BufReader::new(pipe).lines().map_while(Result::ok).for_each(on_line));
}

impl Agent {
    pub fn spawn_command(&self, args: &str) -> BackgroundProcess {
        BackgroundProcess::spawn(self.build_command(args))
    }

    /// Starts `watch --json`, and waits until it has completed its initial scan.
    pub fn start_watcher(&self, flags: &str) -> BackgroundProcess {
        let watcher = self.spawn_command(&format!("watch --json {flags}"));
        wait_until("the watcher is ready", || watcher.stderr().contains("watching as"));
        watcher
    }

    /// Returns the command lines of the running processes that were started with this agent's `home`.
    pub fn list_processes(&self) -> Vec<String> {
        let listing = Command::new("ps").args(["axeww", "-o", "command="]).output().unwrap().stdout;
        let patterns = [format!("HOME={}", self.home.display()), format!("{}/.confer", self.home.display())];
        let listing = String::from_utf8_lossy(&listing);
        listing.lines().filter(|line| patterns.iter().any(|pattern| line.contains(pattern))).map(Into::into).collect()
    }
}

impl BackgroundProcess {
    pub fn spawn(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let ((sender, lines), stderr) = (mpsc::channel(), Arc::<Mutex<String>>::default());
        spawn_line_reader(child.stdout.take().unwrap(), move |line| drop(sender.send(line)));
        let stderr_buffer = stderr.clone();
        spawn_line_reader(child.stderr.take().unwrap(), move |line| {
            *stderr_buffer.lock().unwrap() += &format!("{line}\n")
        });
        Self { child: child.into(), stdout_lines: lines.into(), stderr }
    }

    pub fn take_stdin(&self) -> std::process::ChildStdin {
        self.child.lock().unwrap().stdin.take().unwrap()
    }

    pub fn get_pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// Reads `field_name` from `/proc/<pid>/status`. Returns `None` after the process exits. Linux only.
    pub fn get_memory_megabytes(&self, field_name: &str) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.get_pid())).ok()?;
        let kilobytes = status.lines().find_map(|line| line.strip_prefix(field_name)?.split_whitespace().nth(1))?;
        Some(kilobytes.parse::<f64>().ok()? / 1024.0)
    }

    pub fn get_peak_megabytes(&self) -> f64 {
        self.get_memory_megabytes("VmHWM").unwrap()
    }

    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    pub fn read_line(&self) -> String {
        let line = self.stdout_lines.lock().unwrap().recv_timeout(Duration::from_secs(60));
        line.unwrap_or_else(|error| panic!("cannot read a line from stdout ({error}); stderr: {}", self.stderr()))
    }

    pub fn read_event(&self) -> Value {
        serde_json::from_str(&self.read_line()).unwrap()
    }

    /// Reads events up to and including the one whose body is `body`.
    pub fn read_events_until(&self, body: &str) -> Vec<Value> {
        let mut events = vec![self.read_event()];
        while events.last().unwrap()["body"] != body {
            events.push(self.read_event());
        }
        events
    }

    pub fn send_signal(&self, signal: &str) {
        let kill = format!("kill -s {signal} {}", self.get_pid());
        assert!(Command::new("/bin/sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn stop_with_signal(&self, signal: &str) -> ExitStatus {
        self.send_signal(signal);
        self.wait_for_exit()
    }

    /// Whether the process has an inotify descriptor open. Linux only.
    pub fn is_waiting(&self) -> bool {
        self.has_open_file("anon_inode:inotify")
    }

    /// Linux only.
    pub fn has_open_file(&self, name: &str) -> bool {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", self.get_pid())).into_iter().flatten().flatten();
        descriptors.filter_map(|entry| entry.path().read_link().ok()).any(|target| target.ends_with(name))
    }

    pub fn has_exited(&self) -> bool {
        self.child.lock().unwrap().try_wait().unwrap().is_some()
    }

    pub fn wait_for_exit(&self) -> ExitStatus {
        wait_until("the process exits", || self.has_exited());
        self.child.lock().unwrap().wait().unwrap()
    }
}

impl Drop for BackgroundProcess {
    fn drop(&mut self) {
        let child = self.child.get_mut().unwrap();
        child.kill().and_then(|()| child.wait()).unwrap();
    }
}
