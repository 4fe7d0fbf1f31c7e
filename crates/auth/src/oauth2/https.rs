//! Calls to an identity provider. They are rare, so each has a connection of its own.

use std::time::Duration;

use bytes::Bytes;
use hyper::header::{ACCEPT, USER_AGENT};
use hyper::http::request::Builder;
use hyper::{Request, StatusCode, Uri};
use leveret_config::ClientTls;
use leveret_http_client::{Client, Failed};
use serde_json::Value;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

/// It leaves a login time to be refused with this cause, before its own limit ends it.
const TIME_LIMIT: Duration = Duration::from_secs(4);
const MAX_ANSWER_BYTES: usize = 1 << 20;

/// For errors: without the query, which may hold a secret.
pub(super) fn shown(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url)
}

pub(super) fn parse_url(url: &str) -> Result<Uri, String> {
    let is_usable = |uri: &Uri| uri.scheme_str() == Some("https") && uri.host().is_some();
    url.parse().ok().filter(is_usable).ok_or_else(|| format!("{:?} is no https URL", shown(url)))
}

/// Finds at the start what would make every call fail. It reads the files of `tls`.
pub(super) fn check(url: &str, tls: &ClientTls) -> Result<(), String> {
    Client::new(&parse_url(url)?, tls).map(drop).map_err(|error| error.to_string())
}

pub(super) fn with_query<'a>(url: &str, params: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(params).finish() {
        query if query.is_empty() => url.into(),
        query => format!("{url}{}{query}", if url.contains('?') { '&' } else { '?' }),
    }
}

/// The answer is null if it is not JSON.
pub(super) async fn call(
    url: &str,
    tls: &ClientTls,
    request: Builder,
    body: Bytes,
) -> Result<(StatusCode, Value), String> {
    let (uri, tls) = (parse_url(url)?, tls.clone());
    let call = async {
        let request = request.uri(&uri).header(ACCEPT, "application/json").header(USER_AGENT, "Leveret");
        let client = spawn_blocking(move || Client::new(&uri, &tls)).await??;
        let (status, answer) = client.fetch(request.body(body.into())?, MAX_ANSWER_BYTES).await?;
        Ok::<_, Failed>((status, serde_json::from_slice(&answer).unwrap_or_default()))
    };
    let late = |_| Err(format!("no answer within {} s", TIME_LIMIT.as_secs()).into());
    timeout(TIME_LIMIT, call).await.unwrap_or_else(late).map_err(|cause| format!("{}: {cause}", shown(url)))
}

pub(super) async fn get(url: &str, tls: &ClientTls) -> Result<Value, String> {
    match call(url, tls, Request::builder(), Bytes::new()).await? {
        (StatusCode::OK, answer) if answer.is_object() => Ok(answer),
        (StatusCode::OK, _) => Err(format!("{}: the answer is no JSON object", shown(url))),
        (status, _) => Err(format!("{}: the server answered {status}", shown(url))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_error_names_the_address_without_its_query() {
        let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        for scheme in ["https", "http"] {
            let url = format!("{scheme}://{closed}/keys");
            let error = get(&format!("{url}?key=hunter2"), &ClientTls::default()).await.unwrap_err();
            assert!(error.contains(&url) && !error.contains("hunter2"), "{error}");
        }
    }
}
