//! Password hashes in RabbitMQ's form: a salt of four bytes, then the digest of the salt and the password.

use std::fmt;

use minicbor::{Decode, Encode};
use sha2::Digest;
use subtle::ConstantTimeEq;

const SALT_BYTES: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum HashAlgorithm {
    #[default]
    #[n(0)]
    Sha256,
    #[n(1)]
    Sha512,
    #[n(2)]
    Md5,
}

/// An empty hash matches no password.
#[derive(Clone, Default, PartialEq, Eq, Encode, Decode)]
pub struct PasswordHash {
    #[n(0)]
    pub algorithm: HashAlgorithm,
    #[cbor(n(1), with = "minicbor::bytes")]
    pub salted: Vec<u8>,
}

impl PasswordHash {
    pub fn new(algorithm: HashAlgorithm, salt: [u8; SALT_BYTES], password: &[u8]) -> Self {
        let input = [&salt, password].concat();
        let digest = match algorithm {
            HashAlgorithm::Sha256 => sha2::Sha256::digest(input).to_vec(),
            HashAlgorithm::Sha512 => sha2::Sha512::digest(input).to_vec(),
            HashAlgorithm::Md5 => md5::Md5::digest(input).to_vec(),
        };
        Self { algorithm, salted: [&salt, &digest[..]].concat() }
    }

    /// The empty password never matches: RabbitMQ stores its hash for users who have only a certificate.
    pub fn matches(&self, password: &[u8]) -> bool {
        let Some(&salt) = self.salted.first_chunk().filter(|_| !password.is_empty()) else { return false };
        Self::new(self.algorithm, salt, password).salted.ct_eq(&self.salted).into()
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:?}(hidden)", self.algorithm)
    }
}
