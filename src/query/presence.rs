//! Liveness, for display.

use jiff::Timestamp;

use crate::error::Result;
use crate::fold::liveness::{DOWN_AFTER, Liveness, MAX_CLOCK_SKEW, get_heartbeat_interval};
use crate::format::{Heartbeat, Intent, Name};
use crate::replica::Replica;

/// Computes liveness from the timestamps of `heartbeat` and of the role's last message. For display only: lapse
/// detection does not rely on timestamps.
pub(crate) fn get_liveness(replica: &Replica, role: &Name, heartbeat: Option<&Heartbeat>) -> Result<Option<Liveness>> {
    let (now, interval_secs) = (
        replica.context.get_current_time(),
        heartbeat.map_or_else(|| replica.get_heartbeat_interval_secs(), get_heartbeat_interval),
    );
    let from_date = |date: Timestamp| Liveness::from_age(now.duration_since(date), interval_secs);
    let heartbeat_date = heartbeat.map(|heartbeat| heartbeat.last_seen);
    if heartbeat_date.map(from_date) == Some(Liveness::Up) {
        return Ok(Some(Liveness::Up));
    }
    let is_recent = |date: &Timestamp| (-MAX_CLOCK_SKEW..=DOWN_AFTER).contains(&now.duration_since(*date));
    Ok(heartbeat_date.max(replica.get_last_message_time(role)?.filter(is_recent)).map(from_date))
}

/// Returns why the role `name`, or every member of the group `name`, is unlikely to read its mail soon.
pub(crate) fn describe_recipient_absence(replica: &Replica, name: &Name) -> Result<Option<&'static str>> {
    let Some(group) = replica.index.find_group(name)?.filter(|group| !group.members.is_empty()) else {
        return describe_role_absence(replica, name);
    };
    let first_present = group
        .members
        .iter()
        .map(|role| describe_role_absence(replica, role))
        .find(|absence| !matches!(absence, Ok(Some(_))));
    first_present.unwrap_or(Ok(Some("has only members that are down, dormant or retired")))
}

/// A role with no heartbeat counts as down `DOWN_AFTER` after it joined.
fn describe_role_absence(replica: &Replica, name: &Name) -> Result<Option<&'static str>> {
    let (Some(role), now) = (replica.index.find_role(name)?, replica.context.get_current_time()) else {
        return Ok(None);
    };
    let is_down = |heartbeat: Option<Heartbeat>| {
        let liveness = get_liveness(replica, name, heartbeat.as_ref())?;
        anyhow::Ok(
            liveness.map_or(now.duration_since(role.joined_at) > DOWN_AFTER, |liveness| liveness == Liveness::Down),
        )
    };
    Ok(match role.card.status {
        Some(Intent::Retired) => Some("has retired"),
        Some(Intent::Dormant) => Some("is dormant"),
        _ => (is_down(replica.store.get_heartbeat(name)?)? && is_down(replica.find_heartbeat(name)?)?)
            .then_some("is down"),
    })
}
