//! Read-only access to a client's settings file, in JSON or TOML.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use super::json::JsonDocument;
use crate::harness::{HarnessSpec, ServersFile};
use crate::render::SERVER_NAME;

/// A missing file has the value `null`.
pub(crate) struct Settings {
    pub path: PathBuf,
    pub value: Value,
}

impl Settings {
    pub(crate) fn load(path: PathBuf, client: &HarnessSpec) -> Result<Self, String> {
        let parse = || {
            let Some(text) = crate::system::ignore_not_found(fs::read_to_string(&path))? else {
                return Ok(Value::Null);
            };
            if path.extension().is_some_and(|extension| extension == "toml") {
                return Ok(toml_edit::de::from_str(&text)?);
            }
            anyhow::Ok(JsonDocument::parse(&text, client.allows_json_comments)?.get_root().clone())
        };
        let value = parse().map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        Ok(Self { path, value })
    }

    /// Returns the MCP server entry that has our name, which may be another program's.
    pub(crate) fn get_server_entry(&self, client: &HarnessSpec) -> Option<&Value> {
        let table = if let ServersFile::Toml(_) = client.servers_file { "mcp_servers" } else { "mcpServers" };
        self.value[table].get(SERVER_NAME)
    }
}
