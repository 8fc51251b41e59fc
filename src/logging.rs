//! The debug log, which `CONFER_LOG` enables. Events never carry a body, a summary, a key or a credential.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;

use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::BoxMakeWriter;
use tracing_subscriber::prelude::*;

/// Appends the log to the file that `CONFER_LOG` names, or writes it to stderr if the value has no `/`.
pub fn init_logging() {
    let Some(destination) = std::env::var_os("CONFER_LOG").filter(|value| !value.is_empty() && value != "0") else {
        return;
    };
    let open_file = || File::options().create(true).append(true).mode(0o600).open(&destination).ok();
    let file = destination.as_encoded_bytes().contains(&b'/').then(open_file).flatten();
    let writer = file.map_or_else(|| BoxMakeWriter::new(std::io::stderr), BoxMakeWriter::new);
    // Only our own events: the MCP library logs whole messages.
    let filter = Targets::new().with_target(env!("CARGO_CRATE_NAME"), tracing::Level::DEBUG);
    let _ = tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(writer))
        .with(filter)
        .try_init();
    tracing::debug!(pid = std::process::id(), version = env!("CARGO_PKG_VERSION"), "started");
}
