//! The status and the description of a hub.

use std::path::Path;

use crate::error::{Code, Result};
use crate::format::{Layout, Name, Oid};
use crate::git::{Address, resolve_path};
use crate::query::{RequestListing, Snapshot, count_unread, list_refusals, list_unfinished_work};
use crate::replica::{Replica, Staleness};
use crate::state::Alarm;
use crate::trust::Tier;
use crate::watch::{ListenerState, get_listener_state};

/// The result of `status` for one hub.
pub(crate) struct HubStatus {
    pub hub: String,
    pub hub_id: Option<Oid>,
    pub tip: Option<Oid>,
    pub role: Option<Name>,
    pub tier: Tier,
    /// `None` when offline.
    pub is_reachable: Option<bool>,
    pub is_rewritten: bool,
    pub stale: Option<Staleness>,
    /// The error from loading the signing key, if any.
    pub key_error: Option<String>,
    /// `None` without a seat.
    pub listener_state: Option<ListenerState>,
    pub unread_count: usize,
    /// The number of queued or in-doubt outbox entries, from any seat.
    pub pending_count: usize,
    /// The number of this role's queued messages that were refused.
    pub refused_count: usize,
    pub alarms: Vec<Alarm>,
    pub work: RequestListing,
}

/// A hub's description, from this machine's replica.
#[derive(Debug, Clone)]
pub(crate) struct HubReport {
    pub hub: String,
    pub hub_id: Option<Oid>,
    pub tip: Option<Oid>,
    pub layout: Layout,
    pub tier: Tier,
    /// Whether the address is a path, which other machines cannot use.
    pub is_local: bool,
    /// Whether `join` with no address finds it from this project's worktrees.
    pub is_project_default: bool,
    /// Whether it is a project's own hub under git-confer's home directory.
    pub is_managed: bool,
    pub role_count: usize,
    pub message_count: usize,
    pub seats: Vec<Name>,
    /// The directory of this machine's state for the hub.
    pub state_directory: String,
}

impl HubStatus {
    /// Whether nothing requires an operator's action.
    pub(crate) fn is_healthy(&self) -> bool {
        self.stale.is_none()
            && self.key_error.is_none()
            && !self.is_rewritten
            && self.pending_count + self.refused_count == 0
            && self.alarms.iter().all(|alarm| alarm.is_acknowledged)
    }
}

/// Returns the hub's address, settings and counts.
pub(crate) fn describe_hub(replica: &Replica) -> Result<HubReport> {
    let record = replica.store.load_hub_record()?;
    let is_in_home = |path: &Path| path.starts_with(resolve_path(replica.context.home.get_path()));
    Ok(HubReport {
        hub: replica.address.to_string(),
        hub_id: record.id,
        tip: replica.get_accepted_tip()?,
        layout: record.layout,
        tier: record.tier,
        is_local: matches!(replica.address, Address::Path(_)),
        is_project_default: replica.context.place.list_project_hubs()? == [replica.address.clone()],
        is_managed: matches!(&replica.address, Address::Path(path) if is_in_home(path)),
        role_count: replica.index.list_roles()?.len(),
        message_count: replica.index.count_messages(None)?,
        seats: replica.store.list_seats()?.into_keys().collect(),
        state_directory: replica.directory.to_string_lossy().into(),
    })
}

/// Without a seat, the fields that describe the role are empty.
pub(crate) fn get_status(replica: &Replica) -> Result<HubStatus> {
    let (record, stale) = (replica.store.load_hub_record()?, replica.get_staleness());
    let seat = if replica.roles.is_empty() { None } else { Some(replica.seat()?) };
    let (unread, refused, work) = match &seat {
        Some(seat) => (
            count_unread(seat)?,
            list_refusals(seat)?.len(),
            list_unfinished_work(seat, &Snapshot::open(replica)?, &[])?,
        ),
        None => Default::default(),
    };
    Ok(HubStatus {
        hub: replica.address.to_string(),
        hub_id: record.id,
        tip: replica.get_accepted_tip()?,
        key_error: seat.as_ref().and_then(|seat| seat.load_signing_key().err()).map(|error| error.to_string()),
        listener_state: seat.as_ref().map(get_listener_state).transpose()?.map(|(state, _)| state),
        role: seat.map(|seat| seat.role),
        tier: record.tier,
        is_reachable: (!replica.offline)
            .then(|| stale.as_ref().is_none_or(|stale| matches!(stale.code, Code::RewrittenHistory | Code::Busy))),
        is_rewritten: record.is_rewritten,
        stale,
        unread_count: unread,
        pending_count: replica.count_pending_entries()?,
        refused_count: refused,
        alarms: replica.list_active_alarms()?,
        work,
    })
}

/// Returns a value that changes when the tip does, or when the view becomes or stops being stale.
pub(crate) fn get_view_version(replica: &Replica) -> Result<String> {
    Ok(format!(
        "{}{}",
        replica.index.get_tip()?.map(|tip| tip.to_short_hex()).unwrap_or_default(),
        u8::from(replica.get_staleness().is_some())
    ))
}
