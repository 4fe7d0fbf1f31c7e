//! Private keys under a password: PKCS#8 with PBES2, and OpenSSL's traditional PEM with its `DEK-Info` line.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use md5::{Digest, Md5};
use pkcs8::EncryptedPrivateKeyInfoRef;
use pkcs8::der::{AnyRef, Decode};
use pkcs8::pkcs5::pbes2::Kdf;
use rustls::pki_types::{PrivateKeyDer, PrivatePkcs8KeyDer};

/// Far above what any tool chooses. A damaged file could otherwise ask for hours, or for all the memory.
const MAX_ITERATIONS: u32 = 10_000_000;
const MAX_SCRYPT_BYTES: u128 = 256 << 20;

const PKCS8_LABEL: &str = "ENCRYPTED PRIVATE KEY";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the encrypted key in it is damaged or cut short")]
    Damaged,
    #[error("the password does not decrypt the key")]
    WrongPassword,
    #[error(
        "the key is encrypted in a way that Leveret cannot read. \
         Encrypt it anew with `openssl pkey -aes256 -in FILE -out NEW`"
    )]
    Unsupported,
}

pub(crate) struct EncryptedKey<'a> {
    /// From its `BEGIN` to the end of its `END` line.
    pub section: &'a str,
    label: &'a str,
    /// `None` if the file ends before the section does.
    body: Option<&'a str>,
}

impl<'a> EncryptedKey<'a> {
    pub fn find(text: &'a str) -> Option<Self> {
        [PKCS8_LABEL, "RSA PRIVATE KEY", "EC PRIVATE KEY"].into_iter().find_map(|label| {
            let (begin, end) = (format!("-----BEGIN {label}-----"), format!("-----END {label}-----"));
            let rest = &text[text.find(&begin)?..];
            let body = rest[begin.len()..].split_once(&end).map(|(body, _)| body);
            let section = body.map_or(rest, |body| &rest[..begin.len() + body.len() + end.len()]);
            (label == PKCS8_LABEL || section.contains("DEK-Info:")).then_some(Self { section, label, body })
        })
    }

    pub fn decrypt(&self, password: &[u8]) -> Result<PrivateKeyDer<'static>, Error> {
        let lines = self.body.ok_or(Error::Damaged)?.lines().map(str::trim);
        let (headers, base64): (Vec<_>, Vec<_>) = lines.partition(|line| line.contains(':'));
        let encrypted = BASE64_STANDARD.decode(base64.concat()).map_err(|_| Error::Damaged)?;
        if self.label == PKCS8_LABEL {
            return decrypt_pkcs8(&encrypted, password);
        }
        let info = headers.iter().find_map(|line| line.strip_prefix("DEK-Info:")?.trim().split_once(','));
        let (cipher, iv) = info.ok_or(Error::Damaged)?;
        let key = decrypt_traditional(cipher, &from_hex(iv).ok_or(Error::Damaged)?, &encrypted, password)?;
        // One wrong password in 256 leaves padding that looks right.
        PrivateKeyDer::try_from(key).map_err(|_| Error::WrongPassword)
    }
}

fn decrypt_pkcs8(encoded: &[u8], password: &[u8]) -> Result<PrivateKeyDer<'static>, Error> {
    AnyRef::from_der(encoded).map_err(|_| Error::Damaged)?;
    let key = EncryptedPrivateKeyInfoRef::from_der(encoded).map_err(|_| Error::Unsupported)?;
    let is_affordable = match key.encryption_algorithm.pbes2().map(|parameters| &parameters.kdf) {
        Some(Kdf::Pbkdf2(cost)) => cost.iteration_count <= MAX_ITERATIONS,
        Some(Kdf::Scrypt(cost)) => {
            let blocks = u128::from(cost.block_size) * u128::from(cost.parallelization);
            (1..=MAX_SCRYPT_BYTES).contains(&(128 * blocks * u128::from(cost.cost_parameter)))
        }
        _ => false,
    };
    if !is_affordable {
        return Err(Error::Unsupported);
    }
    let decrypted = key.decrypt(password).map_err(|_| Error::WrongPassword)?;
    Ok(PrivatePkcs8KeyDer::from(decrypted.as_bytes().to_vec()).into())
}

fn decrypt_traditional(cipher: &str, iv: &[u8], encrypted: &[u8], password: &[u8]) -> Result<Vec<u8>, Error> {
    // OpenSSL's EVP_BytesToKey, with one round of MD5 and the start of the IV as its salt.
    let salt = iv.get(..8).ok_or(Error::Damaged)?;
    let digest = |before: &[u8]| Md5::digest([before, password, salt].concat()).to_vec();
    let first = digest(&[]);
    let key = [first.clone(), digest(&first)].concat();
    match cipher {
        "AES-128-CBC" => decrypt_cbc::<aes::Aes128Dec>(&key[..16], iv, encrypted),
        "AES-192-CBC" => decrypt_cbc::<aes::Aes192Dec>(&key[..24], iv, encrypted),
        "AES-256-CBC" => decrypt_cbc::<aes::Aes256Dec>(&key, iv, encrypted),
        "DES-EDE3-CBC" => decrypt_cbc::<des::TdesEde3>(&key[..24], iv, encrypted),
        _ => Err(Error::Unsupported),
    }
}

fn decrypt_cbc<C: BlockCipherDecrypt + KeyInit>(
    key: &[u8],
    iv: &[u8],
    data: &[u8],
) -> Result<Vec<u8>, Error> {
    let decryptor = cbc::Decryptor::<C>::new_from_slices(key, iv).map_err(|_| Error::Damaged)?;
    decryptor.decrypt_padded_vec::<Pkcs7>(data).map_err(|_| Error::WrongPassword)
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    (0..text.len()).step_by(2).map(|at| u8::from_str_radix(text.get(at..at + 2)?, 16).ok()).collect()
}
