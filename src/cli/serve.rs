use clap::Args;

use super::CommandCall;
use crate::context::NoticeLevel;
use crate::error::Result;
use crate::render::json::ServerListening;
use crate::web::Server;

#[derive(Args)]
pub(crate) struct Serve {
    /// The port, on 127.0.0.1 [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

impl Serve {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let server = Server::bind(self.port)?;
        let url = server.get_url();
        server.run(call.context, &call.selector, || {
            call.ui.emit(&ServerListening { url: &url })?;
            call.emit_notice(
                NoticeLevel::Info,
                "open that address; anyone on this machine who has it can read the hub. Ctrl-C stops",
            );
            Ok(())
        })
    }
}
