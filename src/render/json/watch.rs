//! The events of `watch`, `wait` and `poll`, and the output of `watch-status`.

use jiff::Timestamp;
use semver::{Version, VersionReq};
use serde::Serialize;

use super::board::RequestJson;
use super::health::{AlarmJson, StaleJson};
use super::message::MessageJson;
use super::outbox::RefusalJson;
use super::{ToJson, build_event, define_event};
use crate::format::{Name, Untrusted, get_client_version};
use crate::query::{MessageView, RefusedMessage};
use crate::render::names::OutputName;
use crate::state::Alarm;
use crate::watch::{Event, ListenerState, WatchStatus};

/// Every variant has a `hub` key, either its own or that of its message.
#[derive(Serialize)]
#[serde(untagged)]
enum WatchEventJson<'a> {
    Message(MessageJson<'a>),
    Takeover {
        #[serde(flatten)]
        message: MessageJson<'a>,
        holder: &'a Untrusted,
        former_holder: &'a Name,
    },
    Ready(RequestJson<'a>),
    Backlog {
        count: usize,
        addressed: bool,
        hub: &'a str,
    },
    Refused {
        #[serde(flatten)]
        refusal: RefusalJson<'a>,
        hub: &'a str,
    },
    Alarm {
        #[serde(flatten)]
        alarm: AlarmJson<'a>,
        hub: &'a str,
    },
    UpdateAvailable {
        hub_version: &'a VersionReq,
        your_version: Version,
        hub: &'a str,
    },
}

/// `hub` is the address of the hub that produced `event`.
pub(crate) fn build_watch_event<'a>(hub: &'a str, event: &'a Event) -> impl Serialize {
    let (name, fields) = match event {
        Event::Mail(view) => (MessageView::EVENT, WatchEventJson::Message(MessageJson::new(view))),
        Event::Takeover(view, former_holder) => {
            let (message, holder) = (MessageJson::new(view), &view.message.header.from);
            ("takeover", WatchEventJson::Takeover { message, holder, former_holder })
        }
        Event::Ready(task) => ("ready", WatchEventJson::Ready(RequestJson::new(task))),
        Event::Backlog(count) => ("backlog", WatchEventJson::Backlog { count: *count, addressed: true, hub }),
        Event::Refused(refusal) => {
            (RefusedMessage::EVENT, WatchEventJson::Refused { refusal: RefusalJson::new(refusal), hub })
        }
        Event::Alarm(alarm) => (Alarm::EVENT, WatchEventJson::Alarm { alarm: AlarmJson::new(alarm), hub }),
        Event::UpdateAvailable(hub_version) => (
            "update-available",
            WatchEventJson::UpdateAvailable { hub_version, your_version: get_client_version(), hub },
        ),
    };
    build_event(name, fields)
}

#[derive(Serialize)]
pub(crate) struct HubReconnected {
    pub hub: String,
}

define_event!(HubReconnected, "reconnected");

#[derive(Serialize)]
struct WatchStatusJson<'a> {
    role: &'a Name,
    hub: &'a str,
    state: &'static str,
    pid: Option<i32>,
    via: &'static str,
    last_beat: Option<Timestamp>,
    unread: usize,
    stale: Option<StaleJson<'a>>,
    ok: bool,
    watching: bool,
}

impl ToJson for WatchStatus {
    const EVENT: &'static str = "watch-status";

    fn to_fields(&self) -> impl Serialize {
        WatchStatusJson {
            role: &self.role,
            hub: &self.hub_address,
            state: self.state.get_name(),
            pid: self.pid,
            via: self.channel.get_name(),
            last_beat: self.last_heartbeat,
            unread: self.unread_count,
            stale: self.stale.as_ref().map(StaleJson::new),
            ok: self.is_healthy(),
            watching: self.state == ListenerState::Watching,
        }
    }
}
