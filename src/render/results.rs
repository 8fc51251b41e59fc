//! Results that a front end assembles from several values, with the logic that their text and JSON share.

use crate::admin::{HubReport, Identity};
use crate::format::{Name, quote_shell_word};
use crate::query::{Audit, MessageView};
use crate::replica::Replica;
use crate::trust::Status;

/// The result of `invite`. Its text is a shell script.
pub(crate) struct Invitation {
    pub hub: HubReport,
    pub role: Option<Name>,
    pub inviter: Option<Identity>,
}

impl Invitation {
    /// Whether `join` finds the hub from the project, without an address.
    pub(super) fn is_project_hub(&self) -> bool {
        self.hub.is_managed && self.hub.is_project_default
    }

    pub(super) fn list_commands(&self) -> Vec<String> {
        let role = self.role.as_ref().map_or("<name>", Name::as_str);
        let address = if self.is_project_hub() { String::new() } else { quote_shell_word(&self.hub.hub) + " " };
        let format_confirmation = |inviter: &Identity| {
            format!("git confer confirm-key {} --fingerprint {}", inviter.role, inviter.fingerprint)
        };
        let join_command = format!("git confer join {address}--role {role}");
        [join_command].into_iter().chain(self.inviter.iter().map(format_confirmation)).collect()
    }
}

/// The result of `verify <id>`.
pub(crate) struct VerificationResult<'a> {
    pub message: &'a MessageView,
    pub is_strict: bool,
}

impl VerificationResult<'_> {
    pub(crate) fn is_ok(&self) -> bool {
        self.message.trust.status.is_acceptable(self.is_strict)
    }
}

/// The result of `verify` without an id.
pub(crate) struct AuditResult<'a> {
    pub replica: &'a Replica<'a>,
    pub audit: &'a Audit,
    pub is_strict: bool,
}

impl AuditResult<'_> {
    pub(crate) fn is_ok(&self) -> bool {
        self.audit.is_passing(self.is_strict)
    }

    pub(super) fn list_failing_roles(&self) -> impl Iterator<Item = &(Name, Status)> {
        self.audit.unverified_roles.iter().filter(|(_, status)| !status.is_acceptable(self.is_strict))
    }
}

/// The permissions that `setup` granted to an agent in one client.
pub(crate) struct ToolGrant<'a> {
    pub client: &'a str,
    pub tools: &'a [String],
    pub is_approved: bool,
    /// The environment variables that the client passes to the MCP server.
    pub variables: &'a [&'static str],
}
