//! The ancestors of a commit on the side branch of a merge.

/// Positions that are certainly ancestors: `..=prefix_end` and `range_start..=position`. An unusual graph may have
/// more, which makes two ordered transitions count as concurrent, and never the reverse.
#[derive(Clone, Copy)]
pub(super) struct Ancestry {
    pub prefix_end: i64,
    pub range_start: i64,
    pub position: i64,
}

impl Ancestry {
    /// A commit on the main line descends from every commit before it.
    pub(crate) fn for_main_line(position: i64) -> Self {
        Self { prefix_end: position, range_start: position, position }
    }

    pub(crate) fn from_parents(position: i64, mut parents: Vec<Self>) -> Self {
        let prefix_end = parents.iter().map(|parent| parent.prefix_end).max().unwrap_or(0);
        parents.sort_by_key(|parent| -parent.position);
        let extend_range = |start: i64, parent: &Self| {
            if parent.position + 1 >= start { start.min(parent.range_start) } else { start }
        };
        let start = parents.iter().fold(position, extend_range);
        if start <= prefix_end + 1 {
            Self::for_main_line(position)
        } else {
            Self { prefix_end, range_start: start, position }
        }
    }

    pub(crate) fn contains(&self, position: i64) -> bool {
        position <= self.prefix_end || (self.range_start..=self.position).contains(&position)
    }
}
