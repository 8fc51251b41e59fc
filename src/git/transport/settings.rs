//! Applies the transport settings and credentials of the user's worktree to git commands that run in the mirror.

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::git::Worktree;
use crate::git::command::GitCommand;
use crate::system::Deadline;

/// The prefixes of the keys that configure transport, in the lower case of `git config --list`.
const TRANSPORT_KEY_PREFIXES: &[&str] =
    &["http.", "url.", "credential.", "ssh.", "core.sshcommand", "core.askpass", "core.gitproxy"];

/// Delegates to the worktree's credential helpers, except for `erase`: git erases after any 401, so one spurious
/// response to a background poll would delete a stored credential.
const CREDENTIAL_HELPER: &str = "credential.helper=!f() { \
    case $1 in get) action=fill ;; store) action=approve ;; *) return ;; esac; \
    export GIT_CONFIG_PARAMETERS=\"$CONFER_CONFIG_PARAMETERS\" GIT_DIR=\"$CONFER_CREDENTIAL_GIT_DIR\"; \
    GIT_ASKPASS= git credential $action 2>/dev/null || :; }; f";

/// `-c` settings that disable each hook which the user's git config defines (git 2.54 and later).
pub(crate) static DISABLED_CONFIG_HOOKS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let config = gix::config::File::from_globals().unwrap_or_default();
    let names = config
        .sections_by_name("hook")
        .into_iter()
        .flatten()
        .filter_map(|section| Some(section.header().subsection_name()?.to_string()));
    // Disabling the event itself, where git supports that, also covers hooks from other sources.
    let events = ["reference-transaction", "pre-auto-gc"].map(String::from);
    names.filter(|name| !name.contains('=')).chain(events).map(|name| format!("hook.{name}.enabled=false")).collect()
});

#[derive(Default)]
pub(crate) struct TransportSettings {
    entries: Vec<(String, String)>,
    /// The worktree's root and its git directory.
    worktree: Option<(PathBuf, PathBuf)>,
}

impl TransportSettings {
    /// Git does not run in a Jujutsu workspace, and no sandbox protects the file that names its repository.
    pub(crate) fn load(worktree: Option<&Worktree>, deadline: &Deadline) -> Self {
        let Some(worktree) = worktree.filter(|worktree| !worktree.is_jujutsu_workspace() && worktree.root.is_dir())
        else {
            return Self::default();
        };
        let git = worktree.build_git_command().arg("--git-dir").arg(worktree.private_repo.as_path()).args([
            "config",
            "--list",
            "--show-scope",
            "-z",
        ]);
        let listing = git.run(deadline, &|_| ()).map(|output| output.stdout).unwrap_or_default();
        let (fields, mut entries) = (listing.split('\0').collect::<Vec<_>>(), Vec::<(String, String)>::new());
        for [scope, entry] in fields.as_chunks().0 {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            let is_helper = key.starts_with("credential.") && key.ends_with(".helper");
            // Git inherits the command scope from the environment.
            if *scope == "command" || is_helper || !TRANSPORT_KEY_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
            {
                continue;
            }
            // The mirror's git reads the global headers too, and an empty value clears that list.
            if key.ends_with(".extraheader") && entries.iter().all(|(existing_key, _)| existing_key != key) {
                entries.push((key.into(), String::new()));
            }
            entries.push((key.into(), value.into()));
        }
        Self { entries, worktree: Some((worktree.root.clone(), worktree.private_repo.as_path().into())) }
    }

    /// The entries that decide which SSH login a connection has.
    pub(crate) fn format_ssh_login_settings(&self) -> String {
        let relevant = self.entries.iter().filter(|(key, _)| key == "core.sshcommand" || key.starts_with("url."));
        relevant.map(|(key, value)| format!("{key}={value}\n")).collect()
    }

    /// Returns a git command in `mirror`. The entries go in the environment, since they may hold tokens, and
    /// arguments are visible to other users.
    pub(crate) fn build_command(&self, mirror: &crate::git::Repo) -> GitCommand {
        let get_variable = |name: String| std::env::var_os(name).unwrap_or_default();
        let inherited_count =
            std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0u16);
        let inherited = (0..inherited_count).map(|index| {
            (get_variable(format!("GIT_CONFIG_KEY_{index}")), get_variable(format!("GIT_CONFIG_VALUE_{index}")))
        });
        let entries: Vec<_> =
            self.entries.iter().map(|(key, value)| (key.into(), value.into())).chain(inherited).collect();
        let mut git =
            GitCommand::for_git_directory(mirror.as_path()).set_env("GIT_CONFIG_COUNT", entries.len().to_string());
        for (index, (key, value)) in entries.into_iter().enumerate() {
            git =
                git.set_env(format!("GIT_CONFIG_KEY_{index}"), key).set_env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        // Relative paths in the settings are relative to the worktree's root.
        git.args(self.worktree.iter().flat_map(|(root, _)| ["-C".as_ref(), root.as_os_str()]))
            .args(["-c", "credential.helper=", "-c", CREDENTIAL_HELPER])
            .set_env("CONFER_CONFIG_PARAMETERS", get_variable("GIT_CONFIG_PARAMETERS".into()))
            .set_env(
                "CONFER_CREDENTIAL_GIT_DIR",
                self.worktree.as_ref().map_or(mirror.as_path(), |(_, git_dir)| git_dir),
            )
    }
}
