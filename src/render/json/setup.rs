//! The output of `setup` and `hooks`.

use std::borrow::Cow;
use std::path::Path;

use serde::Serialize;

use super::{ToJson, define_event};
use crate::format::path::SerializablePath;
use crate::git::hooks::HookState;
use crate::render::names::OutputName;
use crate::render::{ToText, ToolGrant};

#[derive(Serialize)]
struct HookJson<'a> {
    hook: &'static str,
    #[serde(serialize_with = "crate::format::path::serialize")]
    path: &'a Path,
    installed: bool,
    chained: Option<&'a SerializablePath>,
}

impl ToJson for HookState {
    const EVENT: &'static str = "hook";

    fn to_fields(&self) -> impl Serialize {
        HookJson {
            hook: self.hook.get_name(),
            path: &self.path,
            installed: self.installed,
            chained: self.chained.as_ref(),
        }
    }
}

#[derive(Serialize)]
struct ToolGrantJson<'a> {
    harness: &'a str,
    tools: &'a [String],
    approved: bool,
    variables: &'a [&'static str],
    text: String,
}

impl ToJson for ToolGrant<'_> {
    const EVENT: &'static str = "allowed";

    fn to_fields(&self) -> impl Serialize {
        ToolGrantJson {
            harness: self.client,
            tools: self.tools,
            approved: self.is_approved,
            variables: self.variables,
            text: self.to_text(),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct FileChange<'a> {
    pub path: Cow<'a, str>,
    /// `created`, `updated`, `removed` or `unchanged`.
    pub change: &'a str,
    /// False in a preview.
    pub applied: bool,
    /// What text output prints before `path`, if the change affects only a part of it.
    #[serde(skip)]
    pub path_prefix: &'a str,
}

define_event!(FileChange<'_>, "file");

/// A step that the operator must perform.
#[derive(Serialize)]
pub(crate) struct ManualStep<'a> {
    pub harness: &'a str,
    pub text: &'a str,
}

define_event!(ManualStep<'_>, "step");

/// Data that `setup --remove` does not delete.
#[derive(Serialize)]
pub(crate) struct KeptItem<'a> {
    /// `keys`, `state` or `hub`.
    pub what: &'a str,
    pub path: &'a str,
}

define_event!(KeptItem<'_>, "kept");
