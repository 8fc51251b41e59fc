//! The files that describe roles and groups.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strum::{Display, EnumString};

use super::frontmatter::{self, deserialize_word_list};
use super::{GROUPS_DIRECTORY, Name, ParseError, ROLES_DIRECTORY, Untrusted};

/// The status that a role declares, as opposed to its observed `Liveness`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, EnumString, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
#[serde(from = "String", rename_all = "lowercase")]
pub enum Intent {
    #[default]
    Active,
    Dormant,
    Retired,
}

impl From<String> for Intent {
    fn from(text: String) -> Self {
        text.parse().unwrap_or_default()
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    pub display: Option<Untrusted>,
    pub host: Option<Untrusted>,
    pub desc: Option<Untrusted>,
    pub pubkey: Option<Untrusted>,
    #[serde(deserialize_with = "deserialize_word_list")]
    pub aliases: Vec<Untrusted>,
    /// Omitted when the role is active.
    pub status: Option<Intent>,
}

impl Card {
    pub fn get_path(role: &Name) -> String {
        format!("{ROLES_DIRECTORY}/{role}.md")
    }

    pub fn parse(text: &str) -> Result<Self, ParseError> {
        Ok(frontmatter::parse(text)?.0)
    }

    /// Keeps the body of the `previous` file, and the exact lines of its unknown keys.
    pub fn to_file_text(&self, previous: Option<&str>) -> Result<String, ParseError> {
        let body = previous.map(frontmatter::parse::<Self>).transpose()?.map_or("", |(_, body)| body);
        let mut known_fields =
            serde_json::from_value::<Map<String, Value>>(serde_json::to_value(self).map_err(ParseError::new)?)
                .map_err(ParseError::new)?;
        let known_keys: Vec<_> = known_fields.keys().cloned().collect();
        known_fields.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
        let generated = frontmatter::format_document(&known_fields, body)?;
        let Some(previous) = previous else { return Ok(generated) };
        let (new_head, _) = frontmatter::split_frontmatter(&generated)?;
        let (mut new_entries, mut head) = (split_entries(new_head), String::new());
        for (key, lines) in split_entries(frontmatter::split_frontmatter(previous)?.0) {
            match new_entries.iter().position(|(new_key, _)| *new_key == key) {
                Some(index) => head += &new_entries.remove(index).1,
                None if known_keys.contains(&key) => {}
                None => head += &lines,
            }
        }
        head.extend(new_entries.into_iter().map(|(_, lines)| lines));
        let merged = head + &generated[new_head.len()..];
        Ok(if Self::parse(&merged).as_ref() == Ok(self) { merged } else { generated })
    }
}

/// Splits frontmatter into each top-level key and its lines. The opening fence counts as a key.
fn split_entries(head: &str) -> Vec<(String, String)> {
    let mut entries = Vec::<(String, String)>::new();
    for line in head.split_inclusive('\n') {
        match entries.last_mut() {
            Some((_, lines)) if line.starts_with([' ', '\t', '\n', '-']) => *lines += line,
            _ => entries.push((
                line.split(':').next().unwrap_or_default().trim().trim_matches(['"', '\'']).to_lowercase(),
                line.into(),
            )),
        }
    }
    entries
}

/// A group's file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Members {
    #[serde(deserialize_with = "deserialize_word_list")]
    pub members: Vec<Name>,
}

impl Members {
    pub fn get_path(group: &Name) -> String {
        format!("{GROUPS_DIRECTORY}/{group}.md")
    }

    pub fn parse(text: &str) -> Result<Self, ParseError> {
        Ok(frontmatter::parse(text)?.0)
    }

    pub fn to_file_text(&self) -> Result<String, ParseError> {
        frontmatter::format_document(self, "")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edit_preserves_unknown_keys_and_body() {
        let before = "---\ndisplay: A\nteam: 1.10\nstatus: dormant\n---\n\nProfile\n";
        let card = Card { status: None, desc: Some("new".into()), ..Card::parse(before).unwrap() };
        let after = card.to_file_text(Some(before)).unwrap();
        assert_eq!(after, "---\ndisplay: A\nteam: 1.10\ndesc: new\n---\n\nProfile\n");
    }
}
