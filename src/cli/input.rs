//! Input shared by several commands: enumerated values, and text from a file or stdin.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, PoisonError};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::CommandCall;
use crate::context::NoticeLevel;
use crate::error::{Code, Result};
use crate::{format, process, system};

const STDIN_NOTICE_DELAY: std::time::Duration = std::time::Duration::from_secs(1);

/// Builds a parser that accepts one of `values`, ignoring case.
pub(super) fn build_choice_parser<T>(
    values: impl IntoIterator<Item: Into<clap::builder::PossibleValue>>,
) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err: std::error::Error + Send + Sync + 'static> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(values).try_map(|value| value.parse::<T>())
}

/// Returns true for a file or a pipe. A terminal or a socket may never reach EOF, so neither is read implicitly.
pub(super) fn is_stdin_file_or_pipe() -> bool {
    let metadata = io::stdin().as_fd().try_clone_to_owned().and_then(|stdin| File::from(stdin).metadata());
    metadata.is_ok_and(|metadata| metadata.is_file() || metadata.file_type().is_fifo())
}

/// Reads the body from stdin without a flag. Prints a notice, because in a `while read` loop this consumes the loop's
/// input.
pub(super) fn read_implicit_body(call: &CommandCall) -> Result<String> {
    let (done_sender, done_receiver) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if done_receiver.recv_timeout(STDIN_NOTICE_DELAY) == Err(RecvTimeoutError::Timeout) {
            process::print_notice(
                NoticeLevel::Info,
                "waiting for the body on stdin; give --text, or </dev/null for none",
            );
        }
    });
    let body = read_exact_text(Path::new("-"))?;
    drop(done_sender);
    if !body.is_empty() {
        call.emit_notice(NoticeLevel::Info, format!("read {} bytes from stdin as the body", body.len()));
    }
    Ok(body)
}

/// Strips a BOM and converts line endings to LF.
pub(super) fn read_text(path: &Path) -> Result<String> {
    Ok(format::decode_text(read_exact_text(path)?.as_bytes())?)
}

pub(super) fn read_exact_text(path: &Path) -> Result<String> {
    let is_stdin = path == Path::new("-");
    // Cached, because a pipe can be read only once and `Context::run_with_retry` may run the command twice.
    static CACHE: Mutex<BTreeMap<PathBuf, Vec<u8>>> = Mutex::new(BTreeMap::new());
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    let read_uncached =
        || if is_stdin { system::read_stream_limited(io::stdin()) } else { system::read_file_limited(path) };
    let bytes = cache
        .get(path)
        .cloned()
        .map_or_else(read_uncached, Ok)
        .inspect(|bytes| drop(cache.insert(path.into(), bytes.clone())));
    let is_too_large = bytes.as_ref().is_ok_and(|bytes| bytes.len() > format::MAX_FILE_BYTES);
    bytes.map_err(anyhow::Error::from).and_then(|bytes| Ok(format::decode_utf8(&bytes)?.into())).map_err(|error| {
        let name = if is_stdin { "stdin".into() } else { path.to_string_lossy() };
        let code = if is_too_large { Code::TooLarge } else { Code::BadInput };
        code.with_message(format!("cannot use {name}: {error}")).with_hint("give UTF-8 text of at most 1 MiB").into()
    })
}
