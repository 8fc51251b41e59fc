use std::ops::Deref;
use std::path::Path;

use super::{Agent, TestEnvironment};

/// A user with push access to the hub who uses only plain git.
pub struct PlainGitWriter(Agent);

/// Returns the text of a handwritten message file. Its id is `id_suffix`, left-padded to a ULID.
pub fn format_message_file(id_suffix: &str, from: &str, extra_headers: &str, body: &str) -> String {
    let type_line = if extra_headers.contains("type:") { "" } else { "type: note\n" };
    let timestamp_line = if extra_headers.contains("ts:") { "" } else { "ts: 2026-07-10T08:15:00Z\n" };
    format!("---\nid: 01K{id_suffix:0>23}\nfrom: {from}\n{type_line}{timestamp_line}{extra_headers}\n---\n\n{body}\n")
}

impl TestEnvironment {
    pub fn create_writer(&self) -> PlainGitWriter {
        let agent = self.create_workspace("writer", "writer");
        agent.run_shell_script("git config --global user.name w && git config --global user.email w@example.test");
        agent.run_shell_script(&format!("git clone -q {} .", self.get_path("hub.git").display()));
        PlainGitWriter(agent)
    }
}

impl PlainGitWriter {
    pub fn pull(&self) -> &Self {
        self.run_shell_script("git fetch -q && git reset -q --hard origin/main");
        self
    }

    /// Commits everything, signed by `key` through git and ssh-keygen, or unsigned.
    pub fn commit(&self, key: Option<&Path>) -> &Self {
        let signing =
            key.map(|key| format!("-c gpg.format=ssh -c commit.gpgSign=true -c user.signingKey={}", key.display()));
        self.run_shell_script(&format!(
            "git add -A && git {} commit -q --allow-empty -m change",
            signing.unwrap_or_default()
        ));
        self
    }

    pub fn push(&self) {
        self.run_shell_script("git push -q origin HEAD:main");
    }

    pub fn publish_file(&self, path: &str, text: &str, key: Option<&Path>) {
        self.pull().write_file(path, text);
        self.commit(key).push();
    }

    /// Sets the hub's `main` to this clone's `HEAD`, bypassing `receive.denyNonFastForwards`.
    pub fn force_push(&self) {
        self.run_shell_script("git push -q --force --receive-pack='git -c receive.denyNonFastForwards=false receive-pack' origin HEAD:main");
    }

    pub fn find_message_path(&self, id: &str) -> String {
        self.pull().run_shell_script(&format!("git grep -l '^id: {id}'"))
    }
}

impl Deref for PlainGitWriter {
    type Target = Agent;

    fn deref(&self) -> &Agent {
        &self.0
    }
}
