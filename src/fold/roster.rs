//! Applies changes to role cards, key bindings and group membership.

use jiff::Timestamp;

use super::{AlarmKind, Change, Fold, Group, Ledger, Role, Seq};
use crate::error::Result;
use crate::format::{Card, Members, Name, ParseError};
use crate::trust::{PublicKey, Signed};

type CardFile<'a> = Option<&'a Result<(Card, String), ParseError>>;
type GroupFile<'a> = Option<&'a Result<Members, ParseError>>;

fn parse_card_key(card: &Card) -> Option<PublicKey> {
    card.pubkey.as_ref()?.raw().parse().ok()
}

impl<L: Ledger> Fold<'_, L> {
    pub(super) fn apply_card_change(&mut self, change: &Change, name: &Name, file: CardFile) -> Result<()> {
        match (self.ledger.find_role(name)?, file) {
            (Some(role), _) => self.apply_card_edit(change, role, file),
            (None, _) if self.commit.is_merge() => Ok(()),
            (None, None) => Ok(()),
            (None, Some(Err(reason))) => self.report_skipped_file(change, reason),
            (None, Some(Ok(file))) => self.register_role(change, name, file),
        }
    }

    fn register_role(&mut self, change: &Change, name: &Name, file: &(Card, String)) -> Result<()> {
        if self.ledger.find_group(name)?.is_some() {
            return self.report_ignored_edit(change, name, "a group already has that name");
        }
        let signed = parse_card_key(&file.0).and_then(|key| Some((key, Signed::verify(file, name, key, self.signer)?)));
        let Some((key, file)) = signed else {
            self.ledger.add_keyless_role(name)?;
            return self.report_ignored_edit(change, name, "it is not signed by an ed25519 key that it publishes");
        };
        self.outcome.new_bindings.push((name.clone(), key));
        self.put_card(&file, key, (self.ledger.get_last_seq(), self.commit.time))
    }

    fn apply_card_edit(&mut self, change: &Change, role: Role, file: CardFile) -> Result<()> {
        let name = &role.name;
        let file = match file {
            None => return self.report_ignored_edit(change, name, "it deletes the card"),
            Some(Err(reason)) => return self.report_ignored_edit(change, name, &reason.to_string()),
            Some(Ok(file)) => file,
        };
        let offered_key = parse_card_key(&file.0);
        if offered_key != Some(role.key) {
            let new_fingerprint = offered_key.map_or("no usable key".into(), |key| key.compute_fingerprint());
            let old_fingerprint = role.key.compute_fingerprint();
            let detail = format!(
                "the card of {name} was changed from {old_fingerprint} to {new_fingerprint}; the first key stands"
            );
            return self.report_finding(AlarmKind::KeyMismatch, change, Some(name), detail);
        }
        match Signed::verify(file, name, role.key, self.signer) {
            Some(file) if !self.commit.is_merge() => {
                self.put_card(&file, role.key, (role.joined_after, role.joined_at))
            }
            _ if file.1 == role.card_text => Ok(()),
            _ => self.report_ignored_edit(change, name, &format!("{name} did not sign it")),
        }
    }

    fn put_card(
        &self,
        signed: &Signed<&(Card, String)>,
        key: PublicKey,
        (joined_after, joined): (Seq, Timestamp),
    ) -> Result<()> {
        let (card, file) = (**signed).clone();
        self.ledger.put_role(&Role {
            name: signed.get_signer().clone(),
            key,
            card,
            card_text: file,
            joined_after,
            joined_at: joined,
        })
    }

    pub(super) fn apply_group_change(&mut self, change: &Change, name: &Name, file: GroupFile) -> Result<()> {
        if self.commit.is_merge() {
            return Ok(());
        }
        let existing = self.ledger.find_group(name)?;
        let members = match file {
            Some(Err(reason)) => return self.report_skipped_file(change, reason),
            Some(Ok(file)) => file.members.clone(),
            None if existing.is_none() => return Ok(()),
            None => Vec::new(),
        };
        if self.ledger.find_role_key(name)?.is_some() {
            return self.report_ignored_edit(change, name, "a role already has that name");
        }
        let owner = match (existing, self.signer) {
            (Some(group), _) => Some((group.owner, group.owner_key)),
            (None, Some(signer)) => self.ledger.find_role_by_key(signer.key())?.map(|role| (role, signer.key())),
            (None, None) => None,
        };
        let Some((owner, owner_key)) = owner else {
            return self.report_ignored_edit(change, name, "no role signed it");
        };
        match Signed::verify(members, &owner, owner_key, self.signer) {
            Some(members) => {
                self.ledger.put_group(&Group { name: name.clone(), owner, owner_key, members: members.to_vec() })
            }
            None => {
                self.report_ignored_edit(change, name, &format!("only {owner}, who created the group, may edit it"))
            }
        }
    }

    fn report_ignored_edit(&mut self, change: &Change, name: &Name, reason: &str) -> Result<()> {
        let detail = format!("a change to {} does not count: {reason}", change.path);
        self.report_finding(AlarmKind::IgnoredEdit, change, Some(name), detail)
    }
}
