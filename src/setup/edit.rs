//! A planned change to one file that belongs to the user or to another program.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::paths::{SHARED_SKILLS_ROOT, SKILL_PATH};
use crate::error::{Code, Failure, Result};
use crate::system;

/// The limit that Linux applies to a chain of symbolic links.
const MAX_LINK_DEPTH: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Change {
    Created,
    Updated,
    Removed,
    Unchanged,
}

/// The current and the intended content of a file. `None` means that it does not exist.
pub(crate) struct Edit {
    pub path: PathBuf,
    before: Option<String>,
    after: Option<String>,
    /// The mode of a new file, before the umask.
    default_mode: u32,
}

impl Edit {
    /// For a file whose whole content is ours. `None` removes it, or the symbolic link at `path`.
    pub(crate) fn replace_file(path: PathBuf, content: Option<String>) -> Result<Self> {
        Self::plan(path, 0o666, |_| Ok(content))
    }

    /// For a settings file, which may come to hold credentials. If `transform` returns `None` for a file behind a
    /// symbolic link, the link stays and its target gets `empty_content`.
    pub(crate) fn modify_settings(
        path: PathBuf,
        empty_content: &str,
        transform: impl FnOnce(&str) -> Result<Option<String>>,
    ) -> Result<Self> {
        let is_link = path.is_symlink();
        Self::plan(path, 0o600, |before| {
            Ok(transform(before.unwrap_or_default())?
                .or_else(|| before.filter(|_| is_link).map(|_| empty_content.into())))
        })
    }

    fn plan(
        path: PathBuf,
        default_mode: u32,
        transform: impl FnOnce(Option<&str>) -> Result<Option<String>>,
    ) -> Result<Self> {
        let before = system::ignore_not_found(fs::read_to_string(&path))
            .map_err(|error| describe_failure(&path, error, "make it readable UTF-8 text"))?;
        let after = transform(before.as_deref()).map_err(|error| describe_failure(&path, error, "correct the file"))?;
        Ok(Self { path, before, after, default_mode })
    }

    pub(crate) fn get_change(&self) -> Change {
        match (&self.before, &self.after) {
            (before, after) if before == after => Change::Unchanged,
            (None, _) => Change::Created,
            (_, None) => Change::Removed,
            _ => Change::Updated,
        }
    }

    /// Fails if the edit would modify a read-only file. Replacing it by rename would succeed regardless.
    pub(crate) fn check_writable(&self) -> Result<()> {
        let is_read_only = self.path.metadata().is_ok_and(|file| file.permissions().readonly());
        let removes_link = self.after.is_none() && self.path.is_symlink();
        if is_read_only && !removes_link && self.get_change() != Change::Unchanged {
            return Err(describe_failure(&self.path, "it is read-only", "make it writable").into());
        }
        Ok(())
    }

    /// Applies all of `edits`. If one fails, reverts those that were applied.
    pub(crate) fn apply_all(edits: &[&Self]) -> Result<()> {
        let mut applied = Vec::new();
        for edit in edits.iter().filter(|edit| edit.get_change() != Change::Unchanged) {
            let destination = Destination::resolve(edit);
            let result = edit.apply(&destination);
            applied.push((edit, destination));
            if let Err(error) = result {
                let mut cause = format!("{error:#}");
                for (edit, destination) in applied.iter().rev() {
                    if let Err(error) = edit.revert(destination) {
                        cause += &format!("; cannot restore {}: {error:#}", edit.path.display());
                    }
                }
                return Err(describe_failure(&edit.path, cause, "make it writable").into());
            }
        }
        applied
            .iter()
            .filter(|(edit, _)| edit.after.is_none())
            .for_each(|(edit, _)| remove_skill_directories(&edit.path));
        Ok(())
    }

    fn read_current_content(&self) -> Result<Option<String>> {
        Ok(system::ignore_not_found(fs::read_to_string(&self.path))?)
    }

    fn apply(&self, destination: &Destination) -> Result<()> {
        // A running client rewrites its own settings.
        anyhow::ensure!(self.read_current_content()? == self.before, "another program modified it after it was read");
        let Some(content) = &self.after else { return Ok(fs::remove_file(&self.path)?) };
        fs::create_dir_all(system::get_parent(&destination.path))?;
        system::replace_file(&destination.path, content.as_bytes(), destination.mode)
    }

    /// Does not restore a file whose content differs from `after`: the edit failed, or another program has written it.
    fn revert(&self, destination: &Destination) -> Result<()> {
        if self.read_current_content().is_ok_and(|content| content == self.after) {
            match (&self.before, &destination.link_target) {
                (_, Some(link_target)) if self.after.is_none() => symlink(link_target, &self.path)?,
                (Some(content), _) => system::replace_file(&destination.path, content.as_bytes(), destination.mode)?,
                (None, _) => fs::remove_file(&destination.path)?,
            }
        }
        destination.missing_directories.iter().for_each(|directory| drop(fs::remove_dir(directory)));
        Ok(())
    }
}

/// The file that an edit writes, as it was before the edit.
struct Destination {
    /// The edit's path with symbolic links followed, even to a missing file.
    path: PathBuf,
    mode: u32,
    /// The content of the symbolic link at the edit's path.
    link_target: Option<PathBuf>,
    /// The innermost is first.
    missing_directories: Vec<PathBuf>,
}

impl Destination {
    fn resolve(edit: &Edit) -> Self {
        let follow_link = |link: &PathBuf| Some(system::get_parent(link).join(link.read_link().ok()?));
        let path =
            std::iter::successors(Some(edit.path.clone()), follow_link).take(MAX_LINK_DEPTH).last().unwrap_or_default();
        Self {
            mode: path.metadata().map_or(edit.default_mode, |file| file.permissions().mode() & 0o777),
            link_target: edit.path.read_link().ok(),
            missing_directories: path.ancestors().skip(1).take_while(|path| !path.exists()).map(Into::into).collect(),
            path,
        }
    }
}

fn describe_failure(path: &Path, cause: impl std::fmt::Display, fix: &str) -> Failure {
    Code::BadInput
        .with_message(format!("{} was not modified: {cause}", path.display()))
        .with_hint(format!("{fix}, and run this again"))
}

/// If `path` is the skill, removes the directories above it that are empty. A client's settings directory is kept.
fn remove_skill_directories(path: &Path) {
    if path.ends_with(SKILL_PATH) {
        let shared_root = path.ancestors().nth(3).filter(|root| root.ends_with(SHARED_SKILLS_ROOT));
        let _ = path.ancestors().skip(1).take(2).chain(shared_root).try_for_each(fs::remove_dir);
    }
}
