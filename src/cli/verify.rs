use clap::Args;

use super::CommandCall;
use crate::error::Result;
use crate::format::MessageId;
use crate::query;
use crate::render::{AuditResult, VerificationResult};

#[derive(Args)]
pub(crate) struct Verify {
    /// The message [default: every message, and the history]
    id: Option<MessageId>,
    /// Also require that a person has confirmed the key
    #[arg(long)]
    strict: bool,
}

impl Verify {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replica = call.open_replica_for_report(self.id.as_ref())?;
        match &self.id {
            Some(id) => {
                let result =
                    VerificationResult { message: &query::load_message(&replica, id)?, is_strict: self.strict };
                call.ui.set_predicate_result(result.is_ok());
                call.ui.emit(&result)
            }
            None => {
                let result =
                    AuditResult { replica: &replica, audit: &query::audit_log(&replica)?, is_strict: self.strict };
                call.ui.set_predicate_result(result.is_ok());
                call.ui.emit(&result)
            }
        }
    }
}
