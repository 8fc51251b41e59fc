//! The locations of a client's files in an [`InstallScope`].

use std::path::PathBuf;

use super::InstallScope;
use crate::harness::{HarnessSpec, ServersFile};
use crate::process;

pub(crate) const SHARED_SKILLS_ROOT: &str = ".agents";
pub(crate) const SKILL_PATH: &str = "skills/git-confer/SKILL.md";

impl InstallScope {
    fn get_configured_directory(&self, client: &HarnessSpec) -> Option<PathBuf> {
        let (variable, subdirectory) = client.directory_variable?;
        let mut directory = self.get_directory_variable(variable)?;
        directory.extend(subdirectory);
        Some(directory)
    }

    pub(super) fn get_user_directory(&self, client: &HarnessSpec) -> PathBuf {
        self.get_configured_directory(client).unwrap_or_else(|| self.home.join(format!(".{}", client.name)))
    }

    pub(super) fn get_settings_directory(&self, client: &HarnessSpec) -> PathBuf {
        match &self.project {
            Some(project) => project.join(format!(".{}", client.name)),
            None => self.get_user_directory(client),
        }
    }

    /// Whether this user has a settings directory for `client`, which its first run creates.
    pub(super) fn has_user_settings(&self, client: &HarnessSpec) -> bool {
        self.get_user_directory(client).is_dir()
    }

    pub(crate) fn is_installed(&self, client: &HarnessSpec) -> bool {
        let programs = [client.name.into(), format!("{}-agent", client.name)];
        self.has_user_settings(client) || programs.iter().any(|program| process::find_executable(program).is_some())
    }

    pub(super) fn get_hooks_path(&self, client: &HarnessSpec) -> PathBuf {
        self.get_settings_directory(client).join(client.hooks_file)
    }

    pub(super) fn get_servers_path(&self, client: &HarnessSpec) -> PathBuf {
        match (&client.servers_file, &self.project) {
            (ServersFile::Json(name) | ServersFile::Toml(name), _) => self.get_settings_directory(client).join(name),
            (ServersFile::RootJson { project: name, .. }, Some(project)) => project.join(name),
            (ServersFile::RootJson { user: name, .. }, None) => {
                self.get_configured_directory(client).as_ref().unwrap_or(&self.home).join(name)
            }
        }
    }

    pub(super) fn get_skill_path(&self, client: &HarnessSpec) -> PathBuf {
        let shared_root = self.project.as_ref().unwrap_or(&self.home).join(SHARED_SKILLS_ROOT);
        if client.has_own_skills { self.get_settings_directory(client) } else { shared_root }.join(SKILL_PATH)
    }
}
