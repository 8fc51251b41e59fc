//! Resolves id fragments and names.

use super::Replica;
use crate::error::{Code, Result};
use crate::format::{Header, MessageId, Name};
use crate::state::{OutboxStatus, StoredMessage};
use crate::trust::NameSkeleton;

impl Replica<'_> {
    /// Returns another role or group whose name is visually confusable with `name`.
    pub(crate) fn find_confusable_name(&self, name: &Name) -> Result<Option<Name>> {
        let skeleton = NameSkeleton::from_name(name.as_str());
        Ok(self
            .index
            .list_addressable_names()?
            .into_iter()
            .find(|other| other != name && NameSkeleton::from_name(other.as_str()).is_confusable_with(&skeleton)))
    }

    /// Returns the message that `fragment` matches. Signed messages take precedence, so that a forged message cannot
    /// make a short id ambiguous.
    pub(crate) fn find_message(&self, fragment: &MessageId) -> Result<StoredMessage> {
        if let Some(record) =
            self.index.find_message_record(fragment)?.filter(|record| record.author.is_some() || is_full_id(fragment))
        {
            return self.index.load_message(record.seq);
        }
        let mut matches = self.index.list_fragment_matches(fragment)?;
        if matches.iter().any(|record| record.author.is_some()) {
            matches.retain(|record| record.author.is_some());
        }
        match matches.as_slice() {
            [record] => self.index.load_message(record.seq),
            [] if self.find_queued_header(fragment)?.is_some() => {
                let failure =
                    Code::UnknownId.with_message(format!("{fragment} is queued here, and not in the log yet"));
                Err(failure.with_hint("run `git confer sync`").into())
            }
            [] => Err(build_unknown_id_error(fragment)),
            records => {
                let ids: Vec<_> = records.iter().map(|record| record.id.as_str()).collect();
                let failure =
                    Code::AmbiguousId.with_message(format!("{fragment} is ambiguous: it matches {}", ids.join(", ")));
                Err(failure.with_hint("give more of the id").into())
            }
        }
    }

    /// Returns the header of the queued message that `fragment` matches, if exactly one does.
    pub(crate) fn find_queued_header(&self, fragment: &MessageId) -> Result<Option<Header>> {
        let mut entries = self.store.list_pending_entries()?;
        entries.retain(|(entry, status)| matches!(status, OutboxStatus::Queued) && entry.id.matches_fragment(fragment));
        let [(entry, _)] = entries.as_slice() else { return Ok(None) };
        Ok(Some(entry.parse_message()?.header))
    }

    /// Like [`Replica::find_message`], but falls back to queued messages, which a sender may also refer to.
    pub(crate) fn find_header(&self, fragment: &MessageId) -> Result<Header> {
        match self.find_message(fragment) {
            Ok(stored) => Ok(stored.message.header),
            Err(error) if self.index.list_fragment_matches(fragment)?.is_empty() => {
                self.find_queued_header(fragment)?.ok_or(error)
            }
            Err(error) => Err(error),
        }
    }
}

pub(crate) fn build_unknown_id_error(id: &MessageId) -> anyhow::Error {
    let failure = Code::UnknownId.with_message(format!("no message has an id that starts or ends with {id}"));
    failure.with_hint("`git confer read --last 20` lists recent ids").into()
}

fn is_full_id(id: &MessageId) -> bool {
    id.as_str().len() >= ulid::ULID_LEN
}
