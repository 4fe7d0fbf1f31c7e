//! A request that has passed the login, as a handler sees it.

use axum::extract::RawPathParams;
use axum::http::HeaderMap;
use leveret_amqp091::Exception;
use leveret_engine::{Actor, Broker};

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

    /// The path's virtual host, if it has one. It must exist, and be within the caller's reach.
    pub fn reached_vhost(&self, everywhere: Role) -> Result<Option<&str>, Error> {
        let Some(name) = self.optional("vhost") else { return Ok(None) };
        match self
            .find(|broker| broker.vhost(name).map(|it| self.caller.reaches(broker, &it.name, everywhere)))?
        {
            true => Ok(Some(name)),
            false => Err(Error::not_authorised(format_args!("the user has no permission in vhost '{name}'"))),
        }
    }

    pub fn visible_vhost(&self) -> Result<Option<&str>, Error> {
        self.reached_vhost(Role::Monitoring)
    }

    /// The path's user, if it has one. It must exist.
    pub fn existing_user(&self) -> Result<Option<&str>, Error> {
        self.optional("user").map(|name| self.find(|broker| broker.user(name).map(|_| name))).transpose()
    }

    pub fn read<T>(&self, look: impl FnOnce(&Broker) -> T) -> Result<T, Error> {
        Ok(self.api.handle().read(look)?)
    }

    pub fn find<T>(&self, look: impl FnOnce(&Broker) -> Option<T>) -> Result<T, Error> {
        self.read(look)?.ok_or_else(Error::not_found)
    }

    /// Returns once the change is durable.
    pub async fn change<T>(
        &self,
        change: impl FnOnce(&mut Broker) -> Result<T, Exception>,
    ) -> Result<T, Error> {
        Ok(self.api.handle().call(change).await??)
    }

    /// A change to which the caller's permissions apply.
    pub async fn act<T>(
        &self,
        act: impl FnOnce(&mut Broker, Actor<'_>) -> Result<T, Exception>,
    ) -> Result<T, Error> {
        self.reached_vhost(Role::Administrator)?;
        self.change(|broker| act(broker, self.caller.actor())).await
    }

    pub fn node(&self) -> &str {
        self.api.handle().node_name()
    }

    pub fn rates(&self, objects: usize) -> Result<Rates, Error> {
        Rates::new(&self.api, &self.query, objects)
    }
}
