//! The operator's trust settings: confirmed keys, and the hub's tier and wake policy.

use serde::Deserialize;

use crate::error::{Code, Result};
use crate::format::Name;
use crate::replica::Replica;
use crate::trust::{Pin, Tier, WakePolicy};

/// A pinned key.
#[derive(Debug, Clone)]
pub(crate) struct KeyReport {
    pub role: Name,
    pub fingerprint: String,
    pub is_confirmed: bool,
}

/// A fingerprint that an operator has verified.
#[derive(Debug, Clone, Deserialize)]
pub(crate) struct KeyConfirmation {
    pub role: Name,
    #[serde(rename = "fpr")]
    pub fingerprint: String,
}

impl KeyReport {
    fn from_pin(role: Name, pin: Pin) -> Self {
        Self { role, fingerprint: pin.key.compute_fingerprint(), is_confirmed: pin.is_confirmed }
    }
}

/// Returns every pinned key, ordered by role.
pub(crate) fn list_keys(replica: &Replica) -> Result<Vec<KeyReport>> {
    Ok(replica.store.list_pins()?.into_iter().map(|(role, pin)| KeyReport::from_pin(role, pin)).collect())
}

fn get_pin(replica: &Replica, role: &Name) -> Result<Pin> {
    match replica.store.get_pin(role)? {
        Some(pin) => Ok(pin),
        None => replica.require_role(role).map(|role| Pin { key: role.key, is_confirmed: false }),
    }
}

/// Fails if `role` is unknown.
pub(crate) fn get_key(replica: &Replica, role: &Name) -> Result<KeyReport> {
    Ok(KeyReport::from_pin(role.clone(), get_pin(replica, role)?))
}

/// Atomic: if any fingerprint differs from its pinned key, no key is confirmed.
pub(crate) fn confirm_keys(replica: &Replica, confirmations: &[KeyConfirmation]) -> Result<Vec<KeyReport>> {
    let confirm_key = |KeyConfirmation { role, fingerprint }: &KeyConfirmation| {
        let key = get_pin(replica, role)?.key;
        let extract_digest = |fingerprint: &str| fingerprint.trim().rsplit(':').next().map(str::to_owned);
        if extract_digest(fingerprint) != extract_digest(&key.compute_fingerprint()) {
            let failure = Code::KeyMismatch
                .with_message(format!("the key pinned for {role} is {}, not {fingerprint}", key.compute_fingerprint()));
            return Err(failure
                .with_hint("nothing was confirmed; check the fingerprint with the role's operator, outside the hub")
                .into());
        }
        replica.store.pin_key(role, key, true)?;
        get_key(replica, role)
    };
    replica.store.with_write_transaction(|| confirmations.iter().map(confirm_key).collect())
}

/// Returns the tier that this user has assigned to the hub.
pub(crate) fn get_tier(replica: &Replica) -> Result<Tier> {
    Ok(replica.store.load_hub_record()?.tier)
}

/// Returns the policy that selects the senders whose messages may start a turn.
pub(crate) fn get_wake_policy(replica: &Replica) -> Result<WakePolicy> {
    Ok(replica.store.load_hub_record()?.wake_policy)
}

/// Sets `tier` and `wake_policy` atomically. `Tier::Foreign` resets the policy to `SameRepo`, and raising the tier
/// later does not restore it.
pub(crate) fn set_trust(
    replica: &Replica,
    tier: Option<Tier>,
    wake_policy: Option<WakePolicy>,
    is_confirmed: bool,
) -> Result<()> {
    let previous = replica.store.load_hub_record()?;
    let (tier, address) = (tier.unwrap_or(previous.tier), &replica.address);
    let is_policy_widened = wake_policy == Some(WakePolicy::Confirmed) && previous.wake_policy != WakePolicy::Confirmed;
    if is_policy_widened && tier == Tier::Foreign {
        let failure =
            Code::NotPermitted.with_message(format!("{address} is foreign, so its mail may not start a turn"));
        return Err(failure.with_hint("if you trust its operators, first run `git confer trust shared --yes`").into());
    }
    let risk = match tier > previous.tier {
        true => Some(format!("this would make every agent on this machine treat {address} as {tier}")),
        false => is_policy_widened
            .then(|| format!("this would let any confirmed sender on {address} start a turn in an idle agent")),
    };
    if let Some(risk) = risk.filter(|_| !is_confirmed) {
        return Err(Code::NeedsYes
            .with_message(risk)
            .with_hint("if you are its operator, run this again with --yes")
            .into());
    }
    let wake_policy =
        if tier == Tier::Foreign { WakePolicy::SameRepo } else { wake_policy.unwrap_or(previous.wake_policy) };
    replica.store.update_hub_record(|record| (record.tier, record.wake_policy) = (tier, wake_policy))
}
