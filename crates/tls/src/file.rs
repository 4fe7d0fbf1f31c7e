//! Certificates, keys and revocation lists in PEM files. No error quotes a file, which may hold a key.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use leveret_config::Secret;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::encrypted::EncryptedKey;

const MAX_FILE_BYTES: u64 = 4 << 20;
const DER_SEQUENCE: u8 = 0x30;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use {} for TLS: {cause}", path.display())]
pub struct FileError {
    path: PathBuf,
    cause: String,
}

impl FileError {
    pub fn new(path: &Path, cause: impl Display) -> Self {
        Self { path: path.into(), cause: cause.to_string() }
    }
}

/// A file's contents at one moment.
#[derive(Clone, PartialEq, Eq)]
pub struct PemFile {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl PemFile {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|opened| opened.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| FileError::new(path, cause))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(FileError::new(path, format_args!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
        }
        Ok(Self { path: path.into(), bytes })
    }

    /// For contents that came by another way. `origin` names them in errors.
    pub fn received(origin: &str, bytes: Vec<u8>) -> Self {
        Self { path: origin.into(), bytes }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn fault(&self, cause: impl Display) -> FileError {
        FileError::new(&self.path, cause)
    }

    /// Never empty.
    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, FileError> {
        let found = self.sections()?;
        if found.is_empty() {
            return Err(self.fault("it holds no certificate in PEM form (-----BEGIN CERTIFICATE-----)"));
        }
        Ok(found)
    }

    /// Authorities publish their lists in DER, so that form is read too. Empty for a file of other PEM sections.
    pub fn revocation_lists(&self) -> Result<Vec<CertificateRevocationListDer<'static>>, FileError> {
        if self.bytes.first() == Some(&DER_SEQUENCE) {
            return Ok(vec![self.bytes.clone().into()]);
        }
        self.sections()
    }

    /// A key that is not encrypted needs no password, and takes any.
    pub fn private_key(&self, password: Option<&Secret>) -> Result<PrivateKeyDer<'static>, FileError> {
        let text = self.text();
        if let Some(encrypted) = EncryptedKey::find(&text) {
            let password =
                password.ok_or_else(|| self.fault("the key is encrypted, and no password is set"))?;
            return encrypted.decrypt(password.expose().as_bytes()).map_err(|cause| self.fault(cause));
        }
        PrivateKeyDer::from_pem_slice(text.as_bytes()).map_err(|error| match error {
            pem::Error::NoItemsFound => {
                self.fault("it holds no private key in PEM form (-----BEGIN PRIVATE KEY-----)")
            }
            _ => self.malformed(),
        })
    }

    fn sections<T: PemObject>(&self) -> Result<Vec<T>, FileError> {
        let text = self.text();
        // The parser cannot pass over the header lines of an encrypted key in the same file.
        let text =
            EncryptedKey::find(&text).map_or_else(|| text.clone(), |key| text.replace(key.section, ""));
        T::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(|_| self.malformed())
    }

    /// Follows a byte-order mark, which editors on Windows write.
    pub fn text(&self) -> String {
        encoding_rs::UTF_8.decode(&self.bytes).0.into_owned()
    }

    /// The parser's own message may quote a line of a key.
    fn malformed(&self) -> FileError {
        self.fault("a PEM section in it is damaged or cut short")
    }
}

/// Joins `chain`, which is from `chain_file`, with its key.
pub fn certified_key(
    (chain, chain_file): (Vec<CertificateDer<'static>>, &PemFile),
    key_file: &PemFile,
    password: Option<&Secret>,
) -> Result<CertifiedKey, FileError> {
    let key =
        crate::provider().key_provider.load_private_key(key_file.private_key(password)?).map_err(|_| {
            key_file.fault("the key must be RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519")
        })?;
    let own = CertifiedKey::new(chain, key);
    match own.keys_match() {
        Ok(()) => Ok(own),
        Err(rustls::Error::InconsistentKeys(_)) => Err(key_file.fault(format_args!(
            "the key does not belong to the first certificate in {}",
            chain_file.path.display()
        ))),
        Err(_) => Err(chain_file.fault("its first certificate is not well-formed X.509 of version 3")),
    }
}
