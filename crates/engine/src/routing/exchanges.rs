//! All exchanges, and the bindings between them and their destinations.

use std::ops::{Index, IndexMut};

use leveret_model::{Binding, Destination, ExchangeDefinition, ExchangeId, IdMap, Map, SmallSet, shrink};

use super::exchange::Exchange;
use crate::catalog::footprint::Footprint;

#[derive(Debug, Default)]
pub(crate) struct Exchanges {
    by_id: IdMap<ExchangeId, Box<Exchange>>,
    /// Each binding again, under its destination. No set is empty.
    by_destination: Map<Destination, SmallSet<Binding>>,
    footprint: Footprint,
}

impl Index<ExchangeId> for Exchanges {
    type Output = Exchange;

    #[inline]
    fn index(&self, id: ExchangeId) -> &Exchange {
        self.get(id).expect("the exchange has been found before")
    }
}

impl IndexMut<ExchangeId> for Exchanges {
    #[inline]
    fn index_mut(&mut self, id: ExchangeId) -> &mut Exchange {
        self.by_id.get_mut(&id).expect("the exchange has been found before")
    }
}

impl Exchanges {
    #[inline]
    pub fn get(&self, id: ExchangeId) -> Option<&Exchange> {
        self.by_id.get(&id).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, id: ExchangeId) -> Option<&mut Exchange> {
        self.by_id.get_mut(&id).map(Box::as_mut)
    }

    /// Quick, as it touches no exchange.
    pub fn ids(&self) -> Vec<ExchangeId> {
        self.by_id.keys().copied().collect()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Exchange> {
        self.by_id.values().map(Box::as_ref)
    }

    pub fn bindings_to(&self, destination: Destination) -> impl Iterator<Item = &Binding> {
        self.by_destination.get(&destination).into_iter().flat_map(SmallSet::iter)
    }

    /// Of all exchanges and bindings.
    pub fn footprint(&self) -> Footprint {
        self.footprint
    }

    pub fn declare(&mut self, definition: ExchangeDefinition) {
        self.footprint += Footprint::of_exchange(&definition);
        self.by_id.insert(definition.id, Box::new(Exchange::new(definition)));
    }

    /// Its bindings go with it, in both directions.
    pub fn delete(&mut self, id: ExchangeId) -> Option<Box<Exchange>> {
        self.unbind_all(Destination::Exchange(id));
        let exchange = self.by_id.remove(&id)?;
        exchange.bindings().iter().for_each(|binding| self.unlist(binding));
        self.footprint -= exchange.footprint();
        Some(exchange)
    }

    /// Returns `None` if the source does not exist.
    pub fn bind(&mut self, binding: Binding, destination_name: &[u8]) -> Option<()> {
        if self.by_id.get_mut(&binding.source)?.bind(binding.clone(), destination_name) {
            self.footprint += Footprint::of_binding(&binding);
            self.by_destination.entry(binding.destination).or_default().insert(binding);
        }
        Some(())
    }

    /// Returns `None` if the source does not exist.
    pub fn unbind(&mut self, binding: &Binding) -> Option<()> {
        if self.by_id.get_mut(&binding.source)?.unbind(binding) {
            self.footprint -= Footprint::of_binding(binding);
            self.unlist(binding);
        }
        Some(())
    }

    pub fn unbind_all(&mut self, destination: Destination) {
        for binding in self.by_destination.remove(&destination).unwrap_or_default().iter() {
            self.unbind(binding).expect("a binding ends with its source");
        }
        shrink(&mut self.by_destination);
    }

    fn unlist(&mut self, binding: &Binding) {
        let Some(bindings) = self.by_destination.get_mut(&binding.destination) else { return };
        bindings.remove(binding);
        if bindings.is_empty() {
            self.by_destination.remove(&binding.destination);
        }
    }
}
