//! Middleware that checks the host name and the access token, and sets the security headers.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use crate::error::Result;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone)]
pub(crate) struct Guard {
    port: u16,
    token: String,
}

impl Guard {
    pub(crate) fn new(port: u16) -> Result<Self> {
        let mut token = [0; 16];
        getrandom::fill(&mut token)?;
        Ok(Self { port, token: hex::encode(token) })
    }

    pub(crate) fn get_url(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    /// Cookies ignore ports, so two servers with one cookie name would overwrite each other's token.
    fn get_cookie_name(&self) -> String {
        format!("confer-{}", self.port)
    }

    /// Returns true if `pairs` contains `name=<token>`. Compares digests, so that timing does not leak the token.
    fn contains_token<'a>(&self, name: &str, mut pairs: impl Iterator<Item = &'a str>) -> bool {
        pairs.any(|pair| {
            pair.trim()
                .split_once('=')
                .is_some_and(|(key, value)| key == name && Sha256::digest(value) == Sha256::digest(&self.token))
        })
    }
}

pub(crate) async fn authorize_request(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    // Only loopback names are accepted, against DNS rebinding. The port is ignored, because a tunnel may change it.
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let host_name =
        host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    let cookies =
        headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    let has_cookie = guard.contains_token(&guard.get_cookie_name(), cookies);
    let has_token = guard.contains_token("token", request.uri().query().unwrap_or_default().split('&'));
    let mut response = match () {
        () if !matches!(host_name, "127.0.0.1" | "localhost" | "[::1]") => {
            (StatusCode::FORBIDDEN, "This server answers only as 127.0.0.1.\n").into_response()
        }
        () if !has_cookie && !has_token => {
            (StatusCode::FORBIDDEN, "Open the address that `git confer serve` printed.\n").into_response()
        }
        () => {
            let (mut response, cookie) = (
                next.run(request).await,
                format!("{}={}; Path=/; HttpOnly; SameSite=Strict", guard.get_cookie_name(), guard.token),
            );
            response.headers_mut().extend(
                HeaderValue::try_from(cookie).ok().filter(|_| has_token).map(|cookie| (header::SET_COOKIE, cookie)),
            );
            response
        }
    };
    response.headers_mut().extend(
        [
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-store"),
            (header::X_DNS_PREFETCH_CONTROL, "off"),
            (header::HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        ]
        .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}
