//! Queries: the inbox, the board, the roster, threads and search.

mod audit;
mod board;
mod browse;
mod code;
mod fleet;
mod inbox;
mod message;
mod presence;
mod read_marks;
mod readiness;
mod receipts;
mod roster;
mod search;
mod snapshot;

pub(crate) use audit::Audit;
pub(crate) use audit::audit_log;
pub use board::{BoardCategory, RequestFilter, RequestListing, RequestReadiness, Task};
pub(crate) use board::{list_columns, list_requests, list_unfinished_work};
pub(crate) use browse::{MessageDetails, Topic};
pub(crate) use browse::{
    find_tasks, list_messages, list_newest_messages, list_topics, load_message, load_message_details, load_thread,
    load_thread_headers,
};
pub(crate) use code::{Citation, Discussion, Drift};
pub(crate) use code::{build_reference_error, list_citations, list_discussions, resolve_in_project, select_lines};
pub(crate) use fleet::{Fleet, VersionRequirement};
pub(crate) use fleet::{find_version_requirement, find_version_requirement_in, get_fleet};
pub use inbox::{Inbox, RefusedMessage};
pub(crate) use inbox::{acknowledge_mail, count_unread, list_refusals, list_unread, load_inbox, load_inbox_headers};
pub use message::MessageView;
pub(crate) use message::load_body;
pub(crate) use presence::describe_recipient_absence;
pub(crate) use read_marks::CursorUpdate;
pub use read_marks::PendingReadMarks;
pub(crate) use readiness::{
    format_ready_condition, get_inbox_cursor_file, has_become_ready, list_ready_requests, needs_ready_event,
};
pub(crate) use receipts::Receipts;
pub(crate) use receipts::get_receipts;
pub use roster::Member;
pub(crate) use roster::{find_members, get_group, list_groups, list_members};
pub use search::{SearchHit, SearchQuery, SearchResults};
pub(crate) use search::{count_activity, index_next_search_batch, search_messages};
pub(crate) use snapshot::Snapshot;
