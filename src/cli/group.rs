use clap::Args;

use super::CommandCall;
use crate::context::NoticeLevel;
use crate::error::Result;
use crate::format::Name;
use crate::{query, send};

#[derive(Args)]
pub(crate) struct Group {
    /// The group [default: list them all]
    name: Option<Name>,
    /// A role to add; the first one creates the group, which only you can then edit
    #[arg(long, value_name = "ROLE", value_delimiter = ',', requires = "name")]
    add: Vec<Name>,
    /// A role to remove
    #[arg(long, value_name = "ROLE", value_delimiter = ',', requires = "name")]
    remove: Vec<Name>,
}

impl Group {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let groups = match &self.name {
            None => query::list_groups(&call.open_replica_for_report(None)?)?,
            Some(name) if self.add.is_empty() && self.remove.is_empty() => {
                vec![query::get_group(&call.open_replica_for_report(None)?, name)?]
            }
            Some(name) => vec![send::edit_group(&call.open_replica()?.seat()?, name, &self.add, &self.remove)?],
        };
        if groups.is_empty() {
            call.emit_notice(NoticeLevel::Info, "no groups; `git confer group <name> --add <role>` creates one");
        }
        groups.iter().try_for_each(|group| call.ui.emit(group))
    }
}
