//! Bindings. One has no name: its two ends and its `properties_key` stand in for one.

use leveret_engine::{BindingCursor, BindingView, Engine};
use leveret_model::Command;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Error;
use crate::api::SLICE;
use crate::definitions::topology::{self as defined, DestinationType};
use crate::reply::{Created, Done, List, One};
use crate::request::Request;
use crate::table::Fields;
use crate::views::topology::{Binding, escape, properties_key};

fn sorted(views: impl IntoIterator<Item = BindingView>) -> List<Binding> {
    let mut bindings: List<_> = views.into_iter().map(Binding::from).collect();
    bindings.0.sort_by(|a, b| a.definition.order(&b.definition));
    bindings
}

pub(crate) async fn list(request: Request) -> Result<List<Binding>, Error> {
    let (api, vhost) = (&request.api, request.visible_vhost()?);
    let visible = |engine: &Engine, views: Vec<BindingView>| {
        let is_visible = views.first().is_some_and(|view| request.caller.sees(engine, &view.vhost));
        if is_visible { views } else { Vec::new() }
    };
    let to_queues = api
        .gather(
            |engine| engine.topology().queue_ids(vhost),
            |engine, id| visible(engine, engine.topology().bindings_to_queue(id)),
        )
        .await?;
    let to_exchanges = api
        .gather(
            |engine| engine.topology().exchange_ids(vhost),
            |engine, id| visible(engine, engine.topology().bindings_to_exchange(id)),
        )
        .await?;
    Ok(sorted(to_queues.into_iter().chain(to_exchanges)))
}

pub(crate) async fn from_exchange(request: Request) -> Result<List<Binding>, Error> {
    request.visible_vhost()?;
    let (vhost, name) = (request.vhost(), request.exchange("exchange"));
    let Some(id) = request.read(|engine| engine.topology().exchange_id(vhost, name))? else {
        return Ok(sorted([]));
    };
    if name.is_empty() {
        let default_binding = |engine: &Engine, queue| engine.topology().default_binding(queue);
        return Ok(sorted(
            request.api.gather(|engine| engine.topology().queue_ids(Some(vhost)), default_binding).await?,
        ));
    }
    let (mut views, mut cursor) = (Vec::new(), BindingCursor::default());
    loop {
        let page = request.read(|engine| engine.topology().bindings_from_exchange(id, &mut cursor, SLICE))?;
        if page.is_empty() {
            return Ok(sorted(views));
        }
        views.extend(page);
        tokio::task::yield_now().await;
    }
}

/// The path has either a queue or an exchange.
fn destination(request: &Request) -> (&str, DestinationType) {
    match request.optional("queue") {
        Some(queue) => (queue, DestinationType::Queue),
        None => (request.exchange("exchange"), DestinationType::Exchange),
    }
}

/// Only those from the path's source, if it has one.
pub(crate) async fn to_destination(request: Request) -> Result<List<Binding>, Error> {
    leading_to(&request).map(sorted)
}

fn leading_to(request: &Request) -> Result<Vec<BindingView>, Error> {
    request.visible_vhost()?;
    let vhost = request.vhost();
    let views = request.read(|engine| match destination(request) {
        (name, DestinationType::Queue) => {
            Some(engine.topology().bindings_to_queue(engine.topology().queue_id(vhost, name)?))
        }
        (name, DestinationType::Exchange) => {
            Some(engine.topology().bindings_to_exchange(engine.topology().exchange_id(vhost, name)?))
        }
    })?;
    // As in RabbitMQ, what does not exist has no bindings, and that is no error.
    let mut views = views.unwrap_or_default();
    if request.optional("source").is_some() {
        views.retain(|view| *view.source == *request.exchange("source").as_bytes());
    }
    Ok(views)
}

fn addressed(request: &Request) -> Result<Binding, Error> {
    let mut bindings = leading_to(request)?.into_iter().map(Binding::from);
    bindings
        .find(|binding| binding.properties_key == request.segment("properties_key"))
        .ok_or_else(Error::not_found)
}

pub(crate) async fn show(request: Request) -> Result<One<Binding>, Error> {
    addressed(&request).map(One)
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Link {
    routing_key: String,
    arguments: Fields,
}

pub(crate) async fn bind(request: Request, Link { routing_key, arguments }: Link) -> Result<Created, Error> {
    let (destination, destination_type) = destination(&request);
    let address = format!("{}/{}", escape(destination), escape(&properties_key(&routing_key, &arguments)));
    let (vhost, source) = (request.vhost().into(), request.exchange("source").into());
    let destination = destination.into();
    let spec =
        defined::Binding { source, vhost, destination, destination_type, routing_key, arguments }.spec();
    request.act::<()>(Command::PutBinding(spec)).await?;
    Ok(Created(address))
}

pub(crate) async fn unbind(request: Request) -> Result<Done, Error> {
    let spec = addressed(&request)?.definition.spec();
    request.act(Command::DeleteBinding(spec)).await.map(|()| Done)
}
