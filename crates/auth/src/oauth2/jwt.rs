//! A signed JSON Web Token in its compact form (RFC 7515 and 7519). Parsing one verifies nothing.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leveret_model::Time;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

const MAX_TOKEN_BYTES: usize = 64 << 10;

/// A key that a token brings along or points to (`jwk`, `jku`, `x5c`, `x5u`) is never looked at.
#[derive(Deserialize)]
pub(super) struct Header {
    pub alg: String,
    pub kid: Option<String>,
    /// Extensions that a reader must understand.
    pub crit: Option<IgnoredAny>,
}

pub(super) struct Jwt<'a> {
    pub header: Header,
    pub claims: Claims,
    pub signed: &'a [u8],
    pub signature: Vec<u8>,
}

/// Some providers pad, though the standard says not to.
pub(super) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a [u8]) -> Result<Self, &'static str> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err("a token may have at most 64 KiB");
        }
        let parse = || {
            let (signed, signature) = str::from_utf8(token).ok()?.rsplit_once('.')?;
            let (header, claims) = signed.split_once('.')?;
            Some(Self {
                header: serde_json::from_slice(&decode_base64(header)?).ok()?,
                claims: Claims(serde_json::from_slice(&decode_base64(claims)?).ok()?),
                signed: signed.as_bytes(),
                signature: decode_base64(signature)?,
            })
        };
        parse().ok_or("the password is no signed JSON Web Token")
    }
}

pub(super) struct Claims(pub Map<String, Value>);

impl Claims {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    pub fn words(&self, name: &str) -> Vec<&str> {
        self.0.get(name).map(words).unwrap_or_default()
    }

    pub fn time(&self, name: &str) -> Result<Option<Time>, String> {
        let Some(value) = self.0.get(name) else { return Ok(None) };
        let seconds = value.as_f64().ok_or_else(|| format!("has an {name} that is no number"))?;
        Ok(Some(Time((seconds * 1000.0) as u64)))
    }
}

/// The texts of a list, or the words of a text.
pub(super) fn words(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => text.split(' ').filter(|word| !word.is_empty()).collect(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        _ => Vec::new(),
    }
}
