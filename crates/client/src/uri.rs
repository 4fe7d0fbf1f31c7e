//! AMQP URIs, with the query parameters that RabbitMQ's shovels and federation take.

use std::fmt;
use std::time::Duration;

use leveret_config::{ClientTls, Secret, ServerName};
use leveret_model::Name;
use percent_encoding::percent_decode_str;
use url::Url;

const DEFAULT_HEARTBEAT_SECONDS: u16 = 10;
const DEFAULT_CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);

/// It never quotes the URI, since a mistyped one can have its password anywhere.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidUri(String);

/// Its `Display` has neither the login nor the query.
#[derive(Clone)]
pub struct Uri {
    /// `None` for the broker's own process, as in `amqp:///VHOST`. An IPv6 address has no brackets.
    pub host: Option<String>,
    pub port: u16,
    pub vhost: Name,
    pub user: Option<Name>,
    pub password: Option<Name>,
    pub tls: Option<ClientTls>,
    /// With one, the broker is spoken to in AMQP 1.0. It is no part of the URI's text.
    pub amqp10_address: Option<Name>,
    pub(crate) logs_in_by_certificate: bool,
    /// These three are for AMQP 1.0.
    pub(crate) logs_in_anonymously: bool,
    pub(crate) hostname: Option<String>,
    pub(crate) container_id: Option<String>,
    pub(crate) heartbeat_seconds: u16,
    pub(crate) connection_timeout: Duration,
    /// 0 leaves it to the broker.
    pub(crate) frame_max: u32,
    shown: String,
}

fn invalid(cause: impl Into<String>) -> InvalidUri {
    InvalidUri(cause.into())
}

fn decode(text: &str) -> Name {
    percent_decode_str(text).collect::<Vec<_>>()[..].into()
}

impl Uri {
    /// `default_vhost` is for a URI without a path. A path of only `/` names the virtual host `/`.
    pub fn parse(text: &str, default_vhost: &[u8]) -> Result<Self, InvalidUri> {
        const FORM: &str =
            "it must look like amqp://USER:PASSWORD@HOST:PORT/VHOST, with %-escapes for / ? # and @";
        const STAND_IN_HOST: &str = "local.invalid";
        // No URL may have a user without a host, but RabbitMQ's URIs do.
        let (scheme, rest) = text.trim().split_once("://").ok_or_else(|| invalid(FORM))?;
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let is_local = authority.is_empty() || authority.ends_with('@');
        let stand_in = if is_local { STAND_IN_HOST } else { "" };
        let url =
            Url::parse(&format!("{scheme}://{authority}{stand_in}{tail}")).map_err(|_| invalid(FORM))?;
        let (default_port, tls) = match url.scheme() {
            "amqp" => (5672, None),
            "amqps" => (5671, Some(ClientTls::default())),
            _ => return Err(invalid("its scheme must be amqp or amqps")),
        };
        // An `@` after the host is most likely the end of a password with a `/`, which must not be shown as a path.
        if url.fragment().is_some() || url.path().contains('@') || url.port() == Some(0) {
            return Err(invalid(FORM));
        }
        let vhost = match url.path().strip_prefix('/') {
            None => default_vhost.into(),
            Some("") => "/".into(),
            Some(name) if name.contains('/') => {
                return Err(invalid("a / in its virtual host must be written %2F"));
            }
            Some(name) => decode(name),
        };
        if vhost.len() > u8::MAX.into() {
            return Err(invalid("its virtual host is longer than 255 bytes"));
        }
        let host = url.host_str().filter(|_| !is_local);
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        let mut uri = Self {
            shown: format!("{}://{}{port}{}", url.scheme(), host.unwrap_or_default(), url.path()),
            host: host.map(|host| decode(host.trim_matches(['[', ']'])).to_string()),
            port: url.port().unwrap_or(default_port),
            vhost,
            user: Some(url.username()).filter(|user| !user.is_empty()).map(decode),
            password: url.password().map(decode),
            tls,
            amqp10_address: None,
            logs_in_by_certificate: false,
            logs_in_anonymously: false,
            hostname: None,
            container_id: None,
            heartbeat_seconds: DEFAULT_HEARTBEAT_SECONDS,
            connection_timeout: DEFAULT_CONNECTION_TIMEOUT,
            frame_max: 0,
        };
        // Not as a form, in which a `+` would be a space.
        for pair in url.query().unwrap_or_default().split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some((key, value)) => uri.set(key, &decode(value).to_string())?,
                None if pair.contains('@') => return Err(invalid(FORM)),
                None => {}
            }
        }
        Ok(uri)
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), InvalidUri> {
        let wrong = |expected: &str| invalid(format!("its parameter {key} must be {expected}"));
        let not_a_number = |_| wrong("a number within its range");
        // As in RabbitMQ, TLS's parameters mean nothing without amqps.
        let mut unused = ClientTls::default();
        let tls = self.tls.as_mut().unwrap_or(&mut unused);
        match key {
            "heartbeat" => self.heartbeat_seconds = value.parse().map_err(not_a_number)?,
            "frame_max" => self.frame_max = value.parse().map_err(not_a_number)?,
            "connection_timeout" => {
                self.connection_timeout =
                    Duration::from_millis(value.parse::<u32>().map_err(not_a_number)?.into())
            }
            "channel_max" => drop(value.parse::<u16>().map_err(not_a_number)?),
            "idle_time_out" => {
                let milliseconds: u32 = value.parse().map_err(not_a_number)?;
                self.heartbeat_seconds = milliseconds.div_ceil(1000).try_into().unwrap_or(u16::MAX);
            }
            "hostname" => self.hostname = Some(value.into()),
            "container_id" => self.container_id = Some(value.into()),
            "auth_mechanism" | "sasl" => match value.to_ascii_lowercase().as_str() {
                "anon" if key == "sasl" => self.logs_in_anonymously = true,
                "external" => self.logs_in_by_certificate = true,
                "plain" | "amqplain" => {}
                _ => return Err(wrong("plain, amqplain or external")),
            },
            "cacertfile" => tls.authority_file = Some(value.into()),
            "certfile" => tls.certificate_file = Some(value.into()),
            "keyfile" => tls.key_file = Some(value.into()),
            "password" => tls.key_password = Some(Secret::new(value)),
            "depth" => tls.max_intermediates = Some(value.parse().map_err(not_a_number)?),
            "verify" => match value {
                "verify_peer" | "verify_none" => tls.verify_peer = value == "verify_peer",
                _ => return Err(wrong("verify_peer or verify_none")),
            },
            "server_name_indication" if value == "disable" => tls.server_name = ServerName::NotSent,
            "server_name_indication" => tls.server_name = ServerName::Named(value.into()),
            // Other clients' parameters, and `fail_if_no_peer_cert`, which is for servers.
            _ => {}
        }
        Ok(())
    }

    /// The URI without its login and its query, for headers, statuses and logs.
    pub fn shown(&self) -> &str {
        &self.shown
    }
}

impl fmt::Display for Uri {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.shown)
    }
}

impl fmt::Debug for Uri {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.shown.fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(text: &str) -> String {
        let Uri { host, port, vhost, user, password, shown, .. } = Uri::parse(text, b"own").unwrap();
        format!("{host:?} {port} {vhost} {user:?} {password:?} {shown}")
    }

    #[test]
    fn its_parts_are_decoded_and_its_login_is_not_shown() {
        assert_eq!(
            parts("AMQPS://a%40b:p%3A@w@[::1]:5673/x%2Fy?password=secret"),
            r#"Some("::1") 5673 x/y Some("a@b") Some("p:@w") amqps://[::1]:5673/x%2Fy"#
        );
        assert_eq!(parts("amqp://broker"), r#"Some("broker") 5672 own None None amqp://broker"#);
        assert_eq!(parts("amqps://broker/"), r#"Some("broker") 5671 / None None amqps://broker/"#);
    }

    #[test]
    fn without_a_host_it_is_local() {
        assert_eq!(parts("amqp://"), "None 5672 own None None amqp://");
        assert_eq!(parts("amqp:///%2f"), "None 5672 / None None amqp:///%2f");
        assert_eq!(
            parts("amqp://ann:secret@/shop"),
            r#"None 5672 shop Some("ann") Some("secret") amqp:///shop"#
        );
    }

    #[test]
    fn tls_verifies_unless_it_is_told_not_to() {
        let tls = |query| Uri::parse(&format!("amqps://broker{query}"), b"/").unwrap().tls.unwrap();
        assert!(tls("").verify_peer && !tls("?verify=verify_none").verify_peer);
        assert_eq!(tls("?cacertfile=/a+b/c%20a.pem").authority_file, Some("/a+b/c a.pem".into()));
    }

    #[test]
    fn a_bad_one_is_refused_without_its_password() {
        for text in [
            "",
            "me:secret@broker",
            "http://me:secret@broker",
            "amqp://me:secret@broker:99999",
            "amqp://me:secret@:5672",
            "amqp://me:secret@broker/a/b",
            "amqp://me:123/secret@broker",
            "amqp://me:123?secret@broker",
            "amqp://me:123#secret@broker",
            "amqp://me:secret@broker?heartbeat=secret",
            "amqps://me:secret@broker?verify=secret",
        ] {
            assert!(Uri::parse(text, b"/").is_err_and(|error| !error.0.contains("secret")), "{text}");
        }
    }
}
