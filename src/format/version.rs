use semver::{Version, VersionReq};

use super::ParseError;

/// The prefix of a heartbeat's `client` field, which the version follows.
pub const CLIENT: &str = "git-confer ";

pub fn get_client_version() -> Version {
    Version::parse(env!("CARGO_PKG_VERSION")).unwrap_or(Version::new(0, 0, 0))
}

/// Parses Cargo's range syntax, except that a bare version means `>=version`.
pub fn parse_version_range(text: &str) -> Result<VersionReq, ParseError> {
    let text = text.trim().trim_start_matches(['v', 'V']);
    let operator = if text.starts_with(|c: char| c.is_ascii_digit()) { ">=" } else { "" };
    let range = format!("{operator}{text}").parse();
    range.map_err(|error| {
        ParseError::new(format!("expected a version range such as `>=0.2.0`, or `*` for no requirement: {error}"))
    })
}
