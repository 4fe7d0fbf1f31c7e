//! Who asks for an operation, and what they may do. Clients and operators pass the same checks.

use std::fmt::Display;

use leveret_model::{
    Access, Actor, ConnectionId, DEATHS, Envelope, Error, ErrorKind, ExchangeKind, MORE_KEYS, MessageHolder,
    Name, PUBLISHER, QueueId, Table, TableBuf, TopicPermission, UNDELIVERED, UNTRUSTED_DEATH, Value, VhostId,
    names_origin, receipt_queue, text,
};

use crate::catalog::Catalog;
use crate::catalog::footprint::Footprint;
use crate::catalog::resource::Resource;
use crate::enqueue::undelivered;
use crate::routing::built_in::EVENT_EXCHANGE;
use crate::runtime::Context;
use crate::state::State;

#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub vhost: VhostId,
    /// `None` for the operator, whom no permission binds.
    pub user: Option<Name>,
    pub connection: Option<ConnectionId>,
    /// Of an MQTT client, whose topic permissions may name it.
    pub client_id: Option<Name>,
}

impl Caller {
    pub fn of(catalog: &Catalog, actor: &Actor, vhost: &str) -> Result<Self, Error> {
        Ok(Self {
            vhost: catalog.existing_vhost(vhost)?.id(),
            user: actor.user().cloned(),
            connection: None,
            client_id: None,
        })
    }

    fn permit(&self, catalog: &Catalog, access: Access, resource: Resource<'_>) -> Result<(), Error> {
        let Some(user) = &self.user else { return Ok(()) };
        let permission = catalog[self.vhost].permissions().get(user);
        if permission.is_some_and(|permission| permission.pattern(access).permits(resource.name())) {
            return Ok(());
        }
        let reason = format!("{} access to {resource} refused for user '{user}'", access.name());
        Err(ErrorKind::AccessRefused.because(reason))
    }

    pub fn permit_queue(&self, catalog: &Catalog, access: Access, name: &[u8]) -> Result<(), Error> {
        self.permit(catalog, access, catalog[self.vhost].queue_resource(name))
    }

    pub fn permit_exchange(&self, catalog: &Catalog, access: Access, name: &[u8]) -> Result<(), Error> {
        let name = if name.is_empty() { b"amq.default" } else { name };
        self.permit(catalog, access, catalog[self.vhost].exchange_resource(name))
    }

    /// A queue or exchange that is declared to pass messages on to `onward` must be allowed to.
    pub fn permit_forwarding(
        &self,
        catalog: &Catalog,
        from: Resource<'_>,
        onward: Option<Value<'_>>,
    ) -> Result<(), Error> {
        let Some(onward) = onward.and_then(Value::as_text) else { return Ok(()) };
        self.permit(catalog, Access::Read, from)?;
        self.permit_exchange(catalog, Access::Write, onward)
    }

    pub fn topic_permission<'a>(&self, catalog: &'a Catalog, exchange: &[u8]) -> Option<&'a TopicPermission> {
        catalog[self.vhost].topic_permissions().get(self.user.as_ref()?)?.get(exchange)
    }

    /// Any key is allowed at an exchange for which the user has no topic permission.
    pub fn permit_topic(
        &self,
        state: &State,
        access: Access,
        exchange: &[u8],
        key: &[u8],
    ) -> Result<(), Error> {
        let Some(permission) = self.topic_permission(&state.catalog, exchange) else { return Ok(()) };
        let vhost = &state.catalog[self.vhost];
        let kind = vhost.exchange(exchange).map(|id| state.exchanges[id].definition().routes_as());
        if kind != Some(ExchangeKind::Topic)
            || permission.pattern(access, self.client_id.as_deref()).permits(key)
        {
            return Ok(());
        }
        let (access, key, resource, user) =
            (access.name(), text(key), vhost.exchange_resource(exchange), &permission.user);
        Err(ErrorKind::AccessRefused
            .because(format!("{access} access to topic '{key}' in {resource} refused for user '{user}'")))
    }

    /// For what shows or takes an exchange's messages whatever their routing keys.
    pub fn permit_all_messages(&self, catalog: &Catalog, exchange: &[u8]) -> Result<(), Error> {
        self.permit_exchange(catalog, Access::Read, exchange)?;
        let restricted = self.topic_permission(catalog, exchange).filter(|it| !it.read.permits_everything());
        let Some(TopicPermission { user, .. }) = restricted else { return Ok(()) };
        let resource = catalog[self.vhost].exchange_resource(exchange);
        Err(ErrorKind::AccessRefused
            .because(format!("read access to all topics in {resource} refused for user '{user}'")))
    }

    pub fn permit_publish(&self, state: &State, exchange: &[u8], key: &[u8]) -> Result<(), Error> {
        self.permit_exchange(&state.catalog, Access::Write, exchange)?;
        self.permit_topic(state, Access::Write, exchange, key)
    }

    /// For a message that the broker publishes in the caller's name.
    pub fn permit_will(&self, state: &State, will: &Envelope<'_>) -> Result<(), Error> {
        self.permit_publish(state, will.exchange, will.routing_key)?;
        self.permit_more_keys(state, will.exchange, will.annotations)?;
        receipt_queue(will.headers())?.map_or(Ok(()), |queue| self.permit_publish(state, b"", queue))
    }

    /// A replay sends a message to the queue in its `x-death` header. So that header counts only if its publisher
    /// could have sent it there itself. For a framework's error headers, the replay checks what the publisher may do.
    pub fn note_untrusted_origin(&self, catalog: &Catalog, headers: Table<'_>, annotations: &mut TableBuf) {
        let (has_deaths, names_origin) = (headers.get(DEATHS).is_some(), names_origin(headers));
        if (has_deaths || names_origin) && self.permit_exchange(catalog, Access::Write, b"").is_err() {
            if has_deaths {
                annotations.push(UNTRUSTED_DEATH, Value::Bool(true));
            }
            if let Some(user) = self.user.as_ref().filter(|_| names_origin) {
                annotations.push(PUBLISHER, Value::Text(user));
            }
        }
    }

    /// The keys in `CC` and `BCC` route a message too, as does the second key of an MQTT topic with dots,
    /// so each needs the topic permission.
    pub fn permit_more_keys(
        &self,
        state: &State,
        exchange: &[u8],
        annotations: Table<'_>,
    ) -> Result<(), Error> {
        let keys = annotations.get(MORE_KEYS).and_then(Value::as_array).unwrap_or_default();
        keys.texts().try_for_each(|key| self.permit_topic(state, Access::Write, exchange, key))
    }

    /// Only an impersonator may sign a message with another's name.
    pub fn permit_user_id(&self, catalog: &Catalog, claimed: &[u8]) -> Result<(), Error> {
        match &self.user {
            Some(user) if **user != *claimed && !catalog.user_has_tag(user, "impersonator") => {
                Err(Error::invalid(format!(
                    "user_id property set to '{}' but authenticated user was '{user}'",
                    text(claimed)
                )))
            }
            _ => Ok(()),
        }
    }

    /// As `permit_user_id`, for a message that an operator has edited or imports. An administrator could give
    /// itself the tag.
    pub fn permit_as_operator(&self, catalog: &Catalog, claimed: Option<&[u8]>) -> Result<(), Error> {
        let is_administrator = self.user.as_ref().is_some_and(|it| catalog.user_has_tag(it, "administrator"));
        claimed.filter(|_| !is_administrator).map_or(Ok(()), |claimed| self.permit_user_id(catalog, claimed))
    }

    /// The events are about all virtual hosts and users.
    pub fn permit_events(&self, catalog: &Catalog) -> Result<(), Error> {
        let lacks_tag =
            |user: &&Name| !["monitoring", "administrator"].iter().any(|tag| catalog.user_has_tag(user, tag));
        let Some(user) = self.user.as_ref().filter(lacks_tag) else { return Ok(()) };
        let resource = catalog[self.vhost].exchange_resource(EVENT_EXCHANGE.as_bytes());
        Err(ErrorKind::AccessRefused.because(format!(
            "read access to {resource} refused for user '{user}': it needs the tag monitoring, unless \
             event_exchange.vhost is set"
        )))
    }

    /// Fails if the queue is exclusive to another connection.
    pub fn find_queue(&self, state: &State, name: &[u8]) -> Result<Option<QueueId>, Error> {
        let vhost = &state.catalog[self.vhost];
        let Some(id) = vhost.queue(name) else { return Ok(None) };
        let owner = state.queues[id].owner();
        if owner.is_some() && owner != self.connection && self.user.is_some() {
            return Err(vhost.queue_resource(name).locked());
        }
        Ok(Some(id))
    }

    pub fn existing_queue(&self, state: &State, name: &[u8]) -> Result<QueueId, Error> {
        self.find_queue(state, name)?
            .ok_or_else(|| state.catalog[self.vhost].queue_resource(name).not_found())
    }

    /// The undelivered messages come from all exchanges and queues, so only administrators may see them.
    pub fn existing_or_undelivered(&self, state: &State, name: &[u8]) -> Result<QueueId, Error> {
        let vhost = &state.catalog[self.vhost];
        match &self.user {
            _ if name != UNDELIVERED.as_bytes() => self.existing_queue(state, name),
            Some(user) if !state.catalog.user_has_tag(user, "administrator") => {
                let resource = vhost.queue_resource(name);
                let reason =
                    format!("read access to {resource} refused for user '{user}': it is for administrators");
                Err(ErrorKind::AccessRefused.because(reason))
            }
            _ => Ok(undelivered::queue_of(vhost)),
        }
    }

    /// The queue that the caller may take messages from, or look at.
    pub fn queue_to_read(&self, state: &State, name: &[u8]) -> Result<QueueId, Error> {
        self.permit_queue(&state.catalog, Access::Read, name)?;
        self.existing_or_undelivered(state, name)
    }

    /// As `queue_to_read`, for an `operation` that a stream does not have.
    pub fn queue_for(&self, state: &State, name: &[u8], operation: &str) -> Result<QueueId, Error> {
        let id = self.queue_to_read(state, name)?;
        if state.queues[id].is_stream() {
            let resource = state.catalog[self.vhost].queue_resource(name);
            let reason = format!("{operation} not supported by stream queues {resource}");
            return Err(ErrorKind::NotImplemented.because(reason));
        }
        Ok(id)
    }

    pub fn queue_to_purge(&self, state: &State, name: &[u8]) -> Result<QueueId, Error> {
        self.queue_for(state, name, "queue.purge")
    }

    /// A queue of another type counts as missing.
    pub fn stream_to(&self, state: &State, access: Access, name: &[u8]) -> Result<QueueId, Error> {
        self.permit_queue(&state.catalog, access, name)?;
        let vhost = &state.catalog[self.vhost];
        let missing =
            || ErrorKind::NotFound.because(format!("no stream '{}' in vhost '{}'", text(name), vhost.name()));
        vhost.queue(name).filter(|&id| state.queues[id].is_stream()).ok_or_else(missing)
    }

    /// As `queue_to_read`, for a queue or for the one in which an exchange's delayed messages wait.
    pub fn holder_to_read(&self, state: &State, holder: &MessageHolder) -> Result<QueueId, Error> {
        let name = match holder {
            MessageHolder::Queue(name) => {
                let id = self.queue_to_read(state, name.as_bytes())?;
                let resource = state.catalog[self.vhost].queue_resource(name.as_bytes());
                let is_stream = "is a stream, whose messages can only be read by their offsets";
                return if state.queues[id].is_stream() { Err(resource.unmet(is_stream)) } else { Ok(id) };
            }
            MessageHolder::Exchange(name) => name.as_bytes(),
        };
        self.permit_all_messages(&state.catalog, name)?;
        let vhost = &state.catalog[self.vhost];
        let queue = state.exchanges[vhost.existing_exchange(name)?].delay_queue();
        queue.ok_or_else(|| vhost.exchange_resource(name).unmet("is not of the type x-delayed-message"))
    }

    /// As `holder_to_read`, for taking messages away. Every subscriber may read an exchange, but only those who
    /// publish there may take its messages back.
    pub fn holder_to_take_from(&self, state: &State, holder: &MessageHolder) -> Result<QueueId, Error> {
        let id = self.holder_to_read(state, holder)?;
        if let MessageHolder::Exchange(name) = holder {
            self.permit_exchange(&state.catalog, Access::Write, name.as_bytes())?;
        }
        Ok(id)
    }

    /// Refuses one more queue, exchange or binding if it is over a limit. The operator declares by importing,
    /// and an import is checked as a whole.
    pub fn check_room(
        &self,
        state: &State,
        cx: &Context,
        action: impl Display,
        more: Footprint,
        arguments: Table<'_>,
    ) -> Result<(), Error> {
        let quotas = &cx.settings.quotas;
        let lack_of_room = || state.footprint().complaint(more, quotas, cx.alarms.topology_bytes_at_alarm);
        match self.user.as_ref().and_then(|_| quotas.too_many_arguments(arguments).or_else(lack_of_room)) {
            Some(complaint) => Err(Error::invalid(format!("cannot {action}: {complaint}"))),
            None => Ok(()),
        }
    }
}
