//! Reads a project's files as git objects only, so that no path from a peer is ever opened on the file system.

use super::Worktree;
use super::command::GitCommand;
use crate::error::Result;
use crate::system::Deadline;

const MAX_FILE_BYTES: u64 = 8 << 20;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct ProjectObject {
    pub id: String,
    pub is_file: bool,
    size: u64,
}

pub(crate) struct ProjectCommit {
    pub id: String,
    /// ISO 8601, with its offset.
    pub date: String,
    /// The full name of the branch or tag that the revision named, if any.
    pub ref_name: Option<String>,
}

impl Worktree {
    fn build_read_only_command(&self) -> GitCommand {
        self.build_git_command().without_fetching().args([
            "--no-replace-objects",
            "--no-optional-locks",
            "--literal-pathspecs",
        ])
    }

    pub(crate) fn resolve_commit(&self, rev: &str, deadline: &Deadline) -> Option<ProjectCommit> {
        let log_arguments = [
            "log",
            "-1",
            "--no-show-signature",
            "--format=%H %cI",
            "--end-of-options",
            &format!("{rev}^{{commit}}"),
            "--",
        ];
        let line = self.build_read_only_command().args(log_arguments).run_for_stdout(deadline).ok()?;
        let name = self
            .build_read_only_command()
            .args(["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", rev])
            .run_for_stdout(deadline);
        let (id, date) = line.split_once(' ')?;
        Some(ProjectCommit {
            id: id.into(),
            date: date.into(),
            ref_name: name.ok().filter(|name| name.starts_with("refs/")),
        })
    }

    pub(crate) fn is_ancestor_of_head(&self, commit: &str, deadline: &Deadline) -> Result<bool> {
        let is_ancestor =
            self.build_read_only_command().args(["merge-base", "--is-ancestor", "--end-of-options", commit, "HEAD"]);
        Ok(is_ancestor.run(deadline, &|_| ())?.succeeded)
    }

    /// Looks up each `(commit, path)`. The result is `None` unless `commit` is a full id or `HEAD`.
    pub(crate) fn find_objects(
        &self,
        locations: &[(&str, &str)],
        deadline: &Deadline,
    ) -> Result<Vec<Option<ProjectObject>>> {
        let format_query = |&(commit, path): &(&str, &str)| {
            let is_commit = commit == "HEAD"
                || (matches!(commit.len(), 40 | 64) && commit.bytes().all(|byte| byte.is_ascii_hexdigit()));
            let is_safe_path =
                !path.contains(char::is_control) && path.split('/').all(|part| !matches!(part, "." | ".."));
            if is_commit && is_safe_path { format!("{commit}^{{commit}}:{path}\n") } else { "\n".into() }
        };
        let listing = self
            .build_read_only_command()
            .args(["cat-file", "--batch-check"])
            .with_stdin(locations.iter().map(format_query).collect());
        let listing = listing.run(deadline, &|_| ())?.stdout;
        let parse_object = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [id, kind @ ("blob" | "tree"), size] => {
                Some(ProjectObject { id: id.into(), is_file: kind == "blob", size: size.parse().ok()? })
            }
            _ => None,
        };
        Ok(listing.lines().map(parse_object).chain(std::iter::repeat(None)).take(locations.len()).collect())
    }

    /// Returns `None` unless `object` is a text file of at most `MAX_FILE_BYTES`.
    pub(crate) fn read_text(&self, object: &ProjectObject, deadline: &Deadline) -> Result<Option<String>> {
        if !object.is_file || object.size > MAX_FILE_BYTES {
            return Ok(None);
        }
        let output = self.build_read_only_command().args(["cat-file", "blob", &object.id]).run(deadline, &|_| ())?;
        Ok(Some(output.stdout).filter(|text| output.succeeded && !text.contains('\0')))
    }

    /// Diffs the working copy of `path` against `HEAD`.
    pub(crate) fn list_uncommitted_hunks(&self, path: &str, deadline: &Deadline) -> Result<Vec<DiffHunk>> {
        let diff = [
            "diff",
            "--no-ext-diff",
            "--no-textconv",
            "--no-color",
            "--text",
            "--unified=0",
            "--inter-hunk-context=0",
            "HEAD",
            "--",
            path,
        ];
        let diff = self.build_read_only_command().args(diff).run_for_stdout(deadline)?;
        let parse_range = |range: &str| {
            let (start, count) = range.get(1..)?.split_once(',').unwrap_or((range.get(1..)?, "1"));
            Some((start.parse::<u64>().ok()?, count.parse::<u64>().ok()?))
        };
        let parse_hunk = |line: &str| {
            let mut ranges = line.strip_prefix("@@ ")?.split(' ').map(parse_range);
            let ((start, removed), (_, added)) = (ranges.next()??, ranges.next()??);
            Some(DiffHunk {
                first_line: start + u64::from(removed == 0),
                removed_line_count: removed,
                added_line_count: added,
            })
        };
        Ok(diff.lines().filter_map(parse_hunk).collect())
    }
}

/// `first_line` is a line number in the committed file.
pub(crate) struct DiffHunk {
    pub first_line: u64,
    pub removed_line_count: u64,
    pub added_line_count: u64,
}
