//! The released names of enum variants. They are literals, so renaming a variant does not change the output.

use crate::admin::{CheckSubject, OldHubState, RecoveryOutcome};
use crate::fold::liveness::Liveness;
use crate::git::hooks::Hook;
use crate::query::Drift;
use crate::send::Delivery;
use crate::state::OutboxStatus;
use crate::trust::{FallbackPolicy, Proximity, Status};
use crate::watch::{ListenerState, NotificationChannel};

pub(crate) trait OutputName {
    fn get_name(&self) -> &'static str;
}

macro_rules! define_names {
    ($($type:ty { $($variant:ident => $name:literal),* $(,)? })*) => {$(
        impl OutputName for $type {
            fn get_name(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $name),*
                }
            }
        }
    )*};
}

define_names! {
    NotificationChannel { FileEvents => "file-events", LongPoll => "long-poll", Polling => "polling" }
    Delivery { Published => "published", Queued => "queued", Unchanged => "unchanged" }
    Drift {
        Unchanged => "unchanged",
        Moved => "moved",
        Changed => "changed",
        Deleted => "deleted",
        Unmerged => "unmerged",
        Unavailable => "unavailable",
    }
    Hook { PostMerge => "post-merge", ReferenceTransaction => "reference-transaction", PreReceive => "pre-receive" }
    FallbackPolicy { AskOperator => "ask_operator", FailClosed => "fail_closed" }
    ListenerState { Watching => "watching", Waiting => "waiting", Stalled => "stalled", NotListening => "not-listening" }
    Liveness { Up => "up", Idle => "idle", Down => "down" }
    OldHubState { Closed => "closed", Unchanged => "untouched", Unreachable => "unreached" }
    OutboxStatus { Queued => "queued", InDoubt => "unknown", Refused => "refused" }
    Proximity { SameRepo => "same_repo", SameHost => "same_host", Relay => "relay", Unknown => "unknown" }
    RecoveryOutcome {
        NotNeeded => "not-needed",
        FastForwarded => "fast-forwarded",
        Merged => "merged",
        Accepted => "accepted",
        Resolved => "resolved",
    }
    Status { Verified => "verified", FirstSight => "first-sight", Mismatch => "mismatch", Unverified => "unverified" }
    CheckSubject {
        Permissions => "permissions",
        Helper => "helper",
        Seat => "seat",
        Reachable => "reachable",
        Key => "key",
        ConfirmedKeys => "confirmed-keys",
        Alarms => "alarms",
        Outbox => "outbox",
        Clock => "clock",
        Heartbeats => "heartbeats",
        Hooks => "hooks",
        SecondCopy => "second-copy",
        Private => "private",
        Waking => "waking",
        Harnesses => "harnesses",
    }
}
