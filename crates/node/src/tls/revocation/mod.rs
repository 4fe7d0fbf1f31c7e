//! The revocation lists that clients' certificates are checked against.
//!
//! A handshake runs on a network thread and cannot wait, so the lists are gathered beforehand. A list stays in force
//! until the same key has signed a newer one, so that no damaged file, dead server or stale mirror undoes a revocation.

mod checker;
mod directory;
mod http;
mod list;
mod signer;

use std::sync::Arc;
use std::time::SystemTime;

use leveret_config::{Revocation, RevocationCheck};
use leveret_tls::FileError;
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;

pub(super) use self::checker::Checker;
use self::directory::Directory;
use self::http::Downloads;
use self::list::List;
use self::signer::Signer;
use super::files::Files;

pub(super) struct RevocationLists {
    check: RevocationCheck,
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
            while downloads.fetch_one_that_is_new().is_some() {}
        }
        Ok(lists)
    }

    /// Names the directories and addresses that have changed.
    pub fn refresh(&mut self, files: &Files) -> Vec<String> {
        let mut changed: Vec<_> = self.directories.iter_mut().filter_map(|it| it.refresh(files)).collect();
        if let Some(downloads) = &mut self.downloads {
            downloads.want_those_of(files);
            changed.extend(downloads.fetch_one_that_is_new().or_else(|| downloads.fetch_one_that_is_due()));
        }
        changed
    }

    fn newest_first(&self) -> Vec<Arc<List>> {
        let stored = self.directories.iter().flat_map(Directory::lists);
        let mut lists: Vec<_> =
            stored.chain(self.downloads.iter().flat_map(Downloads::lists)).cloned().collect();
        lists.sort_by(|a, b| b.recency().cmp(&a.recency()));
        lists
    }

    pub fn checker(&self, roots: &Arc<RootCertStore>, provider: &CryptoProvider) -> Checker {
        Checker {
            check: self.check,
            lists: self.newest_first(),
            wanted: self.downloads.as_ref().map(Downloads::wanted),
            roots: Arc::clone(roots),
            algorithms: provider.signature_verification_algorithms.all,
        }
    }

    /// The origin and the end of each known authority's newest list, if clients are refused after that end.
    pub fn ends(&self, files: &Files) -> Vec<(String, SystemTime)> {
        if self.check == RevocationCheck::BestEffort {
            return Vec::new();
        }
        let (lists, mut signers) = (self.newest_first(), Signer::all_in(files));
        signers.extend(self.downloads.iter().flat_map(Downloads::signers).cloned());
        let mut in_force: Vec<&List> = Vec::new();
        for list in lists.iter().filter(|list| signers.iter().any(|signer| list.is_signed_by(signer))) {
            if !in_force.iter().any(|newer| newer.is_version_of(list, &signers)) {
                in_force.push(list);
            }
        }
        let end = |list: &List| Some((list.origin.clone(), SystemTime::UNIX_EPOCH + list.expires?));
        in_force.into_iter().filter_map(end).collect()
    }
}
