//! Random histories, folded in process. The seeds are fixed, so failures are reproducible.

use std::collections::BTreeMap;

use git_confer::format::{Name, Oid};
use git_confer::internal::{
    Author, CommitBuilder, FoldOutcome, Index, ObjectDatabase, SigningKey, fold_commit, order_commits, parse_commits,
};
use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

const ROLES: [&str; 3] = ["a", "b", "c"];
/// The index of a key that belongs to no role.
const UNKNOWN_SIGNER: usize = 3;
const START_SECONDS: i64 = 1_800_000_000;

fn build_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..Config::default() }
}

fn derive_key(index: usize) -> SigningKey {
    SigningKey::from_seed(&[index as u8 + 1; 32])
}

fn format_id(number: usize) -> String {
    format!("01K{number:023}")
}

struct History {
    builder: CommitBuilder,
    /// The first-parent chain.
    tips: Vec<Oid>,
}

impl History {
    fn new() -> Self {
        let mut history =
            Self { builder: CommitBuilder::new(ObjectDatabase::open(&[]).unwrap(), None).unwrap(), tips: Vec::new() };
        history.commit(UNKNOWN_SIGNER, "confer.yaml", "format: 1\n");
        history
    }

    fn append_signed_commit(
        &mut self,
        signer: usize,
        create_commit: impl FnOnce(&mut CommitBuilder, Author) -> anyhow::Result<Oid>,
    ) {
        let (role, time): (Name, _) = ("x".parse().unwrap(), Timestamp::from_second(START_SECONDS).unwrap());
        self.tips
            .push(create_commit(&mut self.builder, Author { role: &role, key: &derive_key(signer), time }).unwrap());
    }

    fn commit(&mut self, signer: usize, path: &str, text: &str) {
        self.append_signed_commit(signer, |builder, author| builder.commit(author, "change", &[(path, text)]));
    }

    fn commit_card(&mut self, signer: usize, role: usize, key_index: usize, desc: usize) {
        let card = format!("---\ndesc: d{desc}\npubkey: {}\n---\n", derive_key(key_index).to_public_key());
        self.commit(signer, &format!("roles/{}.md", ROLES[role]), &card);
    }

    /// Moves the last `count` commits to the second parent of a merge.
    fn move_to_side_branch(&mut self, count: usize, signer: usize) {
        let (side, base) = (*self.tips.last().unwrap(), self.tips.len().saturating_sub(count).max(1));
        self.tips.truncate(base);
        self.builder = CommitBuilder::new(self.builder.objects().clone(), self.tips.last().copied()).unwrap();
        self.append_signed_commit(signer, |builder, author| builder.create_merge_commit(author, "merge", side));
    }

    /// Returns a reader's index after syncing at every `stride`th commit, and at the last one.
    fn fold_with_stride(&self, stride: usize) -> Index {
        let (index, objects) = (Index::open_in_memory().unwrap(), self.builder.objects());
        for &tip in self.tips.chunks(stride).filter_map(<[Oid]>::last) {
            let transaction = index.begin_transaction().unwrap();
            let continuation =
                order_commits(objects, index.get_tip().unwrap(), tip, |commit| index.get_lineage(commit)).unwrap();
            let git_confer::internal::LogRelation::Extends(steps) = continuation else { panic!("the log is linear") };
            parse_commits(objects, &steps, |commit| {
                fold_commit(&transaction, commit, &mut FoldOutcome::default()).map(drop)
            })
            .unwrap();
            transaction.commit().unwrap();
        }
        index
    }
}

fn dump_index(index: &Index) -> String {
    let roles = index.list_roles().unwrap();
    let inboxes: Vec<_> =
        roles.iter().map(|role| index.list_mail(role, 0, usize::MAX, |_| Ok(true)).unwrap()).collect();
    let messages = index.list_latest_messages(0, None, None).unwrap();
    let links: Vec<_> =
        messages.iter().map(|record| index.list_linked_seqs(&record.message.header.id).unwrap()).collect();
    let board = (index.list_unfinished_requests().unwrap(), index.list_closed_requests(0..usize::MAX).unwrap());
    let rest =
        (index.list_groups().unwrap(), index.list_findings_after(0).unwrap(), index.list_topic_activity().unwrap());
    format!("{roles:?}\n{inboxes:?}\n{messages:?}\n{links:?}\n{board:?}\n{rest:?}")
}

proptest! {
    #![proptest_config(build_config(40))]

    /// Paths and ids come from small pools, so that edits, deletions and duplicates are common.
    #[test]
    fn incremental_batched_and_full_folds_agree(
        steps in prop::collection::vec((0..12u8, 0..4usize, 0..3usize, 0..25usize, 0..25usize), 1..90),
        stride in 2..20usize,
    ) {
        let mut history = History::new();
        for (operation, signer, role, id_seed, path_seed) in steps {
            let usual_signer = if id_seed % 4 == 0 { signer } else { role };
            let path = format!("threads/t{}/{path_seed}.md", path_seed % 2);
            match operation {
                0 | 1 => history.commit_card(usual_signer, role, if path_seed % 4 == 0 { signer } else { role }, path_seed),
                2 => {
                    let group_path = ["groups/g.md", "groups/a.md"][id_seed % 2];
                    history.commit(signer, group_path, &format!("---\nmembers: [{}]\n---\n", ROLES[role]));
                }
                3 => history.commit(signer, &path, "junk"),
                // Replacing a file with a directory deletes the file.
                4 => history.commit(signer, &format!("{path}/.keep"), ""),
                5 => history.move_to_side_branch(1 + id_seed % 4, signer),
                _ => {
                    let kind = ["note", "request", "claim", "done"][path_seed % 4];
                    let to = ["a", "b", "g", "all"][id_seed % 4];
                    let (message_id, from, of) = (format_id(id_seed), ROLES[role], format_id(path_seed));
                    let text =
                        format!("---\nid: {message_id}\nfrom: {from}\ntype: {kind}\nts: now\nto: {to}\nof: {of}\n---\n");
                    history.commit(usual_signer, &path, &text);
                }
            }
        }
        let from_scratch = dump_index(&history.fold_with_stride(usize::MAX));
        prop_assert_eq!(&dump_index(&history.fold_with_stride(1)), &from_scratch);
        prop_assert_eq!(&dump_index(&history.fold_with_stride(stride)), &from_scratch);
    }
}

#[derive(Debug, Clone)]
struct Event {
    kind: &'static str,
    actor_index: usize,
    is_forged: bool,
    request_index: usize,
    to: &'static str,
    /// Minutes after `START_SECONDS` on the sender's clock, which may be skewed by hours in either direction.
    sent_at_minutes: i64,
    lease_minutes: Option<i64>,
    /// Whether a claim's `replaces` names the current claim, a stale one, or none.
    replaces: Option<bool>,
}

fn build_events_strategy() -> impl Strategy<Value = Vec<Event>> {
    let kinds = &[
        "claim", "claim", "claim", "claim", "claim", "blocked", "release", "defer", "done", "error", "reopen", "reopen",
    ];
    let kind = prop_oneof![30 => select(kinds), 1 => Just("supersede")];
    let lease = prop::option::weighted(0.8, select(&[1i64, 60, 100_000][..]));
    let replaces = prop::option::weighted(0.7, prop::bool::weighted(0.8));
    let event = (
        kind,
        0..3usize,
        prop::bool::weighted(0.15),
        0..3usize,
        select(&["a", "b", "all"][..]),
        -2000..2000i64,
        lease,
        replaces,
    );
    let build_event = |(kind, by, forged, request, to, at, lease, replaces)| Event {
        kind,
        actor_index: by,
        is_forged: forged,
        request_index: request,
        to,
        sent_at_minutes: at,
        lease_minutes: lease,
        replaces,
    };
    prop::collection::vec(event.prop_map(build_event), 1..60)
}

/// The transition table in `docs/board.md`, implemented independently of the product.
#[derive(Debug, Clone, PartialEq, Default)]
struct RequestModel {
    status: String,
    holder: Option<String>,
    claim: Option<String>,
    expires: Option<i64>,
    is_deferred: bool,
}

impl RequestModel {
    /// Returns false if `event` is ignored.
    fn apply(&mut self, event: &Event, event_id: String, requester: usize, to: &str) -> bool {
        let actor = ROLES[event.actor_index];
        let (holder, requester, addressee) =
            (self.holder.as_deref() == Some(actor), event.actor_index == requester, to == actor || to == "all");
        let (unheld, overdue) =
            (self.holder.is_none(), self.expires.is_some_and(|expires| event.sent_at_minutes > expires));
        let build_unclaimed = |status: &str| Self { status: status.into(), ..Self::default() };
        let claimed = Self {
            status: "CLAIMED".into(),
            holder: Some(actor.into()),
            claim: Some(event_id),
            expires: event.lease_minutes.map(|lease| event.sent_at_minutes + lease.min(24 * 60)),
            is_deferred: false,
        };
        *self = match (event.kind, self.status.as_str()) {
            _ if event.is_forged => return false,
            ("reopen", "DONE" | "ERROR") if requester => build_unclaimed("OPEN"),
            (_, "DONE" | "ERROR" | "SUPERSEDED") => return false,
            ("claim", _) if unheld || holder => claimed,
            ("claim", "CLAIMED") if overdue && event.replaces == Some(true) => claimed,
            ("blocked", "OPEN" | "CLAIMED") if holder || requester => Self { status: "BLOCKED".into(), ..self.clone() },
            ("release", "CLAIMED" | "BLOCKED") if holder || requester => {
                Self { is_deferred: self.is_deferred, ..build_unclaimed("OPEN") }
            }
            ("defer", _) if holder || requester || addressee => Self { is_deferred: true, ..self.clone() },
            ("done", _) if holder || requester || (addressee && unheld) => build_unclaimed("DONE"),
            ("error", _) if holder || requester || (addressee && unheld) => build_unclaimed("ERROR"),
            ("supersede", _) if requester => build_unclaimed("SUPERSEDED"),
            _ => return false,
        };
        true
    }
}

proptest! {
    #![proptest_config(build_config(120))]

    #[test]
    fn folded_board_matches_the_reference_model(events in build_events_strategy(), stride in 1..15usize) {
        let mut history = History::new();
        (0..3).for_each(|role| history.commit_card(role, role, role, 0));
        let (mut board, mut expected_applied) = (BTreeMap::new(), Vec::new());
        for (number, event) in events.iter().enumerate() {
            // Ids are descending, so that only log order gives the expected result.
            let event_id = format_id(1000 - number);
            let ts = Timestamp::from_second(START_SECONDS + event.sent_at_minutes * 60).unwrap();
            let mut text = format!("---\nid: {event_id}\nfrom: {}\nts: {ts}\n", ROLES[event.actor_index]);
            match board.get_mut(&event.request_index) {
                None => {
                    text += &format!("type: request\nto: {}\n", event.to);
                    let open = RequestModel { status: "OPEN".into(), ..RequestModel::default() };
                    board.extend((!event.is_forged).then_some((event.request_index, (event_id, event.actor_index, event.to, open))));
                    expected_applied.push(true);
                }
                Some((request, requester, to, model)) => {
                    text += &format!("type: {}\n{}: {request}\n", event.kind, if event.kind == "supersede" { "supersedes" } else { "of" });
                    text.extend(event.lease_minutes.map(|minutes| format!("lease_secs: {}\n", minutes * 60)));
                    let replaced_claim =
                        event.replaces.map(|is_current| model.claim.clone().filter(|_| is_current).unwrap_or(format_id(1)));
                    text.extend(replaced_claim.map(|claim| format!("replaces: {claim}\n")));
                    expected_applied.push(model.apply(event, event_id, *requester, to));
                }
            }
            let signer = if event.is_forged { (event.actor_index + 1 + number % 3) % 4 } else { event.actor_index };
            history.commit(signer, &format!("threads/t/{number}.md"), &format!("{text}---\n"));
        }

        for index in [history.fold_with_stride(stride), history.fold_with_stride(usize::MAX)] {
            prop_assert_eq!(index.count_requests().unwrap(), board.len());
            for (request, _, _, model) in board.values() {
                let request = index.find_request(&request.parse().unwrap()).unwrap().unwrap();
                let folded = RequestModel {
                    status: request.status.to_string(),
                    holder: request.get_holder().map(Name::to_string),
                    claim: request.active_claim.as_ref().map(|hold| hold.claim_id.to_string()),
                    expires: request.active_claim.and_then(|hold| hold.expires).map(|expires| (expires.as_second() - START_SECONDS) / 60),
                    is_deferred: request.deferred,
                };
                prop_assert_eq!(&folded, model);
            }
            let folded: Vec<_> =
                index.list_latest_messages(0, None, None).unwrap().iter().map(|record| record.ignored_reason.is_none()).collect();
            prop_assert_eq!(&folded, &expected_applied);
        }
    }
}
