//! The connections, subscriptions and publishers of the stream protocol. As in RabbitMQ, seeing another user's takes
//! `monitoring`.

use leveret_engine::Engine;
use leveret_model::{Command, ConnectionId, Protocol};

use super::connections::{self, close_all, described};
use super::stream_messages::existing_stream;
use crate::reply::{Done, List, One};
use crate::request::Request;
use crate::views::clients::{Connection, NodeNames};
use crate::views::streams::{Publisher, Subscription};
use crate::{Error, Role};

async fn chosen(request: &Request, role: Role) -> Result<Vec<ConnectionId>, Error> {
    let (vhost, ids) = (request.visible_vhost()?, connections::chosen(request, role).await?);
    let keep = |engine: &Engine, id| {
        let identity = engine.clients().connection_identity(id)?;
        let is_within = vhost.is_none_or(|vhost| *identity.vhost == *vhost.as_bytes());
        (identity.protocol == Protocol::Stream && is_within).then_some(id)
    };
    let ids = request.api.gather(|_| ids, keep).await?;
    if ids.is_empty() && request.optional("connection").is_some() { Err(Error::not_found()) } else { Ok(ids) }
}

pub(crate) async fn connections(request: Request) -> Result<List<Connection>, Error> {
    described(&request, chosen(&request, Role::Monitoring).await?).await
}

pub(crate) async fn connection(request: Request) -> Result<One<Connection>, Error> {
    connections(request).await?.into_one()
}

pub(crate) async fn close(request: Request) -> Result<Done, Error> {
    close_all(&request, chosen(&request, Role::Administrator).await?).await
}

pub(crate) async fn consumers(request: Request) -> Result<List<Subscription>, Error> {
    let (api, connections) = (&request.api, chosen(&request, Role::Monitoring).await?);
    let ids = api.gather(|_| connections, |engine, id| engine.clients().subscription_ids(id)).await?;
    let views = api.gather(|_| ids, |engine, id| engine.clients().consumer_view(id)).await?;
    let nodes = NodeNames::new(api.handle());
    Ok(views.into_iter().filter_map(|view| Subscription::new(view, &nodes)).collect())
}

pub(crate) async fn publishers(request: Request) -> Result<List<Publisher>, Error> {
    let (connections, stream) = (chosen(&request, Role::Monitoring).await?, request.optional("queue"));
    if stream.is_some() {
        existing_stream(&request)?;
    }
    let look_up = |engine: &Engine, id| {
        Some((engine.clients().connection_identity(id)?, engine.clients().publisher_views(id)))
    };
    let (nodes, mut publishers) = (NodeNames::new(request.api.handle()), Vec::new());
    for (connection, views) in request.api.gather(|_| connections, look_up).await? {
        let wanted =
            views.into_iter().filter(|view| stream.is_none_or(|name| *view.stream == *name.as_bytes()));
        publishers.extend(wanted.map(|view| Publisher::new(view, &connection, &nodes)));
    }
    // All that they have published is shown as confirmed, which holds only after the sync.
    request.change(Command::AwaitDurable).await.map(|()| List(publishers))
}
