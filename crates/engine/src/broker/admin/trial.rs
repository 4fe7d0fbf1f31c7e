//! Where a message would go, without publishing it.

use std::collections::BTreeSet;

use leveret_amqp091::{Exception, Properties};

use super::{Publication, check_short};
use crate::broker::{Broker, publish};
use crate::definitions::Destination;
use crate::ids::QueueId;
use crate::message::Envelope;
use crate::name::Name;
use crate::routing::Router;
use crate::specs::DestinationKind;

/// How many of a queue's bindings are tried as the routing keys of its dead letters.
const LIKELY_KEYS: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hop {
    pub source: Name,
    pub destination: Name,
    pub destination_kind: DestinationKind,
}

#[derive(Clone, Debug, Default)]
pub struct Trial {
    pub hops: BTreeSet<Hop>,
    /// The exchanges in which it would wait for its `x-delay`.
    pub delayed_in: BTreeSet<Name>,
}

impl Broker {
    pub fn try_route(&self, publication: &Publication<'_>) -> Result<Trial, Exception> {
        let Publication { vhost, exchange, routing_key, properties, .. } = *publication;
        check_short("routing key", routing_key.as_bytes())?;
        let first = self
            .existing_exchange(self.existing_vhost(vhost.as_bytes())?.definition.id, exchange.as_bytes())?;
        let notes = publish::more_keys(properties.headers, &self.settings.quotas)?.unwrap_or_default();
        let envelope = Envelope {
            routing_key: routing_key.as_bytes(),
            properties: &publish::without_blind_copies(properties),
            notes: notes.as_table(),
            ..Envelope::default()
        };
        let mut trial = Trial::default();
        for (source, destination) in
            Router::new(&self.settings.quotas, self.now.0).hops(&self.state, first, &envelope)?
        {
            let source = self.state.exchanges[&source].definition.name.clone();
            let destination_kind = destination.kind();
            if matches!(destination, Destination::Queue(id) if self.state.queues[&id].holds_delays()) {
                trial.delayed_in.insert(source);
            } else {
                let destination = self.state.name_of(destination).expect("routing finds only what exists");
                trial.hops.insert(Hop { source, destination, destination_kind });
            }
        }
        Ok(trial)
    }

    /// The exchange that the queue's dead letters go to, and the routing key that they are given.
    pub fn dead_letter_route(&self, id: QueueId) -> Option<(Name, Option<Name>)> {
        let target = self.state.queues.get(&id)?.rules.dead_letters.as_ref()?;
        Some((target.exchange.clone(), target.routing_key.clone()))
    }

    /// The queue's `.dead` queue, if that exists and may get its dead letters.
    pub fn existing_refuge(&self, id: QueueId) -> Option<Name> {
        let queue = self.state.queues.get(&id)?;
        let may_use =
            queue.rules.is_guarded() || queue.has_webhook() || queue.counts.guarantees.sent_to_refuge > 0;
        let name = may_use.then(|| self.refuge_name(queue.definition.vhost, &queue.definition.name))??;
        self.state.vhosts[&queue.definition.vhost].queues.contains_key(&name).then_some(name)
    }

    /// Where the queue's dead letters are likely to be. A letter that keeps its routing key is taken to
    /// have come by one of the queue's bindings.
    pub fn dead_letter_queues(&self, id: QueueId) -> BTreeSet<Name> {
        let mut found: BTreeSet<_> = self.existing_refuge(id).into_iter().collect();
        let Some((exchange, given_key)) = self.dead_letter_route(id) else { return found };
        let queue = &self.state.queues[&id];
        let Some(exchange) = self.find_exchange(queue.definition.vhost, &exchange) else { return found };
        let bound = queue.bound_by.iter().take(LIKELY_KEYS).map(|binding| binding.routing_key.clone());
        let keys =
            given_key.map_or_else(|| bound.chain([queue.definition.name.clone()]).collect(), |key| vec![key]);
        let (mut router, mut reached) = (Router::new(&self.settings.quotas, 0), Vec::new());
        for key in keys {
            let letter = Envelope {
                routing_key: &key,
                properties: &Properties::default().encode(),
                ..Envelope::default()
            };
            router.route(&self.state, &self.state.exchanges[&exchange], &letter, &mut reached);
            if router.check().is_err() {
                break;
            }
            found.extend(
                reached
                    .iter()
                    .filter(|&&it| it != id)
                    .map(|it| self.state.queues[it].definition.name.clone()),
            );
        }
        found
    }
}
