//! The messages that have left a queue and must still be finalized, for which their bodies are needed.

use leveret_model::MessageId;
use minicbor::encode::Write;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use crate::journal::action::PendingAction;
use crate::journal::id_set::IdSet;

/// In the order of the actions. No set is empty. A purge adds whole sets, so an action can have several.
#[derive(Clone, Debug, Default)]
pub(crate) struct Finalizing(Vec<(PendingAction, IdSet)>);

impl Finalizing {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn first(&self) -> Option<(MessageId, PendingAction)> {
        self.0.first().and_then(|(action, ids)| Some((ids.first()?, *action)))
    }

    pub fn sets(&self) -> impl Iterator<Item = &IdSet> {
        self.0.iter().map(|(_, ids)| ids)
    }

    pub fn ids(&self) -> impl Iterator<Item = MessageId> {
        self.sets().flat_map(IdSet::iter)
    }

    pub fn action_for(&self, id: MessageId) -> Option<PendingAction> {
        self.0.iter().find(|(_, ids)| ids.contains(id)).map(|&(action, _)| action)
    }

    #[inline]
    pub(super) fn insert(&mut self, id: MessageId, action: PendingAction) -> bool {
        match self.0.iter_mut().rfind(|(other, _)| *other == action) {
            Some((_, ids)) => ids.insert(id),
            None => {
                self.insert_all([id].into_iter().collect(), action);
                true
            }
        }
    }

    pub(super) fn insert_all(&mut self, ids: IdSet, action: PendingAction) {
        if !ids.is_empty() {
            self.0.insert(self.0.partition_point(|(other, _)| *other <= action), (action, ids));
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, id: MessageId, action: PendingAction) -> bool {
        let index = self.0.iter_mut().position(|(other, ids)| *other == action && ids.remove(id));
        if let Some(emptied) = index.filter(|&index| self.0[index].1.is_empty()) {
            self.0.remove(emptied);
        }
        index.is_some()
    }
}

impl<C> Encode<C> for Finalizing {
    fn encode<W: Write>(&self, encoder: &mut Encoder<W>, _: &mut C) -> Result<(), encode::Error<W::Error>> {
        encoder.map(self.0.len() as u64)?;
        self.0.iter().try_for_each(|(action, ids)| encoder.encode(action)?.encode(ids)?.ok())
    }
}

impl<C> Decode<'_, C> for Finalizing {
    fn decode(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Self, decode::Error> {
        let mut finalizing = Self::default();
        for pair in decoder.map_iter()? {
            let (action, ids) = pair?;
            finalizing.insert_all(ids, action);
        }
        Ok(finalizing)
    }
}
