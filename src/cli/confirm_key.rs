//! `confirm-key` and `trust`: the trust decisions that only an operator may make.

use std::path::PathBuf;

use clap::Args;

use super::CommandCall;
use super::input::{build_choice_parser, read_text};
use crate::admin::{self, KeyConfirmation};
use crate::context::NoticeLevel;
use crate::error::{Code, Result};
use crate::format::Name;
use crate::render::json::{ToJson, TrustSettings};
use crate::trust::{Tier, WakePolicy};

#[derive(Args)]
pub(crate) struct ConfirmKey {
    /// The role whose key to show or confirm [default: list every pin]
    #[arg(id = "whose", value_name = "ROLE")]
    role: Option<Name>,
    /// Confirm it if this, learned outside the hub, is its fingerprint; --yes confirms it as shown
    #[arg(long, value_name = "SHA256:...", requires = "whose")]
    fingerprint: Option<String>,
    /// Print the confirmed keys, for --import on another of your machines
    #[arg(long, conflicts_with_all = ["whose", "import"])]
    export: bool,
    /// Confirm the keys in a file that --export wrote, or with `-` from stdin
    #[arg(long, value_name = "FILE", conflicts_with = "whose")]
    import: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct Trust {
    /// Whose hub it is; raising it needs --yes [default: show it]
    #[arg(ignore_case = true, value_parser = build_choice_parser::<Tier>(&["own", "shared", "foreign"]))]
    tier: Option<Tier>,
    /// Whose mail may start a turn in an idle agent: this project's, or with --yes any confirmed key's
    #[arg(long, value_name = "WHOSE", ignore_case = true, value_parser = build_choice_parser::<WakePolicy>(&["same-repo", "confirmed"]))]
    wake: Option<WakePolicy>,
}

impl ConfirmKey {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replica = call.open_replica()?;
        call.ui.warn_if_stale(&replica);
        if self.export {
            return admin::list_keys(&replica)?
                .iter()
                .filter(|key| key.is_confirmed)
                .try_for_each(|key| call.ui.print_json_line(&key.to_event()));
        }
        let keys = match (self.role, &self.import) {
            (None, Some(file)) => admin::confirm_keys(&replica, &parse_confirmations(&read_text(file)?)?)?,
            (None, None) => admin::list_keys(&replica)?,
            (Some(role), _) => {
                let key = admin::get_key(&replica, &role)?;
                match self.fingerprint.or(call.is_confirmed.then(|| key.fingerprint.clone())) {
                    Some(fingerprint) => admin::confirm_keys(&replica, &[KeyConfirmation { role, fingerprint }])?,
                    None if key.is_confirmed => vec![key],
                    None => {
                        let hint = format!(
                            "compare it with `git confer whoami` run as {role}, then add --fingerprint <that> or --yes"
                        );
                        call.emit_notice(NoticeLevel::Info, hint);
                        vec![key]
                    }
                }
            }
        };
        keys.iter().try_for_each(|key| call.ui.emit(key))
    }
}

fn parse_confirmations(text: &str) -> Result<Vec<KeyConfirmation>> {
    let confirmations = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>();
    Ok(confirmations.map_err(|error| {
        Code::BadInput
            .with_message(format!("the --import file is not a list of keys: {error}"))
            .with_hint("give a file from `git confer confirm-key --export`")
    })?)
}

impl Trust {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replica = call.open_replica()?;
        admin::set_trust(&replica, self.tier, self.wake, call.is_confirmed)?;
        let (tier, wake) = (admin::get_tier(&replica)?, admin::get_wake_policy(&replica)?);
        call.ui.emit(&TrustSettings { hub: replica.get_address().to_string(), tier, wake })
    }
}
