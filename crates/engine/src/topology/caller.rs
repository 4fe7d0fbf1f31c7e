//! Who asks for an operation, and what they may do. Clients and operators pass the same checks.

use std::fmt::Display;

use leveret_model::{
    Access, Actor, Authorization, ConnectionId, DEATHS, Decision, Envelope, Error, ErrorKind, ExchangeKind,
    MORE_KEYS, MessageHolder, Name, PUBLISHER, Question, QueueId, Subject, Table, TableBuf, TopicPermission,
    UNDELIVERED, UNTRUSTED_DEATH, Value, VhostId, names_origin, receipt_queue, text,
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
    /// Of a user whom a backend has let in.
    pub authorization: Option<Authorization>,
}

impl Caller {
    pub fn of(catalog: &Catalog, actor: &Actor, vhost: &str) -> Result<Self, Error> {
        Self::within(catalog, actor, catalog.existing_vhost(vhost)?.id())
    }

    pub fn within(catalog: &Catalog, actor: &Actor, vhost: VhostId) -> Result<Self, Error> {
        let (user, authorization) = (actor.user().cloned(), actor.authorization().cloned());
        let caller = Self { vhost, user, connection: None, client_id: None, authorization };
        // A backend may allow a queue's name in a virtual host that it does not allow.
        if caller.external().is_some() {
            caller.permit_vhost(catalog)?;
        }
        Ok(caller)
    }

    /// One of the broker's own users, who need not be connected.
    pub fn account(vhost: VhostId, user: Name) -> Self {
        Self { vhost, user: Some(user), connection: None, client_id: None, authorization: None }
    }

    /// What decides in the place of the broker's own permissions.
    pub fn external(&self) -> Option<&Authorization> {
        self.authorization.as_ref().filter(|it| it.decides())
    }

    /// What has let the user in, unless it is one of the broker's own.
    pub fn backend(&self) -> Option<&Name> {
        self.authorization.as_ref()?.backend()
    }

    /// Whether a check has failed only because a backend has not been asked yet.
    pub fn lacks_answers(&self) -> bool {
        self.authorization.as_ref().is_some_and(Authorization::lacks_answers)
    }

    fn has_tag(&self, catalog: &Catalog, tag: &str) -> bool {
        self.authorization.as_ref().is_some_and(|it| it.user().tags.iter().any(|own| own == tag))
            || (self.external().is_none()
                && self.user.as_ref().is_some_and(|it| catalog.user_has_tag(it, tag)))
    }

    /// `None` if the broker's own permissions apply.
    fn decide(&self, catalog: &Catalog, subject: impl FnOnce() -> Subject) -> Option<Decision> {
        let (external, vhost) = (self.external()?, catalog[self.vhost].name().clone());
        Some(external.decide(Question { vhost, client_id: self.client_id.clone(), subject: subject() }))
    }

    fn require(&self, decision: Decision, access: impl Display) -> Result<(), Error> {
        let Some(user) = self.user.as_ref().filter(|_| decision != Decision::Allowed) else { return Ok(()) };
        Err(ErrorKind::AccessRefused
            .because(format!("{access} refused for user '{user}'{}", decision.remark())))
    }

    /// For something that the caller creates without naming it. Call `use_name` once that is certain.
    pub fn draw_name(&self, cx: &mut Context, prefix: &str) -> Name {
        match &self.authorization {
            Some(authorization) => authorization.drawn_name(|| cx.random.name(prefix)),
            None => cx.random.name(prefix),
        }
    }

    pub fn use_name(&self) {
        self.authorization.iter().for_each(Authorization::use_drawn_name);
    }

    pub fn permit_vhost(&self, catalog: &Catalog) -> Result<(), Error> {
        let (Some(user), vhost) = (&self.user, &catalog[self.vhost]) else { return Ok(()) };
        let decision = match self.external() {
            Some(external) => external.decide_vhost(vhost.name().clone(), self.client_id.clone()),
            None => vhost.permissions().contains_key(user).into(),
        };
        self.require(decision, format_args!("access to vhost '{}'", vhost.name()))
    }

    fn permit(&self, catalog: &Catalog, access: Access, resource: Resource<'_>) -> Result<(), Error> {
        let Some(user) = &self.user else { return Ok(()) };
        let subject = || Subject::Resource { access, kind: resource.kind(), name: resource.name().into() };
        let decision = self.decide(catalog, subject).unwrap_or_else(|| {
            let permission = catalog[self.vhost].permissions().get(user);
            permission.is_some_and(|permission| permission.pattern(access).permits(resource.name())).into()
        });
        self.require(decision, format_args!("{} access to {resource}", access.name()))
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
        let user = self.user.as_ref().filter(|_| self.external().is_none())?;
        catalog[self.vhost].topic_permissions().get(user)?.get(exchange)
    }

    pub fn is_topic_exchange(&self, state: &State, name: &[u8]) -> bool {
        let exchange = state.catalog[self.vhost].exchange(name);
        exchange.is_some_and(|id| state.exchanges[id].definition().routes_as() == ExchangeKind::Topic)
    }

    /// One of the broker's own users may use any key at an exchange for which it has no topic permission.
    pub fn permit_topic(
        &self,
        state: &State,
        access: Access,
        exchange: &[u8],
        key: &[u8],
    ) -> Result<(), Error> {
        let permission = self.topic_permission(&state.catalog, exchange);
        if (permission.is_none() && self.external().is_none()) || !self.is_topic_exchange(state, exchange) {
            return Ok(());
        }
        let subject = || Subject::Topic { access, exchange: exchange.into(), routing_key: key.into() };
        let decision = self.decide(&state.catalog, subject).unwrap_or_else(|| {
            permission.is_some_and(|it| it.pattern(access, self.client_id.as_deref()).permits(key)).into()
        });
        let (access, key, resource) =
            (access.name(), text(key), state.catalog[self.vhost].exchange_resource(exchange));
        self.require(decision, format_args!("{access} access to topic '{key}' in {resource}"))
    }

    /// For what shows or takes an exchange's messages whatever their routing keys.
    pub fn permit_all_messages(&self, state: &State, exchange: &[u8]) -> Result<(), Error> {
        let (catalog, vhost) = (&state.catalog, &state.catalog[self.vhost]);
        self.permit_exchange(catalog, Access::Read, exchange)?;
        let has_all = match self.external() {
            None => self.topic_permission(catalog, exchange).is_none_or(|it| it.read.permits_everything()),
            Some(external) if external.asks_backend() => {
                return self.permit_topic(state, Access::Read, exchange, b"#");
            }
            Some(external) => {
                !self.is_topic_exchange(state, exchange)
                    || external.has_all_keys(Access::Read, vhost.name(), exchange)
            }
        };
        self.require(
            has_all.into(),
            format_args!("read access to all topics in {}", vhost.exchange_resource(exchange)),
        )
    }

    pub fn permit_publish(&self, state: &State, exchange: &[u8], key: &[u8]) -> Result<(), Error> {
        self.permit_exchange(&state.catalog, Access::Write, exchange)?;
        self.permit_topic(state, Access::Write, exchange, key)
    }

    /// For a message that is published later: a will, or one in a transaction.
    pub fn permit_envelope(&self, state: &State, envelope: &Envelope<'_>) -> Result<(), Error> {
        self.permit_publish(state, envelope.exchange, envelope.routing_key)?;
        self.permit_more_keys(state, envelope.exchange, envelope.annotations)?;
        receipt_queue(envelope.headers())?.map_or(Ok(()), |queue| self.permit_publish(state, b"", queue))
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
                // A replay cannot look up an external user's rights. No account has the empty name.
                annotations.push(PUBLISHER, Value::Text(if self.external().is_some() { b"" } else { user }));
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
            Some(user) if **user != *claimed && !self.has_tag(catalog, "impersonator") => {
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
        let is_administrator = self.has_tag(catalog, "administrator");
        claimed.filter(|_| !is_administrator).map_or(Ok(()), |claimed| self.permit_user_id(catalog, claimed))
    }

    /// The events are about all virtual hosts and users.
    pub fn permit_events(&self, catalog: &Catalog) -> Result<(), Error> {
        let has_tag = ["monitoring", "administrator"].iter().any(|tag| self.has_tag(catalog, tag));
        let Some(user) = self.user.as_ref().filter(|_| !has_tag) else { return Ok(()) };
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
            Some(user) if !self.has_tag(&state.catalog, "administrator") => {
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
        self.permit_all_messages(state, name)?;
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
