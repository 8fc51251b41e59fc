//! `claim`, and the other commands that change a request's status.

use std::time::Duration;

use clap::Args;

use super::CommandCall;
use super::append::{ContentArgs, report_sent, send_draft};
use super::input::build_choice_parser;
use crate::error::{Code, Result};
use crate::format::{Kind, MessageId, Resolution, parse_duration};
use crate::send::Action;
use crate::watch;

#[derive(Args)]
pub(crate) struct TransitionArgs {
    /// The request: its id, or any unique start or end of it
    id: Option<MessageId>,
    /// The same, as a flag
    #[arg(long, value_name = "ID")]
    of: Option<MessageId>,
    #[command(flatten)]
    content: ContentArgs,
}

#[derive(Args)]
pub(crate) struct LeaseArgs {
    /// How long a claim holds while the holder is inactive, such as 30m; a day at most [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    lease: Option<Duration>,
}

#[derive(Args)]
pub(crate) struct ResolutionArgs {
    /// Close the request without completing it
    #[arg(long = "as", value_name = "WHY", ignore_case = true, value_parser = build_choice_parser::<Resolution>(&["wont-do", "duplicate", "obsolete"]))]
    pub resolution: Option<Resolution>,
}

#[derive(Args)]
pub(crate) struct Claim {
    /// Take the next ready request that is addressed to you: by priority, then oldest
    #[arg(long, conflicts_with_all = ["id", "of"])]
    next: bool,
    /// Wait until one is ready
    #[arg(long, requires = "next", conflicts_with_all = ["id", "of"])]
    wait: bool,
    /// Stop waiting after this long
    #[arg(long, value_name = "SECONDS", requires = "wait", conflicts_with_all = ["id", "of"], value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    lease: LeaseArgs,
    #[command(flatten)]
    request: TransitionArgs,
}

#[derive(Args)]
pub(crate) struct Done {
    #[command(flatten)]
    resolution_args: ResolutionArgs,
    #[command(flatten)]
    request: TransitionArgs,
}

impl LeaseArgs {
    pub(super) fn as_secs(&self) -> Option<u64> {
        self.lease.map(|lease| lease.as_secs())
    }
}

impl TransitionArgs {
    pub(super) fn run(self, call: &CommandCall, kind: Kind) -> Result<()> {
        self.send(call, |request| Action::Transition { kind, request })
    }

    fn send(self, call: &CommandCall, build_action: impl FnOnce(MessageId) -> Action) -> Result<()> {
        let request_id = match (self.id, self.of) {
            (Some(id), Some(of)) if id != of => Err("the id and --of name different requests"),
            (id, of) => id.or(of).ok_or("a request id is required"),
        };
        let request_id = request_id.map_err(|reason| {
            Code::Usage.with_message(reason).with_hint("give one id; `git confer requests` lists them")
        })?;
        send_draft(call, self.content.build_draft(build_action(request_id).into(), false, call)?)
    }
}

impl Done {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        self.request.send(call, |request| Action::Finish { request, resolution: self.resolution_args.resolution })
    }
}

impl Claim {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let lease_secs = self.lease.as_secs();
        if !self.next {
            return self.request.send(call, |request| Action::Claim { request, lease_secs });
        }
        let (draft, options) =
            self.request.content.build_draft(Action::ClaimNext { lease_secs }.into(), false, call)?;
        if !self.wait {
            return report_sent(call, &call.open_replica()?.seat()?.send(&draft, &options)?);
        }
        crate::process::install_cancellation_handlers(&call.context.deadline.cancellation_token)?;
        report_sent(call, &watch::claim_when_ready(call.context, &call.selector, &draft, self.timeout)?)
    }
}
