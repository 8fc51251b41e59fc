//! Signed edits of groups. They are never queued.

use crate::context::NoticeLevel;
use crate::error::{Code, Result};
use crate::fold::{Group, build_unknown_recipient_error};
use crate::format::{Members, Name};
use crate::query::get_group;
use crate::replica::{Seat, build_name_taken_error};

/// Creates the group if it does not exist. Only its creator may edit it.
pub(crate) fn edit_group(seat: &Seat, name: &Name, added_roles: &[Name], removed_roles: &[Name]) -> Result<Group> {
    let index = &seat.replica.index;
    seat.publish_change(|transaction| {
        if index.find_role(name)?.is_some() {
            return Err(build_name_taken_error(name, "role"));
        }
        let existing =
            if added_roles.is_empty() { Some(get_group(seat.replica, name)?) } else { index.find_group(name)? };
        if let Some(similar_name) = seat.replica.find_confusable_name(name)?.filter(|_| existing.is_none()) {
            return Err(Code::LookalikeName
                .with_message(format!("`{name}` looks like {similar_name}"))
                .with_hint("choose another")
                .into());
        }
        let mut members = existing.as_ref().map(|group| group.members.clone()).unwrap_or_default();
        for role in added_roles {
            if index.find_group(role)?.is_some() {
                let failure = Code::BadInput.with_message(format!("{role} is a group, and groups cannot be nested"));
                return Err(failure.with_hint("add its members individually").into());
            }
            if index.find_role(role)?.is_none() {
                let roles: Vec<_> = index.list_roles()?.into_iter().map(|role| role.name).collect();
                return Err(build_unknown_recipient_error(&role.into(), &roles).into());
            }
            if !members.contains(role) {
                members.push(role.clone());
            }
        }
        for role in removed_roles.iter().filter(|role| !members.contains(role)) {
            seat.replica.context.emit_notice(NoticeLevel::Info, format!("{role} is not in {name}"));
        }
        members.retain(|member| !removed_roles.contains(member));
        if existing.is_some_and(|group| group.members == members) {
            return Ok(false);
        }
        seat.write_file(
            transaction,
            &format!("{}: group {name}", seat.role),
            &Members::get_path(name),
            Members { members }.to_file_text()?,
        )
    })?;
    get_group(seat.replica, name)
}
