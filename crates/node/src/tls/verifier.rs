//! Checks a client's chain: it may use the intermediates of `cacertfile`, has a limit on its length, and must not
//! be revoked.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};

use super::authorities::Authorities;
use super::revocation::Checker;

#[derive(Debug)]
pub(super) struct ChainVerifier {
    /// It has no revocation lists.
    pub verifier: Arc<dyn ClientCertVerifier>,
    pub revocation: Option<Checker>,
    pub authorities: Authorities,
    pub max_intermediates: Option<u8>,
}

impl ClientCertVerifier for ChainVerifier {
    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        let (intermediates, depth) = self.authorities.intermediates_for(own, others);
        if self.max_intermediates.is_some_and(|max| depth > max.into()) {
            return Err(CertificateError::ApplicationVerificationFailure.into());
        }
        let verified = self.verifier.verify_client_cert(own, &intermediates, now)?;
        self.revocation.iter().try_for_each(|checker| checker.verify(own, &intermediates, now))?;
        Ok(verified)
    }

    fn client_auth_mandatory(&self) -> bool {
        self.verifier.client_auth_mandatory()
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.verifier.root_hint_subjects()
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verifier.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.verifier.supported_verify_schemes()
    }
}
