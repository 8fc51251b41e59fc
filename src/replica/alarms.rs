//! Announces, lists and acknowledges alarms.

use super::Replica;
use crate::context::NoticeLevel;
use crate::error::{Code, Result};
use crate::fold::{AlarmKind, Finding};
use crate::format::Name;
use crate::state::Alarm;

const MAX_ANNOUNCED_COUNT: usize = 10;

impl Replica<'_> {
    /// Returns the unacknowledged serious alarms, and every key mismatch.
    pub(crate) fn list_active_alarms(&self) -> Result<Vec<Alarm>> {
        let mut alarms = self.store.list_alarms()?;
        alarms.retain(|alarm| {
            alarm.finding.kind == AlarmKind::KeyMismatch || (alarm.finding.kind.is_serious() && !alarm.is_acknowledged)
        });
        Ok(alarms)
    }

    /// Returns all alarms, including acknowledged ones, oldest first.
    pub(crate) fn list_alarms(&self) -> Result<Vec<Alarm>> {
        self.store.list_alarms()
    }

    /// Acknowledges the alarm whose id starts or ends with `fragment`, or every alarm if `fragment` is `all`.
    pub(crate) fn acknowledge_alarms(&self, fragment: &str) -> Result<Vec<Alarm>> {
        let fragment = fragment.trim().to_ascii_lowercase();
        let mut alarms = self.store.list_alarms()?;
        if fragment != Name::EVERYONE {
            alarms.retain(|alarm| alarm.id.starts_with(&fragment) || alarm.id.ends_with(&fragment));
            if alarms.len() != 1 {
                let code = if alarms.is_empty() { Code::UnknownId } else { Code::AmbiguousId };
                let failure = code.with_message(format!("{} alarms match `{fragment}`", alarms.len()));
                return Err(failure.with_hint("`git confer alarms` lists their ids").into());
            }
        }
        self.store
            .with_write_transaction(|| alarms.iter().try_for_each(|alarm| self.store.acknowledge_alarm(&alarm.id)))?;
        Ok(alarms.into_iter().map(|alarm| Alarm { is_acknowledged: true, ..alarm }).collect())
    }

    /// Emits a notice for each alarm that no command on this machine has announced yet.
    pub(crate) fn announce_alarms(&self) -> Result<()> {
        self.store.take_unannounced_findings().map(|findings| self.announce_findings(findings))
    }

    pub(crate) fn announce_findings(&self, mut findings: Vec<Finding>) {
        if !findings.is_empty() {
            self.select_for_advice();
        }
        findings.sort_by_key(|finding| (finding.kind != AlarmKind::KeyMismatch, !finding.kind.is_serious()));
        for finding in findings.iter().take(MAX_ANNOUNCED_COUNT) {
            let level = if finding.kind.is_serious() { NoticeLevel::Alarm } else { NoticeLevel::Warning };
            self.context.emit_notice(level, finding.to_string());
        }
        if let omitted_count @ 1.. = findings.len().saturating_sub(MAX_ANNOUNCED_COUNT) {
            self.context
                .emit_notice(NoticeLevel::Warning, format!("and {omitted_count} more: `git confer alarms` lists them"));
        }
    }
}
