//! The backend that sends each login and each question to a web server, as a form.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use hyper::{Request, StatusCode, Uri};
use leveret_config::{Config, Secret};
use leveret_http_client::Client;
use leveret_model::{BackendRefusal, BackendSession, ExternalUser, LoginAttempt, Question, Rights, Subject};
use percent_encoding::percent_decode_str;

use crate::{Backend, Pending, Throttle};

pub(crate) const MAX_RUNNING: usize = 64;
const MAX_ANSWER_BYTES: usize = 4096;

#[derive(Default)]
struct Form(String);

impl Form {
    fn with(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.0.extend((!self.0.is_empty()).then_some('&'));
        self.0.extend([name, "="].into_iter().chain(form_urlencoded::byte_serialize(value.as_ref())));
        self
    }

    fn with_any(self, name: &str, value: Option<&[u8]>) -> Self {
        value.into_iter().fold(self, |form, value| form.with(name, value))
    }
}

struct Endpoint {
    /// Without a user and a password.
    url: String,
    authorization: Option<String>,
    client: Client,
}

impl Endpoint {
    /// No error repeats the URL, which may have a password in it.
    fn new(url: &Secret, config: &Config) -> Result<Self, String> {
        let is_usable = |uri: &Uri| {
            let after_host = uri.authority().and_then(|it| it.as_str().rsplit_once(it.host()));
            matches!(uri.scheme_str(), Some("http" | "https"))
                && after_host.is_some_and(|(_, port)| port.is_empty() || uri.port_u16().is_some())
        };
        let uri = url.expose().parse().ok().filter(is_usable).ok_or("expected an http or https URL")?;
        let (scheme, authority) =
            (uri.scheme_str().unwrap_or_default(), uri.authority().map_or("", |it| it.as_str()));
        let (login, host) =
            authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host));
        let basic =
            |login| format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(login))));
        let settings = &config.auth.http;
        let client = Client::new(&uri, &config.backend_tls.http).map_err(|error| error.to_string())?;
        Ok(Self {
            url: format!("{scheme}://{host}{}", uri.path_and_query().map_or("/", |it| it.as_str())),
            authorization: login.map(basic),
            client: client
                .with_connect_timeout(settings.connection_timeout.unwrap_or(settings.request_timeout)),
        })
    }
}

#[derive(Clone, Copy)]
enum Path {
    User,
    Vhost,
    Resource,
    Topic,
}

const KEYS: [&str; 4] =
    ["auth_http.user_path", "auth_http.vhost_path", "auth_http.resource_path", "auth_http.topic_path"];

pub(crate) struct HttpBackend {
    /// By `Path`.
    endpoints: Vec<Option<Endpoint>>,
    uses_get: bool,
    throttle: Throttle,
}

impl HttpBackend {
    pub fn new(config: &Config) -> Result<Self, String> {
        let settings = &config.auth.http;
        let urls = [&settings.user_path, &settings.vhost_path, &settings.resource_path, &settings.topic_path];
        let endpoint = |(url, key): (&Option<Secret>, &str)| {
            url.as_ref()
                .map(|url| Endpoint::new(url, config).map_err(|cause| format!("{key}: {cause}")))
                .transpose()
        };
        Ok(Self {
            endpoints: urls.into_iter().zip(KEYS).map(endpoint).collect::<Result<_, _>>()?,
            uses_get: settings.uses_get,
            throttle: Throttle::new(MAX_RUNNING, settings.request_timeout),
        })
    }

    /// Gives the words after `allow`, or `None` for `deny`.
    async fn ask(&self, path: Path, Form(form): Form) -> Result<Option<Vec<String>>, String> {
        let key = KEYS[path as usize];
        let Endpoint { url, authorization, client } =
            self.endpoints[path as usize].as_ref().ok_or_else(|| format!("{key} is not set"))?;
        let (request, body) = if self.uses_get {
            (Request::get(format!("{url}{}{form}", if url.contains('?') { '&' } else { '?' })), Bytes::new())
        } else {
            (Request::post(url).header(CONTENT_TYPE, "application/x-www-form-urlencoded"), form.into())
        };
        let request =
            authorization.iter().fold(request, |request, value| request.header(AUTHORIZATION, value));
        let call = async {
            let fetched = self.throttle.run(client.fetch(request.body(body.into())?, MAX_ANSWER_BYTES));
            let (status, answer) = fetched.await??;
            Ok(parse(status, &answer)?)
        };
        call.await.map_err(|cause: leveret_http_client::Failed| format!("{key}: {cause}"))
    }
}

/// No error quotes the answer, since a server's error page may repeat the password.
fn parse(status: StatusCode, answer: &[u8]) -> Result<Option<Vec<String>>, String> {
    if !matches!(status, StatusCode::OK | StatusCode::CREATED) {
        return Err(format!("the server answered {status}"));
    }
    let answer = str::from_utf8(answer).unwrap_or_default().to_lowercase();
    let mut words = answer.split_whitespace();
    match words.next() {
        Some("allow") => Ok(Some(words.map(String::from).collect())),
        Some("deny") => Ok(None),
        _ => Err("the answer is neither allow nor deny".into()),
    }
}

impl Backend for HttpBackend {
    fn authenticate<'a>(
        &'a self,
        attempt: &'a LoginAttempt,
    ) -> Pending<'a, Result<ExternalUser, BackendRefusal>> {
        Box::pin(async {
            if attempt.user.is_empty() {
                return Err(BackendRefusal::Unknown("no user name is given".into()));
            }
            let form = (Form::default().with("username", &*attempt.user))
                .with_any("vhost", attempt.vhost.as_deref())
                .with_any("client_id", attempt.client_id.as_deref())
                .with_any("password", attempt.password());
            let tags = self.ask(Path::User, form).await.map_err(BackendRefusal::Unavailable)?;
            let tags = tags.ok_or_else(|| BackendRefusal::Denied("the server answered deny".into()))?;
            let rights = Rights::Asked(BackendSession::default());
            Ok(ExternalUser::new(attempt.user.clone(), tags, None, rights))
        })
    }

    fn permits<'a>(
        &'a self,
        user: &'a ExternalUser,
        _: &'a BackendSession,
        Question { vhost, client_id, subject }: &'a Question,
    ) -> Pending<'a, Result<bool, String>> {
        let (form, client_id) =
            (Form::default().with("username", &*user.name).with("vhost", &**vhost), client_id.as_deref());
        let (path, form) = match subject {
            Subject::Vhost { peer } => {
                (Path::Vhost, form.with("ip", peer.to_string()).with_any("client_id", client_id))
            }
            Subject::Resource { access, kind, name } => {
                let form = form.with("resource", kind.name()).with("name", &**name);
                (Path::Resource, form.with("permission", access.name()).with_any("client_id", client_id))
            }
            Subject::Topic { access, exchange, routing_key } => {
                let form = (form.with("resource", "topic").with("name", &**exchange))
                    .with("permission", access.name())
                    .with("routing_key", &**routing_key)
                    .with_any("variable_map.client_id", client_id)
                    .with("variable_map.username", &*user.name)
                    .with("variable_map.vhost", &**vhost);
                (Path::Topic, form)
            }
        };
        Box::pin(async move {
            match self.ask(path, form.with("tags", user.tags.join(" "))).await? {
                // It may be a sentence that takes the word back.
                Some(words) if !words.is_empty() => {
                    Err(format!("{}: words follow allow", KEYS[path as usize]))
                }
                answer => Ok(answer.is_some()),
            }
        })
    }
}
