//! Opens the replicas that a selector resolves to.

use super::Replica;
use super::lookup::build_unknown_id_error;
use super::seat::Seat;
use super::sync::SyncPolicy;
use crate::context::{Context, ResolvedHub, Selector, require_single_hub};
use crate::error::{Code, Failure, Result};
use crate::format::MessageId;

impl<'a> Replica<'a> {
    /// With [`SyncPolicy::Fetch`], which commands use, it also records activity and announces new alarms.
    pub(crate) fn open(
        context: &'a Context,
        resolved_hub: ResolvedHub,
        selector: &Selector,
        policy: SyncPolicy,
    ) -> Result<Self> {
        context.advice_scope.set_resolved_hub(Some(resolved_hub.clone()));
        let given_key = selector.signing_key.as_ref().map(|key_file| context.place.cwd.join(key_file));
        let replica = Self {
            roles: resolved_hub.roles,
            explicit_key_file: given_key,
            offline: selector.offline,
            ..Self::load(context, &resolved_hub.hub)?
        };
        replica.sync(policy)?;
        if policy == SyncPolicy::Fetch {
            replica.require_history()?;
            replica.find_seat()?.iter().for_each(Seat::record_command);
            replica.announce_alarms()?;
        }
        Ok(replica)
    }
}

/// Returns one result per hub that `selector` resolves to, so that one hub's failure does not affect the others.
pub(crate) fn open_replicas<'a>(
    context: &'a Context,
    selector: &Selector,
    policy: SyncPolicy,
) -> Result<Vec<Result<Replica<'a>>>> {
    loop {
        let resolved_hubs = context.resolve_hubs(selector)?;
        let open = |resolved_hub: &ResolvedHub| {
            // Each hub gets the full timeout, even if the previous one timed out.
            context.deadline.renew();
            let replica = Replica::open(context, resolved_hub.clone(), selector, policy);
            if resolved_hubs.len() == 1 {
                return replica;
            }
            let replica = replica.map_err(|error| context.qualify_failure(&error).into());
            context.advice_scope.clear();
            replica
        };
        let replicas: Vec<_> = resolved_hubs.iter().map(open).collect();
        let has_moved =
            |replica: &Result<_>| replica.as_ref().is_err_and(|error| Failure::of(error).code == Code::HubMoved);
        // Another process may have moved a hub after it was resolved.
        if !replicas.iter().any(has_moved) || context.resolve_hubs(selector)? == resolved_hubs {
            return Ok(replicas);
        }
    }
}

/// Returns the synced replica that contains the message `id`. If `id` is `None`, `selector` must resolve to one hub.
pub(crate) fn select_replica<'a>(
    context: &'a Context,
    selector: &Selector,
    id: Option<&MessageId>,
) -> Result<Replica<'a>> {
    let Some(id) = id else {
        return context.with_resolved_hubs(selector, |resolved_hubs| {
            Replica::open(context, require_single_hub(resolved_hubs)?, selector, SyncPolicy::Fetch)
        });
    };
    let replicas = open_replicas(context, selector, SyncPolicy::Fetch)?;
    let (hub_count, mut candidates) = (replicas.len(), Vec::new());
    for replica in replicas {
        let replica = replica?;
        if hub_count == 1
            || !replica.index.list_fragment_matches(id)?.is_empty()
            || replica.find_outbox_item(id).is_ok()
        {
            candidates.push(replica);
        }
    }
    if candidates.len() > 1 {
        let failure = Code::AmbiguousId.with_message(format!("{id} matches messages on more than one hub"));
        return Err(failure.with_hint("give more of the id, or --hub").into());
    }
    let hint = "`git confer inbox` and `git confer status` list ids from every hub";
    let replica = candidates.pop().ok_or_else(|| Failure::of(&build_unknown_id_error(id)).with_hint(hint))?;
    replica.select_for_advice();
    Ok(replica)
}
