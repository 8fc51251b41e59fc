use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use gix::url::Scheme;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Code, Result};

/// A hub's location, which is also its identity: a copy at another address is a different hub.
#[derive(Debug, Clone, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Address {
    /// Absolute, with symlinks resolved.
    Path(#[serde(with = "crate::format::path")] PathBuf),
    /// An SSH, HTTP or git URL, which the `git` program interprets.
    Url(String),
}

/// Each well-known SSH host, and the HTTPS host that serves the same repository paths, if one does.
const FORGE_HOSTS: &[(&str, Option<&str>)] = &[
    ("github.com", Some("github.com")),
    ("ssh.github.com", Some("github.com")),
    ("gitlab.com", Some("gitlab.com")),
    ("altssh.gitlab.com", Some("gitlab.com")),
    ("bitbucket.org", Some("bitbucket.org")),
    ("altssh.bitbucket.org", Some("bitbucket.org")),
    ("codeberg.org", Some("codeberg.org")),
    ("dev.azure.com", None),
    ("ssh.dev.azure.com", None),
];

impl Address {
    pub const HELPER_PREFIX: &str = "confer::";

    pub fn parse(input: &(impl AsRef<OsStr> + ?Sized), cwd: &Path) -> Result<Self> {
        let Some(text) = input.as_ref().to_str().map(str::trim) else {
            // Only a path can be invalid UTF-8.
            let bytes = input.as_ref().as_bytes();
            return Ok(Self::from_path(
                &cwd.join(OsStr::from_bytes(bytes.strip_prefix(Self::HELPER_PREFIX.as_bytes()).unwrap_or(bytes))),
            ));
        };
        let text = text.strip_prefix(Self::HELPER_PREFIX).unwrap_or(text);
        let before_slash = text.split('/').next().unwrap_or_default();
        let has_helper_prefix = before_slash.contains("::") && !before_slash.contains('[');
        if text.is_empty() || text.starts_with('-') || has_helper_prefix || text.contains(char::is_control) {
            let failure = Code::BadInput.with_message(format!("`{}` is not a hub address", strip_credentials(text)));
            return Err(failure.with_hint("give a path, user@host:path, or an ssh:// or https:// URL").into());
        }
        if text
            .split_once("://")
            .and_then(|(_, url)| split_credentials(url).0)
            .is_some_and(|credentials| credentials.contains('/'))
        {
            let failure = Code::BadInput.with_message("the password in the hub's address has a `/`");
            return Err(failure.with_hint("write it as %2F, or keep it in one of git's credential helpers").into());
        }
        Ok(match text.strip_prefix("file://") {
            None if before_slash.contains(':') => Self::Url(text.trim_end_matches('/').into()),
            // The shell does not expand `~` after `confer::`.
            None if let Some((path, home)) = text.strip_prefix("~/").zip(std::env::home_dir()) => {
                Self::from_path(&home.join(path))
            }
            path => Self::from_path(&cwd.join(path.unwrap_or(text))),
        })
    }

    /// Returns the same address whether or not `path` exists yet.
    pub(crate) fn from_path(path: &Path) -> Self {
        Self::Path(resolve_path(path))
    }

    /// Returns the last component of the address, without `.git`.
    pub(crate) fn get_short_name(&self) -> String {
        let address = self.to_string();
        let last_component = address.rsplit(['/', ':']).next().unwrap_or_default();
        let safe_characters = last_component
            .trim_end_matches(".git")
            .chars()
            .filter(|&character| character.is_ascii_alphanumeric() || character == '-');
        safe_characters.take(40).collect()
    }

    /// Returns a directory name that is unique to this address.
    pub fn get_directory_name(&self) -> String {
        format!("{}-{}", self.get_short_name(), hex::encode(&Sha256::digest(self.to_string())[..10]))
    }

    fn parse_url(&self) -> Option<gix::Url> {
        let Self::Url(url) = self else { return None };
        gix::Url::try_from(url.as_str()).ok()
    }

    pub(crate) fn is_ssh(&self) -> bool {
        self.parse_url().is_some_and(|url| url.scheme == Scheme::Ssh)
    }

    /// Whether the host is assumed to rate-limit requests, as the well-known hosts and most git HTTP servers do.
    pub(crate) fn is_forge(&self) -> bool {
        self.is_http()
            || self.parse_url().is_some_and(|url| FORGE_HOSTS.iter().any(|(host, _)| url.host() == Some(host)))
    }

    pub(crate) fn is_http(&self) -> bool {
        self.parse_url().is_some_and(|url| matches!(url.scheme, Scheme::Http | Scheme::Https))
    }

    /// Whether it has the shape of a forge's SSH address, where a web front end may publish the repository: the shared
    /// account `git`, or an `owner/name` path.
    pub(super) fn resembles_forge(&self) -> bool {
        let is_owner_and_name = |path: &str| !path.starts_with(['/', '~']) && path.contains('/');
        self.is_forge()
            || self.parse_url().is_some_and(|url| url.user() == Some("git") || is_owner_and_name(&url.path.to_string()))
    }

    pub(crate) fn has_credentials(&self) -> bool {
        self.as_os_str_with_credentials() != &*self.to_string()
    }

    /// Returns the URL's password or token, unless it is short enough to match a word in ordinary text.
    pub fn get_secret(&self) -> Option<&str> {
        let Self::Url(url) = self else { return None };
        let credentials = split_credentials(url.split_once("://")?.1).0?;
        let secret = credentials
            .split_once(':')
            .map(|(_, password)| password)
            .or(Some(credentials).filter(|credentials| credentials.len() >= 20));
        secret.filter(|secret| secret.len() >= 6)
    }

    /// Returns the URL at which an unauthenticated client would try to read the hub.
    pub(super) fn to_anonymous(&self) -> Option<Self> {
        let url = self.parse_url()?;
        match url.scheme {
            Scheme::Http | Scheme::Https | Scheme::Git => Some(Self::Url(self.to_string())),
            Scheme::Ssh => {
                let https_host = FORGE_HOSTS.iter().find(|(host, _)| url.host() == Some(host))?.1?;
                Some(Self::Url(format!("https://{https_host}/{}", url.path.to_string().trim_start_matches('/'))))
            }
            _ => None,
        }
    }

    /// The form that git and [`Address::parse`] accept. Unlike `Display`, it includes any credentials.
    pub(crate) fn as_os_str_with_credentials(&self) -> &OsStr {
        match self {
            Self::Path(path) => path.as_os_str(),
            Self::Url(url) => url.as_ref(),
        }
    }
}

/// Resolves the symlinks in the longest prefix of `path` that exists.
pub(crate) fn resolve_path(path: &Path) -> PathBuf {
    let mut resolved_path = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(resolved_path.pop()),
            component => resolved_path.push(component),
        }
        resolved_path = resolved_path.canonicalize().unwrap_or(resolved_path);
    }
    resolved_path
}

/// Removes the credentials from every URL in `text`. An SSH URL keeps its user name, which is not secret.
pub fn strip_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let mut stripped = parts.next().unwrap_or_default().to_owned();
    for component in parts {
        let (credentials, rest) = split_credentials(component);
        let user =
            credentials.filter(|_| stripped.ends_with("ssh")).and_then(|credentials| credentials.split(':').next());
        stripped = format!("{stripped}://{}{rest}", user.map(|user| format!("{user}@")).unwrap_or_default());
    }
    stripped
}

/// Splits the text after `://` into credentials and remainder. The password may contain unescaped characters.
fn split_credentials(url: &str) -> (Option<&str>, &str) {
    let word = url.split(char::is_whitespace).next().unwrap_or_default();
    let authority = word.split('/').next().unwrap_or_default();
    let is_port = |text: &str| text.trim_end_matches(['\'', '"', '`']).parse::<u16>().is_ok() || text.ends_with(']');
    let is_truncated =
        authority.rsplit('@').next().and_then(|host| host.rsplit_once(':')).is_some_and(|(_, end)| !is_port(end));
    match if is_truncated { word } else { authority }.rfind('@') {
        Some(index) => (Some(&url[..index]), &url[index + 1..]),
        None => (None, url),
    }
}

/// Credentials are not part of a hub's identity, and are never displayed.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Url(url) => f.write_str(&strip_credentials(url)),
        }
    }
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address> {
        Address::parse(text, Path::new("/nowhere/project"))
    }

    #[test]
    fn equivalent_inputs_parse_to_the_same_address() {
        for text in ["../hub.git/", "confer::/nowhere/./hub.git", "file:///nowhere/hub.git"] {
            assert_eq!(parse(text).unwrap(), Address::Path("/nowhere/hub.git".into()));
        }
        let with_token = parse("https://me:token@example.test/a@b/hub.git/").unwrap();
        assert_eq!(with_token.to_string(), "https://example.test/a@b/hub.git");
        assert!(parse("git@github.com:org/hub.git").unwrap().is_forge() && !parse("box:hub.git").unwrap().is_forge());
    }

    #[test]
    fn credentials_are_stripped_from_every_url_in_text() {
        for (text, expected) in [
            (
                "could not read Password for 'https://token@example.test': no",
                "could not read Password for 'https://example.test': no",
            ),
            ("HTTPS://me:pass/word@example.test:8443/hub", "HTTPS://example.test:8443/hub"),
            ("ssh://me:pw@example.test/a@b http://[::1]/a@b", "ssh://me@example.test/a@b http://[::1]/a@b"),
        ] {
            assert_eq!(strip_credentials(text), expected);
        }
    }

    #[test]
    fn options_and_helper_commands_are_rejected_as_addresses() {
        for text in ["", "--upload-pack=x", "ext::sh -c x", "confer::confer::x"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
