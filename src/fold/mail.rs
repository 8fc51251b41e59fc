//! Records messages, verifies their senders and delivers them to mailboxes.

use super::wake::Route;
use super::{AlarmKind, BranchKind, Change, Fold, Ledger, MessageRecord, NewMessage, Seq, Violation};
use crate::error::Result;
use crate::format::{Header, Message, MessageId, Name, Oid, ParseError, Untrusted};
use crate::trust::{Attribution, Signed};

type MessageFile<'a> = Option<&'a Result<Box<Message>, ParseError>>;

/// A list of recipients, with groups expanded as of one commit.
#[derive(Default)]
pub(super) struct ResolvedRecipients {
    pub roles: Vec<Name>,
    pub includes_everyone: bool,
}

impl<L: Ledger> Fold<'_, L> {
    pub(super) fn apply_message_change(&mut self, change: &Change, file: MessageFile) -> Result<()> {
        if let Some(original) = self.ledger.find_signed_message_by_path(&change.path)? {
            return self.report_tampering(change, &original);
        }
        match (file, change.blob) {
            (Some(Err(error)), _) if !self.commit.is_merge() => self.report_skipped_file(change, error),
            (Some(Ok(message)), Some(blob)) if !self.commit.is_merge() => self.record_message(change, blob, message),
            (Some(Ok(message)), _) if self.ledger.find_message(&message.header.id)?.is_none() => {
                self.report_skipped_file(change, "only a merge commit adds it")
            }
            _ => Ok(()),
        }
    }

    fn report_tampering(&mut self, change: &Change, original: &MessageRecord) -> Result<()> {
        let (kind, action) = match change.blob {
            Some(blob) if blob == original.blob => return Ok(()),
            Some(_) => (AlarmKind::EditedMessage, "edited"),
            None => (AlarmKind::DeletedMessage, "deleted"),
        };
        let (id, path) = (original.id.as_short_str(), change.path.to_truncated_line(200));
        let detail = format!("message {id} ({path}) was {action}; the signed original stands");
        self.report_finding(kind, change, original.author.as_ref(), detail)
    }

    fn record_message(&mut self, change: &Change, blob: Oid, message: &Message) -> Result<()> {
        let header = &message.header;
        let (signed, attribution) = self.verify_sender(change, header)?;
        if let Some(existing) = self.ledger.find_message(&header.id)? {
            if existing.author.is_none() && signed.is_some() {
                self.ledger.remove_message(existing.seq)?;
            } else if existing.blob == blob && self.commit.branch_kind != BranchKind::Main {
                return Ok(());
            } else {
                let (path, id, existing_path) = (
                    change.path.to_truncated_line(200),
                    header.id.as_short_str(),
                    existing.path.to_truncated_line(200),
                );
                let detail = format!("{path} reuses the id of message {id} ({existing_path}), which stands");
                return self.report_finding(AlarmKind::DuplicateId, change, existing.author.as_ref(), detail);
            }
        }
        let time = header.parse_timestamp().unwrap_or(self.commit.time);
        let seq = self.ledger.add_message(&NewMessage { message, path: &change.path, blob, time, attribution })?;
        for reference in header.list_linked_ids().chain(&header.after) {
            if reference.as_str().len() < MessageId::MIN_REFERENCE_LENGTH
                && self.ledger.find_message(reference)?.is_none()
            {
                self.violations.push(Violation::ShortReference(reference.clone()));
            }
        }
        for reference in header.list_linked_ids() {
            let target = self.ledger.resolve_reference(reference)?;
            self.ledger.add_link(seq, target.as_ref().map_or(reference, |target| &target.id))?;
        }
        let addressees = self.deliver_to_recipients(seq, header, &header.to, Route::To)?;
        self.deliver_to_recipients(seq, header, &header.cc, Route::Cc)?;
        match signed {
            Some(signed) => self.apply_to_board(change, seq, &signed, addressees),
            None if header.kind.is_transition() || header.supersedes.is_some() => {
                self.ledger.mark_ignored(seq, "its sender did not sign it")
            }
            None => Ok(()),
        }
    }

    fn verify_sender<'m>(
        &mut self,
        change: &Change,
        header: &'m Header,
    ) -> Result<(Option<Signed<&'m Header>>, Attribution)> {
        let sender = header.from.as_name();
        let key = sender.as_ref().map(|role| self.ledger.find_role_key(role)).transpose()?.flatten();
        let (Some(role), Some(key)) = (sender, key) else {
            self.violations.push(Violation::UnknownSender(header.from.clone()));
            return Ok((None, Attribution::NoKey));
        };
        if let Some(signed) = Signed::verify(header, &role, key, self.signer) {
            return Ok((Some(signed), Attribution::Signed));
        }
        let detail = format!("message {} speaks for {role}, who did not sign it", header.id.as_short_str());
        self.report_finding(AlarmKind::ForgedMessage, change, Some(&role), detail)?;
        Ok((None, Attribution::Forged))
    }

    /// A sender receives its own message only if it is addressed by name, not through a group.
    fn deliver_to_recipients(
        &mut self,
        seq: Seq,
        header: &Header,
        recipients: &[Untrusted],
        route: Route,
    ) -> Result<ResolvedRecipients> {
        let mut audience = ResolvedRecipients::default();
        for recipient in recipients {
            if recipient.is_everyone() {
                audience.includes_everyone = true;
                self.ledger.deliver_message(seq, None, route)?;
                continue;
            }
            let name = recipient.as_name();
            if !name.as_ref().map_or(Ok(false), |name| self.ledger.is_addressable(name))? {
                self.violations.push(Violation::UnknownRecipient(recipient.clone()));
            }
            let Some(name) = name else { continue };
            let Some(group) = self.ledger.find_group(&name)? else {
                self.ledger.deliver_message(seq, Some(&name), route)?;
                audience.roles.push(name);
                continue;
            };
            for member in group.members {
                if member.as_str() != header.from.raw() {
                    self.ledger.deliver_message(seq, Some(&member), route)?;
                }
                audience.roles.push(member);
            }
        }
        audience.roles.sort();
        audience.roles.dedup();
        Ok(audience)
    }
}
