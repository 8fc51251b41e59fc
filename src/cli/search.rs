//! `search` and `refs`.

use clap::Args;

use super::CommandCall;
use crate::context::NoticeLevel;
use crate::error::Result;
use crate::format::{CodeRef, Name, TimeSpec};
use crate::query::{self, SearchQuery};
use crate::render::{ToText, json};

// In other commands, `--from` is an alias of `--role`.
#[derive(Args)]
#[command(mut_args(|arg| if arg.get_id() == "role" { arg.alias(None) } else { arg }))]
pub(crate) struct Search {
    /// Words that must all be in the summary or the body, in any order
    #[arg(required = true)]
    words: Vec<String>,
    /// Only what names this sender
    #[arg(long, value_name = "ROLE", alias = "sender")]
    from: Option<Name>,
    /// Only this topic
    #[arg(long)]
    topic: Option<Name>,
    /// Only this type of message
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    /// Only from this day or time on, or for a duration such as 2d, from that long ago
    #[arg(long, value_name = "WHEN")]
    since: Option<TimeSpec>,
    /// Only up to the end of this day, or up to this time
    #[arg(long, value_name = "WHEN")]
    until: Option<TimeSpec>,
    /// How many of the best matches to show
    #[arg(long, value_name = "N", default_value = "20")]
    limit: usize,
}

#[derive(Args)]
pub(crate) struct Refs {
    /// A file or a directory, as for --ref: path[#L10-L42] or repo:path
    #[arg(value_name = "PATH")]
    target: CodeRef,
}

impl Search {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let now = call.context.get_current_time();
        let (since, before) =
            (self.since.map(|time_spec| time_spec.get_start(now)), self.until.map(|time_spec| time_spec.get_end(now)));
        let query = SearchQuery {
            text: self.words.join(" "),
            from: self.from,
            topic: self.topic,
            kind: self.kind.map(Into::into),
            since,
            before,
        };
        let replica = call.open_replica_for_report(None)?;
        let results = replica.search(&query, 0..self.limit)?;
        results.hits.iter().try_for_each(|hit| call.ui.emit(hit))?;
        let (shown_count, total_count) = (results.hits.len(), results.total_count);
        match total_count {
            0 => call.emit_notice(NoticeLevel::Info, format!("nothing matches on {}", replica.get_address())),
            _ if results.is_capped => call.emit_notice(
                NoticeLevel::Info,
                format!("the best {shown_count} of the newest {total_count} matches; --until reaches older ones"),
            ),
            _ if shown_count < total_count => call.emit_notice(
                NoticeLevel::Info,
                format!("the best {shown_count} of {total_count} matches; --limit shows more"),
            ),
            _ => {}
        }
        Ok(())
    }
}

impl Refs {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let threads = query::list_discussions(&call.open_replica_for_report(None)?, &self.target)?;
        if threads.is_empty() {
            call.emit_notice(NoticeLevel::Info, format!("no message points at {}", self.target));
        }
        threads.iter().try_for_each(|thread| match call.ui.is_json {
            true => json::list_mention_events(thread).try_for_each(|line| call.ui.print_json_line(&line)),
            false => call.ui.print_line(&thread.to_text()),
        })
    }
}
