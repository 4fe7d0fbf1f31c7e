//! Which web pages count as being on the broker's machine.
//!
//! Any site can make its visitor's browser open `ws://localhost`, and so come from loopback, where `guest` has a
//! well-known password. The browser would also show its client certificate. So a page of another site may log in only
//! as a client on another machine could, with a password.

use std::net::{IpAddr, Ipv4Addr};

use leveret_config::lists_origin;
use leveret_engine::LoopbackUsers;
use leveret_model::{Credentials, Error, ErrorKind, Login};

/// Nobody can register a name under these.
const PRIVATE_DOMAINS: [&str; 7] = ["localhost", "localdomain", "local", "internal", "lan", "test", "arpa"];
/// It is in no network of the machine's.
const ELSEWHERE: IpAddr = IpAddr::V4(Ipv4Addr::BROADCAST);

/// Whether a stranger could own this host name, and so point it at any address.
pub fn is_public_host(host: &str) -> bool {
    let is_address = host.starts_with('[') || host.parse::<Ipv4Addr>().is_ok();
    let domain = host.trim_end_matches('.').rsplit_once('.').map(|(_, domain)| domain.to_ascii_lowercase());
    !is_address && domain.is_some_and(|domain| !PRIVATE_DOMAINS.contains(&domain.as_str()))
}

/// The host of `SCHEME://HOST:PORT` or `HOST:PORT`.
fn host_of(text: &[u8]) -> Option<&str> {
    let text = str::from_utf8(text).ok()?;
    let authority = text.split_once("://").map_or(text, |(_, authority)| authority);
    Some(authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).map_or(authority, |(host, _)| host))
}

fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trust {
    Full,
    /// Its logins must pass [`Origins::check_foreign_login`].
    AsRemote,
    None,
}

/// One listener's rule.
#[derive(Debug)]
pub(crate) struct Origins {
    pub allowed: Vec<String>,
    pub loopback_users: LoopbackUsers,
}

impl Origins {
    /// The arguments are the handshake's headers. A client without an origin is not a browser.
    pub fn trust(&self, origin: Option<&[u8]>, host: Option<&[u8]>) -> Trust {
        let Some(origin) = origin else { return Trust::Full };
        let is_near = |page: &str| {
            is_loopback(page)
                || (origin != b"null" && host.and_then(host_of) == Some(page) && !is_public_host(page))
        };
        if lists_origin(&self.allowed, origin) {
            Trust::Full
        } else if !self.allowed.is_empty() {
            Trust::None
        } else if host_of(origin).is_some_and(is_near) {
            Trust::Full
        } else {
            Trust::AsRemote
        }
    }

    pub fn check_foreign_login(&self, Login { user, credentials, .. }: &Login) -> Result<(), Error> {
        let refusal = match credentials {
            Credentials::Certificate => "with a certificate",
            Credentials::Password(_) if !self.loopback_users.admit(user, ELSEWHERE) => {
                "as a user in loopback_users"
            }
            Credentials::Password(password)
                if !self.loopback_users.admit_password(user, password, ELSEWHERE) =>
            {
                "with the password 'guest'"
            }
            Credentials::Password(_) => return Ok(()),
        };
        let reason =
            format!("a page of another site may not log in {refusal}, unless allow_origins lists it");
        Err(ErrorKind::AccessRefused.because(reason))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origins(allowed: &[&str]) -> Origins {
        Origins {
            allowed: allowed.iter().map(|it| it.to_string()).collect(),
            loopback_users: LoopbackUsers::default(),
        }
    }

    #[test]
    fn only_a_page_that_no_stranger_could_serve_is_trusted() {
        for (origin, host, trust) in [
            ("http://localhost:3000", "127.0.0.1:15674", Trust::Full),
            ("http://[::1]", "localhost:15674", Trust::Full),
            ("http://broker:8080", "broker:15674", Trust::Full),
            ("https://10.0.0.5", "10.0.0.5:15674", Trust::Full),
            ("https://10.0.0.6", "10.0.0.5:15674", Trust::AsRemote),
            ("https://site.example", "localhost:15674", Trust::AsRemote),
            ("http://localhost.site.example", "localhost:15674", Trust::AsRemote),
            ("http://rebound.example:15674", "rebound.example:15674", Trust::AsRemote),
            ("null", "null", Trust::AsRemote),
            ("file://", "localhost", Trust::AsRemote),
        ] {
            assert_eq!(origins(&[]).trust(Some(origin.as_bytes()), Some(host.as_bytes())), trust, "{origin}");
        }
    }

    #[test]
    fn a_list_trusts_its_origins_and_refuses_other_pages() {
        let trust =
            |origin: Option<&str>| origins(&["https://app.example"]).trust(origin.map(str::as_bytes), None);
        let trusts = [Some("https://app.example"), Some("http://localhost"), None].map(trust);
        assert_eq!(trusts, [Trust::Full, Trust::None, Trust::Full]);
    }
}
