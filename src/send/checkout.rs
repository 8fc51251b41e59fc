//! Sending from a clone of the hub.

use std::fs;
use std::path::{Path, PathBuf};

use super::compose::{build_outbox_entry, compose_message};
use super::delivery::{Delivery, Sent};
use super::draft::Draft;
use crate::error::{Code, Result};
use crate::format::quote_shell_word;
use crate::git::{Address, CommitBuilder, Worktree, copy_history};
use crate::replica::Seat;
use crate::system;

/// Returns the current worktree and its remote name, if the worktree is a clone of this hub.
pub(crate) fn find_checkout<'a>(seat: &'a Seat) -> Option<(&'a Worktree, String)> {
    let worktree = seat.replica.context.place.worktree.as_ref()?;
    let is_this_hub = |(_, address): &(String, Address)| *address == seat.replica.address;
    worktree.find_hub_remote().filter(is_this_hub).map(|(remote, _)| (worktree, remote))
}

pub(crate) fn update_checkout(seat: &Seat, sent: &Sent) -> Result<()> {
    if sent.delivery == Delivery::Published && seat.replica.context.updates_checkout {
        fast_forward_checkout(seat)
    } else {
        Ok(())
    }
}

pub(crate) fn fast_forward_checkout(seat: &Seat) -> Result<()> {
    let context = seat.replica.context;
    if let Some((worktree, remote)) = find_checkout(seat)
        && let Some(tip) = seat.replica.get_accepted_tip()?
        && worktree.is_clean_main(&context.deadline)?
    {
        copy_history(&seat.replica.mirror, &worktree.common_repo, tip, &context.deadline, &*context.on_progress)?;
        worktree.fast_forward(&remote, tip, &context.deadline)?;
    }
    Ok(())
}

/// Writes a valid message into the clone, to be edited, committed and pushed.
pub(crate) fn write_draft(seat: &Seat, draft: &Draft) -> Result<PathBuf> {
    let Some((worktree, _)) = find_checkout(seat) else {
        let failure = Code::BadInput.with_message("--draft requires the working directory to be a clone of the hub");
        return Err(failure
            .with_hint(format!(
                "run `git clone {}`, and `git confer join --role {}` in it",
                quote_shell_word(format!("confer::{}", seat.replica.address)),
                seat.role
            ))
            .into());
    };
    let is_blank = draft.body.trim().is_empty() && draft.summary.is_none() && !draft.action.get_kind().is_transition();
    let mut message = compose_message(
        seat,
        &Draft { summary: draft.summary.clone().or(is_blank.then(|| "-".into())), ..draft.clone() },
    )?;
    if is_blank {
        // Readers then derive the summary from the body, which the user writes later.
        message.header.summary = Default::default();
    }
    let message_text = build_outbox_entry(seat, &message, draft.allow_secret)?.message_text;
    let builder = CommitBuilder::new(seat.replica.mirror.open_objects()?, seat.replica.get_accepted_tip()?)?;
    let path = worktree.root.join(builder.allocate_message_path(
        &message,
        seat.replica.store.load_hub_record()?.layout,
        seat.replica.context.get_current_time(),
    )?);
    // A hub writer could have committed a symbolic link that points outside the clone.
    if path.ancestors().take_while(|ancestor| *ancestor != worktree.root).any(Path::is_symlink) {
        let failure = Code::BadInput.with_message(format!("the path {} contains a symbolic link", path.display()));
        return Err(failure.with_hint("send it without --draft, which also removes the link").into());
    }
    fs::create_dir_all(system::get_parent(&path))?;
    system::create_file_if_absent(&path, message_text.as_bytes(), 0o666).map(|()| path)
}
