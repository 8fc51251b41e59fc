//! The fleet's client versions and its version requirement, which is advisory.

use semver::{Version, VersionReq};

use super::roster::{Member, list_members};
use super::snapshot::Snapshot;
use crate::error::{Code, Result};
use crate::fold::liveness::Liveness;
use crate::format::{Heartbeat, MessageId, Name, parse_version_range};
use crate::replica::Replica;

/// The range of client versions that a `require` message specifies.
#[derive(Debug, Clone)]
pub(crate) struct VersionRequirement {
    pub range: VersionReq,
    pub author: Name,
    pub id: MessageId,
}

/// Every role, and the version requirement.
pub(crate) struct Fleet {
    pub requirement: Option<VersionRequirement>,
    pub members: Vec<Member>,
}

impl VersionRequirement {
    /// Ignores the pre-release suffix of `version`.
    pub(crate) fn is_satisfied_by(&self, version: &Version) -> bool {
        self.range.matches(&Version::new(version.major, version.minor, version.patch))
    }
}

impl Fleet {
    /// Returns `None` if there is no requirement, or `member` reports no git-confer version.
    pub(crate) fn satisfies_requirement(&self, member: &Member) -> Option<bool> {
        Some(self.requirement.as_ref()?.is_satisfied_by(&member.heartbeat.as_ref()?.parse_client_version()?))
    }

    fn iter_running_members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.liveness.is_some_and(|liveness| liveness != Liveness::Down))
    }

    /// Whether every role that is not down satisfies the requirement.
    pub(crate) fn is_up_to_date(&self) -> bool {
        self.iter_running_members().all(|member| self.satisfies_requirement(member) != Some(false))
    }

    /// Returns the highest requirement that every running role satisfies.
    pub(crate) fn compute_highest_requirement(&self) -> Result<VersionReq> {
        let oldest_version = self
            .iter_running_members()
            .filter_map(|member| member.heartbeat.as_ref().and_then(Heartbeat::parse_client_version))
            .min();
        let build_failure =
            || Code::BadInput.with_message("no running role has reported its version").with_hint("specify the range");
        Ok(parse_version_range(&oldest_version.ok_or_else(build_failure)?.to_string())?)
    }
}

/// Returns the latest published requirement, if any.
pub(crate) fn find_version_requirement(replica: &Replica) -> Result<Option<VersionRequirement>> {
    find_version_requirement_in(replica, &Snapshot::open(replica)?)
}

/// Returns the latest requirement with a trusted author. The range `*` clears the requirement.
pub(crate) fn find_version_requirement_in(
    replica: &Replica,
    snapshot: &Snapshot,
) -> Result<Option<VersionRequirement>> {
    for (range, author, id) in replica.index.list_version_requirements()? {
        if snapshot.is_trusted_author(Some(&author))? {
            return Ok((range != VersionReq::STAR).then_some(VersionRequirement { range, author, id }));
        }
    }
    Ok(None)
}

/// Loads the roster and the requirement, to compare with the versions in heartbeats.
pub(crate) fn get_fleet(replica: &Replica) -> Result<Fleet> {
    Ok(Fleet { requirement: find_version_requirement(replica)?, members: list_members(replica)? })
}
