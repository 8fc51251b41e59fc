//! Full-text search.

use std::ops::Range;

use jiff::Timestamp;

use super::message::MessageView;
use super::snapshot::Snapshot;
use crate::error::{Code, Result};
use crate::format::{Kind, Name, Untrusted, tokenize_words};
use crate::replica::Replica;
use crate::state::{MAX_RANKED_MATCHES, SearchIndex, encode_label};

const MAX_QUERY_WORDS: usize = 64;
/// The number of words in a snippet, and the maximum number before the first match.
const SNIPPET_WORDS: usize = 28;
const MAX_LEADING_WORDS: usize = 6;

/// Search terms and filters.
#[derive(Debug, Clone, Default)]
pub struct SearchQuery {
    /// Every word must match. Words joined by punctuation must be adjacent.
    pub text: String,
    pub from: Option<Name>,
    pub topic: Option<Name>,
    pub kind: Option<Kind>,
    pub since: Option<Timestamp>,
    pub before: Option<Timestamp>,
}

/// A matching message, which may be unsigned.
pub struct SearchHit {
    pub view: MessageView,
    /// An excerpt of the body, in segments. `true` marks a matching segment.
    pub snippet: Vec<(Untrusted, bool)>,
}

/// One page of search results.
pub struct SearchResults {
    /// Highest rank first.
    pub hits: Vec<SearchHit>,
    pub total_count: usize,
    /// Ranking stopped at `MAX_RANKED_MATCHES`, so older matches may be missing.
    pub is_capped: bool,
}

/// The returned index may be behind the log.
pub(crate) fn open_search_index_without_update(replica: &Replica) -> Result<SearchIndex> {
    SearchIndex::open(&replica.directory, &replica.context.deadline)
}

pub(crate) fn open_search_index(replica: &Replica) -> Result<SearchIndex> {
    let search_index = open_search_index_without_update(replica)?;
    while search_index.index_next_batch(&replica.index)? {
        (replica.context.on_progress)("Indexing messages for search");
    }
    Ok(search_index)
}

/// Indexes one batch of messages ahead of the next search. Returns whether more remain.
pub(crate) fn index_next_search_batch(replica: &Replica) -> Result<bool> {
    open_search_index_without_update(replica)?.index_next_batch(&replica.index)
}

/// Counts the messages dated in each of the last `period_count` periods of `period_hours`, oldest period first.
pub(crate) fn count_activity(
    replica: &Replica,
    period_count: usize,
    period_hours: i64,
) -> Result<Vec<(Timestamp, u32)>> {
    let first_period =
        replica.context.get_current_time().as_second().div_euclid(3600 * period_hours) + 1 - period_count as i64;
    let rows = open_search_index_without_update(replica)?
        .count_messages_by_hour(first_period * period_hours..(first_period + period_count as i64) * period_hours)?;
    let count_in_period = |period: i64| {
        rows.iter()
            .filter(|(hour, _)| hour.div_euclid(period_hours) == period)
            .map(|(_, message_count)| message_count)
            .sum()
    };
    (first_period..)
        .take(period_count)
        .map(|period| Ok((Timestamp::from_second(period * period_hours * 3600)?, count_in_period(period))))
        .collect()
}

/// Returns the matches whose rank is in `window`.
pub(crate) fn search_messages(replica: &Replica, query: &SearchQuery, window: Range<usize>) -> Result<SearchResults> {
    let terms: Vec<_> = tokenize_words(&query.text).map(|(_, word)| word).collect();
    if !(1..=MAX_QUERY_WORDS).contains(&terms.len()) {
        let failure = Code::BadInput
            .with_message(format!("the query has {} words; expected 1 to {MAX_QUERY_WORDS}", terms.len()));
        return Err(failure.with_hint("use letters or digits: punctuation and symbols are not indexed").into());
    }
    let labels = [
        query.from.as_ref().map(|role| encode_label("from", role.as_str())),
        query.topic.as_ref().map(|topic| encode_label("topic", topic.as_str())),
        query.kind.as_ref().map(|kind| encode_label("type", &kind.to_string())),
    ];
    let (labels, phrases): (Vec<_>, Vec<_>) =
        (labels.into_iter().flatten().collect(), query.text.split_whitespace().collect());
    let time_range =
        query.since.unwrap_or(Timestamp::MIN).as_second()..query.before.unwrap_or(Timestamp::MAX).as_second();
    let ranked_seqs = open_search_index(replica)?.search(&phrases, &labels, time_range)?;
    let views = Snapshot::open(replica)?
        .load_visible_views(ranked_seqs.iter().copied().skip(window.start).take(window.len()))?;
    let build_hit = |view: MessageView| SearchHit { snippet: build_snippet(view.message.body.raw(), &terms), view };
    Ok(SearchResults {
        hits: views.into_iter().map(build_hit).collect(),
        total_count: ranked_seqs.len(),
        is_capped: ranked_seqs.len() == MAX_RANKED_MATCHES,
    })
}

/// Approximates the English stemming of the search index.
fn has_similar_stem(word: &str, term: &str) -> bool {
    let prefix_length = word.bytes().zip(term.bytes()).take_while(|(left, right)| left == right).count();
    word == term
        || (word.is_ascii()
            && prefix_length >= 3
            && prefix_length + 1 >= word.len().min(term.len()).min(6)
            && prefix_length + 4 >= word.len().max(term.len()))
}

fn build_snippet(body: &str, terms: &[String]) -> Vec<(Untrusted, bool)> {
    let is_match = |word: &str| terms.iter().any(|term| has_similar_stem(word, term));
    let first_index =
        tokenize_words(body).position(|(_, word)| is_match(&word)).unwrap_or(0).saturating_sub(MAX_LEADING_WORDS);
    let words: Vec<_> = tokenize_words(body).skip(first_index).take(SNIPPET_WORDS).collect();
    let mut offset = words.first().filter(|_| first_index > 0).map_or(0, |(range, _)| range.start);
    let to_segment = |text: &str| Untrusted::from(Untrusted::from(text).to_truncated_line(60));
    let mut segments = vec![(Untrusted::from(if offset > 0 { "…" } else { "" }), false)];
    for (range, word) in words {
        segments.extend([
            (to_segment(&body[offset..range.start]), false),
            (to_segment(&body[range.clone()]), is_match(&word)),
        ]);
        offset = range.end;
    }
    segments.push((
        if tokenize_words(&body[offset..]).next().is_some() { "…".into() } else { to_segment(&body[offset..]) },
        false,
    ));
    segments
}
