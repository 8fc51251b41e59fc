//! `append`, its shorthands `note` and `request`, and the code shared by all commands that send.

use std::path::PathBuf;

use clap::Args;

use super::CommandCall;
use super::input::{build_choice_parser, is_stdin_file_or_pipe, read_exact_text, read_implicit_body, read_text};
use crate::context::NoticeLevel;
use crate::error::{Code, Result};
use crate::format::{CodeRef, Kind, MessageId, Name, Priority};
use crate::render::json::DraftWritten;
use crate::send::{self, Action, ActionFields, Draft, SendOptions, Sent, select_destination};

#[derive(Args)]
pub(crate) struct ContentArgs {
    /// A role, a group, or `all`; repeat it, or separate with commas
    #[arg(long, value_name = "ROLE", value_delimiter = ',')]
    to: Vec<String>,
    /// Also deliver it to these, without asking anything of them
    #[arg(long, value_name = "ROLE", value_delimiter = ',')]
    cc: Vec<String>,
    /// The topic [default: that of the message answered, or general]
    #[arg(long)]
    topic: Option<Name>,
    /// One line [default: the body's first line]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    summary: Option<String>,
    /// Read the summary from a file
    #[arg(long, value_name = "FILE", conflicts_with = "summary")]
    summary_file: Option<PathBuf>,
    /// The body
    #[arg(long, allow_hyphen_values = true)]
    text: Option<String>,
    /// Read the body from a file, or with `-` from stdin
    #[arg(long, value_name = "FILE", conflicts_with = "text")]
    body_file: Option<PathBuf>,
    /// The message that this answers; its topic and audience are inherited
    #[arg(long, value_name = "ID")]
    reply_to: Option<MessageId>,
    /// How urgent it is
    #[arg(long, ignore_case = true, value_parser = build_choice_parser::<Priority>(&["low", "normal", "high"]))]
    priority: Option<Priority>,
    /// A tag that groups related requests
    #[arg(long)]
    project: Option<String>,
    /// Point at committed code: path[#L10-L42], or repo:path[@rev][#L10-L42]
    #[arg(long = "ref", value_name = "REF")]
    refs: Vec<CodeRef>,
    /// Where the content came from, such as agent, web or human
    #[arg(long)]
    src: Option<String>,
    /// Sending again with the same key gives the same id, and no second message
    #[arg(long)]
    key: Option<String>,
    /// Fail, and keep nothing, if the hub cannot be reached
    #[arg(long)]
    no_queue: bool,
    /// Send it even if it appears to contain a secret
    #[arg(long)]
    allow_secret: bool,
    /// confer-cli's flag for a summary with no body, which needs none here
    #[arg(long, hide = true)]
    allow_empty_body: bool,
}

#[derive(Args)]
pub(crate) struct Note {
    #[command(flatten)]
    content: ContentArgs,
    /// Your own earlier message that this replaces
    #[arg(long, value_name = "ID")]
    supersedes: Option<MessageId>,
    /// In a clone of the hub: write the message as a file to edit and commit, and print its path
    #[arg(long)]
    draft: bool,
}

#[derive(Args)]
pub(crate) struct Request {
    #[command(flatten)]
    note: Note,
    /// A request that must be completed first
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    after: Vec<MessageId>,
    /// Put it straight in the backlog
    #[arg(long)]
    defer: bool,
}

#[derive(Args)]
pub(crate) struct Append {
    /// What kind of message it is
    #[arg(long = "type", value_name = "TYPE", default_value = "note", ignore_case = true, value_parser = build_choice_parser::<Kind>(Kind::list_appendable_names()))]
    kind: Kind,
    #[command(flatten)]
    request: Request,
    /// The request that a claim, done or other transition refers to
    #[arg(long, value_name = "ID")]
    of: Option<MessageId>,
    #[command(flatten)]
    resolution_args: super::claim::ResolutionArgs,
    #[command(flatten)]
    lease: super::claim::LeaseArgs,
}

impl ContentArgs {
    /// Fills in `draft` from the flags. With `may_read_stdin`, the body defaults to stdin if that is a file or a pipe.
    pub(super) fn build_draft(
        self,
        draft: Draft,
        may_read_stdin: bool,
        call: &CommandCall,
    ) -> Result<(Draft, SendOptions)> {
        let body = match (self.text, &self.body_file) {
            (Some(text), _) if text == "-" => {
                return Err(Code::Usage
                    .with_message("--text takes the body itself")
                    .with_hint("use `--body-file -` to read stdin")
                    .into());
            }
            (Some(text), _) => text,
            (None, Some(file)) => read_exact_text(file)?,
            (None, None) if may_read_stdin && is_stdin_file_or_pipe() => read_implicit_body(call)?,
            (None, None) => String::new(),
        };
        let summary = self.summary_file.as_deref().map(read_text).transpose()?.or(self.summary);
        // Time spent blocked on stdin does not count towards the timeout.
        call.context.deadline.renew();
        let ContentArgs { to, cc, topic, reply_to, priority, project, refs, src, key, allow_secret, .. } = self;
        let draft =
            Draft { to, cc, topic, summary, body, reply_to, priority, project, refs, src, key, allow_secret, ..draft };
        Ok((draft, SendOptions { no_queue: self.no_queue, is_confirmed: call.is_confirmed }))
    }
}

pub(super) fn send_draft(call: &CommandCall, (draft, options): (Draft, SendOptions)) -> Result<()> {
    let replica = select_destination(call.context, &call.selector, &draft)?;
    report_sent(call, &replica.seat()?.send(&draft, &options)?)
}

pub(super) fn report_sent(call: &CommandCall, sent: &Sent) -> Result<()> {
    // The send succeeded, so a failing exit code would make the caller send a duplicate.
    if let Err(error) = call.ui.emit(sent).and_then(|()| call.ui.flush()) {
        call.emit_notice(
            NoticeLevel::Warning,
            format!("{} could not be written to stdout: {error}", sent.header.get_subject_id()),
        );
    }
    sent.describe_outcome().into_iter().for_each(|notice| call.emit_notice(NoticeLevel::Info, notice));
    Ok(())
}

impl Note {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        self.send(call, Draft::default())
    }

    fn send(self, call: &CommandCall, draft: Draft) -> Result<()> {
        let (draft, options) = self.content.build_draft(Draft { supersedes: self.supersedes, ..draft }, true, call)?;
        if !self.draft {
            return send_draft(call, (draft, options));
        }
        let path = send::write_draft(&call.open_replica()?.seat()?, &draft)?;
        call.ui.emit(&DraftWritten { path: path.to_string_lossy() })
    }
}

impl Request {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        self.note.send(call, Action::Request { after: self.after, defer: self.defer }.into())
    }
}

impl Append {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let Request { note, after, defer } = self.request;
        let (resolution, lease_secs) = (self.resolution_args.resolution, self.lease.as_secs());
        let fields = ActionFields { of: self.of.clone(), after, defer, resolution, lease_secs, requires: None };
        note.send(call, Draft { related_id: self.of, ..Action::from_fields(self.kind, fields)?.into() })
    }
}
