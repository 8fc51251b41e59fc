//! The output of `demo`.

use super::ToText;
use crate::render::json::{DemoNarration, DemoStep};

impl ToText for DemoNarration<'_> {
    fn to_text(&self) -> String {
        format!("\n# {}", self.text)
    }
}

impl ToText for DemoStep<'_> {
    fn to_text(&self) -> String {
        let Self { role, command, exit, stdout, stderr } = self;
        let exit = exit.filter(|&code| code != 0).map(|code| format!("(exit {code})")).unwrap_or_default();
        format!("{role}$ {command}\n{stdout}{stderr}{exit}").trim_end().into()
    }
}
