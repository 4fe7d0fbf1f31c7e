//! Exchanges.

use leveret_engine::{Broker, Conditions, ExchangeId, ExchangeView, Put};

use crate::definitions::topology as defined;
use crate::query::Parameter;
use crate::reply::{Done, List, One};
use crate::request::Request;
use crate::views::topology::Exchange;
use crate::{Caller, Error};

pub(crate) const IF_UNUSED: Parameter = Parameter::flag("if-unused", "Only if nothing is bound to it.");

fn view_for(caller: &Caller, broker: &Broker, id: ExchangeId) -> Option<ExchangeView> {
    let mut view = broker.exchange_view(id).filter(|it| caller.sees(broker, &it.vhost))?;
    if !caller.sees_routing_keys(broker, &view) {
        view.unroutable.latest.clear();
    }
    Some(view)
}

pub(crate) async fn list(request: Request) -> Result<List<Exchange>, Error> {
    let vhost = request.visible_vhost()?;
    let visible = |broker: &Broker, id| view_for(&request.caller, broker, id);
    let mut views = request.api.gather(|broker| broker.exchange_ids(vhost), visible).await?;
    views.sort_by_cached_key(|view| (view.vhost.clone(), view.definition.name.clone()));
    let rates = request.rates(views.len())?;
    Ok(views.into_iter().map(|view| Exchange::new(view, &rates)).collect())
}

pub(crate) async fn show(request: Request) -> Result<One<Exchange>, Error> {
    request.visible_vhost()?;
    let view = request.find(|broker| {
        view_for(&request.caller, broker, broker.exchange_id(request.vhost(), request.exchange("exchange"))?)
    })?;
    Ok(One(Exchange::new(view, &request.rates(1)?)))
}

pub(crate) async fn declare(request: Request, mut exchange: defined::Exchange) -> Result<Put, Error> {
    (exchange.vhost, exchange.name) = (request.vhost().into(), request.exchange("exchange").into());
    request.act(|broker, actor| broker.put_exchange(actor, &exchange.spec())).await
}

pub(crate) async fn delete(request: Request) -> Result<Done, Error> {
    let (vhost, name) = (request.vhost(), request.exchange("exchange"));
    let conditions = Conditions { if_unused: request.query.flag(IF_UNUSED)?, if_empty: false };
    request.act(|broker, actor| broker.remove_exchange(actor, vhost, name, conditions)).await.map(|()| Done)
}
