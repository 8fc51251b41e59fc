//! Sets the fleet's version requirement.

use semver::VersionReq;

use crate::error::Result;
use crate::query::find_version_requirement;
use crate::replica::Seat;
use crate::send::{Action, Draft, SendOptions, Sent, send_draft};

/// Returns `None` if `range` is already the requirement.
pub(crate) fn set_requirement(seat: &Seat, range: VersionReq) -> Result<Option<Sent>> {
    seat.replica.require_online()?;
    if find_version_requirement(seat.replica)?.map_or(VersionReq::STAR, |requirement| requirement.range) == range {
        return Ok(None);
    }
    let summary = Some(format!("the fleet requires git-confer {range}"));
    let draft = Draft { summary, ..Action::Require { range }.into() };
    send_draft(seat, &draft, &SendOptions { no_queue: true, is_confirmed: false }).map(Some)
}
