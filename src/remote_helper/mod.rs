//! `git-remote-confer`: git's remote-helper protocol (`gitremote-helpers(7)`) over the library.
//!
//! Verification happens in `list`, because git skips `fetch` when it already has the objects.

mod options;
mod protocol;

pub use options::Options;
pub use protocol::Request;

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context as _;

use crate::admin::{self, PushOptions};
use crate::context::{Context, NoticeLevel};
use crate::error::{Code, Failure, Result};
use crate::format::{Oid, Untrusted};
use crate::git::{Address, MAIN_REF, Worktree};
use crate::process;
use crate::replica::Replica;

pub fn main(args: &[OsString]) -> ExitCode {
    let [_, remote, address] = args else {
        process::print_notice(
            NoticeLevel::Alarm,
            "git runs this program for confer:: remotes; try `git clone confer::<hub>`",
        );
        return ExitCode::from(process::USAGE_EXIT_CODE);
    };
    let result = serve_requests(&remote.to_string_lossy(), address);
    process::clear_progress();
    result.map_or_else(
        |error| {
            process::print_error(&Failure::of(&error));
            ExitCode::from(process::FAILURE_EXIT_CODE)
        },
        |()| ExitCode::SUCCESS,
    )
}

fn serve_requests(remote: &str, address: &OsStr) -> Result<()> {
    let cwd = process::get_current_directory()?;
    // During a clone the current directory is the caller's, so only GIT_DIR names the repository.
    let repository = std::env::var_os("GIT_DIR").map(|git_dir| Worktree::from_git_directory(&cwd, cwd.join(git_dir)));
    let options = Options::default();
    let context = options.apply_verbosity(process::build_context(repository)?);
    let session = Session {
        address: Address::parse(address, &cwd)?,
        clone: context.place.worktree.as_ref().filter(|_| !remote.starts_with(Address::HELPER_PREFIX)),
        context: &context,
        options,
        replica: OnceCell::new(),
    };

    let mut lines = io::stdin().lines().map_while(|line| line.ok());
    let mut is_fetch = false;
    while let Some(request) = Request::read(&mut lines)? {
        // Git may have spent a long time on its own work, or in a user's pre-push hook.
        context.deadline.renew();
        is_fetch |= request == Request::List { for_push: false };
        let reply = match request {
            Request::Capabilities => "fetch\npush\noption\ncheck-connectivity\nobject-format\n".into(),
            Request::Option(option) => session
                .options
                .set_option(&option, |warning| process::print_notice(NoticeLevel::Warning, warning))?
                .into(),
            Request::List { .. } => session.list_refs()?,
            Request::Fetch(requested_ids) => session.fetch_objects(requested_ids)?,
            Request::Push(refspecs) => session.push_refspecs(&refspecs),
        };
        process::clear_progress();
        io::stdout().write_all(format!("{reply}\n").as_bytes())?;
    }
    // This runs last, when a new clone's refs exist and git has finished its own ref updates.
    let Some(clone) = session.clone.filter(|_| is_fetch) else { return Ok(()) };
    // Git makes a relative path absolute when it clones one, but does not recognise a `confer::` address as a path.
    if session.options.get_settings().cloning
        && matches!(session.address, Address::Path(_))
        && !address.to_string_lossy().starts_with(['/', '~'])
    {
        clone.set_remote_url(remote, &session.address, &context.deadline)?;
    }
    if let Err(error) = admin::copy_presence_refs(session.get_replica()?, clone) {
        context.emit_notice(NoticeLevel::Warning, format!("refs/presence was not updated: {error:#}"));
    }
    Ok(())
}

struct Session<'a> {
    context: &'a Context,
    address: Address,
    /// The repository, if this hub is one of its named remotes.
    clone: Option<&'a Worktree>,
    options: Options,
    replica: OnceCell<Replica<'a>>,
}

impl<'a> Session<'a> {
    fn get_replica(&self) -> Result<&Replica<'a>> {
        match self.replica.get() {
            Some(replica) => Ok(replica),
            None => admin::open_remote(self.context, &self.address).map(|replica| self.replica.get_or_init(|| replica)),
        }
    }

    fn get_repository(&self) -> Result<&Worktree> {
        self.context.place.worktree.as_ref().context("git did not set GIT_DIR")
    }

    fn list_refs(&self) -> Result<String> {
        let replica = self.get_replica()?;
        admin::report_findings(replica, self.clone)?;
        let refs: String =
            admin::list_advertised_refs(replica)?.iter().map(|(name, id)| format!("{id} {name}\n")).collect();
        let format_line = if self.options.get_settings().object_format { ":object-format sha1\n" } else { "" };
        Ok(format!("{format_line}@{MAIN_REF} HEAD\n{refs}"))
    }

    fn fetch_objects(&self, mut requested_ids: Vec<Oid>) -> Result<String> {
        requested_ids.sort();
        requested_ids.dedup();
        let options = self.options.get_settings();
        Ok(
            match admin::serve_objects(
                self.get_replica()?,
                &self.get_repository()?.common_repo,
                &requested_ids,
                options.cloning,
            )? {
                Some(keep_file) if options.check_connectivity => {
                    format!("lock {}\nconnectivity-ok\n", keep_file.display())
                }
                Some(keep_file) => format!("lock {}\n", keep_file.display()),
                None => String::new(),
            },
        )
    }

    fn push_refspecs(&self, refspecs: &[(String, String)]) -> String {
        let push_and_format_reply =
            |(source, ref_name): &(String, String)| match self.push_refspec(source, ref_name, refspecs.len()) {
                Ok(None) => format!("ok {ref_name}\n"),
                Ok(Some(reason)) => format!("error {ref_name} {reason}\n"),
                Err(error) => {
                    let failure = Failure::of(&error);
                    process::print_error(&failure);
                    format!("error {ref_name} {}\n", Untrusted::from(failure.message).to_truncated_line(200))
                }
            };
        refspecs.iter().map(push_and_format_reply).collect()
    }

    /// Returns `Some` with a rejection reason for which git prints its own advice.
    fn push_refspec(&self, source: &str, ref_name: &str, refspec_count: usize) -> Result<Option<&'static str>> {
        let (replica, repository, options) = (self.get_replica()?, self.get_repository()?, self.options.get_settings());
        if options.atomic && refspec_count > 1 && ref_name == MAIN_REF {
            return Err(Code::NotPermitted
                .with_message("the push is atomic, and its other refs are refused")
                .with_hint("push main alone")
                .into());
        }
        let resolve_revision = |revision: &str| {
            repository
                .resolve_revision(revision, &self.context.deadline)
                .with_context(|| format!("cannot resolve {revision}"))
        };
        let tip = Some(source.trim_start_matches('+'))
            .filter(|revision| !revision.is_empty())
            .map(resolve_revision)
            .transpose()?;
        let lease = options.lease_on_main.filter(|_| ref_name == MAIN_REF);
        if lease.is_some() && lease != replica.get_accepted_tip()? {
            return Ok(Some("stale info"));
        }
        let force = source.starts_with('+') || lease.is_some();
        let push_options = PushOptions { force, dry_run: options.dry_run, allow_secret: options.allow_secret };
        let is_accepted = admin::relay_push(replica, &repository.common_repo, ref_name, tip, push_options)?;
        Ok((!is_accepted).then_some("fetch first"))
    }
}
