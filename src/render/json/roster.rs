//! Roles and groups.

use jiff::Timestamp;
use serde::Serialize;

use super::ToJson;
use super::trust::TrustJson;
use crate::fold::Group;
use crate::fold::liveness::Liveness;
use crate::format::{Intent, Name, Untrusted};
use crate::query::Member;
use crate::render::names::OutputName;

#[derive(Serialize)]
struct RoleJson<'a> {
    role: &'a Name,
    display: &'a str,
    desc: Option<&'a Untrusted>,
    host: Option<&'a Untrusted>,
    expected_host: Option<&'a Untrusted>,
    aliases: &'a [Untrusted],
    pubkey: Option<&'a Untrusted>,
    status: Intent,
    trust: TrustJson<'a>,
    liveness: Option<&'static str>,
    live: bool,
    last_seen: Option<Timestamp>,
    last_posted: Option<Timestamp>,
    groups: &'a [Name],
    lookalike: bool,
    screen: Option<&'static str>,
    key_mismatch: bool,
}

impl ToJson for Member {
    const EVENT: &'static str = "role";

    fn to_fields(&self) -> impl Serialize {
        let card = &self.card;
        RoleJson {
            role: &self.role,
            display: card.display.as_ref().map_or(self.role.as_str(), Untrusted::raw),
            desc: card.desc.as_ref(),
            host: self.get_host(),
            expected_host: card.host.as_ref(),
            aliases: &card.aliases,
            pubkey: card.pubkey.as_ref(),
            status: card.status.unwrap_or_default(),
            trust: TrustJson::new(&self.trust),
            liveness: self.liveness.as_ref().map(OutputName::get_name),
            live: self.liveness == Some(Liveness::Up),
            last_seen: self.heartbeat.as_ref().map(|heartbeat| heartbeat.last_seen),
            last_posted: self.last_post.as_ref().map(|&(time, _)| time),
            groups: &self.groups,
            lookalike: self.is_lookalike,
            screen: self.detect_injection(),
            key_mismatch: self.has_key_mismatch,
        }
    }
}

#[derive(Serialize)]
struct GroupJson<'a> {
    name: &'a Name,
    owner: &'a Name,
    members: &'a [Name],
}

impl ToJson for Group {
    const EVENT: &'static str = "group";

    fn to_fields(&self) -> impl Serialize {
        GroupJson { name: &self.name, owner: &self.owner, members: &self.members }
    }
}
