//! Attaching a link: the requests that find or make its node, and the broker's `attach`.

use std::hash::{BuildHasher, RandomState};

use leveret_convert::amqp10::{Value, Writer};
use leveret_model::{
    BindingRequest, DIRECT_REPLY_TO, DestinationKind, Name, Outbound, QueueDeclaration, QueueRef, QueueType,
    Reply, SessionRequest, Subscription,
};

use super::{Response, Session, subscription};
use crate::address::{self, Address, MANAGEMENT};
use crate::context::Context;
use crate::fault::{
    FRAMING_ERROR, Fault, HANDLE_IN_USE, INVALID_FIELD, NOT_IMPLEMENTED, PRECONDITION_FAILED,
};
use crate::filter::Filter;
use crate::link::{Attaching, Detaching, Feed, Incoming, Link, LinkId, Outgoing, Progress, Role, Target};
use crate::requests::{AttachStep, Awaited, Step};
use crate::wire::composite::{Composite, write_nulls, write_symbols};
use crate::wire::frame::Channel;
use crate::wire::performative::{Attach, Performative, SenderSettles};
use crate::wire::terminus::{DynamicNode, Terminus, write_coordinator};

/// How often a link may keep a name or a value of its `attach`.
const NAME_COPIES: usize = 3;

const TEMPORARY_QUEUE: &str = "temporary-queue";
const TEMPORARY_TOPIC: &str = "temporary-topic";
const VOLATILE_QUEUE: &str = "rabbitmq:volatile-queue";
/// Not a topic exchange, where a subscription to `#` would get the messages of every temporary topic.
const TEMPORARY_TOPIC_EXCHANGE: &str = "amq.direct";
const STREAM_CAPABILITIES: [&str; 2] = ["AMQP_FILTEX_PROP_V1_0", "AMQP_FILTEX_SQL_V1_0"];

/// The requests that come next for a link.
struct Next {
    /// A queue that is declared first, if it is missing.
    ensured_queue: Option<Name>,
    /// The engine's session, if it is not that of the link's session.
    elsewhere: Option<u16>,
    request: SessionRequest,
    step: AttachStep,
}

impl Next {
    fn new(request: SessionRequest, step: AttachStep) -> Self {
        Self { ensured_queue: None, elsewhere: None, request, step }
    }

    /// Even an attach that needs nothing of the engine waits for a reply, so as to follow an earlier detach.
    fn nothing() -> Self {
        Self::new(SessionRequest::Echo, AttachStep::Last)
    }

    fn find_target(exchange: Name, routing_key: Option<Name>) -> Self {
        Self::new(SessionRequest::FindTarget { exchange, routing_key }, AttachStep::Last)
    }

    fn temporary_queue() -> Self {
        let declaration = QueueDeclaration { exclusive: true, ..QueueDeclaration::default() };
        Self::new(SessionRequest::DeclareQueue(declaration.into()), AttachStep::DeclareTemporaryQueue)
    }

    fn describe(queue: Name) -> Self {
        Self::new(SessionRequest::DescribeQueue(QueueRef::Named(queue)), AttachStep::DescribeQueue)
    }
}

impl Session {
    /// An error is the session's.
    pub fn on_attach(&mut self, cx: &mut Context, attach: &Attach<'_>) -> Result<(), Fault> {
        self.claim_handle(attach.handle)?;
        let id = cx.next_link_id();
        let mut attaching = Attaching { frame: attach.encoded.into(), ..Attaching::default() };
        let (role, next) = if attach.is_receiver {
            let mut outgoing = Outgoing::new(attach);
            let next = self.find_source(cx, id, attach, &mut outgoing, &mut attaching);
            (Role::Outgoing(outgoing), next)
        } else {
            let mut incoming = Incoming::new(attach);
            let next = find_target(attach, &mut incoming.target, &mut attaching);
            (Role::Incoming(incoming), next)
        };
        let (next, detaching) = match next {
            Ok(next) => (next, None),
            Err(fault) => {
                attaching.progress = Progress::Refused;
                (Next::nothing(), Some(Detaching::because(fault)))
            }
        };
        let kept_bytes = NAME_COPIES * attach.encoded.len() + Filter::most_bytes_for_sql(attach.encoded);
        self.links.held_bytes += attaching.frame.len() + kept_bytes;
        let attaching = Some(attaching.into());
        self.links.by_id.insert(
            id,
            Link { handle: attach.handle, role, attaching, detaching, temporary_queue: None, kept_bytes },
        );
        self.links.by_handle.insert(attach.handle, id);
        self.links.attaching.push_back(id);
        self.ask(cx, id, next);
        Ok(())
    }

    fn claim_handle(&mut self, handle: u32) -> Result<(), Fault> {
        if handle > self.handle_max {
            let description = format!(
                "link handle value ({handle}) exceeds maximum link handle value ({})",
                self.handle_max
            );
            return Err(Fault::new(FRAMING_ERROR, description));
        }
        let Some(id) = self.links.by_handle.get(&handle) else { return Ok(()) };
        // Some clients do not answer the broker's detach.
        if self.links.by_id[id].detaching.as_ref().is_some_and(|detaching| detaching.is_written) {
            self.links.remove(*id);
            return Ok(());
        }
        Err(Fault::new(HANDLE_IN_USE, format!("link handle {handle} is in use")))
    }

    fn ask(&mut self, cx: &mut Context, link: LinkId, next: Next) {
        if let Some(name) = next.ensured_queue {
            // Durable whatever the terminus says, or a restart would lose messages that were accepted as durable.
            let declaration = QueueDeclaration { name, durable: true, ..QueueDeclaration::default() };
            self.request(cx, SessionRequest::EnsureQueue(declaration.into()), Some(Step::Keep));
        }
        let step = Step::Attach(link, next.step);
        match next.elsewhere {
            None => self.request(cx, next.request, Some(step)),
            Some(number) => {
                cx.requests.ask_session(number, next.request, Some(Awaited::Step(self.number, step)))
            }
        }
    }

    fn find_source(
        &mut self,
        cx: &mut Context,
        id: LinkId,
        attach: &Attach<'_>,
        outgoing: &mut Outgoing,
        attaching: &mut Attaching,
    ) -> Result<Next, Fault> {
        check_not_resuming(attach)?;
        let source = Terminus::parse(attach.source, Composite::Source)?;
        if source.is_dynamic && source.has_capability(VOLATILE_QUEUE) {
            if !outgoing.sends_settled {
                let description =
                    "Dynamic source not supported: a volatile queue needs snd-settle-mode settled";
                return Err(Fault::new(NOT_IMPLEMENTED, description));
            }
            let number = cx.numbers.take_for_replies(self.number)?;
            outgoing.feed = Feed::Replies(number);
            return Ok(Next {
                elsewhere: Some(number),
                ..Next::new(SessionRequest::Open, AttachStep::OpenReplySession)
            });
        }
        if source.is_dynamic {
            return Ok(Next::temporary_queue());
        }
        let address = source.address.ok_or_else(|| address::bad("bad_address", b""))?;
        if address == MANAGEMENT {
            check_paired(attach)?;
            if self.links.for_responses.contains_key(attach.name) {
                return Err(Fault::new(
                    PRECONDITION_FAILED,
                    "the management link pair has a receiver already",
                ));
            }
            self.links.for_responses.insert(attach.name.into(), id);
            (outgoing.feed, outgoing.sends_settled) = (Feed::Management(attach.name.into()), true);
            return Ok(Next::nothing());
        }
        match Address::of_source(
            address,
            source.has_capability("topic") || source.has_capability(TEMPORARY_TOPIC),
        )? {
            Address::Queue { name, is_declared } => {
                Ok(Next { ensured_queue: is_declared.then(|| name.clone()), ..Next::describe(name) })
            }
            Address::Exchange { .. } if source.outlasts_link => {
                let description = "durable subscriptions are not supported: declare a queue, and bind it";
                Err(Fault::new(NOT_IMPLEMENTED, description))
            }
            Address::Exchange { name, key } => {
                attaching.binding = Some((name, key.unwrap_or_default()));
                Ok(Next::temporary_queue())
            }
        }
    }

    pub(super) fn on_attach_step(
        &mut self,
        cx: &mut Context,
        id: LinkId,
        step: AttachStep,
        response: Response<'_>,
        out: &mut Outbound,
    ) {
        let is_open = self.is_open();
        let Some(link) = self.links.by_id.get_mut(&id) else { return };
        let Some(mut attaching) = link.attaching.take() else { return };
        // The answers of a session for replies can come between those of this one.
        let kept = self
            .kept
            .take_if(|_| !matches!(link.role, Role::Outgoing(Outgoing { feed: Feed::Replies(_), .. })));
        let next = match (kept.as_deref(), response) {
            (Some(Err(error)), _) | (_, Err(error)) => Err(error.into()),
            (_, Ok(reply)) => next_step(id, link, &mut attaching, step, reply),
        };
        match next {
            Ok(Some(next)) => {
                link.attaching = Some(attaching);
                if is_open {
                    self.ask(cx, id, next);
                }
                return;
            }
            Ok(None) if attaching.progress == Progress::Refused => {}
            Ok(None) => attaching.progress = Progress::Accepted,
            Err(fault) => {
                (attaching.progress, link.detaching) = (Progress::Refused, Some(Detaching::because(fault)))
            }
        }
        link.attaching = Some(attaching);
        self.answer_attaches(cx, out);
    }

    fn answer_attaches(&mut self, cx: &mut Context, out: &mut Outbound) {
        while let Some(&id) = self.links.attaching.front()
            && let Some(link) = self.links.by_id.get_mut(&id)
            && let Some(attaching) = link.attaching.take_if(|it| it.progress != Progress::AskingEngine)
        {
            self.links.attaching.pop_front();
            self.links.held_bytes -= attaching.frame.len();
            write_attach(self.outbox.channel, link, &attaching, cx.settings.max_message_size, out.frames());
            if link.detaching.is_some() {
                self.release_link(cx, id, None);
                self.write_detach(id, out.frames());
            } else {
                self.make_grant_due(id);
                self.serve_link(id, out);
            }
        }
    }
}

fn check_not_resuming(attach: &Attach<'_>) -> Result<(), Fault> {
    if attach.resumes { Err(Fault::new(NOT_IMPLEMENTED, "Link recovery not supported")) } else { Ok(()) }
}

fn check_paired(attach: &Attach<'_>) -> Result<(), Fault> {
    if attach.properties.get("paired") == Some(Value::Bool(true)) {
        return Ok(());
    }
    Err(Fault::new(INVALID_FIELD, "Link property 'paired' is not set to boolean value 'true'"))
}

fn is_coordinator(attach: &Attach<'_>) -> bool {
    matches!(Composite::of(attach.target), Some((Composite::Coordinator, _)))
}

fn find_target(attach: &Attach<'_>, target: &mut Target, attaching: &mut Attaching) -> Result<Next, Fault> {
    check_not_resuming(attach)?;
    if is_coordinator(attach) {
        *target = Target::Coordinator;
        return Ok(Next::nothing());
    }
    let terminus = Terminus::parse(attach.target, Composite::Target)?;
    let address = match terminus.address {
        _ if terminus.is_dynamic && terminus.has_capability(TEMPORARY_TOPIC) => {
            let random = || RandomState::new().hash_one(());
            let key = format!("{TEMPORARY_TOPIC}-{:016x}{:016x}", random(), random());
            let address = format!("/exchanges/{TEMPORARY_TOPIC_EXCHANGE}/{key}");
            attaching.node = Some(DynamicNode { address, capability: TEMPORARY_TOPIC });
            Address::Exchange { name: TEMPORARY_TOPIC_EXCHANGE.into(), key: Some(key.as_str().into()) }
        }
        _ if terminus.is_dynamic => return Ok(Next::temporary_queue()),
        None => {
            *target = Target::Anonymous;
            return Ok(Next::nothing());
        }
        Some(MANAGEMENT) => {
            check_paired(attach)?;
            *target = Target::Management(attach.name.into());
            return Ok(Next::nothing());
        }
        Some(address) => Address::of_target(address)?,
    };
    Ok(match address {
        Address::Queue { name, is_declared } => {
            *target = Target::Queue(name.clone());
            Next {
                ensured_queue: is_declared.then(|| name.clone()),
                ..Next::find_target(Name::default(), Some(name))
            }
        }
        Address::Exchange { name, key } => {
            *target = Target::Exchange { name: name.clone(), key: key.clone() };
            Next::find_target(name, key)
        }
    })
}

fn parse_again(frame: &[u8]) -> Box<Attach<'_>> {
    match Performative::parse(frame) {
        Ok(Performative::Attach(attach)) => attach,
        _ => unreachable!("the frame was an attach when it came"),
    }
}

/// `None` if the link has all that it needs.
fn next_step(
    id: LinkId,
    link: &mut Link,
    attaching: &mut Attaching,
    step: AttachStep,
    reply: &Reply,
) -> Result<Option<Next>, Fault> {
    Ok(Some(match (step, reply, &mut link.role) {
        (AttachStep::DeclareTemporaryQueue, Reply::Queue { name, .. }, role) => {
            link.temporary_queue = Some(name.clone());
            if let Some((source, routing_key)) = attaching.binding.clone() {
                let (destination, destination_kind) = (Some(name.clone()), DestinationKind::Queue);
                let binding = BindingRequest {
                    source,
                    destination,
                    destination_kind,
                    routing_key,
                    ..Default::default()
                };
                return Ok(Some(Next::new(SessionRequest::Bind(binding.into()), AttachStep::Bind)));
            }
            attaching.node =
                Some(DynamicNode { address: address::of_queue(name), capability: TEMPORARY_QUEUE });
            match role {
                Role::Outgoing(outgoing) => subscribe(id, outgoing, attaching, name.clone())?,
                Role::Incoming(incoming) => {
                    incoming.target = Target::Queue(name.clone());
                    Next::find_target(Name::default(), Some(name.clone()))
                }
            }
        }
        (AttachStep::Bind, _, Role::Outgoing(outgoing)) => {
            subscribe(id, outgoing, attaching, link.temporary_queue.clone().unwrap_or_default())?
        }
        (AttachStep::DescribeQueue, Reply::QueueDescription(queue), Role::Outgoing(outgoing)) => {
            let Some(kind) = queue.kind else {
                return Err(Fault::new(
                    INVALID_FIELD,
                    "direct replies need a dynamic source with a volatile queue",
                ));
            };
            attaching.is_stream = kind == QueueType::Stream;
            subscribe(id, outgoing, attaching, queue.name.clone())?
        }
        (
            AttachStep::OpenReplySession,
            _,
            &mut Role::Outgoing(Outgoing { feed: Feed::Replies(number), .. }),
        ) => {
            let subscription =
                Subscription { no_ack: true, has_grants: false, ..consumer(id, DIRECT_REPLY_TO.into()) };
            let subscribe = Next::new(SessionRequest::Subscribe(subscription.into()), AttachStep::Last);
            Next { elsewhere: Some(number), ..subscribe }
        }
        (_, Reply::Subscribed { reply_address: Some(name), .. }, _) => {
            attaching.node =
                Some(DynamicNode { address: address::of_queue(name), capability: VOLATILE_QUEUE });
            return Ok(None);
        }
        _ => return Ok(None),
    }))
}

/// It has acks even if the link sends settled, so a message that is never written goes back to its queue.
fn consumer(id: LinkId, queue: Name) -> Subscription {
    let (queue, tag) = (QueueRef::Named(queue), Some(id.consumer_tag()));
    Subscription {
        queue,
        tag,
        no_ack: false,
        exclusive: false,
        arguments: Default::default(),
        has_grants: true,
    }
}

fn subscribe(id: LinkId, outgoing: &mut Outgoing, attaching: &Attaching, queue: Name) -> Result<Next, Fault> {
    let attach = parse_again(&attaching.frame);
    let source = Terminus::parse(attach.source, Composite::Source)?;
    if source.browses && !attaching.is_stream && attaching.binding.is_none() {
        return Err(Fault::new(
            NOT_IMPLEMENTED,
            "a queue cannot be browsed: distribution-mode copy needs a stream",
        ));
    }
    let (arguments, filter) = subscription::options(attach.properties, source.filters, attaching.is_stream)?;
    outgoing.feed = Feed::Consumer { tag: id.consumer_tag(), filter: filter.map(Box::new) };
    let subscription = Subscription { arguments, ..consumer(id, queue) };
    Ok(Next::new(SessionRequest::Subscribe(subscription.into()), AttachStep::Last))
}

/// A link that is refused gets neither terminus, since go-amqp takes it for accepted if it has one.
fn write_attach(
    channel: Channel,
    link: &Link,
    attaching: &Attaching,
    max_message_size: u64,
    out: &mut Vec<u8>,
) {
    let attach = parse_again(&attaching.frame);
    let (is_accepted, node) = (attaching.progress == Progress::Accepted, attaching.node.as_ref());
    let own = |value, kind| Terminus::parse(value, kind).ok().filter(|_| is_accepted);
    let echo = |terminus| if is_accepted { terminus } else { Value::Null };
    channel.write(out, Composite::Attach, |fields| {
        fields.string(attach.name);
        fields.value(Value::UInt(attach.handle));
        fields.value(Value::Bool(!attach.is_receiver));
        let sender_settles = match &link.role {
            Role::Outgoing(outgoing) if outgoing.sends_settled => SenderSettles::Always,
            Role::Outgoing(_) => attach.sender_settles.unwrap_or(SenderSettles::Never),
            Role::Incoming(_) => attach.sender_settles.unwrap_or(SenderSettles::Sometimes),
        };
        fields.value(Value::UByte(sender_settles as u8));
        fields.value(Value::UByte(attach.settles_second.into()));
        match &link.role {
            Role::Incoming(_) => {
                fields.value(echo(attach.source));
                match own(attach.target, Composite::Target) {
                    Some(target) => target.write_as_target(fields, node),
                    None if is_accepted => write_coordinator(fields),
                    None => write_nulls(fields, 1),
                }
                write_nulls(fields, 3);
                fields.value(Value::ULong(max_message_size));
                write_nulls(fields, 2);
            }
            Role::Outgoing(outgoing) => {
                match own(attach.source, Composite::Source) {
                    Some(source) => source.write_as_source(fields, node, |key, filter| {
                        attaching.is_stream && subscription::is_in_force(key, filter, outgoing.filter())
                    }),
                    None => write_nulls(fields, 1),
                }
                fields.value(echo(attach.target));
                write_rest_for_receiver(fields, &attach, attaching.is_stream);
            }
        }
        if check_paired(&attach).is_ok() {
            fields.value(Value::Map(attach.properties));
        }
    });
}

/// The fields between the target and the properties.
fn write_rest_for_receiver(fields: &mut Writer<'_>, attach: &Attach<'_>, is_stream: bool) {
    write_nulls(fields, 2);
    fields.value(Value::UInt(0));
    fields.value(attach.max_message_size.map_or(Value::Null, Value::ULong));
    if is_stream {
        write_symbols(fields, STREAM_CAPABILITIES)
    } else {
        write_nulls(fields, 1)
    }
    write_nulls(fields, 1);
}
