//! Channels and consumers.

use leveret_engine::{Broker, ChannelId, ConsumerId};

use super::connections;
use crate::reply::{List, One};
use crate::request::Request;
use crate::views::clients::{Channel, Consumer, split_channel_name};
use crate::{Error, Role};

pub(crate) async fn list(request: Request) -> Result<List<Channel>, Error> {
    let connections = connections::chosen(&request, Role::Monitoring).await?;
    let ids = request.api.gather(|_| connections, Broker::channel_ids).await?;
    let rates = request.rates(ids.len())?;
    let views = request.api.gather(|_| ids, Broker::channel_view).await?;
    Ok(views.into_iter().map(|view| Channel::new(view, request.node(), &rates)).collect())
}

pub(crate) async fn show(request: Request) -> Result<One<Channel>, Error> {
    let (connection, number) = split_channel_name(request.segment("channel")).ok_or_else(Error::not_found)?;
    let connection = connections::named(&request, connection, Role::Monitoring)?;
    let view = request.find(|broker| broker.channel_view(ChannelId { connection, number }))?;
    let consumers = consumers_among(&request, |_| view.consumers.clone()).await?;
    let mut channel = Channel::new(view, request.node(), &request.rates(1)?);
    channel.consumer_details = Some(consumers);
    Ok(One(channel))
}

pub(crate) async fn consumers(request: Request) -> Result<List<Consumer>, Error> {
    let vhost = request.visible_vhost()?;
    consumers_among(&request, |broker| broker.consumer_ids(vhost)).await.map(List)
}

pub(super) async fn consumers_among(
    request: &Request,
    ids: impl FnOnce(&Broker) -> Vec<ConsumerId>,
) -> Result<Vec<Consumer>, Error> {
    let visible = |broker: &Broker, id| {
        broker.consumer_view(id).filter(|it| request.caller.sees(broker, &it.connection.vhost))
    };
    let views = request.api.gather(ids, visible).await?;
    Ok(views.into_iter().map(|view| Consumer::new(view, request.node(), &request.caller)).collect())
}
