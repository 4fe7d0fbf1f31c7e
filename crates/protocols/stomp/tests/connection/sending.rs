use leveret_model::{Error, Properties, TableBuf, Value};

use super::*;

fn send_to(destination: &str, more: &str) -> String {
    format!("SEND\ndestination:{destination}\n{more}\nm\0")
}

#[test]
fn each_destination_has_its_route() {
    let routes = [
        ("/amq/queue/a%2Fb%25", "/a/b%25"),
        ("/reply-queue/a/b", "/a/b"),
        ("/topic/a.b", "amq.topic/a.b"),
        ("/exchange/x", "x/"),
        ("/exchange/x/", "x/"),
        ("/exchange/x%2F/k%2F", "x//k/"),
    ];
    for (destination, route) in routes {
        assert_eq!(Client::connected().send(send_to(destination, "")), [format!("publish {route} m")]);
    }
}

#[test]
fn a_send_that_cannot_be_published_changes_nothing_and_leaves_the_connection_open() {
    let long = "x".repeat(256);
    let cases = [
        (send_to(&long, ""), "Invalid destination"),
        (send_to(r"/queue/a\nb", ""), "Invalid destination"),
        (send_to("/queues/q", ""), "Unknown destination"),
        (send_to("q", "priority:256\n"), "Processing error"),
        (send_to("q", "timestamp:today\n"), "Processing error"),
        (send_to("q", &format!("correlation-id:{long}\n")), "Invalid header"),
        (send_to("q", &format!("{long}:1\n")), "Invalid header"),
        (send_to("q", "transaction:none\n"), "Bad transaction"),
    ];
    for (frame, message) in cases {
        let mut client = Client::connected();
        assert_eq!(client.send(&frame), ["echo"]);
        assert!(client.answer().starts_with(&format!("ERROR\nmessage:{message}\n")), "{frame}");
        assert_eq!(client.connection.held_bytes(), 0);
    }
}

#[test]
fn the_first_of_a_repeated_header_counts_among_few_and_among_many() {
    for count in [1, 50] {
        let repeated: String =
            ["1", "2"].iter().flat_map(|value| (0..count).map(move |n| format!("h{n}:{value}\n"))).collect();
        let mut client = Client::connected();
        client.send(send_to("q", &format!("{repeated}type:a\ntype:b\nreceipt:r\ncontent-length:1\n")));
        let expected =
            (0..count).fold(TableBuf::default(), |all, n| all.with(format!("h{n}"), Value::text("1")));
        let expected =
            Properties { headers: Some(expected.as_table()), kind: Some(b"a"), ..Properties::default() };
        assert_eq!(Properties::parse(client.published().envelope().properties), Ok(expected));
    }
}

#[test]
fn a_queue_is_declared_once_and_then_ensured_once_for_each_read() {
    let mut client = Client::connected();
    let frames = ["a", "b", "a", "a"].map(|queue| send_to(queue, "")).concat();
    let (a, b) = ("publish /a m", "publish /b m");
    assert_eq!(client.send(&frames), ["declare a", a, "declare b", b, a, a]);
    assert!(client.replies().is_empty());
    assert_eq!(client.send(&frames), ["ensure a", a, "ensure b", b, a, a]);
    assert!(client.replies().is_empty());
}

#[test]
fn many_queues_take_bounded_memory_and_those_with_arguments_stay_known() {
    let mut client = Client::connected();
    client.send(send_to("special", "x-max-length:1\n"));
    client.send((0..20_000).map(|n| send_to(&format!("q{n}"), "")).collect::<String>());
    assert!(client.connection.held_bytes() < 2 << 20);
    assert_eq!(client.send(send_to("special", ""))[0], "ensure special");
}

#[test]
fn queue_headers_become_arguments_of_their_types() {
    let mut client = Client::connected();
    let numbers = "x-max-length: 5\nx-delayed-retry-min:1s\nx-delayed-retry-multiplier:1.5\n";
    client.send(send_to(
        "q",
        &format!("{numbers}x-single-active-consumer:True\nx-deduplication-header:key\nx-y:1\n"),
    ));
    let Asked::Session(SessionRequest::DeclareQueue(queue)) = &client.requests[0].1 else { panic!() };
    let expected = TableBuf::of([
        ("x-max-length", Value::Integer(5)),
        ("x-single-active-consumer", Value::Bool(true)),
        ("x-delayed-retry-min", Value::text("1s")),
        ("x-delayed-retry-multiplier", Value::Float(1.5)),
    ]);
    assert_eq!(queue.arguments.table(), expected.as_table());
}

#[test]
fn a_receipt_waits_for_its_confirm() {
    let mut client = Client::connected();
    client.send(
        ["receipt:a\n", "", "receipt:c\n", "receipt:d\n"].map(|more| send_to("/topic/t", more)).concat(),
    );
    assert_eq!(client.tell(&[confirm(3, 3, PublishOutcome::Unroutable)]), receipts(&["a", "c"]));
    assert_eq!(client.tell(&[confirm(4, 1, PublishOutcome::Routed)]), receipts(&["d"]));
    assert_eq!(client.connection.held_bytes(), 0);
}

#[test]
fn no_receipt_follows_a_refusal() {
    for (destination, outcome) in [("/topic/t", PublishOutcome::QueueFull), ("q", PublishOutcome::Unroutable)]
    {
        let mut client = Client::connected();
        let sends = ["a", "b", "c"].map(|id| send_to(destination, &format!("receipt:{id}\n"))).concat();
        client.send(sends + "DISCONNECT\nreceipt:bye\n\n\0");
        let routed = PublishOutcome::Routed;
        let events =
            [vec![confirm(1, 1, routed), confirm(2, 1, outcome), confirm(3, 1, routed)], client.replies()];
        let frames = client.tell(&events.concat());
        let error = frames.strip_prefix(&receipts(&["a"])).unwrap();
        assert!(error.starts_with("ERROR\nmessage:Message refused\n") && error.contains("\nreceipt-id:b\n"));
        assert_eq!(error.matches('\0').count(), 1);
        assert_eq!(client.asked(), ["hangup"]);
    }
}

#[test]
fn an_error_names_only_the_receipt_of_its_own_frame() {
    for (first, names_it) in [("receipt:r\n", true), ("", false)] {
        let mut client = Client::connected();
        client.send(send_to("/topic/t", first) + &send_to("/topic/t", "receipt:r\n"));
        let (token, error) = (client.requests[0].0.token, Error::invalid("no"));
        let frames = client.tell(&[Event::SessionClosed { session: 1, token, error }]);
        assert_eq!(frames.contains("receipt-id:r"), names_it);
    }
}

#[test]
fn a_temporary_queue_holds_up_only_its_first_use() {
    let mut client = Client::connected();
    let request = send_to("/topic/t", "reply-to:/temp-queue/r\n");
    let asked = client.send([&request, &send_to("/topic/u", ""), &request[..9]].concat());
    assert_eq!(asked, ["declare ", "subscribe the last"]);
    assert!(!client.connection.wants_input());
    client.answer();
    assert_eq!(client.asked(), ["publish amq.topic/t m", "publish amq.topic/u m"]);
    assert_eq!(client.send(&request[9..]), ["publish amq.topic/t m"]);
    let message = client.published();
    assert_eq!(Properties::trusted(message.envelope().properties).reply_to, Some(&b"amq.gen-1"[..]));
    assert!(
        client.tell(&[delivery("/temp-queue/r", 1)]).starts_with("MESSAGE\nsubscription:/temp-queue/r\n")
    );
}

#[test]
fn only_a_clear_no_makes_a_message_transient() {
    for (flag, mode) in [("true", 2), ("TRUE", 2), (" true", 2), ("1", 2), ("False", 1), ("0", 1), ("", 1)] {
        let mut client = Client::connected();
        client.send(send_to("q", &format!("persistent:{flag}\n")));
        assert_eq!(Properties::trusted(client.published().envelope().properties).delivery_mode, Some(mode));
    }
}

#[test]
fn the_error_for_a_failed_declaration_names_the_receipt_of_its_send() {
    let mut client = Client::connected();
    client.send(send_to("q", "receipt:r\n"));
    let RequestHeader { session, token, .. } = client.requests[0].0;
    let output = client.tell(&[Event::SessionClosed { session, token, error: Error::invalid("it differs") }]);
    assert!((output + &client.answer()).contains("\nreceipt-id:r\n"));
}
