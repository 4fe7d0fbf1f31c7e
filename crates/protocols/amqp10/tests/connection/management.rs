use super::*;

fn managing() -> Client {
    let mut client = Client::new();
    client.send(attach_management(0));
    client.send([flow(1, 0, 1000)]);
    client
}

fn request(method: &str, path: &str, body: Data) -> Vec<u8> {
    transfer(0, 0).with(4, true).frame(0, &management_request(method, path, body))
}

/// The status and the body.
fn call(client: &mut Client, method: &str, path: &str, body: Data) -> (String, Data) {
    client.send_bytes(&request(method, path, body));
    let properties = client.section(0, 0x73);
    assert_eq!(properties.at(5).text(), "request");
    (properties.at(3).text(), client.section(0, 0x77).undescribed().clone())
}

fn fields<const N: usize>(pairs: [(&str, Data); N]) -> Data {
    Data::map(Data::String, pairs)
}

#[test]
fn each_request_has_its_status() {
    let (mut client, none) = (managing(), Data::Null);
    let binding = |queue: &str| {
        fields([("source", "x".into()), ("destination_queue", queue.into()), ("binding_key", "k".into())])
    };
    for (method, path, body, status) in [
        ("GET", "/queues/new", none.clone(), "404"),
        ("PUT", "/queues/new", fields([]), "201"),
        ("PUT", "/queues/new", fields([("durable", true.into())]), "200"),
        ("PUT", "/queues/new", fields([("auto_delete", true.into())]), "409"),
        ("PUT", "/queues/new", fields([("exclusive", true.into())]), "400"),
        ("PUT", "/queues/new", fields([("colour", true.into())]), "400"),
        ("PUT", "/queues/", fields([]), "400"),
        ("PUT", "/queues/a%0Ab", fields([]), "400"),
        ("PUT", "/queues/amq.mine", fields([]), "403"),
        ("DELETE", "/queues/none/messages", none.clone(), "404"),
        ("DELETE", "/queues/none", none.clone(), "200"),
        ("PUT", "/exchanges/x", fields([]), "204"),
        ("PUT", "/exchanges/x", fields([("type", "topic".into())]), "409"),
        ("PUT", "/exchanges/y", fields([("type", "odd".into())]), "400"),
        ("PUT", "/exchanges/amq.direct", fields([]), "204"),
        ("PUT", "/exchanges/amq.mine", fields([]), "403"),
        ("PUT", "/exchanges/", fields([]), "403"),
        ("POST", "/bindings", binding("new"), "204"),
        ("POST", "/bindings", binding("none"), "400"),
        ("GET", "/bindings?src=none&dstq=none&key=", none.clone(), "200"),
        ("DELETE", "/bindings/src=x;dstq=new;key=k;args=", none.clone(), "204"),
        ("DELETE", "/bindings/nonsense", none.clone(), "400"),
        ("DELETE", "/exchanges/amq.direct", none.clone(), "403"),
        ("DELETE", "/exchanges/x", none.clone(), "204"),
        ("PUT", "/auth/tokens", Value::Binary(b"guest").into(), "204"),
        ("PATCH", "/elsewhere", none.clone(), "400"),
    ] {
        assert_eq!(call(&mut client, method, path, body).0, status, "{method} {path}");
    }
}

#[test]
fn a_queue_is_described_purged_and_deleted() {
    let mut client = managing();
    let arguments = fields([("x-queue-type", "quorum".into()), ("x-max-length", Value::Int(9).into())]);
    call(&mut client, "PUT", "/queues/a%20b", fields([("arguments", arguments)]));
    client.fill("a%20b", &["a", "b"]);
    let (_, queue) = call(&mut client, "GET", "/queues/a%20b", Data::Null);
    assert_eq!(["name", "type", "message_count"].map(|key| queue.get(key).text()), ["a b", "quorum", "2"]);
    assert_eq!(*queue.get("arguments").get("x-max-length"), Value::Int(9).into());
    assert_eq!(
        call(&mut client, "DELETE", "/queues/a%20b/messages", Data::Null).1.get("message_count").text(),
        "2"
    );
    assert_eq!(call(&mut client, "DELETE", "/queues/a%20b", Data::Null).1.get("message_count").text(), "0");
    assert_eq!(client.counts("a b"), None);
}

#[test]
fn a_binding_with_arguments_is_deleted_by_its_location() {
    let mut client = managing();
    for colour in ["red", "blue"] {
        let ends = [
            ("source", "amq.headers".into()),
            ("destination_queue", "q".into()),
            ("binding_key", "a; b".into()),
        ];
        let binding = Data::map(
            Data::String,
            ends.into_iter().chain([("arguments", fields([("colour", colour.into())]))]),
        );
        assert_eq!(call(&mut client, "POST", "/bindings", binding).0, "204");
    }
    let list = |client: &mut Client| {
        call(client, "GET", "/bindings?src=amq.headers&dstq=q&key=a%3B+b", Data::Null).1
    };
    let both = list(&mut client);
    assert_eq!(call(&mut client, "DELETE", &both.at(0).get("location").text(), Data::Null).0, "204");
    assert_eq!(list(&mut client), Data::List(vec![both.at(1).clone()]));
}

#[test]
fn requests_in_one_read_are_carried_out_and_answered_in_order() {
    let mut client = managing();
    let methods = [("PUT", fields([])), ("DELETE", Data::Null), ("GET", Data::Null)];
    client.send_bytes(&methods.map(|(method, body)| request(method, "/queues/new", body)).concat());
    assert_eq!([0, 1, 2].map(|frame| client.section(frame, 0x73).at(3).text()), ["201", "200", "404"]);
}

#[test]
fn a_link_must_be_one_of_a_pair() {
    let (mut client, [sender, _]) = (Client::new(), attach_management(0));
    assert_eq!(
        client.send([sender.clone().with(13, Data::Null), detach(0)])[1],
        "detach 0 amqp:invalid-field"
    );
    client.attach(sender);
    assert_eq!(
        client.send_bytes(&request("GET", "/queues/q", Data::Null)),
        ["detach 0 amqp:precondition-failed"]
    );
}

#[test]
fn a_wrong_token_closes_the_connection() {
    let wrong = request("PUT", "/auth/tokens", Value::Binary(b"wrong").into());
    assert_eq!(managing().send_bytes(&wrong), ["close amqp:unauthorized-access"]);
}
