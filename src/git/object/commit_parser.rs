//! Parses commits into the fold's input: the signer and the changed files.

use std::sync::mpsc;

use gix::objs::Kind;

use super::commit::RawCommit;
use super::tree::{self, PathState};
use crate::error::{Code, Result};
use crate::fold::{Change, Commit, Content};
use crate::format::{
    self, Card, GROUPS_DIRECTORY, MANIFEST_PATH, MAX_FILE_BYTES, Manifest, Members, Message, Name, Oid,
    PEER_MARKER_PATH, ParseError, ROLES_DIRECTORY, THREADS_DIRECTORY,
};
use crate::git::{ObjectDatabase, OrderedCommit};
use crate::trust::Signer;

/// Bounds on a worker's chunk, in commits. Starting a chunk requires resolving every delta chain.
const MIN_CHUNK_SIZE: usize = 48;
const MAX_CHUNK_SIZE: usize = 512;
const MAX_BYTES_PER_COMMIT: usize = 64 << 20;
/// A commit over these limits (files, bytes) is not prefetched, so that only one large commit is in memory at a time.
const PREFETCH_LIMITS: (usize, usize) = (8, 16 << 10);

/// Calls `visit` on each commit in order. Worker threads verify and parse ahead of it.
pub fn parse_commits(
    objects: &ObjectDatabase,
    commits: &[OrderedCommit],
    mut visit: impl FnMut(&Commit) -> Result<()>,
) -> Result<()> {
    let mut visit_all = |commits: &[OrderedCommit], prefetched: Vec<Option<Commit>>| {
        commits.iter().zip(prefetched).try_for_each(|(ordered_commit, commit)| {
            let parse_large_commit =
                || parse_commit(objects, ordered_commit, &mut None, (usize::MAX, usize::MAX)).transpose();
            commit.map(Ok).or_else(parse_large_commit).map_or(Ok(()), |commit| visit(&commit?))
        })
    };
    if commits.len() <= MIN_CHUNK_SIZE {
        return visit_all(commits, parse_chunk(objects, commits)?);
    }
    let worker_count = std::thread::available_parallelism().map_or(1, |core_count| core_count.get().min(8));
    let chunk_size = (commits.len() / (8 * worker_count)).clamp(MIN_CHUNK_SIZE, MAX_CHUNK_SIZE);
    std::thread::scope(|scope| {
        let spawn_worker = |worker_index| {
            let (sender, receiver) = mpsc::sync_channel(2);
            let objects = objects.clone();
            let mut assigned_chunks = commits.chunks(chunk_size).skip(worker_index).step_by(worker_count);
            scope.spawn(move || assigned_chunks.all(|commits| sender.send(parse_chunk(&objects, commits)).is_ok()));
            receiver
        };
        let receivers: Vec<_> = (0..worker_count).map(spawn_worker).collect();
        commits
            .chunks(chunk_size)
            .zip(receivers.iter().cycle())
            .try_for_each(|(commits, receiver)| visit_all(commits, receiver.recv()??))
    })
}

fn parse_chunk(objects: &ObjectDatabase, commits: &[OrderedCommit]) -> Result<Vec<Option<Commit>>> {
    let mut previous = None;
    commits.iter().map(|ordered_commit| parse_commit(objects, ordered_commit, &mut previous, PREFETCH_LIMITS)).collect()
}

/// Returns `None` if the commit exceeds `limits` (files, bytes). `previous` caches the last commit's id and tree.
fn parse_commit(
    objects: &ObjectDatabase,
    ordered_commit: &OrderedCommit,
    previous: &mut Option<(Oid, Oid)>,
    limits: (usize, usize),
) -> Result<Option<Commit>> {
    let mut commit = RawCommit::read(objects, ordered_commit.id)?;
    if ordered_commit.main_parent_index > 0 {
        commit.parents.swap(0, ordered_commit.main_parent_index as usize);
    }
    let parent_tree = match (commit.parents.first(), previous.replace((ordered_commit.id, commit.tree))) {
        (Some(&parent), Some((id, tree))) if parent == id => Some(tree),
        (Some(&parent), _) => Some(RawCommit::read(objects, parent)?.tree),
        (None, _) => None,
    };
    Ok(parse_changes(objects, parent_tree, commit.tree, limits)?.map(|changes| Commit {
        id: ordered_commit.id,
        branch_kind: ordered_commit.branch_kind,
        lineage: ordered_commit.lineage,
        time: commit.get_commit_time(),
        signer: Signer::from_commit(&commit.bytes),
        parents: commit.parents,
        changes,
    }))
}

fn parse_changes(
    objects: &ObjectDatabase,
    old_tree: Option<Oid>,
    new_tree: Oid,
    limits: (usize, usize),
) -> Result<Option<Vec<Change>>> {
    let should_descend = |directory: &str| {
        matches!(directory, ROLES_DIRECTORY | GROUPS_DIRECTORY)
            || directory.split('/').next() == Some(THREADS_DIRECTORY)
    };
    let mut changes = Vec::new();
    let mut bytes_read = 0;
    let paths = tree::diff_trees(objects, old_tree, new_tree, should_descend)?.paths;
    if paths.len() > limits.0 {
        return Ok(None);
    }
    for (path, state) in paths {
        let file = match state {
            PathState::Unreadable(reason) => {
                changes.push(Change { path: path.into(), blob: None, content: Content::Skipped(reason) });
                continue;
            }
            PathState::File(blob, mode) => Some((blob, mode)),
            PathState::Deleted => None,
        };
        let Some((directory, rest)) = path.split_once('/') else { continue };
        let name = rest.rsplit('/').next().unwrap_or_default();
        let stem = name.strip_suffix(".md");
        if stem.is_none() && name.starts_with('.') {
            continue;
        }
        let bytes = match file {
            None => None,
            Some(_) if stem.is_none() => Some(Err(ParseError::new("its name does not end in `.md`"))),
            Some((_, mode)) if !mode.is_blob() => Some(Err(ParseError::new("it is not a regular file"))),
            Some(_) if bytes_read > MAX_BYTES_PER_COMMIT => {
                Some(Err(ParseError::new(format!("its commit adds over {MAX_BYTES_PER_COMMIT} bytes"))))
            }
            Some((blob, _)) => Some(objects.read_object(blob, Kind::Blob, MAX_FILE_BYTES)?),
        };
        bytes_read += bytes.iter().flatten().map(Vec::len).sum::<usize>();
        if bytes_read > limits.1 {
            return Ok(None);
        }
        let content =
            parse_content(directory, stem, bytes.as_ref().map(|bytes| bytes.as_deref().map_err(Clone::clone)));
        let problems = match (&content, &bytes) {
            (Some(Content::Message(Some(Ok(message)))), Some(Ok(bytes))) => {
                format::find_ineffective_lines(bytes, &message.header)
            }
            _ => Vec::new(),
        };
        for content in content.into_iter().chain(problems.into_iter().map(Content::IneffectiveLine)) {
            changes.push(Change { path: path.as_str().into(), blob: file.map(|(blob, _)| blob), content });
        }
    }
    Ok(Some(changes))
}

fn parse_content(directory: &str, stem: Option<&str>, bytes: Option<Result<&[u8], ParseError>>) -> Option<Content> {
    if directory == THREADS_DIRECTORY {
        return Some(Content::Message(bytes.map(|bytes| Message::parse(bytes?).map(Box::new))));
    }
    let text = bytes.map(|bytes| format::decode_text(bytes?));
    Some(match stem.and_then(Name::parse_canonical) {
        Some(role) if directory == ROLES_DIRECTORY => {
            Content::Card(role, text.map(|text| text.and_then(|text| Ok((Card::parse(&text)?, text)))))
        }
        Some(group) => Content::Group(group, text.map(|text| Members::parse(&text?))),
        None => text.map(|_| Content::Skipped(ParseError::new("its name is not `<lower-case name>.md`")))?,
    })
}

/// Returns the manifest of the history from `root` to `tip`. Fails unless it is a hub in a supported format.
pub(crate) fn load_manifest(objects: &ObjectDatabase, root: Oid, tip: Oid) -> Result<Manifest> {
    let trees = [RawCommit::read(objects, root)?.tree, RawCommit::read(objects, tip)?.tree];
    if let Some((blob, _)) = tree::find_entry(objects, trees[0], MANIFEST_PATH)? {
        let manifest = objects.read_object(blob, Kind::Blob, MAX_FILE_BYTES)?.and_then(|bytes| Manifest::parse(&bytes));
        return Ok(manifest.map_err(|reason| {
            Code::UnsupportedHub
                .with_message(format!("cannot read the hub's {MANIFEST_PATH}: {reason}"))
                .with_hint("upgrade git-confer")
        })?);
    }
    for tree in trees {
        let has_path = |path| tree::find_entry(objects, tree, path).map(|entry| entry.is_some());
        if has_path(PEER_MARKER_PATH)? || (has_path(THREADS_DIRECTORY)? && has_path(ROLES_DIRECTORY)?) {
            return Ok(Manifest::default());
        }
    }
    let failure = Code::NotAHub.with_message("that repository is not a hub, so nothing was written to it");
    Err(failure
        .with_hint("check the address; `git confer init <address> --role <role>` makes a hub in an empty repository")
        .into())
}
