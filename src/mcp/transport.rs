//! The stdio transport, which commits a tool call's read marks when its response has been written.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use rmcp::RoleServer;
use rmcp::model::{JsonRpcMessage, RequestId};
use rmcp::service::{RequestContext, RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{Stdin, Stdout};

use crate::context::Selector;
use crate::process;
use crate::query::PendingReadMarks;

type Entry = (Vec<PendingReadMarks>, RequestContext<RoleServer>);

/// The read marks of the calls whose responses are not written yet.
#[derive(Clone, Default)]
pub(crate) struct PendingResponses(Arc<Mutex<HashMap<RequestId, Entry>>>);

impl PendingResponses {
    pub(crate) fn insert_marks(&self, request: RequestContext<RoleServer>, marks: Vec<PendingReadMarks>) {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.insert(request.id.clone(), (marks, request));
        // A cancelled call gets no response.
        entries.retain(|_, (_, request)| !request.ct.is_cancelled());
    }

    fn take_marks(&self, id: &RequestId) -> Vec<PendingReadMarks> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).remove(id).map(|(marks, _)| marks).unwrap_or_default()
    }
}

pub(crate) struct StdioTransport {
    inner: AsyncRwTransport<RoleServer, Stdin, Stdout>,
    pending_responses: PendingResponses,
    selector: Selector,
}

impl StdioTransport {
    pub(crate) fn new(pending: PendingResponses, selector: Selector) -> Self {
        let (stdin, stdout) = rmcp::transport::stdio();
        Self { inner: AsyncRwTransport::new_server(stdin, stdout), pending_responses: pending, selector }
    }
}

impl Transport<RoleServer> for StdioTransport {
    type Error = io::Error;

    fn send(&mut self, message: TxJsonRpcMessage<RoleServer>) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let marks = if let JsonRpcMessage::Response(response) = &message {
            self.pending_responses.take_marks(&response.id)
        } else {
            Vec::new()
        };
        let selector = self.selector.clone();
        async move {
            tokio::task::spawn_blocking(move || write_message(&serde_json::to_vec(&message)?, &marks, &selector))
                .await?
        }
    }

    fn receive(&mut self) -> impl Future<Output = Option<RxJsonRpcMessage<RoleServer>>> + Send {
        self.inner.receive()
    }

    fn close(&mut self) -> impl Future<Output = io::Result<()>> + Send {
        self.inner.close()
    }
}

/// The newline completes the message. Everything before it, which may block, is written with no lock held.
fn write_message(json: &[u8], marks: &[PendingReadMarks], selector: &Selector) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(json)?;
    if marks.is_empty() {
        return stdout.write_all(b"\n");
    }
    stdout.flush()?;
    let mut is_complete = false;
    let mut finish_output = || Ok(stdout.write_all(b"\n").map(|()| is_complete = true)?);
    // If this fails, the mail stays unread and is shown again.
    let _ = process::context_here()
        .and_then(|context| PendingReadMarks::commit_all(&context, selector, marks, &mut finish_output));
    if is_complete { Ok(()) } else { stdout.write_all(b"\n") }
}
