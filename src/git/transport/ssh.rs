//! Shares one SSH connection between git commands, unless the user has configured sharing already.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::settings::TransportSettings;
use crate::git::command::GitCommand;
use crate::git::{Address, Repo};
use crate::system::{self, Deadline};

/// How long an idle connection stays open.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
/// The size of `sun_path` on macOS, minus the temporary suffix with which ssh creates the socket.
const MAX_SOCKET_PATH_BYTES: usize = 104 - 18;

/// An OpenSSH control socket for one hub and one set of login settings.
pub(crate) struct SharedConnection {
    socket_path: PathBuf,
}

impl SharedConnection {
    /// Returns `None` if `address` is not SSH, `GIT_SSH` is set, or the socket path would be unusable.
    pub(crate) fn for_address(address: &Address, mirror: &Repo, settings: &TransportSettings) -> Option<Self> {
        let get_variable = |name| std::env::var_os(name).unwrap_or_default();
        if !address.is_ssh() || !get_variable("GIT_SSH").is_empty() {
            return None;
        }
        // A process with different login settings must not reuse this connection.
        let login = [
            address.as_os_str_with_credentials().into(),
            get_variable("GIT_SSH_COMMAND"),
            get_variable("SSH_AUTH_SOCK"),
            get_variable("HOME"),
            settings.format_ssh_login_settings().into(),
        ];
        let name = hex::encode(&Sha256::digest(login.join("\0".as_ref()).as_encoded_bytes())[..6]);
        // A sibling of `hubs/`, since a socket's path must be short.
        let socket = mirror.as_path().ancestors().nth(3)?.join("ssh").join(name);
        let is_usable = |path: &str| path.len() <= MAX_SOCKET_PATH_BYTES && !path.contains(['%', '$', '~', '"', '\\']);
        socket.to_str().is_some_and(is_usable).then_some(Self { socket_path: socket })
    }

    /// Returns the value for `GIT_SSH_COMMAND`. Computing it takes three processes, so it is cached for the lifetime of
    /// the connection.
    pub(crate) fn get_ssh_command(
        &self,
        address: &Address,
        build_git_command: &dyn Fn() -> GitCommand,
        deadline: &Deadline,
    ) -> Option<String> {
        let cache_path = self.socket_path.with_extension("command");
        let is_fresh =
            || fs::metadata(&cache_path).ok()?.modified().ok()?.elapsed().ok().filter(|&age| age < IDLE_TIMEOUT);
        let command =
            fs::read_to_string(&cache_path).ok().filter(|_| self.socket_path.exists() || is_fresh().is_some());
        let command = command.or_else(|| {
            let command =
                build_ssh_command(&self.socket_path, address, build_git_command, deadline).unwrap_or_default();
            fs::create_dir_all(system::get_parent(&cache_path)).ok()?;
            system::replace_file(&cache_path, command.as_bytes(), 0o600).ok().map(|()| command)
        });
        command.filter(|command| !command.is_empty())
    }

    /// Makes the next command open a new connection.
    pub(crate) fn remove_socket(&self) {
        let _ = fs::remove_file(&self.socket_path);
    }

    /// Closes the connection once the commands that are using it have ended.
    pub(crate) fn close(&self, deadline: &Deadline) {
        if self.socket_path.exists() {
            let stop_command = GitCommand::for_ssh("ssh -F none -O stop -S").arg(&self.socket_path).arg("hub");
            let _ = stop_command.run(deadline, &|_| ());
        }
    }
}

/// Returns the user's ssh command with sharing enabled, or `None` if it is not OpenSSH or configures sharing itself.
fn build_ssh_command(
    socket: &Path,
    address: &Address,
    build_git_command: &dyn Fn() -> GitCommand,
    deadline: &Deadline,
) -> Option<String> {
    let ssh = std::env::var("GIT_SSH_COMMAND")
        .or_else(|_| build_git_command().args(["config", "--default=ssh", "core.sshCommand"]).run_for_stdout(deadline))
        .ok()?;
    let is_openssh = Path::new(shlex::split(&ssh)?.first()?).ends_with("ssh");
    let url = build_git_command()
        .args(["ls-remote", "--get-url"])
        .arg(address.as_os_str_with_credentials())
        .run_for_stdout(deadline)
        .ok()?;
    let url = gix::Url::try_from(url.as_str()).ok().filter(|url| url.scheme == gix::url::Scheme::Ssh && is_openssh)?;
    let login = [url.user().map(|user| format!("-l{user}")), url.port.map(|port| format!("-p{port}"))];
    let query = GitCommand::for_ssh(&ssh).arg("-G").args(login.into_iter().flatten()).args(["--", url.host()?]);
    let settings = query.run_for_stdout(deadline).ok()?;
    let has_setting = |setting: &str| settings.lines().any(|line| line.starts_with(setting));
    if !has_setting("controlmaster false") || has_setting("controlpath ") {
        return None;
    }
    // A dead connection would otherwise block every later command.
    let keepalive = if has_setting("serveraliveinterval 0") { " -o ServerAliveInterval=10" } else { "" };
    let path = shlex::try_quote(&format!("ControlPath=\"{}\"", socket.display())).ok()?.into_owned();
    Some(format!("{ssh} -o ControlMaster=auto -o {path} -o ControlPersist={}{keepalive}", IDLE_TIMEOUT.as_secs()))
}
