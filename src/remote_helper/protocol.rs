//! The requests that git sends to a remote helper (`gitremote-helpers(7)`).

use anyhow::{Context, bail};

use crate::error::Result;
use crate::format::Oid;

#[derive(Debug, PartialEq)]
pub enum Request {
    Capabilities,
    Option(String),
    List {
        for_push: bool,
    },
    Fetch(Vec<Oid>),
    /// Each source, with its `+` if it is forced, and its destination.
    Push(Vec<(String, String)>),
}

impl Request {
    /// Returns `None` at the end of the input.
    pub fn read(lines: &mut impl Iterator<Item = String>) -> Result<Option<Self>> {
        let mut lines = lines.take_while(|line| !line.is_empty());
        let Some(line) = lines.next() else { return Ok(None) };
        let (command, arguments) = line.split_once(' ').unwrap_or((&line, ""));
        let batch = [line.clone()].into_iter().chain(lines);
        let parse_id = |line: String| line.split(' ').nth(1).unwrap_or_default().parse();
        let parse_refspec = |line: String| {
            line.strip_prefix("push ")?
                .rsplit_once(':')
                .map(|(source, destination)| (source.into(), destination.into()))
        };
        Ok(Some(match command {
            "capabilities" => Self::Capabilities,
            "option" => Self::Option(arguments.into()),
            "list" => Self::List { for_push: !arguments.is_empty() },
            "fetch" => Self::Fetch(batch.map(parse_id).collect::<Result<_, _>>()?),
            "push" => Self::Push(
                batch.map(parse_refspec).collect::<Option<_>>().context("git sent a push without a destination")?,
            ),
            _ => bail!("git sent `{line}`, which is not a supported command"),
        }))
    }
}
