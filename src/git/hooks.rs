//! Installs and removes git-confer's hook shims, preserving existing hooks.
//!
//! An existing hook moves to a sibling of the hooks directory, where the shim runs it. It keeps its name and depth, and
//! the other files of the hooks directory are symlinked there, because many hooks resolve paths from `$0`.

use std::fs;
use std::path::{Path, PathBuf};

use strum::Display;

use crate::error::{Code, Result};
use crate::format::path::SerializablePath;
use crate::system;

const SHIM_MARKER: &str = "# git-confer hook shim";
const CHAINED_HOOKS_DIRECTORY: &str = "../hooks.before-confer";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Hook {
    PostMerge,
    ReferenceTransaction,
    /// The gate.
    PreReceive,
}

#[derive(Debug, Clone)]
pub(crate) struct HookState {
    pub hook: Hook,
    pub path: PathBuf,
    pub installed: bool,
    /// The preexisting hook, which the shim runs.
    pub chained: Option<SerializablePath>,
}

impl Hook {
    pub(crate) const ALL: [Self; 3] = [Self::PostMerge, Self::ReferenceTransaction, Self::PreReceive];

    fn get_shim_script(self) -> &'static str {
        match self {
            Self::PostMerge => include_str!("../../hooks/post-merge"),
            Self::ReferenceTransaction => include_str!("../../hooks/reference-transaction"),
            Self::PreReceive => include_str!("../../hooks/pre-receive"),
        }
    }

    fn get_paths(self, hooks_directory: &Path) -> (PathBuf, PathBuf) {
        (hooks_directory.join(self.to_string()), hooks_directory.join(CHAINED_HOOKS_DIRECTORY).join(self.to_string()))
    }

    pub(crate) fn get_state(self, hooks_directory: &Path) -> HookState {
        let (path, chained) = self.get_paths(hooks_directory);
        HookState {
            hook: self,
            installed: is_shim(&path),
            path,
            chained: is_present(&chained).then_some(SerializablePath(chained)),
        }
    }

    pub(crate) fn install(self, hooks_directory: &Path) -> Result<()> {
        let (path, chained) = self.get_paths(hooks_directory);
        if is_present(&path) && !is_shim(&path) {
            if is_present(&chained) && !have_same_content(&path, &chained) {
                return Err(build_hook_conflict_error(&path, &chained));
            }
            fs::create_dir_all(system::get_parent(&chained))?;
            fs::rename(&path, &chained)?;
        }
        fs::create_dir_all(hooks_directory)?;
        if is_present(&chained) {
            link_sibling_files(hooks_directory)?;
        }
        system::replace_file(&path, self.get_shim_script().as_bytes(), 0o777)
    }

    pub(crate) fn uninstall(self, hooks_directory: &Path) -> Result<()> {
        let (path, chained) = self.get_paths(hooks_directory);
        match (is_shim(&path) || !is_present(&path), is_present(&chained)) {
            (true, true) => fs::rename(chained, path)?,
            (true, false) => drop(system::ignore_not_found(fs::remove_file(path))?),
            (false, true) if have_same_content(&path, &chained) => fs::remove_file(chained)?,
            (false, true) => return Err(build_hook_conflict_error(&path, &chained)),
            (false, false) => {}
        }
        if Self::ALL.iter().all(|hook| hook.get_state(hooks_directory).chained.is_none()) {
            unlink_sibling_files(hooks_directory)?;
        }
        Ok(())
    }
}

fn link_sibling_files(hooks_directory: &Path) -> Result<()> {
    let relative_directory = Path::new("..").join(hooks_directory.canonicalize()?.file_name().unwrap_or_default());
    for entry in fs::read_dir(hooks_directory)? {
        let name = entry?.file_name();
        let link = hooks_directory.join(CHAINED_HOOKS_DIRECTORY).join(&name);
        if !is_present(&link) && Hook::ALL.iter().all(|hook| name != *hook.to_string()) {
            std::os::unix::fs::symlink(relative_directory.join(&name), link)?;
        }
    }
    Ok(())
}

fn unlink_sibling_files(hooks_directory: &Path) -> Result<()> {
    let Some(entries) = system::ignore_not_found(fs::read_dir(hooks_directory.join(CHAINED_HOOKS_DIRECTORY)))? else {
        return Ok(());
    };
    for entry in entries {
        let path = entry?.path();
        if path.is_symlink() {
            fs::remove_file(path)?;
        }
    }
    // This fails, harmlessly, if the directory still contains a user's files.
    let _ = fs::remove_dir(hooks_directory.join(CHAINED_HOOKS_DIRECTORY));
    Ok(())
}

fn build_hook_conflict_error(path: &Path, chained: &Path) -> anyhow::Error {
    let (path, chained) = (path.display(), chained.display());
    let failure = Code::AlreadyExists
        .with_message(format!("{path} has replaced git-confer's hook, and {chained} is the previous hook"));
    failure.with_hint("merge the two or remove one, then run this again").into()
}

/// A hook manager such as husky overwrites the shim with its unchanged hook at every install.
fn have_same_content(path: &Path, chained: &Path) -> bool {
    fs::read(path).is_ok_and(|content| fs::read(chained).is_ok_and(|other| other == content))
}

fn is_present(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn is_shim(path: &Path) -> bool {
    fs::read_to_string(path).is_ok_and(|text| text.lines().nth(1).is_some_and(|line| line.starts_with(SHIM_MARKER)))
}

/// Whether git would run only git-confer's shims from `hooks_directory`.
pub(super) fn has_only_shims(hooks_directory: &Path) -> Result<bool> {
    if hooks_directory.join(CHAINED_HOOKS_DIRECTORY).exists() {
        return Ok(false);
    }
    for entry in system::ignore_not_found(fs::read_dir(hooks_directory))?.into_iter().flatten() {
        let path = entry?.path();
        if path.extension().is_none_or(|extension| extension != "sample") && !is_shim(&path) {
            return Ok(false);
        }
    }
    Ok(true)
}
