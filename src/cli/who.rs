use clap::Args;

use super::CommandCall;
use crate::context::NoticeLevel;
use crate::error::Result;
use crate::render::json::ToJson;
use crate::{query, render};

#[derive(Args)]
pub(crate) struct Whois {
    /// A name, an alias, or words from a description
    #[arg(required = true)]
    phrase: Vec<String>,
}

pub(super) fn run_who(call: &CommandCall) -> Result<()> {
    let replica = call.open_replica()?;
    call.ui.warn_if_stale(&replica);
    let members = replica.list_members()?;
    if call.ui.is_json {
        return call.ui.print_json_line(&members.iter().map(ToJson::to_event).collect::<Vec<_>>());
    }
    if members.is_empty() {
        call.emit_notice(NoticeLevel::Info, format!("no role has joined {}", replica.get_address()));
        return Ok(());
    }
    call.ui.print_line(&render::format_roster(&members))
}

impl Whois {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let phrase = self.phrase.join(" ");
        let members = query::find_members(&call.open_replica_for_report(None)?, &phrase)?;
        if members.is_empty() {
            call.emit_notice(NoticeLevel::Info, format!("no role matches `{phrase}`; `git confer who` lists them all"));
            Ok(())
        } else if call.ui.is_json {
            members.iter().try_for_each(|member| call.ui.emit(member))
        } else {
            call.ui.print_line(&render::format_roster(&members))
        }
    }
}
