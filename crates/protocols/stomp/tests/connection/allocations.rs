use super::*;

const MESSAGES: u64 = 2000;

/// Buffers may grow, and a run has its own, but nothing is allocated for each message.
fn assert_few_allocations(step: impl FnOnce()) {
    let count = allocation_counter::measure(step).count_total;
    assert!(count < MESSAGES / 20, "{count} allocations");
}

#[test]
fn sends_receipts_deliveries_and_acks_allocate_nothing_of_their_own() {
    let mut client = Client::connected();
    client.subscribe("s", "client-individual");
    let send = "SEND\ndestination:/queue/q\npersistent:true\nat:12\\c00\n\
        receipt:0d5a7c1e-6f0b-4c57-9a3e-2b8f4d6e1c90\n\nbody\0";
    client.send(send);
    let message = client.published();
    let deliveries: Vec<_> = (1..=MESSAGES).map(|tag| delivery_of("s", tag, message.clone())).collect();
    let acks: String = (1..=MESSAGES).map(|tag| client.ack("s", tag)).collect();
    let (sends, confirms) =
        (send.repeat(MESSAGES as usize), [confirm(MESSAGES, MESSAGES, PublishOutcome::Routed)]);

    let (connection, mut inputs, mut out) =
        (&mut client.connection, InputList::default(), Outbound::default());
    assert_few_allocations(|| {
        assert_eq!(connection.decode(sends.as_bytes(), Time(1), &mut inputs), sends.len())
    });
    assert_few_allocations(|| connection.encode(&confirms, Time(1), &mut out));
    assert_few_allocations(|| connection.encode(&deliveries, Time(1), &mut out));
    assert_few_allocations(|| {
        assert_eq!(connection.decode(acks.as_bytes(), Time(1), &mut inputs), acks.len())
    });
    let requests: u64 = inputs.take().iter().map(Input::request_count).sum();
    assert_eq!(requests, 1 + MESSAGES + 1, "the queue, the publishes, and all the acks");
}
