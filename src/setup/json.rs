//! Edits a JSON settings file by byte range, so that all other bytes, comments and the layout are preserved.

use std::ops::Range;

use anyhow::{Context as _, anyhow, bail};
use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions, ParseResult};
use serde::Serialize;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::{Value, json};

use crate::error::Result;

const BOM: &str = "\u{feff}";
const DEFAULT_INDENT: &str = "  ";

/// A JSON object and its source text. A `path` lists object keys and decimal array indexes.
pub(crate) struct JsonDocument {
    text: String,
    has_bom: bool,
    allows_comments: bool,
    value: Value,
}

/// The byte ranges of an object or array, and of its properties or elements.
struct Container {
    range: Range<usize>,
    children: Vec<Range<usize>>,
}

impl JsonDocument {
    /// A blank `text` is an empty object.
    pub(crate) fn parse(text: &str, allows_comments: bool) -> Result<Self> {
        let (has_bom, text) = (text.starts_with(BOM), text.trim_start_matches(BOM));
        let mut document = Self { text: text.into(), has_bom, allows_comments, value: Value::Null };
        if document.parse_tree()?.value.is_none() {
            document.text += if text.trim().is_empty() || text.ends_with('\n') { "{}\n" } else { "\n{}\n" };
        }
        document.replace_range(0..0, "")?;
        anyhow::ensure!(document.value.is_object(), "it is not a JSON object");
        Ok(document)
    }

    /// Returns `None` if the file would hold only an empty object.
    pub(crate) fn into_text(self) -> Option<String> {
        let is_empty = self.text.split_whitespace().collect::<String>() == "{}";
        (!is_empty).then(|| format!("{}{}", if self.has_bom { BOM } else { "" }, self.text))
    }

    pub(crate) fn get_root(&self) -> &Value {
        &self.value
    }

    pub(crate) fn get_value(&self, path: &[&str]) -> Option<&Value> {
        path.iter().try_fold(&self.value, |value, segment| match value {
            Value::Array(elements) => elements.get(segment.parse::<usize>().ok()?),
            value => value.get(segment),
        })
    }

    /// Creates the missing objects along `path`.
    pub(crate) fn set_value(&mut self, path: &[&str], value: Value) -> Result<()> {
        let (key, parent) = path.split_last().context("the path is empty")?;
        match (self.get_value(path), self.get_value(parent)) {
            (Some(current), _) if *current == value => Ok(()),
            (Some(_), _) => self.replace_range(self.locate(path)?.range, &value.to_string()),
            (None, Some(Value::Object(_))) => self.insert_child(parent, Some(key), &value),
            (None, Some(_)) => bail!("`{}` is not an object", parent.join(".")),
            (None, None) => self.set_value(parent, json!({ *key: value })),
        }
    }

    /// Creates the array if it is missing.
    pub(crate) fn append_element(&mut self, path: &[&str], element: Value) -> Result<()> {
        match self.get_value(path) {
            Some(Value::Array(_)) => self.insert_child(path, None, &element),
            Some(_) => bail!("`{}` is not a list", path.join(".")),
            None => self.set_value(path, json!([element])),
        }
    }

    /// Adds `element` to the array at `path`, or with `is_member` false removes it.
    pub(crate) fn set_membership(&mut self, path: &[&str], element: &str, is_member: bool) -> Result<()> {
        let elements = self.get_value(path).and_then(Value::as_array);
        match elements.and_then(|elements| elements.iter().position(|candidate| candidate == element)) {
            None if is_member => self.append_element(path, element.into()),
            Some(index) if !is_member => self.remove_value(&[path, &[&index.to_string()]].concat()),
            _ => Ok(()),
        }
    }

    /// Also removes each ancestor that this leaves empty, except the root.
    pub(crate) fn remove_value(&mut self, path: &[&str]) -> Result<()> {
        let Some((_, parent)) = path.split_last().filter(|_| self.get_value(path).is_some()) else { return Ok(()) };
        let (end, Container { range, children }) = (self.locate(path)?.range.end, self.locate(parent)?);
        let index = children.iter().position(|child| child.end == end).context("the value has no parent")?;
        let child = &children[index];
        let with_leading_space = self.text[..child.start].trim_end().len()..child.end;
        if let Some(previous) = index.checked_sub(1).map(|index| &children[index]) {
            let comma = self.find_comma(previous.end..child.start)?;
            // A line comment between the two keeps the newline that terminates it.
            let follows_comma = with_leading_space.start == comma.end;
            self.text.replace_range(if follows_comma { with_leading_space } else { child.clone() }, "");
            self.replace_range(comma, "")
        } else if let Some(next) = children.get(1) {
            let comma = self.find_comma(child.end..next.start)?;
            let end = self.text.len() - self.text[comma.end..].trim_start().len();
            self.text.replace_range(comma.start..end, "");
            self.replace_range(child.clone(), "")
        } else if self.text[range.start + 1..range.end - 1].trim() != &self.text[child.clone()] {
            // The container also holds a comment.
            self.replace_range(child.clone(), "")
        } else {
            self.replace_range(range.start + 1..range.end - 1, "")?;
            self.remove_value(parent)
        }
    }

    /// Follows the layout of the container's last child: on a line of its own, or on the same line.
    fn insert_child(&mut self, path: &[&str], key: Option<&str>, value: &Value) -> Result<()> {
        let Container { range, children } = self.locate(path)?;
        let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let format_child = |indent: Option<&str>| {
            let separator = if indent.is_some() || self.text.contains("\": ") { ": " } else { ":" };
            let key = key.map(|key| format!("{}{separator}", json!(key))).unwrap_or_default();
            let Some(indent) = indent else { return anyhow::Ok(format!("{key}{value}")) };
            let (mut bytes, unit) = (Vec::new(), self.get_indent_unit()?);
            value.serialize(&mut Serializer::with_formatter(
                &mut bytes,
                PrettyFormatter::with_indent(unit.as_bytes()),
            ))?;
            Ok(format!("\n{key}{}", String::from_utf8(bytes)?).replace('\n', &format!("{newline}{indent}")))
        };
        let (offset, insertion) = match children.last() {
            Some(last) => (last.end, format!(",{}", format_child(self.get_indent_at(last.start))?)),
            None if path.is_empty() || self.text.trim().contains('\n') => {
                let line = self.text[..range.start].rsplit('\n').next().unwrap_or_default();
                let indent = &line[..line.len() - line.trim_start().len()];
                let child = format_child(Some(&format!("{indent}{}", self.get_indent_unit()?)))?;
                (range.end - 1, format!("{child}{newline}{indent}"))
            }
            None => (range.end - 1, format_child(None)?),
        };
        self.replace_range(offset..offset, &insertion)
    }

    /// Returns `None` unless only white space precedes `offset` on its line.
    fn get_indent_at(&self, offset: usize) -> Option<&str> {
        self.text[..offset].rsplit_once('\n').map(|(_, indent)| indent).filter(|indent| indent.trim().is_empty())
    }

    fn get_indent_unit(&self) -> Result<&str> {
        Ok(self
            .locate(&[])?
            .children
            .first()
            .and_then(|first| self.get_indent_at(first.start))
            .unwrap_or(DEFAULT_INDENT))
    }

    fn replace_range(&mut self, range: Range<usize>, replacement: &str) -> Result<()> {
        self.text.replace_range(range, replacement);
        self.value = self.parse_tree()?.value.map(Value::from).unwrap_or_default();
        Ok(())
    }

    fn find_comma(&self, within: Range<usize>) -> Result<Range<usize>> {
        let tokens = self.parse_tree()?.tokens.unwrap_or_default();
        let comma = tokens.iter().find(|token| token.token == Token::Comma && within.contains(&token.range.start));
        comma.map(get_range).context("a comma is missing")
    }

    /// Of duplicate keys the last counts, as in `JSON.parse`.
    fn locate(&self, path: &[&str]) -> Result<Container> {
        let root = self.parse_tree()?.value.context("it is empty")?;
        let node = path.iter().try_fold(&root, |node, segment| match node {
            Node::Object(object) => {
                object.properties.iter().rfind(|property| property.name.as_str() == *segment).map(|found| &found.value)
            }
            Node::Array(array) => array.elements.get(segment.parse::<usize>().ok()?),
            _ => None,
        });
        let node = node.with_context(|| format!("`{}` is missing", path.join(".")))?;
        let children = match node {
            Node::Object(object) => object.properties.iter().map(get_range).collect(),
            Node::Array(array) => array.elements.iter().map(get_range).collect(),
            _ => Vec::new(),
        };
        Ok(Container { range: get_range(node), children })
    }

    fn parse_tree(&self) -> Result<ParseResult<'_>> {
        let options = ParseOptions {
            allow_comments: self.allows_comments,
            allow_loose_object_property_names: false,
            allow_trailing_commas: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            allow_bare_decimal_point_numbers: false,
            allow_extended_string_escapes: false,
            allow_non_finite_numbers: false,
        };
        let collect = CollectOptions { comments: CommentCollectionStrategy::Off, tokens: true };
        jsonc_parser::parse_to_ast(&self.text, &collect, &options).map_err(|error| anyhow!("{error}"))
    }
}

fn get_range(node: &impl Ranged) -> Range<usize> {
    node.start()..node.end()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removing_what_was_added_restores_every_byte() {
        for original in [
            r#"{"a":1,"list":["x"]}"#,
            r#"{ "é": [1.50], "list": [ "x" ] }"#,
            "{\n    \"list\": [\"x\", \"y\"], // one, two\n    \"z\": 1 // last\n}\n",
            "\u{feff}{\r\n\t\"list\": [\r\n\t\t\"x\"\r\n\t]\r\n}",
        ] {
            let mut document = JsonDocument::parse(original, true).unwrap();
            document.set_value(&["outer", "inner"], json!({ "k": [1] })).unwrap();
            document.set_membership(&["list"], "new", true).unwrap();
            assert_eq!(document.get_value(&["outer", "inner", "k", "0"]), Some(&json!(1)));
            assert_eq!(document.text.contains('\n'), original.contains('\n'), "{}", document.text);
            document.remove_value(&["outer", "inner"]).unwrap();
            document.set_membership(&["list"], "new", false).unwrap();
            assert_eq!(document.into_text().as_deref(), Some(original));
        }
    }

    #[test]
    fn a_removal_keeps_neighbouring_comments() {
        let mut document = JsonDocument::parse("{\"a\": 1, // first\n \"b\": 2, \"c\": [/* kept */ 3]}", true).unwrap();
        [&["b"][..], &["c", "0"], &["a"]].iter().for_each(|path| document.remove_value(path).unwrap());
        assert_eq!(document.value, json!({ "c": [] }));
        assert!(document.text.contains("// first\n") && document.text.contains("/* kept */"), "{}", document.text);
    }
}
