//! Text and JSON, from the same typed results: [`ToText`] and [`json::ToJson`].

pub(crate) mod json;
mod names;
mod results;
mod text;

pub(crate) use results::{AuditResult, Invitation, ToolGrant, VerificationResult};
pub use text::*;
