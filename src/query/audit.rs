//! The `verify` report for the whole log.

use super::message::MessageView;
use super::snapshot::Snapshot;
use crate::error::Result;
use crate::fold::{AlarmKind, Finding};
use crate::format::Name;
use crate::replica::Replica;
use crate::trust::Status;

/// The result of verifying the whole log.
pub(crate) struct Audit {
    pub message_count: usize,
    pub unsigned_messages: Vec<MessageView>,
    /// Roles that have sent a message and whose key status is not `verified`.
    pub unverified_roles: Vec<(Name, Status)>,
    pub tampering_findings: Vec<Finding>,
}

impl Audit {
    /// `is_strict` also requires that every key is confirmed.
    pub(crate) fn is_passing(&self, is_strict: bool) -> bool {
        let is_acceptable = |(_, status): &(Name, Status)| status.is_acceptable(is_strict);
        self.unsigned_messages.is_empty()
            && self.tampering_findings.is_empty()
            && self.unverified_roles.iter().all(is_acceptable)
    }
}

/// Reports the verdicts of the fold, which checked each commit once.
pub(crate) fn audit_log(replica: &Replica) -> Result<Audit> {
    let snapshot = Snapshot::open(replica)?;
    let activity = replica.index.list_topic_activity()?;
    let unsigned_messages = snapshot.build_views(replica.index.list_unsigned_messages()?)?;
    let authors =
        snapshot.list_senders()?.into_iter().filter(|sender| activity.iter().any(|row| row.author == sender.role.name));
    let key_statuses = authors.map(|sender| (sender.role.name, sender.trust.status));
    let mut tampering_findings = replica.index.list_findings_after(0)?;
    tampering_findings.retain(|finding| finding.kind.is_tampering());
    let is_rewritten = replica.store.load_hub_record()?.is_rewritten;
    let rewrites =
        replica.store.list_alarms()?.into_iter().filter(|alarm| {
            alarm.finding.kind == AlarmKind::RewrittenHistory && (is_rewritten || !alarm.is_acknowledged)
        });
    tampering_findings.extend(rewrites.map(|alarm| alarm.finding));
    Ok(Audit {
        message_count: unsigned_messages.len() + activity.iter().map(|row| row.message_count as usize).sum::<usize>(),
        unverified_roles: key_statuses.filter(|(_, status)| *status != Status::Verified).collect(),
        unsigned_messages,
        tampering_findings,
    })
}
