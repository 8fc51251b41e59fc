use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{Name, ParseError, THREADS_DIRECTORY, frontmatter};

pub const MANIFEST_PATH: &str = "confer.yaml";
/// The files by which confer-cli detects a hub.
pub const PEER_MARKER_PATH: &str = ".confer-version";
pub const PEER_ID_PATH: &str = ".confer-hub-id";

/// The directory layout for new messages. Readers accept messages at any depth.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Display, Serialize, Deserialize)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    /// By day, so that a send never rewrites a tree as large as the history.
    Paged,
    /// One directory per topic: the only layout that confer-cli reads completely.
    #[default]
    Flat,
}

impl Layout {
    /// Returns the directory for a message. `page` starts at 1, and later pages hold the overflow.
    pub fn get_directory(self, topic: &Name, time: Timestamp, page: usize) -> String {
        let page_suffix = if page > 1 { format!("-{page}") } else { String::new() };
        match self {
            Self::Paged => format!("{THREADS_DIRECTORY}/{topic}/{}{page_suffix}", time.strftime("%Y-%m/%d")),
            Self::Flat => format!("{THREADS_DIRECTORY}/{topic}{page_suffix}"),
        }
    }

    pub fn get_max_files_per_directory(self) -> usize {
        match self {
            Self::Paged => 256,
            Self::Flat => 100_000,
        }
    }
}

/// `confer.yaml` in the root commit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
pub struct Manifest {
    #[serde(default)]
    pub layout: Layout,
}

impl Manifest {
    const FORMAT_VERSION: u64 = 1;

    pub fn parse(bytes: &[u8]) -> Result<Self, ParseError> {
        #[derive(Deserialize)]
        struct Version {
            format: u64,
        }
        let text = frontmatter::decode_text(bytes)?;
        match frontmatter::parse_yaml::<Version>(&text)?.format {
            Self::FORMAT_VERSION => frontmatter::parse_yaml(&text),
            other => Err(ParseError::new(format!(
                "it has format {other}, and this git-confer reads format {}",
                Self::FORMAT_VERSION
            ))),
        }
    }

    /// The files of a new hub's root commit. `nonce` makes the commit id unique.
    pub fn build_initial_files(self, nonce: u128) -> Vec<(&'static str, String)> {
        let manifest = format!("format: {}\nlayout: {}\nnonce: '{nonce:032x}'\n", Self::FORMAT_VERSION, self.layout);
        let readme = "This is a git-confer hub. Its `main` is an append-only log of signed messages:\n\
            never rewrite it. To take part, run `git confer join <address> --role <name>`.\n";
        let mut files = vec![
            (MANIFEST_PATH, manifest),
            ("README.md", readme.into()),
            ("roles/.gitkeep", String::new()),
            ("threads/.gitkeep", String::new()),
        ];
        if self.layout == Layout::Flat {
            // A version below every confer-cli release, so that none is told to upgrade.
            files.push((PEER_MARKER_PATH, "0.1.0".into()));
            files.push((".gitignore", ".confer/\n".into()));
        }
        files
    }
}
