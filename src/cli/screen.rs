use std::path::PathBuf;

use clap::Args;

use super::CommandCall;
use super::input::{build_choice_parser, read_text};
use crate::error::Result;
use crate::render::json::ScreenResult;
use crate::trust::{Tier, detect_injection};

#[derive(Args)]
pub(crate) struct Screen {
    /// The text to try
    #[arg(long, allow_hyphen_values = true, required_unless_present = "body_file")]
    text: Option<String>,
    /// Read it from a file, or with `-` from stdin
    #[arg(long, value_name = "FILE", conflicts_with = "text")]
    body_file: Option<PathBuf>,
    /// Screen it as on a hub of this tier
    #[arg(long, default_value = "foreign", ignore_case = true, value_parser = build_choice_parser::<Tier>(&["own", "shared", "foreign"]))]
    tier: Tier,
    /// Exit 1 if it is flagged
    #[arg(long)]
    check: bool,
}

impl Screen {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let text = self.body_file.as_deref().map(read_text).transpose()?.or(self.text).unwrap_or_default();
        let reason = detect_injection(&text, self.tier);
        call.ui.set_predicate_result(!self.check || reason.is_none());
        call.ui.emit(&ScreenResult { screen: reason, flagged: reason.is_some(), tier: self.tier })
    }
}
