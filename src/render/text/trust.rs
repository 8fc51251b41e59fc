//! Verdicts, keys, trust settings and screening.

use super::{ToText, format_count};
use crate::admin::KeyReport;
use crate::format::Untrusted;
use crate::render::json::{ScreenResult, TrustSettings};
use crate::render::{AuditResult, VerificationResult};
use crate::trust::WakePolicy;

impl ToText for KeyReport {
    fn to_text(&self) -> String {
        format!(
            "{}  {}  {}",
            self.fingerprint,
            if self.is_confirmed { "confirmed  " } else { "first-sight" },
            self.role
        )
    }
}

impl ToText for VerificationResult<'_> {
    fn to_text(&self) -> String {
        let trust = &self.message.trust;
        let key = trust.fpr.as_ref().map(|fpr| format!(" ({fpr})")).unwrap_or_default();
        format!("{}\n{}: {}{key}", self.message.to_text(), trust.status, trust.detail)
    }
}

impl ToText for AuditResult<'_> {
    fn to_text(&self) -> String {
        let Self { replica, audit, .. } = self;
        let mut lines: Vec<_> = audit.unsigned_messages.iter().map(ToText::to_text).collect();
        lines.extend(audit.tampering_findings.iter().map(|finding| Untrusted::from(finding.to_string()).to_string()));
        lines.extend(self.list_failing_roles().map(|(role, status)| {
            replica.qualify_advice(&format!("the key of {role} is {status}: see `git confer confirm-key {role}`"))
        }));
        let (messages, tampering) =
            (format_count(audit.message_count, "message"), format_count(audit.tampering_findings.len(), "sign"));
        let verdict = if self.is_ok() { "ok" } else { "FAILED" };
        lines.push(format!(
            "{verdict}: {messages}, {} not signed, {tampering} of tampering",
            audit.unsigned_messages.len()
        ));
        lines.join("\n")
    }
}

impl ToText for TrustSettings {
    fn to_text(&self) -> String {
        let Self { tier, wake, .. } = self;
        let senders = match wake {
            WakePolicy::SameRepo => "this project's worktrees",
            WakePolicy::Confirmed => "this project's worktrees or a confirmed key",
        };
        format!("{tier}: {}\nwake {wake}: mail by name from {senders} may start a turn", tier.get_advice())
    }
}

impl ToText for ScreenResult {
    fn to_text(&self) -> String {
        self.screen.map_or("clean".into(), |reason| format!("⚠ screen: {reason}"))
    }
}
