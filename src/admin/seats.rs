//! All of this machine's seats, worktrees and hubs.

use std::path::PathBuf;

use crate::context::{Context, NoticeLevel};
use crate::error::{Failure, Result};
use crate::format::Name;
use crate::git::{Address, Worktree};
use crate::replica::Replica;
use crate::state::{SeatName, Store};

/// A seat, and one directory that is bound to it.
#[derive(Debug, Clone)]
pub(crate) struct SeatReport {
    pub role: Name,
    pub hub: String,
    /// `None` if the seat was joined with `--no-bind`, or with only a key.
    pub directory: Option<String>,
    /// Whether the worktree or directory no longer exists.
    pub is_missing: bool,
    pub is_pruned: bool,
    /// The number of requests that the role held at the last sync.
    pub held_count: usize,
    /// The number of the role's messages in the outbox.
    pub unsent_count: usize,
}

/// Returns every seat. With `should_prune`, removes the bindings of missing directories, and the seats that have no
/// other binding. A seat with held requests or unsent messages is removed only if `is_confirmed`.
pub(crate) fn list_seats(context: &Context, should_prune: bool, is_confirmed: bool) -> Result<Vec<SeatReport>> {
    let lock = should_prune.then(|| context.place.lock_bindings(&context.deadline)).transpose()?;
    let (bindings, mut reports, mut kept_seats) = (context.place.list_bindings()?, Vec::new(), Vec::new());
    let replicas =
        list_known_hubs(context)?.iter().map(|address| Replica::load(context, address)).collect::<Result<Vec<_>>>()?;
    let roles = replicas.iter().map(|replica| replica.store.list_seats()).collect::<Result<Vec<_>>>()?;
    for (replica, role) in
        replicas.iter().zip(roles).flat_map(|(replica, roles)| roles.into_keys().map(move |role| (replica, role)))
    {
        let seat = SeatName { hub: replica.address.clone(), role };
        let held_count = replica.index.list_requests_held_by(&seat.role)?.len();
        let unsent_count =
            replica.store.list_outbox_entries()?.iter().filter(|(entry, _)| entry.role == seat.role).count();
        let seat_bindings: Vec<_> = bindings.iter().filter(|binding| binding.seats.contains(&seat)).collect();
        let is_orphaned = !seat_bindings.is_empty() && seat_bindings.iter().all(|binding| !binding.exists);
        let is_kept = is_orphaned && held_count + unsent_count > 0 && !is_confirmed;
        if should_prune && is_kept {
            context.emit_notice(NoticeLevel::Warning, format_kept_seat_warning(&seat, held_count, unsent_count));
            kept_seats.push(seat.clone());
        } else if should_prune && is_orphaned {
            replica.store.remove_seat(&seat.role)?;
            if held_count > 0 {
                context.emit_notice(NoticeLevel::Warning, format_held_requests_warning(&seat.role, held_count));
            }
        }
        let unbound_report = SeatReport {
            role: seat.role,
            hub: seat.hub.to_string(),
            directory: None,
            is_missing: false,
            is_pruned: false,
            held_count,
            unsent_count,
        };
        reports.extend(seat_bindings.is_empty().then(|| unbound_report.clone()));
        reports.extend(seat_bindings.iter().map(|binding| SeatReport {
            directory: Some(binding.directory.to_string_lossy().into()),
            is_missing: !binding.exists,
            is_pruned: should_prune && !binding.exists && !is_kept,
            ..unbound_report.clone()
        }));
    }
    for binding in
        bindings.iter().filter(|binding| !binding.exists && !binding.seats.iter().any(|seat| kept_seats.contains(seat)))
    {
        lock.iter().try_for_each(|lock| context.place.remove_binding(binding, lock))?;
    }
    Ok(reports)
}

/// Returns the current worktree, and every other bound worktree that still exists.
pub(crate) fn list_worktrees(context: &Context) -> Result<Vec<Worktree>> {
    let other_worktrees = context
        .place
        .list_bindings()?
        .into_iter()
        .filter(|binding| !binding.is_current)
        .filter_map(|binding| binding.worktree);
    Ok(other_worktrees.chain(context.place.worktree.clone()).collect())
}

/// Returns every hub that this machine has opened. A hub with corrupt state is skipped with a warning.
pub(crate) fn list_known_hubs(context: &Context) -> Result<Vec<Address>> {
    let open_store = |directory: &PathBuf| {
        Store::open(directory)
            .map_err(|error| context.emit_notice(NoticeLevel::Warning, Failure::of(&error).message))
            .ok()
    };
    Ok(context.home.list_hub_directories()?.iter().filter_map(open_store).map(|(_, record)| record.address).collect())
}

pub(crate) fn format_held_requests_warning(role: &Name, held_count: usize) -> String {
    format!(
        "{role} still holds {held_count} request(s), until they lapse or their requesters run `git confer release <id>`"
    )
}

fn format_kept_seat_warning(seat: &SeatName, held_count: usize, unsent_count: usize) -> String {
    format!(
        "{} stays, with {held_count} request(s) held and {unsent_count} message(s) unsent: run `git confer leave --release {seat}`",
        seat.role
    )
}
