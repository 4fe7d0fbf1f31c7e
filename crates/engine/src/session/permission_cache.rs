//! What a connection has been allowed to publish to, kept until any permission changes.

use leveret_model::{Error, Map, Name, Pattern};

use crate::catalog::Catalog;
use crate::state::State;
use crate::topology::caller::Caller;

const MAX_EXCHANGES: usize = 256;

/// The routing keys that may be used at a topic exchange.
#[derive(Debug)]
struct Topics {
    pattern: Pattern,
    last_permitted: Option<Vec<u8>>,
}

impl Topics {
    fn permits(&mut self, key: &[u8]) -> bool {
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
pub(super) struct PermissionCache {
    /// The `Catalog::permissions_version` for which the rest holds.
    version: u64,
    is_unrestricted: bool,
    exchanges: Map<Name, Option<Topics>>,
}

impl PermissionCache {
    /// False says only that `check` must be asked.
    #[inline]
    pub fn permits(&mut self, catalog: &Catalog, exchange: &[u8], key: &[u8]) -> bool {
        let permits_key =
            |topics: &mut Option<Topics>| topics.as_mut().is_none_or(|topics| topics.permits(key));
        self.version == catalog.permissions_version()
            && (self.is_unrestricted || self.exchanges.get_mut(exchange).is_some_and(permits_key))
    }

    #[cold]
    pub fn check(
        &mut self,
        state: &State,
        caller: &Caller,
        exchange: &[u8],
        key: &[u8],
    ) -> Result<(), Error> {
        caller.permit_publish(state, exchange, key)?;
        let (vhost, version) = (&state.catalog[caller.vhost], state.catalog.permissions_version());
        if self.version != version {
            let is_unrestricted = caller.user.as_ref().is_none_or(|user| {
                vhost.permissions()[user].write.permits_everything()
                    && !vhost.topic_permissions().contains_key(user)
            });
            *self = Self { version, is_unrestricted, exchanges: Map::default() };
        }
        if !self.is_unrestricted {
            if self.exchanges.len() == MAX_EXCHANGES {
                self.exchanges.clear();
            }
            let pattern = caller.topic_permission(&state.catalog, exchange).map(|it| it.write.clone());
            self.exchanges
                .insert(exchange.into(), pattern.map(|pattern| Topics { pattern, last_permitted: None }));
        }
        Ok(())
    }
}
