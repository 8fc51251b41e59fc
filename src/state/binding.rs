//! Bindings from worktrees and directories to seats.
//!
//! A worktree and a project are identified by random ids stored in their git directories, so both survive
//! a move, and a new worktree at an old path inherits no binding.

use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::project::PROJECT_ID_FILE;
use super::{Home, build_corruption_error};
use crate::error::Result;
use crate::format::path::SerializablePath;
use crate::format::{Name, quote_shell_word};
use crate::git::{Address, Repo, Worktree};
use crate::system::{self, Deadline, FileLock};

const WORKTREE_ID_FILE: &str = "worktree";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SeatName {
    pub hub: Address,
    pub role: Name,
}

/// Formats the flags that select the seat.
impl std::fmt::Display for SeatName {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "--role {} --hub {}", self.role, quote_shell_word(&self.hub))
    }
}

#[derive(Serialize, Deserialize)]
struct Binding {
    /// The worktree, or the plain directory.
    #[serde(rename = "dir", with = "crate::format::path")]
    directory: PathBuf,
    /// The git directory in which the worktree's id was last found.
    git_dir: Option<SerializablePath>,
    seats: Vec<SeatName>,
}

/// A worktree or a directory, and its seats.
pub(crate) struct BoundDirectory {
    pub directory: PathBuf,
    pub exists: bool,
    pub is_current: bool,
    /// `None` for a plain directory, and for one that no longer exists.
    pub worktree: Option<Worktree>,
    pub project: Option<Name>,
    pub seats: Vec<SeatName>,
    binding_file: PathBuf,
}

/// The working directory of a command, and the worktree that contains it.
#[derive(Clone)]
pub struct Place {
    pub(super) home: Home,
    pub cwd: PathBuf,
    pub worktree: Option<Worktree>,
}

impl Place {
    pub fn new(home: Home, cwd: PathBuf, worktree: Option<Worktree>) -> Self {
        Self { home, cwd, worktree }
    }

    /// Returns the worktree's root, or `cwd` outside a repository.
    pub(crate) fn get_root_directory(&self) -> &Path {
        self.worktree.as_ref().map_or(&self.cwd, |worktree| &worktree.root)
    }

    pub(super) fn get_record_path(&self, subdirectory: &str, id: &str) -> PathBuf {
        self.home.get_state_path(subdirectory).join(format!("{id}.json"))
    }

    fn get_directory_binding_path(&self, directory: &Path) -> PathBuf {
        self.get_record_path("bindings", &hex::encode(&Sha256::digest(directory.as_os_str().as_encoded_bytes())[..16]))
    }

    fn find_binding(&self) -> Result<Option<(PathBuf, Binding)>> {
        let load = |file: PathBuf| anyhow::Ok(Home::load_state_file::<Binding>(&file)?.map(|binding| (file, binding)));
        let find_by_path = |boundary: &Path| {
            let mut directories = self.cwd.ancestors().take_while(|directory| directory.starts_with(boundary));
            directories.find_map(|directory| load(self.get_directory_binding_path(directory)).transpose()).transpose()
        };
        match (self.find_in_worktree_or_superproject(|worktree| self.find_worktree_binding(worktree))?, &self.worktree)
        {
            (None, None) => find_by_path(Path::new("")),
            // Format 1 state may bind a Jujutsu workspace as a plain directory.
            (None, Some(worktree)) if worktree.is_jujutsu_workspace() => find_by_path(&worktree.root),
            (binding, _) => Ok(binding),
        }
    }

    /// Calls `find` on the worktree and then on each superproject, until it returns `Some`.
    pub(super) fn find_in_worktree_or_superproject<T>(
        &self,
        find: impl Fn(&Worktree) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut candidate = self.worktree.clone();
        while let Some(worktree) = candidate {
            if let found @ Some(_) = find(&worktree)? {
                return Ok(found);
            }
            candidate = worktree.find_superproject();
        }
        Ok(None)
    }

    fn find_worktree_binding(&self, worktree: &Worktree) -> Result<Option<(PathBuf, Binding)>> {
        let ids = read_worktree_ids(&worktree.private_repo)?;
        ids.iter().rev().find_map(|id| self.load_binding(worktree, id).transpose()).transpose()
    }

    /// Updates the binding if `worktree` has moved. Returns `None` if the original still exists: `worktree` is then a
    /// copy, which must not share its seats.
    fn load_binding(&self, worktree: &Worktree, id: &Name) -> Result<Option<(PathBuf, Binding)>> {
        let file = self.get_record_path("bindings", id.as_str());
        let Some(mut binding) = Home::load_state_file::<Binding>(&file)? else { return Ok(None) };
        let git_dir = Some(SerializablePath(worktree.private_repo.as_path().canonicalize()?));
        // Git may start the remote helper in any directory.
        let is_worktree_root =
            || Worktree::open(&worktree.root).is_some_and(|candidate| has_worktree_id(&candidate.private_repo, &file));
        if binding.git_dir != git_dir || (binding.directory != worktree.root && is_worktree_root()) {
            if binding
                .find_current_path(&file)
                .is_some_and(|location| binding.git_dir != git_dir || location != worktree.root)
            {
                return Ok(None);
            }
            (binding.git_dir, binding.directory) = (git_dir, worktree.root.clone());
            Home::save_state_file(&file, &binding)?;
        }
        Ok(Some((file, binding)))
    }

    pub(crate) fn list_bound_seats(&self) -> Result<Vec<SeatName>> {
        Ok(self.find_binding()?.map(|(_, binding)| binding.seats).unwrap_or_default())
    }

    pub(super) fn load_records<T: DeserializeOwned>(&self, subdirectory: &str) -> Result<Vec<(PathBuf, T)>> {
        let files = self
            .home
            .list_entries(subdirectory, |path| path.extension().is_some_and(|extension| extension == "json"))?;
        files
            .into_iter()
            .filter_map(|file| Home::load_state_file(&file).transpose().map(|record| Ok((file, record?))))
            .collect()
    }

    /// Returns all of this user's bound worktrees and directories.
    pub(crate) fn list_bindings(&self) -> Result<Vec<BoundDirectory>> {
        // When a project is renamed, all its worktrees' git directories move.
        for worktree in self.worktree.iter().flat_map(Worktree::list_repository_worktrees) {
            self.find_worktree_binding(&worktree)?;
        }
        let current_file = self.find_binding()?.map(|(file, _)| file);
        let describe = |(file, binding): (PathBuf, Binding)| {
            let location = binding.find_current_path(&file);
            let (exists, dir) = (location.is_some(), location.unwrap_or(binding.directory));
            let open_worktree = |git_dir: SerializablePath| {
                Worktree::open(&dir).unwrap_or_else(|| Worktree::from_git_directory(&dir, git_dir.0))
            };
            let worktree = binding.git_dir.filter(|_| exists).map(open_worktree);
            let project = worktree
                .as_ref()
                .map(|worktree| read_id(&worktree.common_repo, PROJECT_ID_FILE))
                .transpose()?
                .flatten();
            Ok(BoundDirectory {
                is_current: Some(&file) == current_file.as_ref(),
                directory: dir,
                exists,
                worktree,
                project,
                seats: binding.seats,
                binding_file: file,
            })
        };
        self.load_records("bindings")?.into_iter().map(describe).collect()
    }

    pub(crate) fn remove_binding(&self, bound: &BoundDirectory, _lock: &FileLock) -> Result<()> {
        Ok(system::ignore_not_found(fs::remove_file(&bound.binding_file)).map(drop)?)
    }

    /// Replaces `from` with `to` in every project and binding. The current binding is updated last, so that an
    /// interrupted move can be retried from the same directory.
    pub(crate) fn replace_hub_address(&self, from: &Address, to: &Address, _lock: &FileLock) -> Result<()> {
        self.replace_project_hub_address(from, to)?;
        let (current_file, mut bindings) =
            (self.find_binding()?.map(|(file, _)| file), self.load_records::<Binding>("bindings")?);
        bindings.sort_by_key(|(file, _)| Some(file) == current_file.as_ref());
        for (file, mut binding) in bindings {
            for seat in binding.seats.clone().iter().filter(|seat| seat.hub == *from) {
                replace_item(&mut binding.seats, seat, &SeatName { hub: to.clone(), ..seat.clone() });
                Home::save_state_file(&file, &binding)?;
            }
        }
        Ok(())
    }

    /// Returns the other existing worktrees and directories that are bound to `seat`.
    pub(crate) fn list_other_bound_directories(&self, seat: &SeatName) -> Result<Vec<PathBuf>> {
        let others = self
            .list_bindings()?
            .into_iter()
            .filter(|bound| bound.exists && !bound.is_current && bound.seats.contains(seat));
        Ok(others.map(|bound| bound.directory).collect())
    }

    /// Hold the lock across the whole read-modify-write of the bindings.
    pub(crate) fn lock_bindings(&self, deadline: &Deadline) -> Result<FileLock> {
        self.home.create_directories()?;
        FileLock::acquire(&self.home.get_state_path("lock"), deadline)
    }

    pub(crate) fn bind_seat(&self, seat: &SeatName, _lock: &FileLock) -> Result<()> {
        let (file, mut binding) = match (self.find_direct_binding()?, &self.worktree) {
            (Some(existing), _) => existing,
            (None, None) => (
                self.get_directory_binding_path(&self.cwd),
                Binding { directory: self.cwd.clone(), git_dir: None, seats: Vec::new() },
            ),
            (None, Some(worktree)) => {
                // Another home may have bound this worktree by an existing id, so none is ever replaced.
                let ids = read_worktree_ids(&worktree.private_repo)?;
                let unused_id = ids.iter().find(|id| !self.get_record_path("bindings", id.as_str()).exists()).cloned();
                let id = unused_id
                    .map_or_else(|| write_id(&worktree.private_repo, &get_id_file_name(ids.len()), "worktree"), Ok)?;
                let git_dir = Some(SerializablePath(worktree.private_repo.as_path().canonicalize()?));
                (
                    self.get_record_path("bindings", id.as_str()),
                    Binding { directory: worktree.root.clone(), git_dir, seats: Vec::new() },
                )
            }
        };
        binding.seats.retain(|bound_seat| bound_seat != seat);
        binding.seats.push(seat.clone());
        Home::save_state_file(&file, binding)
    }

    /// Excludes a binding inherited from a parent: a plain subdirectory or a submodule can have its own.
    fn find_direct_binding(&self) -> Result<Option<(PathBuf, Binding)>> {
        let is_own = |binding: &Binding| {
            binding.directory == self.get_root_directory()
                || self.worktree.as_ref().is_some_and(|worktree| {
                    binding.git_dir.as_ref().map(|git_dir| git_dir.0.clone())
                        == worktree.private_repo.as_path().canonicalize().ok()
                })
        };
        Ok(self.find_binding()?.filter(|(_, binding)| is_own(binding)))
    }

    /// Returns the seats of the binding that `bind` would add to, which excludes inherited seats.
    pub(crate) fn list_directly_bound_seats(&self) -> Result<Vec<SeatName>> {
        Ok(self.find_direct_binding()?.map(|(_, binding)| binding.seats).unwrap_or_default())
    }

    pub(crate) fn unbind_seat(&self, seat: &SeatName, _lock: &FileLock) -> Result<()> {
        let Some((file, mut binding)) = self.find_binding()? else { return Ok(()) };
        binding.seats.retain(|bound_seat| bound_seat != seat);
        Home::save_state_file(&file, binding)
    }
}

impl Binding {
    /// Returns the current path of the bound directory, or `None` if it no longer exists.
    fn find_current_path(&self, file: &Path) -> Option<PathBuf> {
        let Some(SerializablePath(git_dir)) = &self.git_dir else {
            return self.directory.exists().then(|| self.directory.clone());
        };
        let is_at_recorded_path =
            Worktree::open(&self.directory).is_some_and(|candidate| has_worktree_id(&candidate.private_repo, file));
        let find_moved_root = || Worktree::open_linked(git_dir.clone()).map(|worktree| worktree.root);
        has_worktree_id(&Repo::new(git_dir), file)
            .then(|| is_at_recorded_path.then(|| self.directory.clone()).or_else(find_moved_root))
            .flatten()
    }
}

/// Whether `git_dir` is that of the worktree whose binding is in `file`.
fn has_worktree_id(git_dir: &Repo, file: &Path) -> bool {
    read_worktree_ids(git_dir).is_ok_and(|ids| ids.iter().any(|id| file.file_stem() == Some(id.as_str().as_ref())))
}

fn get_id_file_name(index: usize) -> String {
    if index == 0 { WORKTREE_ID_FILE.into() } else { format!("{WORKTREE_ID_FILE}-{index}") }
}

/// Returns the ids, oldest first. A copy of a worktree has the original's ids, and gains one when it is bound.
fn read_worktree_ids(git_dir: &Repo) -> Result<Vec<Name>> {
    (0..).map_while(|index| read_id(git_dir, &get_id_file_name(index)).transpose()).collect()
}

/// Returns whether `items` contained `from`.
pub(super) fn replace_item<T: PartialEq + Clone>(items: &mut Vec<T>, from: &T, to: &T) -> bool {
    let was_present = items.contains(from);
    if was_present {
        items.retain(|item| item != from && item != to);
        items.push(to.clone());
    }
    was_present
}

pub(super) fn read_id(repo: &Repo, file_name: &str) -> Result<Option<Name>> {
    let path = repo.get_confer_directory().join(file_name);
    let text =
        system::ignore_not_found(fs::read_to_string(&path)).map_err(|error| build_corruption_error(&path, error))?;
    text.map(|text| text.parse().map_err(|error| build_corruption_error(&path, error))).transpose()
}

pub(super) fn write_id(repo: &Repo, file_name: &str, prefix: &str) -> Result<Name> {
    let prefix: String = prefix.chars().take(32).collect();
    let id: Name = format!("{prefix}-{:012x}", getrandom::u64()? >> 16).parse()?;
    fs::create_dir_all(repo.get_confer_directory())?;
    system::replace_file(&repo.get_confer_directory().join(file_name), format!("{id}\n").as_bytes(), 0o666)?;
    Ok(id)
}
