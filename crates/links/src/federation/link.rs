//! One link of federation, from its start until it is no longer defined as it was.

use std::collections::BTreeMap;
use std::sync::Arc;

use leveret_client::Uri;
use leveret_engine::{FederatedDefinition, FederatedView};
use leveret_model::{Destination, Name};
use serde_json::Value;
use tokio::sync::{Semaphore, watch};
use tracing::warn;

use super::bindings::Bindings;
use super::exchange::ExchangeRoute;
use super::queue::QueueRoute;
use super::retirement;
use super::upstream::{CleanupMode, Upstream};
use crate::link::Link;
use crate::peer::shares_uri;
use crate::registry::{Registration, Signal};
use crate::route::{End, LinkSettings, OnUnroutable};
use crate::{LinkKind, LinkName, State};

/// When one of these changes, the link starts again.
#[derive(Clone, PartialEq)]
pub(super) struct Definition {
    pub id: Destination,
    /// The upstream's parameter, with what a set overrides.
    pub upstream: Arc<Value>,
    pub cluster_name: String,
}

pub(super) type Defined = BTreeMap<LinkName, Definition>;

/// What a link gets from its supervisor.
pub(super) struct Inputs {
    pub view: FederatedView,
    /// For a queue, whether it wants messages. For an exchange, it is marked when the bindings change.
    pub changes: watch::Receiver<bool>,
    /// It closes when the engine stops.
    pub defined: watch::Receiver<Defined>,
    pub cluster_id: String,
    /// One for each link that may connect.
    pub places: Arc<Semaphore>,
}

/// What the parts of one link share.
pub(super) struct Federation {
    pub name: LinkName,
    pub vhost: Name,
    pub upstream: Upstream,
    /// The exchange or the queue on the upstream.
    pub source: Name,
    pub consumer_tag: Name,
    pub cluster_name: String,
    pub cluster_id: String,
}

impl Federation {
    fn new(name: &LinkName, definition: &Definition, inputs: &Inputs) -> Result<Self, String> {
        let vhost = inputs.view.vhost.clone();
        let upstream =
            Upstream::parse(&definition.upstream, &vhost).map_err(|invalid| invalid.to_string())?;
        let (given, own) = match &inputs.view.definition {
            FederatedDefinition::Exchange(exchange) => (&upstream.keys.exchange, &exchange.name),
            FederatedDefinition::Queue(queue) => (&upstream.keys.queue, &queue.name),
        };
        let usual_tag =
            format!("federation-link-{}", &name.upstream[..name.upstream.floor_char_boundary(200)]);
        Ok(Self {
            name: name.clone(),
            source: given.as_ref().map_or_else(|| own.clone(), |given| given.0.as_str().into()),
            consumer_tag: upstream
                .keys
                .consumer_tag
                .as_ref()
                .map_or(&usual_tag, |tag| &tag.0)
                .as_str()
                .into(),
            cluster_name: definition.cluster_name.clone(),
            cluster_id: inputs.cluster_id.clone(),
            vhost,
            upstream,
        })
    }

    pub fn connection_name(&self) -> String {
        format!("Federation link (upstream: {})", self.name.upstream)
    }

    pub fn link_settings(&self) -> LinkSettings {
        let is_queue = self.name.kind == LinkKind::FederatedQueue;
        LinkSettings {
            source_uris: self.upstream.uris.clone(),
            destination_uris: vec![
                Uri::parse("amqp://", &self.vhost).expect("a virtual host's name is short"),
            ],
            connection_name: self.connection_name(),
            source_name: self.name.source.clone(),
            prefetch: self.upstream.prefetch,
            reconnect_delay: Some(self.upstream.reconnect_delay),
            on_unroutable: if is_queue { OnUnroutable::Reconnect } else { OnUnroutable::Accept },
            end: End::Never,
        }
    }

    /// Whether a link with that definition may take its messages from another queue than this one.
    fn is_left_behind_by(&self, successor: &Definition) -> bool {
        successor.cluster_name != self.cluster_name
            || Upstream::parse(&successor.upstream, &self.vhost)
                .is_ok_and(|it| !shares_uri(&it.uris, &self.upstream.uris))
    }

    /// Whether a link that is defined, under whichever upstream's name, has this one's queue.
    pub fn has_successor_in(&self, defined: &Defined) -> bool {
        defined
            .iter()
            .any(|(name, it)| *name == self.name || (self.is_sibling(name) && !self.is_left_behind_by(it)))
    }

    /// Whether that links the same two exchanges.
    pub fn is_sibling(&self, other: &LinkName) -> bool {
        LinkName { upstream: self.name.upstream.clone(), ..other.clone() } == self.name
    }
}

async fn await_stop(registration: &Registration) {
    while registration.signal().await != Signal::Stop {}
}

pub(super) async fn run(registration: Registration, definition: Definition, inputs: Inputs) {
    let federation = &match Federation::new(&registration.name, &definition, &inputs) {
        Ok(federation) => federation,
        Err(reason) => {
            registration.set_state(State::Terminated, Some(&reason));
            return await_stop(&registration).await;
        }
    };
    let Inputs { view, changes, defined, places, cluster_id } = inputs;
    registration.update(|status| status.consumer_tag = federation.consumer_tag.to_string());
    if places.available_permits() == 0 {
        registration
            .set_state(State::Terminated, Some("there are too many links for the limit on file descriptors"));
    }
    let _place = tokio::select! {
        place = places.acquire() => place,
        () = await_stop(&registration) => return,
    };
    let (links, settings, cluster_id) =
        (registration.links.clone(), &federation.link_settings(), &cluster_id);
    let exchange = match &view.definition {
        FederatedDefinition::Exchange(exchange) => exchange,
        FederatedDefinition::Queue(queue) => {
            let (route, has_demand) = (&QueueRoute { federation, queue }, Some(changes));
            Link { registration: &registration, settings, route, cluster_id, has_demand }.run().await;
            return;
        }
    };
    {
        let bindings = Bindings::new(&links, federation, (exchange.id, &exchange.name));
        let route = &ExchangeRoute { federation, exchange, bindings: Some(&bindings) };
        let link = Link { registration: &registration, settings, route, cluster_id, has_demand: None };
        tokio::select! {
            _ = link.run() => {}
            never = bindings.follow(changes) => match never {},
        }
    }
    drop(registration);
    let successor = defined.borrow().get(&federation.name).cloned();
    match successor {
        // The two may be the same broker, whose queue must then stay bound.
        Some(successor) if federation.is_left_behind_by(&successor) => warn!(
            link = federation.name.to_string(),
            "link has a new address or cluster name; if that leaves its old queue on an upstream, empty and delete it"
        ),
        None if federation.upstream.keys.resource_cleanup_mode == CleanupMode::Default => {
            retirement::run(&links, &ExchangeRoute { federation, exchange, bindings: None }, defined).await;
        }
        _ => {}
    }
}
