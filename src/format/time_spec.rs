//! Parses times and durations in command-line arguments.

use std::str::FromStr;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use super::ParseError;

/// Parses a number of seconds, or a span such as `90s`, `2h` or `1d`.
pub fn parse_duration(text: &str) -> Result<std::time::Duration, ParseError> {
    let parse_span = || {
        text.to_lowercase().parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    let duration = text.parse().map_or_else(|_| parse_span(), |secs| std::time::Duration::try_from_secs_f64(secs).ok());
    duration.ok_or_else(|| ParseError::new("expected a duration such as 90s, 30m, 2h or 1d"))
}

/// A date, an instant, or a duration before now. The offset defaults to UTC, which all output uses.
#[derive(Debug, Clone, Copy)]
pub enum TimeSpec {
    Date(Timestamp),
    Instant(Timestamp),
    Relative(std::time::Duration),
}

impl TimeSpec {
    pub fn get_start(self, now: Timestamp) -> Timestamp {
        match self {
            Self::Date(time) | Self::Instant(time) => time,
            Self::Relative(duration) => now.checked_sub(duration).unwrap_or(Timestamp::MIN),
        }
    }

    /// The exclusive end: one day after the start for a date, and otherwise one second.
    pub fn get_end(self, now: Timestamp) -> Timestamp {
        let length = SignedDuration::from_secs(if matches!(self, Self::Date(_)) { 24 * 60 * 60 } else { 1 });
        self.get_start(now).checked_add(length).unwrap_or(Timestamp::MAX)
    }
}

impl FromStr for TimeSpec {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let text = text.trim().replace('/', "-");
        let to_utc = |time: DateTime| TimeZone::UTC.to_timestamp(time).ok();
        let parse_date = || {
            text.parse::<Date>().ok().filter(|_| !text.contains(':')).and_then(|day| to_utc(day.into())).map(Self::Date)
        };
        let parse_instant = || text.parse().ok().or_else(|| to_utc(text.parse().ok()?)).map(Self::Instant);
        let parse_relative =
            || parse_duration(&text).ok().filter(|_| text.contains(char::is_alphabetic)).map(Self::Relative);
        parse_date()
            .or_else(parse_instant)
            .or_else(parse_relative)
            .ok_or_else(|| ParseError::new("expected a time such as 2026-07-10, 2026-07-10T08:15Z or 2d"))
    }
}
