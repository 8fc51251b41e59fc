//! A module imports only from later rows of the table in `docs/architecture.md`.

use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};

use crate::docs::{get_repo_path, read_repo_file};

const SIDE_EFFECT_PATHS: &[&str] =
    &["std::fs", "std::env", "std::process", "std::net", "Timestamp::now", "println", "eprintln"];

fn list_sources(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| list_sources(&entry.unwrap().path())).collect(),
        Err(_) => path.extension().filter(|extension| *extension == "rs").map(|_| path.into()).into_iter().collect(),
    }
}

/// Collects every path that a file imports or names, with `super` resolved.
struct PathCollector {
    module: Vec<String>,
    paths: Vec<Vec<String>>,
}

impl PathCollector {
    fn add_path(&mut self, path: Vec<String>) {
        let parent_count = path.iter().take_while(|segment| *segment == "super").count();
        let base = if parent_count == 0 { &[] } else { &self.module[..self.module.len() - parent_count] };
        self.paths.push([base, &path[parent_count..]].concat());
    }

    fn add_use_tree(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let extend = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            syn::UseTree::Path(path) => self.add_use_tree(&extend(&path.ident), &path.tree),
            syn::UseTree::Name(name) => self.add_path(extend(&name.ident)),
            syn::UseTree::Rename(rename) => self.add_path(extend(&rename.ident)),
            syn::UseTree::Glob(_) => self.add_path(prefix.into()),
            syn::UseTree::Group(group) => group.items.iter().for_each(|item| self.add_use_tree(prefix, item)),
        }
    }
}

impl Visit<'_> for PathCollector {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use_tree(&[], &item.tree);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        self.module.push(item.ident.to_string());
        visit::visit_item_mod(self, item);
        self.module.pop();
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        let arguments =
            call.parse_body_with(syn::punctuated::Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated);
        arguments.iter().flatten().for_each(|argument| self.visit_expr(argument));
        self.visit_path(&call.path);
    }
}

/// `file` is relative to `src`.
fn find_violations(file: &Path, source: &str) -> Vec<String> {
    let document = read_repo_file("docs/architecture.md");
    let rows = document.split("| In `src/` |").nth(1).unwrap().lines().skip(2).take_while(|line| line.starts_with('|'));
    let rows: Vec<_> = rows.collect();
    let get_row_index = |module: &str| {
        let index = rows.iter().position(|row| row.split('|').nth(1).unwrap().contains(&format!("`{module}`")));
        index.unwrap_or_else(|| panic!("`{module}` is not in the table"))
    };
    let stem = file.with_extension("");
    let segments = stem.iter().map(|segment| segment.to_str().unwrap()).filter(|segment| *segment != "mod");
    let module: Vec<_> = ["crate"].into_iter().chain(segments).map(String::from).collect();
    let (layer, row_index) = (module[1].clone(), get_row_index(&module[1]));
    let mut collector = PathCollector { module, paths: Vec::new() };
    collector.visit_file(&syn::parse_file(source).unwrap());
    let is_violation = |path: &Vec<String>| match &path[..] {
        [root, import, ..] if root == "crate" => *import != layer && get_row_index(import) <= row_index,
        _ => {
            rows[row_index].contains("Pure") && SIDE_EFFECT_PATHS.iter().any(|effect| path.join("::").contains(effect))
        }
    };
    collector.paths.into_iter().filter(is_violation).map(|path| path.join("::")).collect()
}

#[test]
fn module_imports_only_from_lower_layers() {
    let root = get_repo_path("src");
    for file in list_sources(&root).iter().filter(|file| !file.ends_with("lib.rs")) {
        let violations = find_violations(file.strip_prefix(&root).unwrap(), &std::fs::read_to_string(file).unwrap());
        assert_eq!(violations, [""; 0], "{}", file.display());
    }
}

#[test]
fn every_import_syntax_is_checked() {
    for (source, expected) in [
        ("use super::super::seat::Seat;", "crate::seat::Seat"),
        ("use crate::{format::{Name, Oid}, git::Repo};", "crate::git::Repo"),
        ("use std::{fs, fmt};", "std::fs"),
        ("fn f() { format!(\"{}\", crate::cli::NAME); }", "crate::cli::NAME"),
    ] {
        assert_eq!(find_violations(Path::new("fold/board.rs"), source), [expected]);
    }
}

/// Rows are ordered, so a cycle needs an import from a higher row or from the same one.
#[test]
fn import_cycles_are_rejected() {
    for (file, import) in [("send/claim.rs", "crate::watch::Subscription"), ("web/pages.rs", "crate::setup::Plan")] {
        assert_eq!(find_violations(Path::new(file), &format!("use {import};")), [import]);
    }
}

#[test]
fn no_directory_but_cli_has_over_twenty_files() {
    let sources = list_sources(&get_repo_path("src"));
    for directory in sources.iter().filter_map(|file| file.parent()).filter(|directory| !directory.ends_with("cli")) {
        let file_count = sources.iter().filter(|file| file.parent() == Some(directory)).count();
        assert!(file_count <= 20, "{} has {file_count} files", directory.display());
    }
}
