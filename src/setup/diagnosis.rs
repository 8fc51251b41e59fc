//! Decides from a client's settings whether an agent in it can send and receive.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::settings::Settings;
use super::{InstallScope, hooks, server};
use crate::admin::{CheckResult, CheckSubject, ClientAccess};
use crate::error::Result;
use crate::harness::{self, Approval, HARNESSES, HOOKS_VARIABLE, HarnessSpec, ServersFile, TrustStore};
use crate::process;
use crate::render::SERVER_NAME;

struct Problem {
    cause: String,
    fix: String,
}

/// The settings that apply in one worktree, in order of increasing precedence.
struct ClientSettings {
    client: &'static HarnessSpec,
    worktree: PathBuf,
    hook_files: Vec<Settings>,
    server_files: Vec<Settings>,
}

/// Returns one check for each installed client, for an agent that works in `worktree`.
pub(crate) fn check_clients(worktree: &Path) -> Result<Vec<CheckResult>> {
    let scopes = [InstallScope::new(None)?, InstallScope::new(Some(worktree.into()))?];
    let check_client = |client: &'static HarnessSpec| {
        let (send_problem, receive_problem) = match ClientSettings::load(client, &scopes, worktree) {
            Ok(settings) => match settings.find_untrusted_directory(&scopes[0]) {
                Some(problem) => (Some(problem), Some(settings.describe_missing("hooks"))),
                None => (settings.find_server_problem(), settings.find_hook_problem()),
            },
            Err(cause) => {
                let problem = || Problem {
                    cause: cause.clone(),
                    fix: format!("correct it, then run `git confer setup {}`", client.name),
                };
                (Some(problem()), Some(problem()))
            }
        };
        let access = ClientAccess {
            client: client.name.into(),
            can_send: send_problem.is_none(),
            can_receive: receive_problem.is_none(),
        };
        let ability = match (access.can_send, access.can_receive) {
            (true, true) => "can send and receive",
            (true, false) => "can send, but is not notified of mail",
            (false, true) => "is notified of mail, but cannot send",
            (false, false) => "cannot send or receive",
        };
        let (cause, fix) =
            send_problem.or(receive_problem).map(|problem| (format!(": {}", problem.cause), problem.fix)).unzip();
        CheckResult {
            subject: CheckSubject::Harnesses,
            hub: None,
            // A client that this user has never run must not fail `--check`.
            is_ok: fix.is_none() || !scopes[0].has_user_settings(client),
            detail: format!("an agent in {} {ability}{}", client.name, cause.unwrap_or_default()),
            fix,
            access: Some(access),
        }
    };
    Ok(HARNESSES.iter().filter(|client| scopes[0].is_installed(client)).map(check_client).collect())
}

impl Settings {
    /// Whether `permissions.<list>` has a rule that covers the `send` tool of the server that `server_rule` names.
    fn has_permission_rule(&self, list: &str, server_rule: &str) -> bool {
        let rules = &self.value["permissions"][list];
        ["", "__*", "__send"].iter().any(|suffix| contains_string(rules, &format!("{server_rule}{suffix}")))
    }

    /// For a setting that the user chose, which `setup` does not override.
    fn describe_setting(&self, setting: &str) -> Problem {
        Problem { cause: format!("{setting} prevents it"), fix: format!("remove that from {}", self.path.display()) }
    }
}

impl ClientSettings {
    fn load(client: &'static HarnessSpec, scopes: &[InstallScope; 2], worktree: &Path) -> Result<Self, String> {
        let mut hook_paths: Vec<_> = scopes.iter().map(|scope| scope.get_hooks_path(client)).collect();
        hook_paths.extend(client.local_hooks_file.map(|name| scopes[1].get_settings_directory(client).join(name)));
        let load_all =
            |paths: Vec<PathBuf>| paths.into_iter().map(|path| Settings::load(path, client)).collect::<Result<_, _>>();
        let server_files = load_all(scopes.iter().map(|scope| scope.get_servers_path(client)).collect())?;
        Ok(Self { client, worktree: worktree.into(), hook_files: load_all(hook_paths)?, server_files })
    }

    fn describe_missing(&self, component: &str) -> Problem {
        Problem {
            cause: format!("its settings lack our {component}"),
            fix: format!("run `git confer setup {}`", self.client.name),
        }
    }

    /// Gemini CLI runs neither hooks nor MCP servers in a directory that it does not trust.
    fn find_untrusted_directory(&self, user: &InstallScope) -> Option<Problem> {
        let worktree = &self.worktree;
        let is_enabled = self.hook_files[0].value.pointer("/security/folderTrust/enabled") != Some(&false.into());
        let is_overridden = process::get_env_var("GEMINI_CLI_TRUST_WORKSPACE").is_some_and(|value| value == "true");
        if self.client.trust_store != Some(TrustStore::Directories)
            || !is_enabled
            || is_overridden
            || self.find_server_problem().is_some()
        {
            return None;
        }
        let rules =
            Settings::load(user.get_user_directory(self.client).join("trustedFolders.json"), self.client).ok()?;
        let applicable = rules.value.as_object().into_iter().flatten().filter(|(path, level)| {
            let path = Path::new(path);
            worktree.starts_with(if *level == "TRUST_PARENT" { crate::system::get_parent(path) } else { path })
        });
        let is_trusted =
            applicable.max_by_key(|(path, _)| path.len()).is_some_and(|(_, level)| level != "DO_NOT_TRUST");
        (!is_trusted).then(|| Problem {
            cause: format!("it does not trust {}", worktree.display()),
            fix: format!("run `{}` here once, and trust the directory", self.client.name),
        })
    }

    /// For an entry in `file` that `setup` can repair. A project's entry overrides the user's.
    fn describe_outdated_server(&self, file: &Settings, component: &str) -> Problem {
        if file.path == self.server_files[0].path {
            return self.describe_missing(component);
        }
        Problem {
            cause: format!("{} has an outdated entry for our {component}", file.path.display()),
            fix: format!("run `git confer setup {} --project`", self.client.name),
        }
    }

    fn find_server_problem(&self) -> Option<Problem> {
        let effective =
            self.server_files.iter().rev().find_map(|file| Some((file, file.get_server_entry(self.client)?)));
        let Some((file, entry)) = effective else { return Some(self.describe_missing("MCP server")) };
        if !server::is_our_server(entry) {
            return Some(Problem {
                cause: format!("{} has another program's MCP server named `{SERVER_NAME}`", file.path.display()),
                fix: format!("rename that server, then run `git confer setup {}`", self.client.name),
            });
        }
        if !entry["command"].as_str().is_some_and(is_executable) || server::repair_arguments(entry).is_some() {
            return Some(self.describe_outdated_server(file, "MCP server"));
        }
        if let Some(problem) = self.find_disabled_server(file, entry) {
            return Some(problem);
        }
        let is_approved = match self.client.approval {
            Approval::PermissionRule(rule) => {
                self.hook_files.iter().any(|file| file.has_permission_rule("allow", rule))
            }
            _ => server::get_approval_setting(self.client).is_none_or(|(key, expected)| entry[key] == expected),
        };
        let forwards_variables = match self.client.servers_file {
            _ if self.client.forwarded_variables.is_empty() => true,
            ServersFile::Toml(_) => contains_string(&entry["env_vars"], "CONFER_ROLE"),
            _ => entry["env"]["SSH_AUTH_SOCK"].is_string(),
        };
        (!is_approved || !forwards_variables)
            .then(|| self.describe_outdated_server(file, "MCP server's tool approval or environment"))
    }

    /// Finds a setting that disables the server whose `entry` is in `file`, or any of its tools.
    fn find_disabled_server(&self, file: &Settings, entry: &Value) -> Option<Problem> {
        for settings in &self.hook_files {
            if let Approval::PermissionRule(rule) = self.client.approval
                && let Some(list) = ["deny", "ask"].iter().find(|list| settings.has_permission_rule(list, rule))
            {
                return Some(settings.describe_setting(&format!("a rule for {rule} in `permissions.{list}`")));
            }
            if contains_string(&settings.value["mcp"]["excluded"], SERVER_NAME) {
                return Some(settings.describe_setting("its entry in `mcp.excluded`"));
            }
        }
        let user_file = &self.server_files[0];
        let project = &user_file.value["projects"][&*self.worktree.to_string_lossy()];
        if contains_string(&project["disabledMcpServers"], SERVER_NAME) {
            return Some(user_file.describe_setting("its entry in this project's `disabledMcpServers`"));
        }
        if let Some(tool) =
            crate::mcp::list_tool_names().into_iter().find(|tool| contains_string(&entry["disabled_tools"], tool))
        {
            return Some(file.describe_setting(&format!("`{tool}` in the MCP server's `disabled_tools`")));
        }
        (entry["enabled"] == false).then(|| file.describe_setting("`enabled = false` on the MCP server"))
    }

    /// The `env` object of a settings file overrides the environment that the client inherits.
    fn find_disabling_variable(&self) -> Option<Problem> {
        let setting = format!("the value of {HOOKS_VARIABLE}");
        match self.hook_files.iter().rev().find_map(|file| Some((file, file.value["env"][HOOKS_VARIABLE].as_str()?))) {
            Some((file, value)) => harness::is_off_value(value).then(|| file.describe_setting(&setting)),
            None => process::get_env_var(HOOKS_VARIABLE)
                .filter(|value| harness::is_off_value(value))
                .map(|_| Problem { cause: format!("{setting} prevents it"), fix: format!("unset {HOOKS_VARIABLE}") }),
        }
    }

    fn find_hook_problem(&self) -> Option<Problem> {
        if let Some(problem) = self.find_disabling_variable() {
            return Some(problem);
        }
        let switches = [
            ("/disableAllHooks", true, "`disableAllHooks`"),
            ("/hooksConfig/enabled", false, "`hooksConfig.enabled`"),
            ("/features/hooks", false, "`features.hooks`"),
        ];
        for (pointer, disabling_value, name) in switches {
            let mut files = self.hook_files.iter().chain(&self.server_files);
            let effective = files.rfind(|file| file.value.pointer(pointer).is_some());
            if let Some(file) = effective.filter(|file| file.value.pointer(pointer) == Some(&disabling_value.into())) {
                return Some(file.describe_setting(name));
            }
        }
        let installed = self
            .hook_files
            .iter()
            .flat_map(|file| hooks::find_installed(&file.value).into_iter().map(move |hook| (file, hook)));
        let installed: Vec<_> = installed.collect();
        for (event, expected) in self.client.events {
            let is_expected = |hook: &hooks::InstalledHook| {
                let command = hooks::parse_command(&hook.entry).filter(|_| hook.event == *event);
                command.is_some_and(|(program, actual)| is_executable(&program) && actual == *expected)
            };
            let mut matching = installed.iter().filter(|(_, hook)| is_expected(hook)).peekable();
            if matching.peek().is_none() {
                return Some(self.describe_missing(&format!("{event} hook")));
            }
            if self.client.trust_store == Some(TrustStore::Hooks)
                && !matching.any(|(file, hook)| self.is_hook_trusted(file, hook))
            {
                let fix =
                    format!("run `{}` here once, and trust the hooks at its prompt or in /hooks", self.client.name);
                return Some(Problem { cause: format!("it does not trust our {event} hook"), fix });
            }
        }
        None
    }

    /// Codex records trust under the key `<file>:<event in snake case>:<group index>:<hook index>`.
    fn is_hook_trusted(&self, file: &Settings, hook: &hooks::InstalledHook) -> bool {
        let suffix: String = hook.indexes.iter().map(|index| format!(":{index}")).collect();
        let matches_key = |key: &str| {
            let parts = key.strip_suffix(&suffix).and_then(|rest| rest.rsplit_once(':'));
            parts.is_some_and(|(path, event)| {
                event.replace('_', "").eq_ignore_ascii_case(&hook.event)
                    && Path::new(path).canonicalize().ok() == file.path.canonicalize().ok()
            })
        };
        let mut records = self.server_files[0].value["hooks"]["state"].as_object().into_iter().flatten();
        records
            .any(|(key, record)| matches_key(key) && record["trusted_hash"].is_string() && record["enabled"] != false)
    }
}

fn contains_string(list: &Value, expected: &str) -> bool {
    list.as_array().is_some_and(|elements| elements.iter().any(|element| element == expected))
}

fn is_executable(program: &str) -> bool {
    // Joining an absolute path to each entry of `PATH` leaves it unchanged.
    process::find_executable(program).is_some()
}
