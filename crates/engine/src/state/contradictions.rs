//! What a start refuses although its checksum is right, because the engine would fail on it later.
//!
//! No check may look up each message of a backlog, so the sizes in a schedule are taken on trust.

use leveret_model::{Destination, ExchangeId, QueueDefinition, Role};

use super::State;
use crate::catalog::SYSTEM_VHOST;
use crate::journal::record::Change;
use crate::queue::Queue;

/// Whether the change would reuse an id or a name, join two virtual hosts, or leave something dangling.
pub(super) fn contradicts(state: &State, change: &Change) -> bool {
    let State { catalog, exchanges, queues, .. } = state;
    let holds_delays = |id: &ExchangeId| exchanges.get(*id).is_some_and(|it| it.delay_queue().is_some());
    match change {
        Change::VhostSet(new) if new.id == SYSTEM_VHOST => true,
        Change::VhostSet(new) => match (catalog.vhost(new.id), catalog.vhost_named(&new.name)) {
            (Some(old), _) => *old.name() != new.name || (old.definition().is_deleted && !new.is_deleted),
            (None, namesake) => namesake.is_some() && !new.is_deleted,
        },
        Change::ExchangeDeclared(new) => {
            exchanges.get(new.id).is_some()
                || catalog.vhost(new.vhost).is_some_and(|it| it.exchange(&new.name).is_some())
        }
        Change::QueueDeclared(new) => !(has_room_for(state, new) && has_free_name(state, new)),
        Change::ExchangeDeleted(id) => holds_delays(id),
        Change::VhostDeleted(id) => {
            catalog.vhost(*id).is_some_and(|vhost| vhost.exchanges().values().any(holds_delays))
        }
        Change::Bound(binding) => {
            let vhost_of = |id| exchanges.get(id).map(|it| it.definition().vhost);
            let other = match binding.destination {
                Destination::Queue(id) => queues.get(id).map(Queue::vhost),
                Destination::Exchange(id) => vhost_of(id),
            };
            vhost_of(binding.source).zip(other).is_some_and(|(one, other)| one != other)
        }
        _ => false,
    }
}

/// Its id is free and its virtual host exists, which is all that a deleted queue needs.
pub(super) fn has_room_for(state: &State, new: &QueueDefinition) -> bool {
    !state.queues.is_live_or_deleted(new.id) && state.catalog.vhost(new.vhost).is_some()
}

fn has_free_name(state: &State, new: &QueueDefinition) -> bool {
    match new.role {
        Role::Delays(id) => state
            .exchanges
            .get(id)
            .is_some_and(|it| it.delay_queue().is_none() && it.definition().vhost == new.vhost),
        Role::Undelivered => state.catalog[new.vhost].undelivered().is_none(),
        _ => state.catalog[new.vhost].queue(&new.name).is_none(),
    }
}

/// Whether it declares something that no journal holds, as no restart may find it.
pub(super) fn is_transient(change: &Change) -> bool {
    match change {
        Change::ExchangeDeclared(new) => !new.is_journalled(),
        Change::QueueDeclared(new) => !new.is_journalled(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::journal::record::{KeptByPurge, MessageFlags, QueueEvent, TOO_LARGE};
    use crate::state::checkpoint::DurableState;
    use crate::state::snapshot::Snapshot;
    use leveret_model::{
        Arguments, BatchNumber, ExchangeDefinition, ExchangeKind, MessageId, QueueId, QueueType,
        VhostDefinition, VhostId,
    };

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
            is_replicated: false,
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
            is_replicated: false,
            owner: None,
            is_paused: false,
        };
        edit(&mut definition);
        Change::QueueDeclared(definition)
    }

    fn replay(
        recovered: &mut DurableState,
        changes: &[Change],
        events: &[(u64, QueueEvent)],
    ) -> Result<(), String> {
        let mut records = Vec::new();
        changes.iter().for_each(|change| change.write(&mut records));
        events.iter().for_each(|(id, event)| event.write(&mut records, QUEUE, MessageId(*id)));
        recovered.replay(&records)
    }

    /// An exchange, and a queue with two messages of 100 bytes.
    fn sound() -> DurableState {
        let changes = [vhost(1, "/"), exchange(2, "x"), queue(|it| (it.id, it.name) = (QUEUE, "q".into()))];
        let arrived = QueueEvent::Arrived { level: 0, size: 100, flags: MessageFlags::NONE };
        let mut recovered = DurableState::default();
        replay(&mut recovered, &changes, &[(1, arrived), (3, arrived)]).unwrap();
        recovered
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
        let left = |size| replay(&mut sound(), &[], &[(1, QueueEvent::Left { level: 0, size })]);
        assert_eq!(left(100), Ok(()));
        assert!(left(201).unwrap_err().contains("contradicts"));
    }

    #[test]
    fn numbers_that_would_overflow_are_refused() {
        let survivors = KeptByPurge { by_level: Vec::new(), stored_bytes: u64::MAX, is_reported: false };
        for change in
            [Change::SequenceReserved(u64::MAX), vhost(u64::MAX, "v"), Change::Purged(QUEUE, survivors)]
        {
            assert_eq!(replay(&mut sound(), &[change], &[]), Err(TOO_LARGE.into()));
        }
    }

    #[test]
    fn a_checkpoint_whose_counts_differ_from_its_messages_is_refused() {
        let mut checkpoint =
            Snapshot::new(&mut sound().state, Vec::new(), BatchNumber(0), Vec::new()).encode();
        assert_eq!(DurableState::default().restore(&checkpoint), Ok(()));
        let tally = minicbor::to_vec((2, 200)).unwrap();
        let at = checkpoint.windows(tally.len()).position(|bytes| bytes == tally).unwrap();
        checkpoint[at + 1] = 1;
        assert!(DurableState::default().restore(&checkpoint).unwrap_err().contains("counts"));
    }
}
