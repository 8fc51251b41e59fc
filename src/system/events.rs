//! File system change notifications.

use std::path::Path;

use notify::event::EventKind;
use notify::{RecommendedWatcher, RecursiveMode, Watcher};

/// Reports changes in the watched directories until dropped. The OS may refuse a watch, so every caller also polls.
pub(crate) struct DirectoryWatcher(Option<RecommendedWatcher>);

impl DirectoryWatcher {
    /// `on_change` receives the changed path, or `None` if events were lost.
    pub(crate) fn new(on_change: impl Fn(Option<&Path>) + Send + 'static) -> Self {
        let on_event = move |event: notify::Result<notify::Event>| match event {
            Ok(event) if !event.need_rescan() => {
                let is_change = !matches!(event.kind, EventKind::Access(_));
                let is_lock = |path: &&Path| path.extension().is_some_and(|extension| extension == "lock");
                let changed_path = event.paths.last().map(AsRef::as_ref).filter(|path| is_change && !is_lock(path));
                changed_path.into_iter().for_each(|path| on_change(Some(path)));
            }
            _ => on_change(None),
        };
        Self(notify::recommended_watcher(on_event).ok())
    }

    /// Returns whether `directory` is now watched. Call it again after the directory is replaced.
    pub(crate) fn watch_directory(&mut self, directory: &Path) -> bool {
        self.0.as_mut().is_some_and(|watcher| watcher.watch(directory, RecursiveMode::NonRecursive).is_ok())
    }
}
