//! Whom an HTTPS client trusts, and how it proves who it is.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

use super::Error;

#[derive(Clone, Debug, Default, clap::Args)]
pub(super) struct TlsFiles {
    /// The authorities that may sign the broker's certificate [default: the system's]
    #[arg(long, global = true, env = "LEVERET_TLS_CA_CERT_FILE", value_name = "PEM")]
    tls_ca_cert_file: Option<PathBuf>,
    /// A client certificate, if the broker asks for one
    #[arg(long, global = true, env = "LEVERET_TLS_CERT_FILE", value_name = "PEM")]
    tls_cert_file: Option<PathBuf>,
    /// Its key [default: the certificate's file]
    #[arg(long, global = true, env = "LEVERET_TLS_KEY_FILE", value_name = "PEM")]
    tls_key_file: Option<PathBuf>,
}

impl TlsFiles {
    pub fn load(&self) -> Result<TlsConfig, Error> {
        let authorities = match &self.tls_ca_cert_file {
            Some(file) => certificates(file)?,
            None => owned(&rustls_native_certs::load_native_certs().certs),
        };
        let identity = self.tls_cert_file.as_deref().map(|file| {
            let key_file = self.tls_key_file.as_deref().unwrap_or(file);
            let key = PrivateKey::from_pem(&read(key_file)?).map_err(|cause| unusable(key_file, cause))?;
            Ok(ClientCert::new_with_certs(&certificates(file)?, key))
        });
        #[allow(deprecated, reason = "the broker uses ring too, so a post-quantum exchange has no partner")]
        let provider = rustls::crypto::ring::default_provider();
        Ok(TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .root_certs(RootCerts::new_with_certs(&authorities))
            .client_cert(identity.transpose()?)
            .build())
    }
}

fn certificates(file: &Path) -> Result<Vec<Certificate<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(file)?).collect();
    let found = found.map_err(|cause| unusable(file, cause))?;
    if found.is_empty() { Err(unusable(file, "it holds no certificate in PEM")) } else { Ok(owned(&found)) }
}

fn owned(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

fn read(file: &Path) -> Result<Vec<u8>, Error> {
    let text = std::fs::read_to_string(file).map_err(|cause| unusable(file, cause))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn unusable(file: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Configuration(format!("cannot use {}: {cause}", file.display()))
}
