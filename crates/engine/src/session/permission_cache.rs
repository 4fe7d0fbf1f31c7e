//! What a connection has been allowed to publish to, kept until any permission changes.

use leveret_model::{Access, Authorization, Error, ExchangeId, Map, Name, Pattern, VhostId};

use crate::catalog::Catalog;
use crate::state::State;
use crate::topology::caller::Caller;

const MAX_EXCHANGES: usize = 256;

/// A personal pattern takes more memory than a whole connection, and most devices use few topics. So
/// it is kept only for a client that has used more than this many.
const MAX_KEYS_WITHOUT_PATTERN: usize = 8;

/// The routing keys that may be used at a topic exchange.
#[derive(Debug, Default)]
struct Topics {
    pattern: Option<Pattern>,
    /// With a pattern, only the latest.
    permitted: Vec<Vec<u8>>,
    /// For an external user: the exchange is of another type, so any key will do until it is deleted.
    not_topic: Option<(VhostId, ExchangeId)>,
}

impl Topics {
    fn permits(&mut self, key: &[u8]) -> bool {
        if self.permitted.iter().any(|known| known == key) {
            return true;
        }
        let permitted = self.pattern.as_ref().is_some_and(|pattern| pattern.permits(key));
        if permitted {
            self.permitted.resize_with(1, Vec::new);
            key.clone_into(&mut self.permitted[0]);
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
        let is_same = |(vhost, id)| catalog[vhost].exchange(exchange) == Some(id);
        let permits_key = |topics: &mut Option<Topics>| {
            topics.as_mut().is_none_or(|topics| topics.not_topic.is_some_and(is_same) || topics.permits(key))
        };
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
                caller.external().is_none()
                    && vhost.permissions()[user].write.permits_everything()
                    && !vhost.topic_permissions().contains_key(user)
            });
            *self = Self { version, is_unrestricted, exchanges: Map::default() };
        }
        if !self.is_unrestricted {
            if self.exchanges.len() == MAX_EXCHANGES {
                self.exchanges.clear();
            }
            let cached = self.exchanges.entry(exchange.into()).or_default();
            if let Some(external) = caller.external() {
                remember_external(cached, state, caller, external, (exchange, key));
            } else if let Some(permission) = caller.topic_permission(&state.catalog, exchange) {
                let topics = cached.get_or_insert_default();
                let is_personal = caller.client_id.is_some() && permission.is_personal(Access::Write);
                if is_personal
                    && topics.pattern.is_none()
                    && topics.permitted.len() < MAX_KEYS_WITHOUT_PATTERN
                {
                    topics.permitted.push(key.to_vec());
                } else {
                    topics.pattern = Some(permission.pattern(Access::Write, caller.client_id.as_deref()));
                }
            }
        }
        Ok(())
    }
}

fn remember_external(
    cached: &mut Option<Topics>,
    state: &State,
    caller: &Caller,
    external: &Authorization,
    (exchange, key): (&[u8], &[u8]),
) {
    let vhost = &state.catalog[caller.vhost];
    if exchange.is_empty() || external.has_all_keys(Access::Write, vhost.name(), exchange) {
        return;
    }
    let topics = cached.get_or_insert_default();
    if !caller.is_topic_exchange(state, exchange) {
        topics.not_topic = vhost.exchange(exchange).map(|id| (caller.vhost, id));
        return;
    }
    if topics.permitted.len() == MAX_KEYS_WITHOUT_PATTERN {
        topics.permitted.remove(0);
    }
    topics.permitted.push(key.to_vec());
}
