//! Resolves a [`Selector`] to hubs and roles.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use super::Context;
use crate::error::{Code, Failure, Result};
use crate::format::{Name, quote_shell_word};
use crate::git::{Address, Transport, Worktree};
use crate::state::{SeatName, Store};
use crate::system::ProcessInfo;

/// The hub, role and options given by flags or environment variables.
#[derive(Debug, Clone, Default)]
pub struct Selector {
    pub hub: Option<OsString>,
    pub role: Option<Name>,
    pub signing_key: Option<PathBuf>,
    pub offline: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct ResolvedHub {
    pub hub: Address,
    pub roles: Vec<Name>,
}

impl Context {
    /// Calls `open` with the resolved hubs. Retries if another process moved one of them after it was resolved.
    pub(crate) fn with_resolved_hubs<T>(
        &self,
        selector: &Selector,
        mut open: impl FnMut(Vec<ResolvedHub>) -> Result<T>,
    ) -> Result<T> {
        loop {
            let resolved_hubs = self.resolve_hubs(selector)?;
            match open(resolved_hubs.clone()) {
                Err(error)
                    if Failure::of(&error).code == Code::HubMoved && self.resolve_hubs(selector)? != resolved_hubs => {}
                result => return result,
            }
        }
    }

    pub(crate) fn resolve_single_hub(&self, selector: &Selector) -> Result<ResolvedHub> {
        require_single_hub(self.resolve_hubs(selector)?)
    }

    /// Never returns an empty list.
    pub(crate) fn resolve_hubs(&self, selector: &Selector) -> Result<Vec<ResolvedHub>> {
        let explicit_hub = selector.hub.as_deref().map(|hub| self.resolve_address(hub)).transpose()?;
        let bound_seats = self.place.list_bound_seats()?;
        let matches_selector = |seat: &&SeatName| {
            explicit_hub.as_ref().is_none_or(|hub| *hub == seat.hub)
                && selector.role.as_ref().is_none_or(|role| *role == seat.role)
        };
        let mut seats: Vec<_> = bound_seats.iter().filter(matches_selector).cloned().collect();
        if seats.is_empty() {
            let hubs = match &explicit_hub {
                Some(hub) => vec![hub.clone()],
                None if bound_seats.is_empty() => self.list_default_hubs()?,
                None => bound_seats.iter().map(|seat| seat.hub.clone()).collect(),
            };
            if hubs.len() == 1 || (selector.role.is_none() && !hubs.is_empty()) {
                let roles: Vec<_> = selector.role.iter().cloned().collect();
                return Ok(hubs.into_iter().map(|hub| ResolvedHub { hub, roles: roles.clone() }).collect());
            }
            let is_on_candidate_hub =
                |seat: &&SeatName| selector.role.is_some() && (hubs.is_empty() || hubs.contains(&seat.hub));
            seats =
                self.list_all_seats()?.iter().filter(matches_selector).filter(is_on_candidate_hub).cloned().collect();
        }

        let mut resolved_hubs: Vec<ResolvedHub> = Vec::new();
        for SeatName { hub, role } in seats {
            match resolved_hubs.iter_mut().find(|resolved_hub| resolved_hub.hub == hub) {
                Some(resolved_hub) => resolved_hub.roles.push(role),
                None => resolved_hubs.push(ResolvedHub {
                    hub: explicit_hub.clone().filter(Address::has_credentials).unwrap_or(hub),
                    roles: vec![role],
                }),
            }
        }
        if resolved_hubs.is_empty() {
            return Err(self.build_no_seat_error("no hub is bound here"));
        }
        Ok(resolved_hubs)
    }

    /// Restricts `selector` to the resolved hub whose short name or address is `hub`. Never adds a hub.
    pub(crate) fn narrow_selector(&self, selector: &Selector, hub: Option<&str>) -> Result<Selector> {
        let Some(hub_name) = hub else { return Ok(selector.clone()) };
        let resolved_hubs = self.resolve_hubs(selector)?;
        match resolved_hubs
            .iter()
            .filter(|resolved_hub| {
                resolved_hub.hub.get_short_name() == hub_name || resolved_hub.hub.to_string() == hub_name
            })
            .collect::<Vec<_>>()[..]
        {
            [resolved_hub] => {
                Ok(Selector { hub: Some(resolved_hub.hub.as_os_str_with_credentials().into()), ..selector.clone() })
            }
            [] => {
                let failure = Code::NoSeat.with_message(format!("`{hub_name}` is not one of this seat's hubs"));
                Err(failure
                    .with_hint(format!(
                        "name one: {}",
                        format_candidate_list(resolved_hubs.iter().map(|resolved_hub| resolved_hub.hub.to_string()))
                    ))
                    .into())
            }
            _ => Err(build_ambiguous_seat_error(resolved_hubs.iter().map(|resolved_hub| resolved_hub.hub.to_string()))),
        }
    }

    /// Returns the hub that the worktree is a clone of, or else the hubs bound to the project or directory.
    pub(crate) fn list_default_hubs(&self) -> Result<Vec<Address>> {
        match self.place.worktree.as_ref().and_then(Worktree::find_hub_remote) {
            Some((_, hub)) => Ok(vec![hub]),
            None if self.place.worktree.is_some() => self.place.list_project_hubs(),
            None => {
                let mut hubs: Vec<_> = self.place.list_bound_seats()?.into_iter().map(|seat| seat.hub).collect();
                hubs.dedup();
                Ok(hubs)
            }
        }
    }

    /// Rejects the name of one of the project's git remotes, which would be parsed as a relative path.
    pub(crate) fn parse_new_address(&self, text: &OsStr) -> Result<Address> {
        let address = Address::parse(text, &self.place.cwd)?;
        let name = text.to_string_lossy();
        if Transport::is_missing_or_empty(&address)
            && self.place.worktree.as_ref().is_some_and(|worktree| worktree.has_remote(&name))
        {
            let failure = Code::BadInput.with_message(format!(
                "`{name}` is a git remote of this project, and a hub is a repository of its own"
            ));
            return Err(failure
                .with_hint(format!(
                    "give the URL of a separate, private repository; or for a directory, write ./{name}"
                ))
                .into());
        }
        Ok(address)
    }

    /// Resolves the path of a clone of a hub to the address of that hub.
    pub(crate) fn resolve_address(&self, text: &OsStr) -> Result<Address> {
        let address = self.parse_new_address(text)?;
        let Address::Path(path) = &address else { return Ok(address) };
        let clone = path.join(".git").exists().then(|| Worktree::discover(path)).flatten();
        Ok(clone.and_then(|clone| clone.find_hub_remote()).map_or(address, |(_, hub)| hub))
    }

    fn list_all_seats(&self) -> Result<Vec<SeatName>> {
        let mut seats = Vec::new();
        for directory in self.home.list_hub_directories()? {
            let (store, hub) = Store::open(&directory)?;
            seats.extend(store.list_seats()?.into_keys().map(|role| SeatName { hub: hub.address.clone(), role }));
        }
        Ok(seats)
    }

    pub(crate) fn build_no_seat_error(&self, reason: &str) -> anyhow::Error {
        let seats = match self.list_all_seats() {
            Ok(seats) => seats,
            Err(error) => return error,
        };
        let join_hint =
            "run `git confer join --role <role>` in a project that has a hub, or `git confer join <hub> --role <role>`";
        let hint = match seats.is_empty() {
            true => format!("{join_hint}, or `git confer init --role <role>` to make a hub"),
            false => {
                format!(
                    "{join_hint}, or name a seat on this machine: {}",
                    format_candidate_list(seats.iter().map(SeatName::to_string))
                )
            }
        };
        Code::NoSeat.with_message(reason).with_hint(hint).into()
    }

    /// Codex's shared background server passes the environment of the terminal that started it to every session. Fails
    /// if this process runs under that server and `selector.role` conflicts with the worktree's bound roles.
    pub(crate) fn check_role_is_not_inherited(&self, selector: &Selector) -> Result<()> {
        let Some(role) = &selector.role else { return Ok(()) };
        let bound_seats = self.place.list_bound_seats()?;
        let has_role_conflict = !bound_seats.is_empty() && bound_seats.iter().all(|seat| seat.role != *role);
        if has_role_conflict
            && ProcessInfo::find_client().is_some_and(|client| client.has_argument(&["--managed-daemon"]))
        {
            let message = format!(
                "this worktree is not bound to the role {role}, which may be another terminal's: Codex's background \
                 server passes the CONFER_ROLE that it started with to every session"
            );
            return Err(Code::AmbiguousSeat
                .with_message(message)
                .with_hint("ask your operator to start Codex with --no-daemon")
                .into());
        }
        Ok(())
    }
}

pub(crate) fn require_single_hub(resolved_hubs: Vec<ResolvedHub>) -> Result<ResolvedHub> {
    let single_hub = <[ResolvedHub; 1]>::try_from(resolved_hubs).map(|[resolved_hub]| resolved_hub);
    single_hub.map_err(|resolved_hubs| {
        build_ambiguous_seat_error(
            resolved_hubs.iter().flat_map(|resolved_hub| format_seat_flags(&resolved_hub.hub, &resolved_hub.roles)),
        )
    })
}

/// Returns the flags that select each of `roles` on `hub`, or only `--hub` if `roles` is empty.
pub(crate) fn format_seat_flags(hub: &Address, roles: &[Name]) -> Vec<String> {
    match roles {
        [] => vec![format!("--hub {}", quote_shell_word(hub))],
        roles => roles.iter().map(|role| SeatName { hub: hub.clone(), role: role.clone() }.to_string()).collect(),
    }
}

pub(crate) fn build_ambiguous_seat_error(candidates: impl Iterator<Item = String>) -> anyhow::Error {
    Code::AmbiguousSeat
        .with_message("more than one seat matches")
        .with_hint(format!("name one: {}", format_candidate_list(candidates)))
        .into()
}

fn format_candidate_list(candidates: impl Iterator<Item = String>) -> String {
    let mut candidates: Vec<_> = candidates.collect();
    if candidates.len() > 12 {
        let omitted_count = candidates.split_off(12).len();
        candidates.push(format!("and {omitted_count} more"));
    }
    candidates.join("; ")
}
