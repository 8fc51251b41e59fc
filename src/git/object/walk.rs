//! The order of the log: a function of the commit graph alone, so that every reader computes the same one.
//!
//! `git pull` puts the hub's history on a merge's second parent, so parent order does not say which side was
//! published first. The main line follows the parent with the greater [`Lineage::weight`] instead.

use std::collections::{HashMap, HashSet};

use gix::objs::Kind;

use super::commit::RawCommit;
use super::tree;
use crate::error::Result;
use crate::fold::{BranchKind, Lineage};
use crate::format::{self, Card, MAX_FILE_BYTES, Name, Oid};
use crate::git::ObjectDatabase;
use crate::trust::Signer;

pub(crate) const RESTORE_SUBJECT: &str = "restore the accepted history";
/// git-confer builds a commit only on the hub's tip, so one outweighs any number of commits made in a clone.
const GENERATED_COMMIT_WEIGHT: i64 = 1 << 32;
const SIGNED_COMMIT_WEIGHT: i64 = 1;

#[derive(Clone, Copy)]
pub struct OrderedCommit {
    pub id: Oid,
    pub branch_kind: BranchKind,
    pub lineage: Lineage,
    /// The index of the parent whose history precedes the other parents'.
    pub main_parent_index: u32,
}

/// How the log at a tip relates to the log that is already folded.
pub enum LogRelation {
    /// It is that log followed by these commits.
    Extends(Vec<OrderedCommit>),
    /// It has all of that log's commits, but a merge puts others before some of them.
    Reorders,
    Diverges,
}

/// A commit that is not folded yet.
struct Node {
    /// The main parent is first once the node is resolved.
    parents: Vec<Oid>,
    own_weight: i64,
    is_restoring_merge: bool,
    /// False for a merge whose first parent has no role cards, as after `git pull --allow-unrelated-histories`.
    has_hub_as_first_parent: bool,
    /// Its lineage, and the original index of its main parent.
    resolved: Option<(Lineage, u32)>,
}

/// Returns the newest merge on `tip`'s first-parent chain, stopping at the first commit that `is_known` accepts.
pub(crate) fn find_newest_merge(
    objects: &ObjectDatabase,
    tip: Oid,
    is_known: impl Fn(Oid) -> Result<bool>,
) -> Result<Option<Oid>> {
    let mut id = tip;
    while !is_known(id)? {
        match RawCommit::read(objects, id)?.parents[..] {
            [] => break,
            [parent] => id = parent,
            _ => return Ok(Some(id)),
        }
    }
    Ok(None)
}

/// Whether the newest unknown merge below `tip` restored an older history.
pub(crate) fn was_restored(objects: &ObjectDatabase, tip: Oid, is_known: impl Fn(Oid) -> Result<bool>) -> Result<bool> {
    let merge = find_newest_merge(objects, tip, is_known)?.map(|id| RawCommit::read(objects, id)).transpose()?;
    merge.map_or(Ok(false), |merge| is_restoring_merge(objects, &merge))
}

/// Requires the commit subject of `recover --restore`, signed with the key on the card of the role that it names.
fn is_restoring_merge(objects: &ObjectDatabase, commit: &RawCommit) -> Result<bool> {
    let named_role = commit.get_subject().and_then(|subject| subject.strip_suffix(RESTORE_SUBJECT)?.strip_suffix(": "));
    let Some(role) = named_role.and_then(Name::parse_canonical).filter(|_| commit.parents.len() > 1) else {
        return Ok(false);
    };
    let Some(signer) = Signer::from_commit(&commit.bytes) else { return Ok(false) };
    for &parent in &commit.parents {
        let Some((blob, _)) =
            tree::find_entry(objects, RawCommit::read(objects, parent)?.tree, &Card::get_path(&role))?
        else {
            continue;
        };
        let card = objects
            .read_object(blob, Kind::Blob, MAX_FILE_BYTES)?
            .and_then(|bytes| Card::parse(&format::decode_text(&bytes)?));
        if card.ok().and_then(|card| card.pubkey?.raw().parse().ok()) == Some(signer.key()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// No signature is verified here: the weight only orders two sides, and the fold verifies both.
fn get_own_weight(commit: &RawCommit) -> i64 {
    let names_author =
        |subject: &str| subject.split_once(": ").is_some_and(|(role, _)| Name::parse_canonical(role).is_some());
    match commit.has_signature_header() {
        true if commit.has_generated_committer() && commit.get_subject().is_some_and(names_author) => {
            GENERATED_COMMIT_WEIGHT
        }
        true => SIGNED_COMMIT_WEIGHT,
        false => 0,
    }
}

/// Orders the commits after `from` up to `tip`, oldest first, with each merge's side just before it. `get_lineage`
/// returns `Some` for exactly `from` and its ancestors.
pub fn order_commits(
    objects: &ObjectDatabase,
    from: Option<Oid>,
    tip: Oid,
    get_lineage: impl Fn(Oid) -> Result<Option<Lineage>>,
) -> Result<LogRelation> {
    let get_lineage = |id| if from.is_some() { get_lineage(id) } else { Ok(None) };
    let (mut commits, mut next_id) = (Vec::new(), Some(tip));
    // A log without merges needs no graph in memory.
    let mut lineage = loop {
        let Some(id) = next_id else { break None };
        if let known_lineage @ Some(_) = get_lineage(id)? {
            break known_lineage;
        }
        let commit = RawCommit::read(objects, id)?;
        if commit.parents.len() > 1 {
            return order_commit_graph(objects, from, tip, get_lineage);
        }
        let lineage = Lineage { root: id, weight: get_own_weight(&commit) };
        commits.push(OrderedCommit { id, branch_kind: BranchKind::Main, lineage, main_parent_index: 0 });
        next_id = commit.parents.first().copied();
    };
    if next_id != from {
        return Ok(LogRelation::Diverges);
    }
    commits.reverse();
    for commit in &mut commits {
        commit.lineage = lineage.map_or(commit.lineage, |parent| parent.add_weight(commit.lineage.weight));
        lineage = Some(commit.lineage);
    }
    Ok(LogRelation::Extends(commits))
}

fn order_commit_graph(
    objects: &ObjectDatabase,
    from: Option<Oid>,
    tip: Oid,
    get_lineage: impl Fn(Oid) -> Result<Option<Lineage>>,
) -> Result<LogRelation> {
    let (mut nodes, mut known_lineages) = (HashMap::<Oid, Node>::new(), HashMap::new());
    // A commit is pushed twice: to read it, and to resolve it after its parents.
    let mut stack = vec![(tip, false)];
    while let Some((id, has_resolved_parents)) = stack.pop() {
        if has_resolved_parents {
            let get_resolved = |id| known_lineages.get(id).copied().or_else(|| Some(nodes.get(id)?.resolved?.0));
            let lineages: Vec<_> = nodes[&id].parents.iter().filter_map(get_resolved).collect();
            nodes.entry(id).and_modify(|node| node.resolve_main_parent(id, &lineages));
        } else if !nodes.contains_key(&id) && !known_lineages.contains_key(&id) {
            if let Some(lineage) = get_lineage(id)? {
                known_lineages.insert(id, lineage);
                continue;
            }
            let commit = RawCommit::read(objects, id)?;
            stack.push((id, true));
            stack.extend(commit.parents.iter().map(|&parent| (parent, false)));
            let (own_weight, is_restoring_merge) = (get_own_weight(&commit), is_restoring_merge(objects, &commit)?);
            let has_hub_as_first_parent = match commit.parents[..] {
                [first, _, ..] => tree::find_entry(objects, RawCommit::read(objects, first)?.tree, "roles")?.is_some(),
                _ => true,
            };
            let parents = commit.parents;
            nodes.insert(id, Node { parents, own_weight, is_restoring_merge, has_hub_as_first_parent, resolved: None });
        }
    }
    let main_line = std::iter::successors(Some(tip), |id| nodes.get(id)?.parents.first().copied());
    if main_line.last().filter(|id| known_lineages.contains_key(id)) != from {
        let has_from = from.is_some_and(|from| known_lineages.contains_key(&from));
        return Ok(if has_from { LogRelation::Reorders } else { LogRelation::Diverges });
    }
    Ok(LogRelation::Extends(sort_topologically(&nodes, tip)))
}

impl Node {
    /// Chooses the main parent, given each parent's lineage.
    fn resolve_main_parent(&mut self, id: Oid, lineages: &[Lineage]) {
        let Some(first_lineage) = lineages.first() else {
            self.resolved = Some((Lineage { root: id, weight: self.own_weight }, 0));
            return;
        };
        // Merging another hub's history does not change the root, unless the first parent is not a hub.
        let is_first_a_hub = self.has_hub_as_first_parent && first_lineage.weight > 0;
        let candidates =
            lineages.iter().enumerate().filter(|(_, other)| other.root == first_lineage.root || !is_first_a_hub);
        let (index, heaviest) =
            candidates.rev().max_by_key(|(_, lineage)| lineage.weight).unwrap_or((0, first_lineage));
        let index = if self.is_restoring_merge { 0 } else { index };
        self.parents.swap(0, index);
        // Even a restoring merge outweighs both parents, so that merging it again cannot undo it.
        let lineage = Lineage { root: lineages[index].root, weight: heaviest.weight }.add_weight(self.own_weight);
        self.resolved = Some((lineage, index as u32));
    }
}

/// Depth first, the main parent before the others and parents before children.
fn sort_topologically(nodes: &HashMap<Oid, Node>, tip: Oid) -> Vec<OrderedCommit> {
    let (mut commits, mut visited) = (Vec::with_capacity(nodes.len()), HashSet::from([tip]));
    // Each entry holds the index of the next parent to visit.
    let mut stack = vec![(tip, BranchKind::Main, 0)];
    while let Some((id, branch_kind, index)) = stack.pop() {
        let Some(node @ Node { resolved: Some((lineage, main_parent_index)), .. }) = nodes.get(&id) else { continue };
        let Some(&parent) = node.parents.get(index) else {
            commits.push(OrderedCommit { id, branch_kind, lineage: *lineage, main_parent_index: *main_parent_index });
            continue;
        };
        stack.push((id, branch_kind, index + 1));
        let parent_branch_kind = match branch_kind {
            _ if index == 0 => branch_kind,
            BranchKind::Main | BranchKind::Side if !node.is_restoring_merge => BranchKind::Side,
            _ => BranchKind::Discarded,
        };
        stack.extend(visited.insert(parent).then_some((parent, parent_branch_kind, 0)));
    }
    commits
}
