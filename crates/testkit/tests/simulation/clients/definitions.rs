//! Definitions of every kind, which the operator makes and removes in a virtual host of its own.

use std::fmt::{Debug, Write};

use fastrand::Rng;
use leveret_amqp091::{TableBuf, Value};
use leveret_engine::{
    Actor, ApplyTo, Arguments, BindingSpec, Broker, Conditions, ExchangeSpec, Parameter, Pattern, Permission,
    Policy, PolicyKind, QueueSpec, TopicPermission, UserSpec, VhostSpec,
};

/// The name of the virtual host, and of the one thing of each kind.
const NAME: &str = "sandbox";

/// Makes one change. It may be refused, since what it needs may be missing.
pub fn change(broker: &mut Broker, random: &mut Rng) {
    let (by, name, value) = (Actor::Operator, || String::from(NAME), random.i64(1..1000));
    let text = value.to_string();
    let limit: Arguments = TableBuf::default().with("max-length", Value::Integer(value)).as_table().into();
    let binding =
        BindingSpec { vhost: name(), source: name(), destination: name(), ..BindingSpec::default() };
    let kind = if random.bool() { PolicyKind::Ordinary } else { PolicyKind::Operator };
    let choice = if broker.vhost(NAME).is_some() { random.u8(..30) } else { 0 };
    _ = match choice {
        0 => broker
            .put_vhost(&VhostSpec { name: name(), description: Some(text), ..VhostSpec::default() })
            .map(drop),
        1 => broker.remove_vhost(NAME),
        2 => broker.set_vhost_limit(NAME, "max-queues", Some(value)),
        3..6 => broker
            .put_user(&UserSpec { name: name(), tags: Some(vec![text]), ..UserSpec::default() })
            .map(drop),
        6 => broker.remove_user(NAME),
        7 => broker.put_permission(&Permission::new(NAME, NAME, "", "", &text).unwrap()).map(drop),
        8 => broker.remove_permission(NAME, NAME),
        9 => {
            broker.put_topic_permission(&TopicPermission::new(NAME, NAME, NAME, "", &text).unwrap()).map(drop)
        }
        10 => broker.remove_topic_permissions(NAME, NAME, None),
        11..14 => broker
            .put_queue(by, &QueueSpec { vhost: name(), name: name(), durable: true, ..QueueSpec::default() })
            .map(drop),
        14 => broker.remove_queue(by, NAME, NAME, Conditions::default()).map(drop),
        15 => broker.set_overrides(by, NAME, NAME, &limit),
        16..19 => {
            let spec = ExchangeSpec {
                vhost: name(),
                name: name(),
                kind: "topic".into(),
                durable: true,
                ..ExchangeSpec::default()
            };
            broker.put_exchange(by, &spec).map(drop)
        }
        19 => broker.remove_exchange(by, NAME, NAME, Conditions::default()),
        20..23 => broker.put_binding(by, &binding).map(drop),
        23 => broker.remove_binding(by, &binding),
        24 => {
            let (pattern, apply_to) = (Pattern::everything(), ApplyTo::Queues);
            let policy = Policy {
                vhost: NAME.into(),
                kind,
                name: NAME.into(),
                pattern,
                apply_to,
                priority: 0,
                definition: limit,
            };
            broker.put_policy(&policy).map(drop)
        }
        25 => broker.remove_policy(kind, NAME, NAME),
        26 => broker
            .put_parameter(&Parameter { vhost: NAME.into(), component: name(), name: name(), value: text })
            .map(drop),
        27 => broker.remove_parameter(NAME, NAME, NAME),
        28 => broker.put_global_parameter(NAME, &text).map(drop),
        _ => broker.remove_global_parameter(NAME),
    };
}

/// All that `change` can touch. Empty if there is none of it.
pub fn describe(broker: &Broker) -> String {
    let mut text = String::new();
    let mut add = |thing: &dyn Debug| writeln!(text, "{thing:?}").unwrap();
    broker.vhost(NAME).iter().for_each(|it| add(it));
    broker.user(NAME).iter().for_each(|it| add(it));
    broker.permissions(Some(NAME)).for_each(|it| add(it));
    broker.topic_permissions(Some(NAME)).for_each(|it| add(it));
    broker.policies(PolicyKind::Ordinary, Some(NAME)).for_each(|it| add(it));
    broker.policies(PolicyKind::Operator, Some(NAME)).for_each(|it| add(it));
    broker.parameters(Some(NAME)).for_each(|it| add(&("parameter", &it.value)));
    broker.global_parameters().for_each(|it| add(&it));
    broker
        .exchange_id(NAME, NAME)
        .and_then(|id| broker.exchange_view(id))
        .iter()
        .for_each(|it| add(&it.definition));
    if let Some(id) = broker.queue_id(NAME, NAME) {
        add(&broker.queue_view(id).map(|view| view.definition));
        add(&broker.queue_settings(id).map(|settings| settings.in_force));
        add(&broker.bindings_to_queue(id));
    }
    text
}
