//! Repairing a seat, and leaving one.

use super::join::{Identity, Joining, get_identity, join_address};
use super::seats::format_held_requests_warning;
use crate::context::{Context, NoticeLevel, ResolvedHub, Selector};
use crate::error::{Code, Failure, Result};
use crate::fold::board::Request;
use crate::format::{Kind, MessageId};
use crate::git::Repo;
use crate::replica::{CardEdit, LOCK_FILE, MIRROR_DIRECTORY, Replica, Seat, SyncPolicy};
use crate::send::{Action, Draft, SendOptions, find_checkout, send_draft};
use crate::state::{Index, SearchIndex, SeatName};
use crate::system::FileLock;
use crate::watch::is_seat_missing;

/// Releases every request that the seat's role holds.
pub(crate) fn release_held_requests(seat: &Seat) -> Result<Vec<MessageId>> {
    let release_request = |request: Request| {
        let draft = Draft::from(Action::Transition { kind: Kind::Release, request: request.id.clone() });
        send_draft(seat, &draft, &SendOptions::default()).map(|_| request.id)
    };
    seat.replica.index.list_requests_held_by(&seat.role)?.into_iter().map(release_request).collect()
}

pub(crate) fn disable_checkout_signing(seat: &Seat) -> Result<()> {
    find_checkout(seat).map_or(Ok(()), |(worktree, _)| worktree.disable_signing(&seat.replica.context.deadline))
}

/// Rebuilds the indexes and a corrupt or missing mirror, and joins again. Pins, read marks and the outbox are kept.
pub(crate) fn reconnect_seat(context: &Context, selector: &Selector) -> Result<Identity> {
    let ResolvedHub { hub: address, roles } = context.resolve_single_hub(selector)?;
    let directory = context.home.get_hub_directory(&address);
    if directory.exists() {
        let lock_directory = || FileLock::acquire(&directory.join(LOCK_FILE), &context.deadline);
        lock_directory()
            .and_then(|_lock| Index::delete_files(&directory).and_then(|()| SearchIndex::delete_files(&directory)))?;
        let mirror = Repo::new(directory.join(MIRROR_DIRECTORY));
        let is_corrupt = |error: anyhow::Error| Failure::of(&error).code == Code::CorruptState;
        if mirror.exists()
            && let replica = Replica::load(context, &address)?
            && let lock = replica.acquire_lock()?
            && lock.update_index().is_err_and(is_corrupt)
        {
            std::fs::rename(
                mirror.as_path(),
                directory.join(format!("damaged-{}.git", context.get_current_time().as_millisecond())),
            )?;
        }
        let _lock = lock_directory()?;
        if !mirror.exists() {
            let warning = "the mirror was lost, so a rewrite of the hub since the last sync cannot be detected";
            context.emit_notice(NoticeLevel::Warning, warning);
            mirror.init_bare()?;
        }
    }
    if selector.offline {
        return get_identity(
            &Replica::open(context, ResolvedHub { hub: address, roles }, selector, SyncPolicy::Fetch)?.seat()?,
        );
    }
    let role = Replica { roles, ..Replica::load(context, &address)? }.get_selected_role()?.clone();
    let (seat, bound_seats) =
        (SeatName { hub: address.clone(), role: role.clone() }, context.place.list_directly_bound_seats()?);
    let should_bind = bound_seats.contains(&seat)
        || (bound_seats.is_empty() && context.place.list_other_bound_directories(&seat)?.is_empty());
    let signing_key = selector.signing_key.clone();
    join_address(
        context,
        address,
        &Joining { hub: None, role, signing_key, card: CardEdit::default(), bind: should_bind, yes: false },
    )
}

/// Reconnects each seat of `selector` that is unusable.
pub(crate) fn repair_seats(context: &Context, selector: &Selector) -> Result<()> {
    for resolved_hub in context.resolve_hubs(selector)? {
        let selector = Selector { hub: Some(resolved_hub.hub.as_os_str_with_credentials().into()), ..selector.clone() };
        if Replica::open(context, resolved_hub, &selector, SyncPolicy::Skip)
            .and_then(|replica| is_seat_missing(&replica))
            .unwrap_or(true)
        {
            reconnect_seat(context, &selector)?;
        }
    }
    Ok(())
}

/// Unbinds `seat`, and returns the ids of the released requests. The key, the card and the read marks are kept, so a
/// later `join` resumes from the same state.
pub(crate) fn leave_seat(seat: &Seat, should_release: bool, is_confirmed: bool) -> Result<Vec<MessageId>> {
    let (context, store) = (seat.replica.context, &seat.replica.store);
    let unsent_count = store.list_outbox_entries()?.iter().filter(|(entry, _)| entry.role == seat.role).count();
    if unsent_count > 0 && !is_confirmed {
        let failure =
            Code::NeedsYes.with_message(format!("{unsent_count} message(s) of {} are not published", seat.role));
        return Err(failure
            .with_hint("`git confer outbox` lists them; with --yes they wait until the hub is next used")
            .into());
    }
    let released_ids = if should_release { release_held_requests(seat)? } else { Vec::new() };
    if let held_count @ 1.. = seat.replica.index.list_requests_held_by(&seat.role)?.len()
        && !should_release
    {
        context.emit_notice(NoticeLevel::Warning, format_held_requests_warning(&seat.role, held_count));
    }
    let lock = context.place.lock_bindings(&context.deadline)?;
    if context.place.list_bound_seats()?.contains(&seat.get_name()) {
        disable_checkout_signing(seat)?;
        context.place.unbind_seat(&seat.get_name(), &lock)?;
    }
    if context.place.list_other_bound_directories(&seat.get_name())?.is_empty() {
        for stale_binding in context
            .place
            .list_bindings()?
            .iter()
            .filter(|binding| !binding.exists && binding.seats == [seat.get_name()])
        {
            context.place.remove_binding(stale_binding, &lock)?;
        }
        store.remove_seat(&seat.role)?;
    }
    Ok(released_ids)
}
