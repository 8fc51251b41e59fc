//! Our MCP server's entry in a client's settings, and the approval of its tools.

use std::path::Path;

use anyhow::{Context as _, bail};
use serde_json::{Value, json};
use toml_edit::{Array, DocumentMut, Item, Table, value};

use super::json::JsonDocument;
use crate::error::Result;
use crate::harness::{Approval, HarnessSpec, find_subcommand_index};
use crate::render::SERVER_NAME;

/// Longer than the `wait` tool's longest timeout.
const TOOL_TIMEOUT_SECS: i64 = 660;

/// Whether `entry` runs `git-confer` or `git confer`, with any arguments.
pub(crate) fn is_our_server(entry: &Value) -> bool {
    entry["command"]
        .as_str()
        .map(Path::new)
        .is_some_and(|command| command.ends_with("git-confer") || (command.ends_with("git") && runs_through_git(entry)))
}

fn runs_through_git(entry: &Value) -> bool {
    entry["args"][0] == "confer"
}

/// Returns `None` if the subcommand in the `args` of `entry` is `mcp`. The options before the subcommand are kept.
pub(crate) fn repair_arguments(entry: &Value) -> Option<Vec<&str>> {
    let mut arguments: Vec<_> = entry["args"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    let offset = usize::from(runs_through_git(entry));
    let index = find_subcommand_index(&arguments[offset..], &["--hub", "--role"])
        .map_or(arguments.len(), |index| offset + index);
    (arguments.get(index) != Some(&"mcp")).then(|| {
        arguments.splice(index.., ["mcp"]);
        arguments
    })
}

/// Returns the key and value in the server's entry that approve its tools, if `client` has one.
pub(crate) fn get_approval_setting(client: &HarnessSpec) -> Option<(&'static str, Value)> {
    match client.approval {
        Approval::ServerFlag(key) => Some((key, true.into())),
        Approval::ServerSetting { key, value } => Some((key, value.into())),
        Approval::PermissionRule(_) | Approval::Manual => None,
    }
}

fn reject_name_conflict<T>() -> Result<T> {
    bail!("it has another program's MCP server named `{SERVER_NAME}`, which must be renamed")
}

/// Registers `program`, or with `None` removes the entry. Arguments and variables that the user added are kept.
pub(crate) fn update_json_server(
    document: &mut JsonDocument,
    client: &HarnessSpec,
    program: Option<&str>,
) -> Result<()> {
    let entry_path = ["mcpServers", SERVER_NAME];
    let entry = document.get_value(&entry_path).cloned();
    let is_ours = entry.as_ref().map(is_our_server);
    let program = match (program, is_ours) {
        (Some(_), Some(false)) => return reject_name_conflict(),
        (Some(program), _) => program,
        (None, Some(true)) => return document.remove_value(&entry_path),
        (None, _) => return Ok(()),
    };
    let get_path = |keys: &[&'static str]| [&entry_path, keys].concat();
    let entry = entry.unwrap_or_default();
    if entry.is_null() {
        document.set_value(&entry_path, json!({ "command": program, "args": ["mcp"] }))?;
    } else {
        if !runs_through_git(&entry) {
            document.set_value(&get_path(&["command"]), program.into())?;
        }
        if let Some(arguments) = repair_arguments(&entry) {
            document.set_value(&get_path(&["args"]), arguments.into())?;
        }
    }
    if let Some((key, expected)) = get_approval_setting(client) {
        document.set_value(&get_path(&[key]), expected)?;
    }
    for variable in client.forwarded_variables.concat() {
        if document.get_value(&get_path(&["env", variable])).is_none() {
            document.set_value(&get_path(&["env", variable]), format!("${variable}").into())?;
        }
    }
    Ok(())
}

/// Like [`update_json_server`], for the text of a TOML file. Returns `None` if that leaves it blank.
pub(crate) fn update_toml_server(text: &str, client: &HarnessSpec, program: Option<&str>) -> Result<Option<String>> {
    let mut document: DocumentMut = text.parse()?;
    let original = document.to_string();
    let settings: Value = toml_edit::de::from_document(document.clone())?;
    let entry = &settings["mcp_servers"][SERVER_NAME];
    let updated = match program {
        Some(_) if !entry.is_null() && !is_our_server(entry) => return reject_name_conflict(),
        Some(program) => add_toml_server(&mut document, client, program, entry).map(|()| document.to_string())?,
        None if is_our_server(entry) => remove_toml_server(document),
        None => original.clone(),
    };
    // The TOML library writes neither a BOM nor CRLF.
    let updated = match updated {
        updated if updated == original => text.into(),
        updated => {
            let bom = if text.starts_with('\u{feff}') { "\u{feff}" } else { "" };
            let updated =
                if text.contains("\r\n") { updated.replace("\r\n", "\n").replace('\n', "\r\n") } else { updated };
            format!("{bom}{updated}")
        }
    };
    Ok(Some(updated).filter(|updated| !updated.trim().is_empty()))
}

/// Returns the text without our entry, but with any comment above the entry's header.
fn remove_toml_server(mut document: DocumentMut) -> String {
    const PLACEHOLDER_KEY: &str = "git-confer-removed-entry";
    if let Some(servers) = document["mcp_servers"].as_table_like_mut()
        && let Some(Item::Table(mut entry)) = servers.remove(SERVER_NAME)
        && entry.decor().prefix().and_then(|prefix| prefix.as_str()).is_some_and(|prefix| prefix.contains('#'))
    {
        // The library stores the comment in the table, so an empty table retains it until the text is rendered.
        entry.clear();
        servers.insert(PLACEHOLDER_KEY, entry.into());
    }
    document.to_string().split_inclusive('\n').filter(|line| !line.contains(PLACEHOLDER_KEY)).collect()
}

/// `current` is the existing entry, or `null`.
fn add_toml_server(document: &mut DocumentMut, client: &HarnessSpec, program: &str, current: &Value) -> Result<()> {
    let mut implicit_table = Table::new();
    implicit_table.set_implicit(true);
    let servers = document.entry("mcp_servers").or_insert(implicit_table.into());
    let new_entry = if servers.is_table() { toml_edit::table() } else { value(toml_edit::InlineTable::new()) };
    let entry =
        servers.as_table_like_mut().context("`mcp_servers` is not a table")?.entry(SERVER_NAME).or_insert(new_entry);
    let entry = entry.as_table_like_mut().context("the server's entry is not a table")?;
    let command = (!runs_through_git(current)).then(|| ("command", program.into()));
    for (key, expected) in command.into_iter().chain(get_approval_setting(client)) {
        if current[key] != expected {
            entry.insert(key, expected.as_str().map_or_else(|| value(expected == true), value));
        }
    }
    if let Some(arguments) = repair_arguments(current) {
        entry.insert("args", value(Array::from_iter(arguments)));
    }
    entry.entry("tool_timeout_sec").or_insert(value(TOOL_TIMEOUT_SECS));
    let variables =
        entry.entry("env_vars").or_insert(value(Array::new())).as_array_mut().context("`env_vars` is not a list")?;
    for name in client.forwarded_variables.concat() {
        if variables.iter().all(|listed| listed.as_str() != Some(name)) {
            variables.push(name);
        }
    }
    Ok(())
}
