//! Publishes a transaction, and retries it on the hub's new tip after a conflict.

use std::time::Duration;

use super::lock::ReplicaLock;
use super::transaction::{Conflict, PushRejected, Transaction};
use crate::error::{Code, Result};
use crate::format::{Name, Oid};
use crate::git::{Address, Author};
use crate::trust::SigningKey;

/// Repeated conflicts on an unchanged tip indicate a stale ref lock, not contention.
const MAX_SAME_TIP_RETRY_COUNT: u32 = 8;
/// On a busy hub the ref has moved after most rejections, including those that are not lost races.
const MAX_REJECTION_COUNT: u32 = 3;

impl ReplicaLock<'_> {
    /// Publishes the commits that `build` adds, calling `build` again on the new tip after each conflict. Any error
    /// other than [`Code::OutcomeUnknown`] means that nothing was published.
    pub(crate) fn publish<T>(&self, mut build: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
        let (mut same_tip_retry_count, mut rejection_count, mut last_base) = (0, 0, None);
        loop {
            let attempt = || self.attempt_publish(last_base.is_some(), &mut build);
            let (conflict, base) =
                match self.context.deadline.run_without_renewal(attempt, |result| !matches!(result, Ok(Err(_))))? {
                    Ok(value) => return Ok(value),
                    Err(conflict_and_base) => conflict_and_base,
                };
            let reason = match conflict {
                Conflict::LostRace(reason) => reason,
                Conflict::Rejected(failure) if rejection_count + 1 == MAX_REJECTION_COUNT => {
                    return Err(PushRejected::wrap_failure(failure));
                }
                Conflict::Rejected(failure) => {
                    rejection_count += 1;
                    failure.message
                }
            };

            tracing::debug!(same_tip_retry_count, rejection_count, "retrying the push on the hub's new tip");
            same_tip_retry_count = if Some(base) == last_base.replace(base) { same_tip_retry_count + 1 } else { 0 };
            if same_tip_retry_count == MAX_SAME_TIP_RETRY_COUNT {
                let failure = Code::Unreachable.with_message(format!(
                    "cannot update main after {MAX_SAME_TIP_RETRY_COUNT} attempts on one tip: {reason}"
                ));
                return Err(failure
                    .with_hint(
                        "if no git is running on the hub, delete its stale lock file, then run `git confer sync`",
                    )
                    .into());
            }
            if self.context.deadline.get_remaining().is_zero() {
                return Err(self
                    .context
                    .deadline
                    .build_timeout_error(Code::Unreachable, "competing with other pushes to the hub"));
            }
            // If the fetch was skipped, the conflict indicates an outdated base, not contention.
            let is_remote_race = matches!(self.address, Address::Url(_)) && !self.is_fetch_skipped.get();
            let delay_millis = if is_remote_race { fastrand::u64(0..100) } else { 0 }
                + if same_tip_retry_count > 0 { fastrand::u64(4..8) << same_tip_retry_count } else { 0 };
            if delay_millis > 0 {
                self.release_for(Duration::from_millis(delay_millis))?;
            }
        }
    }

    /// The inner error is a conflict, with the tip that the attempt was built on.
    fn attempt_publish<T>(
        &self,
        is_behind: bool,
        build: &mut impl FnMut(&mut Transaction) -> Result<T>,
    ) -> Result<Result<T, (Conflict, Option<Oid>)>> {
        self.check_address()?;
        let transport = self.create_transport().with_write_lock()?;
        // Fetching from a local hub is cheap, and its write lock keeps the tip unchanged until the update.
        if is_behind || matches!(self.address, Address::Path(_)) || self.store.load_hub_record()?.is_rewritten {
            self.fetch_and_accept(&transport)?;
        }
        self.update_index()?;
        let mut transaction = Transaction::begin(self)?;
        let value = build(&mut transaction)?;
        let (base, in_doubt_id) = (transaction.base, transaction.in_doubt_id.take());
        let Err(conflict) = transaction.publish(&transport)?.into_result()? else { return Ok(Ok(value)) };
        in_doubt_id.map_or(Ok(()), |id| self.store.remove_unpublished_entry(&id))?;
        Ok(Err((conflict, base)))
    }

    pub(crate) fn publish_empty_commit(&self, role: &Name, key: &SigningKey, purpose: &str) -> Result<()> {
        self.publish(|transaction| {
            Ok(transaction.add_commit(
                Author { role, key, time: self.context.get_current_time() },
                &format!("{role}: {purpose}"),
                &[],
            )??)
        })
    }
}
