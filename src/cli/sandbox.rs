//! Replaces a failure's hint when the cause is an agent's sandbox.

use rustix::fs::{Access, access};

use crate::error::{Code, Failure};
use crate::{process, render};

/// Set inside the sandboxes of Codex, Claude Code and Gemini CLI.
const SANDBOX_VARIABLES: &[&str] = &["CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "SANDBOX_RUNTIME", "SANDBOX"];

/// A sandbox makes the state directory read-only or blocks the network. The usual hint for either, such as
/// moving the state aside, would be wrong.
pub(super) fn explain_failure(failure: Failure, command: &str) -> Failure {
    let Ok(home) = process::build_context(None).map(|context| context.home) else { return failure };
    let existing_directory = home.get_path().ancestors().find(|directory| directory.exists());
    let is_read_only = existing_directory.is_some_and(|directory| access(directory, Access::WRITE_OK).is_err());
    let is_sandboxed = SANDBOX_VARIABLES.iter().any(|name| process::get_env_var(name).is_some());
    let (path, advice) = (home.get_path().display(), render::format_sandbox_hint(command));
    match failure.code {
        Code::Queued if is_sandboxed => {
            failure.with_hint("do not send it again: any call of an MCP tool, such as `inbox`, publishes it")
        }
        Code::Failed | Code::CorruptState | Code::Unreachable if is_read_only && is_sandboxed => {
            failure.with_hint(format!("the sandbox makes {path} read-only: {advice}"))
        }
        Code::Failed | Code::CorruptState | Code::Unreachable if is_read_only => failure.with_hint(format!(
            "make {path} writable, or point CONFER_HOME at a directory that is. In an agent's sandbox, {advice}"
        )),
        Code::Unreachable | Code::HubDenied if is_sandboxed => {
            failure.with_hint(format!("the sandbox may block the hub: {advice}"))
        }
        _ => failure,
    }
}
