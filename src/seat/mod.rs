//! The library API. It only delegates to the use cases.
//!
//! A [`Context`] opens a [`Replica`], this user's verified copy of one hub, which serves all queries. [`Replica::seat`]
//! returns the [`Seat`] through which a role acts.
//!
//! | To | Call |
//! |---|---|
//! | Create or join a hub | [`Context::init`], [`Context::join`] |
//! | Select and sync hubs | [`Context::open`], [`Context::open_all`] |
//! | Send a message, or claim or finish a request | [`Seat::send`], with an [`Action`] |
//! | Read mail | [`Seat::inbox`], then [`Seat::mark_shown`] |
//! | Wait for mail | [`Context::subscribe`], then [`Subscription::wait_until`] |
//! | Browse | [`Replica::list_messages`], [`Replica::load_thread`], [`Replica::search`], [`Replica::list_requests`], [`Replica::list_members`] |
//!
//! Every call blocks, at most until `Context::deadline`. A program that reuses a context must renew the deadline.

use std::ops::Range;
use std::time::Duration;

pub use crate::admin::{Identity, Joining};
pub use crate::context::{AdviceScope, Context, NoticeLevel, Selector};
use crate::error::Result;
pub use crate::fold::board::{Request, Status};
use crate::format::{Layout, MessageId, Name};
pub use crate::query::{
    BoardCategory, Inbox, Member, MessageView, PendingReadMarks, RefusedMessage, RequestFilter, RequestListing,
    RequestReadiness, SearchHit, SearchQuery, SearchResults, Task,
};
pub use crate::replica::{CardEdit, Replica, Seat, Staleness};
use crate::replica::{SyncPolicy, open_replicas, select_replica};
pub use crate::send::{Action, Delivery, Draft, SendOptions, Sent};
pub use crate::system::Deadline;
pub use crate::trust::{FallbackPolicy, Proximity, Tier, Verdict};
pub use crate::watch::{ConnectivityChange, Event, Subscription};
use crate::{admin, query, send, watch};

impl Context {
    /// Creates a hub and joins it. If the same seat calls it again, it only joins.
    pub fn init(&self, joining: &Joining, layout: Layout) -> Result<Identity> {
        admin::init_hub(self, joining, layout)
    }

    /// Creates or finds the role's key, publishes its card, and binds the worktree. It is idempotent.
    pub fn join(&self, joining: &Joining) -> Result<Identity> {
        admin::join_hub(self, joining)
    }

    /// Opens and syncs the hub that `selector` resolves to. Fails if there are several.
    pub fn open(&self, selector: &Selector) -> Result<Replica<'_>> {
        select_replica(self, selector, None)
    }

    /// Opens and syncs every hub that `selector` resolves to.
    pub fn open_all(&self, selector: &Selector) -> Result<Vec<Replica<'_>>> {
        open_replicas(self, selector, SyncPolicy::Fetch)?.into_iter().collect()
    }

    /// Subscribes, for at most `timeout`, to every hub that `selector` resolves to now or later.
    pub fn subscribe(&self, selector: &Selector, timeout: Option<Duration>) -> Result<Subscription<'_>> {
        watch::subscribe(self, selector, timeout)
    }
}

impl Replica<'_> {
    /// Returns the messages in `topic`, or only the last `last_count`, oldest first.
    pub fn list_messages(&self, topic: Option<&Name>, last_count: Option<u32>) -> Result<Vec<MessageView>> {
        query::list_messages(self, topic, last_count)
    }

    /// Returns every message that is linked to `id`, in log order.
    pub fn load_thread(&self, id: &MessageId) -> Result<Vec<MessageView>> {
        query::load_thread(self, id)
    }

    /// Returns the matches of `query` whose rank is in `window`.
    pub fn search(&self, query: &SearchQuery, window: Range<usize>) -> Result<SearchResults> {
        query::search_messages(self, query, window)
    }

    /// Returns all requests that match `filter` in log order, or the `limit` most urgent.
    pub fn list_requests(&self, filter: &RequestFilter, limit: Option<usize>) -> Result<RequestListing> {
        query::list_requests(self, filter, limit)
    }

    /// Returns the members sorted by role.
    pub fn list_members(&self) -> Result<Vec<Member>> {
        query::list_members(self)
    }
}

impl Seat<'_> {
    /// If the error has an `id`, the message is queued or may have been published.
    pub fn send(&self, draft: &Draft, options: &SendOptions) -> Result<Sent> {
        send::send_draft(self, draft, options)
    }

    /// Returns the oldest `limit` unread messages and this role's unfinished work. Marks nothing as read.
    pub fn inbox(&self, limit: Option<usize>) -> Result<Inbox> {
        query::load_inbox(self, limit)
    }

    /// Marks as read exactly the messages in `inbox`, and none that arrived after it was loaded.
    pub fn mark_shown(&self, inbox: &Inbox) -> Result<()> {
        PendingReadMarks::for_inbox(self, inbox)?.commit(self)
    }
}
