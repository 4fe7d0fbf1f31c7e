//! A connection's verdicts on publishing, kept until any permission changes.

use crate::ids::Map;
use crate::name::Name;
use crate::pattern::Pattern;

const MAX_EXCHANGES: usize = 256;

/// The routing keys that may be used at a topic exchange.
#[derive(Debug)]
pub(crate) struct Topics {
    pattern: Pattern,
    last_permitted: Option<Vec<u8>>,
}

impl Topics {
    pub fn permits(&mut self, key: &[u8]) -> bool {
        if self.last_permitted.as_deref() == Some(key) {
            return true;
        }
        let permitted = self.pattern.permits(key);
        if permitted {
            key.clone_into(self.last_permitted.get_or_insert_default());
        }
        permitted
    }
}

#[derive(Debug, Default)]
pub(crate) struct Clearance {
    /// The `State::access_epoch` for which the rest holds.
    pub epoch: u64,
    pub unrestricted: bool,
    /// The exchanges that it may write to.
    pub exchanges: Map<Name, Option<Topics>>,
}

impl Clearance {
    pub fn remember(&mut self, exchange: &[u8], topics: Option<Pattern>) {
        if self.exchanges.len() == MAX_EXCHANGES {
            self.exchanges.clear();
        }
        self.exchanges
            .insert(exchange.into(), topics.map(|pattern| Topics { pattern, last_permitted: None }));
    }
}
