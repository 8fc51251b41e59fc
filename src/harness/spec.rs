//! The properties in which agent clients differ. The values are in [`super::clients`].

use super::{HookEvent, Input};

/// An agent client that `setup` supports.
pub(crate) struct HarnessSpec {
    /// The argument of `setup`, the name of the program, and after a dot that of the settings directory.
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub display_name: &'static str,
    /// The variable that relocates the user's settings directory, and that directory's path relative to its value.
    pub directory_variable: Option<(&'static str, Option<&'static str>)>,
    /// A JSON file in the settings directory.
    pub hooks_file: &'static str,
    /// A project's file that overrides `hooks_file`. Only `doctor` reads it.
    pub local_hooks_file: Option<&'static str>,
    pub hook_layout: HookLayout,
    /// The client's name for each event, and the hook that handles it.
    pub events: &'static [(&'static str, HookEvent)],
    pub timeout_units_per_second: u64,
    pub allows_json_comments: bool,
    pub servers_file: ServersFile,
    /// Whether it reads skills from its settings directory instead of the shared `.agents`.
    pub has_own_skills: bool,
    /// Groups of environment variables that it passes to the MCP server only if the server's entry names them.
    pub forwarded_variables: &'static [&'static [&'static str]],
    pub approval: Approval,
    /// The trust record that `doctor` checks, if any.
    pub trust_store: Option<TrustStore>,
    /// The step that only a person can take.
    pub manual_step: &'static str,
    pub protocol: Protocol,
}

#[derive(PartialEq)]
pub(crate) enum HookLayout {
    /// An event lists groups, each with a `hooks` list of typed entries.
    Grouped,
    /// An event lists untyped entries, and the file has a `version`.
    Flat,
}

/// The file that lists MCP servers.
pub(crate) enum ServersFile {
    /// In the settings directory, with the object `mcpServers`. It may be the same as `hooks_file`.
    Json(&'static str),
    /// In the settings directory, with the table `mcp_servers`.
    Toml(&'static str),
    /// Like `Json`, but in the home directory or the value of `directory_variable`, or in the project's root.
    RootJson { user: &'static str, project: &'static str },
}

/// How the MCP server's tools are approved.
#[derive(PartialEq)]
pub(crate) enum Approval {
    /// By this rule in `permissions.allow` of `hooks_file`.
    PermissionRule(&'static str),
    /// By this key of the server's entry, set to `true`.
    ServerFlag(&'static str),
    ServerSetting {
        key: &'static str,
        value: &'static str,
    },
    /// By the user, in `manual_step`.
    Manual,
}

#[derive(PartialEq)]
pub(crate) enum TrustStore {
    /// Gemini CLI's `trustedFolders.json`.
    Directories,
    /// `hooks.state` in Codex's `config.toml`.
    Hooks,
}

/// How a program runs hooks.
pub(crate) struct Protocol {
    /// Whether the input alone identifies the program.
    pub matches_input: fn(&Input) -> bool,
    /// Used only if no `matches_input` holds, since a client inherits the environment of a client that started it.
    pub matches_environment: fn(&Input) -> bool,
    pub project_directory: ProjectDirectory,
    /// A run is one-shot if any of these holds.
    pub one_shot_conditions: &'static [OneShotCondition],
    /// Whether it is known to run the idle hook in the background.
    pub can_block: bool,
    /// The prefix of our MCP tools' names. `None` if `setup` does not register the server.
    pub tool_prefix: Option<&'static str>,
    pub context_format: ContextFormat,
    pub continuation_format: ContinuationFormat,
}

/// The source of the directory in which a session started.
pub(crate) enum ProjectDirectory {
    WorkspaceRoots,
    /// For a client whose working directory never changes.
    WorkingDirectory,
    /// If the variable is unset, the working directory.
    Variable(&'static str),
}

pub(crate) enum OneShotCondition {
    /// The client has one of these options.
    Flag(&'static [&'static str]),
    /// Its first positional argument is among `names`. Each of `value_options` consumes the next argument.
    Subcommand {
        names: &'static [&'static str],
        value_options: &'static [&'static str],
    },
    /// Its stdin is known not to be a terminal, and it has none of the options with which an editor runs it.
    RedirectedStdin {
        editor_options: &'static [&'static str],
    },
    Variable {
        name: &'static str,
        value_prefix: &'static str,
    },
}

/// How a hook adds text to the model's context.
pub(crate) enum ContextFormat {
    PlainText,
    /// A JSON object with the text under this key.
    JsonKey(&'static str),
    /// `hookSpecificOutput.additionalContext`.
    HookSpecificOutput,
}

/// How a hook continues a turn.
pub(crate) enum ContinuationFormat {
    /// Exit code 2, with the text on stderr.
    ExitCode,
    /// A JSON object with the text under this key.
    JsonKey(&'static str),
    /// A JSON object with this `decision`, and the text as its `reason`.
    Decision(&'static str),
}
