//! Queues.

use leveret_engine::Engine;
use leveret_model::{Command, Conditions, Put, UNDELIVERED};
use schemars::JsonSchema;
use serde::Serialize;

use super::channels::consumers_among;
use crate::Error;
use crate::definitions::topology as defined;
use crate::query::Parameter;
use crate::reply::{Done, List, One, Whole};
use crate::request::Request;
use crate::views::streams::Replicas;
use crate::views::topology::{Particulars, Queue};

pub(crate) const IF_UNUSED: Parameter = Parameter::flag("if-unused", "Only if it has no consumer.");
pub(crate) const IF_EMPTY: Parameter = Parameter::flag("if-empty", "Only if it has no message.");

pub(crate) async fn list(request: Request) -> Result<List<Queue>, Error> {
    let vhost = request.visible_vhost()?;
    let visible = |engine: &Engine, id| {
        engine.topology().queue_view(id).filter(|it| request.caller.sees(engine, &it.vhost))
    };
    let mut views = request.api.gather(|engine| engine.topology().queue_ids(vhost), visible).await?;
    views.sort_by_cached_key(|view| (view.vhost.clone(), view.definition.name.clone()));
    let (rates, replicas) = (request.rates(views.len())?, Replicas::new(request.api.handle()));
    Ok(views.into_iter().map(|view| Queue::new(view, &replicas, &rates)).collect())
}

pub(crate) async fn show(request: Request) -> Result<One<Queue>, Error> {
    request.visible_vhost()?;
    let (vhost, name) = (request.vhost(), request.segment("queue"));
    let view = request.find(|engine| {
        let is_undelivered =
            name == UNDELIVERED && engine.catalog().may_read(&request.caller.actor(), vhost, name);
        engine.topology().queue_view(if is_undelivered {
            engine.topology().undelivered_ids(Some(vhost)).pop()
        } else {
            engine.topology().queue_id(vhost, name)
        }?)
    })?;
    let consumers =
        consumers_among(&request, |engine| engine.clients().consumers_of(view.definition.id).collect())
            .await?;
    let id = view.definition.id;
    let mut queue = Queue::new(view, &Replicas::new(request.api.handle()), &request.rates(1)?);
    queue.particulars = Some(request.read(|engine| Particulars::new(engine, id))?);
    queue.consumer_details = Some(consumers);
    Ok(One(queue))
}

pub(crate) async fn declare(request: Request, mut queue: defined::Queue) -> Result<Put, Error> {
    (queue.vhost, queue.name) = (request.vhost().into(), request.segment("queue").into());
    request.act(Command::PutQueue(queue.spec())).await
}

fn delete_command(request: &Request) -> Result<Command, Error> {
    let conditions =
        Conditions { if_unused: request.query.flag(IF_UNUSED)?, if_empty: request.query.flag(IF_EMPTY)? };
    Ok(Command::DeleteQueue {
        vhost: request.vhost().into(),
        name: request.segment("queue").into(),
        conditions,
    })
}

fn purge_command(request: &Request) -> Command {
    Command::PurgeQueue { vhost: request.vhost().into(), name: request.segment("queue").into() }
}

pub(crate) async fn delete(request: Request) -> Result<Done, Error> {
    request.act(delete_command(&request)?).await.map(|()| Done)
}

pub(crate) async fn purge(request: Request) -> Result<Done, Error> {
    request.act(purge_command(&request)).await.map(|()| Done)
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Removed {
    /// How many were ready.
    messages: u64,
}

pub(crate) async fn delete_as_operator(request: Request) -> Result<Whole<Removed>, Error> {
    let messages = request.change(delete_command(&request)?).await?;
    Ok(Whole(Removed { messages }))
}

pub(crate) async fn purge_as_operator(request: Request) -> Result<Whole<Removed>, Error> {
    let messages = request.change(purge_command(&request)).await?;
    Ok(Whole(Removed { messages }))
}
