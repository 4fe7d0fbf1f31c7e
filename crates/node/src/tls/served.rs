//! What a listener has in use, which after a failed reload is not what its files hold.

use std::path::PathBuf;
use std::time::SystemTime;

use leveret_config::Tls;
use leveret_tls::{FileError, PemFile};
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::files::Files;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServedCertificate {
    pub file: PathBuf,
    pub subject: String,
    pub issuer: String,
    pub valid_until: SystemTime,
    /// `valid_until` in RFC 3339.
    pub end: String,
}

impl ServedCertificate {
    /// Those that the next start would serve.
    pub fn all_in_files_of(tls: &Tls) -> Result<Vec<Self>, FileError> {
        Self::all_in(&Files::read(tls)?)
    }

    /// Old roots break rules that this parser keeps, and are left out.
    pub(super) fn all_in(files: &Files) -> Result<Vec<Self>, FileError> {
        let mut found = Vec::new();
        for file in [&files.chain].into_iter().chain(&files.authorities) {
            found.extend(file.certificates()?.iter().filter_map(|encoded| Self::parse(file, encoded)));
        }
        Ok(found)
    }

    fn parse(file: &PemFile, encoded: &[u8]) -> Option<Self> {
        let certificate = Certificate::from_der(encoded).ok()?;
        let signed = certificate.tbs_certificate();
        let end = signed.validity().not_after;
        Some(Self {
            file: file.path().into(),
            subject: signed.subject().to_string(),
            issuer: signed.issuer().to_string(),
            valid_until: SystemTime::UNIX_EPOCH + end.to_unix_duration(),
            end: end.to_string(),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Served {
    pub certificates: Vec<ServedCertificate>,
    /// The file or address of each revocation list that clients need, and its end.
    pub(super) list_ends: Vec<(String, SystemTime)>,
}

impl Served {
    pub(crate) fn join(mut self, other: Self) -> Self {
        self.certificates.extend(other.certificates);
        self.list_ends.extend(other.list_ends);
        self
    }

    /// The file or address of a revocation list whose clients are refused, since it has expired.
    pub fn expired_list(&self) -> Option<&str> {
        let now = SystemTime::now();
        self.list_ends.iter().find(|(_, end)| *end <= now).map(|(origin, _)| origin.as_str())
    }
}
