//! Posting one message.

use std::io::{self, Read};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leveret_amqp091::Properties;
use leveret_engine::Message;
use tokio::sync::oneshot;
use ureq::Agent;
use ureq::http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::attempts::Failure;
use crate::{Settings, pause};

/// For each webhook.
pub(crate) const POSTS_AT_ONCE: usize = 16;
/// For a whole attempt, from looking the host up to the end of the answer.
const TIMEOUT: Duration = Duration::from_secs(15);
/// Below the keep-alive time of usual servers: a post that crosses their close would count as a failure.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);
/// An answer's body is read only so that its connection can be used again.
const MAX_ANSWER_BYTES: u64 = 64 << 10;

pub(crate) struct Endpoint {
    pub settings: Settings,
    agent: OnceLock<Agent>,
}

impl Endpoint {
    pub fn new(settings: Settings) -> Self {
        Self { settings, agent: OnceLock::new() }
    }

    /// On a thread of its own. In Tokio's pool, slow endpoints would starve the API and hold up the exit.
    pub async fn post(self: Arc<Self>, id: String, message: Message) -> Result<(), Failure> {
        let (sender, result) = oneshot::channel();
        std::thread::Builder::new()
            .name("webhook".into())
            .spawn(move || drop(sender.send(self.post_and_wait(&id, &message))))
            .map_err(|cause| Failure::Unreachable(format!("cannot start a thread: {cause}")))?;
        result.await.expect("a thread that panics ends the process")
    }

    fn post_and_wait(&self, id: &str, message: &Message) -> Result<(), Failure> {
        let (Settings { uri, authorization, secret, .. }, envelope) = (&self.settings, message.envelope());
        let timestamp = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let agent = self.agent.get_or_init(|| agent(uri.scheme_str() == Some("https")));
        let mut request = agent
            .post(uri)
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
        let mut answer = request.send(envelope.body).map_err(|error| match error {
            ureq::Error::Timeout(_) => Failure::TimedOut,
            ureq::Error::BadUri(_) => Failure::Unreachable("the URL cannot be used".into()),
            other => Failure::Unreachable(other.to_string()),
        })?;
        drop(io::copy(&mut answer.body_mut().as_reader().take(MAX_ANSWER_BYTES), &mut io::sink()));
        let retry_after = answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        match (answer.status(), pause::asked_by(answer.status(), retry_after, SystemTime::now())) {
            (status, _) if status.is_success() => Ok(()),
            (status, Some(length)) => Err(Failure::Deferred(status, length)),
            (status, None) => Err(Failure::Refused(status)),
        }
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

fn agent(is_secure: bool) -> Agent {
    let settings = Agent::config_builder()
        .max_redirects(0)
        .proxy(None)
        .http_status_as_error(false)
        .timeout_global(Some(TIMEOUT))
        .max_idle_age(IDLE_TIMEOUT)
        .max_idle_connections(POSTS_AT_ONCE)
        .max_idle_connections_per_host(POSTS_AT_ONCE)
        .user_agent(concat!("leveret/", env!("CARGO_PKG_VERSION")));
    if is_secure { settings.tls_config(trusting_the_system()) } else { settings }.build().into()
}

fn trusting_the_system() -> TlsConfig {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = roots.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    #[allow(deprecated, reason = "ring is the one provider that the binary has")]
    let provider = rustls::crypto::ring::default_provider();
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .root_certs(RootCerts::new_with_certs(&roots))
        .build()
}
