//! Revocation lists from the addresses that certificates name.
//!
//! Only a certificate of the listener's own files, or one that a trusted authority has signed, can name an address.
//! So no stranger can make the broker send a request. Anyone on the way can change an answer, so a list is taken
//! only if that certificate's issuer has signed it.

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

use super::list::List;
use super::signer::Signer;
use crate::tls::files::Files;

const MAX_ADDRESSES: usize = 32;
const MAX_LISTS_OF_ADDRESS: usize = 8;
const MAX_LIST_BYTES: u64 = 4 << 20;
const REFRESH_INTERVAL: Duration = Duration::from_secs(300);
const RETRY_INTERVAL: Duration = Duration::from_secs(10);

/// An address, and the issuer of a certificate that names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Source {
    address: String,
    signer: Signer,
}

fn sources(certificate: &CertificateDer, signer: &Signer) -> Vec<Source> {
    addresses(certificate).into_iter().map(|address| Source { address, signer: signer.clone() }).collect()
}

/// How a verifier asks for the lists that it lacks.
#[derive(Debug)]
pub(super) struct WantedLists {
    tried: BTreeSet<Source>,
    wanted: Arc<Mutex<BTreeSet<Source>>>,
}

impl WantedLists {
    /// Tells whether `certificate` names an address that has not been tried yet.
    pub fn ask_for_untried(&self, certificate: &CertificateDer, issuer: &Signer) -> bool {
        let mut untried = sources(certificate, issuer);
        untried.retain(|source| !self.tried.contains(source));
        let has_any = !untried.is_empty();
        want(&self.wanted, untried);
        has_any
    }
}

struct Download {
    /// Those that no other replaces.
    lists: Vec<Arc<List>>,
    due: Instant,
}

impl Download {
    /// Tells whether anything in the answer was new.
    fn accept(&mut self, mut answer: Vec<Arc<List>>, source: &Source) -> Result<bool, FileError> {
        let refusal = |cause| FileError::new(source.address.as_ref(), cause);
        answer.retain(|list| list.is_signed_by(&source.signer));
        answer.sort_by(|a, b| b.recency().cmp(&a.recency()));
        let mut outcome = Err(refusal(if answer.is_empty() {
            "the answer is no revocation list that the certificate's issuer has signed"
        } else {
            "the answer is older than the revocation list in force"
        }));
        for list in answer {
            if let Some(kept) = self.lists.iter().find(|kept| kept.replaces(&list, &[])) {
                if kept.recency() == list.recency() {
                    outcome = outcome.or(Ok(false));
                }
                continue;
            }
            self.lists.retain(|kept| !list.replaces(kept, &[]));
            if self.lists.len() == MAX_LISTS_OF_ADDRESS {
                return outcome.map_err(|_| refusal("it has served too many different lists"));
            }
            self.lists.push(list);
            outcome = Ok(true);
        }
        outcome
    }
}

pub(super) struct Downloads {
    agent: ureq::Agent,
    /// It only grows, and has every key of `tried`.
    wanted: Arc<Mutex<BTreeSet<Source>>>,
    tried: BTreeMap<Source, Download>,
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

    pub fn lists(&self) -> impl Iterator<Item = &Arc<List>> {
        self.tried.values().flat_map(|download| &download.lists)
    }

    pub fn signers(&self) -> impl Iterator<Item = &Signer> {
        self.tried.keys().map(|source| &source.signer)
    }

    /// The server's own certificate counts only if its issuer may have signed clients' certificates too.
    pub fn want_those_of(&mut self, files: &Files) {
        if self.searched.as_ref() == Some(files) {
            return;
        }
        self.searched = Some(files.clone());
        let (signers, authorities) = (Signer::all_in(files), files.authority_certificates());
        for certificate in files.chain.certificates().unwrap_or_default().iter().chain(&authorities) {
            if let Some(issuer) = signers.iter().find(|signer| signer.has_signed(certificate)) {
                want(&self.wanted, sources(certificate, issuer));
            }
        }
    }

    /// Names its address, if there was one.
    pub fn fetch_one_that_is_new(&mut self) -> Option<String> {
        let new = self.wanted.lock().iter().find(|source| !self.tried.contains_key(*source)).cloned()?;
        self.fetch(&new);
        Some(new.address)
    }

    /// Names its address, if it has changed.
    pub fn fetch_one_that_is_due(&mut self) -> Option<String> {
        let first = self.tried.iter().min_by_key(|(_, download)| download.due);
        let due = first.filter(|(_, download)| download.due <= Instant::now())?.0.clone();
        self.fetch(&due).then_some(due.address)
    }

    /// Tells whether the list has changed.
    fn fetch(&mut self, source: &Source) -> bool {
        let fetched = get(&self.agent, &source.address);
        let now = Instant::now();
        let download = self.tried.entry(source.clone()).or_insert(Download { lists: Vec::new(), due: now });
        match fetched.and_then(|answer| download.accept(answer, source)) {
            Ok(has_changed) => {
                let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                let ends = download.lists.iter().filter_map(|list| list.expires);
                let left = ends.min().map(|end| end.saturating_sub(since_1970));
                download.due = now
                    + left.map_or(REFRESH_INTERVAL, |left| left / 2).clamp(RETRY_INTERVAL, REFRESH_INTERVAL);
                has_changed
            }
            Err(error) => {
                warn!(%error, "revocation list not fetched");
                download.due = now + RETRY_INTERVAL;
                false
            }
        }
    }
}

fn want(wanted: &Mutex<BTreeSet<Source>>, sources: Vec<Source>) {
    let mut wanted = wanted.lock();
    for source in sources {
        if wanted.len() < MAX_ADDRESSES {
            wanted.insert(source);
        }
    }
}

fn get(agent: &ureq::Agent, address: &str) -> Result<Vec<Arc<List>>, FileError> {
    let answer = agent.get(address).call();
    let body = answer.and_then(|answer| answer.into_body().with_config().limit(MAX_LIST_BYTES).read_to_vec());
    let file = PemFile::received(address, body.map_err(|cause| FileError::new(address.as_ref(), cause))?);
    List::all_in(&file)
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

#[cfg(test)]
mod tests {
    use rcgen::{
        CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType, KeyIdMethod, KeyPair,
        date_time_ymd,
    };

    use super::*;

    type Authority = CertifiedIssuer<'static, KeyPair>;

    fn authority(name: &str) -> Authority {
        let mut request = CertificateParams::default();
        request.distinguished_name.push(DnType::CommonName, name);
        CertifiedIssuer::self_signed(request, KeyPair::generate().unwrap()).unwrap()
    }

    fn list(by: &Authority, day: u8, number: u64) -> Vec<Arc<List>> {
        let list = CertificateRevocationListParams {
            this_update: date_time_ymd(2020, 1, day),
            next_update: date_time_ymd(2200, 1, 1),
            crl_number: number.into(),
            issuing_distribution_point: None,
            revoked_certs: Vec::new(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        List::all_in(&PemFile::received("list", list.signed_by(by).unwrap().der().to_vec())).unwrap()
    }

    #[test]
    fn only_a_newer_list_that_the_issuer_has_signed_replaces_the_one_in_force() {
        let (bank, forger, other) = (authority("bank"), authority("bank"), authority("other"));
        let signer = Signer::of_anchor(&webpki::anchor_from_trusted_cert(bank.der()).unwrap());
        let source = Source { address: "http://bank.test".into(), signer };
        let mut download = Download { lists: Vec::new(), due: Instant::now() };
        assert_eq!(download.accept(list(&bank, 5, 255), &source), Ok(true));
        for (answer, cause) in [
            (list(&bank, 4, 254), "older"),
            (list(&bank, 5, 254), "older"),
            (list(&forger, 9, 300), "has signed"),
            (list(&other, 9, 300), "has signed"),
            (Vec::new(), "has signed"),
        ] {
            assert!(download.accept(answer, &source).unwrap_err().to_string().contains(cause), "{cause}");
        }
        assert_eq!(download.accept(list(&bank, 5, 255), &source), Ok(false));
        assert_eq!(download.accept(list(&bank, 5, 256), &source), Ok(true));
        assert_eq!(download.accept(list(&bank, 6, 1), &source), Ok(true));
        assert_eq!(download.lists.len(), 2, "their times and numbers disagree");
        assert_eq!(download.accept(list(&bank, 7, 257), &source), Ok(true));
        assert_eq!(download.lists.len(), 1);
    }
}
