//! Code references: resolving them in the reader's checkout, and finding the messages that refer to a path.

use std::collections::BTreeMap;
use std::path::Path;

use super::browse::find_thread_root;
use super::message::MessageView;
use super::search::open_search_index;
use super::snapshot::Snapshot;
use crate::context::Context;
use crate::error::{Code, Failure, Result};
use crate::format::{CodeRef, Untrusted};
use crate::git::{Worktree, resolve_path};
use crate::replica::Replica;

const MAX_CITATION_LINES: usize = 60;
const MAX_CITATIONS: usize = 10;

/// How the referenced lines differ between the pinned commit and the reader's `HEAD`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Drift {
    Unchanged,
    /// The lines are unchanged, but now start at this line number.
    Moved(u64),
    Changed,
    Deleted,
    /// The lines differ or are missing at `HEAD`, which does not contain the commit: it may be behind, or on another
    /// branch.
    Unmerged,
    /// The reader's checkout lacks the commit, or there is no checkout.
    Unavailable,
}

/// The lines of a code reference, read from the reader's checkout.
#[derive(Debug, Clone)]
pub(crate) struct Citation {
    pub reference: CodeRef,
    pub drift: Drift,
    /// The reader's working copy of the file differs from `HEAD`.
    pub has_uncommitted_changes: bool,
    pub first_line: u64,
    pub lines: Vec<Untrusted>,
    pub omitted_line_count: usize,
}

/// A thread's root message, and its messages that refer to the queried code.
pub(crate) struct Discussion {
    pub root: MessageView,
    pub mentions: Vec<(MessageView, Vec<CodeRef>)>,
}

impl Citation {
    /// Whether `HEAD` still contains the lines.
    pub(crate) fn is_intact(&self) -> bool {
        matches!(self.drift, Drift::Unchanged | Drift::Moved(_))
    }
}

pub(crate) fn build_reference_error(reference: &CodeRef, reason: &str, hint: &str) -> Failure {
    Code::BadInput.with_message(format!("{reference} {reason}")).with_hint(hint)
}

pub(crate) fn select_lines(text: &str, range: Option<[u64; 2]>) -> Option<Vec<&str>> {
    let lines: Vec<_> = text.lines().collect();
    let Some([first, last]) = range else { return Some(lines) };
    lines
        .get(usize::try_from(first).ok()?.checked_sub(1)?..usize::try_from(last).ok()?)
        .filter(|selected| !selected.is_empty())
        .map(Into::into)
}

/// Resolves a `reference` without a repository against the current project, with its path relative to the working
/// directory. Returns any other reference unchanged.
pub(crate) fn resolve_in_project(context: &Context, reference: &CodeRef) -> Result<CodeRef> {
    if !reference.repo.raw().is_empty() {
        return Ok(reference.clone());
    }
    let build_outside_error = || {
        build_reference_error(
            reference,
            "is not inside a git worktree here",
            "run this in the project, or write repo:path@<commit>",
        )
    };
    let worktree = context.place.worktree.as_ref().ok_or_else(build_outside_error)?;
    // In `icon@2x.png`, the `@` is part of the file name.
    let literal_path = reference.rev.as_ref().map(|rev| format!("{}@{}", reference.path.raw(), rev.raw()));
    if let Some(path) = literal_path.filter(|path| context.place.cwd.join(path).exists()) {
        return resolve_in_project(context, &CodeRef { path: path.into(), rev: None, ..reference.clone() });
    }
    // Resolves symbolic links only in the parent directory: git tracks a link, not its target.
    let absolute_path = context.place.cwd.join(reference.path.raw());
    let (directory, name) = absolute_path
        .parent()
        .zip(absolute_path.file_name())
        .map_or((&*absolute_path, Path::new("")), |(directory, name)| (directory, name.as_ref()));
    let path = resolve_path(directory)
        .join(name)
        .strip_prefix(&worktree.root)
        .map_err(|_| build_outside_error())?
        .to_string_lossy()
        .into_owned();
    Ok(CodeRef { repo: worktree.get_project_name().into(), path: path.into(), ..reference.clone() })
}

/// Reads the lines that `view` refers to from the current worktree.
pub(crate) fn list_citations(context: &Context, view: &MessageView) -> Result<Vec<Citation>> {
    let resolve = |reference: &CodeRef| {
        let unavailable = Citation {
            reference: reference.clone(),
            drift: Drift::Unavailable,
            has_uncommitted_changes: false,
            first_line: reference.range.map_or(1, |[first, _]| first),
            lines: Vec::new(),
            omitted_line_count: 0,
        };
        context
            .place
            .worktree
            .as_ref()
            .map_or(Ok(unavailable.clone()), |worktree| resolve_citation(context, worktree, unavailable))
    };
    view.message.header.refs.iter().take(MAX_CITATIONS).map(resolve).collect()
}

fn resolve_citation(context: &Context, worktree: &Worktree, mut citation: Citation) -> Result<Citation> {
    let (CodeRef { sha, path, range, content_hash, .. }, deadline) = (citation.reference.clone(), &context.deadline);
    let mut objects = worktree.find_objects(&[(sha.raw(), path.raw()), ("HEAD", path.raw())], deadline)?.into_iter();
    let (pinned, current) = (objects.next().flatten().filter(|_| sha.raw() != "HEAD"), objects.next().flatten());
    // If the commit was rebased or is not fetched yet, an identical blob at `HEAD` is equivalent.
    let is_same_blob =
        |object: &crate::git::ProjectObject| content_hash.as_ref().is_some_and(|hash| hash.raw() == object.id);
    let Some(pinned) = pinned.or(current.clone().filter(is_same_blob)) else { return Ok(citation) };
    let text = worktree.read_text(&pinned, deadline)?.unwrap_or_default();
    let Some(lines) = select_lines(&text, range) else { return Ok(citation) };
    citation.drift = match &current {
        None => Drift::Deleted,
        Some(current) if *current == pinned => Drift::Unchanged,
        Some(_) if range.is_none() => Drift::Changed,
        Some(current) => compute_drift(
            &lines,
            citation.first_line,
            &text,
            &worktree.read_text(current, deadline)?.unwrap_or_default(),
        ),
    };
    if matches!(citation.drift, Drift::Changed | Drift::Deleted)
        && !worktree.is_ancestor_of_head(sha.raw(), deadline)?
    {
        citation.drift = Drift::Unmerged;
    }
    citation.has_uncommitted_changes = current.is_some_and(|current| current.is_file)
        && !worktree.list_uncommitted_hunks(path.raw(), deadline)?.is_empty();
    citation.omitted_line_count = lines.len().saturating_sub(MAX_CITATION_LINES);
    citation.lines =
        lines.into_iter().take(MAX_CITATION_LINES).map(|line| line[..line.floor_char_boundary(400)].into()).collect();
    Ok(citation)
}

fn compute_drift(lines: &[&str], first_line: u64, old_text: &str, new_text: &str) -> Drift {
    if new_text.lines().skip(first_line as usize - 1).take(lines.len()).eq(lines.iter().copied()) {
        return Drift::Unchanged;
    }
    let [old_starts, new_starts] = [old_text, new_text].map(|text| find_start_lines(lines, text));
    // If an occurrence was removed, it may have been the referenced one.
    let occurrence_index =
        old_starts.iter().position(|&start| start >= first_line).filter(|_| new_starts.len() >= old_starts.len());
    occurrence_index.and_then(|index| new_starts.get(index)).map_or(Drift::Changed, |&start| Drift::Moved(start))
}

/// Returns the 1-based line number of each occurrence of `lines` in `text`.
fn find_start_lines(lines: &[&str], text: &str) -> Vec<u64> {
    // Delimits both ends of each line, so that adjacent matches do not overlap.
    let join_delimited =
        |lines: &mut dyn Iterator<Item = &str>| lines.map(|line| format!("\0{line}\n")).collect::<String>();
    let (pattern, text) = (join_delimited(&mut lines.iter().copied()), join_delimited(&mut text.lines()));
    let to_line_number = |(counted_offset, line): &mut (usize, u64), (offset, _)| {
        *line += text[std::mem::replace(counted_offset, offset)..offset].matches('\n').count() as u64;
        Some(*line)
    };
    text.match_indices(&pattern).scan((0, 1), to_line_number).collect()
}

/// Returns the threads that refer to the file, directory or line range `query`, oldest first. Ranges are compared as
/// each message recorded them, without adjusting for later edits.
pub(crate) fn list_discussions(replica: &Replica, query: &CodeRef) -> Result<Vec<Discussion>> {
    let context = replica.context;
    let worktree = context
        .place
        .worktree
        .as_ref()
        .filter(|worktree| query.repo.raw().is_empty() && worktree.find_hub_remote().is_none());
    let target = if worktree.is_some() { resolve_in_project(context, query)? } else { query.clone() };
    let mut candidates = open_search_index(replica)?.list_references(target.path.raw().trim_end_matches('/'))?;
    candidates.retain(|(_, reference)| {
        reference.range.zip(target.range).is_none_or(|(left, right)| left[0] <= right[1] && right[0] <= left[1])
    });
    // A peer's clone of this project may have a different name.
    let commits: Vec<_> = candidates.iter().map(|(_, reference)| (reference.sha.raw(), "")).collect();
    let local_commits =
        worktree.map(|worktree| worktree.find_objects(&commits, &context.deadline)).transpose()?.unwrap_or_default();
    let (snapshot, mut mentions) = (Snapshot::open(replica)?, BTreeMap::<_, Vec<_>>::new());
    for (index, (seq, reference)) in candidates.iter().enumerate() {
        if target.repo.raw().is_empty()
            || reference.repo == target.repo
            || local_commits.get(index).is_some_and(Option::is_some)
        {
            mentions.entry(*seq).or_default().push(reference.clone());
        }
    }
    let mut threads = BTreeMap::new();
    for view in snapshot.load_visible_views(mentions.keys().copied())? {
        let (root, references) =
            (snapshot.build_view(find_thread_root(replica, view.seq)?)?, mentions.remove(&view.seq));
        let thread = threads.entry(root.seq).or_insert(Discussion { root, mentions: Vec::new() });
        thread.mentions.push((view, references.unwrap_or_default()));
    }
    Ok(threads.into_values().collect())
}
