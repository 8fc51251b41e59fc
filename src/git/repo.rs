//! A git directory on this machine: a mirror, a local hub, or a clone's `.git`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{MAIN_REF, ObjectDatabase, Pack, hooks};
use crate::error::{Code, Result};
use crate::system;

#[derive(Debug, Clone)]
pub struct Repo(PathBuf);

impl Repo {
    pub fn new(git_dir: impl Into<PathBuf>) -> Self {
        Self(git_dir.into())
    }

    pub fn as_path(&self) -> &Path {
        &self.0
    }

    /// Returns the directory for git-confer's files.
    pub(crate) fn get_confer_directory(&self) -> PathBuf {
        self.0.join("confer")
    }

    pub(crate) fn get_objects_directory(&self) -> PathBuf {
        self.0.join("objects")
    }

    pub(super) fn get_packs_directory(&self) -> PathBuf {
        self.0.join("objects/pack")
    }

    pub(super) fn has_reftable(&self) -> bool {
        self.0.join("reftable").is_dir()
    }

    /// Returns the directory that changes when a branch is updated.
    pub(crate) fn get_branches_directory(&self) -> PathBuf {
        self.0.join(if self.has_reftable() { "reftable" } else { "refs/heads" })
    }

    pub(crate) fn get_main_timestamp_file(&self) -> system::TimestampFile {
        system::TimestampFile(self.0.join(MAIN_REF))
    }

    pub fn open_objects(&self) -> Result<ObjectDatabase> {
        ObjectDatabase::open(&[&self.get_objects_directory()])
    }

    pub(crate) fn exists(&self) -> bool {
        self.0.join("HEAD").is_file() && self.get_objects_directory().is_dir()
    }

    pub(crate) fn is_bare(&self) -> bool {
        self.exists()
            && self.load_config().is_ok_and(|config| config.string("core.bare").is_some_and(|bare| bare == "true"))
    }

    /// Creates an empty bare repository with SHA-1 objects and file refs, regardless of the user's git defaults.
    pub fn init_bare(&self) -> Result<()> {
        for directory in ["objects/pack", "objects/info", "refs/heads", "refs/tags"] {
            fs::create_dir_all(self.0.join(directory))?;
        }
        let config = "[core]\n\trepositoryformatversion = 0\n\tbare = true\n\
            [receive]\n\tdenyNonFastForwards = true\n\tdenyDeletes = true\n";
        system::write_temporary_file(&self.0, config.as_bytes(), 0o666)?.persist(self.0.join("config"))?;
        self.set_head_to_main()?;
        ["objects", "refs"].iter().try_for_each(|directory| system::sync_path(&self.0.join(directory)))
    }

    pub(super) fn set_head_to_main(&self) -> Result<()> {
        system::replace_file(&self.0.join("HEAD"), format!("ref: {MAIN_REF}\n").as_bytes(), 0o666)
    }

    /// Loads the repository's local config only.
    pub(super) fn load_config(&self) -> Result<gix::config::File> {
        Ok(gix::config::File::from_path_no_includes(self.0.join("config"), gix::config::Source::Local)?)
    }

    /// Fails, with the reason, if the repository's format is unsupported for a hub.
    pub(super) fn check_format(&self) -> Result<()> {
        let config = self.load_config()?;
        let find_unexpected_value =
            |key, expected: &str| config.string(key).filter(|value| !value.eq_ignore_ascii_case(expected.as_bytes()));
        let reason = if let Some(format) = find_unexpected_value("extensions.objectFormat", "sha1") {
            format!("it has {format} objects, and a hub has sha1")
        } else if let Some(storage) = find_unexpected_value("extensions.refStorage", "files") {
            format!("it has {storage} refs, and a hub has file refs")
        } else if find_unexpected_value("core.bare", "true").is_some() {
            "it has a working tree, and a hub is bare".into()
        } else if self.0.join("shallow").exists() {
            "it is shallow, and a hub has its whole history".into()
        } else {
            return Ok(());
        };
        let failure = Code::UnsupportedHub.with_message(format!("{} cannot be a hub: {reason}", self.0.display()));
        Err(failure.with_hint("`git confer init <new path> --role <role>` makes one").into())
    }

    pub(super) fn is_owned_by_current_user(&self) -> Result<bool> {
        Ok(fs::metadata(&self.0)?.uid() == rustix::process::geteuid().as_raw())
    }

    /// Whether an in-process write is equivalent to `git receive-pack`: the repository belongs to this OS user, is not
    /// shared, and has no hooks except git-confer's shims.
    pub(super) fn supports_in_process_writes(&self) -> Result<bool> {
        let config = self.load_config()?;
        let has_section = |name| config.sections_by_name(name).is_some_and(|mut sections| sections.next().is_some());
        Ok(self.is_owned_by_current_user()?
            && !["hook", "include", "includeIf"].into_iter().any(has_section)
            && ["core.hooksPath", "core.sharedRepository"].iter().all(|key| config.string(key).is_none())
            && hooks::has_only_shims(&self.0.join("hooks"))?)
    }

    pub(super) fn list_pack_indexes(&self) -> std::io::Result<BTreeSet<PathBuf>> {
        let files = system::ignore_not_found(fs::read_dir(self.get_packs_directory()))?.into_iter().flatten().flatten();
        Ok(files.map(|file| file.path()).filter(|path| path.extension() == Some("idx".as_ref())).collect())
    }

    /// Whether it has no loose objects and no alternates.
    pub(super) fn is_fully_packed(&self) -> Result<bool> {
        let is_loose = |directory: &fs::DirEntry| {
            directory.file_name().len() == 2
                && fs::read_dir(directory.path()).is_ok_and(|mut files| files.next().is_some())
        };
        let has_loose = fs::read_dir(self.get_objects_directory())?.flatten().any(|directory| is_loose(&directory));
        Ok(!has_loose && !self.get_objects_directory().join("info/alternates").exists())
    }

    pub fn store_pack(&self, pack: &Pack) -> Result<()> {
        pack.write(&self.get_packs_directory(), None)
    }
}
