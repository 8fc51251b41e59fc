//! Verdicts, keys, trust settings and screening.

use serde::Serialize;

use super::{ToJson, define_event};
use crate::admin::KeyReport;
use crate::fold::Finding;
use crate::format::{MessageId, Name, Oid, Untrusted};
use crate::query::MessageView;
use crate::render::names::OutputName;
use crate::render::{AuditResult, VerificationResult};
use crate::trust::{Tier, Verdict, WakePolicy};

#[derive(Serialize)]
pub(super) struct TrustJson<'a> {
    status: &'static str,
    fpr: Option<&'a str>,
    detail: &'static str,
}

impl<'a> TrustJson<'a> {
    pub(super) fn new(verdict: &'a Verdict) -> Self {
        Self { status: verdict.status.get_name(), fpr: verdict.fpr.as_deref(), detail: verdict.detail }
    }
}

/// `confirm-key --import` parses `role` and `fpr`.
#[derive(Serialize)]
struct KeyJson<'a> {
    role: &'a Name,
    fpr: &'a str,
    confirmed: bool,
}

impl ToJson for KeyReport {
    const EVENT: &'static str = "key";

    fn to_fields(&self) -> impl Serialize {
        KeyJson { role: &self.role, fpr: &self.fingerprint, confirmed: self.is_confirmed }
    }
}

#[derive(Serialize)]
struct VerificationJson<'a> {
    ok: bool,
    id: &'a MessageId,
    from: &'a Untrusted,
    commit: Oid,
    trust: TrustJson<'a>,
}

impl ToJson for VerificationResult<'_> {
    const EVENT: &'static str = "verify";

    fn to_fields(&self) -> impl Serialize {
        let view = self.message;
        VerificationJson {
            ok: self.is_ok(),
            id: &view.message.header.id,
            from: &view.message.header.from,
            commit: view.commit,
            trust: TrustJson::new(&view.trust),
        }
    }
}

#[derive(Serialize)]
struct UnsignedMessageJson<'a> {
    id: &'a MessageId,
    trust: TrustJson<'a>,
}

impl<'a> UnsignedMessageJson<'a> {
    fn new(view: &'a MessageView) -> Self {
        Self { id: &view.message.header.id, trust: TrustJson::new(&view.trust) }
    }
}

#[derive(Serialize)]
struct FailingRoleJson<'a> {
    role: &'a Name,
    status: &'static str,
}

#[derive(Serialize)]
struct AuditJson<'a> {
    ok: bool,
    messages: usize,
    signed: usize,
    unsigned: Vec<UnsignedMessageJson<'a>>,
    doubted_roles: Vec<FailingRoleJson<'a>>,
    tampering: &'a [Finding],
}

impl ToJson for AuditResult<'_> {
    const EVENT: &'static str = "verify";

    fn to_fields(&self) -> impl Serialize {
        let audit = self.audit;
        let failing_roles =
            self.list_failing_roles().map(|(role, status)| FailingRoleJson { role, status: status.get_name() });
        AuditJson {
            ok: self.is_ok(),
            messages: audit.message_count,
            signed: audit.message_count - audit.unsigned_messages.len(),
            unsigned: audit.unsigned_messages.iter().map(UnsignedMessageJson::new).collect(),
            doubted_roles: failing_roles.collect(),
            tampering: &audit.tampering_findings,
        }
    }
}

#[derive(Serialize)]
pub(crate) struct TrustSettings {
    pub hub: String,
    pub tier: Tier,
    pub wake: WakePolicy,
}

define_event!(TrustSettings, "trust");

#[derive(Serialize)]
pub(crate) struct ScreenResult {
    /// The reason for flagging the text.
    pub screen: Option<&'static str>,
    pub flagged: bool,
    pub tier: Tier,
}

define_event!(ScreenResult, "screen");
