//! Keys, signature verification, trust levels and content screening. No I/O.

mod confusables;
mod key;
mod levels;
pub(crate) mod screen;
mod secrets;
mod signature;
mod verdict;
mod wake_policy;

pub use confusables::normalize_confusables;
pub(crate) use confusables::{NameSkeleton, find_similar_names, has_mixed_scripts};
pub use key::{PublicKey, SigningKey};
pub use levels::{FallbackPolicy, Origin, Provenance, Proximity, Tier};
pub use screen::detect_injection;
pub use secrets::find_secret;
pub use signature::{Signer, sign_commit};
pub(crate) use verdict::Pin;
pub(crate) use verdict::Signed;
pub use verdict::{Attribution, Status, Verdict};
pub use wake_policy::{WakeConditions, WakePolicy, may_start_turn};
