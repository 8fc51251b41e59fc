//! Signed edits of a role's card and of groups. They require a response from the hub, so they are never queued.

use super::seat::Seat;
use super::transaction::Transaction;
use crate::error::{Code, Result};
use crate::format::{Card, Intent, Name, Untrusted};
use crate::git::Author;
use crate::trust::{NameSkeleton, has_mixed_scripts};

/// A field that is `None` is left unchanged; an empty string clears it.
#[derive(Debug, Clone, Default)]
pub struct CardEdit {
    pub display: Option<String>,
    pub desc: Option<String>,
    pub host: Option<String>,
    pub add_aliases: Vec<String>,
    pub remove_aliases: Vec<String>,
    pub status: Option<Intent>,
    /// Accept a display name or an alias that another role has.
    pub allow_shared_name: bool,
}

impl CardEdit {
    fn apply_to_card(&self, card: &mut Card) {
        for (field, text) in
            [(&mut card.display, &self.display), (&mut card.desc, &self.desc), (&mut card.host, &self.host)]
        {
            if let Some(text) = text {
                *field = Some(text.trim()).filter(|text| !text.is_empty()).map(Untrusted::from);
            }
        }
        let matches_alias = |alias: &Untrusted, text: &String| alias.raw().to_lowercase() == text.trim().to_lowercase();
        card.aliases.retain(|alias| !self.remove_aliases.iter().any(|text| matches_alias(alias, text)));
        for text in &self.add_aliases {
            if !text.trim().is_empty() && !card.aliases.iter().any(|alias| matches_alias(alias, text)) {
                card.aliases.push(text.trim().into());
            }
        }
        if let Some(status) = self.status {
            card.status = Some(status).filter(|&status| status != Intent::Active);
        }
    }

    pub(crate) fn validate_fields(&self, find_secret: impl Fn(&str) -> Option<&'static str>) -> Result<()> {
        for text in [&self.display, &self.desc, &self.host].into_iter().flatten().chain(&self.add_aliases) {
            if text.contains(char::is_control) || text.len() > 1000 {
                let failure = Code::BadInput.with_message("each field of a card is one line of at most 1000 bytes");
                return Err(failure.with_hint("shorten it").into());
            }
            if let Some(secret) = find_secret(text) {
                return Err(Code::Secret
                    .with_message(format!("the card would contain {secret}"))
                    .with_hint("remove it")
                    .into());
            }
        }
        Ok(())
    }
}

impl Seat<'_> {
    /// Applies `edit` and publishes the card, creating it if necessary. Returns whether anything changed.
    pub fn edit_card(&self, edit: &CardEdit) -> Result<bool> {
        edit.validate_fields(|text| self.replica.find_secret(text, false))?;
        self.publish_change(|transaction| {
            let key = self.load_signing_key()?;
            let existing_role = self.replica.index.find_role(&self.role)?;
            if self.replica.index.find_group(&self.role)?.is_some() {
                return Err(build_name_taken_error(&self.role, "group"));
            }
            self.check_names(edit, existing_role.is_none())?;
            let mut card = existing_role.as_ref().map(|role| role.card.clone()).unwrap_or_else(|| Card {
                display: Some((&self.role).into()),
                host: Some(self.replica.context.host.as_str().into()),
                pubkey: Some(format!("{} {}@confer", key.to_public_key(), self.role).into()),
                ..Card::default()
            });
            edit.apply_to_card(&mut card);
            let path = Card::get_path(&self.role);
            // A card file that another role modified is rewritten, although the fold ignored that change.
            if let Some(role) = &existing_role
                && role.card == card
                && transaction.commit_builder.has_file_content(&path, &role.card_text)?
            {
                return Ok(false);
            }
            let subject = format!("{}: {}", self.role, if existing_role.is_some() { "update card" } else { "join" });
            self.write_file(
                transaction,
                &subject,
                &path,
                card.to_file_text(existing_role.as_ref().map(|role| role.card_text.as_str()))?,
            )
        })
    }

    /// A display name or alias equal to another role's requires `--yes`. A confusable one is rejected.
    fn check_names(&self, edit: &CardEdit, is_new_role: bool) -> Result<()> {
        let (roles, new_role_name) = (self.replica.index.list_roles()?, is_new_role.then(|| self.role.to_string()));
        let other_roles = roles.iter().filter(|other| other.name != self.role);
        let existing_names = other_roles.flat_map(|other| {
            [other.name.as_str()].into_iter().chain(other.list_other_names()).map(move |other_name| (other, other_name))
        });
        let (existing_names, groups) = (existing_names.collect::<Vec<_>>(), self.replica.index.list_groups()?);
        for name in new_role_name.iter().chain(&edit.display).chain(&edit.add_aliases) {
            let (skeleton, is_role_name) = (NameSkeleton::from_name(name), Some(name) == new_role_name.as_ref());
            let reject = |code: Code, problem: String, hint| {
                Err(code.with_message(format!("`{name}` {problem}")).with_hint(hint).into())
            };
            if has_mixed_scripts(name) {
                return reject(Code::LookalikeName, "mixes look-alike alphabets".into(), "spell it in one");
            }
            if let Some(group) = groups.iter().find(|group| {
                name != group.name.as_str()
                    && NameSkeleton::from_name(group.name.as_str()).is_confusable_with(&skeleton)
            }) {
                return reject(Code::LookalikeName, format!("looks like the group {}", group.name), "choose another");
            }
            for &(other, other_name) in existing_names
                .iter()
                .filter(|(_, other_name)| NameSkeleton::from_name(other_name).is_confusable_with(&skeleton))
            {
                let (problem, is_other_role_name) =
                    (format!("looks like a name of the role {}", other.name), other_name == other.name.as_str());
                if is_other_role_name || (!is_role_name && other_name.to_lowercase() != name.trim().to_lowercase()) {
                    return reject(Code::LookalikeName, problem, "choose another");
                } else if !is_role_name && !edit.allow_shared_name {
                    return reject(
                        Code::NeedsYes,
                        problem,
                        "choose another, or share it with --yes: readers will see it flagged",
                    );
                }
            }
        }
        Ok(())
    }

    pub(crate) fn publish_change(&self, build: impl FnMut(&mut Transaction) -> Result<bool>) -> Result<bool> {
        self.replica.require_online()?;
        self.replica.acquire_lock()?.publish(build)
    }

    pub(crate) fn write_file(
        &self,
        transaction: &mut Transaction,
        subject: &str,
        path: &str,
        mut text: String,
    ) -> Result<bool> {
        // If another role already wrote identical content, the commit would not change the file and so not sign it.
        if transaction.commit_builder.has_file_content(path, &text)? {
            text.push('\n');
        }
        let author =
            Author { role: &self.role, key: &self.load_signing_key()?, time: self.replica.context.get_current_time() };
        transaction.add_commit(author, subject, &[(path, &text)])??;
        Ok(true)
    }
}

pub(crate) fn build_name_taken_error(name: &Name, owner_kind: &str) -> anyhow::Error {
    let failure = Code::NameTaken
        .with_message(format!("{name} is already a {owner_kind}, and roles and groups share their names"));
    failure.with_hint("choose another name").into()
}
