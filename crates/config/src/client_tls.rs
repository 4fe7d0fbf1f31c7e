//! TLS settings of the connections that Leveret opens.

use std::path::PathBuf;

use crate::value::Value;
use crate::{InvalidValue, Secret, TlsVersion};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientTls {
    /// `None` trusts the system's authorities.
    pub authority_file: Option<PathBuf>,
    pub certificate_file: Option<PathBuf>,
    /// `None` looks in the certificate's file.
    pub key_file: Option<PathBuf>,
    pub key_password: Option<Secret>,
    pub verify_peer: bool,
    pub server_name: ServerName,
    /// The most certificates that may stand between the server's and a trusted one.
    pub max_intermediates: Option<u8>,
    /// Empty for all that Leveret has.
    pub versions: Vec<TlsVersion>,
}

impl Default for ClientTls {
    fn default() -> Self {
        Self {
            authority_file: None,
            certificate_file: None,
            key_file: None,
            key_password: None,
            verify_peer: true,
            server_name: ServerName::Host,
            max_intermediates: None,
            versions: Vec::new(),
        }
    }
}

/// The name that a client asks for (SNI), and that the server's certificate must have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerName {
    Host,
    Named(String),
    /// The certificate must still have the host's name.
    NotSent,
}

/// For the servers that check logins.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BackendTls {
    pub ldap: ClientTls,
    pub http: ClientTls,
    pub oauth2: ClientTls,
}

impl BackendTls {
    /// Those that the value's key is about.
    pub(crate) fn of(&mut self, value: &Value) -> &mut ClientTls {
        match value.first_word() {
            "auth_ldap" => &mut self.ldap,
            "auth_http" => &mut self.http,
            _ => &mut self.oauth2,
        }
    }
}

impl ClientTls {
    /// Takes the option that the last word of the key names.
    pub(crate) fn set(&mut self, value: &Value) -> Result<(), InvalidValue> {
        match value.last_word() {
            "cacertfile" => self.authority_file = Some(value.existing_path()?),
            "certfile" => self.certificate_file = Some(value.existing_path()?),
            "keyfile" => self.key_file = Some(value.existing_path()?),
            "password" => self.key_password = Some(value.secret()?),
            "verify" | "peer_verification" => {
                self.verify_peer = value.choice(&[("verify_peer", true), ("verify_none", false)])?;
            }
            "depth" => self.max_intermediates = Some(value.integer(0..=u8::MAX)?),
            "sni" if value.is_any_of(&["none", "disable"]) => self.server_name = ServerName::NotSent,
            "sni" => self.server_name = ServerName::Named(value.short_text()?),
            // A certificate with a wildcard is always accepted for the names that it covers.
            "hostname_verification" => value.choice(&[("wildcard", ()), ("none", ())])?,
            _ => return Err(InvalidValue::because("Leveret has no such TLS option")),
        }
        Ok(())
    }

    /// Tells whether Leveret speaks the version.
    pub(crate) fn allow_version(&mut self, value: &Value) -> Result<bool, InvalidValue> {
        let version = TlsVersion::parse(value)?;
        self.versions.extend(version.filter(|version| !self.versions.contains(version)));
        Ok(version.is_some())
    }
}
