//! Selects a role's seat on a replica, and creates it on first use.

use std::path::{Path, PathBuf};

use super::Replica;
use super::card::CardEdit;
use crate::context::{NoticeLevel, build_ambiguous_seat_error, format_seat_flags};
use crate::error::{Code, Failure, Result};
use crate::format::Name;
use crate::state::{SeatName, SeatRecord, read_key};
use crate::trust::SigningKey;

/// One role on one hub on this machine.
pub struct Seat<'a> {
    pub(crate) replica: &'a Replica<'a>,
    pub(crate) role: Name,
    pub(crate) key_file: PathBuf,
}

impl Replica<'_> {
    pub(crate) fn get_selected_role(&self) -> Result<&Name> {
        match self.roles.as_slice() {
            [role] => Ok(role),
            [] => Err(self.context.build_no_seat_error(&format!("no role on {} is bound here", self.address))),
            roles => Err(build_ambiguous_seat_error(format_seat_flags(&self.address, roles).into_iter())),
        }
    }

    /// Returns the seat of the selected role. Fails unless exactly one role is selected.
    pub fn seat(&self) -> Result<Seat<'_>> {
        let role = self.get_selected_role()?;
        match (self.find_seat()?, &self.explicit_key_file) {
            (Some(seat), _) => Ok(seat),
            (None, Some(key_file)) => self.join_with_key(role, key_file),
            (None, None) => Err(self
                .context
                .build_no_seat_error(&format!("{role} has not joined {} from this machine", self.address))),
        }
    }

    /// Returns `None` unless exactly one role is selected and has joined. For queries that need a seat only to mark
    /// mail as read.
    pub(crate) fn find_seat(&self) -> Result<Option<Seat<'_>>> {
        let [role] = self.roles.as_slice() else { return Ok(None) };
        Ok(self.store.get_seat(role)?.map(|record| {
            let key_file =
                self.explicit_key_file.clone().unwrap_or_else(|| self.context.home.locate_key(role, record.key_file));
            Seat { replica: self, role: role.clone(), key_file }
        }))
    }

    pub(crate) fn get_first_seat(&self) -> Result<Seat<'_>> {
        let seat = self.store.list_seats()?.pop_first().map(|(role, record)| Seat {
            replica: self,
            role,
            key_file: record.key_file,
        });
        seat.ok_or_else(|| self.context.build_no_seat_error("this needs a role to sign a commit"))
    }

    /// Joins implicitly with `key_file`. Roles are permanent, so a mistyped `role` must not silently create one.
    pub(crate) fn join_with_key(&self, role: &Name, key_file: &Path) -> Result<Seat<'_>> {
        if self.index.find_role(role)?.is_none() {
            let key = read_key(key_file)?.to_public_key();
            if let Some(owner) = self.index.list_roles()?.into_iter().find(|other| other.key == key) {
                let failure = Code::UnknownRole
                    .with_message(format!("{role} is not a role here, and its key is that of {}", owner.name));
                return Err(failure
                    .with_hint("correct the role, or run `git confer join <hub> --role <role>` once to add it")
                    .into());
            }
            self.context.emit_notice(NoticeLevel::Info, format!("joining {} as the new role {role}", self.address));
        }
        self.register_seat(role, key_file.into(), &CardEdit::default())
    }

    pub(crate) fn register_seat(&self, role: &Name, key_file: PathBuf, card_edit: &CardEdit) -> Result<Seat<'_>> {
        let seat = Seat { replica: self, role: role.clone(), key_file };
        let key = seat.load_signing_key()?.to_public_key();
        seat.edit_card(card_edit)?;
        // An existing role on a new machine resumes from the read cursor in its last heartbeat.
        let heartbeat_cursor = self.list_heartbeats()?.remove(role).and_then(|heartbeat| heartbeat.get_read_cursor());
        let is_new_seat = self.store.get_seat(role)?.is_none();
        self.store.with_write_transaction(|| {
            self.store.pin_key(role, key, true)?;
            let read_cursor = self.store.get_seat(role)?.map_or(heartbeat_cursor, |seat| seat.read_cursor);
            self.store
                .save_seat(role, &SeatRecord { key_file: seat.key_file.clone(), read_cursor })
                .and_then(|()| seat.import_confer_cli_state(is_new_seat))
        })?;
        Ok(seat)
    }
}

impl Seat<'_> {
    /// Returns the role that this seat acts as.
    pub fn get_role(&self) -> &Name {
        &self.role
    }

    pub(crate) fn get_name(&self) -> SeatName {
        SeatName { hub: self.replica.address.clone(), role: self.role.clone() }
    }

    /// Fails if the log binds the role to a different key.
    pub(crate) fn load_signing_key(&self) -> Result<SigningKey> {
        let bound_role = self.replica.index.find_role(&self.role)?;
        let key = self.replica.read_key(&self.role, &self.key_file).map_err(|error| match bound_role {
            Some(_) => Failure::of(&error)
                .with_hint("restore the role's key to that path: no other key can sign for the role")
                .into(),
            None => error,
        })?;
        match bound_role {
            Some(bound_role) if bound_role.key != key.to_public_key() => {
                let (role, fingerprint, key_file) =
                    (&self.role, bound_role.key.compute_fingerprint(), self.key_file.display());
                let failure = Code::KeyMismatch.with_message(format!(
                    "{role} is permanently bound to {fingerprint}, and {key_file} is a different key"
                ));
                Err(failure.with_hint("join with --signing-key <that role's key>, or under a new role name").into())
            }
            _ => Ok(key),
        }
    }
}
