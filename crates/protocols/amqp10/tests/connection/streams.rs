use super::*;

/// The stream `s` has the numbers below `count`, and link 0 receives from it with these filters.
fn reading(count: u32, filters: &[(&str, &str, Data)]) -> (Client, Data) {
    let mut client = Client::new();
    client.declare("s", &[("x-queue-type", leveret_model::Value::text("stream"))]);
    client.fill_with("s", (0..count).map(|n| message(properties().with(3, Data::String(n.to_string())), n)));
    let filters =
        filters.iter().map(|(key, kind, value)| (*key, Data::described(Data::symbol(kind), value.clone())));
    let attach =
        client.attach(attach_receiver(0, source("/queues/s").with(7, Data::map(Data::Symbol, filters))));
    (client, attach.at(5).at(7).clone())
}

fn from(start: impl Into<Data>) -> (&'static str, &'static str, Data) {
    ("start", "rabbitmq:stream-offset-spec", start.into())
}

fn ending_in(suffix: &str) -> (&'static str, &'static str, Data) {
    (
        "subject",
        "amqp:properties-filter",
        Data::map(Data::Symbol, [("subject", Data::String(format!("&s:{suffix}")))]),
    )
}

#[test]
fn a_receiver_starts_at_its_offset_and_keeps_within_its_credit() {
    let (mut client, _) = reading(10, &[from(Value::ULong(7))]);
    assert_eq!(client.send([flow(0, 0, 2)]), ["transfer 0 id=0 7", "transfer 0 id=1 8"]);
    assert_eq!(client.section(1, 0x72).get("x-stream-offset").text(), "8");
    assert_eq!(
        client.send([flow(0, 2, 5).with(8, true)]),
        ["transfer 0 id=2 9", "flow 0 count=7 credit=0 drained"]
    );
}

#[test]
fn only_the_filters_in_force_are_echoed() {
    let (_, echoed) = reading(0, &[from("first"), ("other", "x:unknown", true.into()), ending_in("0")]);
    assert_eq!(["start", "other", "subject"].map(|key| *echoed.get(key) != Data::Null), [true, false, true]);
    let filters = Data::map(Data::Symbol, [("rabbitmq:stream-offset-spec", "first".into())]);
    let attach = Client::new().attach(attach_receiver(0, source("/queues/q").with(7, filters)));
    assert_eq!(*attach.at(5).at(7), Data::Map(Vec::new()));
}

#[test]
fn what_a_filter_leaves_out_costs_no_credit_and_few_round_trips() {
    let (mut client, _) = reading(3000, &[from("first"), ending_in("999")]);
    client.broker.follow_ups = 0;
    assert_eq!(client.send([flow(0, 0, 1)]), ["transfer 0 id=0 999"]);
    assert!(client.broker.follow_ups < 20, "{}", client.broker.follow_ups);
    let lines = client.send([flow(0, 1, 5).with(8, true)]);
    assert_eq!(lines, ["transfer 0 id=1 1999", "transfer 0 id=2 2999", "flow 0 count=6 credit=0 drained"]);
    assert_eq!(client.fill_with("s", [message(properties().with(3, "999"), "new")]), NOTHING);
    assert_eq!(client.send([flow(0, 6, 1)]), ["transfer 0 id=3 new"]);
}

#[test]
fn what_is_read_ahead_waits_for_credit_in_its_order() {
    let (mut client, _) = reading(2000, &[from("first"), ending_in("0")]);
    for count in 0..199 {
        let drains = count % 3 == 0;
        let mut expected = vec![format!("transfer 0 id={count} {}", count * 10)];
        expected.extend(drains.then(|| format!("flow 0 count={} credit=0 drained", count + 1)));
        assert_eq!(client.send([flow(0, count, 1).with(8, drains)]), expected);
    }
    assert_eq!(client.send([detach(0)]), ["detach 0"]);
    assert_eq!(client.counts("s").unwrap().1, 0);
}

#[test]
fn an_empty_filter_value_counts_as_unfiltered() {
    let wanted = ("values", "rabbitmq:stream-filter", "eu".into());
    let (mut client, _) = reading(0, &[wanted, ("others", "rabbitmq:stream-match-unfiltered", true.into())]);
    client.send([flow(0, 0, 5)]);
    let messages = [("eu", "a"), ("us", "b"), ("", "c")].map(|(value, body)| {
        let annotations = Data::map(Data::Symbol, [("x-stream-filter-value", value.into())]);
        [Data::described(Value::ULong(0x72), annotations), Data::described(Value::ULong(0x77), body)]
            .map(|it| it.encode())
            .concat()
    });
    assert_eq!(client.fill_with("s", messages), ["transfer 0 id=0 a", "transfer 0 id=1 c"]);
}

#[test]
fn a_costly_filter_takes_turns_and_a_drain_waits_for_it() {
    let sql = format!("{} OR p.subject LIKE '%7'", ["p.subject LIKE '%a_b%'"; 20].join(" OR "));
    let (mut client, _) = reading(0, &[("sql-filter", "amqp:sql-filter", Data::String(sql))]);
    let subject = |n| Data::String(format!("{}{n}", "x".repeat(20_000)));
    client.fill_with("s", (0..40).map(|n| message(properties().with(3, subject(n)), n)));
    client.broker.follow_ups = 0;
    let lines = client.send([flow(0, 0, 3).with(8, true)]);
    assert_eq!(lines[..3], ["transfer 0 id=0 7", "transfer 0 id=1 17", "transfer 0 id=2 27"]);
    assert_eq!(lines[3..], ["flow 0 count=3 credit=0 drained"]);
    assert!(client.broker.follow_ups >= 8, "{}", client.broker.follow_ups);
    assert_eq!(
        client.send([flow(0, 3, 5).with(8, true)]),
        ["transfer 0 id=3 37", "flow 0 count=8 credit=0 drained"]
    );
}

#[test]
fn what_is_available_of_a_stream_is_what_the_receiver_has_not_read() {
    let (mut client, _) = reading(10, &[from("first")]);
    for (count, credit, available) in [(0, 4, "6"), (4, 20, "0")] {
        client.send([flow(0, count, credit).with(8, true)]);
        assert_eq!(client.frames.last().unwrap().performative.at(7).text(), available);
    }
}
