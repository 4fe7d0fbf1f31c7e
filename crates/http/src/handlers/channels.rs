//! Channels, the sessions of AMQP 1.0, and consumers.

use leveret_engine::Engine;
use leveret_model::{ConsumerId, Protocol, SessionId};

use super::connections;
use crate::reply::{List, One};
use crate::request::Request;
use crate::views::amqp10::Amqp10Session;
use crate::views::clients::{Channel, Consumer, NodeNames, split_channel_name};
use crate::{Error, Role};

pub(crate) async fn list(request: Request) -> Result<List<Channel>, Error> {
    let connections = connections::chosen(&request, Role::Monitoring).await?;
    let channels = |engine: &Engine, id| {
        let identity = engine.clients().connection_identity(id).filter(|it| it.protocol.has_channels());
        identity.map(|it| engine.clients().session_ids(it.id)).unwrap_or_default()
    };
    let ids = request.api.gather(|_| connections, channels).await?;
    let (rates, nodes) = (request.rates(ids.len())?, NodeNames::new(request.api.handle()));
    let views = request.api.gather(|_| ids, |engine, id| engine.clients().session_view(id)).await?;
    Ok(views.into_iter().map(|view| Channel::new(view, &nodes, &rates)).collect())
}

pub(crate) async fn show(request: Request) -> Result<One<Channel>, Error> {
    let (connection, number) = split_channel_name(request.segment("channel")).ok_or_else(Error::not_found)?;
    let connection = connections::named(&request, connection, Role::Monitoring)?;
    let view = request.find(|engine| {
        engine
            .clients()
            .session_view(SessionId { connection, number })
            .filter(|it| it.connection.protocol.has_channels())
    })?;
    let consumers = consumers_among(&request, |_| view.consumers.clone()).await?;
    let mut channel = Channel::new(view, &NodeNames::new(request.api.handle()), &request.rates(1)?);
    channel.consumer_details = Some(consumers);
    Ok(One(channel))
}

pub(crate) async fn sessions(request: Request) -> Result<List<Amqp10Session>, Error> {
    let (api, id) =
        (&request.api, connections::named(&request, request.segment("connection"), Role::Monitoring)?);
    if request.find(|engine| engine.clients().connection_identity(id))?.protocol != Protocol::Amqp10 {
        return Err(Error::bad_request("connection does not use AMQP 1.0"));
    }
    let views = api
        .gather(|engine| engine.clients().session_ids(id), |engine, id| engine.clients().session_view(id))
        .await?;
    let (rates, mut sessions) = (request.rates(views.len())?, Vec::new());
    for view in views {
        let consumers =
            api.gather(|_| view.consumers.clone(), |engine, id| engine.clients().consumer_view(id)).await?;
        sessions.push(Amqp10Session::new(view, consumers, &rates));
    }
    Ok(List(sessions))
}

pub(crate) async fn consumers(request: Request) -> Result<List<Consumer>, Error> {
    let vhost = request.visible_vhost()?;
    consumers_among(&request, |engine| engine.clients().consumer_ids(vhost)).await.map(List)
}

pub(super) async fn consumers_among(
    request: &Request,
    ids: impl FnOnce(&Engine) -> Vec<ConsumerId>,
) -> Result<Vec<Consumer>, Error> {
    let visible = |engine: &Engine, id| {
        engine.clients().consumer_view(id).filter(|it| request.caller.sees(engine, &it.connection.vhost))
    };
    let (views, nodes) = (request.api.gather(ids, visible).await?, NodeNames::new(request.api.handle()));
    Ok(views.into_iter().map(|view| Consumer::new(view, &nodes, &request.caller)).collect())
}
