//! Where RabbitMQ is, and how to log in to it.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use leveret_client::Uri;
use leveret_ctl::{Client, Target};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use super::management::Overview;
use crate::error::Error;

const PASSWORD_VARIABLE: &str = "LEVERET_SOURCE_PASSWORD";
pub(super) const STREAM_ADVICE: &str =
    "Name the port with --stream, or use `--stream none` if no publisher compresses";
const URL_FORM: &str = "RabbitMQ's URL must look like http://USER@HOST:15672, or the same with https";

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "RabbitMQ", about = None, long_about = None)]
pub(crate) struct Source {
    /// RabbitMQ's management API, as http(s)://USER@HOST:PORT. The user is an administrator. The password is asked for,
    /// unless it is in the URL, in LEVERET_SOURCE_PASSWORD or in a file
    #[arg(value_name = "RABBITMQ_URL", id = "source", required_unless_present = "abandon")]
    url: Option<String>,
    /// A file whose first line is that password
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Where it takes AMQP, as amqp(s)://HOST:PORT [default: that host, and the port that the API names]
    #[arg(long, value_name = "URL")]
    amqp: Option<String>,
    /// Its port for the stream protocol, on the host and with the TLS of AMQP. With `none`, streams are read through
    /// AMQP, which passes over compressed batches [default: the port that the API names]
    #[arg(long, value_name = "PORT")]
    stream: Option<String>,
    /// The authorities that may sign its certificates [default: the system's]
    #[arg(long, value_name = "PEM")]
    source_ca_cert_file: Option<PathBuf>,
    /// A client certificate, if it asks for one
    #[arg(long, value_name = "PEM")]
    source_cert_file: Option<PathBuf>,
    /// Its key [default: the certificate's file]
    #[arg(long, value_name = "PEM", requires = "source_cert_file")]
    source_key_file: Option<PathBuf>,
}

/// It has no `Debug`, as its URL holds the password.
pub(crate) struct Address {
    source: Source,
    url: Url,
}

impl Source {
    /// May ask for the password.
    pub fn resolve(self) -> Result<Address, Error> {
        let is_sound = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.query().or(url.fragment()).is_none()
                && !url.path().contains('@')
        };
        let url = self.url.as_deref().and_then(|text| Url::parse(text).ok()).filter(is_sound);
        let mut url = url.ok_or_else(|| Error::Refused(URL_FORM.into()))?;
        let is_guest = url.username().is_empty();
        if is_guest {
            _ = url.set_username("guest");
        }
        if url.password().is_none() {
            let password = match self.given_password()? {
                Some(password) => password,
                None if is_guest => "guest".into(),
                None => ask_for_password()?,
            };
            _ = url.set_password(Some(&utf8_percent_encode(&password, NON_ALPHANUMERIC).to_string()));
        }
        Ok(Address { source: self, url })
    }

    fn given_password(&self) -> Result<Option<String>, Error> {
        let Some(file) = &self.password_file else {
            return Ok(std::env::var(PASSWORD_VARIABLE).ok().filter(|password| !password.is_empty()));
        };
        let text = std::fs::read_to_string(file)
            .map_err(|cause| Error::Refused(format!("cannot read {}: {cause}", file.display())))?;
        Ok(Some(text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default().into()))
    }
}

fn ask_for_password() -> Result<String, Error> {
    if !io::stdin().is_terminal() {
        return Err(Error::Refused(format!(
            "give RabbitMQ's password in {PASSWORD_VARIABLE}, or with --password-file"
        )));
    }
    rpassword::prompt_password("RabbitMQ's password: ")
        .map_err(|cause| Error::Refused(format!("cannot read the password: {cause}")))
}

impl Address {
    pub fn management(&self, timeout: Duration) -> Result<Client, Error> {
        let Source { source_ca_cert_file, source_cert_file, source_key_file, .. } = self.source.clone();
        let target =
            Target::at(self.url.as_str().into(), source_ca_cert_file, source_cert_file, source_key_file);
        target.client(Some(timeout)).map_err(Error::Management)
    }

    /// Its virtual host is still to be set.
    pub fn amqp(&self, overview: &Overview) -> Result<Uri, Error> {
        let text = self.source.amqp.clone().map_or_else(|| self.listed_listener(overview), Ok)?;
        let mut uri = Uri::parse(&text, b"/").map_err(|cause| Error::Refused(format!("--amqp: {cause}")))?;
        if uri.user.is_none() {
            let decode = |text| Some(percent_decode_str(text).collect::<Vec<_>>()[..].into());
            (uri.user, uri.password) =
                (decode(self.url.username()), decode(self.url.password().unwrap_or_default()));
        }
        if let Some(tls) = &mut uri.tls {
            let Source { source_ca_cert_file, source_cert_file, source_key_file, .. } = self.source.clone();
            tls.authority_file = tls.authority_file.take().or(source_ca_cert_file);
            tls.key_file = tls.key_file.take().or(source_key_file).or(source_cert_file.clone());
            tls.certificate_file = tls.certificate_file.take().or(source_cert_file);
        }
        Ok(uri)
    }

    /// `None` if streams are to be read through AMQP.
    pub fn stream(&self, overview: &Overview, amqp: &Uri) -> Result<Option<Uri>, Error> {
        let [plain, secure] = ["stream", "stream/ssl"].map(|protocol| overview.port_of(protocol));
        let mut uri = amqp.clone();
        uri.port = match (self.source.stream.as_deref(), if amqp.tls.is_some() { secure } else { plain }) {
            (Some("none"), _) => return Ok(None),
            (Some(port), _) => {
                port.parse().map_err(|_| Error::Refused("--stream takes a port, or none".into()))?
            }
            (None, Some(port)) => port,
            (None, None) if !overview.has_stream_listener() => return Ok(None),
            (None, None) => {
                return Err(Error::Refused(format!(
                    "RabbitMQ lists no port for streams with the TLS of AMQP. {STREAM_ADVICE}"
                )));
            }
        };
        Ok(Some(uri))
    }

    /// A password that was given for HTTPS is not sent in the clear unasked.
    fn listed_listener(&self, overview: &Overview) -> Result<String, Error> {
        const KINDS: [(&str, &str); 2] = [("amqp", "amqp"), ("amqp/ssl", "amqps")];
        let is_secure = self.url.scheme() == "https";
        let found = KINDS[usize::from(is_secure)..].iter().find_map(|(protocol, scheme)| {
            Some(format!("{scheme}://{}:{}", self.url.host_str()?, overview.port_of(protocol)?))
        });
        let kind = if is_secure { "AMQP over TLS" } else { "AMQP" };
        found
            .ok_or_else(|| Error::Refused(format!("RabbitMQ lists no port for {kind}. Name one with --amqp")))
    }
}
