//! The checkout that a command runs in: a project's worktree, or a clone of a hub.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command::GitCommand;
use super::{Address, Repo};
use crate::error::Result;
use crate::format::{MANIFEST_PATH, Oid, PEER_MARKER_PATH};
use crate::system::{self, Deadline};

#[derive(Debug, Clone)]
pub struct Worktree {
    pub root: PathBuf,
    /// This worktree's own git directory, which git deletes with it.
    pub private_repo: Repo,
    /// The git directory that all of the repository's worktrees share.
    pub common_repo: Repo,
}

impl Worktree {
    /// Searches `directory` and its ancestors. Ignores `GIT_DIR`, which may be inherited from another repository.
    pub(crate) fn discover(directory: &Path) -> Option<Self> {
        directory.ancestors().find_map(|root| {
            let dot_git = root.join(".git");
            let Ok(metadata) = fs::metadata(&dot_git) else { return Self::find_jujutsu_workspace(root) };
            let git_dir = match metadata.is_dir() {
                true => dot_git,
                false => gix::discover::path::from_gitdir_file(&dot_git).ok()?,
            };
            git_dir.join("HEAD").exists().then(|| Self::from_git_directory(root, git_dir))
        })
    }

    pub(crate) fn from_git_directory(root: &Path, git_dir: PathBuf) -> Self {
        let common = fs::read_to_string(git_dir.join("commondir")).map(|path| git_dir.join(path.trim_end()));
        Self {
            root: root.into(),
            common_repo: Repo::new(common.unwrap_or(git_dir.clone())),
            private_repo: Repo::new(git_dir),
        }
    }

    /// Returns `None` unless `directory` is the root of a worktree.
    pub(crate) fn open(directory: &Path) -> Option<Self> {
        Self::discover(directory).filter(|worktree| worktree.root == directory)
    }

    /// The worktree that lists this one in its `.gitmodules`.
    pub(crate) fn find_superproject(&self) -> Option<Self> {
        let parent = Self::discover(self.root.parent()?)?;
        let modules =
            gix::config::File::from_path_no_includes(parent.root.join(".gitmodules"), gix::config::Source::Local)
                .ok()?;
        let mut paths = modules.sections_by_name("submodule")?.filter_map(|section| section.value("path"));
        paths.any(|path| parent.root.join(OsStr::from_bytes(&path)) == self.root).then(|| parent.clone())
    }

    /// Lists the repository's worktrees, at the paths that git last recorded.
    pub(crate) fn list_repository_worktrees(&self) -> Vec<Self> {
        let common = self.common_repo.as_path().canonicalize().unwrap_or_default();
        let linked = fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
        let main =
            common.ends_with(".git").then(|| Self::from_git_directory(system::get_parent(&common), common.clone()));
        linked.filter_map(|git_dir| Self::open_linked(git_dir.path())).chain(main).collect()
    }

    /// Opens the linked worktree recorded in `git_dir`, even if it needs `git worktree repair`.
    pub(crate) fn open_linked(git_dir: PathBuf) -> Option<Self> {
        let recorded = fs::read(git_dir.join("gitdir")).ok()?;
        let dot_git = super::resolve_path(&git_dir.join(OsStr::from_bytes(recorded.trim_ascii_end())));
        dot_git.is_file().then(|| Self::from_git_directory(system::get_parent(&dot_git), git_dir))
    }

    /// Returns the name of the project's main directory, as a slug.
    pub(crate) fn get_project_name(&self) -> String {
        let common = self.common_repo.as_path().canonicalize().unwrap_or_default();
        let main = if common.ends_with(".git") { system::get_parent(&common) } else { &common };
        let name = main.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let slug = name.trim_end_matches(".git").replace(|character: char| !character.is_ascii_alphanumeric(), "-");
        Some(slug.trim_matches('-')).filter(|slug| !slug.is_empty()).unwrap_or("project").chars().take(64).collect()
    }

    /// Returns the remote's name and the hub's address if this is a clone of a hub. That requires a `confer::` URL or a
    /// hub's marker file; a `roles/` directory is not sufficient.
    pub(crate) fn find_hub_remote(&self) -> Option<(String, Address)> {
        let config = self.common_repo.load_config().ok()?;
        let remote = config.string("branch.main.remote").map_or("origin".into(), |name| name.to_string());
        let url = config.string(format!("remote.{remote}.url").as_str())?;
        let has_marker = [MANIFEST_PATH, PEER_MARKER_PATH].iter().any(|marker| self.root.join(marker).exists());
        let is_hub = url.starts_with(Address::HELPER_PREFIX.as_bytes()) || has_marker;
        Some((remote, Address::parse(OsStr::from_bytes(&url), &self.root).ok().filter(|_| is_hub)?))
    }

    pub(crate) fn has_remote(&self, name: &str) -> bool {
        self.common_repo.load_config().is_ok_and(|config| config.section("remote", Some(name.into())).is_ok())
    }

    pub(super) fn build_git_command(&self) -> GitCommand {
        let git = GitCommand::for_worktree(&self.root);
        if self.is_jujutsu_workspace() {
            git.arg("--git-dir").arg(self.common_repo.as_path()).arg("--work-tree=.")
        } else {
            git
        }
    }

    /// Passes `--git-dir`, so that it works in a bare repository too.
    fn build_rev_parse_command(&self) -> GitCommand {
        self.build_git_command().arg("--git-dir").arg(self.private_repo.as_path()).arg("rev-parse")
    }

    pub(crate) fn resolve_revision(&self, rev: &str, deadline: &Deadline) -> Option<Oid> {
        self.build_rev_parse_command()
            .args(["--verify", "--end-of-options", rev])
            .run_for_stdout(deadline)
            .ok()?
            .parse()
            .ok()
    }

    /// Returns this worktree's hooks directory, honouring `core.hooksPath`.
    pub(crate) fn get_hooks_directory(&self, deadline: &Deadline) -> Result<PathBuf> {
        // A relative path is valid UTF-8 even if the worktree's own path is not.
        let relative = self
            .build_rev_parse_command()
            .args(["--path-format=relative", "--git-path", "hooks"])
            .run_for_stdout(deadline)?;
        Ok(super::address::resolve_path(&self.root.join(relative)))
    }
}
