//! Reasons to reject a commit before publication, each with a hint.

use super::board::IgnoreReason;
use super::{AlarmKind, Finding};
use crate::error::{Code, Failure};
use crate::format::{MessageId, Name, Untrusted};
use crate::trust::find_similar_names;

#[derive(Debug, Clone)]
pub enum Violation {
    Unsigned,
    UnknownKey,
    Merge,
    Finding(Finding),
    UnknownSender(Untrusted),
    UnknownRecipient(Untrusted),
    ShortReference(MessageId),
    Ignored(MessageId, IgnoreReason),
}

const SIGNING_HINT: &str = "run `git confer join --role <role>` in the clone, then `git rebase --force-rebase @{upstream}` to sign your commits";
const SENDER_HINT: &str = "set `from:` to the role that this clone has joined as, then `git commit -a --amend`";

impl Violation {
    /// `known_names` lists the valid recipients, for suggestions.
    pub(crate) fn to_failure(&self, known_names: &[Name]) -> Failure {
        let reject = |reason: &str, hint| Code::NotPermitted.with_message(reason).with_hint(hint);
        match self {
            Self::Unsigned => reject("it is unsigned: it has no valid ed25519 SSH signature", SIGNING_HINT),
            Self::UnknownKey => reject("it is signed by a key that belongs to no role on this hub", SIGNING_HINT),
            Self::Merge => reject("it is a merge, and the log is linear", "run `git rebase @{upstream}`"),
            Self::UnknownSender(from) => reject(
                &format!("its sender is {}, which is not a role on this hub", from.to_truncated_line(64)),
                SENDER_HINT,
            ),
            Self::UnknownRecipient(name) => build_unknown_recipient_error(name, known_names),
            Self::ShortReference(id) => reject(
                &format!("it names a message as {id}, which is too short to link to anything"),
                "write the whole id, which `git confer show <id> --json` gives",
            ),
            Self::Ignored(request, reason) => reason.to_failure(request),
            Self::Finding(finding) => reject(&finding.detail, get_alarm_hint(finding.kind)),
        }
    }
}

fn get_alarm_hint(kind: AlarmKind) -> &'static str {
    match kind {
        AlarmKind::ForgedMessage => SENDER_HINT,
        AlarmKind::EditedMessage | AlarmKind::DeletedMessage => {
            "the log is append-only: send a new message instead, or if the old one is not pushed yet, squash the commits"
        }
        AlarmKind::DuplicateId => "give it a new id; `git confer note --draft` writes a file with one",
        AlarmKind::MalformedFile => "correct the file; `git confer note --draft` writes a valid message",
        AlarmKind::KeyMismatch => "drop that change: a role's key is permanent, and a new key requires a new role",
        _ => "drop that change: a card is edited by its role, and a group by its creator",
    }
}

pub(crate) fn build_unknown_recipient_error(recipient: &Untrusted, known_names: &[Name]) -> Failure {
    let names = known_names.iter().map(Name::as_str).chain([Name::EVERYONE]);
    let similar_names = find_similar_names(recipient.raw(), names);
    let suggestion = match similar_names.as_slice() {
        [] => String::new(),
        similar_names => format!("; did you mean {}?", similar_names.join(" or ")),
    };
    Code::UnknownRecipient
        .with_message(format!("no role or group is named {}{suggestion}", recipient.to_truncated_line(64)))
        .with_hint("`git confer who` lists the roles; a role can be written to once it has joined")
}
