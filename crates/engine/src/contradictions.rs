//! What a start refuses although its checksum is right, because the core would trip over it later.
//!
//! No check may look up each message of a backlog, so the sizes in a schedule are taken on trust.

use crate::definitions::{Destination, QueueDefinition, Role};
use crate::ids::{ExchangeId, VhostId};
use crate::record::Change;
use crate::state::State;

/// No run counts this far, and adding to a number below it cannot overflow.
pub(crate) const MAX_COUNTER: u64 = 1 << 62;
pub(crate) const TOO_LARGE: &str = "a number is too large to be true";

impl State {
    /// Whether the change would reuse an id or a name, join two virtual hosts, or leave something dangling.
    pub fn is_contradicted_by(&self, change: &Change) -> bool {
        match change {
            Change::VhostSet(new) => {
                self.vhost_names.get(&new.name) != self.vhosts.contains_key(&new.id).then_some(&new.id)
            }
            Change::ExchangeDeclared(new) => {
                self.exchanges.contains_key(&new.id)
                    || self.vhosts.get(&new.vhost).is_some_and(|it| it.exchanges.contains_key(&new.name))
            }
            Change::QueueDeclared(new) => !(self.has_room_for(new) && self.has_place_for(new)),
            Change::ExchangeDeleted(id) => self.exchanges.get(id).is_some_and(|it| it.holder.is_some()),
            Change::VhostDeleted(id) => self.vhosts.get(id).is_some_and(|vhost| {
                vhost.exchanges.values().any(|exchange| self.exchanges[exchange].holder.is_some())
            }),
            Change::Bound(binding) => {
                let other = match binding.destination {
                    Destination::Queue(id) => self.queues.get(&id).map(|it| it.definition.vhost),
                    Destination::Exchange(id) => self.vhost_of(id),
                };
                self.vhost_of(binding.source).zip(other).is_some_and(|(one, other)| one != other)
            }
            _ => false,
        }
    }

    /// Its id is free and its virtual host exists, which is all that a deleted queue needs.
    pub fn has_room_for(&self, new: &QueueDefinition) -> bool {
        let is_taken = self.queues.contains_key(&new.id) || self.remains.contains_key(&new.id);
        !is_taken && self.vhosts.contains_key(&new.vhost)
    }

    fn has_place_for(&self, new: &QueueDefinition) -> bool {
        match new.role {
            Role::Delays(id) => self
                .exchanges
                .get(&id)
                .is_some_and(|exchange| exchange.holder.is_none() && exchange.definition.vhost == new.vhost),
            Role::Undelivered => self.vhosts[&new.vhost].undelivered.is_none(),
            _ => !self.vhosts[&new.vhost].queues.contains_key(&new.name),
        }
    }

    fn vhost_of(&self, exchange: ExchangeId) -> Option<VhostId> {
        self.exchanges.get(&exchange).map(|it| it.definition.vhost)
    }
}

impl Change {
    /// Whether it declares something that no journal holds, as no restart may find it.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::ExchangeDeclared(new) => !new.durable,
            Self::QueueDeclared(new) => !new.survives_restart(),
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::checkpoint::{Recovery, Snapshot};
    use crate::definitions::{ExchangeDefinition, ExchangeKind, QueueType, VhostDefinition};
    use crate::ids::{BatchNumber, MessageId, QueueId};
    use crate::name::Arguments;
    use crate::record::{Event, Spared, Traits};

    use super::*;

    const QUEUE: QueueId = QueueId(3);

    fn vhost(id: u64, name: &str) -> Change {
        Change::VhostSet(VhostDefinition { id: VhostId(id), name: name.into(), ..VhostDefinition::default() })
    }

    fn exchange(id: u64, name: &str) -> Change {
        Change::ExchangeDeclared(ExchangeDefinition {
            id: ExchangeId(id),
            vhost: VhostId(1),
            name: name.into(),
            kind: ExchangeKind::Delayed,
            durable: true,
            auto_delete: false,
            internal: false,
            arguments: Arguments::default(),
        })
    }

    fn queue(edit: fn(&mut QueueDefinition)) -> Change {
        let mut definition = QueueDefinition {
            id: QueueId(9),
            vhost: VhostId(1),
            name: "new".into(),
            kind: QueueType::Classic,
            durable: true,
            auto_delete: false,
            exclusive: false,
            arguments: Arguments::default(),
            role: Role::Ordinary,
            overrides: Arguments::default(),
        };
        edit(&mut definition);
        Change::QueueDeclared(definition)
    }

    fn replay(recovery: &mut Recovery, changes: &[Change], events: &[(u64, Event)]) -> Result<(), String> {
        let mut records = Vec::new();
        changes.iter().for_each(|change| change.write(&mut records));
        events.iter().for_each(|(id, event)| event.write(&mut records, QUEUE, MessageId(*id)));
        recovery.replay(&records)
    }

    /// An exchange, and a queue with two messages of 100 bytes.
    fn sound() -> Recovery {
        let changes = [vhost(1, "/"), exchange(2, "x"), queue(|it| (it.id, it.name) = (QUEUE, "q".into()))];
        let arrived = Event::Arrived { level: 0, size: 100, traits: Traits::NONE };
        let mut recovery = Recovery::default();
        replay(&mut recovery, &changes, &[(1, arrived), (3, arrived)]).unwrap();
        recovery
    }

    #[test]
    fn declarations_that_clash_or_dangle_are_refused() {
        let holder = || queue(|it| it.role = Role::Delays(ExchangeId(2)));
        assert_eq!(replay(&mut sound(), &[holder(), vhost(1, "/"), exchange(4, "y")], &[]), Ok(()));
        for changes in [
            vec![vhost(1, "other")],
            vec![vhost(4, "/")],
            vec![exchange(2, "y")],
            vec![exchange(4, "x")],
            vec![queue(|it| it.id = QUEUE)],
            vec![queue(|it| it.name = "q".into())],
            vec![queue(|it| it.durable = false)],
            vec![queue(|it| (it.role, it.vhost) = (Role::Delays(ExchangeId(2)), VhostId(7)))],
            vec![holder(), Change::ExchangeDeleted(ExchangeId(2))],
            vec![holder(), Change::QueueDeleted(QUEUE), Change::VhostDeleted(VhostId(1))],
        ] {
            assert!(replay(&mut sound(), &changes, &[]).unwrap_err().contains("contradicts"), "{changes:?}");
        }
    }

    #[test]
    fn a_message_cannot_take_more_bytes_than_its_queue_has() {
        let left = |size| replay(&mut sound(), &[], &[(1, Event::Left { level: 0, size })]);
        assert_eq!(left(100), Ok(()));
        assert!(left(201).unwrap_err().contains("contradicts"));
    }

    #[test]
    fn numbers_that_would_overflow_are_refused() {
        let spared = Spared { by_level: Vec::new(), stored_bytes: u64::MAX, is_reported: false };
        for change in
            [Change::SequenceReserved(u64::MAX), vhost(u64::MAX, "v"), Change::Purged(QUEUE, spared)]
        {
            assert_eq!(replay(&mut sound(), &[change], &[]), Err(TOO_LARGE.into()));
        }
    }

    #[test]
    fn a_checkpoint_whose_counts_differ_from_its_messages_is_refused() {
        let mut checkpoint = Snapshot::new(&sound().state, BatchNumber(0), Vec::new()).encode();
        assert_eq!(Recovery::default().restore(&checkpoint), Ok(()));
        let tally = minicbor::to_vec((2, 200)).unwrap();
        let at = checkpoint.windows(tally.len()).position(|bytes| bytes == tally).unwrap();
        checkpoint[at + 1] = 1;
        assert!(Recovery::default().restore(&checkpoint).unwrap_err().contains("counts"));
    }
}
