//! Detects credentials before they enter the append-only log.

/// Each entry is a description, its prefixes, and the minimum length after the prefix.
const TOKEN_PATTERNS: &[(&str, &[&str], usize)] = &[
    ("a GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], 20),
    ("a GitLab token", &["glpat-"], 20),
    ("a Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xapp-"], 16),
    ("an API key", &["sk-", "sk_live_", "rk_live_", "whsec_", "gsk_", "xai-"], 24),
    ("a Google API key", &["AIza"], 35),
    ("a Google OAuth secret", &["GOCSPX-"], 24),
    ("a cloud or shop token", &["dop_v1_", "dckr_pat_", "shpat_", "tskey-", "glrt-", "gldt-"], 20),
    ("a private key", &["AGE-SECRET-KEY-1"], 50),
    ("a package registry token", &["npm_", "pypi-AgE", "hf_"], 34),
];

const MAX_TOKEN_SCAN_BYTES: usize = 128;

/// Describes the kind of secret that `text` appears to contain. The secret itself is never returned.
pub fn find_secret(text: &str) -> Option<&'static str> {
    let is_key_header = |line: &str| line.contains("BEGIN") && line.contains("PRIVATE KEY") && line.contains("----");
    // The second marker is the base64 prefix of every OpenSSH private key.
    if text.lines().any(is_key_header)
        || ["PuTTY-User-Key-File-", "b3BlbnNzaC1rZXktdjEAAAAA"].iter().any(|marker| text.contains(marker))
    {
        return Some("a private key");
    }
    let text = strip_escapes(text);
    let dotted_words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-./".contains(c));
    if let Some(kind) = dotted_words.filter(|word| word.len() > 50).find_map(classify_dotted_token) {
        return Some(kind);
    }
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-').find_map(classify_token)
}

/// JSON, URL and ANSI escapes end in a letter or a digit, which would hide the start of a token after them.
fn strip_escapes(text: &str) -> String {
    let mut segments = text.split_inclusive(['\\', '%', '[']);
    let first = segments.next().unwrap_or_default().to_owned();
    segments.fold(first, |stripped, segment| {
        let rest = match stripped.as_bytes().last() {
            Some(b'\\') => segment.strip_prefix(['n', 'r', 't']).or_else(|| segment.strip_prefix("u00")?.get(2..)),
            Some(b'%') => segment.get(2..).filter(|_| segment.bytes().take(2).all(|byte| byte.is_ascii_hexdigit())),
            _ => segment.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix('m'),
        };
        stripped + rest.unwrap_or(segment)
    })
}

fn classify_dotted_token(word: &str) -> Option<&'static str> {
    match word.split('.').collect::<Vec<_>>()[..] {
        [head, claims, signature, ..]
            if head.starts_with("eyJ") && claims.starts_with("eyJ") && signature.len() >= 20 =>
        {
            Some("a JSON web token")
        }
        ["SG", id, secret, ..] if id.len() >= 20 && secret.len() >= 40 => Some("a SendGrid key"),
        ["//hooks", "slack", path, ..] if path.starts_with("com/services/T") && has_digit_and_uppercase(path) => {
            Some("a Slack webhook")
        }
        _ => None,
    }
}

fn classify_token(word: &str) -> Option<&'static str> {
    let is_uppercase = word.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    if word.len() == 20 && is_uppercase && (word.starts_with("AKIA") || word.starts_with("ASIA")) {
        return Some("an AWS access key");
    }
    // An identifier such as `npm_config_...` is made of short words; a token has a long random run.
    let is_mixed_case = |run: &str| run.chars().skip(1).any(char::is_uppercase) && run.contains(char::is_lowercase);
    let is_random = |rest: &str| {
        rest.split(['-', '_']).any(|run| run.len() >= 16 || (is_mixed_case(run) && has_digit_and_uppercase(rest)))
    };
    let starts = [0].into_iter().chain(word.match_indices(['_', '-']).map(|(index, _)| index + 1));
    starts.map(|start| &word[start..word.len().min(start + MAX_TOKEN_SCAN_BYTES)]).find_map(|part| {
        TOKEN_PATTERNS.iter().find_map(|&(kind, prefixes, min_length)| {
            let rest = prefixes.iter().find_map(|prefix| part.strip_prefix(prefix))?;
            (rest.len() >= min_length && is_random(rest)).then_some(kind)
        })
    })
}

fn has_digit_and_uppercase(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && text.contains(|c: char| c.is_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_detected_and_identifiers_are_not() {
        assert_eq!(find_secret(&format!("TOKEN=ghp_{}", "a1".repeat(18))), Some("a GitHub token"));
        assert_eq!(find_secret(&format!("'AKIA{}'", "A7".repeat(8))), Some("an AWS access key"));
        assert_eq!(find_secret("sk-learn-pipeline-for-the-nightly-job, task-123, ghp_ tokens"), None);
        assert_eq!(find_secret("branch sk-1234-fix-the-JSON-parser-overflow"), None);
        for prefix in ["line\\n", "\u{1b}[1;32m", "\\u001b[0m", "?token%3D", "_", "MY_KEY_", "\\u003d"] {
            assert_eq!(find_secret(&format!("{prefix}ghp_{}", "a1".repeat(18))), Some("a GitHub token"), "{prefix}");
        }
    }
}
