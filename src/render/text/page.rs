//! Text output that an agent reads, kept within a byte budget. Bodies are loaded one at a time.

use super::outbox::format_unpublished_body;
use super::{ToText, format_full_message, format_list, format_work};
use crate::error::Result;
use crate::format::{Message, Name};
use crate::query::{self, Inbox, MessageView, Task};
use crate::replica::{OutboxItem, Replica};

/// Well under the 10,000 tokens at which a client warns about a tool's result.
const TEXT_BUDGET_BYTES: usize = 16_000;
/// More messages than fit in `TEXT_BUDGET_BYTES`, so that short messages after long ones are loaded too.
pub(crate) const MAX_LISTED_COUNT: usize = 500;
/// The size of a long body's excerpt in a list, and of one page of that body.
const EXCERPT_BYTES: usize = 4_000;
const PAGE_BYTES: usize = 12_000;
const MAX_WORK_ROWS: usize = 25;
const MAX_OMITTED_IDS: usize = 50;

/// The consumer of the output, which determines the instructions for fetching omitted text.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OutputConsumer {
    Shell,
    Mcp,
}

pub(crate) struct Page {
    consumer: OutputConsumer,
    /// `None` if the output is not bounded.
    remaining_bytes: Option<usize>,
    is_empty: bool,
}

/// Returns the text of the page of `view` that starts at `offset`, and whether it is the last.
pub(crate) fn format_excerpt(view: &MessageView, offset: usize) -> (String, bool) {
    let (excerpt, next_offset) = view.get_excerpt(offset, PAGE_BYTES);
    (
        format_full_message(&excerpt, &[])
            + &next_offset
                .map(|next_offset| OutputConsumer::Mcp.format_continuation_hint(view, next_offset))
                .unwrap_or_default(),
        next_offset.is_none(),
    )
}

/// Returns one page of an unpublished message, for MCP.
pub(crate) fn format_outbox_page(item: &OutboxItem, offset: usize) -> String {
    let (header, body) = (&item.message.header, item.message.body.raw());
    let (start, end) = (body.floor_char_boundary(offset), body.floor_char_boundary(offset.saturating_add(PAGE_BYTES)));
    let excerpt = Message { header: header.clone(), body: body[start..end].into() };
    let continuation =
        if end < body.len() { format!("\nTruncated: call thread with offset {end}") } else { String::new() };
    format!("{}\n{}{continuation}", item.to_text(), format_unpublished_body(&excerpt))
}

impl OutputConsumer {
    /// Whether `offset` is one that the output suggests, as opposed to one that skips part of the body.
    pub(crate) fn is_page_start(view: &MessageView, offset: usize) -> bool {
        let list_pages =
            |first_offset| std::iter::successors(first_offset, |&start| view.get_excerpt(start, PAGE_BYTES).1);
        list_pages(Some(0)).chain(list_pages(view.get_excerpt(0, EXCERPT_BYTES).1)).any(|start| start == offset)
    }

    /// The size of the longest body that a list shows untruncated.
    fn get_max_body_bytes(self) -> usize {
        if self == Self::Mcp { EXCERPT_BYTES } else { PAGE_BYTES }
    }

    fn format_continuation_hint(self, view: &MessageView, offset: usize) -> String {
        let id = view.message.header.id.as_short_str();
        match self {
            Self::Shell => {
                format!(
                    "\n{id} is truncated, and stays unread: `git confer show {id}` prints all {} bytes",
                    view.body_bytes
                )
            }
            Self::Mcp => format!("\n{id} is truncated, and stays unread: call thread with id {id} and offset {offset}"),
        }
    }
}

impl Page {
    pub(crate) fn new(consumer: OutputConsumer, is_bounded: bool) -> Self {
        Self { consumer, remaining_bytes: is_bounded.then_some(TEXT_BUDGET_BYTES), is_empty: true }
    }

    /// Subtracts the length of `text` from the budget if it fits. The first text always does, to guarantee progress.
    pub(crate) fn try_add(&mut self, text: &str) -> bool {
        let fits =
            std::mem::take(&mut self.is_empty) || self.remaining_bytes.is_none_or(|remaining| text.len() < remaining);
        self.remaining_bytes =
            self.remaining_bytes.map(|remaining| if fits { remaining.saturating_sub(text.len() + 1) } else { 0 });
        fits
    }

    /// Returns the text of `view` and `task`, and whether it has the complete body. Returns `None` if it does not fit.
    pub(crate) fn add_message(
        &mut self,
        replica: &Replica,
        view: &MessageView,
        task: Option<&Task>,
        has_body: bool,
    ) -> Result<Option<(String, bool)>> {
        let view = query::load_body(replica, view)?;
        let (mut text, is_complete) = match self.remaining_bytes {
            _ if !has_body => (view.to_text(), false),
            Some(_) if view.get_excerpt(0, self.consumer.get_max_body_bytes()).0.message != view.message => {
                let (excerpt, next_offset) = view.get_excerpt(0, EXCERPT_BYTES);
                let offset = next_offset.filter(|_| excerpt.message.header == view.message.header).unwrap_or(0);
                (
                    format_full_message(&excerpt, &[])
                        + &replica.qualify_advice(&self.consumer.format_continuation_hint(&view, offset)),
                    false,
                )
            }
            _ => (format_full_message(&view, &[]), true),
        };
        text.extend(task.map(|task| format!("\n{}", Task { view, ..task.clone() }.to_text())));
        Ok(self.try_add(&text).then_some((text, is_complete)))
    }

    /// Passes the parts of `inbox` that fit to `write`, and retains in `inbox` only what was written untruncated.
    pub(crate) fn write_inbox(
        &mut self,
        replica: &Replica,
        role: &Name,
        inbox: &mut Inbox,
        mut write: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        if self.remaining_bytes.is_some() {
            // A long message stays unread, so it must not starve the later ones.
            inbox.letters.sort_by_key(|view| view.body_bytes > self.consumer.get_max_body_bytes());
            inbox.work.tasks.truncate(MAX_WORK_ROWS);
            inbox.work.continuation_command =
                (inbox.work.count_omitted() > 0).then(|| replica.qualify_advice("`git confer requests --mine`"));
        }
        let work_text = (!inbox.work.tasks.is_empty()).then(|| format_work(role, &inbox.work));
        self.remaining_bytes =
            self.remaining_bytes.map(|remaining| remaining.saturating_sub(work_text.as_ref().map_or(0, String::len)));
        for refusal in std::mem::take(&mut inbox.refusals) {
            let Message { header, body } = &refusal.message;
            let length = if self.remaining_bytes.is_some() {
                body.raw().floor_char_boundary(EXCERPT_BYTES)
            } else {
                body.raw().len()
            };
            let excerpt = Message { header: header.clone(), body: body.raw()[..length].into() };
            let advice = match self.consumer {
                OutputConsumer::Shell => replica
                    .qualify_advice(&format!("It is kept: `git confer outbox {}` prints it", header.id.as_short_str())),
                OutputConsumer::Mcp => format!("It is kept: call thread with id {}", header.id.as_short_str()),
            };
            let text = format!("{}\n{}\n{advice}", refusal.format_heading(), format_unpublished_body(&excerpt));
            if self.try_add(&text) {
                write(&text)?;
                inbox.refusals.push(refusal);
            }
        }
        let (tasks, views) = (query::find_tasks(replica, &inbox.letters)?, std::mem::take(&mut inbox.letters));
        inbox.omitted_count += views.len();
        for (view, task) in views.into_iter().zip(tasks) {
            let Some((text, is_complete)) = self.add_message(replica, &view, task.as_ref(), true)? else { break };
            write(&text)?;
            inbox.omitted_count -= 1;
            inbox.shown_count += 1;
            inbox.letters.extend(is_complete.then_some(view));
        }
        work_text.map_or(Ok(()), |text| write(&text))
    }

    /// Returns the text of the newest `views` that fit, oldest first, and those views that are shown untruncated.
    pub(crate) fn format_thread(
        &mut self,
        replica: &Replica,
        views: &[MessageView],
        has_bodies: bool,
    ) -> Result<(Vec<String>, Vec<MessageView>)> {
        let (mut texts, mut complete_views) = (Vec::new(), Vec::new());
        for (view, task) in views.iter().zip(query::find_tasks(replica, views)?).rev() {
            let Some((text, is_complete)) = self.add_message(replica, view, task.as_ref(), has_bodies)? else { break };
            texts.push(text);
            complete_views.extend(is_complete.then(|| view.clone()));
        }
        if let omitted @ [first, ..] = &views[..views.len() - texts.len()] {
            let ids =
                format_list(omitted.iter().take(MAX_OMITTED_IDS).map(|view| view.message.header.id.as_short_str()));
            let suffix = if omitted.len() > MAX_OMITTED_IDS {
                format!(" and {} more", omitted.len() - MAX_OMITTED_IDS)
            } else {
                String::new()
            };
            let flags = if has_bodies { "--all --full" } else { "--all" };
            texts.push(match self.consumer {
                OutputConsumer::Shell => replica.qualify_advice(&format!(
                    "Not shown: {ids}{suffix}. `git confer thread {} {flags}` prints them",
                    first.message.header.id.as_short_str()
                )),
                OutputConsumer::Mcp => format!("Not shown, and read by thread with offset 0: {ids}{suffix}"),
            });
        }
        texts.reverse();
        Ok((texts, complete_views))
    }
}
