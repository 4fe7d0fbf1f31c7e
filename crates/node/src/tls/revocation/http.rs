//! Revocation lists from the addresses that certificates name.
//!
//! Only a certificate of the listener's own files, or one that a trusted authority has signed, can name an address.
//! So no stranger can make the broker send a request.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use leveret_tls::{FileError, PemFile};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use tracing::warn;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::CrlDistributionPoints;
use x509_cert::ext::pkix::name::{DistributionPointName, GeneralName};

use super::List;
use crate::tls::files::Files;

const MAX_ADDRESSES: usize = 32;
const MAX_LIST_BYTES: u64 = 4 << 20;
const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

/// How a verifier asks for the lists that it lacks.
#[derive(Debug)]
pub(in crate::tls) struct WantedLists {
    tried: BTreeSet<String>,
    wanted: Arc<Mutex<BTreeSet<String>>>,
}

impl WantedLists {
    /// The addresses in `certificate` that have not been tried yet.
    pub fn untried(&self, certificate: &CertificateDer) -> Vec<String> {
        addresses(certificate).into_iter().filter(|address| !self.tried.contains(address)).collect()
    }

    pub fn want(&self, addresses: Vec<String>) {
        want(&self.wanted, addresses);
    }
}

struct Download {
    lists: Vec<List>,
    due: Instant,
}

pub(super) struct Downloads {
    agent: ureq::Agent,
    /// It only grows, and has every key of `tried`.
    wanted: Arc<Mutex<BTreeSet<String>>>,
    tried: BTreeMap<String, Download>,
    searched: Option<Files>,
}

impl Downloads {
    pub fn new(timeout_ms: u64) -> Self {
        let config = ureq::Agent::config_builder()
            .timeout_global(Some(Duration::from_millis(timeout_ms)))
            .max_redirects(0)
            .max_idle_connections(0)
            .proxy(None);
        Self { agent: config.build().into(), wanted: Arc::default(), tried: BTreeMap::new(), searched: None }
    }

    pub fn wanted(&self) -> WantedLists {
        WantedLists { tried: self.tried.keys().cloned().collect(), wanted: Arc::clone(&self.wanted) }
    }

    pub fn lists(&self) -> impl Iterator<Item = &List> {
        self.tried.values().flat_map(|download| &download.lists)
    }

    /// The server's own certificate counts only if its issuer may have signed clients' certificates too.
    pub fn want_those_of(&mut self, files: &Files) {
        if self.searched.as_ref() == Some(files) {
            return;
        }
        self.searched = Some(files.clone());
        let authorities =
            files.authorities.as_ref().and_then(|file| file.certificates().ok()).unwrap_or_default();
        let parsed = |certificate: &CertificateDer| Certificate::from_der(certificate).ok();
        let subjects: Vec<_> =
            authorities.iter().filter_map(parsed).map(|it| it.tbs_certificate().subject().clone()).collect();
        for certificate in files.chain.certificates().unwrap_or_default().iter().chain(&authorities) {
            if parsed(certificate).is_some_and(|it| subjects.contains(it.tbs_certificate().issuer())) {
                want(&self.wanted, addresses(certificate));
            }
        }
    }

    /// Tells whether there was one.
    pub fn fetch_one_that_is_new(&mut self) -> bool {
        let new = self.wanted.lock().iter().find(|address| !self.tried.contains_key(*address)).cloned();
        new.inspect(|address| _ = self.fetch(address)).is_some()
    }

    /// Tells whether it has changed.
    pub fn fetch_one_that_is_due(&mut self) -> bool {
        let first = self.tried.iter().min_by_key(|(_, download)| download.due);
        let due =
            first.filter(|(_, download)| download.due <= Instant::now()).map(|(address, _)| address.clone());
        due.is_some_and(|address| self.fetch(&address))
    }

    /// Tells whether the list has changed.
    fn fetch(&mut self, address: &str) -> bool {
        let fetched = get(&self.agent, address);
        let now = Instant::now();
        let download = self.tried.entry(address.into()).or_insert(Download { lists: Vec::new(), due: now });
        match fetched {
            Ok(lists) => {
                let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                let left =
                    lists.iter().filter_map(|list| Some(list.expires?.saturating_sub(since_1970))).min();
                download.due = now
                    + left.map_or(REFRESH_INTERVAL, |left| left / 2).clamp(RETRY_INTERVAL, REFRESH_INTERVAL);
                std::mem::replace(&mut download.lists, lists) != download.lists
            }
            Err(error) => {
                warn!(%error, "revocation list not fetched");
                download.due = now + RETRY_INTERVAL;
                false
            }
        }
    }
}

fn want(wanted: &Mutex<BTreeSet<String>>, addresses: Vec<String>) {
    let mut wanted = wanted.lock();
    for address in addresses {
        if wanted.len() < MAX_ADDRESSES {
            wanted.insert(address);
        }
    }
}

fn get(agent: &ureq::Agent, address: &str) -> Result<Vec<List>, FileError> {
    let answer = agent.get(address).call();
    let body = answer.and_then(|answer| answer.into_body().with_config().limit(MAX_LIST_BYTES).read_to_vec());
    let file = PemFile::received(address, body.map_err(|cause| FileError::new(address.as_ref(), cause))?);
    let lists = List::all_in(&file)?;
    if lists.is_empty() { Err(file.fault("the answer is no revocation list")) } else { Ok(lists) }
}

/// Lists are signed, so authorities publish them over plain HTTP.
fn addresses(certificate: &CertificateDer) -> Vec<String> {
    let Ok(certificate) = Certificate::from_der(certificate) else { return Vec::new() };
    let points = certificate.tbs_certificate().get_extension::<CrlDistributionPoints>().ok().flatten();
    let names = points.into_iter().flat_map(|(_, points)| points.0).flat_map(|point| {
        match point.distribution_point {
            Some(DistributionPointName::FullName(names)) => names,
            _ => Vec::new(),
        }
    });
    let address = |name| match name {
        GeneralName::UniformResourceIdentifier(address) => Some(address.to_string()),
        _ => None,
    };
    names.filter_map(address).filter(|address| address.starts_with("http://")).collect()
}
