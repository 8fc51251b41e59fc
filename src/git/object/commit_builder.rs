//! Builds signed commits in memory, with no working tree and no git index.

use std::collections::BTreeMap;

use gix::objs::tree::{EntryKind, EntryRef};
use gix::objs::{Kind, TreeRef, WriteTo};
use jiff::Timestamp;

use super::commit::RawCommit;
use super::tree::{self, PathState, Tree};
use crate::error::Result;
use crate::format::{Layout, Message, Name, Oid};
use crate::git::{ObjectDatabase, Pack};
use crate::trust::{SigningKey, sign_commit};

#[derive(Clone, Copy)]
pub struct Author<'a> {
    pub role: &'a Name,
    pub key: &'a SigningKey,
    pub time: Timestamp,
}

/// A chain of new commits. Nothing is written to disk until its pack is.
pub struct CommitBuilder {
    objects: ObjectDatabase,
    /// The last commit, and its tree.
    tip_and_tree: Option<(Oid, Oid)>,
}

pub(crate) struct Checkpoint(Pack, Option<(Oid, Oid)>);

impl CommitBuilder {
    pub fn new(objects: ObjectDatabase, tip: Option<Oid>) -> Result<Self> {
        let tip = tip.map(|id| RawCommit::read(&objects, id).map(|commit| (id, commit.tree))).transpose()?;
        Ok(Self { objects, tip_and_tree: tip })
    }

    pub(crate) fn get_tip(&self) -> Option<Oid> {
        self.tip_and_tree.map(|(commit, _)| commit)
    }

    pub fn objects(&self) -> &ObjectDatabase {
        &self.objects
    }

    pub fn into_pack(self) -> Pack {
        self.objects.staged
    }

    pub(crate) fn count_staged_bytes(&self) -> usize {
        self.objects.staged.count_bytes()
    }

    pub(crate) fn create_checkpoint(&self) -> Checkpoint {
        Checkpoint(self.objects.staged.clone(), self.tip_and_tree)
    }

    /// Discards the objects added since `checkpoint`, so that they are never written: they may hold a losing claim.
    pub(crate) fn roll_back(&mut self, checkpoint: Checkpoint) {
        Checkpoint(self.objects.staged, self.tip_and_tree) = checkpoint;
    }

    pub(crate) fn compute_blob_id(text: &str) -> Result<Oid> {
        Pack::default().add_object(Kind::Blob, text.into())
    }

    pub(crate) fn has_file_content(&self, path: &str, text: &str) -> Result<bool> {
        Ok(self.find_object_id(path)? == Some(Self::compute_blob_id(text)?))
    }

    fn find_object_id(&self, path: &str) -> Result<Option<Oid>> {
        let entry = self.tip_and_tree.map(|(_, root)| tree::find_entry(&self.objects, root, path)).transpose()?;
        Ok(entry.flatten().map(|(id, _)| id))
    }

    /// Returns an unused path for `message`, in the last directory for its day or, if that is full, the next.
    pub fn allocate_message_path(&self, message: &Message, layout: Layout, now: Timestamp) -> Result<String> {
        let header = &message.header;
        let format_directory =
            |page| layout.get_directory(&header.topic(), header.parse_timestamp().unwrap_or(now), page);
        let mut page = 1;
        if layout == Layout::Paged {
            let month =
                format_directory(1).rsplit_once('/').map(|(month, _)| self.find_object_id(month)).transpose()?;
            let month = Tree::read(&self.objects, month.flatten())?;
            let day_entries = TreeRef { entries: tree::list_entries(&month).unwrap_or_default() };
            let exists = |path: String| {
                day_entries.bisect_entry(path.rsplit('/').next().unwrap_or_default().into(), true).is_some()
            };
            while exists(format_directory(page + 1)) {
                page += 1;
            }
        }
        let name = message.format_file_name();
        loop {
            let tree = Tree::read(&self.objects, self.find_object_id(&format_directory(page))?)?;
            let has_capacity = |files: Vec<EntryRef>| {
                files.len() < layout.get_max_files_per_directory() && files.iter().all(|file| file.filename != name)
            };
            if tree::list_entries(&tree).is_ok_and(has_capacity) {
                return Ok(format!("{}/{name}", format_directory(page)));
            }
            page += 1;
        }
    }

    pub fn commit(&mut self, author: Author, subject: &str, files: &[(&str, &str)]) -> Result<Oid> {
        let stage_file =
            |&(path, text): &(&str, &str)| Ok((path.into(), self.objects.staged.add_object(Kind::Blob, text.into())?));
        let files = files.iter().map(stage_file).collect::<Result<_>>()?;
        self.create_signed_commit(author, subject, files, None)
    }

    /// Creates a merge whose tree is the tip's plus the files that only `side` has. No existing file changes.
    pub fn create_merge_commit(&mut self, author: Author, subject: &str, side: Oid) -> Result<Oid> {
        let (tip_tree, side_tree) =
            (self.tip_and_tree.map(|(_, root)| root), RawCommit::read(&self.objects, side)?.tree);
        let mut files = Vec::new();
        for (path, state) in tree::diff_trees(&self.objects, tip_tree, side_tree, |_| true)?.paths {
            let PathState::File(blob, mode) = state else { continue };
            // A directory in `side` may have the path of an existing message, and must not replace it.
            let directories = path.match_indices(".md/").map(|(index, _)| &path[..index + ".md".len()]);
            let existing_ids =
                directories.chain([path.as_str()]).map(|path| self.find_object_id(path)).collect::<Result<Vec<_>>>()?;
            if mode.is_blob() && existing_ids.iter().all(Option::is_none) {
                files.push((path, blob));
            }
        }
        self.create_signed_commit(author, subject, files, Some(side))
    }

    fn create_signed_commit(
        &mut self,
        author: Author,
        subject: &str,
        mut files: Vec<(String, Oid)>,
        side: Option<Oid>,
    ) -> Result<Oid> {
        files.sort();
        let files: Vec<_> = files.iter().map(|(path, blob)| (path.as_str(), *blob)).collect();
        let root = self.insert_files(self.tip_and_tree.map(|(_, root)| root), &files)?;
        let parents: String = self.get_tip().iter().chain(&side).map(|parent| format!("parent {parent}\n")).collect();
        let identity = format!("{0} <{0}@confer.local> {1} +0000", author.role, author.time.as_second());
        let headers = format!("tree {root}\n{parents}author {identity}\ncommitter {identity}\n");
        let commit = sign_commit(author.key, &headers, &format!("{subject}\n"))?;
        let id = self.objects.staged.add_object(Kind::Commit, commit.into())?;
        self.tip_and_tree = Some((id, root));
        Ok(id)
    }

    /// Returns the id of `base_tree` with `files`, which must be sorted by path, inserted. Replaces any file that has a
    /// required directory's name, and any malformed tree.
    fn insert_files(&mut self, base_tree: Option<Oid>, files: &[(&str, Oid)]) -> Result<Oid> {
        let tree = Tree::read(&self.objects, base_tree)?;
        let mut tree = TreeRef { entries: tree::list_entries(&tree).unwrap_or_default() };
        let mut added = BTreeMap::new();
        for group in files.chunk_by(|left, right| get_first_component(left.0) == get_first_component(right.0)) {
            let Some(&(path, blob)) = group.first() else { continue };
            let (name, children) = (get_first_component(path), group.iter());
            let children: Vec<_> = children.filter_map(|&(path, blob)| Some((path.split_once('/')?.1, blob))).collect();
            let (kind, id) = if children.is_empty() {
                (EntryKind::Blob, blob)
            } else {
                (
                    EntryKind::Tree,
                    self.insert_files(tree.bisect_entry(name.into(), true).map(|entry| entry.oid.into()), &children)?,
                )
            };
            added.insert(name.as_bytes(), (kind, id.to_gix()));
        }
        tree.entries.retain(|entry| !added.contains_key(&**entry.filename));
        tree.entries.extend(added.iter().map(|(&name, (kind, oid))| EntryRef {
            mode: (*kind).into(),
            filename: name.into(),
            oid,
        }));
        // The entries are two sorted runs, which a stable sort merges in one pass.
        tree.entries.sort_by(tree::compare_entries);
        let mut bytes = Vec::new();
        tree.write_to(&mut bytes)?;
        self.objects.staged.add_object(Kind::Tree, bytes)
    }
}

fn get_first_component(path: &str) -> &str {
    path.split_once('/').map_or(path, |(first, _)| first)
}
