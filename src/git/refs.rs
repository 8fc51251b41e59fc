//! Reads refs, and updates them in a repository that git may be writing concurrently.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::Repo;
use super::command::GitCommand;
use crate::error::Result;
use crate::format::{Name, Oid};
use crate::git::object::objects::SHA1;
use crate::system::{self, Deadline, FileLock};

pub const MAIN_REF: &str = "refs/heads/main";
pub(crate) const PRESENCE_REF_PREFIX: &str = "refs/presence/";

/// gix cannot read a reftable, so git does.
const REFTABLE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);

impl Repo {
    fn open_ref_store(&self) -> gix::refs::file::Store {
        gix::refs::file::Store::at(self.as_path().into(), SHA1)
    }

    pub(crate) fn read_ref(&self, name: &str) -> Result<Option<Oid>> {
        let format_error = || format!("cannot read {name} in {}", self.as_path().display());
        if self.has_reftable() {
            let git = GitCommand::for_git_directory(self.as_path()).args([
                "for-each-ref",
                "--format=%(objectname) %(refname)",
                name,
            ]);
            let listing = git.run_for_stdout(&Deadline::from_timeout(REFTABLE_TIMEOUT)).with_context(format_error)?;
            return Ok(listing.lines().find_map(|line| line.strip_suffix(name)?.parse().ok()));
        }
        // Read the loose ref first, as git does, so that a ref that is being packed is never missed.
        let loose = self.open_ref_store().try_find_loose(name).with_context(format_error)?;
        let reference = match loose.filter(|reference| reference.name.as_bstr() == name) {
            Some(loose) => Some(loose.into()),
            None => self.open_ref_store().try_find(name).with_context(format_error)?,
        };
        let reference = reference.filter(|reference| reference.name.as_bstr() == name);
        Ok(reference.and_then(|reference| reference.target.try_id().map(Oid::from)))
    }

    /// Lists the refs directly under `prefix` whose names are valid role names.
    pub(crate) fn list_role_refs(&self, prefix: &str) -> Result<Vec<(Name, Oid)>> {
        let store = self.open_ref_store();
        let refs = store.iter()?;
        let parse_role_ref = |reference: gix::refs::Reference| {
            let name = reference.name.as_bstr().strip_prefix(prefix.as_bytes())?;
            Some((Name::parse_canonical(str::from_utf8(name).ok()?)?, reference.target.try_id()?.into()))
        };
        Ok(refs.prefixed(prefix.try_into()?)?.flatten().filter_map(parse_role_ref).collect())
    }

    /// Takes no lock, so it requires a repository with no other writer.
    pub fn set_ref(&self, name: &str, id: Oid) -> Result<()> {
        // Git would read a temporary file under `refs/` as a ref.
        system::replace_file_via(self.as_path(), &self.as_path().join(name), format!("{id}\n").as_bytes(), 0o600)
    }
}

/// The lock for updating refs in a local hub. Every git-confer process acquires it, so only git itself can race.
///
/// A ref's lock file is created as a hard link to a record file. That acquires the lock and records its ownership
/// atomically, so the next holder can remove a killed git-confer process's lock files, and no others.
pub(crate) struct HubWriteLock {
    pub repo: Repo,
    records_directory: PathBuf,
    _lock: FileLock,
}

pub(crate) enum RefUpdateOutcome {
    Updated,
    Stale,
    Locked(PathBuf),
}

impl HubWriteLock {
    pub(crate) fn acquire(repo: &Repo, deadline: &Deadline) -> Result<Self> {
        let records = repo.get_confer_directory().join("ref-locks");
        fs::create_dir_all(&records).with_context(|| format!("cannot write in {}", repo.as_path().display()))?;
        let lock = FileLock::acquire(&repo.get_confer_directory().join("turn"), deadline)?;
        let write_lock = Self { repo: repo.clone(), records_directory: records, _lock: lock };
        for record in fs::read_dir(&write_lock.records_directory)? {
            write_lock.release_ref_lock(&record?.file_name().to_string_lossy().replace('+', "/"))?;
        }
        Ok(write_lock)
    }

    fn get_lock_paths(&self, name: &str) -> (PathBuf, PathBuf) {
        (self.records_directory.join(name.replace('/', "+")), self.repo.as_path().join(format!("{name}.lock")))
    }

    fn release_ref_lock(&self, name: &str) -> Result<()> {
        let (record, lock) = self.get_lock_paths(name);
        let get_inode =
            |path: &Path| system::ignore_not_found(fs::metadata(path)).map(|file| file.map(|file| file.ino()));
        if get_inode(&lock)?
            .is_some_and(|lock_inode| get_inode(&record).is_ok_and(|record_inode| record_inode == Some(lock_inode)))
        {
            fs::remove_file(lock)?;
        }
        system::ignore_not_found(fs::remove_file(record))?;
        Ok(())
    }

    /// Sets the ref `name` to `new_id` if `predicate` accepts its current value.
    pub(crate) fn update_ref(
        &self,
        name: &str,
        predicate: impl Fn(Option<Oid>) -> bool,
        new_id: Oid,
    ) -> Result<RefUpdateOutcome> {
        let (record, lock) = self.get_lock_paths(name);
        let attempt = || {
            let mut file = fs::File::create_new(&record)?;
            file.write_all(format!("{new_id}\n").as_bytes())?;
            file.sync_all()?;
            system::trigger_fail_point("ref-recorded");
            fs::create_dir_all(system::get_parent(&lock))?;
            match fs::hard_link(&record, &lock) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    return Ok(RefUpdateOutcome::Locked(lock.clone()));
                }
                link_result => link_result?,
            }
            system::trigger_fail_point("ref-locked");
            if !predicate(self.repo.read_ref(name)?) {
                return Ok(RefUpdateOutcome::Stale);
            }
            fs::rename(&lock, self.repo.as_path().join(name))?;
            system::trigger_fail_point("ref-moved");
            system::sync_path(system::get_parent(&lock)).map(|()| RefUpdateOutcome::Updated)
        };
        let outcome = attempt().with_context(|| format!("cannot update {name} in {}", self.repo.as_path().display()));
        self.release_ref_lock(name)?;
        outcome
    }
}
