//! The events of `watch`, `wait` and `poll`, and the output of `watch-status`.

use super::{ToText, format_count};
use crate::format::{Untrusted, get_client_version};
use crate::render::json::HubReconnected;
use crate::render::names::OutputName;
use crate::watch::{Event, ListenerState, WatchStatus};

/// The result is always one line.
pub(crate) fn format_event_line(event: &Event) -> String {
    match event {
        Event::Mail(view) => view.to_text(),
        Event::Takeover(view, former_holder) => format!("TAKEOVER from {former_holder}: {}", view.to_text()),
        Event::Ready(task) => format!("READY {}", task.view.to_text()),
        Event::Backlog(unread_count) => {
            format!("BACKLOG {} still unread: run `git confer inbox`", format_count(*unread_count, "earlier message"))
        }
        Event::Refused(refusal) => refusal.format_heading(),
        Event::Alarm(alarm) => format!("ALARM {}", alarm.to_text()),
        Event::UpdateAvailable(range) => {
            format!("UPDATE-AVAILABLE the fleet requires git-confer {range}, and this is {}", get_client_version())
        }
    }
}

impl ToText for WatchStatus {
    fn to_text(&self) -> String {
        let process = self.pid.map(|pid| format!(" (process {pid})")).unwrap_or_default();
        let state = match self.state {
            ListenerState::Watching => format!("watching{process}, by {}", self.channel.get_name()),
            ListenerState::Waiting => format!("waiting{process}, by {}", self.channel.get_name()),
            ListenerState::Stalled => format!("stalled{process}: `git confer watch --replace` takes over"),
            ListenerState::NotListening => "not listening: run `git confer watch` or `git confer wait`".into(),
        };
        let stale = self.stale.as_ref().map(|stale| format!("\n{}", stale.to_text())).unwrap_or_default();
        format!(
            "{} on {}: {state}; {} unread{stale}",
            self.role,
            Untrusted::from(self.hub_address.as_str()),
            self.unread_count
        )
    }
}

impl ToText for HubReconnected {
    fn to_text(&self) -> String {
        format!("{} is reachable again, and no message was lost", self.hub)
    }
}
