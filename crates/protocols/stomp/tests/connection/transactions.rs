use super::*;

fn control(command: &str, name: &str) -> String {
    format!("{command}\ntransaction:{name}\n\n\0")
}

fn send_in(name: &str, body: &str, more: &str) -> String {
    format!("SEND\ndestination:/topic/t\ntransaction:{name}\n{more}\n{body}\0")
}

#[test]
fn a_transaction_is_one_request_and_its_receipts_follow_that() {
    let mut client = Client::connected();
    client.subscribe("s", "client");
    client.tell(&[delivery("s", 1), delivery("s", 2), delivery("s", 3)]);
    let frames = [
        control("BEGIN", "x"),
        control("BEGIN", "y"),
        send_in("x", "a", "receipt:a\n"),
        send_in("y", "b", "receipt:never\n"),
        client.settlement("ACK", "s", 2, "transaction:x\n"),
        client.settlement("NACK", "s", 3, "transaction:x\n"),
        control("ABORT", "y"),
    ];
    assert!(client.send(frames.concat()).is_empty());
    let asked = client.send("COMMIT\ntransaction:x\nreceipt:c\n\n\0");
    assert_eq!(asked, ["commit a, Accepted 1, Accepted 2, Failed 3"]);
    assert_eq!(client.answer(), receipts(&["a", "c"]));
}

#[test]
fn its_queues_are_ensured_at_the_commit() {
    let mut client = Client::connected();
    let send = "SEND\ndestination:q\ntransaction:x\n\nm\0";
    assert_eq!(client.send(control("BEGIN", "x") + send + send), ["declare q"]);
    assert_eq!(client.send(control("COMMIT", "x")), ["ensure q", "commit m, m"]);
}

#[test]
fn a_refused_frame_fails_its_transaction() {
    for refused in [send_in("x", "b", "priority:high\n"), control("BEGIN", "x"), control("ACK", "x")] {
        let mut client = Client::connected();
        client.send(control("BEGIN", "x") + &send_in("x", "a", ""));
        assert!(!client.error_for(refused).1);
        assert_eq!(client.error_for(control("COMMIT", "x")), ("Bad transaction".into(), false));
        assert_eq!(client.connection.held_bytes(), 0);
    }
}

#[test]
fn an_ended_subscriptions_messages_go_back_only_after_the_transactions_that_ack_some() {
    let mut client = Client::connected();
    client.subscribe("s", "client-individual");
    client.tell(&[delivery("s", 1), delivery("s", 2)]);
    let ack = client.settlement("ACK", "s", 2, "transaction:x\n");
    assert_eq!(client.send(control("BEGIN", "x") + &ack + "UNSUBSCRIBE\nid:s\n\n\0"), ["cancel"]);
    client.answer();
    assert!(client.asked().is_empty());
    assert_eq!(client.send(control("COMMIT", "x")), ["commit Accepted 2", "Released ..1"]);
}

#[test]
fn nothing_is_committed_if_a_message_was_acked_elsewhere_meanwhile() {
    let mut client = Client::connected();
    client.subscribe("s", "client");
    client.tell(&[delivery("s", 1)]);
    client.send(
        control("BEGIN", "x") + &client.settlement("ACK", "s", 1, "transaction:x\n") + &client.ack("s", 1),
    );
    assert_eq!(client.send(control("COMMIT", "x")), ["abort"]);
}

#[test]
fn open_transactions_are_counted_and_bounded() {
    let mut client = Client::connected();
    let send = send_in("x", &"m".repeat(3 << 20), "");
    client.send(control("BEGIN", "x") + &send.repeat(10));
    assert!((30 << 20..31 << 20).contains(&client.connection.held_bytes()));
    assert_eq!(client.error_for(send), ("Transaction too large".into(), true));
    client.connection.abandon_input();
    assert_eq!(client.connection.held_bytes(), 0);
}

#[test]
fn an_ack_for_another_subscription_does_not_keep_an_ended_ones_messages() {
    let mut client = Client::connected();
    ["s", "t"].into_iter().for_each(|id| client.subscribe(id, "client-individual"));
    client.tell(&[delivery("s", 1), delivery("t", 2)]);
    let ack = client.settlement("ACK", "t", 2, "transaction:x\n");
    assert_eq!(
        client.send(control("BEGIN", "x") + &ack + "UNSUBSCRIBE\nid:s\n\n\0"),
        ["cancel", "Released 1"]
    );
}
