//! TLS settings. A [`Tls`] is complete: what is missing or contradictory is refused before one is made.

use std::net::SocketAddr;
use std::path::PathBuf;

use crate::revocation::RevocationDraft;
use crate::value::Value;
use crate::{Error, InvalidValue, Revocation, Secret};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsListeners {
    /// Never empty.
    pub addresses: Vec<SocketAddr>,
    pub tls: Tls,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    pub certificate_file: PathBuf,
    pub key_file: PathBuf,
    pub key_password: Option<Secret>,
    /// Always there when client certificates are checked.
    pub authority_file: Option<PathBuf>,
    pub client_certificates: ClientCertificates,
    /// The most certificates that may stand between a client's and a trusted one.
    pub max_intermediates: Option<u8>,
    /// Only there when client certificates are checked.
    pub revocation: Option<Revocation>,
    /// Never empty, and each has a suite in `cipher_suites`.
    pub versions: Vec<TlsVersion>,
    /// The allowed suites, by their IANA numbers.
    pub cipher_suites: Vec<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientCertificates {
    NotRequested,
    /// A client may show none, but one that it shows must be trusted.
    Optional,
    Required,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsVersion {
    Tls12,
    Tls13,
}

impl TlsVersion {
    /// `None` for one that Leveret does not speak.
    pub(crate) fn parse(value: &Value) -> Result<Option<Self>, InvalidValue> {
        value.choice(&[
            ("tlsv1.3", Some(Self::Tls13)),
            ("tlsv1.2", Some(Self::Tls12)),
            ("tlsv1.1", None),
            ("tlsv1", None),
            ("sslv3", None),
        ])
    }
}

/// The suites of rustls, under the names that OpenSSL gives them.
const CIPHER_SUITES: &[(&str, u16, TlsVersion)] = &[
    ("TLS_AES_256_GCM_SHA384", 0x1302, TlsVersion::Tls13),
    ("TLS_AES_128_GCM_SHA256", 0x1301, TlsVersion::Tls13),
    ("TLS_CHACHA20_POLY1305_SHA256", 0x1303, TlsVersion::Tls13),
    ("ECDHE-ECDSA-AES256-GCM-SHA384", 0xc02c, TlsVersion::Tls12),
    ("ECDHE-ECDSA-AES128-GCM-SHA256", 0xc02b, TlsVersion::Tls12),
    ("ECDHE-ECDSA-CHACHA20-POLY1305", 0xcca9, TlsVersion::Tls12),
    ("ECDHE-RSA-AES256-GCM-SHA384", 0xc030, TlsVersion::Tls12),
    ("ECDHE-RSA-AES128-GCM-SHA256", 0xc02f, TlsVersion::Tls12),
    ("ECDHE-RSA-CHACHA20-POLY1305", 0xcca8, TlsVersion::Tls12),
];

/// What a numbered list of keys allows, of the things that Leveret has.
struct Allowed<T> {
    place: String,
    items: Vec<T>,
}

fn allow<T>(list: &mut Option<Allowed<T>>, value: &Value, item: Option<T>) {
    let list = list.get_or_insert_with(|| Allowed { place: value.place.to_owned(), items: Vec::new() });
    list.items.extend(item);
}

fn allows<T: PartialEq>(list: &Option<Allowed<T>>, item: &T) -> bool {
    list.as_ref().is_none_or(|list| list.items.contains(item))
}

#[derive(Default)]
pub(crate) struct TlsDraft {
    pub certificate_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub key_password: Option<Secret>,
    pub authority_file: Option<PathBuf>,
    pub verify_peer: bool,
    pub fail_if_no_peer_cert: Option<bool>,
    pub max_intermediates: Option<u8>,
    pub revocation: RevocationDraft,
    versions: Option<Allowed<TlsVersion>>,
    cipher_suites: Option<Allowed<u16>>,
}

impl TlsDraft {
    /// Tells whether Leveret speaks the version.
    pub fn allow_version(&mut self, value: &Value) -> Result<bool, InvalidValue> {
        let version = TlsVersion::parse(value)?;
        allow(&mut self.versions, value, version);
        Ok(version.is_some())
    }

    /// Tells whether Leveret has the suite.
    pub fn allow_cipher_suite(&mut self, value: &Value) -> bool {
        let suite = CIPHER_SUITES.iter().find(|(name, ..)| value.is_any_of(&[name]));
        allow(&mut self.cipher_suites, value, suite.map(|(_, number, _)| *number));
        suite.is_some()
    }

    /// `place` is that of the listener, and `prefix` is what the keys of its options start with.
    pub fn finish(self, place: &str, prefix: &str) -> Result<Tls, Error> {
        let needs = |key: &str| Error::new(place, format!("this TLS listener needs {prefix}.{key}"));
        let client_certificates = match (self.verify_peer, self.fail_if_no_peer_cert) {
            (false, Some(true)) => {
                return Err(needs("verify = verify_peer, as fail_if_no_peer_cert is true"));
            }
            (false, _) => ClientCertificates::NotRequested,
            (true, _) if self.authority_file.is_none() => return Err(needs("cacertfile to verify peers")),
            (true, Some(false)) => ClientCertificates::Optional,
            (true, _) => ClientCertificates::Required,
        };
        let (versions, cipher_suites) = self.versions_and_suites()?;
        let revocation = self.revocation.finish(needs)?;
        if revocation.is_some() && !self.verify_peer {
            return Err(needs("verify = verify_peer, as crl_check is set"));
        }
        let certificate_file = self.certificate_file.ok_or_else(|| needs("certfile"))?;
        Ok(Tls {
            // One PEM file may hold both.
            key_file: self.key_file.unwrap_or_else(|| certificate_file.clone()),
            certificate_file,
            key_password: self.key_password,
            authority_file: self.authority_file,
            revocation,
            client_certificates,
            max_intermediates: self.max_intermediates,
            versions,
            cipher_suites,
        })
    }

    fn versions_and_suites(&self) -> Result<(Vec<TlsVersion>, Vec<u16>), Error> {
        if let Some(list) = self.versions.as_ref().filter(|list| list.items.is_empty()) {
            return Err(Error::new(&list.place, "Leveret has no TLS below 1.2: list tlsv1.2 or tlsv1.3"));
        }
        let (mut versions, suites): (Vec<_>, Vec<_>) = CIPHER_SUITES
            .iter()
            .filter(|(_, number, version)| {
                allows(&self.versions, version) && allows(&self.cipher_suites, number)
            })
            .map(|(_, number, version)| (*version, *number))
            .unzip();
        versions.dedup();
        if let Some(list) = self.cipher_suites.as_ref().filter(|_| suites.is_empty()) {
            let usable = CIPHER_SUITES.iter().filter(|(.., version)| allows(&self.versions, version));
            let names = usable.map(|(name, ..)| *name).collect::<Vec<_>>().join(", ");
            return Err(Error::new(
                &list.place,
                format!("no listed cipher can be used: list one of {names}"),
            ));
        }
        Ok((versions, suites))
    }
}
