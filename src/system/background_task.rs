//! Background processes that outlive the command that spawns them.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use crate::error::Result;

/// Spawns `git-confer hook <name>`, after `configure` has adjusted the command. The receiver is signalled on exit.
pub(crate) fn spawn_background_task(
    name: &str,
    configure: impl FnOnce(&mut Command) -> &mut Command,
) -> Result<Receiver<()>> {
    // `git-confer` is in the remote helper's directory. A program that only links the library relies on `PATH`.
    let sibling_path =
        std::env::current_exe().map(|exe| exe.with_file_name("git-confer")).ok().filter(|exe| exe.exists());
    let mut command = Command::new(sibling_path.unwrap_or("git-confer".into()));
    // The parent process would wait for a child that inherited its pipes, and may kill this process group.
    command.args(["hook", name]).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    let (mut child, (exit_sender, exit_receiver)) = (configure(&mut command).spawn()?, mpsc::channel());
    std::thread::spawn(move || child.wait().map(|_| exit_sender.send(())));
    Ok(exit_receiver)
}
