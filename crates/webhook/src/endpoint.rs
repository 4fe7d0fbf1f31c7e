//! Posting one message.

use std::io::{self, Read};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leveret_amqp::Properties;
use leveret_core::Message;
use tokio::sync::oneshot;
use ureq::Agent;
use ureq::http::header::{AUTHORIZATION, CONTENT_TYPE};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::Settings;
use crate::attempts::Failure;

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
        if let Some(kind) = Properties::trusted(envelope.properties).content_type.and_then(header_value) {
            request = request.header(CONTENT_TYPE, kind);
        }
        let mut answer = request.send(envelope.body).map_err(|error| match error {
            ureq::Error::Timeout(_) => Failure::TimedOut,
            ureq::Error::BadUri(_) => Failure::Unreachable("the URL cannot be used".into()),
            other => Failure::Unreachable(other.to_string()),
        })?;
        drop(io::copy(&mut answer.body_mut().as_reader().take(MAX_ANSWER_BYTES), &mut io::sink()));
        if answer.status().is_success() { Ok(()) } else { Err(Failure::Refused(answer.status())) }
    }
}

/// The content type is all that a publisher has in the head of a request.
fn header_value(bytes: &[u8]) -> Option<&[u8]> {
    let is_printable = bytes.iter().all(|byte| (b' '..=b'~').contains(byte));
    Some(bytes.trim_ascii()).filter(|value| is_printable && !value.is_empty())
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
