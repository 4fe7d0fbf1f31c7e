//! The files of a listener's certificate, key and authorities.

use leveret_config::Tls;
use leveret_tls::{FileError, PemFile};
use rustls::pki_types::CertificateDer;

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Files {
    pub chain: PemFile,
    pub key: PemFile,
    pub authorities: Option<PemFile>,
}

impl Files {
    pub fn read(tls: &Tls) -> Result<Self, FileError> {
        Ok(Self {
            chain: PemFile::read(&tls.certificate_file)?,
            key: PemFile::read(&tls.key_file)?,
            authorities: tls.authority_file.as_deref().map(PemFile::read).transpose()?,
        })
    }

    pub fn authority_certificates(&self) -> Vec<CertificateDer<'static>> {
        self.authorities.as_ref().and_then(|file| file.certificates().ok()).unwrap_or_default()
    }
}
