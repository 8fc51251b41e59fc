//! Runs the `console` blocks of a page as one shell session.

use crate::support::Agent;

/// Whether `line` matches `pattern`, in which `...` is a wildcard.
fn matches_pattern(pattern: &str, line: &str) -> bool {
    match pattern.split_once("...") {
        None => pattern == line,
        Some((prefix, rest)) => line.strip_prefix(prefix).is_some_and(|line| {
            (0..=line.len()).filter_map(|offset| line.get(offset..)).any(|line| matches_pattern(rest, line))
        }),
    }
}

pub fn run_console_blocks(user: &Agent, markdown: &str) {
    let blocks = markdown.split("```console\n").skip(1).map(|block| block.split("```").next().unwrap());
    let expected: Vec<_> = blocks.flat_map(str::lines).collect();
    let build_step = |line: &&str| {
        let (command, quoted_line) = (line.strip_prefix("$ ")?, shlex::try_quote(line).unwrap());
        Some(format!("printf '%s\\n' {quoted_line}\n{{ {command}; }} 2>&1 || echo \"(exit $?)\"\n"))
    };
    let output = user.run_shell_script(&expected.iter().filter_map(build_step).collect::<String>());
    for (pattern, line) in expected.iter().zip(output.lines()) {
        assert!(matches_pattern(pattern, line), "expected: {pattern}\n   found: {line}\n\n{output}");
    }
    assert!(!expected.is_empty() && output.lines().count() == expected.len(), "{output}");
}
