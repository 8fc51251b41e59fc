//! Our hook entries in a client's JSON settings. None names a role or a hub.

use std::path::Path;

use anyhow::Context as _;
use serde_json::{Value, json};

use super::json::JsonDocument;
use crate::error::Result;
use crate::harness::{HarnessSpec, HookEvent, HookLayout};

/// A hook ends itself within a second, so the client's timeout is only a fallback.
const TIMEOUT_SECS: u64 = 10;
/// Clients allow less time for the hooks that run while they exit.
const SESSION_END_TIMEOUT_SECS: u64 = 1;
/// The idle hook is restarted at the end of each turn.
const IDLE_TIMEOUT_SECS: u64 = 7 * 24 * 60 * 60;

/// The arguments of each hook's command. An entry with any other arguments belongs to the user.
const HOOK_ARGUMENTS: [(HookEvent, &str); 5] = [
    (HookEvent::Start, "session-heal"),
    (HookEvent::MidTurn, "poll --hook=mid-turn"),
    (HookEvent::Stop, "poll --hook"),
    (HookEvent::Idle, "poll --hook=idle"),
    (HookEvent::SessionEnd, "poll --hook=session-end"),
];

/// One of our hooks in a settings file.
pub(crate) struct InstalledHook {
    pub event: String,
    /// The index in the event's list, then for nested hooks the index in that group.
    pub indexes: Vec<usize>,
    pub entry: Value,
}

fn build_entry(client: &HarnessSpec, program: &str, hook: HookEvent) -> Result<Value> {
    let (_, arguments) = HOOK_ARGUMENTS.iter().find(|(event, _)| *event == hook).context("the hook has no command")?;
    let command = format!("{} {arguments}", shlex::try_quote(program)?);
    let timeout_secs = match hook {
        HookEvent::Idle => IDLE_TIMEOUT_SECS,
        HookEvent::SessionEnd => SESSION_END_TIMEOUT_SECS,
        _ => TIMEOUT_SECS,
    };
    let timeout = timeout_secs * client.timeout_units_per_second;
    let mut entry = match client.hook_layout {
        HookLayout::Flat => json!({ "command": command, "timeout": timeout }),
        HookLayout::Grouped => json!({ "type": "command", "command": command, "timeout": timeout }),
    };
    if hook == HookEvent::Idle {
        entry["asyncRewake"] = true.into();
    }
    Ok(entry)
}

/// Returns the program and the hook if the command of `entry` is `git-confer` with exactly one of [`HOOK_ARGUMENTS`].
pub(crate) fn parse_command(entry: &Value) -> Option<(String, HookEvent)> {
    let command = entry["command"].as_str()?;
    HOOK_ARGUMENTS.iter().find_map(|(hook, arguments)| {
        let [program]: [String; 1] =
            shlex::split(command.strip_suffix(arguments)?.strip_suffix(' ')?)?.try_into().ok()?;
        Path::new(&program).ends_with("git-confer").then_some((program, *hook))
    })
}

pub(crate) fn find_installed(settings: &Value) -> Vec<InstalledHook> {
    let mut found = Vec::new();
    for (event, entries) in settings["hooks"].as_object().into_iter().flatten() {
        for (outer, entry) in entries.as_array().into_iter().flatten().enumerate() {
            let nested = entry["hooks"].as_array().into_iter().flatten().enumerate();
            let candidates = nested.map(|(inner, entry)| (vec![outer, inner], entry)).chain([(vec![outer], entry)]);
            for (indexes, entry) in candidates.filter(|(_, entry)| parse_command(entry).is_some()) {
                found.push(InstalledHook { event: event.clone(), indexes, entry: entry.clone() });
            }
        }
    }
    found
}

/// Installs our hooks for `program`, or with `None` removes them. A hook that is already correct keeps its
/// position, because Codex records its trust by position.
pub(crate) fn update_hooks(document: &mut JsonDocument, client: &HarnessSpec, program: Option<&str>) -> Result<()> {
    let mut missing = Vec::new();
    if let Some(program) = program {
        for (event, hook) in client.events {
            missing.push((*event, build_entry(client, program, *hook)?));
        }
    }
    // In reverse, so that a removal changes no index that is still to be used.
    for hook in find_installed(document.get_root()).into_iter().rev() {
        if let Some(index) = missing.iter().position(|(event, entry)| *event == hook.event && *entry == hook.entry) {
            missing.remove(index);
            continue;
        }
        let indexes: Vec<_> = hook.indexes.iter().map(usize::to_string).collect();
        document.remove_value(
            &[&["hooks", &hook.event][..], &indexes.join(" hooks ").split(' ').collect::<Vec<_>>()].concat(),
        )?;
    }
    let is_flat = client.hook_layout == HookLayout::Flat;
    if is_flat && program.is_some() && document.get_value(&["version"]).is_none() {
        document.set_value(&["version"], 1.into())?;
    } else if is_flat && program.is_none() && *document.get_root() == json!({ "version": 1 }) {
        document.remove_value(&["version"])?;
    }
    missing.into_iter().try_for_each(|(event, entry)| {
        document.append_element(&["hooks", event], if is_flat { entry } else { json!({ "hooks": [entry] }) })
    })
}
