//! Applies signed messages to the board, and notifies the roles that a transition affects.

use jiff::Timestamp;

use super::board::{ActiveClaim, IgnoreReason, Request, Status, apply_transition};
use super::mail::ResolvedRecipients;
use super::wake::Route;
use super::{AlarmKind, BranchKind, Change, Fold, Ledger, Seq, Violation};
use crate::error::Result;
use crate::format::{Header, Kind, MessageId, Name, Oid, parse_version_range};
use crate::trust::Signed;

/// A claim that displaced another. Whether it was legitimate depends on presence, which the fold never reads.
#[derive(Debug, Clone)]
pub struct Takeover {
    pub commit: Oid,
    pub request: MessageId,
    pub new_holder: Name,
    pub claimed_at: Timestamp,
    /// The claim that it displaced.
    pub displaced_claim: ActiveClaim,
}

/// Enough distinct tags to show that they conflict.
const MAX_PROJECTS: usize = 8;

impl<L: Ledger> Fold<'_, L> {
    pub(super) fn apply_to_board(
        &mut self,
        change: &Change,
        seq: Seq,
        event: &Signed<&Header>,
        addressees: ResolvedRecipients,
    ) -> Result<()> {
        if self.commit.branch_kind == BranchKind::Discarded {
            if event.kind.is_transition() || event.kind == Kind::Request || event.supersedes.is_some() {
                self.record_ignored(seq, &event.id, IgnoreReason::DiscardedByMerge)?;
            }
            return Ok(());
        }
        if event.kind == Kind::Supersede || event.supersedes.is_some() {
            self.apply_to_target(change, seq, event, &Kind::Supersede, event.supersedes.as_ref())?;
        }
        if let (Kind::Require, Some(Ok(range))) =
            (&event.kind, event.requires.as_ref().map(|range| parse_version_range(range.raw())))
        {
            self.ledger.set_version_requirement(seq, &range)?;
        }
        if event.kind.is_transition() {
            self.apply_to_target(change, seq, event, &event.kind, event.of.as_ref())
        } else if event.kind == Kind::Request {
            self.open_request(seq, event, addressees)
        } else if event.kind == Kind::Resolve {
            self.resolve_conflict(event)
        } else {
            self.add_project_tag_from_reply(event)
        }
    }

    fn open_request(&mut self, seq: Seq, event: &Signed<&Header>, addressees: ResolvedRecipients) -> Result<()> {
        let mut after = Vec::new();
        for reference in &event.after {
            let id = self.ledger.resolve_reference(reference)?.map_or(reference.clone(), |message| message.id);
            if self.ledger.find_request(&id)?.is_none() {
                // It still opens, with an unsatisfiable dependency.
                self.violations.push(Violation::Ignored(id.clone(), IgnoreReason::NotARequest));
            }
            after.push(id);
        }
        self.ledger.put_request(&Request {
            seq,
            id: event.id.clone(),
            requester: event.get_signer().clone(),
            topic: event.topic(),
            priority: event.priority.unwrap_or_default(),
            addressees: addressees.roles,
            to_everyone: addressees.includes_everyone,
            after,
            status: Status::Open,
            active_claim: None,
            claimants: Vec::new(),
            deferred: event.defer,
            contested: false,
            resolution: None,
            last_transition: None,
            own_project: event.project().cloned(),
            projects: event.project().cloned().into_iter().collect(),
        })
    }

    fn apply_to_target(
        &mut self,
        change: &Change,
        seq: Seq,
        event: &Signed<&Header>,
        kind: &Kind,
        target: Option<&MessageId>,
    ) -> Result<()> {
        let Some(reference) = target else {
            return self.record_ignored(seq, &event.id, IgnoreReason::NoTarget);
        };
        let Some(target) = self.ledger.resolve_reference(reference)? else {
            return self.record_ignored(seq, reference, IgnoreReason::UnknownTarget);
        };
        let Some(before) = self.ledger.find_request(&target.id)? else {
            return match kind {
                Kind::Supersede if target.author.as_ref() == Some(event.get_signer()) => Ok(()),
                Kind::Supersede => self.record_ignored(seq, &target.id, IgnoreReason::NotPermitted("its author")),
                _ => self.record_ignored(seq, &target.id, IgnoreReason::NotARequest),
            };
        };
        if self.is_concurrent_with_last_transition(&before)? {
            self.ledger.put_request(&Request { contested: true, ..before })?;
            let detail = format!(
                "both sides of a merge moved request {}: the {kind} by {} is ignored",
                target.id.as_short_str(),
                event.get_signer()
            );
            self.report_finding(AlarmKind::ConflictingMerge, change, Some(event.get_signer()), detail)?;
            return self.record_ignored(seq, &target.id, IgnoreReason::Concurrent);
        }
        // This stops the claim from being published. A claim that another client publishes still applies.
        if before.contested && *kind == Kind::Claim {
            self.violations.push(Violation::Ignored(target.id.clone(), IgnoreReason::Contested));
        }
        match apply_transition(&before, kind, event) {
            Ok(mut after) => {
                if kind.is_transition() {
                    add_project_tag(&mut after, event);
                }
                self.ledger.put_request(&after)?;
                self.notify_affected_roles(seq, event, &before, &after)
            }
            Err(reason) => self.record_ignored(seq, &target.id, reason),
        }
    }

    fn is_concurrent_with_last_transition(&self, request: &Request) -> Result<bool> {
        let Some(last_transition) =
            request.last_transition.as_ref().filter(|_| self.commit.branch_kind == BranchKind::Side)
        else {
            return Ok(false);
        };
        Ok(self.ledger.find_message(&last_transition.id)?.is_some_and(|message| !self.ledger.is_ancestor(message.seq)))
    }

    fn resolve_conflict(&self, event: &Signed<&Header>) -> Result<()> {
        let request = event.of.as_ref().map(|id| self.ledger.find_request(id)).transpose()?.flatten();
        let request = request.filter(|_| self.commit.branch_kind == BranchKind::Main);
        request.map_or(Ok(()), |request| self.ledger.put_request(&Request { contested: false, ..request }))
    }

    /// Delivers a transition to the affected roles, regardless of its recipients.
    fn notify_affected_roles(
        &mut self,
        seq: Seq,
        event: &Signed<&Header>,
        before: &Request,
        after: &Request,
    ) -> Result<()> {
        let mut affected = Vec::new();
        if let Some(displaced @ ActiveClaim { role: former_holder, .. }) =
            before.active_claim.as_ref().filter(|claim| after.get_holder() != Some(&claim.role))
        {
            affected.push(former_holder.clone());
            if after.active_claim.is_some() {
                affected.push(after.requester.clone());
                self.outcome.takeovers.push(Takeover {
                    commit: self.commit.id,
                    request: after.id.clone(),
                    new_holder: event.get_signer().clone(),
                    displaced_claim: displaced.clone(),
                    claimed_at: event.parse_timestamp().unwrap_or(self.commit.time),
                });
            }
        }
        if after.is_abandoned() {
            affected.extend(self.ledger.list_dependents(&after.id)?.into_iter().map(|dependent| dependent.requester));
        }
        if event.kind.get_spec().is_report && after.requester != *event.get_signer() {
            self.ledger.deliver_message(seq, Some(&after.requester), Route::To)?;
        }
        let mut recipients = affected.iter().filter(|&role| role != event.get_signer());
        recipients.try_for_each(|role| self.ledger.deliver_message(seq, Some(role), Route::Affected))
    }

    fn add_project_tag_from_reply(&self, reply: &Signed<&Header>) -> Result<()> {
        if let (Some(_), Some(parent)) = (reply.project(), &reply.reply_to)
            && let Some(mut request) = self.ledger.find_request(parent)?
        {
            add_project_tag(&mut request, reply);
            self.ledger.put_request(&request)?;
        }
        Ok(())
    }

    fn record_ignored(&mut self, seq: Seq, request: &MessageId, reason: IgnoreReason) -> Result<()> {
        self.ledger.mark_ignored(seq, &reason.to_string())?;
        self.violations.push(Violation::Ignored(request.clone(), reason));
        Ok(())
    }
}

fn add_project_tag(request: &mut Request, event: &Header) {
    if let Some(project) = event.project() {
        request.projects.retain(|existing| existing != project);
        request.projects.truncate(MAX_PROJECTS);
        request.projects.push(project.clone());
    }
}
