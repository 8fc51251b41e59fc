//! Installing with cargo, and completion in real shells.

use crate::docs::{get_repo_path, read_repo_file, session};
use crate::support::*;

#[test]
#[ignore = "tier 2: builds the crate three times, and needs man"]
fn install_guide_examples_run() {
    let test_env = TestEnvironment::new();
    let mut user = test_env.create_workspace("laptop", "work");
    let (home, get_env_path) =
        (std::env::home_dir().unwrap(), |name| std::env::var_os(name).map(std::path::PathBuf::from));
    // Cargo needs this machine's toolchain, and its registry configuration.
    user.env.extend(std::env::vars().filter(|(name, _)| {
        ["CARGO_HTTP", "CARGO_REGISTR", "RUSTUP_", "SSL_"].iter().any(|prefix| name.starts_with(prefix))
    }));
    let user = user
        .with_env("CARGO_HOME", get_env_path("CARGO_HOME").unwrap_or(home.join(".cargo")).display())
        .with_env("RUSTUP_HOME", get_env_path("RUSTUP_HOME").unwrap_or(home.join(".rustup")).display())
        .with_env("CARGO_INSTALL_ROOT", test_env.get_path("prefix").display())
        .with_env("CARGO_TARGET_DIR", format!("{}/install", env!("CARGO_TARGET_TMPDIR")))
        .with_env("CARGO_PROFILE_RELEASE_OPT_LEVEL", 0)
        .with_env("CARGO_PROFILE_RELEASE_LTO", "off")
        .with_env("PATH", format!("{}:{}", test_env.get_path("prefix/bin").display(), std::env::var("PATH").unwrap()));
    let checkout = get_repo_path("").display().to_string();
    user.run_shell_script(&format!(
        "mkdir git-confer && tar cf - -C '{checkout}' --exclude .git --exclude target . | tar xf - -C git-confer"
    ));
    user.with_directory("git-confer")
        .run_shell_script("git init -q && git add -A && git -c user.name=u -c user.email=u@example.test commit -qm m");
    let install_check = r#" && test -x "$CARGO_INSTALL_ROOT/bin/git-remote-confer" && git confer demo >/dev/null"#;
    let add_install_check = |line: &str| match line.contains("cargo install") && line.starts_with("$ ") {
        true => format!("$ rm -rf \"$CARGO_INSTALL_ROOT\"; {}{install_check}\n", &line[2..]),
        false => format!("{line}\n"),
    };
    session::run_console_blocks(
        &user,
        &read_repo_file("docs/install.md").lines().map(add_install_check).collect::<String>(),
    );
}

const BASH_COMPLETION_SCRIPT: &str = r#". /usr/share/bash-completion/bash_completion; _completion_loader git
COMP_LINE=$1 COMP_POINT=${#1}; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
__git_wrap__git_main; printf '%s\n' "${COMPREPLY[@]}""#;

/// Sends `$1` and a tab to an interactive zsh, then prints the completed line.
const ZSH_COMPLETION_SCRIPT: &str = r#"zmodload zsh/zpty; zpty shell zsh -f
zpty -w shell 'fpath+=(~/.local/share/zsh/site-functions); autoload compinit; compinit -u; show() { print "<$BUFFER>" END$?; }; zle -N show; bindkey -e "^T" show; echo READY$?'
zpty -r shell seen '*READY0*'; zpty -wn shell "$1"$'\t\x14'; zpty -r shell seen '*END0*'; print -r -- $seen"#;

#[test]
#[ignore = "tier 2: needs bash-completion, zsh and fish"]
fn shells_complete_commands_flags_and_values_after_git_confer() {
    let test_env = TestEnvironment::new();
    let user = test_env.create_workspace("laptop", "work");
    user.run_expect_success("setup completions");
    for (shell, script) in
        [("bash", BASH_COMPLETION_SCRIPT), ("zsh", ZSH_COMPLETION_SCRIPT), ("fish", "complete -C $argv[1]")]
    {
        user.write_file("script", script);
        for (input, expected) in [
            ("confirm-", "confirm-key"),
            ("note --rep", "--reply-to"),
            ("note --priority hi", "high"),
            ("hub mo", "move"),
        ] {
            let completions = user.run_shell_script(&format!("timeout 60 {shell} script 'git confer {input}'"));
            assert!(completions.contains(expected), "{shell}, {input}: {completions}");
        }
    }
}
