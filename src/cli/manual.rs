//! Man pages and shell completions, generated from the clap definition.

use std::collections::BTreeMap;

use clap_complete::Shell;

use crate::error::Result;

/// Generated from `docs/`.
const TOPIC_PAGES: [(&str, &str); 4] = [
    ("git-remote-confer.1", include_str!("../../man/git-remote-confer.1")),
    ("confer-hub.5", include_str!("../../man/confer-hub.5")),
    ("confer-hooks.7", include_str!("../../man/confer-hooks.7")),
    ("confer-trust.7", include_str!("../../man/confer-trust.7")),
];

/// Returns every man page, keyed by file name.
pub fn render_man_pages() -> Result<BTreeMap<String, String>> {
    let mut root = super::build_command().disable_help_subcommand(true);
    root.build();
    let (mut pages, mut commands) =
        (BTreeMap::from(TOPIC_PAGES.map(|(name, text)| (name.into(), text.into()))), vec![&root]);
    while let Some(command) = commands.pop() {
        commands.extend(command.get_subcommands());
        let (page, mut roff) = (clap_mangen::Man::new(command.clone()).source("git-confer"), Vec::new());
        page.render(&mut roff)?;
        pages.insert(page.get_filename(), String::from_utf8(roff)?);
    }
    Ok(pages)
}

/// The script completes `git-confer`, the name that each shell's git completion looks up.
pub(crate) fn generate_completions(shell: Shell) -> Result<String> {
    // The bash script from clap_complete cannot complete subcommands if the binary name contains a hyphen.
    let (name, wrapper_script) = match shell {
        Shell::Bash => ("gitconfer", include_str!("../../git-extensions/completion.bash")),
        _ => ("git-confer", ""),
    };
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut super::build_command(), name, &mut script);
    Ok(String::from_utf8(script)? + wrapper_script)
}
