//! Finds secrets in text that is about to be published.

use std::collections::BTreeSet;

use super::Replica;
use crate::state::{Store, read_key};
use crate::trust::find_secret;

/// The only kind of secret that `--allow-secret` does not override.
pub(crate) const OWN_KEY_SECRET_KIND: &str = "the private key of a role on this machine";

impl Replica<'_> {
    pub(crate) fn find_secret(&self, text: &str, allow_secret: bool) -> Option<&'static str> {
        // Reading every key is only worthwhile if the other checks are off, or the text has a run of base64.
        let is_base64 = |run: &str| {
            run.len() >= 16 && run.contains(char::is_lowercase) && run.matches(char::is_uppercase).count() > 2
        };
        let has_base64 = || text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '+' | '/')).any(is_base64);
        if (allow_secret || has_base64()) && self.contains_own_key(text) {
            return Some(OWN_KEY_SECRET_KIND);
        }
        if allow_secret {
            return None;
        }
        find_secret(text).or(self
            .address
            .get_secret()
            .filter(|secret| text.contains(secret))
            .map(|_| "the hub's own password"))
    }

    /// Returns true if `text` contains the private key of any of this user's roles.
    fn contains_own_key(&self, text: &str) -> bool {
        let home = &self.context.home;
        let stores = home
            .list_hub_directories()
            .unwrap_or_default()
            .into_iter()
            .filter_map(|directory| Store::open(&directory).ok());
        let seats = stores.flat_map(|(store, _)| store.list_seats().unwrap_or_default().into_values());
        let mut key_files: BTreeSet<_> =
            seats.map(|seat| seat.key_file).chain(self.explicit_key_file.clone()).collect();
        key_files.extend(home.list_key_files().unwrap_or_default());
        key_files.iter().filter_map(|key_file| read_key(key_file).ok()).any(|key| key.is_disclosed_by(text))
    }
}
