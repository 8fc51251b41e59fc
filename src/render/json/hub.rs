//! Hubs, seats and invitations.

use serde::Serialize;

use super::{ToJson, define_event};
use crate::admin::{HubReport, Identity, MoveReport, SeatReport};
use crate::format::{Layout, MessageId, Name, Oid, Untrusted};
use crate::render::Invitation;
use crate::render::names::OutputName;
use crate::trust::Tier;

#[derive(Serialize)]
struct HubJson<'a> {
    hub: &'a str,
    hub_id: Option<Oid>,
    tip: Option<Oid>,
    layout: Layout,
    tier: Tier,
    local: bool,
    projects_own: bool,
    roles: usize,
    messages: usize,
    seats: &'a [Name],
    state: &'a str,
}

impl ToJson for HubReport {
    const EVENT: &'static str = "hub";

    fn to_fields(&self) -> impl Serialize {
        HubJson {
            hub: &self.hub,
            hub_id: self.hub_id,
            tip: self.tip,
            layout: self.layout,
            tier: self.tier,
            local: self.is_local,
            projects_own: self.is_project_default,
            roles: self.role_count,
            messages: self.message_count,
            seats: &self.seats,
            state: &self.state_directory,
        }
    }
}

#[derive(Serialize)]
struct MoveJson<'a> {
    from: &'a str,
    hub: &'a str,
    seats: &'a [Name],
    old_hub: Option<&'static str>,
}

impl ToJson for MoveReport {
    const EVENT: &'static str = "moved";

    fn to_fields(&self) -> impl Serialize {
        MoveJson {
            from: &self.old_address,
            hub: &self.new_address,
            seats: &self.seats,
            old_hub: self.old_hub.as_ref().map(OutputName::get_name),
        }
    }
}

#[derive(Serialize)]
struct IdentityJson<'a> {
    role: &'a Name,
    hub: &'a str,
    hub_id: Option<Oid>,
    layout: Layout,
    tier: Tier,
    fpr: &'a str,
    key_file: &'a str,
    bound: bool,
}

impl ToJson for Identity {
    const EVENT: &'static str = "seat";

    fn to_fields(&self) -> impl Serialize {
        IdentityJson {
            role: &self.role,
            hub: &self.hub,
            hub_id: self.hub_id,
            layout: self.layout,
            tier: self.tier,
            fpr: &self.fingerprint,
            key_file: &self.key_file,
            bound: self.is_bound,
        }
    }
}

#[derive(Serialize)]
struct SeatJson<'a> {
    role: &'a Name,
    hub: &'a str,
    dir: Option<&'a str>,
    gone: bool,
    pruned: bool,
    held: usize,
    unsent: usize,
}

impl ToJson for SeatReport {
    const EVENT: &'static str = "seat";

    fn to_fields(&self) -> impl Serialize {
        SeatJson {
            role: &self.role,
            hub: &self.hub,
            dir: self.directory.as_deref(),
            gone: self.is_missing,
            pruned: self.is_pruned,
            held: self.held_count,
            unsent: self.unsent_count,
        }
    }
}

#[derive(Serialize)]
struct InvitationJson<'a> {
    hub: &'a str,
    hub_id: Option<Oid>,
    role: Option<&'a Name>,
    commands: Vec<String>,
}

impl ToJson for Invitation {
    const EVENT: &'static str = "invite";

    fn to_fields(&self) -> impl Serialize {
        InvitationJson {
            hub: &self.hub.hub,
            hub_id: self.hub.hub_id,
            role: self.role.as_ref(),
            commands: self.list_commands(),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct HubSynced {
    pub hub: Untrusted,
    pub tip: Option<Oid>,
}

define_event!(HubSynced, "synced");

#[derive(Serialize)]
pub(crate) struct LeaveReport<'a> {
    pub role: &'a Name,
    pub hub: Untrusted,
    pub released: &'a [MessageId],
    /// Whether `--release` was given.
    #[serde(skip)]
    pub is_release: bool,
}

define_event!(LeaveReport<'_>, "left");

#[derive(Serialize)]
pub(crate) struct ServerListening<'a> {
    pub url: &'a str,
}

define_event!(ServerListening<'_>, "listening");
