//! Checks a client's chain against the lists of one moment.
//!
//! Rustls would take the first list with an issuer's name. Here a list counts only for the key that has signed it.

use std::cell::Cell;
use std::sync::Arc;

use leveret_config::RevocationCheck;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use rustls::{CertificateError, Error, RootCertStore};
use webpki::{
    EndEntityCert, ExpirationPolicy, KeyUsage, RevocationCheckDepth, RevocationOptionsBuilder,
    UnknownStatusPolicy, VerifiedPath,
};

use super::http::WantedLists;
use super::list::List;
use super::signer::Signer;

#[derive(Debug)]
pub(in crate::tls) struct Checker {
    pub(super) check: RevocationCheck,
    /// The newest comes first.
    pub(super) lists: Vec<Arc<List>>,
    /// For lists that come over HTTP.
    pub(super) wanted: Option<WantedLists>,
    pub(super) roots: Arc<RootCertStore>,
    pub(super) algorithms: &'static [&'static dyn SignatureVerificationAlgorithm],
}

impl Checker {
    /// It passes if any path to a root does.
    pub fn verify(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let (own, refusal) = (EndEntityCert::try_from(own).map_err(explain)?, Cell::new(None));
        let check = |path: &VerifiedPath<'_>| {
            self.verify_path(path, now).map_err(|cause| {
                refusal.set(Some(cause));
                webpki::Error::UnknownRevocationStatus
            })
        };
        let (roots, usage) = (&self.roots.roots, KeyUsage::client_auth());
        let path =
            own.verify_for_usage(self.algorithms, roots, intermediates, now, usage, None, Some(&check));
        path.map(drop).map_err(|cause| refusal.take().unwrap_or_else(|| explain(cause)))
    }

    fn verify_path(&self, path: &VerifiedPath<'_>, now: UnixTime) -> Result<(), Error> {
        let (own, signers) = (path.end_entity(), Signer::all_on(path));
        if self.wanted.as_ref().is_some_and(|wanted| wanted.ask_for_untried(&own.der(), &signers[0])) {
            return Err(Error::General(
                "the revocation list for the client's certificate is yet to be fetched".into(),
            ));
        }
        let chain = [&**own].into_iter().chain(path.intermediate_certificates());
        let depth = if self.check == RevocationCheck::Peer { 1 } else { signers.len() };
        if chain.zip(&signers).take(depth).any(|(it, issuer)| self.is_revoked(it.serial(), issuer)) {
            return Err(CertificateError::Revoked.into());
        }
        let signed = signers.iter().flat_map(|signer| self.lists.iter().filter(|it| it.is_signed_by(signer)));
        let lists: Vec<_> = signed.map(|list| &list.parsed).collect();
        let options = match (RevocationOptionsBuilder::new(&lists), self.check) {
            (Err(_), RevocationCheck::BestEffort) => return Ok(()),
            (Err(_), _) => return Err(CertificateError::UnknownRevocationStatus.into()),
            (Ok(options), RevocationCheck::BestEffort) => {
                options.with_status_policy(UnknownStatusPolicy::Allow)
            }
            (Ok(options), RevocationCheck::WholeChain) => {
                options.with_expiration_policy(ExpirationPolicy::Enforce)
            }
            (Ok(options), RevocationCheck::Peer) => options
                .with_expiration_policy(ExpirationPolicy::Enforce)
                .with_depth(RevocationCheckDepth::EndEntity),
        };
        let intermediates: Vec<_> = path.intermediate_certificates().map(|it| it.der()).collect();
        let (root, usage) = (std::slice::from_ref(path.anchor()), KeyUsage::client_auth());
        own.verify_for_usage(self.algorithms, root, &intermediates, now, usage, Some(options.build()), None)
            .map(drop)
            .map_err(explain)
    }

    /// Webpki reads only the first list that fits, and an issuer can have several in force.
    fn is_revoked(&self, serial: &[u8], issuer: &Signer) -> bool {
        let lists = || self.lists.iter().filter(|list| list.is_signed_by(issuer));
        let is_replaced =
            |list: &List| lists().any(|other| other.replaces(list, &[]) && !list.replaces(other, &[]));
        lists().any(|list| list.revokes(serial) && !is_replaced(list))
    }
}

fn explain(cause: webpki::Error) -> Error {
    match cause {
        webpki::Error::CertRevoked => CertificateError::Revoked.into(),
        webpki::Error::UnknownRevocationStatus => CertificateError::UnknownRevocationStatus.into(),
        webpki::Error::CrlExpired { .. } => CertificateError::ExpiredRevocationList.into(),
        other => Error::General(format!("the client's chain cannot be checked for revocation: {other}")),
    }
}
