//! Names and salts that no client can guess, and that the seed can repeat.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use leveret_model::Name;
use sha2::{Digest, Sha256};

pub type Seed = [u8; 32];

pub(crate) struct Random {
    seed: Seed,
    counter: u64,
}

impl Random {
    pub fn new(seed: Seed) -> Self {
        Self { seed, counter: 0 }
    }

    /// At most 32 of them.
    pub fn bytes<const N: usize>(&mut self) -> [u8; N] {
        self.counter += 1;
        let digest =
            Sha256::new().chain_update(self.seed).chain_update(self.counter.to_le_bytes()).finalize();
        std::array::from_fn(|index| digest[index])
    }

    pub fn number(&mut self) -> u64 {
        u64::from_le_bytes(self.bytes())
    }

    pub fn name(&mut self, prefix: &str) -> Name {
        format!("{prefix}{}", URL_SAFE_NO_PAD.encode(self.bytes::<16>())).as_str().into()
    }
}
