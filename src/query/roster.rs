//! The hub's roles and groups.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::presence::get_liveness;
use super::snapshot::{Sender, Snapshot};
use crate::error::{Code, Result};
use crate::fold::liveness::Liveness;
use crate::fold::{AlarmKind, Group};
use crate::format::{Card, Heartbeat, Name, Untrusted};
use crate::replica::Replica;
use crate::trust::{Tier, Verdict, detect_injection, find_similar_names};

/// A role's card, with its trust verdict and presence.
#[derive(Debug, Clone)]
pub struct Member {
    pub role: Name,
    pub card: Card,
    pub trust: Verdict,
    pub is_lookalike: bool,
    /// A commit has tried to assign a different key to this role.
    pub has_key_mismatch: bool,
    pub heartbeat: Option<Heartbeat>,
    pub liveness: Option<Liveness>,
    /// The timestamp and host of the role's last message.
    pub last_post: Option<(Timestamp, Option<Untrusted>)>,
    pub groups: Vec<Name>,
    pub tier: Tier,
    pub now: Timestamp,
}

impl Member {
    /// Returns a warning if the card matches a prompt injection pattern.
    pub fn detect_injection(&self) -> Option<&'static str> {
        let Card { display, desc, host, aliases, .. } = &self.card;
        [display, desc, host]
            .into_iter()
            .flatten()
            .chain(aliases)
            .find_map(|text| detect_injection(text.raw(), self.tier))
    }

    /// Returns the host from the heartbeat, else from the last message, else from the card.
    pub fn get_host(&self) -> Option<&Untrusted> {
        let last_post_host = self.last_post.as_ref().and_then(|(_, host)| host.as_ref());
        self.heartbeat
            .as_ref()
            .and_then(|heartbeat| heartbeat.host.as_ref())
            .or(last_post_host)
            .or(self.card.host.as_ref())
    }

    /// Returns the age of the last heartbeat or message, whichever is newer.
    pub fn get_last_activity_age_secs(&self) -> Option<i64> {
        let last_post = self.last_post.as_ref().map(|(time, _)| *time).filter(|time| *time <= self.now);
        let last_activity = self.heartbeat.as_ref().map(|heartbeat| heartbeat.last_seen).max(last_post);
        last_activity.map(|time| self.now.duration_since(time).as_secs().max(0))
    }

    /// Returns `None` if the role has no heartbeat.
    pub fn get_heartbeat_age_secs(&self) -> Option<i64> {
        self.heartbeat.as_ref().map(|heartbeat| self.now.duration_since(heartbeat.last_seen).as_secs().max(0))
    }

    /// Scores this role against `phrase`, which must be lowercase. 0 means no match.
    fn compute_match_score(&self, phrase: &str) -> usize {
        let to_lowercase = |text: &Untrusted| text.raw().to_lowercase();
        let mut names: Vec<_> = self.card.display.iter().chain(&self.card.aliases).map(to_lowercase).collect();
        names.push(self.role.to_string());
        let search_texts = [
            names.join(" "),
            self.card.desc.iter().chain(&self.card.host).map(to_lowercase).collect::<Vec<_>>().join(" "),
        ];
        let count_matching_words =
            |text: &String| phrase.split_whitespace().filter(|word| word.len() > 2 && text.contains(word)).count();
        match () {
            () if self.role.as_str() == phrase => 10_000,
            () if names.iter().any(|name| name == phrase) => 1_000,
            () if names.iter().any(|name| name.contains(phrase)) => 100,
            () => {
                3 * count_matching_words(&search_texts[0])
                    + count_matching_words(&search_texts[1])
                    + find_similar_names(phrase, names.iter().map(String::as_str)).len().min(1)
            }
        }
    }
}

/// Sorted by role.
pub(crate) fn list_members(replica: &Replica) -> Result<Vec<Member>> {
    let snapshot = Snapshot::open(replica)?;
    let (mut heartbeats, groups, now) = (replica.list_heartbeats()?, replica.index.list_groups()?, snapshot.now);
    let mut last_seqs = BTreeMap::new();
    for row in replica.index.list_topic_activity()? {
        last_seqs
            .entry(row.author)
            .and_modify(|last_seq| *last_seq = row.last_seq.max(*last_seq))
            .or_insert(row.last_seq);
    }
    let tier = replica.store.load_hub_record()?.tier;
    let mut alarms = replica.store.list_alarms()?;
    alarms.retain(|alarm| alarm.finding.kind == AlarmKind::KeyMismatch);
    let build_member = |sender: Sender| {
        let role = sender.role.name;
        let last_post = last_seqs.get(&role).map(|&seq| replica.index.load_header(seq)).transpose()?;
        let heartbeat = heartbeats.remove(&role);
        Ok(Member {
            card: sender.role.card,
            trust: sender.trust,
            is_lookalike: sender.is_lookalike,
            has_key_mismatch: alarms.iter().any(|alarm| alarm.finding.role.as_ref() == Some(&role)),
            liveness: get_liveness(replica, &role, heartbeat.as_ref())?,
            heartbeat,
            last_post: last_post.map(|post| (post.time, post.message.header.host)),
            groups: groups
                .iter()
                .filter(|group| group.members.contains(&role))
                .map(|group| group.name.clone())
                .collect(),
            tier,
            now,
            role,
        })
    };
    snapshot.list_senders()?.into_iter().map(build_member).collect()
}

/// Returns the roles that match `phrase`, highest score first.
pub(crate) fn find_members(replica: &Replica, phrase: &str) -> Result<Vec<Member>> {
    let phrase = phrase.trim().to_lowercase();
    let mut members = list_members(replica)?;
    members.retain(|member| member.compute_match_score(&phrase) > 0);
    members.sort_by_cached_key(|member| std::cmp::Reverse(member.compute_match_score(&phrase)));
    Ok(members)
}

/// Sorted by name.
pub(crate) fn list_groups(replica: &Replica) -> Result<Vec<Group>> {
    replica.index.list_groups()
}

/// Fails with `UnknownRecipient` if no group is named `name`.
pub(crate) fn get_group(replica: &Replica, name: &Name) -> Result<Group> {
    replica.index.find_group(name)?.ok_or_else(|| {
        let failure = Code::UnknownRecipient.with_message(format!("no group is named {name}"));
        failure.with_hint(format!("`git confer group {name} --add <role>` creates it")).into()
    })
}
