//! Which broker a command is meant for. Flags win over the environment, and that over the configuration.

use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use leveret_config::Config;
use percent_encoding::percent_decode_str;
use ureq::Agent;
use url::{Position, Url};

use super::socket::{self, Socket};
use super::tls::TlsFiles;
use super::{Client, Error, Place};

/// Where the package's service keeps its data.
const SERVICE_DATA_DIR: &str = "/var/lib/leveret";
const URL_FORM: &str = "the URL must look like http://USER:PASSWORD@HOST:15672, or the same with https. \
                        In a password, write / as %2F, ? as %3F and # as %23";

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Which broker", about = None, long_about = None)]
pub struct Target {
    /// The management API, as http(s)://USER:PASSWORD@HOST:PORT. LEVERET_URL keeps the password out of `ps`
    #[arg(long, global = true)]
    url: Option<String>,
    /// The data directory of a broker on this machine, whose owner needs no password
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The configuration file that names that directory
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    tls: TlsFiles,
}

impl Target {
    /// Another broker than the one that the flags name, with its own PEM files.
    pub fn at(
        url: String,
        authorities: Option<PathBuf>,
        certificate: Option<PathBuf>,
        key: Option<PathBuf>,
    ) -> Self {
        Self { url: Some(url), tls: TlsFiles::new(authorities, certificate, key), ..Self::default() }
    }

    pub(crate) fn config_file(&self) -> Option<PathBuf> {
        self.config.clone()
    }

    /// Sends nothing yet. `timeout` bounds each request.
    pub fn client(&self, timeout: Option<Duration>) -> Result<Client, Error> {
        // A redirect or a proxy would take the password to a host that the operator did not name.
        let settings = Agent::config_builder()
            .max_redirects(0)
            .proxy(None)
            .http_status_as_error(false)
            .timeout_global(timeout)
            .user_agent(concat!("leveret/", env!("CARGO_PKG_VERSION")));
        let is_local = self.data_dir.is_some() || self.config.is_some();
        let Some(url) = self.url.clone().or_else(|| variable("LEVERET_URL").filter(|_| !is_local)) else {
            let socket = Socket(self.data_dir()?.join(socket::NAME));
            let place = Place::Socket(socket.0.clone());
            let agent = Agent::with_parts(settings.build(), socket.clone(), socket);
            return Ok(Client { agent, place });
        };
        let url = parse(&url)?;
        let settings = if url.scheme() == "https" { settings.tls_config(self.tls.load()?) } else { settings };
        Ok(Client { agent: settings.build().new_agent(), place: place(&url) })
    }

    fn data_dir(&self) -> Result<PathBuf, Error> {
        // The file is read only if it has to be, since it may be open to the broker alone.
        if let Some(directory) =
            self.data_dir.clone().or_else(|| variable("LEVERET_DATA_DIR").map(Into::into))
        {
            return Ok(directory);
        }
        let directory =
            leveret_config::find_data_dir(self.config.as_deref(), &variable).map_err(|cause| {
                Error::Configuration(format!(
                    "cannot find the data directory; give it with --data-dir: {cause}"
                ))
            })?;
        let is_named = self.config.is_some()
            || variable("LEVERET_CONFIG_FILE").or_else(|| variable("RABBITMQ_CONFIG_FILE")).is_some();
        Ok(if is_named { directory } else { or_service(directory, Path::new(SERVICE_DATA_DIR)) })
    }
}

/// There is no fallback from a directory that was asked for: the command would reach a broker that was not
/// meant.
fn or_service(directory: PathBuf, service: &Path) -> PathBuf {
    let is_default = directory == Config::default().data_dir;
    if is_default && !directory.exists() && service.exists() { service.into() } else { directory }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn parse(text: &str) -> Result<Url, Error> {
    let url = Url::parse(text).ok().filter(|url| {
        // An @ in the path is the rest of a password with a slash in it.
        let is_plain = url.query().or(url.fragment()).is_none() && !url.path().contains('@');
        matches!(url.scheme(), "http" | "https") && is_plain
    });
    url.ok_or_else(|| Error::Configuration(URL_FORM.into()))
}

fn place(url: &Url) -> Place {
    let decode = |text| percent_decode_str(text).collect::<Vec<u8>>();
    let login = match (url.username(), url.password()) {
        ("", None) => b"guest:guest".to_vec(),
        (user, password) => [decode(user), decode(password.unwrap_or_default())].join(&b':'),
    };
    let prefix = url[Position::BeforeHost..].trim_end_matches('/');
    Place::Network {
        host: url.host_str().unwrap_or_default().into(),
        base: format!("{}://{}", url.scheme(), prefix.strip_suffix("/api").unwrap_or(prefix)),
        authorization: format!("Basic {}", BASE64_STANDARD.encode(login)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_login_is_decoded_and_kept_out_of_the_address() {
        let Place::Network { base, authorization, .. } =
            place(&parse("https://a:p%2F%40@[::1]:8/mq/api/").unwrap())
        else {
            panic!("not a network address");
        };
        assert_eq!(base, "https://[::1]:8/mq");
        assert_eq!(authorization, format!("Basic {}", BASE64_STANDARD.encode("a:p/@")));
    }

    #[test]
    fn only_the_default_directory_gives_way_to_an_installed_service() {
        let (default, service) = (Config::default().data_dir, Path::new(env!("CARGO_MANIFEST_DIR")));
        assert_eq!(or_service(default.clone(), service), service);
        assert_eq!(or_service(default.clone(), &service.join("absent")), default);
        assert_eq!(or_service("elsewhere".into(), service), Path::new("elsewhere"));
    }

    #[test]
    fn a_bad_url_is_refused_without_showing_its_password() {
        for url in ["amqp://a:secret@h", "h:15672", "http://a:secret#@h", "http://a:1/secret@h"] {
            assert!(!parse(url).unwrap_err().to_string().contains("secret"), "{url}");
        }
    }
}
