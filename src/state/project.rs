//! The hubs that each project has joined. A project is a git repository with all its worktrees.

use serde::{Deserialize, Serialize};

use super::binding::{read_id, replace_item, write_id};
use super::{Home, Place};
use crate::error::Result;
use crate::format::Name;
use crate::git::Address;
use crate::system::FileLock;

pub(super) const PROJECT_ID_FILE: &str = "project";

#[derive(Default, Serialize, Deserialize)]
struct ProjectRecord {
    /// The address of the project's own hub, if that has moved from the default path.
    #[serde(rename = "own", default, skip_serializing_if = "Option::is_none")]
    moved_own_hub: Option<Address>,
    hubs: Vec<Address>,
}

impl Place {
    /// Returns `None` outside a repository, and until the project has joined a hub.
    pub(crate) fn get_project_id(&self) -> Result<Option<Name>> {
        self.find_in_worktree_or_superproject(|worktree| read_id(&worktree.common_repo, PROJECT_ID_FILE))
    }

    fn ensure_project_id(&self, _lock: &FileLock) -> Result<Option<Name>> {
        match (self.get_project_id()?, &self.worktree) {
            (None, Some(worktree)) => {
                write_id(&worktree.common_repo, PROJECT_ID_FILE, &worktree.get_project_name()).map(Some)
            }
            (project, _) => Ok(project),
        }
    }

    fn get_default_hub_address(&self, project: &Name) -> Address {
        Address::from_path(&self.home.get_state_path("projects").join(format!("{project}.git")))
    }

    /// Returns the default address of the project's own hub, which may not exist.
    pub(crate) fn resolve_own_hub(&self, lock: &FileLock) -> Result<Option<Address>> {
        Ok(self.ensure_project_id(lock)?.map(|project| self.get_default_hub_address(&project)))
    }

    /// Returns the project's own hub if it has one, and otherwise every hub that it has joined.
    pub(crate) fn list_project_hubs(&self) -> Result<Vec<Address>> {
        let Some(project) = self.get_project_id()? else { return Ok(Vec::new()) };
        let ProjectRecord { moved_own_hub: own, hubs } =
            Home::load_state_file(&self.get_record_path("projects", project.as_str()))?.unwrap_or_default();
        let own_hub = own.unwrap_or_else(|| self.get_default_hub_address(&project));
        Ok(if hubs.contains(&own_hub) { vec![own_hub] } else { hubs })
    }

    pub(crate) fn add_project_hub(&self, hub: &Address, lock: &FileLock) -> Result<()> {
        let Some(project) = self.ensure_project_id(lock)? else { return Ok(()) };
        let file = self.get_record_path("projects", project.as_str());
        let mut project = Home::load_state_file::<ProjectRecord>(&file)?.unwrap_or_default();
        if project.hubs.contains(hub) {
            return Ok(());
        }
        project.hubs.push(hub.clone());
        Home::save_state_file(&file, project)
    }

    pub(super) fn replace_project_hub_address(&self, from: &Address, to: &Address) -> Result<()> {
        for (file, mut project) in self.load_records::<ProjectRecord>("projects")? {
            if replace_item(&mut project.hubs, from, to) {
                let is_own_hub = project
                    .moved_own_hub
                    .as_ref()
                    .map_or(*from == Address::from_path(&file.with_extension("git")), |own_hub| own_hub == from);
                project.moved_own_hub = is_own_hub.then(|| to.clone()).or(project.moved_own_hub);
                Home::save_state_file(&file, project)?;
            }
        }
        Ok(())
    }
}
