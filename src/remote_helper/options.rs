//! The `option` lines that git sends. An unsupported option produces a warning or an error.

use std::sync::{Arc, Mutex};

use crate::context::{Context, NoticeLevel};
use crate::error::{Code, Result};
use crate::format::Oid;
use crate::git::MAIN_REF;
use crate::process;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Settings {
    pub quiet: bool,
    pub progress: bool,
    pub object_format: bool,
    pub cloning: bool,
    pub check_connectivity: bool,
    pub dry_run: bool,
    pub atomic: bool,
    pub allow_secret: bool,
    pub lease_on_main: Option<Oid>,
}

#[derive(Clone, Default)]
pub struct Options(Arc<Mutex<Settings>>);

impl Options {
    pub(crate) fn get_settings(&self) -> Settings {
        self.0.lock().map(|settings| *settings).unwrap_or_default()
    }

    /// Returns `context` with callbacks that honour `--quiet` and `--progress`. Alarms are never suppressed.
    pub(crate) fn apply_verbosity(&self, context: Context) -> Context {
        let (notice_options, progress_options) = (self.clone(), self.clone());
        Context {
            on_notice: Arc::new(move |level, notice| {
                if level != NoticeLevel::Info || !notice_options.get_settings().quiet {
                    process::print_notice(level, notice);
                }
            }),
            on_progress: Arc::new(move |line| {
                if progress_options.get_settings().progress {
                    process::show_progress(line);
                }
            }),
            ..context
        }
    }

    /// Returns the reply to git. Git would continue after `unsupported` for `depth`, so that option is an error.
    pub fn set_option(&self, option: &str, emit_warning: impl Fn(&str)) -> Result<&'static str> {
        let (name, value) = option.split_once(' ').unwrap_or((option, "true"));
        let (mut settings, is_enabled) = (self.get_settings(), value == "true");
        match name {
            "verbosity" => settings.quiet = value == "0",
            "progress" => settings.progress = is_enabled,
            "object-format" => settings.object_format = is_enabled,
            "cloning" => settings.cloning = is_enabled,
            "check-connectivity" => settings.check_connectivity = is_enabled,
            "dry-run" => settings.dry_run = is_enabled,
            "atomic" => settings.atomic = is_enabled,
            "push-option" if value == "allow-secret" => settings.allow_secret = true,
            "cas" => {
                if let Some((MAIN_REF, expected)) = value.split_once(':') {
                    settings.lease_on_main = Some(expected.parse()?);
                }
            }
            // No effect: a hub has no tags, its full history is served, and main is never force-pushed.
            "followtags" | "from-promisor" | "update-shallow" | "force-if-includes" | "force" => {}
            // A hub never asks for a push certificate.
            "pushcert" if matches!(value, "if-asked" | "false") => {}
            "depth" if value == "0" => {}
            "depth" | "deepen-since" | "deepen-not" | "deepen-relative" => {
                let failure = Code::Usage.with_message(format!(
                    "a confer:: remote cannot make a shallow clone ({name}): it serves the whole verified log"
                ));
                return Err(failure.with_hint("run the command again without that option").into());
            }
            // Git has already saved the filter, so an error would recur at every later fetch.
            "filter" => {
                emit_warning("a confer:: remote cannot make a partial clone, so it serves every object");
                return Ok("unsupported");
            }
            _ => {
                emit_warning(&format!("a confer:: remote does not support the option `{name}`"));
                return Ok("unsupported");
            }
        }
        self.0.lock().into_iter().for_each(|mut stored| *stored = settings);
        Ok("ok")
    }
}
