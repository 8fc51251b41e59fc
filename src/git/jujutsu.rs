//! Secondary workspaces of a Jujutsu repository, which have no `.git` but are used like linked worktrees.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Repo, Worktree};
use crate::system;

const METADATA_DIRECTORY: &str = ".jj";

/// Reads a file that holds a path, which may be relative to the file's directory.
fn read_path_file(file: &Path) -> Option<PathBuf> {
    Some(system::get_parent(file).join(OsStr::from_bytes(fs::read(file).ok()?.trim_ascii_end())))
}

impl Worktree {
    /// In a secondary workspace, `.jj/repo` names the repository, whose store names its git directory.
    pub(super) fn find_jujutsu_workspace(root: &Path) -> Option<Self> {
        let metadata = root.join(METADATA_DIRECTORY);
        let git_directory = read_path_file(&read_path_file(&metadata.join("repo"))?.join("store/git_target"))?;
        let common = Self::from_git_directory(root, git_directory.canonicalize().ok()?).common_repo;
        Some(Self { root: root.into(), private_repo: Repo::new(metadata), common_repo: common })
    }

    pub(crate) fn is_jujutsu_workspace(&self) -> bool {
        self.private_repo.as_path().ends_with(METADATA_DIRECTORY)
    }
}
