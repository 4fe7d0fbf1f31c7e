//! The value of a webhook's parameter.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::Uri;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::{Position, Url};

use crate::signature::Secret;

pub const COMPONENT: &str = "webhook";
const FIELDS: [&str; 3] = ["queue", "url", "secret"];
const MAX_NAME_BYTES: usize = 255;
/// Whoever sees one request can guess a shorter secret offline, and then forge others.
const MIN_SECRET_BYTES: usize = 24;

/// It quotes no value.
#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("value must be an object with queue, url and secret")]
    Shape,
    #[error("value has the unknown field '{0}'; it takes queue, url and secret")]
    Unknown(String),
    #[error("queue must be the name of a queue")]
    Queue,
    #[error("url must be an http:// or https:// URL")]
    Url,
    #[error("secret must be whsec_ and then random bytes in base64, as from `openssl rand -base64 32`")]
    Secret,
    #[error("secret must have {MIN_SECRET_BYTES} bytes or more; make one with `openssl rand -base64 32`")]
    ShortSecret,
}

pub struct Settings {
    pub(crate) queue: String,
    /// Without the user and password, which are in `authorization`.
    pub(crate) uri: Uri,
    pub(crate) authorization: Option<String>,
    pub(crate) secret: Secret,
}

impl Settings {
    pub fn parse(value: &Value) -> Result<Self, Invalid> {
        let fields = value.as_object().ok_or(Invalid::Shape)?;
        if let Some(unknown) = fields.keys().find(|name| !FIELDS.contains(&name.as_str())) {
            return Err(Invalid::Unknown(unknown.clone()));
        }
        let [queue, url, secret] = FIELDS.map(|name| value[name].as_str());
        let queue = queue.filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len())).ok_or(Invalid::Queue)?;
        let (uri, authorization) = url.and_then(parse_url).ok_or(Invalid::Url)?;
        let secret = secret.and_then(Secret::parse).ok_or(Invalid::Secret)?;
        Ok(Self { queue: queue.into(), uri, authorization, secret })
    }

    /// A new webhook must pass this. One that is stored runs without, since stopping it protects no receiver.
    pub fn check_secret(&self) -> Result<(), Invalid> {
        if self.secret.bytes < MIN_SECRET_BYTES { Err(Invalid::ShortSecret) } else { Ok(()) }
    }
}

fn parse_url(text: &str) -> Option<(Uri, Option<String>)> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let authorization = (login != ":")
        .then(|| format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&login)))));
    let uri = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]);
    Some((uri.parse().ok()?, authorization))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_short_secret_is_refused_but_can_still_sign_for_a_stored_webhook() {
        let encoded = |bytes| format!("whsec_{}", BASE64_STANDARD.encode(vec![7; bytes]));
        let secrets = ["x".into(), "!".repeat(23), encoded(23), "!".repeat(24), encoded(24)];
        let is_accepted = |secret: String| {
            let settings =
                Settings::parse(&json!({"queue": "q", "url": "http://localhost/", "secret": secret}));
            settings.unwrap().check_secret().is_ok()
        };
        assert_eq!(secrets.map(is_accepted), [false, false, false, true, true]);
    }
}
