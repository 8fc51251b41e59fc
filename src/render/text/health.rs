//! Status, alarms, checks and recovery.

use super::{ToText, format_count, format_duration, format_work};
use crate::admin::{CheckResult, HubStatus, RecoveryOutcome, RecoveryReport};
use crate::format::{Untrusted, quote_shell_word};
use crate::render::names::OutputName;
use crate::replica::Staleness;
use crate::state::Alarm;

impl ToText for Staleness {
    fn to_text(&self) -> String {
        let age = self.age_secs.map_or("of unknown age".into(), |secs| format!("{} old", format_duration(secs)));
        let hint = self.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        Untrusted::from(format!("this view is stale ({age}): {}{hint}", self.reason)).to_string()
    }
}

impl ToText for Alarm {
    fn to_text(&self) -> String {
        let marker = if self.finding.kind.is_serious() { '‼' } else { '·' };
        let state = if self.is_acknowledged { " (acknowledged)" } else { "" };
        format!("{} {marker} {}{state}", self.get_short_id(), Untrusted::from(self.finding.to_string()))
    }
}

const MAX_ALARMS_IN_STATUS: usize = 10;

impl HubStatus {
    fn format_report(&self) -> String {
        let role = self.role.as_ref().map_or("no role".into(), ToString::to_string);
        let hub_flag = format!("--hub {}", quote_shell_word(&self.hub));
        let verdict = if self.is_healthy() { "ok" } else { "needs attention" };
        let mut lines =
            vec![format!("{role} on {} ({} hub): {verdict}", Untrusted::from(self.hub.as_str()), self.tier)];
        lines.extend(self.stale.as_ref().map(ToText::to_text));
        lines.extend(
            (self.is_rewritten && self.stale.is_none())
                .then(|| format!("the hub's history was rewritten: see `git confer alarms {hub_flag}`")),
        );
        lines.extend(self.key_error.as_deref().map(|problem| Untrusted::from(problem).to_string()));
        lines.push(format!(
            "{} unread, {} queued, {} refused",
            self.unread_count, self.pending_count, self.refused_count
        ));
        let mut alarms: Vec<_> = self.alarms.iter().collect();
        alarms.sort_by_key(|alarm| alarm.finding.kind != crate::fold::AlarmKind::KeyMismatch);
        lines.extend(alarms.iter().take(MAX_ALARMS_IN_STATUS).map(|alarm| alarm.to_text()));
        if alarms.len() > MAX_ALARMS_IN_STATUS {
            lines.push(format!("{} in all: `git confer alarms {hub_flag}`", format_count(alarms.len(), "alarm")));
        }
        lines.extend(
            self.role.as_ref().filter(|_| !self.work.tasks.is_empty()).map(|role| format_work(role, &self.work)),
        );
        lines.join("\n")
    }
}

impl ToText for Vec<HubStatus> {
    fn to_text(&self) -> String {
        self.iter().map(HubStatus::format_report).collect::<Vec<_>>().join("\n\n")
    }
}

impl ToText for RecoveryReport {
    fn to_text(&self) -> String {
        let tip = self.tip.map(|tip| tip.to_short_hex()).unwrap_or_default();
        match self.outcome {
            RecoveryOutcome::NotNeeded => format!("nothing to recover: the hub has the accepted history, at {tip}"),
            RecoveryOutcome::FastForwarded => format!("restored: the hub has the accepted history again, at {tip}"),
            RecoveryOutcome::Merged => format!(
                "restored, at {tip}, with the mail sent since the rewrite; a machine that had accepted the rewritten \
                history now runs `git confer recover --accept`"
            ),
            RecoveryOutcome::Resolved => format!("resolved, at {tip}: the contested requests can be claimed again"),
            RecoveryOutcome::Accepted => {
                format!(
                    "accepted the hub's history, at {tip}; {} dropped",
                    format_count(self.dropped_count, "signed message")
                )
            }
        }
    }
}

impl ToText for CheckResult {
    fn to_text(&self) -> String {
        let marker = match (self.is_ok, &self.fix) {
            (true, None) => '✓',
            (true, Some(_)) => '·',
            (false, _) => '⚠',
        };
        let fix = self.fix.as_deref().map(|fix| format!("\n    {}", Untrusted::from(fix))).unwrap_or_default();
        format!("{marker} {}: {}{fix}", self.subject.get_name(), Untrusted::from(self.detail.as_str()))
    }
}

/// Groups `checks` by hub, and appends the number that failed.
pub(crate) fn format_checks(checks: &[CheckResult]) -> String {
    let mut lines = Vec::new();
    for group in checks.chunk_by(|left, right| left.hub == right.hub) {
        lines.extend(group[0].hub.as_deref().map(|hub| format!("On {}:", Untrusted::from(hub))));
        lines.extend(group.iter().map(CheckResult::to_text));
    }
    lines.push(format_count(checks.iter().filter(|check| !check.is_ok).count(), "problem"));
    lines.join("\n")
}
