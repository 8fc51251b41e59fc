//! Requests and the board.

use super::message::get_trust_marker;
use super::{ToText, format_duration, format_list, format_name, format_table};
use crate::fold::board::Status;
use crate::fold::liveness::Liveness;
use crate::format::{Name, Priority};
use crate::query::{BoardCategory, RequestListing, Task};

impl ToText for Task {
    /// The line that follows the request itself in `show` and `thread`.
    fn to_text(&self) -> String {
        let holder = self.request.get_holder().map(|holder| format!(" by {holder}")).unwrap_or_default();
        let annotations = Some(format_annotations(self))
            .filter(|annotations| !annotations.is_empty())
            .map(|annotations| format!(" ({annotations})"));
        format!(
            "{} is {}{holder}{}",
            self.request.id.as_short_str(),
            self.request.status,
            annotations.unwrap_or_default()
        )
    }
}

fn format_annotations(task: &Task) -> String {
    let Task { view, request, readiness, now } = task;
    let mut annotations = Vec::new();
    annotations.extend((!view.trust.status.is_signed()).then(|| get_trust_marker(view.trust.status).into()));
    annotations.extend(
        (request.priority != Priority::Normal && !request.status.is_final()).then(|| request.priority.to_string()),
    );
    annotations.extend((request.contested && !request.status.is_final()).then(|| "contested by a merge".into()));
    annotations.extend(request.deferred.then(|| "backlog".into()));
    if let Some(claim) = &request.active_claim {
        let remaining_secs = claim.expires.map(|expires| expires.duration_since(*now).as_secs());
        annotations.extend(match remaining_secs.filter(|_| request.status == Status::Claimed) {
            Some(remaining_secs) if readiness.is_lapsed => {
                Some(format!("lapsed {} ago", format_duration(-remaining_secs)))
            }
            Some(..0) if readiness.holder_liveness != Some(Liveness::Up) => readiness
                .time_to_lapse
                .map(|remaining| format!("lapses in {}", format_duration(remaining.as_secs().cast_signed()))),
            Some(remaining_secs @ 0..) => Some(format!("{} left", format_duration(remaining_secs))),
            _ => None,
        });
        annotations.extend(
            readiness
                .holder_liveness
                .filter(|&liveness| liveness != Liveness::Up)
                .map(|liveness| format!("holder {liveness}")),
        );
    }
    if let [first, rest @ ..] = readiness.pending_dependencies.as_slice() {
        let suffix = if rest.is_empty() { String::new() } else { format!(" +{}", rest.len()) };
        annotations.push(format!(
            "{} {}{suffix}",
            if readiness.is_stuck { "stuck on" } else { "after" },
            first.as_short_str()
        ));
    }
    annotations.extend(request.resolution.as_ref().map(|resolution| format_name(&resolution.to_string().into())));
    annotations.extend(view.detect_injection().map(|_| "⚠ screen".into()));
    format_list(annotations)
}

fn format_row(task: &Task) -> [String; 6] {
    let (request, header) = (&task.request, &task.view.message.header);
    let assignee = request.get_holder().map(Name::to_string).unwrap_or_else(|| match header.to.as_slice() {
        [] => "nobody".into(),
        [recipient] => format_name(recipient),
        [first, rest @ ..] => format!("{} +{}", format_name(first), rest.len()),
    });
    let (id, route) = (request.id.as_short_str().into(), format!("{} → {assignee}", request.requester));
    [
        request.status.to_string(),
        id,
        format_duration(task.get_age_secs()),
        route,
        format_annotations(task),
        header.summary.to_truncated_line(72),
    ]
}

/// Returns one aligned row per request, followed by a line of counts.
pub(crate) fn format_board(listing: &RequestListing) -> String {
    let rows: Vec<_> = listing.tasks.iter().map(format_row).collect();
    let counts =
        format_list(listing.counts.iter().map(|(category, count): (&BoardCategory, _)| format!("{count} {category}")));
    match listing.count_omitted() {
        0 => format!("{}\n{counts}", format_table(&rows)),
        omitted_count => format!("{}\n{counts}; {omitted_count} not shown (--all)", format_table(&rows)),
    }
}

/// Returns the unfinished work of `role`, which `inbox` and `status` print last.
pub(crate) fn format_work(role: &Name, listing: &RequestListing) -> String {
    let rows: Vec<_> = listing.tasks.iter().map(format_row).collect();
    let suffix = listing
        .continuation_command
        .as_ref()
        .map(|command| format!("\nand {} more: {command}", listing.count_omitted()));
    format!("Unfinished work for {role}:\n{}{}", format_table(&rows), suffix.unwrap_or_default())
}
