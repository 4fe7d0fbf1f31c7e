//! An authority by its name and its key. The name alone is not enough, as a renewed authority keeps it.

use rustls::pki_types::{
    CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, TrustAnchor,
};
use webpki::{RawPublicKeyEntity, VerifiedPath};
use x509_cert::der::asn1::{AnyRef, BitStringRef};
use x509_cert::der::{Decode, Encode};

use crate::tls::files::Files;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Signer {
    /// In DER, without the outer tag.
    pub name: Vec<u8>,
    key: Vec<u8>,
}

impl Signer {
    pub fn of_anchor(anchor: &TrustAnchor<'_>) -> Self {
        Self { name: anchor.subject.to_vec(), key: webpki::spki_for_anchor(anchor).to_vec() }
    }

    /// Those of `cacertfile`.
    pub fn all_in(files: &Files) -> Vec<Self> {
        let signer = |it: &CertificateDer| Some(Self::of_anchor(&webpki::anchor_from_trusted_cert(it).ok()?));
        files.authority_certificates().iter().filter_map(signer).collect()
    }

    /// From the issuer of the client's certificate up to the root. Never empty.
    pub fn all_on(path: &VerifiedPath<'_>) -> Vec<Self> {
        let intermediates = path
            .intermediate_certificates()
            .map(|it| Self { name: it.subject().to_vec(), key: it.subject_public_key_info().to_vec() });
        intermediates.chain([Self::of_anchor(path.anchor())]).collect()
    }

    /// `encoded` is a certificate or a revocation list.
    pub fn has_signed(&self, encoded: &[u8]) -> bool {
        let verify = || {
            let [contents, algorithm, signature] = parts_of(encoded)?;
            let (contents, signature) =
                (contents.to_der().ok()?, signature.decode_as::<BitStringRef>().ok()?);
            let key = SubjectPublicKeyInfoDer::from(&self.key[..]);
            let key = RawPublicKeyEntity::try_from(&key).ok()?;
            verifiers_of(algorithm)
                .find_map(|it| key.verify_signature(it, &contents, signature.raw_bytes()).ok())
        };
        verify().is_some()
    }
}

pub(super) fn has_known_algorithm(encoded: &[u8]) -> bool {
    parts_of(encoded).is_some_and(|[_, algorithm, _]| verifiers_of(algorithm).next().is_some())
}

/// A certificate or a revocation list is its contents, an algorithm and a signature.
fn parts_of(encoded: &[u8]) -> Option<[AnyRef<'_>; 3]> {
    Vec::<AnyRef>::from_der(encoded).ok()?.try_into().ok()
}

fn verifiers_of(algorithm: AnyRef<'_>) -> impl Iterator<Item = &'static dyn SignatureVerificationAlgorithm> {
    let known = leveret_tls::provider().signature_verification_algorithms.all;
    known.iter().copied().filter(move |it| it.signature_alg_id().as_ref() == algorithm.value())
}
