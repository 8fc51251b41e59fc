//! Determines whether a claim has lapsed, from inactivity that this machine has observed itself.
//!
//! Timestamps in the log and in heartbeats come from other machines' clocks, so they do not prove inactivity. A lapse
//! requires two observations, far enough apart by this machine's clocks, that found the same last activity.

use std::time::Duration;

use jiff::Timestamp;

use super::Replica;
use super::heartbeat::verify_heartbeat_origin;
use super::seat::Seat;
use crate::error::Result;
use crate::fold::board::{ActiveClaim, Request, Status};
use crate::fold::liveness::{MAX_CLOCK_SKEW, get_heartbeat_interval, get_required_inactivity, get_up_duration};
use crate::fold::{AlarmKind, Finding, Takeover};
use crate::format::Name;
use crate::git::heartbeat::HeartbeatObjects;
use crate::state::{Observation, ObservationFile};
use crate::system::{self, ClockReading};

/// The minimum interval at which a sync that fetches no commits checks for new heartbeats.
const OBSERVATION_INTERVAL: Duration = Duration::from_secs(10);
/// Large enough that older heartbeats from a lagging replica are not counted as new activity.
const HEARTBEAT_HISTORY_LENGTH: usize = 16;
const LAST_OBSERVATION_FILE: &str = "observed";
const LAST_OUTAGE_FILE: &str = "last-outage";

impl Replica<'_> {
    /// Updates the stored observation of `role` from its heartbeats, commits and local activity.
    pub(crate) fn observe_role(&self, role: &Name) -> Result<Observation> {
        let (file, now) = (ObservationFile::new(&self.directory, role), self.context.read_clocks());
        let stored = file.load();
        let mut observation = stored.clone().unwrap_or(Observation {
            heartbeats: Vec::new(),
            last_event: None,
            last_activity: None,
            changed_at: now,
            heartbeat_timestamp: None,
            heartbeat_interval_secs: None,
            claims: Default::default(),
        });
        let has_new_heartbeat = self.add_new_heartbeats(role, &mut observation)?;
        let activity =
            (self.index.get_last_signed_seqs(role)?.0, self.get_timestamp_file(&format!("active-{role}")).read_time());
        let is_measurable = |reading: &ClockReading| now.measure_since(reading).is_some();
        if has_new_heartbeat
            || activity != (observation.last_event, observation.last_activity)
            || !is_measurable(&observation.changed_at)
        {
            ((observation.last_event, observation.last_activity), observation.changed_at) = (activity, now);
        }
        let claim_ids: Vec<_> = self
            .index
            .list_requests_held_by(role)?
            .into_iter()
            .filter_map(|request| Some(request.active_claim?.claim_id))
            .collect();
        let get_first_seen = |claim_id| observation.claims.get(claim_id).copied().filter(is_measurable).unwrap_or(now);
        observation.claims = claim_ids.iter().map(|claim_id| (claim_id.clone(), get_first_seen(claim_id))).collect();
        if stored.as_ref() != Some(&observation) {
            file.save(&observation);
        }
        Ok(observation)
    }

    /// A heartbeat counts as activity even if its timestamp is in the future or before the previous one's.
    fn add_new_heartbeats(&self, role: &Name, observation: &mut Observation) -> Result<bool> {
        let Ok((repository, hub_refs)) = self.create_transport().list_heartbeat_refs(Some(role)) else {
            return Ok(false);
        };
        let mut has_new_heartbeat = false;
        for (_, id) in hub_refs {
            if !observation.heartbeats.contains(&id)
                && let Some(objects) = HeartbeatObjects::read(&repository.open_objects()?, id)
                && let Ok(heartbeat) =
                    verify_heartbeat_origin(&objects, role, self.require_role(role)?.key, &self.index)?
            {
                observation.heartbeats.insert(0, id);
                observation.heartbeats.truncate(HEARTBEAT_HISTORY_LENGTH);
                observation.heartbeat_timestamp = Some(heartbeat.last_seen);
                observation.heartbeat_interval_secs = Some(get_heartbeat_interval(&heartbeat));
                has_new_heartbeat = true;
            }
        }
        Ok(has_new_heartbeat)
    }

    pub(crate) fn observe_holders(&self) -> Result<()> {
        let holders = self.index.list_holders()?;
        if !holders.is_empty() {
            self.get_timestamp_file(LAST_OBSERVATION_FILE).write_time(self.context.get_current_time());
        }
        holders.iter().try_for_each(|holder| self.observe_role(holder).map(drop))
    }

    pub(crate) fn observe_holders_if_due(&self) -> Result<()> {
        let age = self
            .get_timestamp_file(LAST_OBSERVATION_FILE)
            .read_time()
            .map(|observed_at| self.context.get_current_time().duration_since(observed_at).unsigned_abs());
        if age.is_none_or(|age| age >= OBSERVATION_INTERVAL) { self.observe_holders() } else { Ok(()) }
    }

    /// Holders cannot publish heartbeats during an outage, so they get a grace period after it.
    pub(crate) fn record_outage_time(&self) {
        system::save_disposable(&self.directory.join(LAST_OUTAGE_FILE), &self.context.read_clocks());
    }

    fn get_observed_interval_secs(&self, observation: Option<&Observation>) -> u64 {
        observation
            .and_then(|observation| observation.heartbeat_interval_secs)
            .unwrap_or_else(|| self.get_heartbeat_interval_secs())
    }

    /// Returns the remaining inactivity after which the claim on `request` lapses, or `None` if the claim cannot lapse
    /// or the hub was not reached.
    pub(crate) fn get_time_to_lapse(&self, request: &Request, observation: &Observation) -> Result<Option<Duration>> {
        let Some(ActiveClaim { role, claim_id, lease_secs: Some(lease_secs), .. }) = &request.active_claim else {
            return Ok(None);
        };
        if request.status != Status::Claimed || self.require_online().is_err() {
            return Ok(None);
        }
        let (now, interval_secs) = (self.context.read_clocks(), self.get_observed_interval_secs(Some(observation)));
        let get_remaining = |required: Duration, since: Option<&ClockReading>| {
            required.saturating_sub(since.and_then(|since| now.measure_since(since)).unwrap_or_default())
        };
        let required_inactivity = get_required_inactivity(*lease_secs, interval_secs);
        let remaining = get_remaining(Duration::from_secs(*lease_secs), observation.claims.get(claim_id))
            .max(get_remaining(required_inactivity, Some(&observation.changed_at)));
        if !remaining.is_zero() {
            return Ok(Some(remaining));
        }
        if self.context.home.list_live_sessions()?.iter().any(|session| session.has_claim(role, &request.id)) {
            return Ok(Some(required_inactivity));
        }
        let last_outage: Option<ClockReading> = system::load_disposable(&self.directory.join(LAST_OUTAGE_FILE));
        let since_outage = last_outage.and_then(|outage| now.measure_since(&outage)).unwrap_or(Duration::MAX);
        Ok(Some(get_up_duration(interval_secs).saturating_sub(since_outage)))
    }

    /// Returns the earliest time, by the holder's clock, at which `claim` can have lapsed.
    pub(crate) fn get_earliest_takeover_time(&self, claim: &ActiveClaim) -> Result<Timestamp> {
        let observation = ObservationFile::new(&self.directory, &claim.role).load();
        let required_inactivity = get_required_inactivity(
            claim.lease_secs.unwrap_or_default(),
            self.get_observed_interval_secs(observation.as_ref()),
        );
        let last_activity = observation
            .and_then(|observation| observation.heartbeat_timestamp)
            .max(self.get_last_message_time(&claim.role)?);
        let time = last_activity
            .and_then(|time| time.checked_add(required_inactivity).ok())
            .max(claim.expires)
            .unwrap_or_default();
        Ok(Timestamp::from_second(time.as_second() + 1).unwrap_or(time))
    }

    /// Raises an alarm for each takeover that has a future timestamp or displaced an active holder.
    pub(crate) fn check_takeovers(&self, takeovers: &[Takeover]) -> Result<()> {
        if takeovers.is_empty() {
            return Ok(());
        }
        // A heartbeat stored before the takeover was fetched counts regardless of its timestamp, since the takeover is
        // then backdated. One fetched later may only mean that the holder has resumed.
        let (stored_heartbeats, latest_heartbeats, now) =
            (self.store.list_heartbeats(None)?, self.list_heartbeats()?, self.context.get_current_time());
        for Takeover { commit, request, new_holder, claimed_at, displaced_claim } in takeovers {
            let holder = &displaced_claim.role;
            let heartbeats = [
                stored_heartbeats.get(holder).map(|(_, heartbeat)| heartbeat),
                latest_heartbeats.get(holder).filter(|heartbeat| heartbeat.last_seen < *claimed_at),
            ];
            let was_active = heartbeats.into_iter().flatten().any(|heartbeat| {
                let required_inactivity = get_required_inactivity(
                    displaced_claim.lease_secs.unwrap_or_default(),
                    get_heartbeat_interval(heartbeat),
                );
                heartbeat.last_seen.checked_add(required_inactivity).is_ok_and(|end| *claimed_at < end)
            });
            // If the holder's clock was ahead, the new holder must also use a future timestamp.
            let is_future =
                claimed_at.duration_since(now.max(self.get_earliest_takeover_time(displaced_claim)?)) > MAX_CLOCK_SKEW;
            let problem = match (is_future, was_active) {
                (true, _) => format!("with a claim dated in the future ({claimed_at})"),
                (false, true) => "who was not down".into(),
                (false, false) => continue,
            };
            let detail = format!("{new_holder} took request {} from {holder}, {problem}", request.as_short_str());
            let (path, role) = (Some(request.as_str().into()), Some(new_holder.clone()));
            self.store
                .raise_alarm(&Finding { kind: AlarmKind::SuspectTakeover, commit: *commit, path, role, detail }, now)?;
        }
        Ok(())
    }
}

impl Seat<'_> {
    /// Returns the shortest inactivity after which one of this role's claims could lapse, or `None` if none can.
    pub(crate) fn get_min_required_inactivity(&self) -> Result<Option<Duration>> {
        let leases = self
            .replica
            .index
            .list_requests_held_by(&self.role)?
            .into_iter()
            .filter_map(|request| request.active_claim?.lease_secs);
        Ok(leases
            .min()
            .map(|lease_secs| get_required_inactivity(lease_secs, self.replica.get_heartbeat_interval_secs())))
    }
}
