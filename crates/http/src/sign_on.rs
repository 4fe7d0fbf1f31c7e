//! The console's single sign-on: its clients at the providers, and what a browser keeps between the steps.
//!
//! All that a later step needs is in a cookie, out of a script's reach. So no token is journalled, and a change of
//! leader loses nothing.

use std::collections::HashMap;

use axum::http::HeaderMap;
use cookie::Cookie;
use leveret_auth::{SignOnClient, SignOnError};
use leveret_config::Config;
use tracing::warn;

use crate::{Error, sessions};

/// With the other headers, it must fit the 4 KiB that nginx allows for those of an answer.
const MAX_COOKIE_BYTES: usize = 3200;
const MAX_CONSOLE_URL_BYTES: usize = 300;

/// By the id of their resource server.
pub(crate) struct SignOnClients(HashMap<String, SignOnClient>);

impl SignOnClients {
    pub fn new(config: &Config) -> Result<Self, String> {
        let options = config.single_sign_on.iter().flat_map(|sign_on| &sign_on.options);
        let clients = options.filter_map(|option| {
            let client = SignOnClient::new(&option.provider, option.client.as_ref()?);
            Some(client.map(|client| (option.resource_server.clone(), client)))
        });
        clients
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(|cause| format!("management.oauth_enabled: {cause}"))
    }

    pub fn get(&self, resource_server: &str) -> Result<&SignOnClient, Error> {
        self.0
            .get(resource_server)
            .ok_or_else(|| Error::bad_request("there is no single sign-on by that name"))
    }
}

/// Whether the console takes a name and a password.
pub(crate) fn allows_passwords(config: &Config) -> bool {
    !config.disables_basic_auth && config.single_sign_on.as_ref().is_none_or(|it| it.allows_passwords)
}

impl From<SignOnError> for Error {
    fn from(error: SignOnError) -> Self {
        match error {
            SignOnError::Refused(cause) => {
                warn!(cause, "single sign-on refused");
                Self::forbidden(cause)
            }
            SignOnError::Unavailable(cause) => {
                warn!(cause, "single sign-on failed");
                Self::unavailable("the identity provider is unavailable; the broker's log has the cause")
            }
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Stage {
    /// The browser is on its way to the provider, or back.
    Begun,
    SignedOn,
}

impl Stage {
    fn cookie_name(self) -> &'static str {
        match self {
            Self::Begun => "leveret_oauth_begun",
            Self::SignedOn => "leveret_oauth",
        }
    }

    pub fn removal(self, headers: &HeaderMap) -> Cookie<'static> {
        let mut cookie = sessions::cookie(self.cookie_name(), headers, String::new());
        cookie.make_removal();
        cookie
    }
}

/// The content of a stage's cookie. A browser sends that only to the routes below `/api/oauth`.
pub(crate) struct Kept {
    pub resource_server: String,
    /// As the browser knows it, which behind a proxy the broker cannot.
    pub console_url: String,
    /// The attempt's secret, and after the login the refresh token.
    pub secret: Option<String>,
    /// For the provider's logout.
    pub id_token: Option<String>,
}

impl Kept {
    pub fn read(stage: Stage, headers: &HeaderMap) -> Option<Self> {
        let value = sessions::cookie_value(stage.cookie_name(), headers)?;
        let field = |name: &str| {
            form_urlencoded::parse(value.as_bytes()).find(|it| it.0 == name).map(|it| it.1.into())
        };
        let (resource_server, console_url) = (field("r")?, field("c")?);
        let kept = Self { resource_server, console_url, secret: field("s"), id_token: field("i") };
        kept.console_path().is_some().then_some(kept)
    }

    /// `None` unless the URL is fit to be that of a console, and its path that of a cookie.
    pub fn console_path(&self) -> Option<&str> {
        let url = &self.console_url;
        let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"))?;
        let is_plain = url.bytes().all(|byte| byte.is_ascii_graphic() && !b";?#@".contains(&byte));
        rest.find('/')
            .filter(|_| is_plain && url.ends_with('/') && url.len() <= MAX_CONSOLE_URL_BYTES)
            .map(|at| &rest[at..])
    }

    /// A token that does not fit is left out. The login then cannot be renewed, or the provider asks before a logout.
    pub fn cookie(&self, stage: Stage, headers: &HeaderMap) -> Cookie<'static> {
        let encoded = |name, text: &str| {
            form_urlencoded::Serializer::new(String::new()).append_pair(name, text).finish()
        };
        let mut value = [encoded("r", &self.resource_server), encoded("c", &self.console_url)].join("&");
        for (name, token, kind) in [("s", &self.secret, "refresh"), ("i", &self.id_token, "ID")] {
            match token.as_ref().map(|token| encoded(name, token)) {
                Some(field) if value.len() + field.len() < MAX_COOKIE_BYTES => value.extend(["&", &field]),
                Some(_) => warn!("the provider's {kind} token does not fit in the console's cookie"),
                None => {}
            }
        }
        sessions::cookie(stage.cookie_name(), headers, value)
    }
}
