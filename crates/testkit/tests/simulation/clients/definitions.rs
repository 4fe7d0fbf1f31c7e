//! Definitions of every kind, which the operator makes and removes in a virtual host of its own.

use std::fmt::{Debug, Write};

use fastrand::Rng;
use leveret_engine::Engine;
use leveret_model::{
    Actor, ApplyTo, Arguments, BindingSpec, Command, Conditions, ExchangeSpec, Parameter, Pattern,
    Permission, Policy, PolicyKind, QueueSpec, TableBuf, TopicPermission, UserSpec, Value, VhostSpec,
};
use leveret_testkit::Operator;

/// The name of the virtual host, and of the one thing of each kind.
const NAME: &str = "sandbox";

/// Makes one change. It may be refused, since what it needs may be missing.
pub fn change(engine: &mut Engine, random: &mut Rng) {
    let (name, value) = (|| String::from(NAME), random.i64(1..1000));
    let text = value.to_string();
    let limit: Arguments = TableBuf::default().with("max-length", Value::Integer(value)).as_table().into();
    let binding =
        BindingSpec { vhost: name(), source: name(), destination: name(), ..BindingSpec::default() };
    let kind = if random.bool() { PolicyKind::Ordinary } else { PolicyKind::Operator };
    let choice = if engine.catalog().vhost(NAME).is_some() { random.u8(..31) } else { 0 };
    _ = match choice {
        0 => engine
            .put_vhost(&VhostSpec { name: name(), description: Some(text), ..VhostSpec::default() })
            .map(drop),
        1 => engine.remove_vhost(NAME),
        2 => engine.set_vhost_limit(NAME, "max-queues", Some(value)),
        3..6 => engine
            .put_user(&UserSpec { name: name(), tags: Some(vec![text]), ..UserSpec::default() })
            .map(drop),
        6 => engine.remove_user(NAME),
        7 => engine.put_permission(&Permission::new(NAME, NAME, "", "", &text).unwrap()).map(drop),
        8 => engine.remove_permission(NAME, NAME),
        9 => {
            engine.put_topic_permission(&TopicPermission::new(NAME, NAME, NAME, "", &text).unwrap()).map(drop)
        }
        10 => engine.remove_topic_permissions(NAME, NAME, None),
        11..14 => engine
            .put_queue(
                Actor::Operator,
                &QueueSpec { vhost: name(), name: name(), durable: true, ..QueueSpec::default() },
            )
            .map(drop),
        14 => engine.remove_queue(Actor::Operator, NAME, NAME, Conditions::default()).map(drop),
        15 => engine.set_overrides(Actor::Operator, NAME, NAME, &limit),
        16..19 => {
            let spec = ExchangeSpec {
                vhost: name(),
                name: name(),
                kind: "topic".into(),
                durable: true,
                ..ExchangeSpec::default()
            };
            engine.put_exchange(Actor::Operator, &spec).map(drop)
        }
        19 => engine.remove_exchange(Actor::Operator, NAME, NAME, Conditions::default()),
        20..23 => engine.put_binding(Actor::Operator, &binding).map(drop),
        23 => engine.remove_binding(Actor::Operator, &binding),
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
            engine.put_policy(&policy).map(drop)
        }
        25 => engine.remove_policy(kind, NAME, NAME),
        26 => engine
            .put_parameter(&Parameter { vhost: NAME.into(), component: name(), name: name(), value: text })
            .map(drop),
        27 => engine.remove_parameter(NAME, NAME, NAME),
        28 => engine.put_global_parameter(NAME, &text).map(drop),
        29 => engine.run(
            Actor::Operator,
            Command::SetPaused { vhost: name(), queue: name(), is_paused: random.bool() },
        ),
        _ => engine.remove_global_parameter(NAME),
    };
}

/// All that `change` can touch. Empty if there is none of it.
pub fn describe(engine: &Engine) -> String {
    let mut text = String::new();
    let mut add = |thing: &dyn Debug| writeln!(text, "{thing:?}").unwrap();
    engine.catalog().vhost(NAME).iter().for_each(|it| add(it));
    engine.catalog().user(NAME).iter().for_each(|it| add(it));
    engine.catalog().permissions(Some(NAME)).for_each(|it| add(it));
    engine.catalog().topic_permissions(Some(NAME)).for_each(|it| add(it));
    engine.catalog().policies(PolicyKind::Ordinary, Some(NAME)).for_each(|it| add(it));
    engine.catalog().policies(PolicyKind::Operator, Some(NAME)).for_each(|it| add(it));
    engine.catalog().parameters(Some(NAME)).for_each(|it| add(&("parameter", &it.value)));
    engine.catalog().global_parameters().for_each(|it| add(&it));
    engine
        .topology()
        .exchange_id(NAME, NAME)
        .and_then(|id| engine.topology().exchange_view(id))
        .iter()
        .for_each(|it| add(&it.definition));
    if let Some(id) = engine.topology().queue_id(NAME, NAME) {
        add(&engine.topology().queue_view(id).map(|view| view.definition));
        add(&engine.topology().queue_settings(id).map(|settings| settings.in_force));
        add(&engine.topology().bindings_to_queue(id));
    }
    text
}
