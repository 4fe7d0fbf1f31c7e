//! Whom the generator trusts over TLS, and how it proves who it is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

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
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.tls_ca_cert_file {
            Some(file) => from_pem(file, certificates)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        #[allow(deprecated, reason = "the broker uses ring too, so a post-quantum exchange has no partner")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let Some(file) = &self.tls_cert_file else { return Ok(config.with_no_client_auth().into()) };
        let chain = from_pem(file, certificates)?;
        let key = from_pem(self.tls_key_file.as_ref().unwrap_or(file), |pem| {
            PrivateKeyDer::from_pem_slice(pem)
                .ok()
                .context("it holds no whole, unencrypted private key in PEM")
        })?;
        let config = config.with_client_auth_cert(chain, key);
        Ok(config.with_context(|| format!("cannot use {} with its key", file.display()))?.into())
    }
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    let found = found.ok().context("its PEM is cut short or damaged")?;
    ensure!(!found.is_empty(), "it holds no certificate in PEM");
    Ok(found)
}

fn from_pem<T>(file: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let parsed = || parse(std::fs::read_to_string(file)?.trim_start_matches('\u{feff}').as_bytes());
    parsed().with_context(|| format!("cannot use {}", file.display()))
}
