//! The arguments and handler of each tool. A result is the command line's text output, with a size limit.

use std::cell::RefCell;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, Selector};
use crate::error::{Code, Result};
use crate::fold::wake::EventFilter;
use crate::format::{Kind, MessageId};
use crate::query::{self, PendingReadMarks, RequestFilter};
use crate::render::{self, OutputConsumer, Page, ToText};
use crate::replica::{Replica, select_replica};
use crate::send::{Action, ActionFields, Draft, SendOptions, select_destination};
use crate::watch::{self, ConnectivityChange};

const ROW_LIMIT: usize = 25;
/// Below Codex's tool timeout of 60 seconds.
const DEFAULT_WAIT_SECS: u64 = 45;
const MAX_WAIT_SECS: u64 = 600;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Send {
    /// Roles, groups or "all". A reply needs none
    #[serde(default)]
    to: Vec<String>,
    text: String,
    /// An ack wakes nobody
    #[serde(default, rename = "type")]
    kind: SendKind,
    reply_to: Option<String>,
    summary: Option<String>,
    topic: Option<String>,
    #[serde(default)]
    urgent: bool,
    /// Requests that must be done first
    #[serde(default)]
    after: Vec<String>,
    /// Only if you are on several
    hub: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum SendKind {
    #[default]
    Note,
    Request,
    Ack,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Thread {
    id: String,
    /// The byte of its body to start at
    offset: Option<usize>,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Wait {
    /// 45 by default
    timeout_secs: Option<u64>,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Board {
    /// Only those that can be claimed now
    #[serde(default)]
    ready: bool,
    /// Only those that you made, are asked for or have held
    #[serde(default)]
    mine: bool,
    hub: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Claim {
    id: Option<String>,
    hub: Option<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Finish {
    id: String,
    #[serde(default)]
    outcome: Outcome,
    /// The result, or the reason
    #[serde(default)]
    text: String,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
enum Outcome {
    #[default]
    Done,
    Error,
    Blocked,
    Release,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Who {
    /// Words to find a role by
    query: Option<String>,
    hub: Option<String>,
}

pub(crate) struct ToolCall {
    pub context: Context,
    pub selector: Selector,
    /// Read marks for the messages in the result. The transport commits them once it has written the result.
    pub read_marks: RefCell<Vec<PendingReadMarks>>,
}

fn parse_argument<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<T> {
    Ok(text
        .parse()
        .map_err(|error: T::Err| Code::BadInput.with_message(error.to_string()).with_hint("correct the argument"))?)
}

impl ToolCall {
    fn open_replica(&self, hub: Option<&str>, id: Option<&MessageId>) -> Result<Replica<'_>> {
        let replica = select_replica(&self.context, &self.context.narrow_selector(&self.selector, hub)?, id)?;
        replica
            .get_staleness()
            .iter()
            .for_each(|stale| self.context.emit_notice(stale.get_notice_level(), stale.to_text()));
        Ok(replica)
    }

    fn send_draft(&self, hub: Option<&str>, draft: &Draft) -> Result<String> {
        let sent = select_destination(&self.context, &self.context.narrow_selector(&self.selector, hub)?, draft)?
            .seat()?
            .send(draft, &SendOptions::default())?;
        Ok([Some(sent.to_text()), sent.describe_outcome()].into_iter().flatten().collect::<Vec<_>>().join("\n"))
    }

    pub(crate) fn send_message(&self, args: Send) -> Result<String> {
        let kind = match args.kind {
            SendKind::Note => Kind::Note,
            SendKind::Request => Kind::Request,
            SendKind::Ack => Kind::Ack,
        };
        let after = args.after.iter().map(|id| parse_argument(id)).collect::<Result<_>>()?;
        let draft = Draft {
            action: Action::from_fields(kind, ActionFields { after, ..ActionFields::default() })?,
            to: args.to,
            body: args.text,
            summary: args.summary,
            topic: args.topic.as_deref().map(parse_argument).transpose()?,
            priority: args.urgent.then_some(crate::format::Priority::High),
            reply_to: args.reply_to.as_deref().map(parse_argument).transpose()?,
            ..Draft::default()
        };
        self.send_draft(args.hub.as_deref(), &draft)
    }

    pub(crate) fn finish_request(&self, args: Finish) -> Result<String> {
        let kind = match args.outcome {
            Outcome::Done => Kind::Done,
            Outcome::Error => Kind::Error,
            Outcome::Blocked => Kind::Blocked,
            Outcome::Release => Kind::Release,
        };
        let action =
            Action::from_fields(kind, ActionFields { of: Some(parse_argument(&args.id)?), ..ActionFields::default() })?;
        self.send_draft(None, &Draft { body: args.text, ..action.into() })
    }

    /// The result includes the claimed request, which saves a `thread` call.
    pub(crate) fn claim_request(&self, args: Claim) -> Result<String> {
        let action = match args.id.as_deref().map(parse_argument).transpose()? {
            Some(request) => Action::Claim { request, lease_secs: None },
            None => Action::ClaimNext { lease_secs: None },
        };
        let replica = self.open_replica(args.hub.as_deref(), action.get_request())?;
        let sent = replica.seat()?.send(&action.into(), &SendOptions::default())?;
        let (texts, _) = Page::new(OutputConsumer::Mcp, true).format_thread(
            &replica,
            &[query::load_message(&replica, sent.header.get_subject_id())?],
            true,
        )?;
        Ok([sent.to_text()].into_iter().chain(sent.describe_outcome()).chain(texts).collect::<Vec<_>>().join("\n"))
    }

    pub(crate) fn read_inbox(&self) -> Result<String> {
        let (mut lines, mut page) = (Vec::<String>::new(), Page::new(OutputConsumer::Mcp, true));
        for replica in self.context.open_all(&self.selector)? {
            replica
                .get_staleness()
                .iter()
                .for_each(|stale| self.context.emit_notice(stale.get_notice_level(), stale.to_text()));
            let seat = replica.select_for_advice().seat()?;
            let mut inbox = query::load_inbox_headers(&seat, Some(render::MAX_LISTED_COUNT))?;
            page.write_inbox(&replica, seat.get_role(), &mut inbox, |text| {
                lines.push(text.into());
                Ok(())
            })?;
            render::list_inbox_diagnostics(&replica, seat.get_role(), &inbox)
                .into_iter()
                .for_each(|(level, notice)| self.context.emit_notice(level, notice));
            self.read_marks.borrow_mut().push(PendingReadMarks::for_inbox(&seat, &inbox)?);
        }
        Ok(lines.join("\n"))
    }

    pub(crate) fn read_thread(&self, args: Thread) -> Result<String> {
        let id = parse_argument(&args.id)?;
        let replica = self.open_replica(None, Some(&id))?;
        if let Some(item) = replica.find_outbox_item(&id).ok().filter(|_| query::load_message(&replica, &id).is_err()) {
            return Ok(render::format_outbox_page(&item, args.offset.unwrap_or(0)));
        }
        let (lines, complete_views) = if let Some(offset) = args.offset {
            let view = query::load_message(&replica, &id)?;
            if offset > 0 && offset >= view.message.body.raw().len() {
                return Err(Code::BadInput
                    .with_message(format!(
                        "offset {offset} is out of range: the body of message {id} has {} bytes",
                        view.body_bytes
                    ))
                    .with_hint("start at 0")
                    .into());
            }
            let (text, is_last) = render::format_excerpt(&view, offset);
            (
                vec![text],
                (is_last && OutputConsumer::is_page_start(&view, offset)).then_some(view).into_iter().collect(),
            )
        } else {
            Page::new(OutputConsumer::Mcp, true).format_thread(
                &replica,
                &query::load_thread_headers(&replica, &id)?,
                true,
            )?
        };
        self.read_marks.borrow_mut().extend(
            replica.find_seat()?.map(|seat| PendingReadMarks::for_messages(&seat, &complete_views)).transpose()?,
        );
        Ok(lines.join("\n"))
    }

    pub(crate) fn wait_for_mail(&self, args: Wait) -> Result<String> {
        let timeout = Duration::from_secs(args.timeout_secs.unwrap_or(DEFAULT_WAIT_SECS).min(MAX_WAIT_SECS));
        let mut subscription = self.context.subscribe(&self.selector, Some(timeout))?;
        let events_by_hub = subscription.wait_for_actionable_events(&EventFilter::default(), |change| {
            if let ConnectivityChange::Lost(stale) = change {
                self.context.emit_notice(stale.get_notice_level(), stale.to_text());
            }
            Ok(())
        })?;
        let events = subscription
            .iter_replicas()
            .zip(&events_by_hub)
            .flat_map(|(replica, events)| events.iter().map(move |event| watch::load_event_body(replica, event)));
        let lines =
            events.take(ROW_LIMIT).map(|event| Ok(render::format_event_line(&event?))).collect::<Result<Vec<_>>>()?;
        Ok(match events_by_hub.iter().flatten().count() {
            0 => "timed out with no unread mail: call wait again to wait longer".into(),
            event_count => format!("{}\n{event_count} in total: call inbox to read them", lines.join("\n")),
        })
    }

    pub(crate) fn list_requests(&self, args: Board) -> Result<String> {
        let filter = RequestFilter { ready: args.ready, mine: args.mine, ..RequestFilter::default() };
        let listing = self.open_replica(args.hub.as_deref(), None)?.list_requests(&filter, Some(ROW_LIMIT))?;
        Ok(if listing.tasks.is_empty() { "no such requests".into() } else { render::format_board(&listing) })
    }

    pub(crate) fn list_members(&self, args: Who) -> Result<String> {
        let replica = self.open_replica(args.hub.as_deref(), None)?;
        let mut members =
            args.query.map_or_else(|| replica.list_members(), |query| query::find_members(&replica, &query))?;
        let omitted_count = members.split_off(members.len().min(2 * ROW_LIMIT)).len();
        let footer = (omitted_count > 0).then(|| format!("and {omitted_count} more: give a query"));
        let own_role_line = replica.find_seat()?.map(|seat| format!("You are {}.", seat.get_role()));
        Ok([own_role_line, Some(render::format_roster(&members)), footer]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n"))
    }
}
