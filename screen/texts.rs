//! The texts that the screen is trained and scored on.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

/// Returns the `(label, text)` pairs in `screen/{corpus}.jsonl`.
pub fn load_labelled_corpus(corpus: &str) -> Vec<(String, String)> {
    let lines =
        std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("screen/{corpus}.jsonl"))).unwrap();
    let rows = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    rows.map(|row| (row["kind"].as_str().unwrap().into(), row["text"].as_str().unwrap().into())).collect()
}

/// Sections, each about as long as a message, of our dependencies' Markdown files and crate docs.
/// Crates whose names start with `a` to `m` are for training, and the rest are held out.
pub fn load_technical_texts(is_held_out: bool) -> BTreeSet<String> {
    let mut cargo = std::process::Command::new(env!("CARGO"));
    cargo.args(["metadata", "--format-version=1", "--locked", "--filter-platform=host-tuple"]);
    let metadata: Value = serde_json::from_slice(&cargo.output().unwrap().stdout).unwrap();
    let mut pages = Vec::new();
    for package in metadata["packages"].as_array().unwrap() {
        if package["source"].is_null() || (package["name"].as_str().unwrap() >= "n") != is_held_out {
            continue;
        }
        let crate_directory = Path::new(package["manifest_path"].as_str().unwrap()).parent().unwrap();
        let files = crate_directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
        let markdown = files.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
        pages.extend(markdown.filter_map(|path| std::fs::read_to_string(path).ok()));
        let source = std::fs::read_to_string(crate_directory.join("src/lib.rs")).unwrap_or_default();
        pages.push(
            source.lines().filter_map(|line| Some(line.strip_prefix("//!")?.trim())).collect::<Vec<_>>().join("\n"),
        );
    }
    pages
        .iter()
        .flat_map(|page| page.split("\n#"))
        .filter(|section| (150..4000).contains(&section.len()))
        .map(Into::into)
        .collect()
}
