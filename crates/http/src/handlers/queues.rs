//! Queues.

use leveret_engine::{Actor, Broker, Conditions, Put, UNDELIVERED};
use schemars::JsonSchema;
use serde::Serialize;

use super::channels::consumers_among;
use crate::Error;
use crate::definitions::topology as defined;
use crate::query::Parameter;
use crate::reply::{Done, List, One, Whole};
use crate::request::Request;
use crate::views::topology::{Particulars, Queue};

pub(crate) const IF_UNUSED: Parameter = Parameter::flag("if-unused", "Only if it has no consumer.");
pub(crate) const IF_EMPTY: Parameter = Parameter::flag("if-empty", "Only if it has no message.");

pub(crate) async fn list(request: Request) -> Result<List<Queue>, Error> {
    let vhost = request.visible_vhost()?;
    let visible =
        |broker: &Broker, id| broker.queue_view(id).filter(|it| request.caller.sees(broker, &it.vhost));
    let mut views = request.api.gather(|broker| broker.queue_ids(vhost), visible).await?;
    views.sort_by_cached_key(|view| (view.vhost.clone(), view.definition.name.clone()));
    let rates = request.rates(views.len())?;
    Ok(views.into_iter().map(|view| Queue::new(view, request.node(), &rates)).collect())
}

pub(crate) async fn show(request: Request) -> Result<One<Queue>, Error> {
    request.visible_vhost()?;
    let (vhost, name) = (request.vhost(), request.segment("queue"));
    let view = request.find(|broker| {
        let is_undelivered = name == UNDELIVERED && broker.may_read(request.caller.actor(), vhost, name);
        broker.queue_view(if is_undelivered {
            broker.undelivered_ids(Some(vhost)).pop()
        } else {
            broker.queue_id(vhost, name)
        }?)
    })?;
    let consumers =
        consumers_among(&request, |broker| broker.consumers_of(view.definition.id).collect()).await?;
    let id = view.definition.id;
    let mut queue = Queue::new(view, request.node(), &request.rates(1)?);
    queue.particulars = Some(request.read(|broker| Particulars::new(broker, id))?);
    queue.consumer_details = Some(consumers);
    Ok(One(queue))
}

pub(crate) async fn declare(request: Request, mut queue: defined::Queue) -> Result<Put, Error> {
    (queue.vhost, queue.name) = (request.vhost().into(), request.segment("queue").into());
    request.act(|broker, actor| broker.put_queue(actor, &queue.spec())).await
}

fn conditions(Request { query, .. }: &Request) -> Result<Conditions, Error> {
    Ok(Conditions { if_unused: query.flag(IF_UNUSED)?, if_empty: query.flag(IF_EMPTY)? })
}

pub(crate) async fn delete(request: Request) -> Result<Done, Error> {
    let (vhost, name, conditions) = (request.vhost(), request.segment("queue"), conditions(&request)?);
    request.act(|broker, actor| broker.remove_queue(actor, vhost, name, conditions)).await.map(|_| Done)
}

pub(crate) async fn purge(request: Request) -> Result<Done, Error> {
    request
        .act(|broker, actor| broker.purge(actor, request.vhost(), request.segment("queue")))
        .await
        .map(|_| Done)
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Removed {
    /// How many were ready.
    messages: u64,
}

pub(crate) async fn delete_as_operator(request: Request) -> Result<Whole<Removed>, Error> {
    let (vhost, name, conditions) = (request.vhost(), request.segment("queue"), conditions(&request)?);
    let messages =
        request.change(|broker| broker.remove_queue(Actor::Operator, vhost, name, conditions)).await?;
    Ok(Whole(Removed { messages }))
}

pub(crate) async fn purge_as_operator(request: Request) -> Result<Whole<Removed>, Error> {
    let (vhost, name) = (request.vhost(), request.segment("queue"));
    let messages = request.change(|broker| broker.purge(Actor::Operator, vhost, name)).await?;
    Ok(Whole(Removed { messages }))
}
