//! The queues and exchanges that count on a queue or an exchange for the messages that they cannot keep or route.

use std::collections::BTreeSet;

use leveret_engine::Engine;
use leveret_model::{DestinationKind, Name, QueueId};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Error;
use crate::listing::listed_by;
use crate::reply::List;
use crate::request::Request;

listed_by!(name: Dependent);

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
pub(crate) struct Dependent {
    /// A `queue` sends its dead letters there, and an `exchange` what no binding of its own matches.
    kind: &'static str,
    name: String,
}

/// The queues for which `sends_there` holds, and the exchanges whose alternate is among `alternates`.
async fn find(
    request: &Request,
    sends_there: impl Fn(&Engine, QueueId) -> bool,
    alternates: BTreeSet<Name>,
) -> Result<List<Dependent>, Error> {
    let (api, vhost) = (&request.api, Some(request.vhost()));
    let dependent =
        |kind: DestinationKind, name: &Name| Dependent { kind: kind.name(), name: name.to_string() };
    let queue = |engine: &Engine, id| {
        let view = sends_there(engine, id).then(|| engine.topology().queue_view(id))??;
        Some(dependent(DestinationKind::Queue, &view.definition.name))
    };
    let exchange = |engine: &Engine, id| {
        let view = engine.topology().exchange_view(id)?;
        (alternates.contains(view.alternate.as_ref()?))
            .then(|| dependent(DestinationKind::Exchange, &view.definition.name))
    };
    let mut found = api.gather(|engine| engine.topology().queue_ids(vhost), queue).await?;
    found.extend(api.gather(|engine| engine.topology().exchange_ids(vhost), exchange).await?);
    found.sort_unstable();
    Ok(List(found))
}

pub(crate) async fn of_queue(request: Request) -> Result<List<Dependent>, Error> {
    request.visible_vhost()?;
    let name = request.segment("queue");
    let bindings = request.find(|engine| {
        Some(engine.topology().bindings_to_queue(engine.topology().queue_id(request.vhost(), name)?))
    })?;
    let sources = bindings.into_iter().map(|it| it.source).filter(|source| !source.is_empty()).collect();
    let name = Name::from(name);
    find(&request, |engine, id| engine.previews().dead_letter_queues(id).contains(&name), sources).await
}

pub(crate) async fn of_exchange(request: Request) -> Result<List<Dependent>, Error> {
    request.visible_vhost()?;
    let name = request.exchange("exchange");
    request.find(|engine| engine.topology().exchange_id(request.vhost(), name))?;
    let name = Name::from(name);
    let sends_there =
        |engine: &Engine, id| engine.previews().dead_letter_route(id).is_some_and(|route| route.0 == name);
    find(&request, sends_there, [name.clone()].into()).await
}
