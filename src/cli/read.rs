//! `read`, `show`, `thread` and `topics`.

use clap::Args;

use super::CommandCall;
use crate::context::NoticeLevel;
use crate::error::Result;
use crate::format::{MessageId, Name};
use crate::query::{self, MessageView, PendingReadMarks, Task, Topic};
use crate::render::json::{ToJson, build_request_message_event};
use crate::render::{OutputConsumer, Page, format_full_message, format_table};
use crate::replica::Replica;

#[derive(Args)]
pub(crate) struct Read {
    /// Only the last N
    #[arg(long, value_name = "N")]
    last: Option<u32>,
    /// Only this topic
    #[arg(long)]
    topic: Option<Name>,
    /// With their bodies
    #[arg(long)]
    full: bool,
}

#[derive(Args)]
pub(crate) struct Show {
    /// The message: its id, or any unique start or end of it
    id: MessageId,
}

#[derive(Args)]
pub(crate) struct Thread {
    /// Any message of the thread
    id: MessageId,
    /// With their bodies
    #[arg(long)]
    full: bool,
    /// Show everything. Without this, text has the newest messages that fit in about 16 KB
    #[arg(long)]
    all: bool,
}

#[derive(Args)]
pub(crate) struct Topics {
    /// Only topics with unfinished requests
    #[arg(long, conflicts_with = "closed")]
    open: bool,
    /// Only topics without any
    #[arg(long)]
    closed: bool,
    /// Only open topics that have been quiet for this many days
    #[arg(long, value_name = "DAYS", num_args = 0..=1, default_missing_value = "14")]
    stale: Option<u32>,
}

fn emit_message(call: &CommandCall, view: &MessageView, include_body: bool) -> Result<()> {
    if include_body && !call.ui.is_json {
        call.ui.print_line(&format_full_message(view, &[]))
    } else {
        call.ui.emit(view)
    }
}

/// Prints `views` as JSON. A request also gets the keys of a `request` event.
pub(super) fn emit_messages_as_json(call: &CommandCall, replica: &Replica, views: &[MessageView]) -> Result<()> {
    views.iter().zip(query::find_tasks(replica, views)?).try_for_each(|(view, task)| {
        let view = query::load_body(replica, view)?;
        match task {
            Some(task) => call.ui.print_json_line(&build_request_message_event(&Task { view, ..task })),
            None => call.ui.emit(&view),
        }
    })
}

impl Read {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replica = call.open_replica_for_report(None)?;
        let views = replica.list_messages(self.topic.as_ref(), self.last)?;
        if views.is_empty() {
            let topic = self.topic.map(|topic| format!(" in #{topic}")).unwrap_or_default();
            call.emit_notice(NoticeLevel::Info, format!("no messages{topic} on {}", replica.get_address()));
        }
        views.iter().try_for_each(|view| emit_message(call, view, self.full))
    }
}

impl Show {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replica = call.open_replica_for_report(Some(&self.id))?;
        let details = query::load_message_details(&replica, &self.id)?;
        if call.ui.is_json {
            call.ui.print_json_line(&details.to_event())?;
        } else {
            call.ui.print_line(&format_full_message(&details.view, &details.citations))?;
            details.history.iter().try_for_each(|event| call.ui.emit(event))?;
            details.task.iter().try_for_each(|task| call.ui.emit(task))?;
        }
        if let Some(seat) = replica.find_seat()?
            && call.ui.flush()?
        {
            PendingReadMarks::for_messages(&seat, &[details.view])?.commit(&seat)?;
        }
        Ok(())
    }
}

impl Thread {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replica = call.open_replica_for_report(Some(&self.id))?;
        let views = query::load_thread_headers(&replica, &self.id)?;
        if call.ui.is_json {
            return emit_messages_as_json(call, &replica, &views);
        }
        let (texts, _) = Page::new(OutputConsumer::Shell, !self.all).format_thread(&replica, &views, self.full)?;
        texts.iter().try_for_each(|text| call.ui.print_line(text))
    }
}

impl Topics {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replica = call.open_replica()?;
        call.ui.warn_if_stale(&replica);
        let mut topics = query::list_topics(&replica)?;
        topics.retain(|topic| {
            let is_open = topic.open_request_count > 0;
            (is_open || !self.open) && !(is_open && self.closed) && self.stale.is_none_or(|days| topic.is_stale(days))
        });
        if call.ui.is_json {
            return call.ui.print_json_line(&topics.iter().map(Topic::to_event).collect::<Vec<_>>());
        }
        if topics.is_empty() {
            call.emit_notice(NoticeLevel::Info, format!("no such topics on {}", replica.get_address()));
            return Ok(());
        }
        call.ui.print_line(&format_table(&topics.iter().map(Topic::format_row).collect::<Vec<_>>()))
    }
}
