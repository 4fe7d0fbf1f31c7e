//! Where the broker is and how to log in, from a URL.

use std::fmt;

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use url::Url;

use crate::protocols::Protocol;

#[derive(Clone)]
pub struct Address {
    /// As in a URL: an IPv6 address has its brackets.
    host: String,
    port: u16,
    pub protocol: Protocol,
    pub uses_tls: bool,
    /// Without one, the user is `guest`.
    pub has_login: bool,
    pub user: Vec<u8>,
    pub password: Vec<u8>,
    pub virtual_host: Vec<u8>,
}

impl Address {
    /// Errors never quote `text`, which holds a password.
    pub fn parse(text: &str) -> Result<Self> {
        const FORM: &str = "--url must look like amqp://USER:PASSWORD@HOST:PORT/VHOST. The schemes are amqp, amqp10, \
                            mqtt, stomp and stream, or with TLS amqps, amqp10+tls, mqtts, stomp+tls and stream+tls";
        let url = Url::parse(text).context(FORM)?;
        let (protocol, uses_tls) = scheme(url.scheme()).context(FORM)?;
        let default_port = protocol.default_ports()[usize::from(uses_tls)];
        ensure!(
            url.query().or(url.fragment()).is_none(),
            "--url takes no options; write ? as %3F and # as %23"
        );
        let path = url.path().strip_prefix('/').filter(|path| !path.is_empty()).unwrap_or("%2F");
        ensure!(!path.contains('/'), "write a / in the name of the virtual host as %2F");
        let decode = |text| percent_decode_str(text).collect::<Vec<u8>>();
        let virtual_host = decode(path);
        ensure!(virtual_host.len() <= 255, "the name of the virtual host is longer than 255 bytes");
        let has_login = !url.username().is_empty() || url.password().is_some();
        let (user, password) =
            if has_login { (url.username(), url.password().unwrap_or_default()) } else { ("guest", "guest") };
        Ok(Self {
            host: url.host_str().context(FORM)?.into(),
            port: url.port().unwrap_or(default_port),
            protocol,
            uses_tls,
            has_login,
            user: decode(user),
            password: decode(password),
            virtual_host,
        })
    }

    /// `None` for `/`, which a protocol without virtual hosts of its own leaves unsaid.
    pub fn other_virtual_host(&self) -> Option<&[u8]> {
        (self.virtual_host != b"/").then_some(&self.virtual_host)
    }

    /// The name that the broker's certificate must have.
    pub fn server_name(&self) -> Result<ServerName<'static>> {
        let host = self.host.trim_matches(['[', ']']).to_owned();
        ServerName::try_from(host).with_context(|| format!("no certificate can name the host {}", self.host))
    }
}

/// The protocol, and whether it runs over TLS.
fn scheme(name: &str) -> Option<(Protocol, bool)> {
    // As the protocols' other clients write them.
    let name = match name {
        "rabbitmq-stream" => "stream",
        "rabbitmq-stream+tls" => "stream+tls",
        "mqtt+tls" => "mqtts",
        "stomps" | "stomp+ssl" => "stomp+tls",
        "amqp10s" => "amqp10+tls",
        name => name,
    };
    Protocol::ALL.into_iter().find_map(|protocol| {
        let [plain, tls] = protocol.schemes();
        (name == plain || name == tls).then_some((protocol, name == tls))
    })
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(url: &str) -> String {
        let address = Address::parse(url).unwrap();
        let names = [&address.user, &address.password, &address.virtual_host];
        format!("{address} {}", names.map(|name| String::from_utf8_lossy(name)).join(" "))
    }

    #[test]
    fn credentials_and_the_virtual_host_are_percent_decoded() {
        assert_eq!(parts("amqp://a%40b:p%3Aw%2F@broker:5673/x%2Fy"), "broker:5673 a@b p:w/ x/y");
    }

    #[test]
    fn missing_parts_take_the_usual_defaults() {
        assert_eq!(parts("amqp://broker"), "broker:5672 guest guest /");
        assert_eq!(parts("amqps://broker"), "broker:5671 guest guest /");
        assert_eq!(parts("stream://broker"), "broker:5552 guest guest /");
        assert_eq!(parts("rabbitmq-stream+tls://broker"), "broker:5551 guest guest /");
        assert_eq!(parts("mqtts://broker"), "broker:8883 guest guest /");
        assert_eq!(parts("stomp://broker"), "broker:61613 guest guest /");
        assert_eq!(parts("amqp10+tls://broker"), "broker:5671 guest guest /");
        assert_eq!(parts("amqp://[::1]/"), "[::1]:5672 guest guest /");
    }

    #[test]
    fn a_bad_url_is_refused_without_showing_the_password() {
        for url in [
            "",
            "broker:5672",
            "amqp:",
            "http://me:secret@broker",
            "amqp://me:secret@broker:99999",
            "amqp://me:secret@broker/a/b",
            "amqp://me:secret@broker/?heartbeat=5",
        ] {
            assert!(
                Address::parse(url).is_err_and(|error| !format!("{error:#}").contains("secret")),
                "{url}"
            );
        }
    }
}
