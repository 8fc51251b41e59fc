//! Classifies messages by urgency, and selects those that wake an agent.

use serde::Serialize;

use super::board::Request;
use crate::format::{Header, Kind, Name, Priority};

/// Why a message is in a role's mailbox. Ordered from most to least direct.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    /// It ended the role's claim, or abandoned a dependency of one of the role's requests.
    Affected,
    To,
    Cc,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Urgency {
    /// Claims, acknowledgements, and transitions of other roles' requests.
    Transactional,
    #[default]
    Notice,
    /// A request for this role, an error or a block on one of its own, or high priority.
    Alert,
}

/// A message in relation to one reader.
pub(crate) struct ReceivedMessage<'a> {
    pub header: &'a Header,
    pub reader: &'a Name,
    /// `None` if it is not in the reader's mailbox.
    pub route: Option<Route>,
    /// The request whose state it changed, if any.
    pub changed_request: Option<&'a Request>,
}

impl ReceivedMessage<'_> {
    pub(crate) fn get_urgency(&self) -> Urgency {
        let is_requester = self.changed_request.is_some_and(|request| request.requester == *self.reader);
        let is_participant =
            is_requester || self.changed_request.is_some_and(|request| request.claimants.contains(self.reader));
        let is_named = self.header.to.iter().any(|name| name.raw() == self.reader.as_str());
        match &self.header.kind {
            _ if self.header.priority == Some(Priority::High) || self.route == Some(Route::Affected) => Urgency::Alert,
            Kind::Request if self.route == Some(Route::To) => Urgency::Alert,
            Kind::Error | Kind::Blocked if is_requester => Urgency::Alert,
            kind if kind.get_spec().is_report && is_participant => Urgency::Notice,
            Kind::Done | Kind::Error | Kind::Blocked
                if is_named
                    || (self.route == Some(Route::To) && !self.header.to.iter().any(|name| name.is_everyone())) =>
            {
                Urgency::Notice
            }
            kind if kind.get_spec().is_silent => Urgency::Transactional,
            _ => Urgency::Notice,
        }
    }
}

/// Selects the messages that wake a listener. The default selects those that need the role's action.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct EventFilter {
    pub topic: Option<Name>,
    pub min_priority: Option<Priority>,
    pub min_urgency: Urgency,
    #[serde(rename = "copies")]
    pub include_cc: bool,
    /// Also selects messages addressed to other roles.
    #[serde(rename = "everyones")]
    pub include_other_roles: bool,
}

impl EventFilter {
    /// Selects every message in the role's mailbox.
    pub(crate) fn for_whole_mailbox() -> Self {
        Self { min_urgency: Urgency::Transactional, include_cc: true, ..Self::default() }
    }

    pub(crate) fn matches_topic_and_priority(&self, topic: &Name, priority: Priority) -> bool {
        self.topic.as_ref().is_none_or(|expected_topic| expected_topic == topic)
            && self.min_priority.is_none_or(|min_priority| priority <= min_priority)
    }

    pub(crate) fn matches_message(&self, received: &ReceivedMessage) -> bool {
        let priority = received.header.priority.unwrap_or_default();
        let is_route_included = match received.route {
            Some(Route::Affected | Route::To) => true,
            Some(Route::Cc) => self.include_cc || self.include_other_roles || priority == Priority::High,
            None => self.include_other_roles,
        };
        is_route_included
            && self.matches_topic_and_priority(&received.header.topic(), priority)
            && received.get_urgency() >= self.min_urgency
    }
}
