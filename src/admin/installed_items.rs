//! Lists what git-confer has installed in clones and hubs, so that it can be uninstalled.

use std::path::PathBuf;

use super::hook_repository::{HookRepository, find_hook_repository};
use super::seats::{list_known_hubs, list_worktrees};
use crate::context::Context;
use crate::error::Result;
use crate::git::{Address, Worktree};

/// An item that `join` or `hooks install` installed in a clone of a hub, or in a bare hub.
pub(crate) enum InstalledItem<'a> {
    /// git-confer's git hooks.
    Hooks(HookRepository<'a>),
    /// The settings that sign commits as a role.
    Signing(Worktree),
}

/// Searches the current directory, the worktrees of [`list_worktrees`], and the known hubs on this machine.
pub(crate) fn list_installed_items<'a>(context: &'a Context) -> Result<Vec<InstalledItem<'a>>> {
    let (worktrees, mut items) = (list_worktrees(context)?, Vec::<InstalledItem>::new());
    let hub_paths = list_known_hubs(context)?
        .into_iter()
        .filter_map(|hub| if let Address::Path(path) = hub { Some(path) } else { None });
    for directory in
        worktrees.iter().map(|worktree| worktree.root.clone()).chain(hub_paths).chain([context.place.cwd.clone()])
    {
        let hooks = find_hook_repository(context, Some(&directory))
            .ok()
            .filter(|repository| repository.list_hook_states().iter().any(|hook| hook.installed));
        let is_new = |hooks: &InstalledItem| items.iter().all(|item| item.get_path() != hooks.get_path());
        items.extend(hooks.map(InstalledItem::Hooks).filter(is_new));
    }
    Ok(items
        .into_iter()
        .chain(worktrees.into_iter().filter(Worktree::is_signing_enabled).map(InstalledItem::Signing))
        .collect())
}

impl InstalledItem<'_> {
    /// Returns the hooks directory, or the worktree's root.
    pub(crate) fn get_path(&self) -> PathBuf {
        match self {
            Self::Hooks(repository) => repository.hooks_directory.clone(),
            Self::Signing(clone) => clone.root.clone(),
        }
    }

    /// Restores the previous hooks or settings.
    pub(crate) fn remove(&self, context: &Context) -> Result<()> {
        match self {
            Self::Hooks(repository) => repository.uninstall(false),
            Self::Signing(clone) => clone.disable_signing(&context.deadline),
        }
    }
}
