//! `describe`, `retire` and `resume`.

use clap::Args;

use super::CommandCall;
use crate::context::NoticeLevel;
use crate::error::Result;
use crate::format::Intent;
use crate::replica::CardEdit;

#[derive(Args)]
pub(crate) struct CardArgs {
    /// The name that people see
    #[arg(long, value_name = "NAME")]
    display: Option<String>,
    /// One line on what this role does; empty clears it
    #[arg(long, value_name = "TEXT")]
    desc: Option<String>,
    /// The machine that it is expected on
    #[arg(long)]
    host: Option<String>,
}

#[derive(Args)]
pub(crate) struct Describe {
    #[command(flatten)]
    card: CardArgs,
    /// Another name that `whois` should find it by
    #[arg(long, value_name = "ALIAS")]
    add_alias: Vec<String>,
    /// An alias to drop
    #[arg(long, value_name = "ALIAS")]
    remove_alias: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Retire {
    /// Retired, not just dormant
    #[arg(long)]
    permanent: bool,
}

impl CardArgs {
    pub(super) fn into_card_edit(self, call: &CommandCall) -> CardEdit {
        CardEdit {
            display: self.display,
            desc: self.desc,
            host: self.host,
            allow_shared_name: call.is_confirmed,
            ..CardEdit::default()
        }
    }
}

impl Describe {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        edit_card(
            call,
            &CardEdit {
                add_aliases: self.add_alias,
                remove_aliases: self.remove_alias,
                ..self.card.into_card_edit(call)
            },
        )
    }
}

impl Retire {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        set_status(call, if self.permanent { Intent::Retired } else { Intent::Dormant })
    }
}

pub(super) fn set_status(call: &CommandCall, status: Intent) -> Result<()> {
    edit_card(call, &CardEdit { status: Some(status), ..CardEdit::default() })
}

fn edit_card(call: &CommandCall, edit: &CardEdit) -> Result<()> {
    let replica = call.open_replica()?;
    let seat = replica.seat()?;
    if !seat.edit_card(edit)? {
        call.emit_notice(NoticeLevel::Info, "the card is unchanged");
    }
    replica
        .list_members()?
        .iter()
        .filter(|member| member.role == *seat.get_role())
        .try_for_each(|member| call.ui.emit(member))
}
