use clap::Args;

use super::CommandCall;
use crate::context::{NoticeLevel, Selector};
use crate::error::Result;
use crate::format::MessageId;
use crate::render::json::DroppedMessage;
use crate::replica::select_replica;
use crate::send;

#[derive(Args)]
#[group(multiple = false)]
pub(crate) struct Outbox {
    /// Show this message in full [default: list them all]
    id: Option<MessageId>,
    /// Delete this message permanently
    #[arg(long, value_name = "ID")]
    drop: Option<MessageId>,
    /// Try to publish this message again
    #[arg(long, value_name = "ID")]
    retry: Option<MessageId>,
}

impl Outbox {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        // Opened without a sync, which would publish what is about to be listed or dropped.
        let offline_selector = Selector { offline: true, ..call.selector.clone() };
        let Some(id) = self.id.as_ref().or(self.drop.as_ref()).or(self.retry.as_ref()) else {
            let replicas = call.context.open_all(&offline_selector)?;
            let items = replicas.iter().map(|replica| replica.list_outbox()).collect::<Result<Vec<_>>>()?;
            if items.iter().all(Vec::is_empty) {
                call.emit_notice(NoticeLevel::Info, "nothing is queued or refused");
            }
            return items.iter().flatten().try_for_each(|item| call.ui.emit(item));
        };
        let replica = select_replica(call.context, &offline_selector, Some(id))?;
        if self.drop.is_some() {
            let item = replica.seat()?.drop_outbox_item(id)?;
            return call.ui.emit(&DroppedMessage(&item));
        }
        let item = replica.find_outbox_item(id)?;
        if self.retry.is_none() {
            return if call.ui.is_json { call.ui.emit(&item) } else { call.ui.print_line(&item.format_with_body()) };
        }
        let replica = select_replica(call.context, &call.selector, Some(id))?;
        // That sync may have published it.
        let sent = match replica.find_outbox_item(id) {
            Ok(_) => send::retry_outbox_item(&replica.seat()?, id)?,
            Err(_) => send::load_published(&replica.seat()?, &item.message.header.id)?,
        };
        super::append::report_sent(call, &sent)
    }
}
