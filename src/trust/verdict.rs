use std::ops::Deref;

use strum::Display;

use super::{PublicKey, Signer};
use crate::format::Name;

/// A value from a commit that its author's bound key signed. The fold's rules accept only this type.
#[derive(Debug, Clone)]
pub(crate) struct Signed<T> {
    by: Name,
    value: T,
}

impl<T> Signed<T> {
    /// `Some` only if `signer` is the key that `role` is bound to.
    pub(crate) fn verify(value: T, role: &Name, bound_key: PublicKey, signer: Option<Signer>) -> Option<Self> {
        (signer?.key() == bound_key).then(|| Self { by: role.clone(), value })
    }

    pub(crate) fn get_signer(&self) -> &Name {
        &self.by
    }
}

impl<T> Deref for Signed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Whether a message's sender signed it. This depends only on the log, so every reader agrees.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Attribution {
    Signed,
    /// The sender had a key at that point, and did not sign this message.
    Forged,
    /// The sender had no key at that point.
    NoKey,
}

/// The key that this user first saw for a role.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pin {
    pub key: PublicKey,
    pub is_confirmed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Verified,
    FirstSight,
    Mismatch,
    Unverified,
}

impl Status {
    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::Verified | Self::FirstSight)
    }

    pub(crate) fn is_acceptable(self, is_strict: bool) -> bool {
        if is_strict { self == Self::Verified } else { self.is_signed() }
    }
}

/// The result of checking the log's [`Attribution`] against this user's [`Pin`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    pub status: Status,
    pub fpr: Option<String>,
    pub detail: &'static str,
}

impl Verdict {
    pub const FORGED: Self = Self {
        status: Status::Mismatch,
        fpr: None,
        detail: "not signed by the key of the role that it names: impersonation",
    };
    pub const NO_KEY: Self =
        Self { status: Status::Unverified, fpr: None, detail: "the sender had no key to check it against" };

    /// The verdict on anything that `key`, the role's key in the log, has signed.
    pub(crate) fn from_key_and_pin(key: PublicKey, pin: Option<Pin>) -> Self {
        let (status, detail) = match pin {
            Some(pin) if pin.key != key => {
                return Self { detail: "signed by a key other than the one pinned here", ..Self::FORGED };
            }
            Some(Pin { is_confirmed: true, .. }) => (Status::Verified, "signed by the sender's confirmed key"),
            _ => (Status::FirstSight, "signed by the sender's pinned key, which nobody has confirmed here"),
        };
        Self { status, fpr: Some(key.compute_fingerprint()), detail }
    }
}
