//! Whom the generator trusts over TLS, and how it proves who it is.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use leveret_config::ClientTls;
use rustls::ClientConfig;

const HEADING: &str = "TLS (with a URL such as amqps://)";

#[derive(clap::Args, Clone)]
pub struct TlsFiles {
    /// The authorities that may sign the broker's certificate [default: the system's]
    #[arg(long, help_heading = HEADING, value_name = "PEM")]
    tls_ca_cert_file: Option<PathBuf>,
    /// A client certificate, if the broker asks for one
    #[arg(long, help_heading = HEADING, value_name = "PEM")]
    tls_cert_file: Option<PathBuf>,
    /// Its key [default: the certificate's file]
    #[arg(long, help_heading = HEADING, value_name = "PEM", requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
}

impl TlsFiles {
    pub fn are_given(&self) -> bool {
        self.tls_ca_cert_file.is_some() || self.tls_cert_file.is_some()
    }

    pub fn load(&self) -> Result<Arc<ClientConfig>> {
        Ok(leveret_tls::client_config(&ClientTls {
            authority_file: self.tls_ca_cert_file.clone(),
            certificate_file: self.tls_cert_file.clone(),
            key_file: self.tls_key_file.clone(),
            ..ClientTls::default()
        })?)
    }
}
