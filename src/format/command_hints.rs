//! Commands suggested in hints. Each is written between backticks, and starts with `git confer`.

use super::Untrusted;

const COMMAND_START: &str = "`git confer ";

/// Replaces each suggested command, backticks included, for which `replace` returns text. `replace` is given the
/// subcommand's name, and all the arguments after `git confer`.
pub fn replace_suggested_commands(text: &str, mut replace: impl FnMut(&str, &str) -> Option<String>) -> String {
    let mut segments = text.split(COMMAND_START);
    let mut result = segments.next().unwrap_or_default().to_owned();
    for segment in segments {
        let replaced = segment.split_once('`').and_then(|(arguments, rest)| {
            Some(replace(arguments.split(' ').next().unwrap_or_default(), arguments)? + rest)
        });
        result += &replaced.unwrap_or_else(|| format!("{COMMAND_START}{segment}"));
    }
    result
}

/// Formats `text` as one word of a shell command.
pub fn quote_shell_word(text: impl ToString) -> String {
    shlex::try_quote(&Untrusted::from(text.to_string()).to_string()).unwrap_or_default().into()
}
