//! Certificates and keys in PEM files.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use leveret_config::Tls;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {} for TLS: {cause}", path.display())]
pub struct TlsFileError {
    path: PathBuf,
    cause: String,
}

#[derive(PartialEq, Eq)]
pub(super) struct Files {
    pub chain: PemFile,
    pub key: PemFile,
    pub authorities: Option<PemFile>,
}

impl Files {
    pub fn read(tls: &Tls) -> Result<Self, TlsFileError> {
        Ok(Self {
            chain: PemFile::read(&tls.certificate_file)?,
            key: PemFile::read(&tls.key_file)?,
            authorities: tls.authority_file.as_deref().map(PemFile::read).transpose()?,
        })
    }
}

#[derive(PartialEq, Eq)]
pub(super) struct PemFile {
    pub path: PathBuf,
    text: String,
}

impl PemFile {
    fn read(path: &Path) -> Result<Self, TlsFileError> {
        let (mut file, mut bytes) = (Self { path: path.into(), text: String::new() }, Vec::new());
        File::open(path)
            .and_then(|opened| opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| file.fault(cause))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(file.fault(format_args!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        file.text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
        Ok(file)
    }

    pub fn fault(&self, cause: impl Display) -> TlsFileError {
        TlsFileError { path: self.path.clone(), cause: cause.to_string() }
    }

    /// Never empty.
    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, TlsFileError> {
        match CertificateDer::pem_slice_iter(self.text.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(found) if found.is_empty() => {
                Err(self.fault("it has no certificate in PEM form (-----BEGIN CERTIFICATE-----)"))
            }
            found => found.map_err(|_| self.malformed()),
        }
    }

    pub fn private_key(&self) -> Result<PrivateKeyDer<'static>, TlsFileError> {
        if ["BEGIN ENCRYPTED PRIVATE KEY", "Proc-Type: 4,ENCRYPTED"]
            .iter()
            .any(|mark| self.text.contains(mark))
        {
            return Err(self.fault("the key is encrypted. Decrypt it with `openssl pkey -in FILE -out NEW`"));
        }
        PrivateKeyDer::from_pem_slice(self.text.as_bytes()).map_err(|error| match error {
            pem::Error::NoItemsFound => {
                self.fault("it has no private key in PEM form (-----BEGIN PRIVATE KEY-----)")
            }
            _ => self.malformed(),
        })
    }

    /// The parser's own message may quote a line of a key.
    fn malformed(&self) -> TlsFileError {
        self.fault("a PEM section in it is damaged or cut short")
    }
}
