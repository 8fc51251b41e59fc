//! Transfers between a mirror and its hub: in process if a local hub supports that, otherwise through `git`.

pub(crate) mod exposure;
pub(crate) mod git_errors;
pub(crate) mod long_poll;
mod push;
pub(crate) mod retry_after;
pub(crate) mod settings;
pub(crate) mod ssh;

pub(crate) use push::SwapOutcome;

use std::cell::{Cell, OnceCell};
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use git_errors::{build_unreachable_failure, classify_failure};
use jiff::Timestamp;
use settings::TransportSettings;
use ssh::SharedConnection;

use crate::error::{Code, Failure, Result, find_disk_error_hint};
use crate::format::{Name, Oid};
use crate::git::command::{GitCommand, GitOutput};
use crate::git::object::transfer::copy_packs;
use crate::git::refs::HubWriteLock;
use crate::git::{Address, MAIN_REF, PRESENCE_REF_PREFIX, Repo, Worktree, copy_history};
use crate::system::{self, Deadline};

pub(crate) const FETCH_ARGUMENTS: [&str; 6] =
    ["fetch", "--progress", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap="];
/// The namespace in which a fetch stores the hub's unverified refs.
const FETCH_NAMESPACE: &str = "refs/confer/in";
/// The same for a long poll, which runs concurrently with other fetches.
const LONG_POLL_NAMESPACE: &str = "refs/confer/poll";

/// The outcome of a fetch that the hub was asked to delay until `main` changed.
#[derive(Debug, Clone, Copy)]
pub(crate) enum LongPollOutcome {
    /// The hub's tip, unverified, whose objects are in the mirror.
    Fetched(Option<Oid>),
    /// The hub never started the poll: it lacks git-confer, allows only git commands, or is unreachable.
    Unavailable,
    Disconnected,
}

/// The per-command parameters of a [`Transport`].
#[derive(Clone, Copy)]
pub(crate) struct TransportContext<'a> {
    pub deadline: &'a Deadline,
    pub on_progress: &'a dyn Fn(&str),
    /// The worktree whose git settings and credentials apply.
    pub worktree: Option<&'a Worktree>,
    pub now: Timestamp,
}

pub(crate) struct Transport<'a> {
    address: &'a Address,
    mirror: &'a Repo,
    deadline: &'a Deadline,
    on_progress: &'a dyn Fn(&str),
    worktree: Option<&'a Worktree>,
    now: Timestamp,
    settings: OnceCell<TransportSettings>,
    write_lock: Option<HubWriteLock>,
    bypass_rewrites: Cell<bool>,
}

impl<'a> Transport<'a> {
    pub(crate) fn new(address: &'a Address, mirror: &'a Repo, context: TransportContext<'a>) -> Self {
        let TransportContext { deadline, on_progress, worktree, now } = context;
        Self {
            address,
            mirror,
            deadline,
            on_progress,
            worktree,
            now,
            settings: OnceCell::new(),
            write_lock: None,
            bypass_rewrites: Cell::new(false),
        }
    }

    fn get_settings(&self) -> &TransportSettings {
        self.settings.get_or_init(|| {
            TransportSettings::load(self.worktree.filter(|_| matches!(self.address, Address::Url(_))), self.deadline)
        })
    }

    pub(crate) fn build_git_command(&self) -> GitCommand {
        self.get_settings().build_command(self.mirror)
    }

    /// Fails until the hub's `Retry-After` delay has elapsed.
    fn check_retry_delay(&self) -> Result<()> {
        let Some(delay) = self.mirror.get_retry_delay(self.now) else { return Ok(()) };
        let failure = Code::Unreachable.with_message(format!("{} is limiting its request rate", self.address));
        Err(failure.with_hint(format!("run `git confer sync` in {} seconds", delay.as_secs() + 1)).into())
    }

    /// Returns `None` for a URL. Fails if the path has no repository in a supported format.
    pub(crate) fn open_local_hub(address: &Address) -> Result<Option<Repo>> {
        let Address::Path(path) = address else { return Ok(None) };
        let dot_git = Repo::new(path.join(".git"));
        let hub = if dot_git.exists() { dot_git } else { Repo::new(path) };
        if !hub.exists() {
            let failure = Code::Unreachable.with_message(format!("there is no repository at {address}"));
            let hint = "check the address. `git confer init <address> --role <role>` makes a hub, \
                `git confer hub move <address>` follows one that is elsewhere now, \
                and `git confer recover --restore` restores a lost one";
            return Err(failure.with_hint(hint).into());
        }
        hub.check_format()?;
        Ok(Some(hub))
    }

    /// Fails if the hub is on this machine, and is missing or has moved.
    pub(crate) fn check_local_hub(address: &Address) -> Result<()> {
        Self::open_local_hub(address)?.map_or(Ok(()), |hub| hub.check_not_moved())
    }

    /// Whether `address` is a path that does not exist or is an empty directory.
    pub(crate) fn is_missing_or_empty(address: &Address) -> bool {
        let Address::Path(path) = address else { return false };
        system::ignore_not_found(fs::read_dir(path))
            .is_ok_and(|entries| entries.is_none_or(|mut entries| entries.next().is_none()))
    }

    /// Creates a bare repository if `address` is a missing path or an empty directory.
    pub(crate) fn ensure_repository(address: &Address) -> Result<()> {
        match address {
            Address::Path(path) if Self::is_missing_or_empty(address) && path.exists() => Repo::new(path).init_bare(),
            Address::Path(path) if Self::is_missing_or_empty(address) => {
                system::create_directory_atomically(path, |directory| Repo::new(directory).init_bare())
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn is_written_in_process(address: &Address) -> bool {
        Self::open_local_hub(address)
            .ok()
            .flatten()
            .is_some_and(|hub| hub.supports_in_process_writes().unwrap_or(false))
    }

    /// Acquires the write lock if the hub supports in-process writes. Without it, writes use `git push`.
    pub(crate) fn with_write_lock(mut self) -> Result<Self> {
        if let Some(hub) = Self::open_local_hub(self.address)?
            && hub.supports_in_process_writes()?
        {
            self.write_lock = Some(HubWriteLock::acquire(&hub, self.deadline)?);
            hub.check_not_moved()?;
        }
        Ok(self)
    }

    pub(crate) fn has_no_branches(&self) -> Result<bool> {
        let listing = self.run_remote_command(&["ls-remote", "--heads"], &[])?;
        if !listing.succeeded {
            return Err(classify_failure(self.address, &listing).into());
        }
        Ok(listing.stdout.is_empty())
    }

    /// Fetches the hub's `main` into the mirror, unverified, and returns its tip. The caller holds the `ReplicaLock`.
    pub(crate) fn fetch(&self) -> Result<Option<Oid>> {
        self.try_fetch().map_err(|error| match error.is::<Failure>() {
            true => error,
            false => {
                let failure = build_unreachable_failure(self.address, &format!("{error:#}"));
                Failure { next: find_disk_error_hint(&error).map(Into::into).or(failure.next.clone()), ..failure }
                    .into()
            }
        })
    }

    fn try_fetch(&self) -> Result<Option<Oid>> {
        if let Some(hub) = Self::open_local_hub(self.address)? {
            return hub.read_ref(MAIN_REF)?.map(|tip| self.copy_from_local_hub(&hub, tip).map(|()| tip)).transpose();
        }
        self.fetch_into(FETCH_NAMESPACE, None)
    }

    /// No other process may fetch into `namespace` concurrently.
    fn fetch_into(&self, namespace: &str, upload_pack: Option<&str>) -> Result<Option<Oid>> {
        remove_lock_files(&self.mirror.as_path().join(namespace))?;
        // A glob, so that a hub without `main` yields `None` instead of an error.
        let refspecs = [
            format!("+{MAIN_REF}*:{namespace}/heads/main*"),
            format!("+{PRESENCE_REF_PREFIX}*:{namespace}/presence/*"),
        ];
        // A hub has few refs, and protocol version 2 needs an extra round trip to list them.
        let output = self.run_remote_command(
            &[&["-c", "protocol.version=0"], &FETCH_ARGUMENTS[..], &["--prune"], upload_pack.as_slice()].concat(),
            &refspecs,
        )?;
        if !output.succeeded {
            return Err(classify_failure(self.address, &output).into());
        }
        self.mirror.spawn_repack_if_needed();
        self.mirror.read_ref(&format!("{namespace}/heads/main"))
    }

    /// Fetches once `main` differs from `known_tip`, calling `keepalive` every few seconds until then. The caller must
    /// be this machine's only poller of the hub.
    pub(crate) fn long_poll(&self, known_tip: Option<Oid>, keepalive: &dyn Fn()) -> Result<LongPollOutcome> {
        let known_tip = known_tip.context("the hub has never been fetched")?;
        let has_poll_started = Cell::new(false);
        let on_progress = |line: &str| {
            if line == long_poll::KEEPALIVE_LINE && has_poll_started.replace(true) {
                keepalive();
            }
        };
        let deadline = self.deadline.with_timeout(3 * long_poll::KEEPALIVE_INTERVAL);
        let upload_pack = format!("--upload-pack={}", long_poll::format_server_command(known_tip));
        let fetch_result = Transport::new(
            self.address,
            self.mirror,
            TransportContext { deadline: &deadline, on_progress: &on_progress, worktree: self.worktree, now: self.now },
        )
        .fetch_into(LONG_POLL_NAMESPACE, Some(&upload_pack));
        Ok(match (fetch_result, has_poll_started.get()) {
            (_, false) => LongPollOutcome::Unavailable,
            (Ok(tip), true) => LongPollOutcome::Fetched(tip),
            (Err(_), true) => LongPollOutcome::Disconnected,
        })
    }

    /// Closes the SSH connection that commands share, once none is using it.
    pub(crate) fn close_ssh_connection(&self) {
        let deadline = Deadline::from_timeout(Duration::from_millis(300));
        let settings = TransportSettings::load(self.worktree.filter(|_| self.address.is_ssh()), &deadline);
        SharedConnection::for_address(self.address, self.mirror, &settings)
            .inspect(|connection| connection.close(&deadline));
    }

    fn copy_from_local_hub(&self, hub: &Repo, tip: Oid) -> Result<()> {
        match self.mirror.read_ref(MAIN_REF)? {
            Some(accepted_tip) if accepted_tip == tip => return Ok(()),
            Some(_) => {}
            None => {
                // An earlier initial copy may have been interrupted, and nothing references its packs.
                self.mirror.list_pack_indexes()?.iter().try_for_each(fs::remove_file)?;
                (self.on_progress)("Copying the hub");
                if copy_packs(hub, self.mirror)? {
                    self.deadline.renew();
                    return Ok(());
                }
            }
        }
        copy_history(hub, self.mirror, tip, self.deadline, self.on_progress)
    }

    /// Returns the repository that holds the hub's heartbeats, and their unverified refs.
    pub(crate) fn list_heartbeat_refs(&self, role_filter: Option<&Name>) -> Result<(Repo, Vec<(Name, Oid)>)> {
        let (repo, prefixes) = match Self::open_local_hub(self.address)? {
            Some(hub) => (hub, vec![PRESENCE_REF_PREFIX.into()]),
            None => (
                self.mirror.clone(),
                [FETCH_NAMESPACE, LONG_POLL_NAMESPACE].map(|namespace| format!("{namespace}/presence/")).into(),
            ),
        };
        let mut heartbeats = Vec::new();
        for prefix in prefixes {
            match role_filter {
                Some(role) => {
                    heartbeats.extend(repo.read_ref(&format!("{prefix}{role}"))?.map(|id| (role.clone(), id)))
                }
                None => heartbeats.extend(repo.list_role_refs(&prefix)?),
            }
        }
        Ok((repo, heartbeats))
    }

    fn run_remote_command(&self, command: &[&str], refspecs: &[String]) -> Result<GitOutput> {
        const URL_ALIAS: &str = "git-confer-hub:";
        self.check_retry_delay()?;
        let connection = SharedConnection::for_address(self.address, self.mirror, self.get_settings());
        let ssh = connection.as_ref().and_then(|connection| {
            connection.get_ssh_command(self.address, &|| self.build_git_command(), self.deadline)
        });
        let mut git = self.build_git_command().with_ssh_command(ssh);
        let trace =
            self.address.is_http().then(|| tempfile::NamedTempFile::new_in(self.mirror.as_path())).transpose()?;
        if let Some(trace) = &trace {
            git = git.set_env("GIT_TRACE_CURL", trace.path()).set_env("GIT_TRACE_CURL_NO_DATA", "1");
        }
        let git = if self.bypass_rewrites.get() {
            let alias = format!("url.{}.insteadOf={URL_ALIAS}", self.address.as_os_str_with_credentials().display());
            git.args(["-c", &alias]).args(command).arg(URL_ALIAS)
        } else {
            git.args(command).arg(self.address.as_os_str_with_credentials())
        };
        let output = git.args(refspecs).run(self.deadline, self.on_progress).inspect_err(|_| {
            connection
                .iter()
                .filter(|_| !self.deadline.cancellation_token.is_cancelled())
                .for_each(SharedConnection::remove_socket);
        })?;
        if let Some(trace) = trace.filter(|_| !output.succeeded) {
            self.mirror.record_retry_delay(trace.path(), self.now);
        }
        // A server may echo the credentials in its error message.
        let output = match self.address.get_secret() {
            Some(secret) => GitOutput { stderr: output.stderr.replace(secret, "***"), ..output },
            None => output,
        };
        // The user's `insteadOf` rewrites this address to the `confer::` helper. Git rewrites a URL only once, so
        // passing an alias bypasses that rule.
        if output.stderr.contains("transport 'confer' not allowed") && !self.bypass_rewrites.replace(true) {
            return self.run_remote_command(command, refspecs);
        }
        Ok(output)
    }
}

/// Only one fetch at a time writes to `directory`, so any lock file in it was left by a killed process.
fn remove_lock_files(directory: &Path) -> Result<()> {
    for entry in system::ignore_not_found(fs::read_dir(directory))?.into_iter().flatten() {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_lock_files(&entry.path())?;
        } else if entry.file_name().as_encoded_bytes().ends_with(b".lock") {
            system::ignore_not_found(fs::remove_file(entry.path()))?;
        }
    }
    Ok(())
}
