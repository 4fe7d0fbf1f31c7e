//! Whom an HTTPS client trusts, and how it proves who it is.

use std::path::PathBuf;
use std::sync::Arc;

use leveret_tls::{FileError, PemFile};
use rustls::pki_types::CertificateDer;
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
    pub fn new(authorities: Option<PathBuf>, certificate: Option<PathBuf>, key: Option<PathBuf>) -> Self {
        Self { tls_ca_cert_file: authorities, tls_cert_file: certificate, tls_key_file: key }
    }

    pub fn load(&self) -> Result<TlsConfig, Error> {
        self.read().map_err(|error| Error::Configuration(error.to_string()))
    }

    fn read(&self) -> Result<TlsConfig, FileError> {
        let authorities = match &self.tls_ca_cert_file {
            Some(file) => PemFile::read(file)?.certificates()?,
            None => leveret_tls::system_authorities(),
        };
        let identity = self.tls_cert_file.as_deref().map(|file| {
            let key = private_key(&PemFile::read(self.tls_key_file.as_deref().unwrap_or(file))?)?;
            Ok(ClientCert::new_with_certs(&owned(&PemFile::read(file)?.certificates()?), key))
        });
        Ok(TlsConfig::builder()
            .unversioned_rustls_crypto_provider(Arc::new(leveret_tls::provider()))
            .root_certs(RootCerts::new_with_certs(&owned(&authorities)))
            .client_cert(identity.transpose()?)
            .build())
    }
}

fn owned(certificates: &[CertificateDer]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

/// ureq takes a key only as PEM.
fn private_key(file: &PemFile) -> Result<PrivateKey<'static>, FileError> {
    file.private_key(None)?;
    PrivateKey::from_pem(file.text().as_bytes()).map_err(|cause| file.fault(cause))
}
