//! The queues of MQTT sessions: their names, their arguments, and the consumers on them.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use leveret_model::{
    Access, Arguments, Error, Name, QOS0_CONSUMER, QOS1_CONSUMER, QueueDeclaration, QueueId, QueueRef,
    QueueType, SessionId, Subscription, TableBuf, TopicSubscription, Value, VhostId, split_shared_filter,
};
use sha2::{Digest, Sha256};

use crate::catalog::arguments::queue::{EXPIRES, MAX_LENGTH, MAX_LENGTH_BYTES, QUEUE_TYPE};
use crate::journal::record::Change;
use crate::queue::expiry;
use crate::runtime::Context;
use crate::session::clients::Clients;
use crate::session::subscribe;
use crate::state::State;
use crate::state::mqtt_sessions::MqttClient;
use crate::topology::caller::Caller;
use crate::topology::queues::{DeclareAs, OnDelete, declare_queue, delete_queue};

/// As in RabbitMQ, so that its policies and permissions apply.
const PREFIX: &[u8] = b"mqtt-subscription-";
/// QoS 0 promises nothing, and a client that does not read must not fill the disk. So it loses its oldest messages.
const MAX_QOS0_MESSAGES: i64 = 1_000_000;
const MAX_QOS0_BYTES: i64 = 256 << 20;
/// The most that `x-expires` can say. A session that lasts longer ends by its own timer.
const MAX_EXPIRES_SECONDS: u32 = (leveret_model::MAX_TTL_MS / 1000) as u32;

/// Which queue a subscription's messages go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SessionQueue<'a> {
    Qos0,
    /// Also for QoS 2.
    Qos1,
    Shared {
        filter: &'a Name,
        group: &'a [u8],
        topics: &'a [u8],
    },
}

impl<'a> SessionQueue<'a> {
    pub const OWN: [Self; 2] = [Self::Qos0, Self::Qos1];

    pub fn of(TopicSubscription { filter, qos, .. }: &'a TopicSubscription) -> Self {
        match split_shared_filter(filter) {
            Some((group, topics)) => Self::Shared { filter, group, topics },
            None if *qos == 0 => Self::Qos0,
            None => Self::Qos1,
        }
    }

    pub fn is_shared(self) -> bool {
        matches!(self, Self::Shared { .. })
    }

    pub fn consumer_tag(self) -> Name {
        match self {
            Self::Qos0 => QOS0_CONSUMER.into(),
            Self::Qos1 => QOS1_CONSUMER.into(),
            Self::Shared { filter, .. } => filter.clone(),
        }
    }

    /// What a queue's name cannot hold is replaced by its digest, under a prefix that no other name has.
    pub fn name(self, client_id: &[u8]) -> Name {
        let (owner, suffix) = match self {
            Self::Qos0 => (client_id.to_vec(), QOS0_CONSUMER),
            Self::Qos1 => (client_id.to_vec(), QOS1_CONSUMER),
            Self::Shared { group, topics, .. } => ([group, b"/", topics].concat(), "-shared"),
        };
        let name = [PREFIX, &owner, suffix.as_bytes()].concat();
        if name.len() <= u8::MAX.into() && !name.iter().any(|byte| b"\r\n".contains(byte)) {
            return name[..].into();
        }
        let digest = URL_SAFE_NO_PAD.encode(Sha256::digest(&owner));
        [PREFIX, digest.as_bytes(), suffix.as_bytes(), b"-digest"].concat()[..].into()
    }

    pub fn find(self, state: &State, (vhost, client_id): &MqttClient) -> Option<QueueId> {
        state.catalog[*vhost].queue(&self.name(client_id))
    }

    fn declaration(self, cx: &Context, client_id: &[u8], expiry_seconds: u32) -> QueueDeclaration {
        let exclusive = expiry_seconds == 0 && !self.is_shared();
        let kind = if exclusive || self == Self::Qos0 {
            QueueType::Classic
        } else {
            cx.settings.mqtt.durable_queue_type
        };
        let limit = |count| (self == Self::Qos0).then_some(Value::Integer(count));
        let arguments = TableBuf::of_present([
            (QUEUE_TYPE, (!exclusive).then(|| Value::text(kind.name()))),
            (MAX_LENGTH, limit(MAX_QOS0_MESSAGES)),
            (MAX_LENGTH_BYTES, limit(MAX_QOS0_BYTES)),
            (EXPIRES, expires(expiry_seconds).filter(|_| !self.is_shared())),
        ]);
        let (name, arguments) = (self.name(client_id), arguments.as_table().into());
        QueueDeclaration { name, durable: true, exclusive, auto_delete: false, arguments }
    }

    /// Fails unless the caller may use the queue, and declare it if it is missing.
    pub fn permit(self, state: &State, caller: &Caller, client: &MqttClient) -> Result<(), Error> {
        let name = self.name(&client.1);
        let declares = self.find(state, client).is_none().then_some(Access::Configure);
        let mut needed = declares.into_iter().chain([Access::Write, Access::Read]);
        needed.try_for_each(|access| caller.permit_queue(&state.catalog, access, &name))
    }

    /// A queue that exists is taken as it is, so a change of the settings locks no client out.
    pub fn provide(
        self,
        state: &mut State,
        cx: &mut Context,
        caller: &Caller,
        client: &MqttClient,
    ) -> Result<QueueId, Error> {
        if let Some(id) = caller.find_queue(state, &self.name(&client.1))? {
            return Ok(id);
        }
        let expiry_seconds =
            state.mqtt_sessions.get(client).map_or(0, |session| session.terms.expiry_seconds);
        let declaration = self.declaration(cx, &client.1, expiry_seconds);
        Ok(declare_queue(state, cx, caller, &declaration, DeclareAs::default())?.0)
    }

    pub fn delete(self, clients: &mut Clients, state: &mut State, cx: &mut Context, client: &MqttClient) {
        if let Some(id) = self.find(state, client) {
            let orphaned = delete_queue(state, cx, id, OnDelete::Drop);
            subscribe::cancel_orphaned(clients, cx, orphaned);
        }
    }

    /// A shared queue goes with its last member.
    pub fn delete_if_abandoned(
        self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
        vhost: VhostId,
    ) {
        if matches!(self, Self::Shared { filter, .. } if !state.mqtt_sessions.has_members(vhost, filter)) {
            self.delete(clients, state, cx, &(vhost, Name::default()));
        }
    }

    /// Does nothing if the session consumes from it already.
    pub fn consume(
        self,
        clients: &mut Clients,
        state: &mut State,
        cx: &mut Context,
        (at, client_id): (SessionId, &[u8]),
        no_ack: bool,
    ) -> Result<(), Error> {
        let tag = self.consumer_tag();
        if clients.session(at).consumers.contains_key(&tag) {
            return Ok(());
        }
        let (queue, arguments) = (QueueRef::Named(self.name(client_id)), Arguments::default());
        let subscription =
            Subscription { queue, tag: Some(tag), no_ack, exclusive: false, arguments, has_grants: false };
        subscribe::subscribe(clients, state, cx, at, &subscription).map(drop)
    }
}

fn expires(seconds: u32) -> Option<Value<'static>> {
    (1..=MAX_EXPIRES_SECONDS).contains(&seconds).then(|| Value::Integer(1000 * i64::from(seconds)))
}

/// Has the `x-expires` of the session's queues follow its expiry, so that they cannot go before it.
pub(super) fn set_expiry(state: &mut State, cx: &mut Context, client: &MqttClient, seconds: u32) {
    for own in SessionQueue::OWN {
        let Some(id) = own.find(state, client) else { continue };
        let (present, wanted) = (state.queues[id].definition().arguments.table(), expires(seconds));
        if present.get(EXPIRES) != wanted {
            let mut arguments: TableBuf =
                present.entries().filter(|it| it.name != EXPIRES.as_bytes()).collect();
            wanted.into_iter().for_each(|value| arguments.push(EXPIRES, value));
            state.commit(cx, Change::ArgumentsSet(id, arguments.as_table().into()));
            expiry::touch(&mut state.queues[id], cx);
        }
    }
}

/// Whether the session's own queues have any.
pub(super) fn has_messages(state: &State, client: &MqttClient) -> bool {
    let mut own = SessionQueue::OWN.iter().filter_map(|own| own.find(state, client));
    own.any(|id| state.queues[id].message_count() > 0)
}
