//! Folds commits into a view: the roster, the mailboxes and the board. No I/O.
//!
//! The fold reads no clock, no pin and no heartbeat, so every reader of a log gets the same view.
//! It also validates unpublished commits: a send, a push and the gate accept a commit exactly when
//! it has no [`Violation`].

pub(crate) mod board;
mod event;
mod finding;
mod ledger;
pub(crate) mod liveness;
mod mail;
mod roster;
mod violation;
pub(crate) mod wake;
mod work;

pub(crate) use event::{BranchKind, Change, Commit, Content, Lineage};
pub(crate) use finding::{AlarmKind, Finding};
pub(crate) use ledger::{Group, Ledger, MessageRecord, NewMessage, Role, Seq};
pub(crate) use violation::{Violation, build_unknown_recipient_error};
pub(crate) use work::Takeover;

use std::collections::HashMap;

use crate::error::Result;
use crate::format::Name;
use crate::trust::{PublicKey, Signer};

/// Per commit. Findings are stored permanently, so a malicious commit must not create thousands.
const MAX_FINDINGS_PER_KIND: usize = 20;

/// The results of folding commits, other than the updates to the view.
#[derive(Debug, Default)]
pub struct FoldOutcome {
    pub new_bindings: Vec<(Name, PublicKey)>,
    pub findings: Vec<Finding>,
    pub takeovers: Vec<Takeover>,
}

/// Folds one commit into `ledger`, and returns every reason not to publish it.
pub fn fold_commit(ledger: &impl Ledger, commit: &Commit, outcome: &mut FoldOutcome) -> Result<Vec<Violation>> {
    let descends_from_root = ledger.append_commit(commit)?;
    let mut fold = Fold {
        ledger,
        commit,
        signer: commit.signer.filter(|_| descends_from_root),
        outcome,
        violations: Vec::new(),
        finding_counts: HashMap::new(),
    };
    if commit.is_merge() {
        fold.violations.push(Violation::Merge);
    }
    for change in &commit.changes {
        match &change.content {
            Content::Card(role, card) => fold.apply_card_change(change, role, card.as_ref())?,
            Content::Group(name, members) => fold.apply_group_change(change, name, members.as_ref())?,
            Content::Message(message) => fold.apply_message_change(change, message.as_ref())?,
            Content::Skipped(reason) => fold.report_skipped_file(change, reason)?,
            Content::IneffectiveLine(_) if commit.is_merge() => {}
            Content::IneffectiveLine(reason) => fold.report_finding(
                AlarmKind::MalformedFile,
                change,
                None,
                format!("in {}, {reason}", change.path.to_truncated_line(200)),
            )?,
        }
    }
    // A message is recorded with its author, so only other commits need a separate activity record.
    if let Some(signer) =
        fold.signer.filter(|_| !commit.changes.iter().any(|change| matches!(change.content, Content::Message(_))))
    {
        ledger.record_signer(signer.key())?;
    }
    let mut violations = fold.violations;
    match fold.signer {
        None => violations.insert(0, Violation::Unsigned),
        Some(signer) if !ledger.is_bound(signer.key())? => violations.push(Violation::UnknownKey),
        Some(_) => {}
    }
    Ok(violations)
}

/// One commit being folded.
struct Fold<'a, L> {
    ledger: &'a L,
    commit: &'a Commit,
    /// `None` for a commit from another hub's history, whoever signed it there.
    signer: Option<Signer>,
    outcome: &'a mut FoldOutcome,
    violations: Vec<Violation>,
    finding_counts: HashMap<AlarmKind, usize>,
}

impl<L: Ledger> Fold<'_, L> {
    fn report_finding(&mut self, kind: AlarmKind, change: &Change, role: Option<&Name>, detail: String) -> Result<()> {
        let finding_count = self.finding_counts.entry(kind).or_default();
        *finding_count += 1;
        let detail = match *finding_count {
            // Not capped, because each is displayed with its role.
            _ if kind == AlarmKind::KeyMismatch => detail,
            ..MAX_FINDINGS_PER_KIND => detail,
            MAX_FINDINGS_PER_KIND => format!("{detail}; any more of this kind in the commit are not listed"),
            _ => return Ok(()),
        };
        let finding =
            Finding { kind, commit: self.commit.id, path: Some(change.path.clone()), role: role.cloned(), detail };
        self.ledger.add_finding(&finding)?;
        self.violations.push(Violation::Finding(finding.clone()));
        self.outcome.findings.push(finding);
        Ok(())
    }

    fn report_skipped_file(&mut self, change: &Change, reason: impl std::fmt::Display) -> Result<()> {
        let detail = format!("{} was passed over: {reason}", change.path.to_truncated_line(200));
        self.report_finding(AlarmKind::MalformedFile, change, None, detail)
    }
}
