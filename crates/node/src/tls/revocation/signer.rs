//! An authority by its name and its key. The name alone is not enough, as a renewed authority keeps it.

use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer, TrustAnchor};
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

    /// `encoded` is a certificate or a revocation list. Each is its contents, an algorithm and a signature.
    pub fn has_signed(&self, encoded: &[u8]) -> bool {
        let verify = || {
            let [contents, algorithm, signature] = Vec::<AnyRef>::from_der(encoded).ok()?.try_into().ok()?;
            let (contents, signature) =
                (contents.to_der().ok()?, signature.decode_as::<BitStringRef>().ok()?);
            let key = SubjectPublicKeyInfoDer::from(&self.key[..]);
            let key = RawPublicKeyEntity::try_from(&key).ok()?;
            let known = leveret_tls::provider().signature_verification_algorithms.all;
            let mut named = known.iter().filter(|it| it.signature_alg_id().as_ref() == algorithm.value());
            named.find_map(|it| key.verify_signature(*it, &contents, signature.raw_bytes()).ok())
        };
        verify().is_some()
    }
}
