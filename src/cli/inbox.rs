use clap::Args;

use super::CommandCall;
use super::read::emit_messages_as_json;
use crate::error::Result;
use crate::format::{MessageId, Untrusted};
use crate::query;
use crate::render::json::MailAcknowledged;
use crate::render::{self, OutputConsumer, Page};
use crate::replica::{Replica, select_replica};

#[derive(Args)]
pub(crate) struct Inbox {
    /// Leave the mail unread, as --json does
    #[arg(long)]
    peek: bool,
    /// Show only the oldest N; the rest stay unread
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Show everything. Without this or --limit, text stops at about 16 KB
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

#[derive(Args)]
pub(crate) struct Ack {
    /// The message [default: all unread mail]
    id: Option<MessageId>,
}

impl Inbox {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replicas = call.context.open_all(&call.selector)?;
        let mut page = Page::new(OutputConsumer::Shell, !self.all && self.limit.is_none());
        replicas.iter().try_for_each(|replica| self.print_inbox(call, replica, &mut page, replicas.len() > 1))
    }

    fn print_inbox(
        &self,
        call @ CommandCall { ui, .. }: &CommandCall,
        replica: &Replica,
        page: &mut Page,
        has_multiple_hubs: bool,
    ) -> Result<()> {
        let seat = replica.select_for_advice().seat()?;
        let mut inbox = query::load_inbox_headers(
            &seat,
            self.limit.or((!self.all && !ui.is_json).then_some(render::MAX_LISTED_COUNT)),
        )?;
        let seat_label = format!("{} on {}", seat.get_role(), replica.get_address());
        ui.report_if_stale(replica)?;
        if has_multiple_hubs && !ui.is_json && !inbox.letters.is_empty() {
            ui.print_line(&format!("Mail for {}:", Untrusted::from(seat_label.as_str())))?;
        }
        if ui.is_json {
            inbox.refusals.iter().try_for_each(|refusal| ui.emit(refusal))?;
            emit_messages_as_json(call, replica, &inbox.letters)?;
            inbox.work.tasks.iter().try_for_each(|task| ui.emit(task))?;
            inbox.shown_count = inbox.letters.len();
        } else {
            page.write_inbox(replica, seat.get_role(), &mut inbox, |text| ui.print_line(text))?;
        }

        render::list_inbox_diagnostics(replica, seat.get_role(), &inbox)
            .into_iter()
            .for_each(|(level, notice)| call.emit_notice(level, notice));
        if ui.flush()? && !self.peek && !ui.is_json {
            seat.mark_shown(&inbox)?;
        }
        Ok(())
    }
}

impl Ack {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replicas = match &self.id {
            Some(id) => vec![select_replica(call.context, &call.selector, Some(id))?],
            None => call.context.open_all(&call.selector)?,
        };
        let marked_count = replicas
            .iter()
            .map(|replica| query::acknowledge_mail(&replica.seat()?, self.id.as_ref()))
            .sum::<Result<usize>>()?;
        call.ui.emit(&MailAcknowledged { count: marked_count })
    }
}
