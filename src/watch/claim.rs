//! Waits for a request to claim.

use std::time::Duration;

use super::subscription::{ConnectivityChange, subscribe};
use crate::context::{Context, NoticeLevel, Selector};
use crate::error::{Code, Failure, Result};
use crate::send::{Draft, SendOptions, Sent, send_draft};

/// Retries `draft`, whose action must be `ClaimNext`, until it claims a request or `timeout` expires. Keeps waiting
/// during an outage.
pub(crate) fn claim_when_ready(
    context: &Context,
    selector: &Selector,
    draft: &Draft,
    timeout: Option<Duration>,
) -> Result<Sent> {
    context.resolve_single_hub(selector)?;
    let warn_about_outage = |change: &ConnectivityChange| {
        if let ConnectivityChange::Lost(stale) = change {
            context.emit_notice(NoticeLevel::Warning, format!("still waiting: {}", stale.reason));
        }
        Ok(())
    };
    let mut last_failure = Code::NothingReady.with_message("no request is ready");
    let sent = subscribe(context, selector, timeout)?.wait_until(warn_about_outage, |subscription| {
        let replica =
            subscription.iter_replicas().next().ok_or_else(|| context.build_no_seat_error("no hub is bound here"))?;
        replica.announce_alarms()?;
        last_failure = match send_draft(&replica.seat()?, draft, &SendOptions::default())
            .map_err(|error| Failure::of(&error))
        {
            Ok(sent) => return Ok(Some(sent)),
            Err(failure) if failure.code == Code::NothingReady => failure.with_hint("run this again to wait longer"),
            Err(failure) if failure.is_outage() && !selector.offline => failure,
            Err(failure) => return Err(failure.into()),
        };
        Ok(None)
    })?;
    Ok(sent.ok_or(last_failure)?)
}
