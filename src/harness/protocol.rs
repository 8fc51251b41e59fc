//! What agent clients give a hook on stdin, and what they accept from it.

use std::io::{self, BufReader, IsTerminal, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::HookEvent;
use super::clients::{DEFAULT_PROTOCOL, HARNESSES, OTHER_PROTOCOLS};
use super::spec::{ContextFormat, ContinuationFormat, OneShotCondition, ProjectDirectory, Protocol};
use crate::error::Result;
use crate::process;

/// The input includes a tool's whole result.
const MAX_INPUT_BYTES: u64 = 64 << 20;
/// To Claude Code and Codex: continue the turn, for the reason on stderr.
const CONTINUE_EXIT_CODE: u8 = 2;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Input {
    pub(super) hook_event_name: Option<String>,
    session_id: Option<String>,
    /// Cursor's name for the session id.
    conversation_id: Option<String>,
    pub(super) transcript_path: Option<PathBuf>,
    cwd: Option<PathBuf>,
    pub(super) workspace_roots: Vec<PathBuf>,
    pub(super) cursor_version: Option<IgnoredAny>,
    /// Only from Codex.
    pub(super) turn_id: Option<IgnoredAny>,
    /// Only from Gemini CLI and Copilot CLI.
    pub(super) timestamp: Option<IgnoredAny>,
    /// Only inside a subagent.
    agent_id: Option<IgnoredAny>,
    /// How a turn in Cursor ended.
    status: Option<String>,
}

impl Input {
    /// Reads one JSON object, and does not wait for stdin to close.
    pub(crate) fn read() -> Result<Self> {
        if io::stdin().is_terminal() {
            return Ok(Self::default());
        }
        Self::parse(io::stdin().take(MAX_INPUT_BYTES))
    }

    pub fn parse(input: impl Read) -> Result<Self> {
        let mut objects = serde_json::Deserializer::from_reader(BufReader::new(input)).into_iter();
        Ok(objects.next().transpose()?.unwrap_or_default())
    }

    /// The settings file does not determine the caller: Cursor and Copilot CLI also run Claude Code's hooks.
    fn detect_protocol(&self) -> &'static Protocol {
        let protocols = || HARNESSES.iter().rev().map(|client| &client.protocol).chain(OTHER_PROTOCOLS);
        protocols()
            .find(|protocol| (protocol.matches_input)(self))
            .or_else(|| protocols().find(|protocol| (protocol.matches_environment)(self)))
            .unwrap_or(&DEFAULT_PROTOCOL)
    }

    /// Whether `session_id` equals the value of `variable`. Returns `None` if `variable` is unset.
    pub(super) fn has_session_id_from(&self, variable: &str) -> Option<bool> {
        process::get_env_var(variable).map(|id| Some(id) == self.session_id)
    }

    pub(crate) fn get_session_id(&self) -> Option<&str> {
        self.conversation_id.as_deref().or(self.session_id.as_deref())
    }

    /// The working directory of the agent's shell.
    pub(crate) fn get_working_directory(&self) -> Option<PathBuf> {
        let reported = self.cwd.iter().filter(|cwd| cwd.is_absolute()).chain(&self.workspace_roots).next();
        reported.cloned().or_else(|| process::get_current_directory().ok())
    }

    /// The directories that the session started in, where the client also runs the MCP server.
    pub fn list_project_directories(&self) -> Vec<PathBuf> {
        let directory = match self.detect_protocol().project_directory {
            ProjectDirectory::WorkspaceRoots => return self.workspace_roots.clone(),
            ProjectDirectory::WorkingDirectory => None,
            ProjectDirectory::Variable(name) => process::get_env_var_os(name).map(PathBuf::from),
        };
        directory.or_else(|| self.get_working_directory()).into_iter().collect()
    }

    pub(crate) fn get_tool_prefix(&self) -> Option<&'static str> {
        self.detect_protocol().tool_prefix
    }

    /// A subagent would consume a notice that is meant for its parent, and an aborted turn must stay aborted.
    pub(crate) fn accepts_notices(&self) -> bool {
        self.agent_id.is_none() && !matches!(self.status.as_deref(), Some("aborted" | "error"))
    }

    /// Whether the client prints one answer and exits. Continuing its turn would replace or extend that answer.
    pub(crate) fn is_one_shot(&self) -> bool {
        self.detect_protocol().one_shot_conditions.iter().any(OneShotCondition::is_met)
    }

    /// Whether the idle hook may wait without blocking the client.
    pub(crate) fn can_block(&self) -> bool {
        self.detect_protocol().can_block && self.accepts_notices() && !self.is_one_shot()
    }

    /// On any other event, exit 2 would discard a prompt or hide a tool's result.
    pub fn is_turn_end(&self) -> bool {
        let is_stop_event =
            |name| HARNESSES.iter().flat_map(|client| client.events).any(|event| *event == (name, HookEvent::Stop));
        self.hook_event_name.as_deref().is_none_or(is_stop_event)
    }

    /// Adds `text` to the model's context. The output never contains a decision.
    pub(crate) fn add_context(&self, text: &str) -> Result<ExitCode> {
        match self.detect_protocol().context_format {
            ContextFormat::PlainText => print_line(text),
            ContextFormat::JsonKey(key) => print_json(&json!({ key: text })),
            ContextFormat::HookSpecificOutput => print_json(
                &json!({ "hookSpecificOutput": { "hookEventName": self.hook_event_name, "additionalContext": text } }),
            ),
        }
    }

    pub(crate) fn continue_turn(&self, text: &str) -> Result<ExitCode> {
        match self.detect_protocol().continuation_format {
            ContinuationFormat::JsonKey(key) => print_json(&json!({ key: text })),
            ContinuationFormat::Decision(decision) => print_json(&json!({ "decision": decision, "reason": text })),
            ContinuationFormat::ExitCode => {
                Ok(writeln!(io::stderr(), "{text}").map(|()| ExitCode::from(CONTINUE_EXIT_CODE))?)
            }
        }
    }
}

fn print_json(output: &Value) -> Result<ExitCode> {
    print_line(&output.to_string())
}

fn print_line(line: &str) -> Result<ExitCode> {
    Ok(writeln!(io::stdout(), "{line}").map(|()| ExitCode::SUCCESS)?)
}
