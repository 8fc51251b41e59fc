//! Checks whether a hub is publicly readable, and whether it has copies elsewhere.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::git_errors::classify_failure;
use crate::error::{Code, Result};
use crate::format::Oid;
use crate::git::command::GitCommand;
use crate::git::{Address, MAIN_REF, Repo, Transport};
use crate::system::Deadline;

/// The settings that are needed to connect to a server, and that contain no identity.
const CONNECTION_SETTINGS: [&str; 4] = ["http.proxy", "http.sslcainfo", "http.sslcapath", "http.sslverify"];

/// Whether a hub can be read without credentials.
pub(crate) enum Exposure {
    /// Readable at this address.
    Public(Address),
    Private,
    /// No anonymous URL is known, or that URL did not respond.
    NotChecked {
        resembles_forge: bool,
    },
}

/// A login page can look like an empty repository, so an empty ref listing counts as public only if `is_empty`.
pub(crate) fn check_exposure(
    address: &Address,
    is_empty: bool,
    transport: &Transport,
    deadline: &Deadline,
) -> Result<Exposure> {
    let git = || transport.build_git_command();
    let rewritten_url =
        git().args(["ls-remote", "--get-url"]).arg(address.as_os_str_with_credentials()).run_for_stdout(deadline)?;
    let effective_address = Address::parse(&rewritten_url, Path::new("/")).unwrap_or(address.clone());
    let not_checked = Exposure::NotChecked { resembles_forge: effective_address.resembles_forge() };
    let Some(anonymous_address) = effective_address.to_anonymous() else {
        return Ok(if matches!(effective_address, Address::Path(_)) { Exposure::Private } else { not_checked });
    };
    let settings = git()
        .args(["config", "--get-urlmatch", "http"])
        .arg(anonymous_address.as_os_str_with_credentials())
        .run(deadline, &|_| ())?
        .stdout;
    let connection_settings =
        settings.lines().filter_map(|line| line.split_once(' ')).filter(|(key, _)| CONNECTION_SETTINGS.contains(key));
    let anonymous_git = GitCommand::for_worktree(Path::new("/"))
        .without_identity()
        .args(connection_settings.flat_map(|(key, value)| ["-c".into(), format!("{key}={value}")]));
    let listing = anonymous_git
        .arg("ls-remote")
        .arg(anonymous_address.as_os_str_with_credentials())
        .arg(MAIN_REF)
        .run(deadline, &|_| ())?;
    let is_denied = || {
        classify_failure(&anonymous_address, &listing).code == Code::HubDenied || listing.stderr.contains("not found")
    };
    Ok(match listing.succeeded {
        true if is_empty || !listing.stdout.is_empty() => Exposure::Public(anonymous_address),
        false if !is_denied() => not_checked,
        _ => Exposure::Private,
    })
}

pub(crate) fn is_on_same_device(hub: &Repo, mirror: &Repo) -> Result<bool> {
    Ok(hub.as_path().metadata()?.dev() == mirror.as_path().metadata()?.dev())
}

/// Returns the tip of `main` at each reachable remote of the local `hub`.
pub(crate) fn list_remote_tips(hub: &Repo, deadline: &Deadline) -> Result<Vec<Oid>> {
    let query_tip = |remote: &str| {
        let listing = GitCommand::for_git_directory(hub.as_path())
            .args(["ls-remote", "--", remote, MAIN_REF])
            .run_for_stdout(deadline)
            .ok()?;
        listing.split_whitespace().next()?.parse().ok()
    };
    Ok(GitCommand::for_git_directory(hub.as_path())
        .arg("remote")
        .run_for_stdout(deadline)?
        .lines()
        .filter_map(query_tip)
        .collect())
}
