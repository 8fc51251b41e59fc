//! Reads and diffs untrusted trees.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::collections::VecDeque;
use std::sync::Arc;

use gix::bstr::ByteSlice;
use gix::objs::tree::{EntryMode, EntryRef, name_order};
use gix::objs::{Kind, TreeRefIter};

use super::objects::SHA1;
use crate::error::Result;
use crate::format::{Oid, ParseError};
use crate::git::ObjectDatabase;

const MAX_TREE_BYTES: usize = 16 << 20;
const TREE_CACHE_CAPACITY: usize = 96;
const MAX_DEPTH: usize = 16;
const MAX_PATH_BYTES: usize = 1024;
const MAX_CHANGED_ENTRIES: usize = 100_000;
const MAX_BYTES_COMPARED: usize = 256 << 20;

/// A validated tree. An unsorted tree is rejected, because sorting it would make its entries appear to be added by the
/// signer of the next commit.
#[derive(Clone, Default)]
pub(crate) struct Tree(Arc<Vec<u8>>);

/// An LRU cache, most recent first: one commit's new trees are the next commit's old trees.
#[derive(Clone, Default)]
pub(crate) struct TreeCache(RefCell<VecDeque<(Oid, Tree)>>);

impl Tree {
    /// Returns the empty tree if `id` is `None`.
    pub(crate) fn read(objects: &ObjectDatabase, id: Option<Oid>) -> Result<Result<Self, ParseError>> {
        let Some(id) = id else { return Ok(Ok(Self::default())) };
        let mut cache = objects.tree_cache.0.borrow_mut();
        let tree = match cache.iter().position(|(cached_id, _)| *cached_id == id).and_then(|index| cache.remove(index))
        {
            Some((_, tree)) => Ok(tree),
            None => objects.read_object(id, Kind::Tree, MAX_TREE_BYTES)?.and_then(Self::from_bytes),
        };
        tree.iter().for_each(|tree| cache.push_front((id, tree.clone())));
        while cache.len() > TREE_CACHE_CAPACITY
            || cache.iter().map(|(_, tree)| tree.0.len()).sum::<usize>() > MAX_TREE_BYTES
        {
            cache.pop_back();
        }
        Ok(tree)
    }

    fn from_bytes(bytes: Vec<u8>) -> Result<Self, ParseError> {
        let mut previous = None;
        let is_valid = TreeRefIter::from_bytes(&bytes, SHA1).all(|entry| {
            entry.is_ok_and(|entry| {
                let is_in_order =
                    previous.replace(entry).is_none_or(|previous| compare_entries(&previous, &entry).is_lt());
                is_in_order && !entry.filename.is_empty() && !entry.filename.contains(&b'/')
            })
        });
        if is_valid { Ok(Self(bytes.into())) } else { Err(ParseError::new("it is not a well-formed tree")) }
    }
}

/// Returns the entries of `tree`, or a copy of its error.
pub(crate) fn list_entries(tree: &Result<Tree, ParseError>) -> Result<Vec<EntryRef<'_>>, ParseError> {
    Ok(parse_entries(&tree.as_ref().map_err(Clone::clone)?.0))
}

fn parse_entries(entries: &[u8]) -> Vec<EntryRef<'_>> {
    TreeRefIter::from_bytes(entries, SHA1).flatten().collect()
}

/// Returns both trees' entries without their common prefix. New messages sort last, so that prefix is most of a tree.
fn skip_common_prefix<'a>(old: &'a Tree, new: &'a Tree) -> [Vec<EntryRef<'a>>; 2] {
    const BLOCK_SIZE: usize = 64;
    let (old_blocks, new_blocks) = (old.0.as_chunks::<BLOCK_SIZE>().0, new.0.as_chunks::<BLOCK_SIZE>().0);
    let common_byte_count =
        BLOCK_SIZE * old_blocks.iter().zip(new_blocks).take_while(|(left, right)| left == right).count();
    // An entry is a mode and a name, a zero byte, and twenty bytes of id.
    let find_next_entry =
        |&start: &usize| Some(start + old.0.get(start..)?.find_byte(0)? + 21).filter(|&end| end <= common_byte_count);
    let start = std::iter::successors(Some(0), find_next_entry).last().unwrap_or(0);
    [parse_entries(&old.0[start..]), parse_entries(&new.0[start..])]
}

pub(crate) fn compare_entries(left: &EntryRef, right: &EntryRef) -> Ordering {
    name_order(left.filename, left.mode.is_tree(), right.filename, right.mode.is_tree())
}

/// Returns the entry at `path`. An unreadable tree is treated as empty.
pub(crate) fn find_entry(objects: &ObjectDatabase, root: Oid, path: &str) -> Result<Option<(Oid, EntryMode)>> {
    let mut current = Some((root, EntryMode::from(gix::objs::tree::EntryKind::Tree)));
    for name in path.split('/') {
        let tree = Tree::read(objects, current.filter(|(_, mode)| mode.is_tree()).map(|(id, _)| id))?;
        let entries = list_entries(&tree).unwrap_or_default();
        // A submodule's commit is not in this repository.
        let entry = entries.iter().find(|entry| entry.filename == name && !entry.mode.is_commit());
        current = entry.map(|entry| (entry.oid.into(), entry.mode));
    }
    Ok(current)
}

pub(crate) enum PathState {
    File(Oid, EntryMode),
    Deleted,
    Unreadable(ParseError),
}

#[derive(Default)]
pub(crate) struct TreeDiff {
    /// In path order. A file whose content is unchanged is not listed, even if its mode changed.
    pub paths: Vec<(String, PathState)>,
    /// The trees that were visited on the new side.
    pub trees: Vec<Oid>,
}

/// Diffs two root trees, descending only into the directories that `should_descend` accepts.
pub(crate) fn diff_trees(
    objects: &ObjectDatabase,
    old: Option<Oid>,
    new: Oid,
    should_descend: fn(&str) -> bool,
) -> Result<TreeDiff> {
    let mut walker = DiffWalker {
        objects,
        should_descend,
        result: TreeDiff::default(),
        changed_entry_count: 0,
        compared_byte_count: 0,
    };
    walker.diff_directory("", 0, old, Some(new))?;
    if walker.is_over_limit() {
        let reason =
            format!("the commit changes over {MAX_CHANGED_ENTRIES} entries or {MAX_BYTES_COMPARED} bytes of trees");
        return Ok(TreeDiff {
            paths: vec![("/".into(), PathState::Unreadable(ParseError::new(reason)))],
            trees: Vec::new(),
        });
    }
    Ok(walker.result)
}

struct DiffWalker<'a> {
    objects: &'a ObjectDatabase,
    should_descend: fn(&str) -> bool,
    result: TreeDiff,
    changed_entry_count: usize,
    compared_byte_count: usize,
}

impl DiffWalker<'_> {
    fn is_over_limit(&self) -> bool {
        self.changed_entry_count > MAX_CHANGED_ENTRIES || self.compared_byte_count > MAX_BYTES_COMPARED
    }

    fn record_unreadable(&mut self, directory: &str, reason: ParseError) {
        self.result
            .paths
            .push((if directory.is_empty() { "/" } else { directory }.into(), PathState::Unreadable(reason)));
    }

    /// `directory` is empty or ends in a slash.
    fn diff_directory(&mut self, directory: &str, depth: usize, old: Option<Oid>, new: Option<Oid>) -> Result<()> {
        if old == new {
            return Ok(());
        }
        if depth > MAX_DEPTH {
            if new.is_some() {
                self.record_unreadable(directory, ParseError::new(format!("it is over {MAX_DEPTH} directories deep")));
            }
            return Ok(());
        }
        let (old_tree, new_tree) = (Tree::read(self.objects, old)?, Tree::read(self.objects, new)?);
        self.compared_byte_count +=
            [&old_tree, &new_tree].into_iter().flatten().map(|tree| tree.0.len()).sum::<usize>();
        self.result.trees.extend(new);
        let previous_path_count = self.result.paths.len();
        match (old_tree, new_tree) {
            (_, Err(reason)) => {
                // Count the failed read, since a git bomb may reference this tree a hundred thousand times.
                self.compared_byte_count += MAX_TREE_BYTES / 4;
                self.record_unreadable(directory, reason);
            }
            (Ok(old), Ok(new)) => {
                let [old, new] = skip_common_prefix(&old, &new);
                self.diff_entries(directory, depth, &old, &new)?;
            }
            // The old entries are unknown, so files that someone else added would be attributed to the signer. Only a
            // new tree with a single file is unambiguous.
            (Err(_), Ok(new)) => {
                self.diff_entries(directory, depth, &[], &parse_entries(&new.0))?;
                if self.result.paths.len() > previous_path_count + 1 {
                    self.result.paths.truncate(previous_path_count);
                    self.record_unreadable(directory, ParseError::new("it is unreadable in the parent commit"));
                }
            }
        }
        Ok(())
    }

    fn diff_entries(&mut self, directory: &str, depth: usize, old: &[EntryRef], new: &[EntryRef]) -> Result<()> {
        let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
        while !self.is_over_limit() {
            let ordering = match (old.peek(), new.peek()) {
                (Some(left), Some(right)) => compare_entries(left, right),
                (left, right) => right.is_some().cmp(&left.is_some()),
            };
            let (old_entry, new_entry) = (old.next_if(|_| ordering.is_le()), new.next_if(|_| ordering.is_ge()));
            let Some(entry) = new_entry.or(old_entry) else { break };
            let get_id = |entry: Option<&EntryRef>| entry.map(|entry| Oid::from(entry.oid));
            if get_id(old_entry) == get_id(new_entry) {
                continue;
            }
            self.changed_entry_count += 1;
            if directory.len() + entry.filename.len() > MAX_PATH_BYTES {
                let reason = || ParseError::new(format!("it contains a path of over {MAX_PATH_BYTES} bytes"));
                new_entry.into_iter().for_each(|_| self.record_unreadable(directory, reason()));
                continue;
            }
            let path = format!("{directory}{}", entry.filename);
            if !entry.mode.is_tree() {
                let state = get_id(new_entry).map_or(PathState::Deleted, |blob| PathState::File(blob, entry.mode));
                self.result.paths.push((path, state));
            } else if (self.should_descend)(&path) {
                self.diff_directory(&format!("{path}/"), depth + 1, get_id(old_entry), get_id(new_entry))?;
            }
        }
        Ok(())
    }
}
