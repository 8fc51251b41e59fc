//! Resolves a code reference in the sender's checkout.

use crate::context::Context;
use crate::error::Result;
use crate::format::{CodeRef, Untrusted};
use crate::query::{build_reference_error, resolve_in_project, select_lines};

/// Fills in the commit and blob ids of a reference to the current project. Returns any other reference unchanged.
pub(crate) fn pin_reference(context: &Context, input: &CodeRef) -> Result<CodeRef> {
    let (reference, deadline) = (resolve_in_project(context, input)?, &context.deadline);
    let Some(worktree) =
        context.place.worktree.as_ref().filter(|worktree| worktree.get_project_name() == reference.repo.raw())
    else {
        return Ok(reference);
    };
    let build_error = |reason, hint| build_reference_error(input, reason, hint);
    let (rev, path) = (reference.get_revision().map(Untrusted::raw), reference.path.raw());
    let commit = worktree
        .resolve_commit(rev.unwrap_or("HEAD"), deadline)
        .ok_or_else(|| build_error("does not resolve to a commit", "commit first, or correct the revision"))?;
    let object = worktree.find_objects(&[(&commit.id, path)], deadline)?.pop().flatten();
    let object = object.ok_or_else(|| build_error("is not committed", "check the path, or commit the file first"))?;
    if reference.range.is_some()
        && worktree.read_text(&object, deadline)?.is_none_or(|text| select_lines(&text, reference.range).is_none())
    {
        return Err(build_error(
            "is outside the line range of the committed file",
            "correct the range, or commit first",
        )
        .into());
    }
    let hunks =
        if rev.is_none() && object.is_file { worktree.list_uncommitted_hunks(path, deadline)? } else { Vec::new() };
    let [first, last] = reference.range.unwrap_or([0, u64::MAX]);
    // A hunk above the range matters only if it shifts the range: the sender's line numbers refer to the working copy.
    let line_shift: i64 = hunks
        .iter()
        .filter(|hunk| hunk.first_line <= last)
        .map(|hunk| hunk.added_line_count as i64 - hunk.removed_line_count as i64)
        .sum();
    if line_shift != 0
        || hunks.iter().any(|hunk| hunk.first_line <= last && hunk.first_line + hunk.removed_line_count > first)
    {
        return Err(build_error(
            "has edits that are not committed",
            "commit them, or add @HEAD to mean the committed lines",
        )
        .into());
    }
    let strip_ref_prefix = |prefix, ref_type| Some((commit.ref_name.as_ref()?.strip_prefix(prefix)?, ref_type));
    let (ref_name, ref_type) =
        strip_ref_prefix("refs/heads/", "branch").or(strip_ref_prefix("refs/tags/", "tag")).unzip();
    Ok(CodeRef {
        sha: commit.id.as_str().into(),
        content_hash: object.is_file.then(|| object.id.into()),
        ref_name: ref_name.map(Into::into),
        ref_type: Some(ref_type.unwrap_or("detached").into()),
        commit_date: Some(commit.date.as_str().into()),
        ..reference
    })
}
