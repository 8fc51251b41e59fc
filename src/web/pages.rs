//! The queries and the template of each page.

use std::ops::Range;

use askama::Template;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::markdown::to_html;
use super::widgets::{self, Chart};
use crate::admin::{self, KeyReport};
use crate::context::{Context, Selector};
use crate::error::{Code, Failure, Result};
use crate::fold::liveness::Liveness;
use crate::format::{MessageId, Name, TimeSpec, Untrusted};
use crate::query::{
    self, BoardCategory, Citation, Fleet, MessageView, RequestListing, SearchQuery, SearchResults, Task, Topic,
};
use crate::render::{self, ToText};
use crate::replica::{OutboxItem, Replica, SyncPolicy};
use crate::state::Alarm;
use crate::trust::Tier;

const PAGE_SIZE: usize = 50;
const COLUMN_ROW_LIMIT: usize = 12;
const OVERVIEW_ROW_LIMIT: usize = 8;
const THREAD_PAGE_SIZE: usize = 25;
const EXCERPT_BYTES: usize = 16 << 10;
/// The number of messages per page whose code references are resolved, since resolving one runs git.
const MAX_CITING_MESSAGES: usize = 3;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Params {
    #[serde(skip_serializing_if = "Option::is_none")]
    hub: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    page: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    q: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    from: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    topic: String,
    #[serde(rename = "type", skip_serializing_if = "String::is_empty")]
    kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    since: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    until: String,
}

/// One HTTP request for a page, with the values that `base.html` shows.
pub(crate) struct PageRequest<'a> {
    context: &'a Context,
    replica: Replica<'a>,
    hub_names: Vec<String>,
    params: Params,
    version: String,
    tier: Tier,
    now: Timestamp,
}

impl<'a> PageRequest<'a> {
    pub(crate) fn new(context: &'a Context, selector: &Selector, params: Params, version: String) -> Result<Self> {
        let resolved_hubs = context.resolve_hubs(selector)?;
        let hub_names = resolved_hubs.iter().map(|resolved_hub| resolved_hub.hub.get_short_name()).collect();
        let resolved_hub = resolved_hubs.get(usize::from(params.hub.unwrap_or(0))).or(resolved_hubs.first());
        let resolved_hub = resolved_hub.ok_or_else(|| context.build_no_seat_error("no hub is bound here"))?;
        let replica = Replica::open(context, resolved_hub.clone(), selector, SyncPolicy::Cached)?;
        Ok(Self {
            context,
            tier: admin::get_tier(&replica)?,
            replica,
            hub_names,
            params,
            version,
            now: context.get_current_time(),
        })
    }

    /// Appends the current `hub` parameter, if any, to `path`.
    fn build_link(&self, path: impl std::fmt::Display) -> String {
        let (path, hub_index) = (path.to_string(), self.params.hub);
        hub_index
            .map_or(path.clone(), |index| format!("{path}{}hub={index}", if path.contains('?') { '&' } else { '?' }))
    }

    fn build_thread_link(&self, id: &MessageId) -> String {
        format!("{}#m{id}", self.build_link(format!("/thread/{id}")))
    }

    fn format_age(&self, time: &Timestamp) -> String {
        widgets::format_age(time, &self.now)
    }

    fn get_page_range(&self, page_size: usize) -> Range<usize> {
        let start = (self.params.page.unwrap_or(1).max(1) as usize - 1) * page_size;
        start..start + page_size
    }

    fn build_pager(&self, page_range: &Range<usize>, total_count: usize) -> Pager {
        let (page, page_count) = (page_range.start / page_range.len() + 1, total_count.div_ceil(page_range.len()));
        let build_page_link = |page: usize| {
            let params = Params { page: page.try_into().ok(), ..self.params.clone() };
            serde_urlencoded::to_string(params)
                .ok()
                .filter(|_| (1..=page_count).contains(&page))
                .map(|query| format!("?{query}"))
        };
        Pager {
            page,
            page_count,
            previous: build_page_link((page - 1).min(page_count)),
            next: build_page_link(page + 1),
        }
    }
}

struct Pager {
    page: usize,
    page_count: usize,
    previous: Option<String>,
    next: Option<String>,
}

fn parse_param<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<T> {
    Ok(text.parse().map_err(|error: T::Err| Code::BadInput.with_message(error.to_string()))?)
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage<'a> {
    page_request: &'a PageRequest<'a>,
    alarms: Vec<Alarm>,
    unconfirmed_keys: Vec<KeyReport>,
    outbox_items: Vec<OutboxItem>,
    /// Appended to each suggested command, which may be run in any directory.
    hub_flag: String,
    stalled_requests: RequestListing,
    open_requests: RequestListing,
    claimed_count: usize,
    up_count: usize,
    role_count: usize,
    chart: Chart,
    latest_messages: Vec<MessageView>,
}

pub(crate) fn render_overview(page_request: &PageRequest) -> Result<String> {
    use BoardCategory::*;
    let replica = &page_request.replica;
    let [stalled_requests, open_requests, claimed_requests] = query::list_columns(
        replica,
        [&[Lapsed, Stuck, Blocked], &[Ready, Waiting], &[Claimed]],
        0..OVERVIEW_ROW_LIMIT,
    )?;
    let (members, hourly_chart) = (
        replica.list_members()?,
        Chart::new("Messages an hour, last 48 hours", "%b %-d, %H:00 UTC", &query::count_activity(replica, 48, 1)?),
    );
    let page = OverviewPage {
        hub_flag: format!(" --hub {}", crate::format::quote_shell_word(replica.get_address())),
        alarms: replica.list_active_alarms()?,
        unconfirmed_keys: admin::list_keys(replica)?.into_iter().filter(|key| !key.is_confirmed).collect(),
        outbox_items: replica.list_outbox()?,
        claimed_count: claimed_requests.count_total(),
        up_count: members.iter().filter(|member| member.liveness == Some(Liveness::Up)).count(),
        role_count: members.len(),
        chart: if hourly_chart.total > 0 {
            hourly_chart
        } else {
            Chart::new("Messages a day, last 30 days", "%b %-d", &query::count_activity(replica, 30, 24)?)
        },
        latest_messages: query::list_newest_messages(replica, None, 0..OVERVIEW_ROW_LIMIT)?.0,
        page_request,
        stalled_requests,
        open_requests,
    };
    Ok(page.render()?)
}

#[derive(Template)]
#[template(path = "board.html")]
struct BoardPage<'a> {
    page_request: &'a PageRequest<'a>,
    columns: Vec<(&'static str, RequestListing)>,
    /// `Some` if only one column is shown.
    pager: Option<Pager>,
}

pub(crate) fn render_board(page_request: &PageRequest) -> Result<String> {
    use BoardCategory::*;
    let names = ["Open", "Claimed", "Blocked", "Backlog", "Closed"];
    let categories: [&[BoardCategory]; 5] =
        [&[Stuck, Ready, Waiting], &[Lapsed, Claimed], &[Blocked], &[Backlog], &[Closed]];
    let page = match names.iter().position(|name| page_request.params.column.as_deref() == Some(name)) {
        None => BoardPage {
            page_request,
            columns: names
                .into_iter()
                .zip(query::list_columns(&page_request.replica, categories, 0..COLUMN_ROW_LIMIT)?)
                .collect(),
            pager: None,
        },
        Some(column_index) => {
            let page_range = page_request.get_page_range(PAGE_SIZE);
            let [listing] = query::list_columns(&page_request.replica, [categories[column_index]], page_range.clone())?;
            BoardPage {
                page_request,
                pager: Some(page_request.build_pager(&page_range, listing.count_total())),
                columns: vec![(names[column_index], listing)],
            }
        }
    };
    Ok(page.render()?)
}

#[derive(Template)]
#[template(path = "topics.html")]
struct TopicsPage<'a> {
    page_request: &'a PageRequest<'a>,
    topics: Vec<Topic>,
    pager: Pager,
}

pub(crate) fn render_topics(page_request: &PageRequest) -> Result<String> {
    let (all_topics, page_range) = (query::list_topics(&page_request.replica)?, page_request.get_page_range(PAGE_SIZE));
    Ok(TopicsPage {
        page_request,
        pager: page_request.build_pager(&page_range, all_topics.len()),
        topics: all_topics.into_iter().skip(page_range.start).take(PAGE_SIZE).collect(),
    }
    .render()?)
}

#[derive(Template)]
#[template(path = "topic.html")]
struct TopicPage<'a> {
    page_request: &'a PageRequest<'a>,
    name: Name,
    views: Vec<MessageView>,
    pager: Pager,
}

pub(crate) fn render_topic(page_request: &PageRequest, name: &str) -> Result<String> {
    let (name, page_range) = (parse_param(name)?, page_request.get_page_range(PAGE_SIZE));
    let (views, total_count) = query::list_newest_messages(&page_request.replica, Some(&name), page_range.clone())?;
    Ok(TopicPage { page_request, name, views, pager: page_request.build_pager(&page_range, total_count) }.render()?)
}

struct ThreadEntry {
    view: MessageView,
    html: String,
    is_truncated: bool,
    task: Option<Task>,
    citations: Vec<Citation>,
}

#[derive(Template)]
#[template(path = "thread.html")]
struct ThreadPage<'a> {
    page_request: &'a PageRequest<'a>,
    first_message: MessageView,
    entries: Vec<ThreadEntry>,
    pager: Pager,
}

fn build_thread_entries(
    page_request: &PageRequest,
    views: &[MessageView],
    max_body_bytes: usize,
) -> Result<Vec<ThreadEntry>> {
    let mut citing_count = 0;
    let build_entry = |(view, task): (&MessageView, _)| {
        let (excerpt, next_offset) = view.get_excerpt(0, max_body_bytes);
        citing_count += usize::from(!view.message.header.refs.is_empty());
        let citations = if citing_count <= MAX_CITING_MESSAGES {
            query::list_citations(page_request.context, view)?
        } else {
            Vec::new()
        };
        let is_truncated =
            next_offset.is_some() || (citing_count > MAX_CITING_MESSAGES && !view.message.header.refs.is_empty());
        Ok(ThreadEntry { html: to_html(&excerpt.message.body), view: excerpt, is_truncated, task, citations })
    };
    views.iter().zip(query::find_tasks(&page_request.replica, views)?).map(build_entry).collect()
}

/// Without a `page` parameter, renders the page that contains the message `id`.
pub(crate) fn render_thread(page_request: &PageRequest, id: &str) -> Result<String> {
    let id = parse_param(id)?;
    let views = page_request.replica.load_thread(&id)?;
    let page_start = views.iter().position(|view| view.message.header.id.matches_fragment(&id)).unwrap_or(0)
        / THREAD_PAGE_SIZE
        * THREAD_PAGE_SIZE;
    let page_range = if page_request.params.page.is_some() {
        page_request.get_page_range(THREAD_PAGE_SIZE)
    } else {
        page_start..page_start + THREAD_PAGE_SIZE
    };
    let page_views = views.get(page_range.start..page_range.end.min(views.len())).unwrap_or_default();
    let first_message = views.first().cloned().map_or_else(|| query::load_message(&page_request.replica, &id), Ok)?;
    Ok(ThreadPage {
        page_request,
        first_message,
        entries: build_thread_entries(page_request, page_views, EXCERPT_BYTES)?,
        pager: page_request.build_pager(&page_range, views.len()),
    }
    .render()?)
}

pub(crate) fn render_message(page_request: &PageRequest, id: &str) -> Result<String> {
    let first_message = query::load_message(&page_request.replica, &parse_param(id)?)?;
    let entries =
        build_thread_entries(page_request, std::slice::from_ref(&first_message), 8 * crate::format::MAX_BODY_BYTES)?;
    Ok(ThreadPage { page_request, first_message, entries, pager: page_request.build_pager(&(0..1), 1) }.render()?)
}

#[derive(Template)]
#[template(path = "fleet.html")]
struct FleetPage<'a> {
    page_request: &'a PageRequest<'a>,
    fleet: Fleet,
    pager: Pager,
}

pub(crate) fn render_fleet(page_request: &PageRequest) -> Result<String> {
    let (mut fleet, page_range) = (query::get_fleet(&page_request.replica)?, page_request.get_page_range(PAGE_SIZE));
    let pager = page_request.build_pager(&page_range, fleet.members.len());
    fleet.members.sort_by_key(|member| member.liveness.map_or(u8::MAX, |liveness| liveness as u8));
    fleet.members = fleet.members.into_iter().skip(page_range.start).take(PAGE_SIZE).collect();
    Ok(FleetPage { page_request, fleet, pager }.render()?)
}

#[derive(Template)]
#[template(path = "search.html")]
struct SearchPage<'a> {
    page_request: &'a PageRequest<'a>,
    results: Option<(SearchResults, Pager)>,
    error_message: Option<String>,
}

pub(crate) fn render_search(page_request: &PageRequest) -> Result<String> {
    let (params, page_range) = (&page_request.params, page_request.get_page_range(THREAD_PAGE_SIZE));
    let trim_nonempty = |text: &String| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    let parse_time = |text| trim_nonempty(text).map(|text| parse_param::<TimeSpec>(&text)).transpose();
    let run_search = |text: String| {
        let query = SearchQuery {
            text,
            from: trim_nonempty(&params.from).map(|role| parse_param(&role)).transpose()?,
            topic: trim_nonempty(&params.topic).map(|topic| parse_param(&topic)).transpose()?,
            kind: trim_nonempty(&params.kind).map(Into::into),
            since: parse_time(&params.since)?.map(|time_spec| time_spec.get_start(page_request.now)),
            before: parse_time(&params.until)?.map(|time_spec| time_spec.get_end(page_request.now)),
        };
        page_request.replica.search(&query, page_range.clone()).map(|hits| {
            let pager = page_request.build_pager(&page_range, hits.total_count);
            (hits, pager)
        })
    };
    let (results, error_message) = match trim_nonempty(&params.q).map(run_search).transpose() {
        Ok(results) => (results, None),
        Err(error) => (None, Some(Failure::of(&error).message)),
    };
    Ok(SearchPage { page_request, results, error_message }.render()?)
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    page_request: &'a PageRequest<'a>,
    message: Untrusted,
}

pub(crate) fn render_error(page_request: &PageRequest, failure: &Failure) -> Result<String> {
    Ok(ErrorPage { page_request, message: failure.message.as_str().into() }.render()?)
}
