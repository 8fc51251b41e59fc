//! Operations on a clone of a hub. None of them is applied to a project's worktree.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::command::GitCommand;
use super::{Address, MAIN_REF, PRESENCE_REF_PREFIX, Worktree};
use crate::error::Result;
use crate::format::{Name, Oid};
use crate::system::{self, Deadline};

const SIGNING_SETTINGS: [&str; 8] = [
    "user.name",
    "user.email",
    "user.signingkey",
    "gpg.format",
    "gpg.ssh.program",
    "commit.gpgsign",
    "pull.rebase",
    "pull.ff",
];
/// Stores the values of `SIGNING_SETTINGS` before `join`, in the format of `git config --list -z`.
const SAVED_SETTINGS_FILE: &str = "settings-before-join";

impl Worktree {
    /// Preserves whether the URL has the `confer::` prefix.
    pub(crate) fn set_remote_url(&self, remote: &str, hub: &Address, deadline: &Deadline) -> Result<()> {
        let (config_key, helper_prefix) = (format!("remote.{remote}.url"), Address::HELPER_PREFIX);
        let lacks_prefix = self
            .common_repo
            .load_config()?
            .string(config_key.as_str())
            .is_some_and(|url| !url.starts_with(helper_prefix.as_bytes()));
        let url = [if lacks_prefix { "" } else { helper_prefix }.as_ref(), hub.as_os_str_with_credentials()]
            .join(OsStr::new(""));
        GitCommand::for_git_directory(self.common_repo.as_path())
            .args(["config", "--local", &config_key])
            .arg(url)
            .run_for_stdout(deadline)
            .map(drop)
    }

    /// Configures `git commit`, `git pull` and `git push` in this worktree to act as `role`.
    pub(crate) fn enable_signing(&self, role: &Name, key_file: &Path, deadline: &Deadline) -> Result<()> {
        // Worktrees share their config by default, but each may have a different role.
        if self.common_repo.as_path().join("worktrees").exists() {
            self.build_git_command()
                .args(["config", "--local", "extensions.worktreeConfig", "true"])
                .run_for_stdout(deadline)?;
        }
        let settings =
            self.build_git_command().args(["config", "--worktree", "--list", "-z"]).run(deadline, &|_| ())?.stdout;
        let is_signing_setting = |entry: &&str| SIGNING_SETTINGS.contains(&entry.lines().next().unwrap_or_default());
        let saved_settings: String = settings.split_inclusive('\0').filter(is_signing_setting).collect();
        system::create_file_if_absent(
            &self.private_repo.get_confer_directory().join(SAVED_SETTINGS_FILE),
            saved_settings.as_bytes(),
            0o666,
        )?;

        let email = format!("{role}@confer.local");
        let mut values = [role.as_str(), &email, "", "ssh", "ssh-keygen", "true", "true", "true"].map(OsStr::new);
        values[2] = key_file.as_os_str();
        SIGNING_SETTINGS.into_iter().zip(values).try_for_each(|setting| self.set_config(setting, deadline))
    }

    fn set_config(&self, (name, value): (&str, impl AsRef<OsStr>), deadline: &Deadline) -> Result<()> {
        self.build_git_command()
            .args(["config", "--worktree", "--replace-all", name])
            .arg(value)
            .run_for_stdout(deadline)
            .map(drop)
    }

    pub(crate) fn is_signing_enabled(&self) -> bool {
        self.private_repo.get_confer_directory().join(SAVED_SETTINGS_FILE).exists()
    }

    /// Reverts [`Worktree::enable_signing`].
    pub(crate) fn disable_signing(&self, deadline: &Deadline) -> Result<()> {
        let saved_settings_path = self.private_repo.get_confer_directory().join(SAVED_SETTINGS_FILE);
        let Some(saved_settings) = system::ignore_not_found(fs::read_to_string(&saved_settings_path))? else {
            return Ok(());
        };
        for name in SIGNING_SETTINGS {
            self.build_git_command().args(["config", "--worktree", "--unset-all", name]).run(deadline, &|_| ())?;
        }
        saved_settings
            .split('\0')
            .filter_map(|entry| entry.split_once('\n'))
            .try_for_each(|setting| self.set_config(setting, deadline))?;
        Ok(fs::remove_file(saved_settings_path)?)
    }

    /// Whether `core.hooksPath` is set in the global or system scope, and so applies to other repositories too.
    pub(crate) fn has_shared_hooks_directory(&self, deadline: &Deadline) -> Result<bool> {
        let setting =
            self.build_git_command().args(["config", "--show-scope", "core.hooksPath"]).run(deadline, &|_| ())?;
        Ok(["global", "system"].iter().any(|scope| setting.stdout.starts_with(scope)))
    }

    /// Adds those `paths` that are inside the worktree to `info/exclude`, so that they are never pushed to the hub.
    pub(crate) fn exclude_paths(&self, paths: &[PathBuf]) -> Result<()> {
        let exclude_file = self.common_repo.as_path().join("info/exclude");
        let existing_content = system::ignore_not_found(fs::read_to_string(&exclude_file))?.unwrap_or_default();
        let relative_paths =
            paths.iter().filter_map(|path| Some(path.canonicalize().ok()?.strip_prefix(&self.root).ok()?.to_owned()));
        let patterns =
            relative_paths.filter(|path| !path.starts_with(".git")).map(|path| format!("/{}", path.display()));
        let new_patterns: Vec<_> =
            patterns.filter(|pattern| existing_content.lines().all(|line| line != pattern)).collect();
        if !new_patterns.is_empty() {
            fs::create_dir_all(system::get_parent(&exclude_file))?;
            system::replace_file(
                &exclude_file,
                format!("{existing_content}\n{}\n", new_patterns.join("\n")).as_bytes(),
                0o666,
            )?;
        }
        Ok(())
    }

    /// Whether `main` is checked out, with no modified or untracked files.
    pub(crate) fn is_clean_main(&self, deadline: &Deadline) -> Result<bool> {
        let status = self
            .build_git_command()
            .args(["--no-optional-locks", "status", "--porcelain=v2", "--branch"])
            .run_for_stdout(deadline)?;
        Ok(status.lines().all(|line| line.starts_with('#')) && status.lines().any(|line| line == "# branch.head main"))
    }

    /// Sets the tracking ref to `tip`, and fast-forwards the checkout unless it has local commits.
    pub(crate) fn fast_forward(&self, remote: &str, tip: Oid, deadline: &Deadline) -> Result<()> {
        let tip = tip.to_string();
        self.build_git_command()
            .args(["update-ref", &Self::format_tracking_ref(remote), &tip])
            .run_for_stdout(deadline)?;
        let merge_arguments = ["merge", "--quiet", "--ff-only", "--no-verify-signatures", &tip];
        self.build_git_command().args(merge_arguments).run(deadline, &|_| ()).map(drop)
    }

    pub(crate) fn format_tracking_ref(remote: &str) -> String {
        MAIN_REF.replace("heads", &format!("remotes/{remote}"))
    }

    /// Sets each role's ref in `heartbeats`, and deletes the refs of `removed_roles`.
    pub(crate) fn update_presence_refs(
        &self,
        heartbeats: &[(Name, Oid)],
        removed_roles: &[Name],
        deadline: &Deadline,
    ) -> Result<()> {
        let updates = heartbeats.iter().map(|(role, id)| format!("update {PRESENCE_REF_PREFIX}{role} {id}\n"));
        let deletes = removed_roles.iter().map(|role| format!("delete {PRESENCE_REF_PREFIX}{role}\n"));
        let git = GitCommand::for_git_directory(self.private_repo.as_path()).args(["update-ref", "--stdin"]);
        git.with_stdin(updates.chain(deletes).collect()).run_for_stdout(deadline).map(drop)
    }
}
