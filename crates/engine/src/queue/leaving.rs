//! The messages that have left a queue and must still be seen off, for which their bodies are needed.

use minicbor::encode::Write;
use minicbor::{Decode, Decoder, Encode, Encoder, decode, encode};

use crate::fate::Fate;
use crate::id_set::IdSet;
use crate::ids::MessageId;

/// In the order of the fates. No set is empty. A purge adds whole sets, so a fate can have several.
#[derive(Clone, Debug, Default)]
pub(crate) struct Leaving(Vec<(Fate, IdSet)>);

impl Leaving {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn first(&self) -> Option<(MessageId, Fate)> {
        self.0.first().and_then(|(fate, ids)| Some((ids.first()?, *fate)))
    }

    pub fn sets(&self) -> impl Iterator<Item = &IdSet> {
        self.0.iter().map(|(_, ids)| ids)
    }

    pub fn ids(&self) -> impl Iterator<Item = MessageId> {
        self.sets().flat_map(IdSet::iter)
    }

    pub fn fate_of(&self, id: MessageId) -> Option<Fate> {
        self.0.iter().find(|(_, ids)| ids.contains(id)).map(|&(fate, _)| fate)
    }

    #[inline]
    pub(super) fn insert(&mut self, id: MessageId, fate: Fate) -> bool {
        match self.0.iter_mut().rfind(|(other, _)| *other == fate) {
            Some((_, ids)) => ids.insert(id),
            None => {
                self.insert_all([id].into_iter().collect(), fate);
                true
            }
        }
    }

    pub(super) fn insert_all(&mut self, ids: IdSet, fate: Fate) {
        if !ids.is_empty() {
            self.0.insert(self.0.partition_point(|(other, _)| *other <= fate), (fate, ids));
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, id: MessageId, fate: Fate) -> bool {
        let index = self.0.iter_mut().position(|(other, ids)| *other == fate && ids.remove(id));
        if let Some(emptied) = index.filter(|&index| self.0[index].1.is_empty()) {
            self.0.remove(emptied);
        }
        index.is_some()
    }
}

impl<C> Encode<C> for Leaving {
    fn encode<W: Write>(&self, encoder: &mut Encoder<W>, _: &mut C) -> Result<(), encode::Error<W::Error>> {
        encoder.map(self.0.len() as u64)?;
        self.0.iter().try_for_each(|(fate, ids)| encoder.encode(fate)?.encode(ids)?.ok())
    }
}

impl<C> Decode<'_, C> for Leaving {
    fn decode(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Self, decode::Error> {
        let mut leaving = Self::default();
        for pair in decoder.map_iter()? {
            let (fate, ids) = pair?;
            leaving.insert_all(ids, fate);
        }
        Ok(leaving)
    }
}
