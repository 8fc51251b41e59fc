//! Checks the command results recorded during a run against each reader's final view of the hub.

use std::ops::Range;
use std::time::Instant;

use crate::support::*;

/// The interval from a successful `claim` until just before its holder releases or finishes the request.
pub struct ClaimInterval {
    pub request: String,
    pub agent_index: usize,
    pub interval: Range<Instant>,
    pub is_takeover: bool,
}

#[derive(Default)]
pub struct History {
    /// `(recipient, text)` of each send that was acknowledged or queued.
    pub accepted_sends: Vec<(String, String)>,
    /// `(recipient, text)` of each message that `inbox` printed.
    pub displayed_messages: Vec<(String, String)>,
    pub claim_intervals: Vec<ClaimInterval>,
    pub failed_send_count: usize,
    pub disconnect_count: usize,
    /// Each reader's messages, board and alarms at the end.
    pub final_views: Vec<[Vec<Value>; 3]>,
}

impl History {
    pub fn format_summary(&self) -> String {
        let Self {
            accepted_sends: promised,
            claim_intervals: holds,
            failed_send_count: failures,
            disconnect_count: cuts,
            ..
        } = self;
        format!(
            "{} sends, {failures} of them first queued or unknown; {} claims won; {cuts} pushes disconnected",
            promised.len(),
            holds.len()
        )
    }

    pub fn find_violations(&self) -> Vec<String> {
        let (mut violations, [messages, board, _]) = (Vec::new(), &self.final_views[0]);
        let bodies: Vec<_> =
            extract_strings(messages, "/body").iter().map(|body| body.lines().next().unwrap_or("")).collect();
        for delivery @ (recipient, text) in &self.accepted_sends {
            violations.extend((!bodies.contains(&text.as_str())).then(|| format!("{text} is lost")));
            violations.extend(
                (!self.displayed_messages.contains(delivery)).then(|| format!("{text} was never shown to {recipient}")),
            );
        }
        let duplicates =
            bodies.iter().enumerate().filter(|(index, body)| !body.is_empty() && bodies[..*index].contains(body));
        violations.extend(duplicates.map(|(_, body)| format!("{body} is duplicated")));
        for (earlier, later) in self
            .claim_intervals
            .iter()
            .flat_map(|earlier| self.claim_intervals.iter().map(move |later| (earlier, later)))
        {
            if earlier.request == later.request
                && earlier.agent_index != later.agent_index
                && earlier.interval.contains(&later.interval.start)
            {
                let problem = if later.is_takeover { "was taken from a live holder" } else { "had two holders" };
                violations.push(format!(
                    "{} {problem}: a{}, then a{}",
                    earlier.request, earlier.agent_index, later.agent_index
                ));
            }
        }
        let get_request_states = |board| ["/id", "/status", "/holder"].map(|key| extract_strings(board, key));
        for [reader_messages, reader_board, alarms] in &self.final_views {
            let is_consistent = extract_strings(reader_messages, "/id") == extract_strings(messages, "/id")
                && get_request_states(reader_board) == get_request_states(board);
            violations.extend((!is_consistent).then(|| "readers have different messages or request states".into()));
            violations.extend(alarms.iter().map(|alarm| format!("unexpected alarm: {}", alarm["detail"])));
        }
        violations.extend(
            (self.accepted_sends.is_empty() || self.claim_intervals.is_empty())
                .then(|| "the run accepted no send or won no claim".into()),
        );
        violations
    }
}
