//! Posting one message.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http_body_util::Full;
use hyper::Request;
use hyper::header::{
    ACCEPT, AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, RETRY_AFTER, USER_AGENT,
};
use leveret_http_client::Client;
use leveret_model::{Message, Properties};

use crate::attempts::Failure;
use crate::{Settings, pause};

/// For each webhook.
pub(crate) const POSTS_AT_ONCE: usize = 16;
/// For a whole attempt, from looking the host up to the end of the answer.
const TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct Endpoint {
    pub settings: Settings,
    client: Client,
}

impl Endpoint {
    pub fn new(settings: Settings) -> Self {
        Self { client: Client::trusting_the_system(&settings.uri), settings }
    }

    pub async fn post(self: Arc<Self>, id: String, message: Message) -> Result<(), Failure> {
        let request =
            self.request(&id, &message).map_err(|_| Failure::Unreachable("the URL cannot be used".into()))?;
        let answer =
            tokio::time::timeout(TIMEOUT, self.client.send(request)).await.map_err(|_| Failure::TimedOut)?;
        let answer = answer.map_err(|cause| Failure::Unreachable(cause.to_string()))?;
        let retry_after = answer.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        match (answer.status, pause::asked_by(answer.status, retry_after, SystemTime::now())) {
            (status, _) if status.is_success() => Ok(()),
            (status, Some(length)) => Err(Failure::Deferred(status, length)),
            (status, None) => Err(Failure::Refused(status)),
        }
    }

    fn request(&self, id: &str, message: &Message) -> Result<Request<Full<Bytes>>, hyper::http::Error> {
        let (Settings { uri, authorization, secret, .. }, envelope) = (&self.settings, message.envelope());
        let timestamp = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let mut request = Request::post(uri.path_and_query().map_or("/", |it| it.as_str()))
            .header(HOST, uri.authority().map_or("", |it| it.as_str()))
            .header(USER_AGENT, concat!("leveret/", env!("CARGO_PKG_VERSION")))
            .header(ACCEPT, "*/*")
            .header(CONTENT_LENGTH, envelope.body.len())
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", secret.sign(id, timestamp, envelope.body));
        if let Some(authorization) = authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let properties = Properties::trusted(envelope.properties);
        if let Some(kind) = properties.content_type.and_then(header_value) {
            request = request.header(CONTENT_TYPE, kind);
        }
        if let Some(codings) = properties.content_encoding.and_then(header_value).and_then(content_codings) {
            request = request.header(CONTENT_ENCODING, codings);
        }
        request
            .body(Full::new(envelope.large_body().unwrap_or_else(|| Bytes::copy_from_slice(envelope.body))))
    }
}

/// A publisher must not be able to add a line to the head of a request.
fn header_value(bytes: &[u8]) -> Option<&[u8]> {
    let is_printable = bytes.iter().all(|byte| (b' '..=b'~').contains(byte));
    Some(bytes.trim_ascii()).filter(|value| is_printable && !value.is_empty())
}

/// Celery and Spring name a character set in `content_encoding`, as in `utf-8` or `gzip:UTF-8`. HTTP
/// allows none there, and servers answer 415.
fn content_codings(encoding: &[u8]) -> Option<String> {
    const CHARACTER_SETS: [&str; 11] =
        ["utf", "ascii", "us-ascii", "iso", "latin", "windows-", "gb", "cp", "binary", "7bit", "8bit"];
    let encoding = String::from_utf8_lossy(encoding).to_ascii_lowercase();
    let is_coding = |name: &&str| !name.is_empty() && !CHARACTER_SETS.iter().any(|set| name.starts_with(set));
    let codings: Vec<_> = encoding.split([',', ':']).map(str::trim).filter(is_coding).collect();
    (!codings.is_empty()).then(|| codings.join(", "))
}
