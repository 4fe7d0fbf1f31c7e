//! The keys that verify tokens. The kind of a key decides which algorithms it serves, so that no token can have a
//! public key used as a shared secret, or do without a signature.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ring::{hmac, signature};
use serde_json::Value;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::asn1::{ObjectIdentifier, UintRef};
use x509_cert::spki::SubjectPublicKeyInfoOwned;

use super::jwt::{decode_base64, words};

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");
const P256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.3.1.7");
const P384: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.132.0.34");
const UNSUPPORTED: &str = "expected a key for RSA of 2048 to 8192 bits, P-256, P-384 or Ed25519";
/// Whoever has seen one token can try secrets offline. RFC 7518 asks for the size of the hash.
const MIN_SECRET_BYTES: usize = 32;

enum Material {
    Rsa(signature::RsaPublicKeyComponents<Vec<u8>>),
    /// Each has an uncompressed point.
    P256(Vec<u8>),
    P384(Vec<u8>),
    Ed25519(Vec<u8>),
    Secret(Vec<u8>),
}

pub(super) struct SigningKey {
    pub id: Option<String>,
    /// The only algorithm that it is for.
    algorithm: Option<String>,
    material: Material,
}

impl SigningKey {
    /// From a provider's key set. Anyone can read that, so a shared secret in it is no use.
    pub fn published(jwk: &Value) -> Option<Self> {
        Self::from_jwk(jwk).ok().filter(|key| !matches!(key.material, Material::Secret(_)))
    }

    /// From a file in PEM, or with a JSON Web Key. No error quotes the file.
    pub fn from_file(id: &str, text: &str) -> Result<Self, &'static str> {
        let key = match serde_json::from_str(text) {
            Ok(jwk) => Self::from_jwk(&jwk)?,
            Err(_) => Self { id: None, algorithm: None, material: Material::from_pem(text)? },
        };
        Ok(Self { id: Some(id.into()), ..key })
    }

    fn from_jwk(jwk: &Value) -> Result<Self, &'static str> {
        let operations = jwk.get("key_ops").map(words);
        if jwk.get("use").is_some_and(|it| it != "sig")
            || operations.is_some_and(|it| !it.contains(&"verify"))
        {
            return Err("the key is not for verifying signatures");
        }
        let bytes =
            |name: &str| jwk[name].as_str().and_then(decode_base64).ok_or("the JSON Web Key is incomplete");
        let point = || Ok::<_, &str>([vec![4], bytes("x")?, bytes("y")?].concat());
        let material = match (jwk["kty"].as_str(), jwk["crv"].as_str()) {
            (Some("RSA"), _) => Material::rsa(&bytes("n")?, &bytes("e")?)?,
            (Some("EC"), Some("P-256")) => Material::P256(point()?),
            (Some("EC"), Some("P-384")) => Material::P384(point()?),
            (Some("OKP"), Some("Ed25519")) => Material::Ed25519(bytes("x")?),
            (Some("oct"), _) => Material::secret(bytes("k")?)?,
            // Cloud Foundry's UAA has a type and names of algorithms of its own.
            (Some("MAC"), _) => Material::secret(jwk["value"].as_str().unwrap_or_default().into())?,
            _ => return Err(UNSUPPORTED),
        };
        let algorithm = jwk["alg"].as_str().map(|name| match name {
            "SHA256withRSA" => "RS256".into(),
            "SHA512withRSA" => "RS512".into(),
            name => name.replace("HMACSHA", "HS"),
        });
        Ok(Self { id: jwk["kid"].as_str().map(String::from), algorithm, material })
    }

    /// `None` if the key is not for that algorithm.
    pub fn verifies(&self, algorithm: &str, signed: &[u8], signature: &[u8]) -> Option<bool> {
        use signature::*;
        if self.algorithm.as_ref().is_some_and(|own| own != algorithm) {
            return None;
        }
        let on_curve = |curve, point| UnparsedPublicKey::new(curve, point).verify(signed, signature);
        let with_secret = |hash, secret| hmac::verify(&hmac::Key::new(hash, secret), signed, signature);
        let outcome = match (&self.material, algorithm) {
            (Material::Rsa(key), "RS256") => key.verify(&RSA_PKCS1_2048_8192_SHA256, signed, signature),
            (Material::Rsa(key), "RS384") => key.verify(&RSA_PKCS1_2048_8192_SHA384, signed, signature),
            (Material::Rsa(key), "RS512") => key.verify(&RSA_PKCS1_2048_8192_SHA512, signed, signature),
            (Material::Rsa(key), "PS256") => key.verify(&RSA_PSS_2048_8192_SHA256, signed, signature),
            (Material::Rsa(key), "PS384") => key.verify(&RSA_PSS_2048_8192_SHA384, signed, signature),
            (Material::Rsa(key), "PS512") => key.verify(&RSA_PSS_2048_8192_SHA512, signed, signature),
            (Material::P256(point), "ES256") => on_curve(&ECDSA_P256_SHA256_FIXED, point),
            (Material::P384(point), "ES384") => on_curve(&ECDSA_P384_SHA384_FIXED, point),
            (Material::Ed25519(point), "EdDSA" | "Ed25519") => on_curve(&signature::ED25519, point),
            (Material::Secret(secret), "HS256") => with_secret(hmac::HMAC_SHA256, secret),
            (Material::Secret(secret), "HS384") => with_secret(hmac::HMAC_SHA384, secret),
            (Material::Secret(secret), "HS512") => with_secret(hmac::HMAC_SHA512, secret),
            _ => return None,
        };
        Some(outcome.is_ok())
    }
}

impl Material {
    /// Some providers put a zero before a number, as Java does, which ring refuses.
    fn rsa(modulus: &[u8], exponent: &[u8]) -> Result<Self, &'static str> {
        let trimmed = |number: &[u8]| Vec::from_iter(number.iter().copied().skip_while(|byte| *byte == 0));
        let key = signature::RsaPublicKeyComponents { n: trimmed(modulus), e: trimmed(exponent) };
        (256..=1024).contains(&key.n.len()).then_some(Self::Rsa(key)).ok_or(UNSUPPORTED)
    }

    fn secret(bytes: Vec<u8>) -> Result<Self, &'static str> {
        (bytes.len() >= MIN_SECRET_BYTES)
            .then_some(Self::Secret(bytes))
            .ok_or("a shared secret needs 32 bytes")
    }

    /// A certificate only carries the key. Its dates and its issuer do not matter.
    fn from_pem(text: &str) -> Result<Self, &'static str> {
        const MALFORMED: &str = "expected a public key or a certificate in PEM, or a JSON Web Key";
        let (label, rest) =
            text.split_once("-----BEGIN ").and_then(|it| it.1.split_once("-----")).ok_or(MALFORMED)?;
        let body: String = rest.split("-----").next().unwrap_or_default().split_whitespace().collect();
        let der = BASE64_STANDARD.decode(body).map_err(|_| MALFORMED)?;
        let from_pkcs1 = |der| match Vec::<UintRef>::from_der(der).as_deref() {
            Ok([modulus, exponent]) => Self::rsa(modulus.as_bytes(), exponent.as_bytes()),
            _ => Err(MALFORMED),
        };
        let info = match label {
            "RSA PUBLIC KEY" => return from_pkcs1(&der),
            "PUBLIC KEY" => SubjectPublicKeyInfoOwned::from_der(&der),
            "CERTIFICATE" => {
                Certificate::from_der(&der).map(|it| it.tbs_certificate().subject_public_key_info().clone())
            }
            _ => return Err(MALFORMED),
        };
        let info = info.map_err(|_| MALFORMED)?;
        let curve = info.algorithm.parameters.as_ref().and_then(|it| it.decode_as::<ObjectIdentifier>().ok());
        let key = info.subject_public_key.raw_bytes();
        match curve.unwrap_or(info.algorithm.oid) {
            RSA => from_pkcs1(key),
            P256 => Ok(Self::P256(key.into())),
            P384 => Ok(Self::P384(key.into())),
            ED25519 => Ok(Self::Ed25519(key.into())),
            _ => Err(UNSUPPORTED),
        }
    }
}
