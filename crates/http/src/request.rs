//! A request that has passed the login, as a handler sees it.

use std::time::Instant;

use axum::extract::RawPathParams;
use axum::http::HeaderMap;
use leveret_engine::Engine;
use leveret_model::{
    Actor, AuditEvent, Command, FromAnswer, LocalClient, LocalKind, MessageHolder, Origin, Page, Peek,
    Preconditions, Requester,
};
use leveret_node::{DISK_TIMEOUT, LocalConnection, SessionError};
use tokio::time::timeout;

use crate::leader::Proxied;
use crate::origin::origin;
use crate::query::Query;
use crate::rates::Rates;
use crate::{Api, Caller, Error, Peer, Role};

pub(crate) struct Request {
    pub api: Api,
    pub caller: Caller,
    pub peer: Option<Peer>,
    /// Whether another node has proxied it.
    pub is_proxied: bool,
    pub query: Query,
    pub headers: HeaderMap,
    pub segments: RawPathParams,
    /// They go with the command that the handler gives.
    pub preconditions: Preconditions,
}

/// A URL cannot hold the default exchange's empty name, so `amq.default` stands for it.
pub(crate) fn exchange_name(given: &str) -> &str {
    if given == "amq.default" { "" } else { given }
}

impl Request {
    /// For handlers that serve routes with and without this segment.
    pub fn optional(&self, name: &str) -> Option<&str> {
        self.segments.iter().find_map(|(key, value)| (key == name).then_some(value))
    }

    pub fn segment(&self, name: &str) -> &str {
        self.optional(name).expect("the route's path has this segment")
    }

    pub fn vhost(&self) -> &str {
        self.segment("vhost")
    }

    pub fn exchange(&self, segment: &str) -> &str {
        exchange_name(self.segment(segment))
    }

    /// The queue that the path names, or else its exchange.
    pub fn holder(&self) -> MessageHolder {
        match self.optional("queue") {
            Some(queue) => MessageHolder::Queue(queue.into()),
            None => MessageHolder::Exchange(self.exchange("exchange").into()),
        }
    }

    /// The path's virtual host, if it has one. It must exist, and be within the caller's reach.
    pub fn reached_vhost(&self, everywhere: Role) -> Result<Option<&str>, Error> {
        let Some(name) = self.optional("vhost") else { return Ok(None) };
        match self.find(|engine| {
            engine.catalog().vhost(name).map(|it| self.caller.reaches(engine, &it.name, everywhere))
        })? {
            true => Ok(Some(name)),
            false => Err(Error::not_authorised(format_args!("the user has no permission in vhost '{name}'"))),
        }
    }

    pub fn visible_vhost(&self) -> Result<Option<&str>, Error> {
        self.reached_vhost(Role::Monitoring)
    }

    /// The path's user, if it has one. It must exist.
    pub fn existing_user(&self) -> Result<Option<&str>, Error> {
        self.optional("user")
            .map(|name| self.find(|engine| engine.catalog().user(name).map(|_| name)))
            .transpose()
    }

    pub fn read<T>(&self, look: impl FnOnce(&Engine) -> T) -> Result<T, Error> {
        Ok(self.api.handle().read(look)?)
    }

    pub fn find<T>(&self, look: impl FnOnce(&Engine) -> Option<T>) -> Result<T, Error> {
        self.read(look)?.ok_or_else(Error::not_found)
    }

    /// For a handler that reads its body by itself, and has begun to at `since`. It fails if the login has ended.
    pub async fn require_again(&self, role: Role, since: Instant) -> Result<(), Error> {
        let (mut parts, ()) = axum::http::Request::new(()).into_parts();
        parts.headers.clone_from(&self.headers);
        parts.extensions.insert(self.peer.ok_or_else(Error::login_failed)?);
        if self.is_proxied {
            parts.extensions.insert(Proxied);
        }
        self.caller.clone().checked_again(&self.api, &mut parts, since).await?.require(role)
    }

    pub fn origin(&self) -> Origin {
        let origin = origin(self.caller.user().map(str::as_bytes), self.peer, &self.headers);
        Origin { backend: self.caller.backend().cloned(), ..origin }
    }

    /// The caller for the audit trail, bound by the permissions of `actor`.
    pub fn requester(&self, actor: Actor) -> Requester {
        Requester { actor, origin: self.origin() }
    }

    /// Adds to the audit trail, and returns once that is durable.
    pub async fn audit(&self, event: AuditEvent) -> Result<(), Error> {
        self.change(Command::Audit(event.into())).await
    }

    /// Has the engine carry out the command under the request's preconditions and the permissions of `actor`.
    pub async fn execute<T: FromAnswer>(
        &self,
        actor: Actor,
        command: Command,
    ) -> Result<Result<T, leveret_model::Error>, Error> {
        let command = command.given(self.preconditions.clone());
        Ok(self.api.handle().execute(self.requester(actor), command).await?)
    }

    /// Has the engine carry out a command that no permission of the caller's binds. It returns once the change
    /// is durable.
    pub async fn change<T: FromAnswer>(&self, command: Command) -> Result<T, Error> {
        Ok(self.execute(Actor::Operator, command).await??)
    }

    /// As `change`, within the path's virtual host and under the caller's permissions.
    pub async fn act<T: FromAnswer>(&self, command: Command) -> Result<T, Error> {
        self.reached_vhost(Role::Administrator)?;
        Ok(self.execute(self.caller.actor(), command).await??)
    }

    pub async fn peek(&self, peek: Peek) -> Result<Page, Error> {
        timeout(DISK_TIMEOUT, self.act(Command::Peek(peek))).await.map_err(|_| SessionError::TimedOut)?
    }

    /// As `read`, under the caller's permissions. It returns once all that it has seen is durable.
    pub async fn read_as_caller<T>(
        &self,
        look: impl FnOnce(&Engine, &Actor) -> Result<T, leveret_model::Error>,
    ) -> Result<T, Error> {
        self.reached_vhost(Role::Administrator)?;
        let seen = self.read(|engine| look(engine, &self.caller.actor()))??;
        self.change(Command::AwaitDurable).await.map(|()| seen)
    }

    /// Opens a session as the caller, in the path's virtual host.
    pub fn connect(&self) -> Result<LocalConnection, Error> {
        self.reached_vhost(Role::Administrator)?;
        let client =
            LocalClient { kind: LocalKind::Http, actor: self.caller.actor(), vhost: self.vhost().into() };
        Ok(self.api.handle().connect(&client)?)
    }

    pub fn node(&self) -> &str {
        self.api.handle().node_name()
    }

    pub fn rates(&self, objects: usize) -> Result<Rates, Error> {
        Rates::new(&self.api, &self.query, objects)
    }
}
