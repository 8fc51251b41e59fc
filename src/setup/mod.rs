//! `setup`: the only code that writes outside our own directories and a hub's.

mod diagnosis;
mod edit;
mod hooks;
mod json;
mod paths;
mod server;
mod settings;
mod shell;

pub(crate) use diagnosis::check_clients;
pub(crate) use edit::{Change, Edit};
pub(crate) use shell::SHELLS;

use std::path::PathBuf;

use anyhow::Context as _;

use crate::error::Result;
use crate::harness::{Approval, HARNESSES, HarnessSpec, ServersFile};
use crate::process;
use crate::render::SERVER_NAME;
use json::JsonDocument;
use settings::Settings;

const SKILL: &str = include_str!("SKILL.md");

/// Selects the user's settings, or those of `project`.
pub(crate) struct InstallScope {
    home: PathBuf,
    project: Option<PathBuf>,
}

/// The edits that install or remove one component.
pub(crate) struct Plan {
    pub name: String,
    pub edits: Vec<Edit>,
    /// What an agent is allowed to do once the edits are applied.
    pub grant: Option<Grant>,
    /// What only a person can do.
    pub steps: Vec<String>,
}

pub(crate) struct Grant {
    /// False if the client still asks before each tool call.
    pub is_approved: bool,
    /// The environment variables that the client is told to pass to the MCP server.
    pub variables: Vec<&'static str>,
}

impl InstallScope {
    pub(crate) fn new(project: Option<PathBuf>) -> Result<Self> {
        Ok(Self { home: std::env::home_dir().context("there is no home directory; set HOME")?, project })
    }

    fn get_directory_variable(&self, name: &str) -> Option<PathBuf> {
        process::get_env_var_os(name).map(|directory| self.home.join(directory))
    }

    /// Returns the bare name if `PATH` resolves it to this program, since that works on every machine that shares
    /// the settings file.
    fn get_program(&self) -> Result<String> {
        let executable = std::env::current_exe()?.canonicalize()?;
        let found = process::find_executable("git-confer").and_then(|found| found.canonicalize().ok());
        let is_portable = found.as_ref() == Some(&executable) || self.project.is_some();
        Ok(if is_portable { "git-confer".into() } else { executable.to_string_lossy().into() })
    }

    /// Whether a permission rule in `hook_settings` is for our server, and not for another program's of the same name.
    fn owns_permission_rule(&self, client: &HarnessSpec, hook_settings: &serde_json::Value) -> bool {
        let servers = Settings::load(self.get_servers_path(client), client);
        match servers.as_ref().ok().and_then(|servers| servers.get_server_entry(client)) {
            Some(entry) => server::is_our_server(entry),
            None => !hooks::find_installed(hook_settings).is_empty(),
        }
    }

    /// Plans the hooks, the MCP server and its approval for `program`, or with `None` their removal.
    fn plan_settings(&self, client: &HarnessSpec, program: Option<&str>) -> Result<Vec<Edit>> {
        let (hooks_path, servers_path) = (self.get_hooks_path(client), self.get_servers_path(client));
        let edit_json = |path: &PathBuf| {
            Edit::modify_settings(path.clone(), "{}\n", |text| {
                let mut document = JsonDocument::parse(text, client.allows_json_comments)?;
                let original = document.get_root().clone();
                if *path == hooks_path {
                    hooks::update_hooks(&mut document, client, program)?;
                    if let Approval::PermissionRule(rule) = client.approval
                        && (program.is_some() || self.owns_permission_rule(client, &original))
                    {
                        document.set_membership(&["permissions", "allow"], rule, program.is_some())?;
                        if self.project.is_some() {
                            document.set_membership(&["enabledMcpjsonServers"], SERVER_NAME, program.is_some())?;
                        }
                    }
                }
                if *path == servers_path {
                    server::update_json_server(&mut document, client, program)?;
                }
                Ok(if *document.get_root() == original {
                    path.exists().then(|| text.into())
                } else {
                    document.into_text()
                })
            })
        };
        let mut edits = vec![edit_json(&hooks_path)?];
        if let ServersFile::Toml(_) = client.servers_file {
            let exists = servers_path.exists();
            edits.push(Edit::modify_settings(servers_path, "", |text| {
                Ok(server::update_toml_server(text, client, program)?
                    .or((exists && text.trim().is_empty()).then(|| text.into())))
            })?);
        } else if servers_path != hooks_path {
            edits.push(edit_json(&servers_path)?);
        }
        Ok(edits)
    }

    pub(crate) fn plan_installation(&self, client: &HarnessSpec) -> Result<Plan> {
        let mut edits = self.plan_settings(client, Some(&self.get_program()?))?;
        edits.push(Edit::replace_file(self.get_skill_path(client), Some(SKILL.into()))?);
        let grant =
            Grant { is_approved: client.approval != Approval::Manual, variables: client.forwarded_variables.concat() };
        Ok(Plan { name: client.name.into(), edits, grant: Some(grant), steps: vec![client.manual_step.into()] })
    }

    /// `removed_clients` includes `client`. The skill is kept if any other client uses the same file.
    pub(crate) fn plan_removal(&self, client: &HarnessSpec, removed_clients: &[&HarnessSpec]) -> Result<Plan> {
        let skill_path = self.get_skill_path(client);
        let uses_skill = |other: &HarnessSpec| {
            let has_entries = |edits: Vec<Edit>| edits.iter().any(|edit| edit.get_change() != Change::Unchanged);
            self.get_skill_path(other) == skill_path && self.plan_settings(other, None).is_ok_and(has_entries)
        };
        let mut edits = self.plan_settings(client, None)?;
        let is_kept = |other: &&HarnessSpec| removed_clients.iter().all(|removed| removed.name != other.name);
        if !HARNESSES.iter().filter(is_kept).any(uses_skill) {
            edits.push(Edit::replace_file(skill_path, None)?);
        }
        Ok(Plan { name: client.name.into(), edits, grant: None, steps: Vec::new() })
    }
}
