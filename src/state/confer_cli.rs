//! Read-only access to confer-cli's state in the shared home directory.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Home;
use crate::error::{Code, Result};
use crate::format::{self, MessageId, Name, Oid};
use crate::system;
use crate::trust::Pin;

/// The messages that one role has read in confer-cli.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ConferCliReadMarks {
    /// Mail addressed to the role by name counts as read up to this id.
    #[serde(rename = "floor")]
    pub read_cursor: Option<MessageId>,
    #[serde(rename = "opened")]
    pub read_ids: BTreeSet<MessageId>,
}

fn load_json_or_default<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    let parse_file = || match system::ignore_not_found(system::read_file_limited(path))? {
        Some(bytes) => anyhow::Ok(serde_json::from_str(&format::decode_text(&bytes)?)?),
        None => Ok(T::default()),
    };
    parse_file().map_err(|error| {
        let failure = Code::CorruptState.with_message(format!("cannot read confer-cli's {}: {error}", path.display()));
        failure.with_hint("correct it, or move it aside to continue without it").into()
    })
}

impl Home {
    /// Returns confer-cli's pins for the hub whose root commit is `hub_id`, skipping unsupported key types.
    pub(crate) fn load_confer_cli_pins(&self, hub_id: Oid) -> Result<Vec<(Name, Pin)>> {
        #[derive(Deserialize)]
        struct KeyringEntry {
            pubkey: String,
            /// Absent from the oldest pins, which confer-cli treats as confirmed.
            confirmed: Option<bool>,
        }
        let keyring: BTreeMap<String, KeyringEntry> =
            load_json_or_default(&self.get_path().join(format!("keyring/{hub_id}.json")))?;
        let parse_pin = |(role, entry): (String, KeyringEntry)| {
            Some((
                Name::parse_canonical(&role)?,
                Pin { key: entry.pubkey.parse().ok()?, is_confirmed: entry.confirmed != Some(false) },
            ))
        };
        Ok(keyring.into_iter().filter_map(parse_pin).collect())
    }

    pub(crate) fn load_confer_cli_read_marks(&self, hub_id: Oid, role: &Name) -> Result<ConferCliReadMarks> {
        load_json_or_default(&self.get_path().join(format!("inbox/{hub_id}/{role}.json")))
    }

    /// Returns the paths of the keys that confer-cli's clones sign with as `role`, on any hub.
    pub(crate) fn list_confer_cli_key_files(&self, role: &Name) -> Vec<PathBuf> {
        let load_json = |path: PathBuf| load_json_or_default::<serde_json::Value>(&path).unwrap_or_default();
        let find_key_file = |clone: &serde_json::Value| {
            let identity = load_json(Path::new(clone["dir"].as_str()?).join(".confer/identity.json"));
            identity["signing_key"].as_str().filter(|_| identity["role"] == role.as_str()).map(PathBuf::from)
        };
        load_json(self.get_path().join("hubs.json"))["hubs"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(find_key_file)
            .collect()
    }
}
