//! The revocation lists that clients' certificates are checked against.
//!
//! A handshake runs on a network thread and cannot wait, so the lists are gathered beforehand. Each source keeps its
//! last good list, so that one damaged file or one dead server does not hold back the news of another.

mod directory;
mod http;

use std::cmp::Reverse;
use std::time::Duration;

use leveret_config::{Revocation, RevocationCheck};
use leveret_tls::{FileError, PemFile};
use rustls::pki_types::CertificateRevocationListDer;
use x509_cert::certificate::Raw;
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;

use self::directory::Directory;
use self::http::Downloads;
pub(super) use self::http::WantedLists;
use super::files::Files;

#[derive(Clone, PartialEq, Eq)]
struct List {
    encoded: CertificateRevocationListDer<'static>,
    /// Both since 1970.
    issued: Duration,
    expires: Option<Duration>,
}

impl List {
    fn all_in(file: &PemFile) -> Result<Vec<Self>, FileError> {
        let parse = |encoded: CertificateRevocationListDer<'static>| {
            webpki::OwnedCertRevocationList::from_der(&encoded).map_err(|cause| {
                file.fault(format_args!(
                    "expected a whole revocation list of version 2, with a number ({cause})"
                ))
            })?;
            let list =
                CertificateList::<Raw>::from_der(&encoded).map_err(|cause| file.fault(cause))?.tbs_cert_list;
            let expires = list.next_update.map(|time| time.to_unix_duration());
            Ok(Self { encoded, issued: list.this_update.to_unix_duration(), expires })
        };
        file.revocation_lists()?.into_iter().map(parse).collect()
    }
}

pub(super) struct RevocationLists {
    pub check: RevocationCheck,
    directories: Vec<Directory>,
    downloads: Option<Downloads>,
}

impl RevocationLists {
    /// Also fetches the lists that the listener's own files point to, which are as a rule those of its clients.
    pub fn load(revocation: &Revocation, files: &Files) -> Result<Self, FileError> {
        let directories = revocation.directories.iter().map(|path| Directory::load(path));
        let mut lists = Self {
            check: revocation.check,
            directories: directories.collect::<Result<_, _>>()?,
            downloads: revocation.http_timeout_ms.map(Downloads::new),
        };
        if let Some(downloads) = &mut lists.downloads {
            downloads.want_those_of(files);
            while downloads.fetch_one_that_is_new() {}
        }
        Ok(lists)
    }

    /// Tells whether anything has changed.
    pub fn refresh(&mut self, files: &Files) -> bool {
        let mut has_changed = false;
        for directory in &mut self.directories {
            has_changed |= directory.refresh();
        }
        if let Some(downloads) = &mut self.downloads {
            downloads.want_those_of(files);
            has_changed |= downloads.fetch_one_that_is_new() || downloads.fetch_one_that_is_due();
        }
        has_changed
    }

    /// The newest comes first, since rustls takes the first list of an issuer.
    pub fn current(&self) -> Vec<CertificateRevocationListDer<'static>> {
        let stored = self.directories.iter().flat_map(Directory::lists);
        let mut lists: Vec<_> = stored.chain(self.downloads.iter().flat_map(Downloads::lists)).collect();
        lists.sort_by_key(|list| Reverse(list.issued));
        lists.into_iter().map(|list| list.encoded.clone()).collect()
    }

    /// For a verifier that has the lists of `current`.
    pub fn wanted(&self) -> Option<WantedLists> {
        self.downloads.as_ref().map(Downloads::wanted)
    }
}
