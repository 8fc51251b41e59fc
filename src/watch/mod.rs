//! Waiting for events: subscriptions, sync workers, listener cursors and agent sessions.

mod agent_hook;
mod claim;
mod events;
mod session;
mod subscription;
mod watcher;
mod worker;

pub(crate) use agent_hook::{PendingNotification, SeatSummary};
pub(crate) use agent_hook::{
    acquire_notification, build_seat_summary, is_seat_missing, is_session_up_to_date, list_hook_replicas,
    refresh_replicas, try_acquire_idle_waiter_lock, try_begin_refresh,
};
pub(crate) use claim::claim_when_ready;
pub use events::Event;
pub(crate) use events::Listener;
pub(crate) use events::{build_backlog_event, collect_events, load_event_body, truncate_batch};
pub(crate) use session::keep_session_alive;
pub use subscription::{ConnectivityChange, Subscription};
pub(crate) use subscription::{subscribe, subscribe_read_only};
pub(crate) use watcher::{ListenerState, WatchStatus};
pub(crate) use watcher::{acquire_watcher_lock, get_listener_state, get_watch_status};
pub(crate) use worker::NotificationChannel;
