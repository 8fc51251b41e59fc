//! `watch`, `wait`, `poll` and `watch-status`.

use std::collections::HashMap;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::CommandCall;
use super::input::build_choice_parser;
use crate::context::NoticeLevel;
use crate::error::{Code, Failure, Result};
use crate::fold::wake::{EventFilter, Urgency};
use crate::format::{Name, Priority, parse_duration};
use crate::harness::HookEvent;
use crate::render::{self, OutputConsumer, Page, ToText, format_count, json};
use crate::replica::Replica;
use crate::system::ProcessLock;
use crate::watch::{self, Event, Listener, Subscription};
use crate::{process, query};

#[derive(Args)]
struct FilterArgs {
    /// Only this topic
    #[arg(long)]
    topic: Option<Name>,
    /// Only messages of at least this priority
    #[arg(long, ignore_case = true, value_parser = build_choice_parser::<Priority>(&["low", "normal", "high"]))]
    min_priority: Option<Priority>,
    /// The lowest urgency to wake for [default: notice, or all in `watch --all`]
    #[arg(long, value_name = "LEVEL", ignore_case = true)]
    wake_on: Option<WakeOn>,
    /// Wake for copies too
    #[arg(long)]
    wake_on_cc: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum WakeOn {
    /// Requests for you, problems with your own, and high priority
    Alert,
    /// Notes and results too
    Notice,
    /// Claims and acknowledgements too
    All,
    /// The same, and in `watch` everyone's mail
    Verbose,
}

#[derive(Args)]
pub(crate) struct Watch {
    #[command(flatten)]
    filters: FilterArgs,
    /// Other roles' messages too, from this filter's first use on
    #[arg(long)]
    all: bool,
    /// Stop this seat's running watcher, and replace it
    #[arg(long)]
    replace: bool,
    /// Leave out `update-available`
    #[arg(long)]
    no_version_notice: bool,
    /// confer-cli's fixed interval, which nothing here needs
    #[arg(long, hide = true)]
    poll: Option<u32>,
}

#[derive(Args)]
pub(crate) struct Wait {
    #[command(flatten)]
    filters: FilterArgs,
    /// Time out, and exit 1, after this long
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    timeout: Option<Duration>,
}

#[derive(Args)]
pub(crate) struct Poll {
    /// Do not show these again
    #[arg(long)]
    advance: bool,
    /// Only this topic
    #[arg(long, conflicts_with = "advance")]
    topic: Option<Name>,
    /// Other roles' messages too, since the last --advance
    #[arg(long, conflicts_with = "to_me")]
    all: bool,
    /// Act as an agent harness's hook, which never fails
    #[arg(long, value_name = "WHEN", num_args = 0..=1, default_missing_value = "stop", conflicts_with_all = ["topic", "all"])]
    pub(super) hook: Option<HookEvent>,
    /// Only your own mail, which is the default
    #[arg(long, hide = true)]
    to_me: bool,
}

#[derive(Args)]
pub(crate) struct WatchStatus {
    /// Exit 1 unless something is listening on every hub, and the hub is reachable
    #[arg(long)]
    check: bool,
}

impl FilterArgs {
    fn into_event_filter(self, include_other_roles: bool) -> EventFilter {
        let min_urgency = match self.wake_on.unwrap_or(if include_other_roles { WakeOn::All } else { WakeOn::Notice }) {
            WakeOn::Alert => Urgency::Alert,
            WakeOn::Notice => Urgency::Notice,
            WakeOn::All | WakeOn::Verbose => Urgency::Transactional,
        };
        EventFilter {
            topic: self.topic,
            min_priority: self.min_priority,
            min_urgency,
            include_cc: self.wake_on_cc,
            include_other_roles,
        }
    }
}

/// Prints the events that fit on `page`, and returns their count. JSON output has no size limit.
fn emit_events<'a>(
    call: &CommandCall,
    replica: &Replica,
    hub_count: usize,
    events: impl IntoIterator<Item = &'a Event>,
    page: &mut Page,
) -> Result<usize> {
    let (address, label) = (
        replica.get_address().to_string(),
        if hub_count > 1 { format!("[{}] ", replica.get_address().get_short_name()) } else { String::new() },
    );
    let mut printed_count = 0;
    for event in events {
        if call.ui.is_json {
            call.ui.print_json_line(&json::build_watch_event(&address, &watch::load_event_body(replica, event)?))?;
        } else if event.is_signed() {
            let line = format!("{label}{}", render::format_event_line(&watch::load_event_body(replica, event)?));
            if !page.try_add(&line) {
                break;
            }
            call.ui.print_line(&line)?;
        }
        printed_count += 1;
    }
    Ok(printed_count)
}

impl Watch {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        process::install_cancellation_handlers(&call.context.deadline.cancellation_token)?;
        let mut watcher_locks = HashMap::new();
        let result = self.stream_events(call, &mut watcher_locks);
        watcher_locks
            .keys()
            .for_each(|name| call.emit_notice(NoticeLevel::Info, format!("no longer watching as {name}")));
        result.or_else(|error| if Failure::of(&error).code == Code::Interrupted { Ok(()) } else { Err(error) })
    }

    fn stream_events(self, call: &CommandCall, watcher_locks: &mut HashMap<String, ProcessLock>) -> Result<()> {
        let include_other_roles = self.all || self.filters.wake_on == Some(WakeOn::Verbose);
        let filter = self.filters.into_event_filter(include_other_roles);
        let print_events = |subscription: &Subscription| {
            let mut named_seats = Vec::new();
            for replica in subscription.iter_replicas() {
                let seat = subscription.tolerate_error(replica.get_address(), replica.seat())?;
                named_seats.extend(
                    seat.map(|seat| (format!("{} on {}", seat.get_role(), replica.get_address()), replica, seat)),
                );
            }
            // Release stale locks first: a hub that has moved uses the same lock file under a new name.
            watcher_locks.retain(|locked_name, _| named_seats.iter().any(|(name, ..)| name == locked_name));
            watcher_locks.values().for_each(ProcessLock::touch);
            let mut seats = Vec::new();
            for (name, replica, seat) in named_seats {
                let new_name = (!watcher_locks.contains_key(&name)).then(|| name.clone());
                if new_name.is_some() {
                    watcher_locks.insert(name, watch::acquire_watcher_lock(&seat, self.replace)?);
                }
                seats.push((replica, seat, new_name));
            }
            let (mut pending_marks, page) = (Vec::new(), &mut Page::new(OutputConsumer::Shell, false));
            for (replica, seat, new_name) in &seats {
                let Some(batch) = subscription
                    .tolerate_error(replica.get_address(), watch::collect_events(seat, Listener::Watch, &filter))?
                else {
                    continue;
                };
                if let Some(name) = new_name {
                    call.emit_notice(NoticeLevel::Info, format!("watching as {name}"));
                    emit_events(call, replica, seats.len(), &watch::build_backlog_event(seat, &batch, &filter)?, page)?;
                }
                let should_print =
                    |event: &&Event| !(self.no_version_notice && matches!(event, Event::UpdateAvailable(_)));
                emit_events(call, replica, seats.len(), batch.events.iter().filter(should_print), page)?;
                pending_marks.push((seat, batch.marks));
            }
            if !call.ui.flush()? {
                call.context.deadline.cancellation_token.cancel_waits();
                return Ok(Some(()));
            }
            pending_marks.iter().try_for_each(|(seat, marks)| marks.commit(seat)).map(|()| None)
        };
        call.context
            .subscribe(&call.selector, None)?
            .wait_until(|change| call.ui.report_connectivity_change(change), print_events)
            .map(drop)
    }
}

/// Warns if `replica` is stale, because an empty result then does not mean that there is no mail.
fn report_no_mail(call: &CommandCall, replica: &Replica) -> Result<()> {
    let (role, address) = (replica.seat()?.get_role().clone(), replica.get_address());
    match replica.get_staleness() {
        Some(_) => call.emit_notice(NoticeLevel::Warning, format!("could not check for mail for {role} on {address}")),
        None => call.emit_notice(NoticeLevel::Info, format!("nothing new for {role} on {address}")),
    }
    Ok(())
}

impl Wait {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        process::install_cancellation_handlers(&call.context.deadline.cancellation_token)?;
        let (filter, mut subscription) =
            (self.filters.into_event_filter(false), call.context.subscribe(&call.selector, self.timeout)?);
        let events_by_hub =
            subscription.wait_for_actionable_events(&filter, |change| call.ui.report_connectivity_change(change))?;
        if events_by_hub.iter().all(Vec::is_empty) {
            call.ui.set_predicate_result(false);
            return subscription.iter_replicas().try_for_each(|replica| report_no_mail(call, replica));
        }
        let (mut page, mut unread_count) = (Page::new(OutputConsumer::Shell, true), 0);
        for (replica, events) in subscription.iter_replicas().zip(&events_by_hub) {
            if let omitted_count @ 1.. =
                events.len() - emit_events(call, replica, events_by_hub.len(), events, &mut page)?
            {
                call.emit_notice(
                    NoticeLevel::Info,
                    format!("{omitted_count} more are not listed; --json lists them all"),
                );
            }
            unread_count += subscription
                .tolerate_error(replica.get_address(), replica.seat().and_then(|seat| query::count_unread(&seat)))?
                .unwrap_or(0);
        }
        call.emit_notice(
            NoticeLevel::Info,
            format!("{} unread: run `git confer inbox`", format_count(unread_count, "message")),
        );
        Ok(())
    }
}

impl Poll {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let filter =
            EventFilter { topic: self.topic, include_other_roles: self.all, ..EventFilter::for_whole_mailbox() };
        let replicas = call.context.open_all(&call.selector)?;
        let mut page = Page::new(OutputConsumer::Shell, true);
        for replica in &replicas {
            let seat = replica.select_for_advice().seat()?;
            let mut batch = watch::collect_events(&seat, Listener::Poll, &filter)?;
            call.ui.report_if_stale(replica)?;
            let printed_count = emit_events(call, replica, replicas.len(), &batch.events, &mut page)?;
            if printed_count < batch.events.len() {
                let omitted_count = watch::truncate_batch(replica, &mut batch, printed_count)?;
                call.emit_notice(
                    NoticeLevel::Info,
                    format!("{omitted_count} more are not listed: repeat this with --advance, or add --json"),
                );
            } else if !batch.events.iter().any(Event::is_signed) {
                report_no_mail(call, replica)?;
            }
            if call.ui.flush()? && self.advance {
                batch.marks.commit(&seat)?;
            }
            seat.publish_heartbeat();
        }
        Ok(())
    }
}

impl WatchStatus {
    pub(super) fn run(self, call: &CommandCall) -> Result<()> {
        let replicas = call.context.open_all(&call.selector)?;
        let statuses =
            replicas.iter().map(|replica| watch::get_watch_status(&replica.seat()?)).collect::<Result<Vec<_>>>()?;
        call.ui.set_predicate_result(!self.check || statuses.iter().all(|status| status.is_healthy()));
        replicas.iter().zip(&statuses).try_for_each(|(replica, status)| match call.ui.is_json {
            true => call.ui.emit(status),
            false => call.ui.print_line(&replica.qualify_advice(&status.to_text())),
        })
    }
}
