//! Decides whether a message may start a turn in an idle agent, which is its only automatic effect.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::{Proximity, Status, Tier};

/// Which senders may start a turn. The operator configures it per hub.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[serde(rename_all = "kebab-case")]
pub enum WakePolicy {
    #[default]
    SameRepo,
    /// Also any sender whose key a person has confirmed. It has no effect on a foreign hub.
    Confirmed,
}

#[derive(Debug, Clone, Copy)]
pub struct WakeConditions {
    pub status: Status,
    pub proximity: Proximity,
    /// The role is in `to` by its own name, and not only through a group, `all` or `cc`.
    pub is_addressed_by_name: bool,
    pub tier: Tier,
    pub policy: WakePolicy,
}

/// A message for which this returns false stays in the inbox.
pub fn may_start_turn(
    WakeConditions { status, proximity, is_addressed_by_name: by_name, tier, policy }: WakeConditions,
) -> bool {
    let allows_confirmed_senders = policy == WakePolicy::Confirmed && tier != Tier::Foreign;
    by_name
        && status.is_signed()
        && match proximity {
            Proximity::SameRepo => true,
            Proximity::SameHost | Proximity::Relay => allows_confirmed_senders && status == Status::Verified,
            Proximity::Unknown => false,
        }
}
