//! Verifies fetched heartbeats and publishes those of this machine's seats.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::Replica;
use super::lock::ReplicaLock;
use super::schedule::{LONG_POLL_REFUSED_FILE, PollSchedule};
use super::seat::Seat;
use crate::context::NoticeLevel;
use crate::error::{Code, Failure, Result};
use crate::fold::liveness::{FORGE_HEARTBEAT_INTERVAL_SECS, HEARTBEAT_INTERVAL_SECS, MAX_CLOCK_SKEW};
use crate::format::{CLIENT, Heartbeat, Name, get_client_version};
use crate::git::heartbeat::HeartbeatObjects;
use crate::git::{Author, Pack};
use crate::state::Index;
use crate::system::{self, TimestampFile};
use crate::trust::{PublicKey, Signed};

const HEARTBEAT_RETRY_DELAY: SignedDuration = SignedDuration::from_secs(30);

/// Like [`verify_heartbeat_origin`], but also rejects a `last_seen` more than [`MAX_CLOCK_SKEW`] after `now`.
pub(crate) fn verify_heartbeat(
    objects: &HeartbeatObjects,
    role: &Name,
    key: PublicKey,
    index: &Index,
    now: Timestamp,
) -> Result<Result<Signed<Heartbeat>, &'static str>> {
    Ok(match verify_heartbeat_origin(objects, role, key, index)? {
        Ok(heartbeat) if heartbeat.last_seen.duration_since(now) > MAX_CLOCK_SKEW => Err("it is dated in the future"),
        verified => verified,
    })
}

/// Returns the heartbeat in `objects` if `key` signed it for `role` and this hub. The inner error is the reason for
/// rejecting it.
pub(crate) fn verify_heartbeat_origin(
    objects: &HeartbeatObjects,
    role: &Name,
    key: PublicKey,
    index: &Index,
) -> Result<Result<Signed<Heartbeat>, &'static str>> {
    let Some((heartbeat, signer)) = objects.parse_and_verify() else { return Ok(Err("it is not a heartbeat")) };
    let is_for_this_hub = match heartbeat.hub {
        Some(hub_id) => index.get_root()? == Some(hub_id),
        // A confer-cli heartbeat has no `hub` field, but its `cursor` is a commit that identifies the hub.
        None => heartbeat.cursor.map_or(Ok(false), |cursor| index.has_commit(cursor))?,
    };
    Ok(match Signed::verify(heartbeat, role, key, signer) {
        None => Err("it is not signed by its role's key"),
        Some(heartbeat) if heartbeat.role != *role || !is_for_this_hub => Err("it was made for another role or hub"),
        Some(heartbeat) => Ok(heartbeat),
    })
}

impl Replica<'_> {
    /// Returns each role's latest valid heartbeat, after checking the hub's heartbeat refs for newer ones.
    pub(crate) fn list_heartbeats(&self) -> Result<BTreeMap<Name, Heartbeat>> {
        self.load_latest_heartbeats(None)
    }

    pub(crate) fn find_heartbeat(&self, role: &Name) -> Result<Option<Heartbeat>> {
        Ok(self.load_latest_heartbeats(Some(role))?.remove(role))
    }

    fn load_latest_heartbeats(&self, role_filter: Option<&Name>) -> Result<BTreeMap<Name, Heartbeat>> {
        let mut latest = self.store.list_heartbeats(role_filter)?;
        if let Some((repository, mut hub_refs)) =
            self.create_transport().list_heartbeat_refs(role_filter).ok().filter(|_| !self.offline)
        {
            hub_refs.retain(|(role, id)| latest.get(role).is_none_or(|(stored_id, _)| stored_id != id));
            let mut updates = Vec::new();
            if !hub_refs.is_empty() {
                let object_database = repository.open_objects()?;
                for (role, id) in hub_refs {
                    if let Some((objects, pin)) =
                        HeartbeatObjects::read(&object_database, id).zip(self.store.get_pin(&role)?)
                        && let Ok(heartbeat) =
                            verify_heartbeat(&objects, &role, pin.key, &self.index, self.context.get_current_time())?
                        && latest.get(&role).is_none_or(|(_, stored)| stored.last_seen <= heartbeat.last_seen)
                    {
                        latest.insert(role, (id, (*heartbeat).clone()));
                        updates.push((heartbeat, objects));
                    }
                }
            }
            if !updates.is_empty() {
                self.store.with_write_transaction(|| {
                    updates.iter().try_for_each(|(heartbeat, objects)| self.store.save_heartbeat(heartbeat, objects))
                })?;
            }
        }
        Ok(latest.into_iter().map(|(role, (_, heartbeat))| (role, heartbeat)).collect())
    }

    pub(crate) fn get_last_message_time(&self, role: &Name) -> Result<Option<Timestamp>> {
        let last_message = self.index.get_last_signed_seqs(role)?.1;
        Ok(last_message.map(|seq| self.index.load_header(seq)).transpose()?.map(|stored| stored.time))
    }

    pub(crate) fn get_heartbeat_interval_secs(&self) -> u64 {
        // An SSH account that refuses long polls is probably a forge with an unrecognised host name.
        if self.address.is_forge() || self.get_timestamp_file(LONG_POLL_REFUSED_FILE).read_time().is_some() {
            FORGE_HEARTBEAT_INTERVAL_SECS
        } else {
            HEARTBEAT_INTERVAL_SECS
        }
    }
}

impl Seat<'_> {
    /// Records activity and publishes a heartbeat, at most once per interval. A failure only emits a notice.
    pub(crate) fn publish_heartbeat(&self) {
        self.record_activity();
        self.publish_heartbeat_if_due();
        if self.has_active_claims() {
            // Starts the inactivity timer now, so that another role on this machine needs only one observation.
            let _ = self.replica.observe_role(&self.role);
        }
    }

    /// Every command counts as activity, but blocks to publish a heartbeat only if the role holds a claim.
    pub(crate) fn record_command(&self) {
        if self.has_active_claims() { self.publish_heartbeat() } else { self.record_activity() }
    }

    fn has_active_claims(&self) -> bool {
        self.replica.index.list_requests_held_by(&self.role).is_ok_and(|requests| !requests.is_empty())
    }

    /// Records when the role's last heartbeat was published.
    pub(crate) fn get_heartbeat_timestamp_file(&self) -> TimestampFile {
        self.replica.get_timestamp_file(&format!("beat-{}", self.role))
    }

    fn get_activity_timestamp_file(&self) -> TimestampFile {
        self.replica.get_timestamp_file(&format!("active-{}", self.role))
    }

    fn get_heartbeat_refusal_path(&self) -> PathBuf {
        self.replica.directory.join(format!("beat-refused-{}", self.role))
    }

    /// Returns the error if the hub refused this role's last heartbeat.
    pub(crate) fn get_heartbeat_refusal(&self) -> Option<Failure> {
        system::load_disposable(&self.get_heartbeat_refusal_path())
    }

    /// Publishes an empty commit on `main` as a heartbeat, if the role has a claim that could otherwise lapse.
    fn publish_fallback_heartbeat(&self, lock: &ReplicaLock) -> Result<()> {
        let now = self.replica.context.get_current_time();
        let timestamp_file = self.replica.get_timestamp_file(&format!("beat-on-main-{}", self.role));
        let is_due = |required_inactivity: Duration| {
            timestamp_file
                .read_time()
                .is_none_or(|published_at| now.duration_since(published_at).unsigned_abs() >= required_inactivity / 3)
        };
        if self.get_min_required_inactivity()?.is_some_and(is_due) {
            lock.publish_empty_commit(&self.role, &self.load_signing_key()?, "heartbeat")?;
            timestamp_file.write_time(now);
        }
        Ok(())
    }

    /// Records the current time as the `last_seen` of the role's next heartbeat.
    pub(crate) fn record_activity(&self) {
        self.get_activity_timestamp_file().write_time(self.replica.context.get_current_time());
    }

    /// Returns true if a heartbeat is due and the role has been active since the last one.
    pub(crate) fn has_pending_heartbeat(&self) -> bool {
        let active_at = self.get_activity_timestamp_file().read_time();
        let published_at = self.get_heartbeat_timestamp_file().read_time();
        // The second condition detects a clock that was set back.
        (active_at > published_at || published_at > Some(self.replica.context.get_current_time()))
            && self.is_heartbeat_due()
    }

    pub(crate) fn publish_heartbeat_if_due(&self) {
        if self.replica.require_online().is_ok()
            && self.is_heartbeat_due()
            && let Err(error) = self.publish_heartbeat_batch()
            && !self.replica.context.deadline.cancellation_token.is_cancelled()
        {
            self.replica
                .context
                .emit_notice(NoticeLevel::Info, format!("no heartbeat was published: {}", Failure::of(&error)));
        }
    }

    fn is_heartbeat_due(&self) -> bool {
        let published_at = self.get_heartbeat_timestamp_file().read_time();
        let age = published_at
            .map(|published_at| self.replica.context.get_current_time().duration_since(published_at).unsigned_abs());
        PollSchedule::is_heartbeat_due(age, Duration::from_secs(self.replica.get_heartbeat_interval_secs()))
    }

    /// Includes every seat that has been active since its last heartbeat and is nearly due, so that a machine's
    /// heartbeats synchronise and cost one push per interval.
    fn publish_heartbeat_batch(&self) -> Result<()> {
        let replica = self.replica;
        let lock = replica.acquire_lock()?;
        if !self.is_heartbeat_due() {
            return Ok(());
        }
        let (now, hub_id) = (replica.context.get_current_time(), replica.store.load_hub_record()?.id);
        let (mut pack, mut heartbeats, mut seats) = (Pack::default(), Vec::new(), Vec::new());
        for (role, record) in replica.store.list_seats()? {
            let is_self = role == self.role;
            let seat = Seat { replica, key_file: if is_self { self.key_file.clone() } else { record.key_file }, role };
            let active_at = seat.get_activity_timestamp_file().read_time();
            let timestamp_file = seat.get_heartbeat_timestamp_file();
            let is_nearly_due = |published_at: Timestamp| {
                now.duration_since(published_at).as_secs() >= replica.get_heartbeat_interval_secs().cast_signed() / 2
            };
            let should_publish = |&active_at: &Timestamp| {
                is_self
                    || timestamp_file
                        .read_time()
                        .is_none_or(|published_at| active_at > published_at && is_nearly_due(published_at))
            };
            let Some((active_at, key)) = active_at.filter(should_publish).zip(seat.load_signing_key().ok()) else {
                continue;
            };
            // Backdated until the push succeeds, so that a failure is retried after `HEARTBEAT_RETRY_DELAY`.
            timestamp_file.write_time(now.checked_sub(
                SignedDuration::from_secs(replica.get_heartbeat_interval_secs().cast_signed()) - HEARTBEAT_RETRY_DELAY,
            )?);
            let heartbeat = Heartbeat {
                role: seat.role.clone(),
                host: Some(replica.context.host.as_str().into()),
                last_seen: Timestamp::from_second(active_at.as_second())?,
                cursor: seat.compute_read_cursor()?,
                // Makes confer-cli also report the role as up for three intervals.
                poll_secs: replica.get_heartbeat_interval_secs() / 8,
                interval_secs: Some(replica.get_heartbeat_interval_secs()),
                hub: hub_id,
                client: Some(format!("{CLIENT}{}", get_client_version()).into()),
                build: None,
            };
            let objects = HeartbeatObjects::sign(&heartbeat, Author { role: &seat.role, key: &key, time: now })?;
            objects.add_to_pack(&mut pack)?;
            heartbeats.push((heartbeat, objects));
            seats.push(seat);
        }
        if heartbeats.is_empty() {
            return Ok(());
        }
        let refs: Vec<_> = heartbeats.iter().map(|(heartbeat, objects)| (heartbeat.role.clone(), objects.id)).collect();
        let result = replica.create_transport().with_write_lock()?.publish_heartbeats(&refs, &pack);
        if let Err(error) = result {
            let failure = Failure::of(&error);
            if !matches!(failure.code, Code::HubMoved | Code::Interrupted | Code::Busy) {
                seats.iter().for_each(|seat| system::save_disposable(&seat.get_heartbeat_refusal_path(), &failure));
            }
            if failure.code != Code::HubMoved {
                seats.iter().try_for_each(|seat| seat.publish_fallback_heartbeat(&lock))?;
            }
            return Err(error);
        }
        for seat in &seats {
            seat.get_heartbeat_timestamp_file().write_time(now);
            system::ignore_not_found(std::fs::remove_file(seat.get_heartbeat_refusal_path()))?;
        }
        replica.remove_expired_files()?;
        // Expired idempotency keys are deleted here to share this transaction's fsync calls.
        replica.store.with_write_transaction(|| {
            replica.store.remove_expired_idempotency_keys(now)?;
            heartbeats.iter().try_for_each(|(heartbeat, objects)| replica.store.save_heartbeat(heartbeat, objects))
        })
    }
}
