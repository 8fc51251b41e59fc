//! Adds `--hub` and `--role` to suggested commands that would fail without them.

use std::cell::RefCell;

use super::Context;
use super::selection::{ResolvedHub, Selector};
use crate::error::Failure;
use crate::format::{quote_shell_word, replace_suggested_commands};

/// Commands that take no seat, or for which the flags mean something else.
const UNSCOPED_COMMANDS: &[&str] = &["demo", "help", "hooks", "init", "join", "seats", "setup", "whoami"];
/// Commands that operate on every bound hub.
const MULTI_HUB_COMMANDS: &[&str] = &["ack", "doctor", "inbox", "outbox", "status", "sync", "wait", "watch"];

/// The hub and roles that a context's notices and errors currently refer to.
#[derive(Clone, Default)]
pub struct AdviceScope(RefCell<Option<ResolvedHub>>);

impl AdviceScope {
    pub(crate) fn clear(&self) {
        self.set_resolved_hub(None);
    }

    pub(crate) fn set_resolved_hub(&self, resolved_hub: Option<ResolvedHub>) {
        self.0.replace(resolved_hub);
    }
}

impl Context {
    /// Qualifies the commands in `text` for the most recently opened or selected hub.
    pub(crate) fn qualify_advice(&self, text: &str) -> String {
        self.advice_scope
            .0
            .borrow()
            .as_ref()
            .map_or_else(|| text.into(), |resolved_hub| self.qualify_advice_for_hub(resolved_hub, text))
    }

    /// Like [`Failure::of`], but qualifies the commands in the hint.
    pub(crate) fn qualify_failure(&self, error: &anyhow::Error) -> Failure {
        let failure = Failure::of(error);
        Failure { next: failure.next.as_deref().map(|hint| self.qualify_advice(hint)), ..failure }
    }

    pub(crate) fn qualify_advice_for_hub(&self, resolved_hub: &ResolvedHub, text: &str) -> String {
        replace_suggested_commands(text, |command, arguments| {
            if UNSCOPED_COMMANDS.contains(&command) || arguments.contains("--hub ") {
                return None;
            }
            let default_hubs = self.resolve_hubs(&Selector::default()).unwrap_or_default();
            let default_hub = default_hubs.iter().find(|default_hub| default_hub.hub == resolved_hub.hub);
            let role = match resolved_hub.roles.as_slice() {
                [role] if default_hub.is_none_or(|default_hub| default_hub.roles != resolved_hub.roles) => Some(role),
                _ => None,
            };
            let finds_hub_by_id = matches!(command, "claim" | "done") && arguments.contains("<id>");
            let covers_all_hubs = (MULTI_HUB_COMMANDS.contains(&command) || finds_hub_by_id) && role.is_none();
            let needs_hub_flag = default_hub.is_none() || (default_hubs.len() > 1 && !covers_all_hubs);
            let role_flag = role.filter(|_| !arguments.contains("--role ")).map(|role| format!(" --role {role}"));
            let hub_flag = needs_hub_flag.then(|| format!(" --hub {}", quote_shell_word(&resolved_hub.hub)));
            Some(format!("`git confer {arguments}{}{}`", role_flag.unwrap_or_default(), hub_flag.unwrap_or_default()))
        })
    }
}
