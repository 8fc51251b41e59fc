//! Hubs, seats and invitations.

use super::{ToText, format_count, format_list, format_table};
use crate::admin::{HubReport, Identity, MoveReport, OldHubState, SeatReport};
use crate::format::Untrusted;
use crate::render::Invitation;
use crate::render::json::{HubSynced, LeaveReport, ServerListening};

impl ToText for HubReport {
    fn to_text(&self) -> String {
        let rows = [
            ("address", self.hub.clone()),
            ("id", self.hub_id.map(String::from).unwrap_or_default()),
            (
                "log",
                format!(
                    "{} and {}, {}",
                    format_count(self.role_count, "role"),
                    format_count(self.message_count, "message"),
                    self.layout
                ),
            ),
            ("tier", self.tier.to_string()),
            ("seats here", if self.seats.is_empty() { "none".into() } else { format_list(&self.seats) }),
            ("state", self.state_directory.clone()),
        ];
        format_table(&rows.map(|(name, value)| [name.into(), Untrusted::from(value).to_string()]))
    }
}

impl ToText for MoveReport {
    fn to_text(&self) -> String {
        let old_hub_state = match self.old_hub {
            None => "nothing had to move",
            Some(OldHubState::Closed) => "the old hub now refuses writes, and names this one",
            Some(OldHubState::Unreachable) => "the old hub was unreachable",
            Some(OldHubState::Unchanged) => {
                "the old hub is unchanged: make it read-only, and run this on the other machines"
            }
        };
        format!(
            "the hub is at {}, with {}; {old_hub_state}",
            Untrusted::from(self.new_address.as_str()),
            format_count(self.seats.len(), "seat")
        )
    }
}

impl ToText for SeatReport {
    fn to_text(&self) -> String {
        format_seats(std::slice::from_ref(self))
    }
}

pub(crate) fn format_seats(seats: &[SeatReport]) -> String {
    let format_row = |seat: &SeatReport| {
        let remarks = [
            seat.is_missing.then(|| if seat.is_pruned { "pruned" } else { "gone" }.into()),
            (seat.held_count > 0).then(|| format!("holds {}", seat.held_count)),
            (seat.unsent_count > 0).then(|| format!("{} unsent", seat.unsent_count)),
        ];
        let [directory, hub] = [seat.directory.as_deref().unwrap_or("(not bound)"), &seat.hub]
            .map(|text| Untrusted::from(text).to_string());
        [seat.role.to_string(), directory, format_list(remarks.into_iter().flatten()), hub]
    };
    format_table(&seats.iter().map(format_row).collect::<Vec<_>>())
}

impl ToText for Identity {
    fn to_text(&self) -> String {
        format!("{} on {} ({} hub), key {}", self.role, Untrusted::from(self.hub.as_str()), self.tier, self.fingerprint)
    }
}

impl ToText for Invitation {
    fn to_text(&self) -> String {
        let location = match (self.hub.is_local, self.is_project_hub()) {
            (true, true) => "In the new agent's own worktree of this project",
            (true, false) => "In the new agent's own directory, on this machine",
            (false, _) => "In the new agent's own directory, on a machine that has git-confer and may push to the hub",
        };
        let hint = "# Then, once on a machine, `git confer setup` lets its agents receive notifications.";
        format!("# {location}:\n{}\n{hint}", self.list_commands().join("\n"))
    }
}

impl ToText for HubSynced {
    fn to_text(&self) -> String {
        format!("{} is at {}", self.hub, self.tip.map(|tip| tip.to_short_hex()).unwrap_or_default())
    }
}

impl ToText for LeaveReport<'_> {
    fn to_text(&self) -> String {
        let suffix =
            self.is_release.then(|| format!(", and released {}", format_count(self.released.len(), "request")));
        format!("{} has left {}{}", self.role, self.hub, suffix.unwrap_or_default())
    }
}

impl ToText for ServerListening<'_> {
    fn to_text(&self) -> String {
        self.url.into()
    }
}
