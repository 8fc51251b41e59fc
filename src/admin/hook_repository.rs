//! Installs and removes the git hooks of a bare hub, or of a clone of a hub.

use std::fs;
use std::path::{Path, PathBuf};

use super::gate::{GATE_MARKER, initialize_gate};
use crate::context::Context;
use crate::error::{Code, Result};
use crate::git::hooks::{Hook, HookState};
use crate::git::{Repo, Worktree};
use crate::system;

/// A clone of a hub, or a bare hub.
pub(crate) struct HookRepository<'a> {
    context: &'a Context,
    pub(crate) hooks_directory: PathBuf,
    repository: Worktree,
    /// `None` in a clone.
    bare_hub: Option<Repo>,
}

/// Returns the repository that contains `hub_path`, which defaults to the current directory.
pub(crate) fn find_hook_repository<'a>(context: &'a Context, hub_path: Option<&Path>) -> Result<HookRepository<'a>> {
    let start_directory = context.place.cwd.join(hub_path.unwrap_or(Path::new("")));
    let bare_hub = start_directory.ancestors().map(Repo::new).find(Repo::is_bare);
    let repository = match (&bare_hub, Worktree::discover(&start_directory)) {
        (Some(bare_hub), _) => Worktree::from_git_directory(bare_hub.as_path(), bare_hub.as_path().into()),
        (None, Some(clone)) if clone.find_hub_remote().is_some() => clone,
        _ => {
            let failure = Code::NotAHub
                .with_message(format!("{} is neither a clone of a hub nor a bare hub", start_directory.display()));
            return Err(failure.with_hint("run this in one, or give --hub <path>").into());
        }
    };
    Ok(HookRepository {
        context,
        hooks_directory: repository.get_hooks_directory(&context.deadline)?,
        repository,
        bare_hub,
    })
}

impl HookRepository<'_> {
    fn list_hooks(&self) -> &'static [Hook] {
        match self.bare_hub {
            Some(_) => &[Hook::ReferenceTransaction, Hook::PreReceive],
            None => &[Hook::PostMerge, Hook::ReferenceTransaction],
        }
    }

    fn get_gate_marker_path(&self) -> Option<PathBuf> {
        self.bare_hub.as_ref().map(|hub| hub.get_confer_directory().join(GATE_MARKER))
    }

    /// Returns the state of each hook that applies to this kind of repository.
    pub(crate) fn list_hook_states(&self) -> Vec<HookState> {
        let is_gated = self.get_gate_marker_path().is_some_and(|marker| marker.exists());
        let states = self.list_hooks().iter().map(|hook| hook.get_state(&self.hooks_directory));
        states
            .map(|state| HookState {
                installed: state.installed && (is_gated || state.hook != Hook::PreReceive),
                ..state
            })
            .collect()
    }

    /// With `gate_program`, also installs the hub's pre-receive hook, which falls back to that program's directory if
    /// the PATH of an SSH login lacks git-confer.
    pub(crate) fn install(&self, gate_program: Option<&Path>) -> Result<()> {
        if let Some(program) = gate_program {
            let (Some(hub), Some(marker)) = (&self.bare_hub, self.get_gate_marker_path()) else {
                let failure =
                    Code::NotAHub.with_message("the gate must be installed in the bare hub, and this is a clone");
                return Err(failure.with_hint("run this in the hub, on the machine that hosts it").into());
            };
            initialize_gate(self.context, hub)?;
            system::replace_file(
                &marker,
                &[system::get_parent(program).as_os_str().as_encoded_bytes(), b"\n"].concat(),
                0o666,
            )?;
        }
        let mut selected_hooks =
            self.list_hooks().iter().filter(|&&hook| gate_program.is_some() || hook != Hook::PreReceive);
        selected_hooks.try_for_each(|hook| hook.install(&self.hooks_directory))?;
        let list_installed_paths =
            |state: HookState| [Some(state.path), state.chained.map(|chained| system::get_parent(&chained.0).into())];
        match self.bare_hub {
            Some(_) => Ok(()),
            None => self.repository.exclude_paths(
                &self.list_hook_states().into_iter().flat_map(list_installed_paths).flatten().collect::<Vec<_>>(),
            ),
        }
    }

    /// Restores any hook that the shim replaced.
    pub(crate) fn uninstall(&self, is_gate_only: bool) -> Result<()> {
        // In a hub that has moved, the pre-receive hook is what rejects pushes.
        let is_closed = self.bare_hub.as_ref().is_some_and(|hub| hub.check_not_moved().is_err());
        let mut selected_hooks =
            self.list_hooks().iter().filter(|&&hook| if hook == Hook::PreReceive { !is_closed } else { !is_gate_only });
        selected_hooks.try_for_each(|hook| hook.uninstall(&self.hooks_directory))?;
        self.get_gate_marker_path()
            .map_or(Ok(()), |marker| Ok(system::ignore_not_found(fs::remove_file(marker)).map(drop)?))
    }
}
