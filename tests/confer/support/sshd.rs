//! A real sshd on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};

use super::proxy::Proxy;
use super::{Agent, TestEnvironment, wait_until};

pub struct Sshd(Child, u16);

impl Sshd {
    /// Starts a proxy, and routes every agent that is created later through it.
    pub fn start_proxy(&self, test_env: &mut TestEnvironment) -> Proxy {
        let proxy = Proxy::start(self.1);
        let ssh = format!("ssh -F {}/config -p {}", test_env.get_path("ssh").display(), proxy.port);
        test_env.env.push(("GIT_SSH_COMMAND".into(), ssh));
        proxy
    }

    pub fn drop_connections(&self) {
        Command::new("pkill").args(["-P", &self.0.id().to_string()]).status().unwrap();
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        self.drop_connections();
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

pub fn create_ssh_hub() -> (TestEnvironment, Sshd) {
    create_ssh_hub_with_env(&format!("PATH={}", Agent::build_search_path()))
}

/// `session_env` is a `NAME=value` for `SetEnv`, optionally followed by more `sshd_config` lines.
pub fn create_ssh_hub_with_env(session_env: &str) -> (TestEnvironment, Sshd) {
    serve_over_ssh(TestEnvironment::new(), session_env)
}

pub fn serve_over_ssh(mut test_env: TestEnvironment, session_env: &str) -> (TestEnvironment, Sshd) {
    test_env.create_bare_hub();
    let ssh = test_env.create_workspace("host", "ssh");
    ssh.run_shell_script("for key in host client; do ssh-keygen -q -t ed25519 -N '' -f $key; done");
    let (dir, home) = (ssh.dir.display(), ssh.home.display());
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server_config = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {dir}/host\nAuthorizedKeysFile {dir}/client.pub\nPidFile none\nStrictModes no
        UsePAM no\nPasswordAuthentication yes\nPermitUserRC no\nMaxStartups 200\nAcceptEnv GIT_PROTOCOL\nSetEnv HOME={home} {session_env}\n"
    );
    // The default key exchange would dominate the run time of these tests.
    let client_config = format!(
        "Host hub\nHostName 127.0.0.1\nPort {port}\nIdentityFile {dir}/client\nIdentitiesOnly yes
        UserKnownHostsFile {dir}/known\nHostKeyAlias hub\nKexAlgorithms ecdh-sha2-nistp256\n"
    );
    ssh.write_file("sshd_config", server_config);
    ssh.write_file("config", client_config);
    ssh.write_file("known", format!("hub {}", ssh.read_file("host.pub")));
    let mut sshd = Command::new("/usr/sbin/sshd");
    sshd.args(["-D", "-f", &format!("{dir}/sshd_config"), "-E", &format!("{dir}/log")]);
    let sshd = Sshd(sshd.spawn().expect("tier 2 needs openssh-server"), port);
    wait_until("sshd listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());

    test_env.hub_address = format!("hub:{}", test_env.hub_address);
    test_env.env.push(("GIT_SSH_COMMAND".into(), format!("ssh -F {dir}/config")));
    // Sixteen clients and their servers share this machine's cores.
    test_env.env.push(("CONFER_TIMEOUT".into(), "180".into()));
    (test_env, sshd)
}

impl TestEnvironment {
    pub fn wait_for_long_poll(&self) {
        let pattern =
            format!("^git-confer hook upload-pack {} {}", self.get_hub_tip(), self.get_path("hub.git").display());
        wait_until("the long poll is blocking", || {
            Command::new("pgrep").args(["-f", &pattern]).output().unwrap().status.success()
        });
    }
}
