//! Reports that are derived from heartbeats, and the version requirement.

use super::message::format_quoted;
use super::{ToText, format_duration, format_list, format_table};
use crate::query::{Fleet, Member, Receipts, VersionRequirement};

impl ToText for Receipts {
    fn to_text(&self) -> String {
        let lists = [
            ("seen by", &self.seen_by),
            ("not yet by", &self.pending_by),
            ("no heartbeat from", &self.no_heartbeat_by),
        ];
        let parts: Vec<_> = lists
            .iter()
            .filter(|(_, roles)| !roles.is_empty())
            .map(|(label, roles)| format!("{label} {}", format_list(*roles)))
            .collect();
        format!(
            "{}: {}",
            self.id.as_short_str(),
            if parts.is_empty() { "in nobody's inbox".into() } else { parts.join("; ") }
        )
    }
}

impl ToText for Option<VersionRequirement> {
    fn to_text(&self) -> String {
        self.as_ref().map_or("no version is required".into(), |requirement| {
            format!(
                "the fleet requires git-confer {}, as {} posted in {}",
                requirement.range,
                requirement.author,
                requirement.id.as_short_str()
            )
        })
    }
}

impl Member {
    /// Returns the name and version of the client that signed the last heartbeat.
    pub fn describe_client(&self) -> Option<String> {
        let heartbeat = self.heartbeat.as_ref()?;
        Some(match (heartbeat.parse_client_version(), &heartbeat.build) {
            (Some(version), _) => format!("git-confer {version}"),
            (None, Some(build)) => format!("confer-cli {}", format_quoted(build, 24)),
            (None, None) => "another program".into(),
        })
    }
}

impl ToText for Fleet {
    fn to_text(&self) -> String {
        let format_row = |member: &Member| {
            let host = member.heartbeat.as_ref().and_then(|heartbeat| heartbeat.host.as_ref());
            [
                member.role.to_string(),
                member.describe_presence(),
                member.describe_client().unwrap_or_default(),
                if self.satisfies_requirement(member) == Some(false) {
                    "⚠ below the required version".into()
                } else {
                    String::new()
                },
                host.map(|host| format!("on {}", format_quoted(host, 40))).unwrap_or_default(),
            ]
        };
        format!(
            "{}\n{}",
            format_table(&self.members.iter().map(format_row).collect::<Vec<_>>()),
            self.requirement.to_text()
        )
    }
}

impl Member {
    pub fn describe_presence(&self) -> String {
        let presence = self.liveness.zip(self.get_last_activity_age_secs());
        presence.map_or("never seen".into(), |(liveness, age_secs)| format!("{liveness} {}", format_duration(age_secs)))
    }
}
