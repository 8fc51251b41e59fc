//! `hub`, `hub move` and `invite`.

use std::ffi::OsString;

use clap::{Args, Subcommand};

use super::CommandCall;
use crate::context::{NoticeLevel, Selector};
use crate::error::{Code, Result};
use crate::format::Name;
use crate::render::Invitation;
use crate::{admin, query};

#[derive(Args)]
#[command(disable_help_subcommand = true)]
pub(crate) struct Hub {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Take the hub to another address, with this machine's seats, pins, read marks and queued mail
    Move {
        /// An empty private repository, or the one that another machine has moved the hub to
        address: OsString,
    },
}

#[derive(Args)]
pub(crate) struct Invite {
    /// The role that the new agent should take
    #[arg(id = "newcomer", value_name = "ROLE")]
    role: Option<Name>,
}

impl Hub {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        match self.action {
            Some(Action::Move { address }) => {
                call.ui.emit(&admin::move_hub(call.context, &call.selector, &address, call.is_confirmed)?)
            }
            None => call.context.open_all(&call.selector)?.iter().try_for_each(|replica| {
                call.ui.warn_if_stale(replica);
                call.ui.emit(&admin::describe_hub(replica)?)
            }),
        }
    }
}

impl Invite {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let (mut replica, mut role) = (call.open_replica()?, self.role);
        // As in confer-cli, a `--role` that is not on the hub names the invitee.
        if role.is_none()
            && call.selector.signing_key.is_none()
            && call.selector.role.as_ref().is_some_and(|role| admin::get_key(&replica, role).is_err())
        {
            let selector = Selector {
                hub: Some(replica.get_address().as_os_str_with_credentials().into()),
                role: None,
                ..call.selector.clone()
            };
            (replica, role) = (call.context.open(&selector)?, call.selector.role.clone());
        }
        call.ui.warn_if_stale(&replica);
        if let Some(taken_name) = role
            .as_ref()
            .filter(|role| admin::get_key(&replica, role).is_ok() || query::get_group(&replica, role).is_ok())
        {
            let failure = Code::NameTaken.with_message(format!("{taken_name} is already a name on this hub"));
            return Err(failure.with_hint("choose another; `git confer who` lists the roles").into());
        }
        let inviter = replica.find_seat()?.map(|seat| admin::get_identity(&seat)).transpose()?;
        let invitation = Invitation { hub: admin::describe_hub(&replica)?, role, inviter };
        call.ui.emit(&invitation)?;
        if invitation.hub.is_local {
            call.emit_notice(
                NoticeLevel::Info,
                "for another machine, first run `git confer hub move <address of a private remote>`",
            );
        }
        Ok(())
    }
}
