//! MQTT's sessions, wills, shared subscriptions and retained messages.

use leveret_model::{
    Credit, CreditScope, Disposition, ErrorKind, Event, MqttConnect, MqttReply, MqttRequest, Packet,
    Password, Permission, Protocol, Publish, PublishOutcome, Reply, SessionRequest, StoredPublish,
    TopicPermission, UserSpec, VhostSpec,
};

use crate::harness::*;

fn is_present(reply: &MqttReply) -> bool {
    matches!(reply, MqttReply::Connected { is_session_present: true, .. })
}

fn packets(reply: MqttReply) -> Vec<(u16, Packet)> {
    if let MqttReply::Connected { packets, .. } = reply { packets } else { Vec::new() }
}

fn queues(node: &Node) -> Vec<String> {
    node.act(|broker| {
        let views =
            broker.topology().queue_ids(None).into_iter().filter_map(|id| broker.topology().queue_view(id));
        views.map(|view| view.definition.name.to_string()).filter(|name| name.starts_with("mqtt-")).collect()
    })
}

/// A queue with all that is published to a topic.
fn watch(node: &Node) {
    node.connect().declare("all");
    node.connect().bind("all", "amq.topic", "#");
}

fn add_user(node: &Node, name: &str, topics: &str) {
    let password = Some(Password::Plain(name.into(), None));
    node.call(|broker| {
        broker.put_user(&UserSpec { name: name.into(), password, tags: Some(Vec::new()), limits: None })
    })
    .unwrap();
    node.call(|broker| broker.put_permission(&Permission::new("/", name, ".*", ".*", ".*").unwrap()))
        .unwrap();
    node.call(|broker| {
        broker.put_topic_permission(&TopicPermission::new("/", name, "amq.topic", topics, topics).unwrap())
    })
    .unwrap();
}

#[test]
fn a_durable_session_gets_what_came_while_it_was_away_and_then_expires_with_its_queues() {
    let node = Node::start();
    let (device, reply) = Direct::mqtt(&node, durable("d"));
    assert!(!is_present(&reply));
    device.subscribe("a/+", 1).unwrap();
    device.vanish();
    assert_eq!(Direct::mqtt(&node, clean("p")).0.publish_to_topic("a/b", "m"), Some(PublishOutcome::Routed));
    node.checkpoint();
    node.power_cut();
    let (device, reply) = Direct::mqtt(&node, MqttConnect { expiry_seconds: 7200, ..durable("d") });
    assert!(is_present(&reply));
    assert_eq!(device.delivered(), ["m"]);
    device.vanish();
    node.advance(7_100_000);
    assert_eq!(queues(&node), ["mqtt-subscription-dqos1"]);
    node.advance(100_000);
    assert_eq!((queues(&node).len(), node.act(|broker| broker.mqtt().session_count())), (0, 0));
}

#[test]
fn a_clean_start_and_a_clean_session_leave_nothing_behind() {
    let node = Node::start();
    Direct::mqtt(&node, durable("d")).0.subscribe("a", 1).unwrap();
    let (device, reply) = Direct::mqtt(&node, clean("d"));
    assert!(!is_present(&reply) && queues(&node).is_empty());
    device.subscribe("a", 0).unwrap();
    node.power_cut();
    assert_eq!((queues(&node).len(), node.act(|broker| broker.mqtt().session_count())), (0, 0));
}

#[test]
fn a_takeover_closes_the_earlier_connection_and_gets_what_that_held() {
    let node = Node::start();
    let (first, _) = Direct::mqtt(&node, durable("d"));
    first.subscribe("a", 1).unwrap();
    first.publish_to_topic("a", "m");
    let (second, _) = Direct::mqtt(&node, durable("d"));
    let is_takeover =
        |it: &Event| matches!(it, Event::ConnectionClosed { error, .. } if error.kind == ErrorKind::Locked);
    assert_eq!(first.local.take(is_takeover).len(), 1);
    first.vanish();
    assert!(second.deliveries()[0].redelivered);
    assert_eq!(second.publish_to_topic("a", "next"), Some(PublishOutcome::Routed));
}

#[test]
fn a_new_qos_moves_the_binding_and_a_literal_star_keeps_that_of_a_plus() {
    let node = Node::start();
    let (device, _) = Direct::mqtt(&node, clean("d"));
    for (filter, qos) in [("a/+", 0), ("a/+", 1), ("a/*", 1)] {
        device.subscribe(filter, qos).unwrap();
    }
    device.ask_mqtt(MqttRequest::Unsubscribe("a/*".into())).unwrap();
    device.publish_to_topic("a/b", "once");
    assert_eq!(device.delivered(), ["once"]);
    device.ask_mqtt(MqttRequest::Unsubscribe("a/+".into())).unwrap();
    assert_eq!(device.publish_to_topic("a/b", "m"), Some(PublishOutcome::Unroutable));
}

#[test]
fn long_client_ids_and_filters_work_and_do_not_collide() {
    let (node, long) = (Node::start(), "x".repeat(1000));
    let devices = [format!("{long}1"), format!("{long}2"), "a\nb".into(), "ab".into()]
        .map(|id| Direct::mqtt(&node, durable(&id)).0);
    devices.iter().for_each(|device| device.subscribe(&long, 1).unwrap());
    devices[0].publish_to_topic(&long, "m");
    assert_eq!(devices.each_ref().map(|device| device.delivered().len()), [1; 4]);
    assert!(devices[0].subscribe(&"a/".repeat(300), 1).unwrap_err().reason.contains("256 words"));
}

#[test]
fn queues_and_bindings_from_definitions_become_a_session() {
    let node = Node::start();
    node.connect().declare("mqtt-subscription-dqos1");
    node.connect().bind("mqtt-subscription-dqos1", "amq.topic", "a.*");
    let (_, MqttReply::Connected { is_session_present, subscriptions, .. }) =
        Direct::mqtt(&node, durable("d"))
    else {
        panic!()
    };
    assert!(is_session_present);
    assert_eq!(
        subscriptions.iter().map(|it| (it.filter.to_string(), it.qos)).collect::<Vec<_>>(),
        [("a/+".into(), 1)]
    );
}

#[test]
fn a_will_is_published_once_unless_its_client_says_goodbye_or_returns_in_time() {
    let node = Node::start();
    watch(&node);
    let connect =
        |body, delay| Direct::mqtt(&node, MqttConnect { will: will("w", body, delay), ..durable("d") }).0;
    let polite = connect("polite", 0);
    polite.ask_mqtt(MqttRequest::Disconnect { expiry_seconds: None, keeps_will: false }).unwrap();
    polite.vanish();
    connect("at once", 0).vanish();
    connect("returns", 10).vanish();
    node.advance(9000);
    connect("delayed", 10).vanish();
    node.power_cut();
    node.advance(9000);
    assert_eq!(node.connect().drain("all"), ["at once"]);
    node.advance(1000);
    let _connected = connect("the broker died", 0);
    node.power_cut();
    node.power_cut();
    assert_eq!(node.connect().drain("all"), ["delayed", "the broker died"]);
}

#[test]
fn qos_2_packets_are_durable_with_their_messages() {
    let node = Node::start();
    let (device, _) = Direct::mqtt(&node, durable("d"));
    device.subscribe("a", 2).unwrap();
    node.set_syncing(false);
    assert_eq!(device.publish_mqtt(mqtt_message("nowhere", "m", None), None, Some(6)), None);
    node.set_syncing(true);
    for id in [7, 8] {
        device.publish_mqtt(mqtt_message("a", "m", None), None, Some(id));
    }
    let [first, second] = &device.deliveries()[..] else { panic!() };
    let set = |packet_id, packet, settled| {
        device.ask_mqtt(MqttRequest::SetPacket { packet_id, packet, settled }).unwrap()
    };
    set(6, Packet::Forgotten, None);
    set(7, Packet::Released, Some(first.tag));
    set(8, Packet::Sent(second.message_id), None);
    node.power_cut();
    let (device, reply) = Direct::mqtt(&node, durable("d"));
    let received = [(7, Packet::Received), (8, Packet::Received), (7, Packet::Released)];
    assert_eq!(packets(reply), [&received[..], &[(8, Packet::Sent(second.message_id))]].concat());
    assert_eq!(device.deliveries().iter().map(|it| it.message_id).collect::<Vec<_>>(), [second.message_id]);
    device.vanish();
    node.connect().purge("mqtt-subscription-dqos1");
    assert_eq!(packets(Direct::mqtt(&node, durable("d")).1).last(), Some(&(8, Packet::Released)));
}

#[test]
fn beside_a_full_queue_qos_1_reaches_the_others_and_qos_2_reaches_none() {
    for (packet_id, taken) in [(None, 1), (Some(1), 0)] {
        let node = Node::start();
        node.connect().declare_with(
            "full",
            &[("x-max-length", Value::Integer(0)), ("x-overflow", Value::text("reject-publish"))],
        );
        node.connect().bind("full", "amq.topic", "#");
        let (device, _) = Direct::mqtt(&node, durable("d"));
        device.subscribe("a", 2).unwrap();
        let outcome = device.publish_mqtt(mqtt_message("a", "m", None), Some("a"), packet_id);
        assert_eq!(outcome, Some(PublishOutcome::QueueFull));
        assert_eq!((device.delivered().len(), node.act(|it| it.mqtt().retained_totals().0)), (taken, taken));
        assert_eq!(packets(Direct::mqtt(&node, durable("d")).1), []);
    }
}

#[test]
fn before_version_5_no_publish_overtakes_one_that_was_refused() {
    for (protocol, later) in
        [(Protocol::Mqtt311, PublishOutcome::Refused), (Protocol::Mqtt50, PublishOutcome::Routed)]
    {
        let node = Node::start();
        node.connect().declare_with(
            "small",
            &[("x-max-length-bytes", Value::Integer(3)), ("x-overflow", Value::text("reject-publish"))],
        );
        node.connect().bind("small", "amq.topic", "#");
        let device = Direct::open(&node, protocol);
        device.ask_mqtt(MqttRequest::Connect(durable("d"))).unwrap();
        let outcomes = ["a", "too long", "b"].map(|body| device.publish_to_topic("t", body).unwrap());
        assert_eq!(outcomes, [PublishOutcome::Routed, PublishOutcome::QueueFull, later]);
    }
}

#[test]
fn members_of_a_shared_subscription_split_its_messages_and_the_last_takes_its_queue_along() {
    let node = Node::start();
    let [one, two] = ["1", "2"].map(|id| Direct::mqtt(&node, durable(id)).0);
    [&one, &two].iter().for_each(|member| member.subscribe("$share/g/jobs/#", 1).unwrap());
    ["a", "b"].iter().for_each(|body| _ = one.publish_to_topic("jobs/x", body));
    let (of_one, of_two) = (one.deliveries(), two.delivered());
    assert_eq!((of_one.len(), of_two), (1, vec!["b".into()]));
    one.settle(&of_one[0], Disposition::Accepted);
    one.ask_mqtt(MqttRequest::Unsubscribe("$share/g/jobs/#".into())).unwrap();
    node.power_cut();
    assert_eq!(Direct::mqtt(&node, durable("2")).0.delivered(), ["b"]);
    Direct::mqtt(&node, clean("2"));
    assert!(queues(&node).is_empty());
}

#[test]
fn retained_messages_match_wildcards_survive_restarts_and_expire() {
    let node = Node::start();
    let (device, _) = Direct::mqtt(&node, clean("p"));
    for (topic, body) in [
        ("a", "parent"),
        ("a/1", "old"),
        ("a/1", "new"),
        ("a/2", "gone"),
        ("ab", "other"),
        ("$x/1", "hidden"),
    ] {
        device.retain(topic, body);
    }
    node.checkpoint();
    device.retain("a/2", "");
    device.publish_mqtt(mqtt_message("a/3", "brief", Some(5000)), Some("a/3"), None);
    node.power_cut();
    let retained = |filter| {
        let (device, _) = Direct::mqtt(&node, clean("s"));
        device.subscribe(filter, 0).unwrap();
        device.fetch_retained(filter);
        device.delivered()
    };
    assert_eq!(retained("a/#"), ["parent", "new", "brief"]);
    node.advance(5000);
    assert_eq!(
        (retained("+/1"), retained("a"), retained("a/")),
        (vec!["new".into()], vec!["parent".into()], vec![])
    );
    assert_eq!(node.act(|broker| broker.mqtt().retained_totals().0), 4);
    assert_eq!(node.connect().count("amq.leveret.undelivered"), 0);
}

#[test]
fn many_retained_messages_come_in_slices_and_have_a_limit() {
    let mut settings = Settings::default();
    settings.mqtt.retained_max_bytes = 300_000;
    let node = Node::with(settings);
    let (device, _) = Direct::mqtt(&node, clean("d"));
    let count = (0..)
        .take_while(|it| device.retain(&format!("t/{it}"), "m") == Some(PublishOutcome::Unroutable))
        .count();
    assert!((1000..1500).contains(&count), "{count}");
    assert_eq!(device.retain("t/0", "n"), Some(PublishOutcome::Unroutable));
    device.subscribe("#", 0).unwrap();
    assert!(device.fetch_retained("#") > 1);
    assert_eq!(device.delivered().len(), count);
}

#[test]
fn only_a_client_that_cannot_be_told_has_an_unroutable_message_kept() {
    let node = Node::start();
    for (protocol, kept) in [(Protocol::Mqtt50, 0), (Protocol::Mqtt311, 1)] {
        assert_eq!(
            Direct::open(&node, protocol).publish_to_topic("a", "m"),
            Some(PublishOutcome::Unroutable)
        );
        assert_eq!(node.connect().count("amq.leveret.undelivered"), kept);
    }
}

#[test]
fn topic_permissions_name_the_client_id_as_plain_text() {
    let node = Node::start();
    add_user(&node, "fleet", r"^devices\.{client_id}(\.|$)");
    let connect = |connect| {
        let device = Direct::open_as(&node, Protocol::Mqtt50, ("fleet", "fleet"), "/");
        device.ask_mqtt(MqttRequest::Connect(connect)).map(|_| device)
    };
    let device = connect(clean("a?")).unwrap();
    for number in (0..12).chain(0..12) {
        assert_eq!(
            device.publish_to_topic(&format!("devices/a?/{number}"), "m"),
            Some(PublishOutcome::Unroutable)
        );
        assert_eq!(device.publish_to_topic("devices/a/1", "m"), Some(PublishOutcome::Refused));
    }
    assert!(device.subscribe("devices/a?/#", 0).is_ok() && device.subscribe("devices/#", 0).is_err());
    assert!(connect(clean("#")).unwrap().subscribe("devices/#", 0).is_err());
    assert!(connect(MqttConnect { will: will("devices/b", "m", 0), ..clean("a") }).is_err());

    let (owner, _) = Direct::mqtt(&node, durable("all"));
    owner.subscribe("#", 1).unwrap();
    assert_eq!(connect(durable("all")).err().map(|error| error.kind), Some(ErrorKind::AccessRefused));
    assert_eq!(owner.publish_to_topic("a", "it is still connected"), Some(PublishOutcome::Routed));
}

#[test]
fn a_port_chooses_the_virtual_host_whose_deletion_takes_sessions_and_retained_messages() {
    let node = Node::start();
    node.call(|broker| broker.put_vhost(&VhostSpec { name: "iot".into(), ..VhostSpec::default() })).unwrap();
    node.call(|broker| broker.put_permission(&Permission::new("iot", "guest", ".*", ".*", ".*").unwrap()))
        .unwrap();
    node.call(|broker| broker.put_global_parameter("mqtt_port_to_vhost_mapping", r#"{"1883": "iot"}"#))
        .unwrap();
    let device = Direct::open_as(&node, Protocol::Mqtt311, ("guest", "guest"), "");
    device.ask_mqtt(MqttRequest::Connect(MqttConnect { will: will("w", "m", 60), ..durable("d") })).unwrap();
    device.retain("a", "m");
    assert_eq!(node.act(|broker| broker.mqtt().session_ids(Some("iot")).len()), 1);
    node.call(|broker| broker.remove_vhost("iot")).unwrap();
    node.advance(60_000);
    node.power_cut();
    assert_eq!(
        node.act(|broker| (broker.mqtt().session_count(), broker.mqtt().retained_totals())),
        (0, (0, 0))
    );
}

#[test]
fn a_dropped_duplicate_does_not_roll_the_retained_message_back() {
    let node = Node::start();
    let window =
        [("x-deduplication-window", Value::text("1h")), ("x-deduplication-header", Value::text("k"))];
    node.connect().declare_with("all", &window);
    node.connect().bind("all", "amq.topic", "#");
    let (device, _) = Direct::mqtt(&node, clean("d"));
    for body in ["old", "new", "old"] {
        let headers = arguments(&[("k", Value::text(body))]);
        let properties = Properties { headers: Some(headers.as_table()), ..*PERSISTENT }.encode();
        let publish = Publish::new(b"amq.topic", b"a", &properties, body.as_bytes());
        device.publish_mqtt(StoredPublish::new(&publish, &mut Default::default()), Some("a"), None);
    }
    device.subscribe("a", 0).unwrap();
    device.fetch_retained("a");
    assert_eq!(device.delivered(), ["new"]);
}

#[test]
fn retained_copies_wait_for_their_client_and_not_for_an_alarm() {
    let node = Node::start();
    let limits = [("x-max-length", Value::Integer(5)), ("x-overflow", Value::text("reject-publish"))];
    node.connect().declare_with("mqtt-subscription-dqos1", &limits);
    let (device, _) = Direct::mqtt(&node, durable("d"));
    (0..20).for_each(|number| _ = device.retain(&format!("t/{number}"), "m"));
    device.call(SessionRequest::SetCredit(CreditScope::Session, Credit(1))).unwrap();
    device.subscribe("#", 1).unwrap();
    node.call(|broker| broker.set_alarm(Some("low on disk".into())));
    let (mut after, mut delivered, mut is_done) = (None, 0, false);
    while delivered < 20 {
        if !is_done
            && let Ok(Reply::Mqtt(reply)) =
                device.ask_mqtt(MqttRequest::SendRetained { filter: "#".into(), after: after.clone() })
            && let MqttReply::RetainedSent(last) = *reply
        {
            (is_done, after) = (last.is_none(), last);
        }
        device.settle(&device.deliveries().pop().expect("a copy is lost"), Disposition::Accepted);
        delivered += 1;
    }
}

#[test]
fn another_user_needs_permissions_to_end_a_session_or_to_get_its_messages() {
    let node = Node::start();
    ["al", "bo", "nobody"].iter().for_each(|name| add_user(&node, name, r"^{username}\."));
    node.call(|broker| broker.put_permission(&Permission::new("/", "nobody", "^$", "^$", "^$").unwrap()))
        .unwrap();
    let connect = |user, connect| {
        let device = Direct::open_as(&node, Protocol::Mqtt50, (user, user), "/");
        device.ask_mqtt(MqttRequest::Connect(connect)).map(|_| device)
    };
    let al = connect("al", durable("d")).unwrap();
    assert!(connect("nobody", clean("d")).is_err());
    al.subscribe("al/#", 1).unwrap();
    al.publish_to_topic("al/secret", "m");
    al.ask_mqtt(MqttRequest::Unsubscribe("al/#".into())).unwrap();
    al.vanish();
    assert!(connect("bo", durable("d")).is_err());
    assert_eq!(connect("al", durable("d")).unwrap().delivered(), ["m"]);
}
