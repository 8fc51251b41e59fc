//! Claiming requests.

use super::action::Action;
use super::compose::compose_message;
use super::draft::Draft;
use crate::context::NoticeLevel;
use crate::error::{Code, Failure, Result};
use crate::fold::board::{IgnoreReason, Request};
use crate::fold::liveness::Liveness;
use crate::format::{Header, Message};
use crate::query::{Snapshot, Task};
use crate::replica::Seat;
use crate::state::LiveSession;

/// Composes the claim for `draft` against the current board. Also returns whether the role already holds the request.
pub(crate) fn compose_claim(seat: &Seat, draft: &Draft, is_confirmed: bool) -> Result<(Message, bool)> {
    let (claim, task, is_forced) = if let Action::ClaimNext { lease_secs } = draft.action {
        let task = find_next_task(seat, draft)?;
        let action = Action::Claim { request: task.request.id.clone(), lease_secs };
        (compose_message(seat, &Draft { action, project: None, ..draft.clone() })?, task, true)
    } else {
        let claim = compose_message(seat, draft)?;
        let id = claim.header.get_subject_id();
        let request = seat.replica.index.find_request(id)?.ok_or_else(|| IgnoreReason::NotARequest.to_failure(id))?;
        let task = Snapshot::open(seat.replica)?.load_task(request)?;
        if !is_confirmed {
            check_claim_needs_no_confirmation(seat, &task)?;
        }
        (claim, task, is_confirmed)
    };
    assign_claim_to_session(seat, &task.request, is_forced)?;
    Ok((add_takeover(seat, claim, &task)?, task.request.get_holder() == Some(&seat.role)))
}

/// Returns the first ready request, by priority and then log order, that is addressed to this role and matches the
/// `topic` and `project` of `filter`.
pub(crate) fn find_next_task(seat: &Seat, filter: &Draft) -> Result<Task> {
    let snapshot = Snapshot::open(seat.replica)?;
    let task = seat.replica.index.find_map_unfinished_requests(|request| {
        let is_match = request.is_addressed_to(&seat.role)
            && filter.topic.as_ref().is_none_or(|topic| *topic == request.topic)
            && filter.project.as_ref().is_none_or(|project| request.is_in_project(project))
            && snapshot.compute_readiness(&request)?.is_ready;
        is_match.then(|| snapshot.load_task(request)).transpose()
    })?;
    task.ok_or_else(|| {
        let failure = Code::NothingReady
            .with_message(format!("no request is ready for {} on {}", seat.role, seat.replica.address));
        failure.with_hint("`git confer claim --next --wait` waits for one").into()
    })
}

/// Sets `claim.header.replaces` if the task's active claim has lapsed.
fn add_takeover(seat: &Seat, mut claim: Message, task: &Task) -> Result<Message> {
    let Some(active_claim) = task
        .request
        .active_claim
        .as_ref()
        .filter(|active_claim| active_claim.role != seat.role && !task.request.contested)
    else {
        return Ok(claim);
    };
    if task.readiness.is_lapsed {
        // The fold compares this timestamp with the holder's, whose clock may be ahead of ours.
        let timestamp =
            seat.replica.get_earliest_takeover_time(active_claim)?.max(seat.replica.context.get_truncated_time());
        (claim.header.replaces, claim.header.ts) = (Some(active_claim.claim_id.clone()), timestamp.to_string().into());
    } else if let Some(remaining) =
        task.readiness.time_to_lapse.filter(|_| task.readiness.holder_liveness != Some(Liveness::Up))
    {
        let minutes = remaining.as_secs().div_ceil(60);
        let failure = IgnoreReason::AlreadyClaimed(active_claim.role.clone()).to_failure(&task.request.id);
        let hint = format!(
            "the claim lapses if {} is inactive for {minutes} more minute(s); \
             `git confer claim --next --wait` waits for work",
            active_claim.role
        );
        return Err(failure.with_hint(hint).into());
    }
    Ok(claim)
}

pub(crate) fn is_claim_held(seat: &Seat, claim: &Header) -> Result<bool> {
    let request = claim.of.as_ref().map(|id| seat.replica.index.find_request(id)).transpose()?.flatten();
    Ok(request.is_some_and(|request| request.get_holder() == Some(&seat.role)))
}

/// Requires `--yes` only if the claim could succeed; otherwise the fold reports why it is refused.
fn check_claim_needs_no_confirmation(seat: &Seat, task: &Task) -> Result<()> {
    let request = &task.request;
    let is_available = !request.status.is_final() && (request.active_claim.is_none() || task.readiness.is_lapsed);
    let reason = match () {
        () if !is_available || request.get_holder() == Some(&seat.role) => return Ok(()),
        () if !request.is_addressed_to(&seat.role) => format!("is not addressed to {}", seat.role),
        () if !task.readiness.pending_dependencies.is_empty() => "has a dependency that is not completed".into(),
        () => return Ok(()),
    };
    let failure = Code::NeedsYes.with_message(format!("{} {reason}", request.id.as_short_str()));
    Err(failure.with_hint("run this again with --yes to claim it anyway").into())
}

/// The fold allows finishing a request before its dependencies, but that is rarely intended.
pub(crate) fn warn_if_dependencies_pending(seat: &Seat, draft: &Draft) -> Result<()> {
    if let Action::Finish { request: id, resolution: None } = &draft.action
        && let Some(request) = seat
            .replica
            .index
            .find_request(&seat.replica.find_header(id)?.id)?
            .filter(|request| !request.after.is_empty())
        && let Some(dependency) =
            Snapshot::open(seat.replica)?.compute_readiness(&request)?.pending_dependencies.first()
    {
        let warning =
            format!("{} depends on {}, which is not completed", request.id.as_short_str(), dependency.as_short_str());
        seat.replica.context.emit_notice(NoticeLevel::Warning, warning);
    }
    Ok(())
}

/// Records that the current session claims `request`. Unless `is_forced`, fails if another live session of this
/// role holds it. The caller holds the replica's lock.
pub(crate) fn assign_claim_to_session(seat: &Seat, request: &Request, is_forced: bool) -> Result<()> {
    let context = seat.replica.context;
    if !is_forced {
        check_session_owns_claim(seat, request)?;
    }
    let sessions = context.home.list_live_sessions()?;
    let current = LiveSession::find_current(&sessions, context.session.as_ref());
    let owner = sessions.iter().find(|session| session.has_claim(&seat.role, &request.id));
    match (request.get_holder() == Some(&seat.role), owner, current) {
        // The claim is about to be refused, and the holder may be another role on this machine.
        (false, ..)
            if request.active_claim.is_some()
                && !Snapshot::open(seat.replica)?.compute_readiness(request)?.is_lapsed =>
        {
            Ok(())
        }
        // A renewal from outside any session, such as an operator's shell, does not change the owner.
        (true, _, None) => Ok(()),
        _ => {
            owner.map(|owner| owner.set_claim(&seat.role, &request.id, false)).transpose()?;
            current.map_or(Ok(()), |current| current.set_claim(&seat.role, &request.id, true))
        }
    }
}

/// Fails if the role holds `request` through a live session other than the current one.
pub(crate) fn check_session_owns_claim(seat: &Seat, request: &Request) -> Result<()> {
    let (context, role) = (seat.replica.context, &seat.role);
    if request.get_holder() != Some(role) {
        return Ok(());
    }
    let sessions = context.home.list_live_sessions()?;
    if let Some(owner) = sessions.iter().find(|session| session.has_claim(role, &request.id))
        && LiveSession::find_current(&sessions, context.session.as_ref())
            .is_some_and(|current| !owner.is_same_session(current))
    {
        let (id, pid) = (request.id.as_short_str(), owner.client_pid);
        let failure = Code::AlreadyClaimed
            .with_message(format!("{id} is already claimed by another session of {role} (process {pid})"));
        let failure = failure.with_hint("leave it to that session; `git confer claim --next` takes other work");
        return Err(Failure { holder: Some(role.clone()), ..failure }.into());
    }
    Ok(())
}
