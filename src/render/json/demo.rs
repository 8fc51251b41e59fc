//! The output of `demo`.

use serde::Serialize;

use super::define_event;

#[derive(Serialize)]
pub(crate) struct DemoNarration<'a> {
    pub text: &'a str,
}

define_event!(DemoNarration<'_>, "narration");

#[derive(Serialize)]
pub(crate) struct DemoStep<'a> {
    pub role: &'a str,
    pub command: &'a str,
    /// `None` if a signal ended the command.
    pub exit: Option<i32>,
    pub stdout: &'a str,
    pub stderr: &'a str,
}

define_event!(DemoStep<'_>, "step");
