//! Updates the hub's `main` and its heartbeat refs.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::Transport;
use super::git_errors::{classify_failure, exceeds_size_limit, is_contention, is_transient, was_not_sent};
use crate::error::{Code, Failure, Result};
use crate::format::{Name, Oid};
use crate::git::command::GitOutput;
use crate::git::refs::{HubWriteLock, RefUpdateOutcome};
use crate::git::{MAIN_REF, PRESENCE_REF_PREFIX, Pack, copy_history, relocation};

/// No running git process holds a ref lock this long.
const STALE_LOCK_AGE: Duration = Duration::from_secs(3);

/// The outcome of a compare-and-swap on `main`.
pub(crate) enum SwapOutcome {
    Updated,
    /// Another writer has updated the ref, or is updating it.
    Contended(String),
    /// The hub rejected the update. `main` may have changed meanwhile, and the failure may be transient.
    Rejected(Failure),
    /// There was no response, so the update may have been applied.
    Unknown(String),
}

impl Transport<'_> {
    /// Updates `main` from `old_tip` to its descendant `new_tip`, whose objects are in `pack` or else in the mirror. An
    /// error means that nothing was published.
    pub(crate) fn compare_and_swap_main(
        &self,
        old_tip: Option<Oid>,
        new_tip: Oid,
        pack: Option<&Pack>,
    ) -> Result<SwapOutcome> {
        let Some(write_lock @ HubWriteLock { repo: hub, .. }) = &self.write_lock else {
            self.check_retry_delay()?;
            pack.map_or(Ok(()), |pack| self.mirror.store_pack(pack))?;
            return self.push_main(old_tip, new_tip);
        };
        match pack {
            Some(pack) => pack.write(&self.mirror.get_packs_directory(), Some(&hub.get_packs_directory()))?,
            None => copy_history(self.mirror, hub, new_tip, self.deadline, self.on_progress)?,
        }
        if old_tip.is_none() {
            hub.set_head_to_main()?;
        }
        let outcome = match write_lock.update_ref(MAIN_REF, |current_tip| current_tip == old_tip, new_tip) {
            Ok(RefUpdateOutcome::Updated) => SwapOutcome::Updated,
            Ok(RefUpdateOutcome::Stale) => SwapOutcome::Contended("another writer updated main".into()),
            Ok(RefUpdateOutcome::Locked(lock)) => classify_locked_ref(&lock)?,
            Err(error) => SwapOutcome::Unknown(format!("{error:#}")),
        };
        hub.spawn_repack_if_needed();
        Ok(outcome)
    }

    fn push_main(&self, old_tip: Option<Oid>, new_tip: Oid) -> Result<SwapOutcome> {
        // `--force-with-lease` makes it a true compare-and-swap: a plain push would hide a rollback.
        let lease = format!("--force-with-lease={MAIN_REF}:{}", old_tip.map(String::from).unwrap_or_default());
        let output = match self.run_push(&lease, &[format!("{new_tip}:{MAIN_REF}")]) {
            Ok(output) => output,
            Err(timeout) => return Ok(SwapOutcome::Unknown(timeout.to_string())),
        };
        let status = output.stdout.lines().find(|line| line.contains(&format!(":{MAIN_REF}\t")));
        let summary = status.and_then(|line| line.rsplit('\t').next()).unwrap_or_default();
        let reason = format!("{summary} {}", output.summarize_stderr()).trim().to_string();
        match status {
            Some(line) if !line.starts_with('!') => Ok(SwapOutcome::Updated),
            Some(_) if let Some(failure) = relocation::parse_moved_failure(&output.stderr) => Err(failure.into()),
            _ if exceeds_size_limit(&reason) => {
                let failure = Code::TooLarge.with_message(format!("the push is over the hub's size limit: {reason}"));
                Err(failure.with_hint("send less data, or ask the hub's operator to raise the limit").into())
            }
            Some(_) if is_contention(&reason) => Ok(SwapOutcome::Contended(reason)),
            Some(_) if summary.contains("rejected") => Ok(SwapOutcome::Rejected(classify_rejection(&reason))),
            None if was_not_sent(&output) => Err(classify_failure(self.address, &output).into()),
            _ => Ok(SwapOutcome::Unknown(reason)),
        }
    }

    /// Each heartbeat replaces its role's previous one.
    pub(crate) fn publish_heartbeats(&self, heartbeats: &[(Name, Oid)], pack: &Pack) -> Result<()> {
        let Some(write_lock @ HubWriteLock { repo: hub, .. }) = &self.write_lock else {
            self.mirror.store_pack(pack)?;
            let refspecs: Vec<_> =
                heartbeats.iter().map(|(role, id)| format!("{id}:{PRESENCE_REF_PREFIX}{role}")).collect();
            let output = self.run_push("--force", &refspecs)?;
            let rejected_line = output.stdout.lines().find(|line| line.starts_with('!'));
            let classify_line = |line: &str| {
                classify_rejection(
                    format!(
                        "{PRESENCE_REF_PREFIX}*: {} {}",
                        line.rsplit('\t').next().unwrap_or_default(),
                        output.summarize_stderr()
                    )
                    .trim(),
                )
            };
            let build_failure = || {
                relocation::parse_moved_failure(&output.stderr)
                    .or(rejected_line.map(classify_line))
                    .unwrap_or_else(|| classify_failure(self.address, &output))
            };
            return if output.succeeded { Ok(()) } else { Err(build_failure().into()) };
        };
        hub.store_pack(pack)?;
        let mut result = Ok(());
        for (role, id) in heartbeats {
            if let RefUpdateOutcome::Locked(lock) =
                write_lock.update_ref(&format!("{PRESENCE_REF_PREFIX}{role}"), |_| true, *id)?
            {
                let failure = Code::HubRefused.with_message(format!("another program holds {}", lock.display()));
                result = Err(failure.with_hint("if no git is running on the hub, delete that file").into());
            }
        }
        hub.spawn_repack_if_needed();
        result
    }

    fn run_push(&self, force_option: &str, refspecs: &[String]) -> Result<GitOutput> {
        let mut command = vec!["push", "--porcelain", "--progress", "--no-verify", force_option];
        // A local receive-pack reads the user's settings, but must run the hub's hooks instead of the user's.
        if Self::open_local_hub(self.address)?
            .is_some_and(|hub| hub.load_config().is_ok_and(|config| config.string("core.hooksPath").is_none()))
        {
            command.push("--receive-pack=git -c core.hooksPath=hooks receive-pack");
        }
        self.run_remote_command(&command, refspecs)
    }
}

/// `reason` can only show that a rejection is transient. The caller determines whether any other is permanent.
fn classify_rejection(reason: &str) -> Failure {
    if is_transient(reason) {
        return Code::Unreachable
            .with_message(format!("the hub rejected the push temporarily: {reason}"))
            .with_hint("run `git confer sync` later");
    }
    Code::HubRefused
        .with_message(format!("the hub refused the push: {reason}"))
        .with_hint("fix the reported problem, or ask the hub's operator")
}

fn classify_locked_ref(lock: &Path) -> Result<SwapOutcome> {
    let age =
        fs::metadata(lock).and_then(|lock| lock.modified()).ok().and_then(|modified_time| modified_time.elapsed().ok());
    let reason = format!("another program holds {}", lock.display());
    if age.is_some_and(|age| age > STALE_LOCK_AGE) {
        let hint = "if no git is running on the hub, delete that file and run `git confer sync`";
        return Err(Code::Unreachable.with_message(reason).with_hint(hint).into());
    }
    Ok(SwapOutcome::Contended(reason))
}
