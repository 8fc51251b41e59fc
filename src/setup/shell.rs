//! Installs man pages and completion scripts in the user's directories that `man` and the shells search.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap_complete::Shell;
use rustix::fs::{Access, access};

use super::{Edit, InstallScope, Plan};
use crate::error::Result;
use crate::{process, system};

pub(crate) const SHELLS: [Shell; 3] = [Shell::Bash, Shell::Zsh, Shell::Fish];

impl InstallScope {
    fn get_data_directory(&self) -> PathBuf {
        self.get_directory_variable("XDG_DATA_HOME").unwrap_or_else(|| self.home.join(".local/share"))
    }

    /// For each `<prefix>/bin` on `PATH`, `man` searches `<prefix>/share/man` with no setting.
    fn find_prefix_man_directory(&self) -> Option<PathBuf> {
        let bin = system::get_parent(&process::find_executable("git-confer")?).to_owned();
        let prefix = system::get_parent(&bin);
        (bin.ends_with("bin") && access(prefix, Access::WRITE_OK).is_ok()).then(|| prefix.join("share/man"))
    }

    pub(crate) fn plan_man_pages(&self, pages: &BTreeMap<String, String>, is_removal: bool) -> Result<Plan> {
        let (prefix, user_directory) = (self.find_prefix_man_directory(), self.get_data_directory().join("man"));
        let directories: Vec<_> = prefix.iter().chain([&user_directory]).take(if is_removal { 2 } else { 1 }).collect();
        let plan_edit = |directory: &PathBuf, name: &str, text: &String| {
            let path = directory.join(format!("man{}/{name}", name.rsplit('.').next().unwrap_or_default()));
            Edit::replace_file(path, (!is_removal).then(|| text.clone()))
        };
        let edits =
            directories.iter().flat_map(|directory| pages.iter().map(|(name, text)| plan_edit(directory, name, text)));
        let is_searched = prefix.is_some() || process::is_in_search_path("PATH", &self.home.join(".local/bin"));
        let step = format!(
            "add to your shell's profile: export MANPATH={}:",
            shlex::try_quote(&user_directory.to_string_lossy())?
        );
        let step = (!is_searched && !process::is_in_search_path("MANPATH", &user_directory)).then_some(step);
        Ok(Plan {
            name: "man".into(),
            grant: None,
            edits: edits.collect::<Result<_>>()?,
            steps: step.into_iter().collect(),
        })
    }

    /// If `script` is `None`, plans the removal of the completions for `shell`.
    pub(crate) fn plan_completions(&self, shell: Shell, script: Option<String>) -> Result<Plan> {
        let (data_directory, config_directory) = (
            self.get_data_directory(),
            self.get_directory_variable("XDG_CONFIG_HOME").unwrap_or_else(|| self.home.join(".config")),
        );
        let (path, step) = match shell {
            Shell::Zsh => {
                let directory = data_directory.join("zsh/site-functions");
                let step = format!(
                    "add to ~/.zshrc, before compinit: fpath+=({})",
                    shlex::try_quote(&directory.to_string_lossy())?
                );
                (directory.join("_git-confer"), Some(step))
            }
            Shell::Fish => (config_directory.join("fish/completions/git-confer.fish"), None),
            _ => (
                data_directory.join("bash-completion/completions/git-confer"),
                Some("have the bash-completion package installed".into()),
            ),
        };
        let steps = step.filter(|_| process::find_executable(&shell.to_string()).is_some()).into_iter().collect();
        let git_extension = script.as_ref().map(|_| include_str!("../../git-extensions/completion.fish").into());
        let git_extension = (shell == Shell::Fish)
            .then(|| Edit::replace_file(config_directory.join("fish/conf.d/git-confer.fish"), git_extension));
        let edits = [Edit::replace_file(path, script)].into_iter().chain(git_extension).collect::<Result<_>>()?;
        Ok(Plan { name: shell.to_string(), edits, grant: None, steps })
    }
}
