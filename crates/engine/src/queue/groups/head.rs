//! Telling an operator which message holds up a group.

use leveret_model::{Message, MessageId, Name};

use super::Groups;
use crate::storage::cache::BodyCache;

/// A message that others of its group wait for. One that is only on disk has neither name.
#[derive(Clone, Debug)]
pub struct GroupHead {
    pub key: Option<Name>,
    pub message_id: Option<Name>,
}

impl GroupHead {
    /// `None` unless other messages wait behind this one.
    pub(crate) fn of(groups: Option<&Groups>, cache: &BodyCache, id: MessageId) -> Option<Self> {
        let (groups, message) =
            (groups.filter(|it| it.has_followers(id))?, cache.get(id).map(Message::envelope));
        let key = message.and_then(|it| groups.by().key(&it)).as_deref().map(Name::from);
        Some(Self { key, message_id: message.and_then(|it| it.message_id()).map(Name::from) })
    }
}
