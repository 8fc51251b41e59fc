//! Search hits, and references to code.

use super::frame::QUOTE;
use super::{ToText, format_count, format_list};
use crate::format::{CodeRef, Untrusted};
use crate::query::{Citation, Discussion, Drift, SearchHit};

pub(crate) fn format_reference(reference: &CodeRef) -> String {
    let is_full_commit_id = reference.is_resolved() && reference.sha.raw().len() > 12;
    let abbreviated = CodeRef {
        sha: if is_full_commit_id {
            reference.sha.raw().chars().take(12).collect::<String>().into()
        } else {
            reference.sha.clone()
        },
        ..reference.clone()
    };
    Untrusted::from(abbreviated.to_string()).to_truncated_line(300)
}

impl Citation {
    pub(crate) fn describe_drift(&self) -> String {
        let drift = match self.drift {
            Drift::Unchanged => "unchanged since".into(),
            Drift::Moved(line_number) => format!("unchanged since, and now at line {line_number}"),
            Drift::Changed => "changed since".into(),
            Drift::Deleted => "deleted or renamed since".into(),
            Drift::Unmerged => "from a commit that this checkout's branch lacks".into(),
            Drift::Unavailable => "not in this checkout".into(),
        };
        format!("{drift}{}", if self.has_uncommitted_changes { "; the file has uncommitted edits here" } else { "" })
    }

    pub(crate) fn list_numbered_lines(&self) -> impl Iterator<Item = (u64, String)> {
        self.lines.iter().zip(self.first_line..=u64::MAX).map(|(line, line_number)| (line_number, line.to_multiline()))
    }

    pub(super) fn format_lines(&self) -> Vec<String> {
        let heading = format!("Ref ({}): {}", self.describe_drift(), format_reference(&self.reference));
        let omitted_line = (self.omitted_line_count > 0)
            .then(|| format!("      {QUOTE}and {}", format_count(self.omitted_line_count, "more line")));
        [heading]
            .into_iter()
            .chain(self.list_numbered_lines().map(|(line_number, line)| format!("{line_number:5} {QUOTE}{line}")))
            .chain(omitted_line)
            .collect()
    }
}

impl SearchHit {
    pub(in crate::render) fn format_snippet(&self) -> String {
        self.snippet.iter().map(|(fragment, _)| fragment.to_string()).collect()
    }
}

impl ToText for SearchHit {
    fn to_text(&self) -> String {
        let (line, snippet) = (self.view.to_text(), self.format_snippet());
        if line.ends_with(&snippet) { line } else { format!("{line}\n  {QUOTE}{snippet}") }
    }
}

impl ToText for Discussion {
    fn to_text(&self) -> String {
        let mut lines = vec![self.root.to_text()];
        for (view, references) in &self.mentions {
            if view.message.header.id != self.root.message.header.id {
                lines.push(format!("  {}", view.to_text()));
            }
            lines.push(format!("  {QUOTE}{}", format_list(references.iter().take(5).map(format_reference))));
        }
        lines.join("\n")
    }
}
