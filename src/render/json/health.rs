//! Status, alarms, checks and recovery.

use jiff::Timestamp;
use serde::Serialize;

use super::board::RequestJson;
use super::{Envelope, ToJson, build_event};
use crate::admin::{CheckResult, ClientAccess, HubStatus, RecoveryReport};
use crate::error::Code;
use crate::fold::Finding;
use crate::format::{Name, Oid};
use crate::query::Task;
use crate::render::names::OutputName;
use crate::replica::Staleness;
use crate::state::Alarm;
use crate::trust::Tier;

#[derive(Serialize)]
pub(super) struct StaleJson<'a> {
    hub: &'a str,
    age_secs: Option<i64>,
    code: Code,
    reason: &'a str,
    next: Option<&'a str>,
}

impl<'a> StaleJson<'a> {
    pub(super) fn new(stale: &'a Staleness) -> Self {
        Self {
            hub: &stale.hub,
            age_secs: stale.age_secs,
            code: stale.code,
            reason: &stale.reason,
            next: stale.hint.as_deref(),
        }
    }
}

impl ToJson for Staleness {
    const EVENT: &'static str = "stale";

    fn to_fields(&self) -> impl Serialize {
        StaleJson::new(self)
    }
}

#[derive(Serialize)]
pub(super) struct AlarmJson<'a> {
    id: &'a str,
    #[serde(flatten)]
    finding: &'a Finding,
    raised: Timestamp,
    acknowledged: bool,
}

impl<'a> AlarmJson<'a> {
    pub(super) fn new(alarm: &'a Alarm) -> Self {
        Self { id: &alarm.id, finding: &alarm.finding, raised: alarm.raised_at, acknowledged: alarm.is_acknowledged }
    }
}

impl ToJson for Alarm {
    const EVENT: &'static str = "alarm";

    fn to_fields(&self) -> impl Serialize {
        AlarmJson::new(self)
    }
}

/// The status of one or more hubs. A key that cannot be aggregated has the first hub's value.
#[derive(Serialize)]
struct HubStatusJson<'a> {
    role: Option<&'a Name>,
    hub: Option<&'a str>,
    hub_id: Option<Oid>,
    tip: Option<Oid>,
    tier: Option<Tier>,
    ok: bool,
    hub_reachable: Option<bool>,
    rewritten: bool,
    stale: Option<StaleJson<'a>>,
    key_problem: Option<&'a str>,
    watch: Option<&'static str>,
    unread: usize,
    pending: usize,
    refused: usize,
    alarms: Vec<AlarmJson<'a>>,
    claimed: Vec<Envelope<RequestJson<'a>>>,
    work: Vec<Envelope<RequestJson<'a>>>,
}

impl<'a> HubStatusJson<'a> {
    fn new(statuses: &'a [HubStatus]) -> Self {
        let first = statuses.first();
        let build_request_event = |task| build_event(Task::EVENT, RequestJson::new(task));
        let list_claimed = |status: &'a HubStatus| {
            status.work.tasks.iter().filter(|task| task.request.get_holder() == status.role.as_ref())
        };
        Self {
            role: first.and_then(|status| status.role.as_ref()),
            hub: first.map(|status| status.hub.as_str()),
            hub_id: first.and_then(|status| status.hub_id),
            tip: first.and_then(|status| status.tip),
            tier: first.map(|status| status.tier),
            ok: statuses.iter().all(HubStatus::is_healthy),
            hub_reachable: statuses.iter().map(|status| status.is_reachable).min().flatten(),
            rewritten: statuses.iter().any(|status| status.is_rewritten),
            stale: statuses.iter().find_map(|status| status.stale.as_ref()).map(StaleJson::new),
            key_problem: first.and_then(|status| status.key_error.as_deref()),
            watch: first.and_then(|status| status.listener_state.as_ref()).map(OutputName::get_name),
            unread: statuses.iter().map(|status| status.unread_count).sum(),
            pending: statuses.iter().map(|status| status.pending_count).sum(),
            refused: statuses.iter().map(|status| status.refused_count).sum(),
            alarms: statuses.iter().flat_map(|status| &status.alarms).map(AlarmJson::new).collect(),
            claimed: statuses.iter().flat_map(list_claimed).map(build_request_event).collect(),
            work: statuses.iter().flat_map(|status| &status.work.tasks).map(build_request_event).collect(),
        }
    }
}

#[derive(Serialize)]
struct StatusJson<'a> {
    #[serde(flatten)]
    total: HubStatusJson<'a>,
    hubs: Vec<HubStatusJson<'a>>,
}

impl ToJson for Vec<HubStatus> {
    const EVENT: &'static str = "status";

    fn to_fields(&self) -> impl Serialize {
        StatusJson { total: HubStatusJson::new(self), hubs: self.chunks(1).map(HubStatusJson::new).collect() }
    }
}

#[derive(Serialize)]
struct RecoveryJson {
    outcome: &'static str,
    tip: Option<Oid>,
    dropped: usize,
}

impl ToJson for RecoveryReport {
    const EVENT: &'static str = "recovered";

    fn to_fields(&self) -> impl Serialize {
        RecoveryJson { outcome: self.outcome.get_name(), tip: self.tip, dropped: self.dropped_count }
    }
}

#[derive(Serialize)]
struct ClientAccessJson<'a> {
    client: &'a str,
    can_send: bool,
    can_receive: bool,
}

impl<'a> ClientAccessJson<'a> {
    fn new(access: &'a ClientAccess) -> Self {
        Self { client: &access.client, can_send: access.can_send, can_receive: access.can_receive }
    }
}

#[derive(Serialize)]
struct CheckJson<'a> {
    check: &'static str,
    hub: Option<&'a str>,
    ok: bool,
    detail: &'a str,
    fix: Option<&'a str>,
    #[serde(flatten)]
    access: Option<ClientAccessJson<'a>>,
}

impl ToJson for CheckResult {
    const EVENT: &'static str = "check";

    fn to_fields(&self) -> impl Serialize {
        CheckJson {
            check: self.subject.get_name(),
            hub: self.hub.as_deref(),
            ok: self.is_ok,
            detail: &self.detail,
            fix: self.fix.as_deref(),
            access: self.access.as_ref().map(ClientAccessJson::new),
        }
    }
}
