//! The message kinds, and the table of what each one means outside the fold.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use super::Untrusted;

/// A message's `type`. The wire name is the variant's name in lower case.
#[derive(
    Debug, Clone, Default, PartialEq, Eq, Display, EnumIter, EnumString, IntoStaticStr, Serialize, Deserialize,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[serde(from = "String", into = "String")]
pub enum Kind {
    #[default]
    Note,
    /// An acknowledgement: delivered like a note, and wakes nobody.
    Ack,
    Request,
    Claim,
    Release,
    Blocked,
    Defer,
    Done,
    Error,
    Reopen,
    Supersede,
    /// Sets the fleet's version requirement.
    Require,
    /// A person's acceptance of the board after both sides of a merge changed the request in `of`.
    Resolve,
    /// Delivered like a note, and never changes the board.
    #[strum(default)]
    Other(Untrusted),
}

/// One row of the table in [`Kind::get_spec`].
#[derive(Clone, Copy)]
pub(crate) struct KindSpec {
    /// It changes the status or the holder of the request that its `of` names.
    pub is_transition: bool,
    /// It is delivered to the requester, and wakes those who made or have held the request.
    pub is_report: bool,
    /// It wakes nobody unless another rule says so.
    pub is_silent: bool,
    /// It may wait in the outbox. Otherwise it is valid only on the tip that it was composed for.
    pub can_queue: bool,
    /// Its validity does not depend on recent commits, so it may be pushed without fetching first.
    pub can_skip_fetch: bool,
    /// `--to` and `--priority` apply to the message, and cannot be mistaken for an edit of the request.
    pub accepts_routing: bool,
    /// `append --type` accepts it.
    pub is_appendable: bool,
}

impl Kind {
    pub(crate) fn get_spec(&self) -> KindSpec {
        const MAIL: KindSpec = KindSpec {
            is_transition: false,
            is_report: false,
            is_silent: false,
            can_queue: true,
            can_skip_fetch: true,
            accepts_routing: true,
            is_appendable: true,
        };
        const TRANSITION: KindSpec =
            KindSpec { is_transition: true, is_silent: true, can_skip_fetch: false, accepts_routing: false, ..MAIL };
        match self {
            Self::Note | Self::Request => MAIL,
            Self::Ack => KindSpec { is_silent: true, ..MAIL },
            Self::Supersede => KindSpec { can_skip_fetch: false, ..MAIL },
            Self::Claim => KindSpec { can_queue: false, ..TRANSITION },
            Self::Defer | Self::Reopen => TRANSITION,
            Self::Release => KindSpec { is_report: true, ..TRANSITION },
            Self::Blocked | Self::Done | Self::Error => {
                KindSpec { is_report: true, accepts_routing: true, ..TRANSITION }
            }
            Self::Require | Self::Resolve => {
                KindSpec { is_silent: true, can_skip_fetch: false, is_appendable: false, ..MAIL }
            }
            Self::Other(_) => KindSpec { can_skip_fetch: false, is_appendable: false, ..MAIL },
        }
    }

    pub fn is_transition(&self) -> bool {
        self.get_spec().is_transition
    }

    /// The wire names that `append --type` accepts.
    pub(crate) fn list_appendable_names() -> impl Iterator<Item = &'static str> {
        <Self as strum::IntoEnumIterator>::iter().filter(|kind| kind.get_spec().is_appendable).map(Into::into)
    }
}
