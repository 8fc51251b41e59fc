//! Maps commands to their equivalent MCP tools.

use crate::format::replace_suggested_commands;

/// The name under which `setup` registers the MCP server.
pub(crate) const SERVER_NAME: &str = "confer";

/// Advice that names a flag, with its wording for a tool call.
const FLAG_ADVICE: &[(&str, &str)] = &[
    (", or pass --allow-secret", ""),
    ("give --text, --body-file, or a body on stdin", "give `text`"),
    ("give --to <role>, --to <group> or --to all", "give `to`: roles, groups or \"all\""),
    ("put the rest in --text", "put the rest in `text`"),
    ("give more of the id, or --hub", "give more of the id"),
    ("`git confer read --last 20` lists recent ids", "the `inbox` and `board` tools list ids"),
];

pub(crate) fn find_equivalent_tool(command: &str) -> Option<&'static str> {
    Some(match command {
        "append" | "note" | "request" => "send",
        "ack" | "inbox" | "poll" | "status" => "inbox",
        "show" | "thread" => "thread",
        "wait" | "watch" => "wait",
        "requests" => "board",
        "claim" => "claim",
        "blocked" | "done" | "error" | "release" => "finish",
        "who" | "whoami" | "whois" => "who",
        _ => return None,
    })
}

/// Rewrites the advice in an MCP diagnostic, whose reader may have no usable shell.
pub(crate) fn rewrite_advice_for_mcp(text: &str) -> String {
    if text.starts_with("name one: --") {
        let hubs = text.split("--hub ").skip(1).filter_map(|rest| shlex::split(rest.split("; --").next()?)?.pop());
        let hubs = hubs.collect::<std::collections::BTreeSet<_>>();
        if hubs.len() > 1 {
            return format!("set the `hub` argument to one of: {}", super::format_list(hubs));
        }
    }
    let text = FLAG_ADVICE.iter().fold(text.to_owned(), |text, (shell_advice, tool)| text.replace(shell_advice, tool));
    replace_suggested_commands(&text, |command, arguments| {
        let tool = if arguments.contains("--wait") { "wait" } else { find_equivalent_tool(command)? };
        // `status` reports more than `inbox` does.
        (command != "status").then(|| format!("the `{tool}` tool"))
    })
}

/// Returns the hint for a failure of `command` in an agent's sandbox.
pub(crate) fn format_sandbox_hint(command: &str) -> String {
    match find_equivalent_tool(command) {
        Some(tool) => format!(
            "call the `{tool}` tool of the `{SERVER_NAME}` MCP server instead, which runs outside the sandbox; if \
             there is no such tool, ask your operator to run `git confer setup`"
        ),
        None => format!("no MCP tool does this, so ask your operator to run the {command} command outside the sandbox"),
    }
}
