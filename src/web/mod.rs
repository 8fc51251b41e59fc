//! `git confer serve`: a read-only web view for the fleet's operator. It writes no read marks and publishes no
//! heartbeats.

mod guard;
mod markdown;
mod pages;
mod widgets;

pub use markdown::to_html;

use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{Html, IntoResponse, Response, Sse};
use axum::routing::get;
use guard::Guard;
use pages::{PageRequest, Params};
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;

use crate::context::{Context, Selector};
use crate::error::{Code, Failure, Result};
use crate::watch::{Subscription, subscribe_read_only};
use crate::{admin, query};

/// Bounds memory use: each rendering thread holds one page.
const MAX_RENDER_THREADS: usize = 4;

#[derive(Clone)]
struct AppState {
    context: Arc<Mutex<Context>>,
    selector: Selector,
    /// Changes whenever a page might.
    version: watch::Receiver<String>,
}

pub(crate) struct Server {
    listener: TcpListener,
    guard: Guard,
}

impl Server {
    /// If `port` is 0, binds any free port.
    pub(crate) fn bind(port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            Code::Failed
                .with_message(format!("cannot listen on port {port}: {error}"))
                .with_hint("give another --port, or none")
        })?;
        Ok(Self { guard: Guard::new(listener.local_addr()?.port())?, listener })
    }

    pub(crate) fn get_url(&self) -> String {
        self.guard.get_url()
    }

    /// Serves on another thread, and keeps the hubs synced on this one, until that fails or is interrupted.
    pub(crate) fn run(
        self,
        context: &Context,
        selector: &Selector,
        on_ready: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut subscription = subscribe_read_only(context, selector)?;
        let get_version = |subscription: &Subscription| {
            subscription.iter_replicas().map(|replica| admin::get_view_version(replica)).collect::<Result<String>>()
        };
        let (version_sender, version) = watch::channel(get_version(&subscription)?);
        let quiet_context = Context { on_progress: Arc::new(|_| ()), ..context.clone() };
        let state = AppState { context: Arc::new(quiet_context.into()), selector: selector.clone(), version };
        let router = build_router()
            .with_state(state)
            .layer(axum::middleware::from_fn_with_state(self.guard, guard::authorize_request));
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(MAX_RENDER_THREADS)
            .enable_all()
            .build()?;
        self.listener.set_nonblocking(true)?;
        std::thread::spawn(move || {
            runtime.block_on(async { axum::serve(tokio::net::TcpListener::from_std(self.listener)?, router).await })
        });
        on_ready()?;
        let publish_version = |subscription: &Subscription| loop {
            // One batch at a time, so that new mail is announced while a long history is being indexed.
            let is_behind = subscription
                .iter_replicas()
                .map(|replica| query::index_next_search_batch(replica))
                .collect::<Result<Vec<_>>>()?
                .contains(&true);
            let new_version = get_version(subscription)? + if is_behind { "~" } else { "" };
            version_sender.send_if_modified(|version| std::mem::replace(version, new_version.clone()) != new_version);
            if !is_behind {
                return Ok(None::<()>);
            }
        };
        subscription.wait_until(|_| Ok(()), publish_version).map(drop)
    }
}

fn build_router() -> Router<AppState> {
    let route_asset = |content_type: &'static str, text: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, content_type)], text) })
    };
    let route_page = |render_page: fn(&PageRequest) -> Result<String>| {
        get(move |State(state), Query(params)| serve_page(state, params, render_page))
    };
    let route_page_with_param = |render_page: fn(&PageRequest, &str) -> Result<String>| {
        get(move |State(state), Path(param): Path<String>, Query(params)| {
            serve_page(state, params, move |page_request| render_page(page_request, &param))
        })
    };
    Router::new()
        .route("/", route_page(pages::render_overview))
        .route("/board", route_page(pages::render_board))
        .route("/topics", route_page(pages::render_topics))
        .route("/topics/{name}", route_page_with_param(pages::render_topic))
        .route("/thread/{id}", route_page_with_param(pages::render_thread))
        .route("/message/{id}", route_page_with_param(pages::render_message))
        .route("/fleet", route_page(pages::render_fleet))
        .route("/search", route_page(pages::render_search))
        .route("/events", get(stream_versions))
        .route("/style.css", route_asset("text/css; charset=utf-8", include_str!("assets/style.css")))
        .route("/live.js", route_asset("text/javascript; charset=utf-8", include_str!("assets/live.js")))
        .route("/icon.svg", route_asset("image/svg+xml", include_str!("assets/icon.svg")))
        .fallback(route_page(|_| Err(Code::UnknownId.with_message("there is no such page").into())))
}

async fn stream_versions(State(state): State<AppState>) -> impl IntoResponse {
    let versions = WatchStream::new(state.version).map(|version| Ok::<_, Infallible>(Event::default().data(version)));
    Sse::new(versions).keep_alive(KeepAlive::default())
}

async fn serve_page(
    state: AppState,
    params: Params,
    render_page: impl FnOnce(&PageRequest) -> Result<String> + Send + 'static,
) -> Response {
    let render = move || {
        let context = state
            .context
            .lock()
            .map_err(|_| anyhow::anyhow!("the context mutex is poisoned: an earlier page panicked"))?
            .clone();
        context.deadline.renew();
        let version = state.version.borrow().clone();
        let page_request = PageRequest::new(&context, &state.selector, params, version)?;
        render_page(&page_request).map(|html| (StatusCode::OK, html)).or_else(|error| {
            let failure = Failure::of(&error);
            let status = match failure.code {
                Code::UnknownId | Code::AmbiguousId => StatusCode::NOT_FOUND,
                Code::BadInput => StatusCode::BAD_REQUEST,
                _ => StatusCode::INTERNAL_SERVER_ERROR,
            };
            pages::render_error(&page_request, &failure).map(|html| (status, html))
        })
    };
    match tokio::task::spawn_blocking(render).await.map_err(Into::into).flatten() {
        Ok((status, html)) => (status, Html(html)).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, Failure::of(&error).message).into_response(),
    }
}
