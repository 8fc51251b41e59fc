use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{FORMAT_VERSION, build_corruption_error, check_format_version};
use crate::error::{Code, Result};
use crate::format::{self, Name};
use crate::git::Address;
use crate::system;
use crate::trust::SigningKey;

/// The directory that holds this user's keys and state.
#[derive(Debug, Clone)]
pub struct Home(PathBuf);

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl Home {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn get_path(&self) -> &Path {
        &self.0
    }

    pub(super) fn get_state_path(&self, name: &str) -> PathBuf {
        self.0.join("git-confer").join(name)
    }

    /// Creates the directories with mode 0700. Call it before any write.
    pub(crate) fn create_directories(&self) -> Result<()> {
        let create_private = |directory: PathBuf| {
            DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
            fs::set_permissions(directory, fs::Permissions::from_mode(0o700))
        };
        let state_directories = ["hubs", "bindings", "projects"].map(|name| self.get_state_path(name));
        let mut directories = [self.0.join("keys"), self.0.join("git-confer")].into_iter().chain(state_directories);
        directories.try_for_each(create_private).with_context(|| format!("cannot create {}", self.0.display()))
    }

    /// Returns the paths that no other user should have access to.
    pub(crate) fn list_private_paths(&self) -> Result<Vec<PathBuf>> {
        let keys = self.list_key_files()?;
        Ok([self.0.clone(), self.0.join("keys"), self.0.join("git-confer")].into_iter().chain(keys).collect())
    }

    pub(crate) fn list_key_files(&self) -> Result<Vec<PathBuf>> {
        let keys = self.list_entries("../keys", |path| path.extension().is_none())?;
        Ok(keys.iter().filter_map(|key| Some(self.0.join("keys").join(key.file_name()?))).collect())
    }

    pub(crate) fn get_bindings_directory(&self) -> PathBuf {
        self.get_state_path("bindings")
    }

    pub(crate) fn get_hub_directory(&self, address: &Address) -> PathBuf {
        self.get_state_path("hubs").join(address.get_directory_name())
    }

    pub(crate) fn list_hub_directories(&self) -> Result<Vec<PathBuf>> {
        self.list_entries("hubs", |path| path.is_dir() && !path.is_symlink())
    }

    /// Renames a hub's directory for its new address, `to`. A symlink remains at the old path, for processes that have
    /// it open, and so that a later use of `from` can detect the move.
    pub(crate) fn rename_hub_directory(&self, from: &Address, to: &Address) -> Result<()> {
        let (old_path, new_path) = (self.get_hub_directory(from), self.get_hub_directory(to));
        match system::ignore_not_found(old_path.symlink_metadata())? {
            None => std::os::unix::fs::symlink(to.get_directory_name(), &old_path)?,
            Some(metadata) if metadata.is_symlink() => {}
            Some(_) => {
                self.remove_hub_symlink(to)?;
                if new_path.exists() {
                    fs::rename(&new_path, new_path.with_file_name(format!(".replaced-{:x}", getrandom::u64()?)))?;
                }
                system::rename_with_symlink(&old_path, &new_path)?;
            }
        }
        system::sync_path(system::get_parent(&new_path))
    }

    /// Removes the symlink that a move left at `address`, so that another hub can use the address.
    pub(crate) fn remove_hub_symlink(&self, address: &Address) -> Result<()> {
        Ok(Some(self.get_hub_directory(address)).filter(|path| path.is_symlink()).map_or(Ok(()), fs::remove_file)?)
    }

    pub(super) fn list_entries(&self, subdirectory: &str, predicate: fn(&Path) -> bool) -> Result<Vec<PathBuf>> {
        let entries =
            system::ignore_not_found(fs::read_dir(self.get_state_path(subdirectory)))?.into_iter().flatten().flatten();
        let visible_entries = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let mut paths: Vec<_> = visible_entries.map(|entry| entry.path()).filter(|path| predicate(path)).collect();
        paths.sort();
        Ok(paths)
    }

    pub(crate) fn get_key_path(&self, role: &Name) -> PathBuf {
        self.0.join("keys").join(role.as_str())
    }

    /// Returns the current path of the key recorded at `path`: the home may have been restored to another directory.
    pub(crate) fn locate_key(&self, role: &Name, path: PathBuf) -> PathBuf {
        let is_default_location = path.ends_with(Path::new("keys").join(role.as_str()));
        Some(self.get_key_path(role))
            .filter(|current_path| is_default_location && !path.exists() && current_path.exists())
            .unwrap_or(path)
    }

    /// Generates a key for `role` if it has none. An existing key is never replaced.
    pub(crate) fn ensure_key(&self, role: &Name) -> Result<()> {
        let path = self.get_key_path(role);
        if path.exists() {
            return Ok(());
        }
        self.create_directories()?;
        let (mut seed, comment) = ([0; 32], format!("{role}@confer"));
        getrandom::fill(&mut seed)?;
        system::create_file_if_absent(&path, SigningKey::from_seed(&seed).to_openssh(&comment)?.as_bytes(), 0o600)?;
        let public_key_line = format!("{} {comment}\n", read_key(&path)?.to_public_key());
        system::replace_file(&path.with_extension("pub"), public_key_line.as_bytes(), 0o644)
    }

    pub(super) fn load_state_file<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
        let Some(bytes) =
            system::ignore_not_found(fs::read(path)).map_err(|error| build_corruption_error(path, error))?
        else {
            return Ok(None);
        };
        let file: Versioned<serde_json::Value> =
            serde_json::from_slice(&bytes).map_err(|error| build_corruption_error(path, error))?;
        check_format_version(path, file.format, FORMAT_VERSION)?;
        serde_json::from_value(file.content).map_err(|error| build_corruption_error(path, error))
    }

    pub(super) fn save_state_file(path: &Path, content: impl Serialize) -> Result<()> {
        system::replace_file(path, &serde_json::to_vec_pretty(&Versioned { format: FORMAT_VERSION, content })?, 0o600)
    }
}

pub(crate) fn read_key(path: &Path) -> Result<SigningKey> {
    let parse_key = || anyhow::Ok(SigningKey::from_openssh(&format::decode_text(&system::read_file_limited(path)?)?)?);
    parse_key().map_err(|error| {
        let display_path = path.to_string_lossy();
        // The user passed the key's contents instead of its path; do not print them.
        let display_path = if display_path.contains("PRIVATE KEY") {
            "given, which must be a file's path".into()
        } else {
            display_path
        };
        let failure = Code::UnusableKey.with_message(format!("cannot use the key {display_path}: {error}"));
        failure
            .with_hint("give an ed25519 key with no passphrase: `ssh-keygen -t ed25519 -N '' -f <file>` makes one")
            .into()
    })
}
