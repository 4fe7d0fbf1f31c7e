//! The certificates of `cacertfile`. If it has a root, only its roots are trusted, and its other certificates
//! can link a chain to them. A file without a root is trusted as it is.

use leveret_tls::{FileError, PemFile};
use rustls::pki_types::CertificateDer;
use rustls::{DistinguishedName, RootCertStore};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};
use x509_cert::name::Name;

#[derive(Debug)]
struct Names {
    subject: Name,
    issuer: Name,
}

fn names(certificate: &CertificateDer<'_>) -> Option<Names> {
    let certificate = Certificate::from_der(certificate).ok()?;
    let signed = certificate.tbs_certificate();
    Some(Names { subject: signed.subject().clone(), issuer: signed.issuer().clone() })
}

#[derive(Debug)]
pub(super) struct Authorities {
    trusted: Vec<CertificateDer<'static>>,
    intermediates: Vec<(Names, CertificateDer<'static>)>,
}

impl Authorities {
    pub fn read(file: &PemFile) -> Result<Self, FileError> {
        let (mut trusted, mut intermediates) = (Vec::new(), Vec::new());
        for certificate in file.certificates()? {
            // Old roots break rules that this parser keeps. Rustls refuses one that it cannot use.
            match names(&certificate).filter(|names| names.subject != names.issuer) {
                Some(names) => intermediates.push((names, certificate)),
                None => trusted.push(certificate),
            }
        }
        if trusted.is_empty() {
            trusted = intermediates.iter().map(|(_, certificate)| certificate.clone()).collect();
        }
        Ok(Self { trusted, intermediates })
    }

    pub fn root_store(&self, file: &PemFile) -> Result<RootCertStore, FileError> {
        let mut store = RootCertStore::empty();
        for (number, certificate) in (1..).zip(file.certificates()?) {
            if self.trusted.contains(&certificate) {
                store
                    .add(certificate)
                    .map_err(|_| file.fault(format_args!("certificate {number} is malformed")))?;
            }
        }
        Ok(store)
    }

    /// A client picks its certificate by the issuers that the server names.
    pub fn intermediate_subjects(&self) -> impl Iterator<Item = DistinguishedName> {
        self.untrusted().filter_map(|(names, _)| Some(names.subject.to_der().ok()?.into()))
    }

    fn untrusted(&self) -> impl Iterator<Item = &(Names, CertificateDer<'static>)> {
        self.intermediates.iter().filter(|(_, certificate)| !self.trusted.contains(certificate))
    }

    /// RabbitMQ takes the intermediates of its own chain from this file, so setups keep them there.
    pub fn complete(&self, chain: &mut Vec<CertificateDer<'static>>) {
        let mut unused: Vec<_> = self.intermediates.iter().collect();
        while let Some(last) = chain.last().and_then(names)
            && let Some(next) = unused.iter().position(|(names, _)| names.subject == last.issuer)
        {
            chain.push(unused.swap_remove(next).1.clone());
        }
    }

    /// The certificates that may stand between a client's own and a trusted one, and how many can do so at most.
    /// Those of the file count once for each name, as a renewed one may lie beside its predecessor.
    pub fn intermediates_for<'a>(
        &self,
        own: &CertificateDer<'_>,
        sent: &[CertificateDer<'a>],
    ) -> (Vec<CertificateDer<'a>>, usize) {
        let mut found: Vec<_> = sent.iter().filter(|it| !self.trusted.contains(it)).cloned().collect();
        let mut depth = found.len();
        let sent_names: Vec<_> = found.iter().filter_map(names).collect();
        let own_names = names(own);
        let mut wanted: Vec<&Name> = own_names.iter().chain(&sent_names).map(|names| &names.issuer).collect();
        let mut searched = Vec::new();
        while let Some(issuer) = wanted.pop() {
            let issuers: Vec<_> = self.untrusted().filter(|(names, _)| names.subject == *issuer).collect();
            if issuers.is_empty() || searched.contains(&issuer) {
                continue;
            }
            searched.push(issuer);
            depth += usize::from(sent_names.iter().all(|names| names.subject != *issuer));
            for (names, certificate) in issuers {
                wanted.push(&names.issuer);
                if !found.contains(certificate) {
                    found.push(certificate.clone());
                }
            }
        }
        (found, depth)
    }
}
