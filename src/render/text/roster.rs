//! Roles and groups.

use super::message::{format_quoted, get_trust_marker};
use super::{ToText, format_list, format_table};
use crate::fold::Group;
use crate::format::Intent;
use crate::query::Member;

impl ToText for Member {
    fn to_text(&self) -> String {
        format_table(&[format_row(self)])
    }
}

fn format_row(member: &Member) -> [String; 7] {
    let Member { role, card, .. } = member;
    let mut flags = vec![get_trust_marker(member.trust.status)];
    flags.extend(member.has_key_mismatch.then_some("‼ KEY MISMATCH"));
    flags.extend(member.is_lookalike.then_some("⚠ look-alike name"));
    flags.extend(member.detect_injection().map(|_| "⚠ screen"));
    let names = card.display.iter().filter(|display| display.raw() != role.as_str()).chain(&card.aliases);
    [
        role.to_string(),
        flags.join(" "),
        member.describe_presence(),
        card.status.filter(|&status| status != Intent::Active).map(|status| status.to_string()).unwrap_or_default(),
        if member.groups.is_empty() { String::new() } else { format!("in {}", format_list(&member.groups)) },
        format_list(names.take(4).map(|name| format_quoted(name, 40))),
        card.desc.as_ref().map(|desc| desc.to_truncated_line(80)).unwrap_or_default(),
    ]
}

pub(crate) fn format_roster(members: &[Member]) -> String {
    format_table(&members.iter().map(format_row).collect::<Vec<_>>())
}

impl ToText for Group {
    fn to_text(&self) -> String {
        let members = if self.members.is_empty() { "no members".into() } else { format_list(&self.members) };
        format!("{} (created by {}): {members}", self.name, self.owner)
    }
}
