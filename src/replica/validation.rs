//! Runs commits through the fold, to apply published ones or to validate new ones.

use crate::error::{Code, Failure, Result};
use crate::fold::{self, Commit, FoldOutcome, Violation};
use crate::format::Oid;
use crate::git::{LogRelation, ObjectDatabase, OrderedCommit, find_newest_merge, order_commits, parse_commits};
use crate::state::{Index, IndexTransaction};

/// Each chunk is twice the size of the previous one, since committing a chunk rewrites much of the index. An
/// interrupted sync therefore keeps at least about half of its work.
const FIRST_CHUNK_SIZE: usize = 8192;
const COMMITS_PER_PROGRESS_LINE: usize = 256;

/// Returns the commits from the index's tip to `tip`, or `None` if `tip` does not extend the indexed log.
pub(crate) fn list_new_commits(
    index: &Index,
    objects: &ObjectDatabase,
    tip: Oid,
) -> Result<Option<Vec<OrderedCommit>>> {
    Ok(match order_commits(objects, index.get_tip()?, tip, |commit| index.get_lineage(commit))? {
        LogRelation::Extends(commits) => Some(commits),
        LogRelation::Reorders | LogRelation::Diverges => None,
    })
}

/// Refolds the log from its root if a merge in the history of `tip` only reordered it. Returns `None` if that would
/// discard a folded commit, or change the root or a role's key; `transaction` must then be dropped.
pub(crate) fn refold_reordered_log(
    transaction: &IndexTransaction,
    objects: &ObjectDatabase,
    tip: Oid,
    on_progress: &dyn Fn(usize, usize),
) -> Result<Option<FoldOutcome>> {
    let index = transaction.index();
    let (old_tip, old_root, old_roles) = (index.get_tip()?, index.get_root()?, index.list_roles()?);
    if !matches!(order_commits(objects, old_tip, tip, |commit| index.get_lineage(commit))?, LogRelation::Reorders) {
        return Ok(None);
    }
    let LogRelation::Extends(commits) = order_commits(objects, None, tip, |_| Ok(None))? else { return Ok(None) };
    let keeps_old_tip =
        commits.iter().any(|commit| Some(commit.id) == old_tip && commit.branch_kind != fold::BranchKind::Discarded);
    if !keeps_old_tip || commits.first().map(|root| root.id) != old_root {
        return Ok(None);
    }
    transaction.clear_tables()?;
    let outcome =
        apply_commits(transaction, objects, &commits, &|applied_count| on_progress(applied_count, commits.len()))?;
    let keeps_keys = old_roles.into_iter().all(|role| outcome.new_bindings.contains(&(role.name, role.key)));
    Ok(keeps_keys.then_some(outcome))
}

/// Splits `commits` into chunks that each end on the main line, so that each can be committed separately.
pub(crate) fn split_into_chunks(mut commits: &[OrderedCommit]) -> impl Iterator<Item = &[OrderedCommit]> {
    let mut chunk_size = FIRST_CHUNK_SIZE / 2;
    std::iter::from_fn(move || {
        chunk_size = chunk_size.saturating_mul(2);
        let end = commits.iter().skip(chunk_size).position(|commit| commit.branch_kind == fold::BranchKind::Main);
        let chunk;
        (chunk, commits) = commits.split_at(end.map_or(commits.len(), |end| chunk_size + end + 1));
        Some(chunk).filter(|chunk| !chunk.is_empty())
    })
}

/// Folds commits that are already published. Violations do not fail it.
pub(crate) fn apply_commits(
    transaction: &IndexTransaction,
    objects: &ObjectDatabase,
    commits: &[OrderedCommit],
    on_progress: &dyn Fn(usize),
) -> Result<FoldOutcome> {
    let mut outcome = FoldOutcome::default();
    let mut applied_count = 0;
    parse_commits(objects, commits, |commit| {
        applied_count += 1;
        if applied_count % COMMITS_PER_PROGRESS_LINE == 0 {
            on_progress(applied_count);
        }
        fold::fold_commit(transaction, commit, &mut outcome).map(drop)
    })?;
    Ok(outcome)
}

/// Folds unpublished commits. The first violation for which `is_ignored` returns false rejects all of them and rolls
/// back their changes. Only the gate, for a restoring merge, and fault injection ignore violations.
pub(crate) fn validate_commits(
    transaction: &IndexTransaction,
    objects: &ObjectDatabase,
    commits: &[OrderedCommit],
    is_ignored: impl Fn(&Commit, &Violation) -> bool,
) -> Result<Result<FoldOutcome, (Oid, Failure)>> {
    transaction.with_savepoint(|| {
        let mut outcome = FoldOutcome::default();
        let mut rejection = None;
        parse_commits(objects, commits, |commit| {
            if rejection.is_none() {
                let violations = fold::fold_commit(transaction, commit, &mut outcome)?;
                rejection = violations
                    .into_iter()
                    .find(|violation| !is_ignored(commit, violation))
                    .map(|violation| (commit.id, violation));
            }
            Ok(())
        })?;
        Ok(match rejection {
            None => Ok(outcome),
            Some((commit, violation)) => {
                Err((commit, violation.to_failure(&transaction.index().list_addressable_names()?)))
            }
        })
    })
}

/// Validates a push, for both the remote helper and the gate. Returns `None` if `tip` does not contain the log's last
/// commit, which indicates an outdated or forced push.
pub(crate) fn validate_push(
    transaction: &IndexTransaction,
    objects: &ObjectDatabase,
    tip: Oid,
) -> Result<Result<Option<FoldOutcome>, Failure>> {
    let index = transaction.index();
    // A merge is reported in preference to any violation in the merged branch.
    let result = match (
        find_newest_merge(objects, tip, |commit| index.has_commit(commit))?,
        list_new_commits(index, objects, tip)?,
    ) {
        (Some(merge), _) => Err((merge, Violation::Merge.to_failure(&[]))),
        (None, Some(commits)) => validate_commits(transaction, objects, &commits, |_, _| false)?.map(Some),
        (None, None) => Ok(None),
    };
    Ok(result.map_err(prefix_with_commit))
}

pub(crate) fn build_non_main_ref_error(ref_name: &str) -> Failure {
    let failure =
        Code::NotPermitted.with_message(format!("{ref_name} is not main, and a hub has no other branches or tags"));
    failure.with_hint("push to main; heartbeats are published for you")
}

/// Builds the error for a push that forces `main` to `tip`, or deletes it if `tip` is `None`.
pub(crate) fn build_forced_push_error(tip: Option<Oid>) -> Failure {
    let action = tip.map_or("the push deletes".into(), |tip| format!("commit {}: it forces", tip.to_short_hex()));
    let failure = Code::NotPermitted.with_message(format!("{action} main, and the log is append-only"));
    failure.with_hint("leave published commits as they are: run `git pull --rebase`, and push without force")
}

pub(crate) fn prefix_with_commit((commit, failure): (Oid, Failure)) -> Failure {
    Failure { message: format!("commit {}: {}", commit.to_short_hex(), failure.message), ..failure }
}
