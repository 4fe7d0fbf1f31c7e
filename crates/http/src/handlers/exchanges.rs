//! Exchanges.

use leveret_engine::{Engine, ExchangeView};
use leveret_model::{Command, Conditions, ExchangeId, Put};

use crate::definitions::topology as defined;
use crate::query::Parameter;
use crate::reply::{Done, List, One};
use crate::request::Request;
use crate::views::topology::Exchange;
use crate::{Caller, Error};

pub(crate) const IF_UNUSED: Parameter = Parameter::flag("if-unused", "Only if nothing is bound to it.");

fn view_for(caller: &Caller, engine: &Engine, id: ExchangeId) -> Option<ExchangeView> {
    let mut view = engine.topology().exchange_view(id).filter(|it| caller.sees(engine, &it.vhost))?;
    if !caller.sees_routing_keys(engine, &view) {
        view.unroutable.latest.clear();
    }
    Some(view)
}

pub(crate) async fn list(request: Request) -> Result<List<Exchange>, Error> {
    let vhost = request.visible_vhost()?;
    let visible = |engine: &Engine, id| view_for(&request.caller, engine, id);
    let mut views = request.api.gather(|engine| engine.topology().exchange_ids(vhost), visible).await?;
    views.sort_by_cached_key(|view| (view.vhost.clone(), view.definition.name.clone()));
    let rates = request.rates(views.len())?;
    Ok(views.into_iter().map(|view| Exchange::new(view, &rates)).collect())
}

pub(crate) async fn show(request: Request) -> Result<One<Exchange>, Error> {
    request.visible_vhost()?;
    let view = request.find(|engine| {
        view_for(
            &request.caller,
            engine,
            engine.topology().exchange_id(request.vhost(), request.exchange("exchange"))?,
        )
    })?;
    Ok(One(Exchange::new(view, &request.rates(1)?)))
}

pub(crate) async fn declare(request: Request, mut exchange: defined::Exchange) -> Result<Put, Error> {
    (exchange.vhost, exchange.name) = (request.vhost().into(), request.exchange("exchange").into());
    request.act(Command::PutExchange(exchange.spec())).await
}

pub(crate) async fn delete(request: Request) -> Result<Done, Error> {
    let (vhost, name) = (request.vhost().into(), request.exchange("exchange").into());
    let conditions = Conditions { if_unused: request.query.flag(IF_UNUSED)?, if_empty: false };
    request.act(Command::DeleteExchange { vhost, name, conditions }).await.map(|()| Done)
}
