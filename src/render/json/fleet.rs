//! Reports that are derived from heartbeats, and the version requirement.

use jiff::Timestamp;
use semver::{Version, VersionReq};
use serde::Serialize;

use super::ToJson;
use crate::fold::liveness::Liveness;
use crate::format::{Intent, MessageId, Name, Untrusted};
use crate::query::{Fleet, Member, Receipts, VersionRequirement};
use crate::render::names::OutputName;

#[derive(Serialize)]
struct ReceiptsJson<'a> {
    id: &'a MessageId,
    seen_by: &'a [Name],
    pending_by: &'a [Name],
    no_heartbeat_by: &'a [Name],
}

impl ToJson for Receipts {
    const EVENT: &'static str = "seen";

    fn to_fields(&self) -> impl Serialize {
        ReceiptsJson {
            id: &self.id,
            seen_by: &self.seen_by,
            pending_by: &self.pending_by,
            no_heartbeat_by: &self.no_heartbeat_by,
        }
    }
}

#[derive(Serialize)]
struct RequirementJson<'a> {
    requires: Option<&'a VersionReq>,
    by: Option<&'a Name>,
    id: Option<&'a MessageId>,
}

impl ToJson for Option<VersionRequirement> {
    const EVENT: &'static str = "require";

    fn to_fields(&self) -> impl Serialize {
        RequirementJson {
            requires: self.as_ref().map(|requirement| &requirement.range),
            by: self.as_ref().map(|requirement| &requirement.author),
            id: self.as_ref().map(|requirement| &requirement.id),
        }
    }
}

#[derive(Serialize)]
struct AgentJson<'a> {
    role: &'a Name,
    host: Option<&'a Untrusted>,
    status: Intent,
    liveness: Option<&'static str>,
    live: bool,
    client: Option<&'a Untrusted>,
    version: Option<Version>,
    build: Option<&'a Untrusted>,
    satisfies_floor: Option<bool>,
    last_seen: Option<Timestamp>,
    age_secs: Option<i64>,
}

impl<'a> AgentJson<'a> {
    fn new(fleet: &Fleet, member: &'a Member) -> Self {
        let heartbeat = member.heartbeat.as_ref();
        Self {
            role: &member.role,
            host: heartbeat.and_then(|heartbeat| heartbeat.host.as_ref()),
            status: member.card.status.unwrap_or_default(),
            liveness: member.liveness.as_ref().map(OutputName::get_name),
            live: member.liveness == Some(Liveness::Up),
            client: heartbeat.and_then(|heartbeat| heartbeat.client.as_ref()),
            version: heartbeat.and_then(|heartbeat| heartbeat.parse_client_version()),
            build: heartbeat.and_then(|heartbeat| heartbeat.build.as_ref()),
            satisfies_floor: fleet.satisfies_requirement(member),
            last_seen: heartbeat.map(|heartbeat| heartbeat.last_seen),
            age_secs: member.get_heartbeat_age_secs(),
        }
    }
}

#[derive(Serialize)]
struct FleetJson<'a> {
    ok: bool,
    requires: Option<&'a VersionReq>,
    agents: Vec<AgentJson<'a>>,
}

impl ToJson for Fleet {
    const EVENT: &'static str = "fleet";

    fn to_fields(&self) -> impl Serialize {
        FleetJson {
            ok: self.is_up_to_date(),
            requires: self.requirement.as_ref().map(|requirement| &requirement.range),
            agents: self.members.iter().map(|member| AgentJson::new(self, member)).collect(),
        }
    }
}
