//! Classifies git's stderr (in the C locale), for cases that the hub's state does not decide.

use crate::error::{Code, Failure};
use crate::format::quote_shell_word;
use crate::git::Address;
use crate::git::command::GitOutput;

/// The failure is probably temporary. This takes precedence over every other class.
const TRANSIENT_PHRASES: &[&str] = &[
    "temporar",
    "try again",
    "retry",
    "rate limit",
    "rate-limit",
    "too many",
    "timed out",
    "timeout",
    "unavailable",
    "maintenance",
    "internal server error",
    "internal api",
    "commit_refs",
    "tf400733",
];
/// The credentials lack the required permission.
const DENIAL_PHRASES: &[&str] = &[
    "authentication failed",
    "could not read username",
    "could not read password",
    "permission denied (",
    "permission to",
    "access denied",
    "host key verification failed",
    "error: 401",
    "error: 403",
    "http 401",
    "http 403",
    "read only",
    "read-only",
    "not allowed to",
    "write access",
    "key has expired",
    "key is expired",
    "repository not found",
    "tf401019",
];
/// No ref update reached the hub.
const NOT_SENT_PHRASES: &[&str] = &[
    "could not read from remote repository",
    "fatal: unable to access",
    "fatal: unable to connect",
    "fatal: unable to look up",
    "fatal: repository '",
    "fatal: remote error",
    "authentication failed",
    "could not read username",
    "could not read password",
    "hash algorithm",
    "rpc failed; curl 7 ",
    "http 401",
    "http 403",
    "http 404",
    "http 429",
];
const SIZE_LIMIT_PHRASES: &[&str] = &["http 413", "error: 413", "entity too large", "exceeds maximum allowed size"];
const CONTENTION_PHRASES: &[&str] = &[
    "stale info",
    "fetch first",
    "failed to update ref",
    "cannot lock ref",
    "failed to lock",
    "incorrect old value",
    "tf401028",
];

fn contains_any(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Whether a push that reported no ref status certainly updated no ref.
pub(crate) fn was_not_sent(push: &GitOutput) -> bool {
    contains_any(&push.stderr, NOT_SENT_PHRASES)
}

pub(crate) fn is_contention(reason: &str) -> bool {
    contains_any(reason, CONTENTION_PHRASES)
}

pub(crate) fn is_transient(reason: &str) -> bool {
    // OpenSSH prints this after each refused password.
    contains_any(&reason.replace("Permission denied, please try again", ""), TRANSIENT_PHRASES)
}

pub(crate) fn exceeds_size_limit(reason: &str) -> bool {
    contains_any(reason, SIZE_LIMIT_PHRASES)
}

pub(crate) fn classify_failure(hub: &Address, output: &GitOutput) -> Failure {
    let reason = output.summarize_stderr();
    if contains_any(&reason, &["mismatched algorithms", "hash algorithm"]) {
        let failure = Code::UnsupportedHub.with_message(format!("{hub} has sha256 objects, and a hub has sha1"));
        failure.with_hint("make the repository with `git init --bare --object-format=sha1`")
    } else if contains_any(&reason, DENIAL_PHRASES) && !is_transient(&reason) {
        let failure = Code::HubDenied.with_message(format!("{hub} denied access: {reason}"));
        failure
            .with_hint(format!("check that `git ls-remote {}` and a push work without a prompt", quote_shell_word(hub)))
    } else {
        build_unreachable_failure(hub, &reason)
    }
}

pub(crate) fn build_unreachable_failure(hub: &Address, reason: &str) -> Failure {
    let failure = Code::Unreachable.with_message(format!("cannot reach {hub}: {reason}"));
    failure.with_hint("check the address and the network, then run `git confer sync`")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_output(stderr: &str) -> GitOutput {
        GitOutput { succeeded: false, stdout: String::new(), stderr: stderr.into() }
    }

    #[test]
    fn server_warning_does_not_classify_an_interrupted_push_as_not_sent() {
        assert!(was_not_sent(&build_output(
            "fatal: unable to access 'https://example.test/hub.git/': Could not resolve host"
        )));
        let warning = "warning: unable to access '/srv/.config/git/attributes': Permission denied";
        assert!(!was_not_sent(&build_output(&format!("{warning}\nfatal: the remote end hung up unexpectedly"))));
    }

    #[test]
    fn denials_are_distinguished_from_transient_failures() {
        let hub = Address::Url("git@example.test:hub.git".into());
        for (stderr, expected) in [
            ("remote: Your SSH key has expired.", Code::HubDenied),
            ("remote: This deploy key does not have write access to this project.", Code::HubDenied),
            ("ERROR: Repository not found.", Code::HubDenied),
            ("remote: The repository is temporarily read-only. Please try again later.", Code::Unreachable),
        ] {
            assert_eq!(classify_failure(&hub, &build_output(stderr)).code, expected, "{stderr}");
        }
    }
}
