//! Builds commits on the accepted tip, validates each with the fold, and moves the hub's `main` by compare-and-swap.

use super::lock::ReplicaLock;
use super::validation::{list_new_commits, validate_commits, validate_push};
use crate::error::{Code, Failure, Result};
use crate::fold::{FoldOutcome, Takeover};
use crate::format::{Kind, MessageId, Oid};
use crate::git::{Author, CommitBuilder, ObjectDatabase, Pack, SwapOutcome, Transport};
use crate::state::{IndexTransaction, OutboxEntry};
use crate::system::is_invariant_disabled;

/// The reason that a push was definitely not applied and must be rebuilt on the new tip.
pub(crate) enum Conflict {
    LostRace(String),
    /// The hub rejected the push with an error that is not a known race, and its tip has moved.
    Rejected(Failure),
}

/// Marks an error as the hub's rejection of a push, as opposed to a connection failure.
#[derive(Debug)]
pub(crate) struct PushRejected;

impl PushRejected {
    pub(crate) fn wrap_failure(failure: Failure) -> anyhow::Error {
        anyhow::Error::from(failure).context(Self)
    }
}

impl std::fmt::Display for PushRejected {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("the push failed")
    }
}

pub(crate) enum PublishOutcome {
    Published,
    Conflict(Conflict),
    /// No response was received, for the given reason. The push may have been applied, or may still be.
    Unknown(String),
}

impl PublishOutcome {
    /// Turns [`PublishOutcome::Unknown`] into an error with [`Code::OutcomeUnknown`].
    pub(crate) fn into_result(self) -> Result<Result<(), Conflict>> {
        match self {
            Self::Published => Ok(Ok(())),
            Self::Conflict(conflict) => Ok(Err(conflict)),
            Self::Unknown(reason) => {
                let message =
                    format!("no response was received from the hub, so this may have been published: {reason}");
                let hint =
                    "run the same command again, or `git confer sync`: either finds the outcome and sends no duplicate";
                Err(Code::OutcomeUnknown.with_message(message).with_hint(hint).into())
            }
        }
    }
}

/// Dropping it without calling `publish` changes neither the index nor the hub.
pub(crate) struct Transaction<'a> {
    lock: &'a ReplicaLock<'a>,
    pub base: Option<Oid>,
    index_transaction: IndexTransaction<'a>,
    pub commit_builder: CommitBuilder,
    /// The tip of the commits of a `git push`, which are copied to the mirror before publishing.
    pushed_tip: Option<Oid>,
    outcome: FoldOutcome,
    /// An outbox entry that is in doubt only for this attempt, and is removed if the attempt loses a race.
    pub in_doubt_id: Option<MessageId>,
}

impl<'a> Transaction<'a> {
    pub(crate) fn begin(lock: &'a ReplicaLock<'a>) -> Result<Self> {
        let base = lock.get_accepted_tip()?;
        let (commit_builder, index_transaction) =
            (CommitBuilder::new(lock.mirror.open_objects()?, base)?, lock.index.begin_transaction()?);
        Ok(Self {
            lock,
            base,
            index_transaction,
            commit_builder,
            pushed_tip: None,
            outcome: FoldOutcome::default(),
            in_doubt_id: None,
        })
    }

    /// The inner error is the fold's rejection, which leaves the transaction unchanged.
    pub(crate) fn add_commit(
        &mut self,
        author: Author,
        subject: &str,
        files: &[(&str, &str)],
    ) -> Result<Result<(), Failure>> {
        let checkpoint = self.commit_builder.create_checkpoint();
        let commit = self.commit_builder.commit(author, subject, files)?;
        let commits = list_new_commits(&self.lock.index, self.commit_builder.objects(), commit)?.unwrap_or_default();
        match validate_commits(&self.index_transaction, self.commit_builder.objects(), &commits, |_, _| {
            is_invariant_disabled("one-winner")
        })? {
            Ok(outcome) => {
                self.outcome.new_bindings.extend(outcome.new_bindings);
                Ok(Ok(()))
            }
            Err((_, failure)) => {
                self.commit_builder.roll_back(checkpoint);
                Ok(Err(failure))
            }
        }
    }

    pub(crate) fn add_message(&mut self, entry: &OutboxEntry) -> Result<Result<(), Failure>> {
        let (key, message) = (self.lock.read_key(&entry.role, &entry.key_file)?, entry.parse_message()?);
        let duplicate = message
            .header
            .once
            .as_ref()
            .map(|idempotency_key| self.lock.index.find_by_idempotency_key(&entry.role, idempotency_key))
            .transpose()?;
        if let Some(duplicate) = duplicate.flatten().filter(|_| message.header.kind != Kind::Claim) {
            let failure = Code::AlreadyExists
                .with_message(format!("{} was already sent with the same key", duplicate.as_short_str()));
            return Ok(Err(failure.with_hint("give another --key if this is a new message")));
        }
        let time = self.lock.context.get_current_time();
        let path =
            self.commit_builder.allocate_message_path(&message, self.lock.store.load_hub_record()?.layout, time)?;
        let subject = format!("{}: {} {}", entry.role, message.header.kind, entry.id);
        self.add_commit(Author { role: &entry.role, key: &key, time }, &subject, &[(&path, &entry.message_text)])
    }

    /// Validates the commits of a `git push` and returns their takeovers, or `None` if `tip` does not extend `base`.
    pub(crate) fn add_pushed_commits(&mut self, objects: &ObjectDatabase, tip: Oid) -> Result<Option<Vec<Takeover>>> {
        let Some(outcome) = validate_push(&self.index_transaction, objects, tip)?? else { return Ok(None) };
        (self.outcome, self.pushed_tip) = (outcome, Some(tip));
        Ok(Some(self.outcome.takeovers.clone()))
    }

    /// An error means that nothing was published.
    pub(crate) fn publish(self, transport: &Transport) -> Result<PublishOutcome> {
        let Self { lock, base, index_transaction, commit_builder, pushed_tip, outcome, .. } = self;
        let Some(tip) = pushed_tip.or(commit_builder.get_tip()).filter(|&tip| Some(tip) != base) else {
            return Ok(PublishOutcome::Published);
        };
        let pack = pushed_tip.is_none().then(|| commit_builder.into_pack());
        let swap = compare_and_swap(transport, base, tip, pack.as_ref())?;
        // A root commit is not folded when it is added, so it is fetched and folded below.
        if matches!(swap, SwapOutcome::Updated) && base.is_some() {
            let result = lock.save_fold_outcome(&outcome).and_then(|()| lock.advance_tip(index_transaction, tip));
            return Ok(result
                .map_or_else(|error| PublishOutcome::Unknown(format!("{error:#}")), |()| PublishOutcome::Published));
        }
        drop(index_transaction);
        let has_moved = || anyhow::Ok(lock.get_accepted_tip()? != base);
        Ok(match swap {
            SwapOutcome::Updated => lock
                .fetch_and_accept(transport)
                .and_then(|()| lock.require_history())
                .map(|()| PublishOutcome::Published)?,
            SwapOutcome::Contended(reason) => PublishOutcome::Conflict(Conflict::LostRace(reason)),
            SwapOutcome::Rejected(failure) if lock.fetch_and_accept(transport).is_err() || !has_moved()? => {
                // The hub may have rejected the holders' heartbeats too.
                lock.record_outage_time();
                return Err(PushRejected::wrap_failure(failure));
            }
            // While the hub's tip is `base`, the push may still be applied.
            SwapOutcome::Unknown(reason) if lock.fetch_and_accept(transport).is_err() || !has_moved()? => {
                PublishOutcome::Unknown(reason)
            }
            _ if lock.index.has_commit(tip)? => PublishOutcome::Published,
            SwapOutcome::Rejected(failure) => PublishOutcome::Conflict(Conflict::Rejected(failure)),
            SwapOutcome::Unknown(reason) => PublishOutcome::Conflict(Conflict::LostRace(reason)),
        })
    }
}

/// Updates `main` from `base` to `tip`, which must be validated and in the mirror. The inner error is the hub's
/// rejection.
pub(crate) fn push_history(transport: &Transport, base: Option<Oid>, tip: Oid) -> Result<Result<(), Failure>> {
    Ok(match compare_and_swap(transport, base, tip, None)? {
        SwapOutcome::Updated => Ok(()),
        SwapOutcome::Rejected(failure) => Err(failure),
        SwapOutcome::Contended(reason) | SwapOutcome::Unknown(reason) => Err(Code::Unreachable
            .with_message(format!("the hub did not accept {}: {reason}", tip.to_short_hex()))
            .with_hint("run this again")),
    })
}

fn compare_and_swap(transport: &Transport, base: Option<Oid>, tip: Oid, pack: Option<&Pack>) -> Result<SwapOutcome> {
    let swap = transport.compare_and_swap_main(base, tip, pack)?;
    tracing::debug!(
        base = base.map(|base| base.to_short_hex()),
        tip = tip.to_short_hex(),
        is_done = matches!(swap, SwapOutcome::Updated),
        "compare-and-swap of main"
    );
    Ok(swap)
}
