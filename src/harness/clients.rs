//! The table of agent clients.

use std::path::PathBuf;

use super::HookEvent::{Idle, MidTurn, SessionEnd, Start, Stop};
use super::spec::OneShotCondition::{Flag, RedirectedStdin, Subcommand, Variable};
use super::spec::{
    Approval, ContextFormat, ContinuationFormat, HarnessSpec, HookLayout, ProjectDirectory, Protocol, ServersFile,
    TrustStore,
};
use crate::process;

/// `setup` and `doctor` use this order. If the `protocol` of several rows matches a hook's input, the last row applies.
pub(crate) static HARNESSES: &[HarnessSpec] = &[
    HarnessSpec {
        name: "claude",
        aliases: &["claude-code"],
        display_name: "Claude Code",
        directory_variable: Some(("CLAUDE_CONFIG_DIR", None)),
        hooks_file: "settings.json",
        local_hooks_file: Some("settings.local.json"),
        hook_layout: HookLayout::Grouped,
        events: &[
            ("SessionStart", Start),
            ("SessionStart", Idle),
            ("PostToolUse", MidTurn),
            ("PostToolUseFailure", MidTurn),
            ("Stop", Stop),
            ("Stop", Idle),
            ("SessionEnd", SessionEnd),
        ],
        timeout_units_per_second: 1,
        allows_json_comments: false,
        servers_file: ServersFile::RootJson { user: ".claude.json", project: ".mcp.json" },
        has_own_skills: true,
        forwarded_variables: &[],
        approval: Approval::PermissionRule("mcp__confer"),
        trust_store: None,
        manual_step: "start a new session, in a directory that Claude Code trusts",
        protocol: Protocol {
            matches_environment: |input| {
                input.has_session_id_from("CLAUDE_CODE_SESSION_ID").unwrap_or_else(|| {
                    input.timestamp.is_none()
                        && ["CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT"]
                            .into_iter()
                            .any(|name| process::get_env_var(name).is_some())
                })
            },
            can_block: true,
            tool_prefix: Some("mcp__confer__"),
            ..DEFAULT_PROTOCOL
        },
    },
    HarnessSpec {
        name: "codex",
        aliases: &[],
        display_name: "Codex",
        directory_variable: Some(("CODEX_HOME", None)),
        hooks_file: "hooks.json",
        local_hooks_file: None,
        hook_layout: HookLayout::Grouped,
        events: &[("SessionStart", Start), ("PostToolUse", MidTurn), ("Stop", Stop), ("SessionEnd", SessionEnd)],
        timeout_units_per_second: 1,
        allows_json_comments: false,
        servers_file: ServersFile::Toml("config.toml"),
        has_own_skills: false,
        forwarded_variables: &[SEAT_VARIABLES, TRANSPORT_VARIABLES],
        approval: Approval::ServerSetting { key: "default_tools_approval_mode", value: "approve" },
        trust_store: Some(TrustStore::Hooks),
        manual_step: "run `codex` once and trust the new hooks, at its prompt or in /hooks: it skips them until then",
        protocol: Protocol {
            matches_input: |input| {
                let is_rollout = |path: &PathBuf| {
                    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"rollout-"))
                };
                input.hook_event_name.is_some()
                    && (input.turn_id.is_some() || input.transcript_path.as_ref().is_some_and(is_rollout))
            },
            project_directory: ProjectDirectory::WorkingDirectory,
            one_shot_conditions: &[Subcommand { names: &["exec", "e"], value_options: CODEX_VALUE_OPTIONS }],
            tool_prefix: Some("mcp__confer__"),
            ..DEFAULT_PROTOCOL
        },
    },
    HarnessSpec {
        name: "gemini",
        aliases: &["gemini-cli"],
        display_name: "Gemini CLI",
        directory_variable: Some(("GEMINI_CLI_HOME", Some(".gemini"))),
        hooks_file: "settings.json",
        local_hooks_file: None,
        hook_layout: HookLayout::Grouped,
        events: &[("SessionStart", Start), ("AfterTool", MidTurn), ("AfterAgent", Stop), ("SessionEnd", SessionEnd)],
        timeout_units_per_second: 1000,
        allows_json_comments: true,
        servers_file: ServersFile::Json("settings.json"),
        has_own_skills: false,
        forwarded_variables: &[SEAT_VARIABLES],
        approval: Approval::ServerFlag("trust"),
        trust_store: Some(TrustStore::Directories),
        manual_step: "start a new session, in a directory that Gemini CLI trusts",
        protocol: Protocol {
            matches_input: |input| matches!(input.hook_event_name.as_deref(), Some("AfterTool" | "AfterAgent")),
            matches_environment: |input| input.has_session_id_from("GEMINI_SESSION_ID") == Some(true),
            project_directory: ProjectDirectory::WorkingDirectory,
            one_shot_conditions: &[
                Flag(&["-p", "--prompt"]),
                RedirectedStdin { editor_options: &["--acp", "--experimental-acp"] },
            ],
            tool_prefix: Some("mcp_confer_"),
            continuation_format: ContinuationFormat::Decision("deny"),
            ..DEFAULT_PROTOCOL
        },
    },
    HarnessSpec {
        name: "cursor",
        aliases: &[],
        display_name: "Cursor",
        directory_variable: None,
        hooks_file: "hooks.json",
        local_hooks_file: None,
        hook_layout: HookLayout::Flat,
        events: &[("sessionStart", Start), ("postToolUse", MidTurn), ("stop", Stop), ("sessionEnd", SessionEnd)],
        timeout_units_per_second: 1,
        allows_json_comments: false,
        servers_file: ServersFile::Json("mcp.json"),
        has_own_skills: false,
        forwarded_variables: &[],
        // An allowlist in Cursor's permissions.json would replace the one in its settings window.
        approval: Approval::Manual,
        trust_store: None,
        manual_step: "restart Cursor, and add `confer:*` to the MCP allowlist in its settings",
        protocol: Protocol {
            matches_input: |input| input.cursor_version.is_some() || !input.workspace_roots.is_empty(),
            project_directory: ProjectDirectory::WorkspaceRoots,
            one_shot_conditions: &[Flag(&["-p", "--print"])],
            tool_prefix: Some(""),
            context_format: ContextFormat::JsonKey("additional_context"),
            continuation_format: ContinuationFormat::JsonKey("followup_message"),
            ..DEFAULT_PROTOCOL
        },
    },
];

/// For an unidentified client, which is assumed to be compatible with Claude Code.
pub(crate) const DEFAULT_PROTOCOL: Protocol = Protocol {
    matches_input: |_| false,
    matches_environment: |_| false,
    project_directory: ProjectDirectory::Variable("CLAUDE_PROJECT_DIR"),
    one_shot_conditions: &[
        Variable { name: "CLAUDE_CODE_SESSION_ATTENDED", value_prefix: "0" },
        Variable { name: "CLAUDE_CODE_ENTRYPOINT", value_prefix: "sdk-" },
    ],
    can_block: false,
    tool_prefix: None,
    context_format: ContextFormat::HookSpecificOutput,
    continuation_format: ContinuationFormat::ExitCode,
};

/// Callers that `setup` does not configure. A row of [`HARNESSES`] takes precedence.
pub(crate) static OTHER_PROTOCOLS: &[Protocol] = &[
    // A person or a script, which sends no event.
    Protocol {
        matches_input: |input| input.hook_event_name.is_none(),
        can_block: true,
        context_format: ContextFormat::PlainText,
        ..DEFAULT_PROTOCOL
    },
    // Copilot CLI, which runs the hooks in a project's Claude Code settings.
    Protocol {
        matches_environment: |input| input.timestamp.is_some(),
        one_shot_conditions: &[Flag(&["-p", "--prompt"])],
        context_format: ContextFormat::JsonKey("additionalContext"),
        continuation_format: ContinuationFormat::Decision("block"),
        ..DEFAULT_PROTOCOL
    },
];

const CODEX_VALUE_OPTIONS: &[&str] = &[
    "-a",
    "--ask-for-approval",
    "-c",
    "--config",
    "-C",
    "--cd",
    "-i",
    "--image",
    "-m",
    "--model",
    "-p",
    "--profile",
    "-s",
    "--sandbox",
    "--add-dir",
    "--disable",
    "--enable",
    "--local-provider",
    "--env",
    "--remote",
    "--remote-auth-token-env",
];

/// Variables that select a seat or authenticate to a hub, and for which an empty value means the same as none.
/// Gemini CLI removes those whose names suggest a secret, and substitutes an empty value for one that is unset.
const SEAT_VARIABLES: &[&str] = &[
    "CONFER_HOME",
    "CONFER_HUB",
    "CONFER_ROLE",
    "CONFER_SIGNING_KEY",
    "CONFER_TIMEOUT",
    "CONFER_INTERACTIVE",
    "CONFER_LOG",
    "SSH_AUTH_SOCK",
    "GH_TOKEN",
    "GITHUB_TOKEN",
];
/// What else git and its credential helpers read. Codex passes a server only the variables that are listed.
const TRANSPORT_VARIABLES: &[&str] = &[
    "CI",
    "GIT_SSH",
    "GIT_SSH_COMMAND",
    "GIT_SSH_VARIANT",
    "GIT_ASKPASS",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_SSL_CAINFO",
    "GIT_SSL_CERT",
    "GIT_SSL_KEY",
    "XDG_CONFIG_HOME",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "http_proxy",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
];
