//! One revocation list: who has signed it, and which others it replaces.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use leveret_tls::{FileError, PemFile};
use rustls::pki_types::CertificateRevocationListDer;
use webpki::{CertRevocationList, OwnedCertRevocationList};
use x509_cert::certificate::Raw;
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::ext::pkix::CrlNumber;

use super::signer::{Signer, has_known_algorithm};

#[derive(Debug)]
pub(super) struct List {
    /// Its file or its address.
    pub origin: String,
    pub parsed: CertRevocationList<'static>,
    encoded: CertificateRevocationListDer<'static>,
    /// Both since 1970.
    issued: Duration,
    pub expires: Option<Duration>,
    /// Big-endian, of up to 20 bytes.
    number: Vec<u8>,
    /// Known once its signature has been verified.
    signer: OnceLock<Signer>,
}

impl List {
    pub fn all_in(file: &PemFile) -> Result<Vec<Arc<Self>>, FileError> {
        let parse = |encoded: CertificateRevocationListDer<'static>| {
            let parsed = OwnedCertRevocationList::from_der(&encoded).map_err(|cause| {
                file.fault(format_args!(
                    "expected a whole revocation list of version 2, with a number ({cause})"
                ))
            })?;
            if !has_known_algorithm(&encoded) {
                return Err(file.fault("it is signed with an algorithm that is not supported, such as SHA-1"));
            }
            let list =
                CertificateList::<Raw>::from_der(&encoded).map_err(|cause| file.fault(cause))?.tbs_cert_list;
            let number = list.crl_extensions.iter().flatten().find(|it| it.extn_id == CrlNumber::OID);
            let number = number.and_then(|it| CrlNumber::from_der(it.extn_value.as_bytes()).ok());
            Ok(Arc::new(Self {
                origin: file.path().display().to_string(),
                parsed: parsed.into(),
                encoded,
                issued: list.this_update.to_unix_duration(),
                expires: list.next_update.map(|time| time.to_unix_duration()),
                number: number.map(|it| it.0.as_bytes().to_vec()).unwrap_or_default(),
                signer: OnceLock::new(),
            }))
        };
        file.revocation_lists()?.into_iter().map(parse).collect()
    }

    /// Greater for a newer list. The time comes first, as an authority that is restored may count from 1 again.
    pub fn recency(&self) -> (Duration, (usize, &[u8])) {
        (self.issued, (self.number.len(), &self.number))
    }

    /// If time and number disagree, the clock or the counter was wrong. Both lists then count, until one has expired.
    fn is_as_new_as(&self, other: &Self) -> bool {
        let (own, others) = (self.recency(), other.recency());
        own >= others && (own.1 >= others.1 || other.expires.is_some_and(|end| end <= self.issued))
    }

    pub fn revokes(&self, serial: &[u8]) -> bool {
        !matches!(self.parsed.find_serial(serial), Ok(None))
    }

    pub fn is_signed_by(&self, signer: &Signer) -> bool {
        if self.signer.get().is_none()
            && self.parsed.issuer() == signer.name
            && signer.has_signed(&self.encoded)
        {
            self.signer.get_or_init(|| signer.clone());
        }
        self.signer.get() == Some(signer)
    }

    /// An authority may divide its certificates among several lists.
    fn has_scope_of(&self, other: &Self) -> bool {
        self.parsed.issuer() == other.parsed.issuer()
            && self.parsed.issuing_distribution_point() == other.parsed.issuing_distribution_point()
    }

    /// Whether both are about the same certificates. The signer of `other` is among `signers`, or a handshake has shown it.
    pub fn is_version_of(&self, other: &Self, signers: &[Signer]) -> bool {
        let signer = || signers.iter().find(|it| other.is_signed_by(it)).or(other.signer.get());
        self.has_scope_of(other) && signer().is_none_or(|signer| self.is_signed_by(signer))
    }

    /// Whether `other` is of no more use beside this one.
    pub fn replaces(&self, other: &Self, signers: &[Signer]) -> bool {
        self.is_as_new_as(other) && self.is_version_of(other, signers)
    }
}
