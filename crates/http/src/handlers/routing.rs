//! The routing of a virtual host, and trying a message on it.

use std::collections::BTreeSet;

use leveret_engine::{BindingView, Engine, Hop, QueueView};
use leveret_model::{DestinationKind, Name, QueueId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::query::Parameter;
use crate::rates::{DeadLetters, Delivered, Enqueued, Routed, Subject};
use crate::reply::Whole;
use crate::request::{Request, exchange_name};
use crate::route::run_blocking;
use crate::views::message::Properties;
use crate::views::routing::{Figures, Graph, Path, Place, RoutingMap, Step};
use crate::{Api, Error, lenient};

pub(crate) const EXCHANGE: Parameter = Parameter::text("exchange", "Only the paths through this exchange.");
pub(crate) const QUEUE: Parameter = Parameter::text("queue", "Only the paths through this queue.");

pub(crate) async fn map(request: Request) -> Result<Whole<RoutingMap>, Error> {
    let (api, vhost, mut graph) = (&request.api, request.visible_vhost()?, Graph::default());
    let exchanges = api.gather(
        |engine| engine.topology().exchange_ids(vhost),
        |engine, id| Some((engine.topology().exchange_view(id)?, engine.topology().bindings_to_exchange(id))),
    );
    for (view, bindings) in exchanges.await? {
        let (place, subject) =
            (Place::exchange(&view.definition.name), Subject::Exchange(view.definition.id));
        let history = api.history();
        let figures = Figures {
            r#type: Some(view.definition.kind.name()),
            rate_in: history.rate(subject, |it: Routed| it.publish_in),
            rate_out: history.rate(subject, |it: Routed| it.publish_out),
            ..Figures::default()
        };
        add_bindings(&mut graph, bindings);
        if let Some(alternate) = view.alternate {
            graph.link(place.clone(), Place::exchange(&alternate), Path::Alternate, None);
        }
        graph.nodes.insert(place, figures);
    }
    let queues = api.gather(
        |engine| engine.topology().queue_ids(vhost),
        |engine, id| {
            Some((
                engine.topology().queue_view(id)?,
                engine.topology().bindings_to_queue(id),
                dead_letter_paths(engine, id),
            ))
        },
    );
    for (view, bindings, dead_letter_paths) in queues.await? {
        let place = Place::queue(&view.definition.name);
        add_bindings(&mut graph, bindings);
        dead_letter_paths
            .into_iter()
            .for_each(|(to, key)| graph.link(place.clone(), to, Path::DeadLetter, key));
        graph.nodes.insert(place, queue_figures(api, &view));
    }

    let exchange = request.query.text(EXCHANGE).map(|name| Place::exchange(exchange_name(name).as_bytes()));
    let focus = exchange.or(request.query.text(QUEUE).map(|name| Place::queue(name.as_bytes())));
    if focus.as_ref().is_some_and(|focus| !graph.nodes.contains_key(focus)) {
        return Err(Error::not_found());
    }
    run_blocking(move || Ok(Whole(graph.into_map(focus.as_ref())))).await
}

fn add_bindings(graph: &mut Graph, bindings: Vec<BindingView>) {
    for binding in bindings.into_iter().filter(|binding| !binding.source.is_empty()) {
        let to = Place::new(binding.destination_kind, &binding.destination);
        graph.link(Place::exchange(&binding.source), to, Path::Binding, Some(binding.routing_key));
    }
}

/// Through the default exchange, a routing key leads straight to its queue.
fn dead_letter_paths(engine: &Engine, id: QueueId) -> Vec<(Place, Option<Name>)> {
    let declared = engine.previews().dead_letter_route(id).map(|route| match route {
        (exchange, Some(key)) if exchange.is_empty() => (Place::queue(&key), None),
        (exchange, key) => (Place::exchange(&exchange), key),
    });
    declared
        .into_iter()
        .chain(engine.previews().existing_fallback(id).map(|name| (Place::queue(&name), None)))
        .collect()
}

fn queue_figures(api: &Api, view: &QueueView) -> Figures {
    let (history, subject) = (api.history(), Subject::Queue(view.definition.id));
    Figures {
        r#type: view.stream.is_some().then_some(view.definition.kind.name()),
        messages: Some(view.ready.count + view.unacked.count + view.waiting.count),
        consumers: Some(view.consumers),
        rate_in: history.rate(subject, |it: Enqueued| it.publish),
        rate_out: history.rate(subject, |it: Delivered| it.deliver_get),
        rate_dead: history.rate(subject, |it: DeadLetters| it.made),
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Candidate {
    #[serde(default)]
    routing_key: String,
    #[serde(default, deserialize_with = "lenient::object")]
    properties: Properties,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Route {
    queues: BTreeSet<String>,
    steps: Vec<Step>,
    /// The exchanges in which it would wait for its `x-delay`, and from which it would go on later.
    delayed_in: Vec<String>,
    /// Where it would go on to from those, if the bindings stay as they are.
    queues_after_delay: BTreeSet<String>,
    steps_after_delay: Vec<Step>,
    /// The exchange refuses publishers. Only another exchange could send a message this way.
    internal: bool,
    /// An exchange on the way chooses at random, so a real message may go elsewhere.
    random: bool,
}

pub(crate) async fn preview(request: Request, message: Candidate) -> Result<Whole<Route>, Error> {
    request.visible_vhost()?;
    let (exchange, properties) = (request.exchange("exchange"), message.properties.wire()?);
    let preview = request.read(|engine| {
        engine.previews().route(request.vhost(), exchange, &message.routing_key, properties)
    })??;
    let queues = |hops: &BTreeSet<Hop>| {
        let to_queues = hops.iter().filter(|hop| hop.destination_kind == DestinationKind::Queue);
        to_queues.map(|hop| hop.destination.to_string()).collect()
    };
    Ok(Whole(Route {
        queues: queues(&preview.hops),
        steps: preview.hops.iter().map(Step::from).collect(),
        delayed_in: preview.delayed_in.iter().map(Name::to_string).collect(),
        queues_after_delay: queues(&preview.hops_after_delay),
        steps_after_delay: preview.hops_after_delay.iter().map(Step::from).collect(),
        internal: preview.is_internal,
        random: preview.is_random,
    }))
}
