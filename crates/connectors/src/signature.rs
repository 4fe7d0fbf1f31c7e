//! The id and the symmetric signature of the Standard Webhooks specification.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use leveret_model::{Delivery, QueueId};
use ring::{digest, hmac};

const ID_BYTES: usize = 18;

pub(crate) struct Secret {
    keys: Vec<hmac::Key>,
    /// The length of the longest way to read it.
    pub bytes: usize,
}

impl Secret {
    /// After `whsec_` comes base64. Without that prefix, some receivers decode the text and some take it as
    /// it stands. The header is a list, so it has a signature for each.
    pub fn parse(text: &str) -> Option<Self> {
        let decode = |encoded: &str| BASE64_STANDARD_NO_PAD.decode(encoded.trim_end_matches('=')).ok();
        let keys = match text.strip_prefix("whsec_") {
            Some(encoded) => vec![decode(encoded)?],
            None => decode(text).into_iter().chain([text.into()]).collect(),
        };
        let is_usable = keys.iter().all(|key| !key.is_empty());
        is_usable.then(|| Self {
            keys: keys.iter().map(|key| hmac::Key::new(hmac::HMAC_SHA256, key)).collect(),
            bytes: keys.iter().map(Vec::len).max().unwrap_or_default(),
        })
    }

    pub fn sign(&self, id: &str, timestamp: u64, body: &[u8]) -> String {
        let sign = |key| {
            let mut context = hmac::Context::with_key(key);
            context.update(format!("{id}.{timestamp}.").as_bytes());
            context.update(body);
            format!("v1,{}", BASE64_STANDARD.encode(context.sign()))
        };
        self.keys.iter().map(sign).collect::<Vec<_>>().join(" ")
    }
}

/// The same for every attempt. A receiver drops what it has seen, so the time of arrival is in it too:
/// the numbers of a transient message or queue may be given out again after a restart.
pub(crate) fn webhook_id(cluster_id: &str, queue: QueueId, delivery: &Delivery) -> String {
    let identity =
        format!("{cluster_id} {} {} {}", queue.0, delivery.message_id.0, delivery.message.arrival().0);
    let hash = digest::digest(&digest::SHA256, identity.as_bytes());
    format!("msg_{}", BASE64_URL_SAFE_NO_PAD.encode(&hash.as_ref()[..ID_BYTES]))
}

#[cfg(test)]
mod tests {
    use super::Secret;

    fn sign(secret: &str) -> String {
        Secret::parse(secret).unwrap().sign(
            "msg_p5jXN8AQM9LWM0D4loKWxJek",
            1_614_265_330,
            br#"{"test": 2432232314}"#,
        )
    }

    #[test]
    fn it_signs_as_the_reference_libraries_do() {
        assert_eq!(
            sign("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"),
            "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
        );
    }

    #[test]
    fn a_secret_without_the_prefix_signs_in_each_way_that_it_can_be_read() {
        assert_eq!(sign("hush"), format!("{} {}", sign("whsec_hush"), sign("whsec_aHVzaA==")));
        assert_eq!(sign("hush!"), sign("whsec_aHVzaCE="));
    }
}
