//! The id and the symmetric signature of the Standard Webhooks specification.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use leveret_core::Loan;
use ring::{digest, hmac};

const MIN_SECRET_BYTES: usize = 24;
const ID_BYTES: usize = 18;

pub(crate) struct Secret(hmac::Key);

impl Secret {
    /// Always base64, with or without the prefix. Were other text taken as it stands, a passphrase
    /// that happened to be base64 would silently give another key than its owner expects.
    pub fn parse(text: &str) -> Option<Self> {
        let encoded = text.strip_prefix("whsec_").unwrap_or(text).trim_end_matches('=');
        let key = BASE64_STANDARD_NO_PAD.decode(encoded).ok().filter(|key| key.len() >= MIN_SECRET_BYTES)?;
        Some(Self(hmac::Key::new(hmac::HMAC_SHA256, &key)))
    }

    pub fn sign(&self, id: &str, timestamp: u64, body: &[u8]) -> String {
        let mut context = hmac::Context::with_key(&self.0);
        context.update(format!("{id}.{timestamp}.").as_bytes());
        context.update(body);
        format!("v1,{}", BASE64_STANDARD.encode(context.sign()))
    }
}

/// The same for every attempt. A receiver drops what it has seen, so the time of arrival is in it too:
/// the numbers of a transient message or queue may be given out again after a restart.
pub(crate) fn webhook_id(cluster_id: &str, loan: &Loan) -> String {
    let (queue, message) = loan.identity();
    let identity = format!("{cluster_id} {} {} {}", queue.0, message.0, loan.message.arrival().0);
    let hash = digest::digest(&digest::SHA256, identity.as_bytes());
    format!("msg_{}", BASE64_URL_SAFE_NO_PAD.encode(&hash.as_ref()[..ID_BYTES]))
}

#[cfg(test)]
mod tests {
    use super::Secret;

    #[test]
    fn it_signs_as_the_reference_libraries_do() {
        for secret in ["whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", "MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"] {
            let (id, body) = ("msg_p5jXN8AQM9LWM0D4loKWxJek", br#"{"test": 2432232314}"#);
            let signature = Secret::parse(secret).unwrap().sign(id, 1_614_265_330, body);
            assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
        }
    }
}
