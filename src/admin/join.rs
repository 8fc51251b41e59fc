//! Joining a hub.

use std::ffi::OsString;
use std::path::PathBuf;

use super::doctor::check_wake_policy;
use super::hook_repository::find_hook_repository;
use super::relocate::reuse_address;
use super::seats::list_known_hubs;
use crate::context::{Context, NoticeLevel, ResolvedHub, Selector, build_ambiguous_seat_error, format_seat_flags};
use crate::error::{Code, Result};
use crate::format::{Layout, Name, Oid, format_truncated_list};
use crate::git::Address;
use crate::replica::{CardEdit, Replica, Seat, SyncPolicy};
use crate::send::{fast_forward_checkout, find_checkout};
use crate::state::{SeatName, read_key};
use crate::trust::Tier;

/// The arguments of `init` and `join`.
#[derive(Debug, Clone)]
pub struct Joining {
    pub hub: Option<OsString>,
    pub role: Name,
    pub signing_key: Option<PathBuf>,
    pub card: CardEdit,
    /// Whether to bind the current worktree or directory to the seat.
    pub bind: bool,
    pub yes: bool,
}

/// A seat, and the key that it signs with.
#[derive(Debug, Clone)]
pub struct Identity {
    pub role: Name,
    pub hub: String,
    pub hub_id: Option<Oid>,
    pub layout: Layout,
    pub tier: Tier,
    pub fingerprint: String,
    pub key_file: String,
    /// Whether this worktree or directory is bound to the seat.
    pub is_bound: bool,
}

/// Finds or generates the role's key, publishes its card, and binds the current directory. Idempotent.
pub(crate) fn join_hub(context: &Context, joining: &Joining) -> Result<Identity> {
    let hubs = joining
        .hub
        .as_ref()
        .map_or_else(|| context.list_default_hubs(), |hub| Ok(vec![context.resolve_address(hub)?]))?;
    match <[Address; 1]>::try_from(hubs) {
        Ok([address]) => join_address(context, address, joining),
        Err(hubs) if hubs.is_empty() => {
            let addresses = format_truncated_list(list_known_hubs(context)?);
            let suffix = if addresses.is_empty() { addresses } else { format!("; this machine knows {addresses}") };
            let hint = format!(
                "name one, `git confer join <hub> --role <role>`, or make one with `git confer init --role <role>`{suffix}"
            );
            Err(Code::NoSeat.with_message("no hub is associated with the current directory").with_hint(hint).into())
        }
        Err(hubs) => Err(build_ambiguous_seat_error(hubs.iter().flat_map(|hub| format_seat_flags(hub, &[])))),
    }
}

pub(crate) fn join_address(context: &Context, address: Address, joining: &Joining) -> Result<Identity> {
    check_binding(context, &address, joining)?;
    if joining.hub.is_some() {
        reuse_address(context, &address)?;
    }
    let replica = Replica::open(
        context,
        ResolvedHub { hub: address, roles: Vec::new() },
        &Selector::default(),
        SyncPolicy::Fetch,
    )?;
    let seat =
        replica.register_seat(&joining.role, choose_key_file(context, joining, Some(&replica))?, &joining.card)?;
    let lock = context.place.lock_bindings(&context.deadline)?;
    context.place.add_project_hub(&replica.address, &lock)?;
    if joining.bind {
        // Check again under `lock`, which excludes concurrent binds.
        check_binding(context, &replica.address, joining)?;
        context.place.bind_seat(&seat.get_name(), &lock)?;
        drop(lock);
        configure_checkout(&seat)?;
        if let Some((detail, fix)) = check_wake_policy(&seat)? {
            context.emit_notice(NoticeLevel::Info, format!("{detail}; {fix}"));
        }
    }
    get_identity(&seat)
}

/// Returns the first that exists of `joining.signing_key`, the seat's key file, and this user's key file for the role.
/// Generates the last if the role is new.
pub(crate) fn choose_key_file(context: &Context, joining: &Joining, replica: Option<&Replica>) -> Result<PathBuf> {
    let role = &joining.role;
    let record = replica
        .map(|replica| replica.store.get_seat(role))
        .transpose()?
        .flatten()
        .filter(|record| record.key_file.exists());
    let configured_file =
        joining.signing_key.as_ref().map(|key| context.place.cwd.join(key)).or(record.map(|record| record.key_file));
    if let Some(key_file) = configured_file {
        return read_key(&key_file).map(|_| key_file);
    }
    let key_file = context.home.get_key_path(role);
    let published_key =
        replica.map(|replica| replica.index.find_role(role)).transpose()?.flatten().map(|role| role.key);
    let is_published_key =
        |key_file: &PathBuf| read_key(key_file).is_ok_and(|key| Some(key.to_public_key()) == published_key);
    if let Some(key_file) =
        [key_file.clone()].into_iter().chain(context.home.list_confer_cli_key_files(role)).find(is_published_key)
    {
        return Ok(key_file);
    }
    if !key_file.exists() && published_key.is_some() {
        let failure = Code::NameTaken
            .with_message(format!("{role} is already a role on this hub, and its key is not on this machine"));
        let hint = format!(
            "choose another name; or if the role is yours, copy its key to {} or pass --signing-key",
            key_file.display()
        );
        return Err(failure.with_hint(hint).into());
    }
    context.home.ensure_key(role).map(|()| key_file)
}

pub(crate) fn check_binding(context: &Context, address: &Address, joining: &Joining) -> Result<()> {
    let seat = SeatName { hub: address.clone(), role: joining.role.clone() };
    if !joining.bind || joining.yes {
        return Ok(());
    }
    let bound_seats = context.place.list_directly_bound_seats()?;
    let risk = match (bound_seats.iter().find(|other| other.role != seat.role), bound_seats.contains(&seat)) {
        (_, true) => return Ok(()),
        (Some(other), _) => {
            format!("{} is already bound here, so with a second role every command will need --role", other.role)
        }
        (None, _) => match context.place.list_other_bound_directories(&seat)?.first() {
            Some(directory) => format!(
                "{} is already seated in {}, and the two would read each other's mail",
                seat.role,
                directory.display()
            ),
            None => return Ok(()),
        },
    };
    let hint = "give each agent its own worktree and role; or pass --no-bind, or --yes to go ahead";
    Err(Code::NeedsYes.with_message(risk).with_hint(hint).into())
}

/// Returns the result of `whoami`.
pub(crate) fn get_identity(seat: &Seat) -> Result<Identity> {
    let record = seat.replica.store.load_hub_record()?;
    Ok(Identity {
        role: seat.role.clone(),
        hub: seat.replica.address.to_string(),
        hub_id: record.id,
        layout: record.layout,
        tier: record.tier,
        fingerprint: seat.replica.require_role(&seat.role)?.key.compute_fingerprint(),
        key_file: seat.key_file.to_string_lossy().into(),
        is_bound: seat.replica.context.place.list_bound_seats()?.contains(&seat.get_name()),
    })
}

/// Configures signing and hooks in a clone of the hub, so that a message file can be published with `git commit` and
/// `git push`.
pub(crate) fn configure_checkout(seat: &Seat) -> Result<()> {
    let Some((worktree, _)) = find_checkout(seat) else { return Ok(()) };
    let context = seat.replica.context;
    worktree.enable_signing(&seat.role, &seat.key_file, &context.deadline)?;
    if worktree.has_shared_hooks_directory(&context.deadline)? {
        let reason = "core.hooksPath is shared by all your repositories";
        context.emit_notice(
            NoticeLevel::Warning,
            format!("no hooks were installed, since {reason}: `git confer hooks install` does it"),
        );
    } else if let Err(error) = find_hook_repository(context, None).and_then(|repository| repository.install(None)) {
        context.emit_notice(NoticeLevel::Warning, format!("the hooks are not installed: {error:#}"));
    }
    fast_forward_checkout(seat)
}
