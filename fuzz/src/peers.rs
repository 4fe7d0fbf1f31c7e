//! What one node sends another: the frame of a request, and the lists between a gateway and the leader. What is
//! accepted must come out the same each time that it is written again, and no list may upset a gateway.

use futures_lite::future::block_on;
use leveret_gateway::{FromLeader, Gateway, Message, Settings, ToLeader, decode, encode};
use leveret_model::{
    ConnectionId, ConnectionRequest, ErrorKind, Event, Events, Flow, Input, Operation, Output, Properties,
    Publish, PublishRun, Reply, Request, RequestHeader, RequestProgress, SessionRequest, Time, Token,
};
use leveret_replication::reencode_request;

const REQUESTS: [&str; 6] = [
    r#""report""#,
    r#"{"attach":{"node":1,"run":2}}"#,
    r#"{"bodies":{"keys":[1,2],"entries":3}}"#,
    r#"{"join":{"id":1,"member":{"name":"a","address":"a:1"}}}"#,
    r#"{"vote":{"vote":{"leader_id":{"term":2,"voted_for":1},"committed":false},"last_log_id":null}}"#,
    r#"{"append":[{"vote":{"leader_id":{"term":2,"voted_for":1},"committed":true},"prev_log_id":null,"leader_commit":null,
       "entries":[{"log_id":{"leader_id":2,"index":0},"payload":{"Normal":{}}}]},{"run":1,"term":2,"entries":3}]}"#,
];

/// The first byte says what the rest is.
pub fn check(input: &[u8]) {
    let Some((kind, rest)) = input.split_first() else { return };
    match kind % 4 {
        0 => _ = check_frame(rest),
        1 => _ = rest.split_first().map(|(&blobs, contents)| check_frame(&frame(blobs, contents))),
        2 => {
            for message in check_list::<ToLeader>(rest) {
                if let ToLeader::Requests(_, requests) = message {
                    submit_again(&requests.inputs());
                }
            }
        }
        _ => give_to_a_gateway(check_list(rest)),
    }
}

/// With a right length and checksum, which a fuzzer would not find.
fn frame(blobs: u8, contents: &[u8]) -> Vec<u8> {
    let (length, checksum) = (contents.len() as u64, crc32fast::hash(contents));
    [&length.to_le_bytes()[..], &u32::from(blobs).to_le_bytes(), &checksum.to_le_bytes(), contents].concat()
}

fn check_frame(frame: &[u8]) -> std::io::Result<()> {
    let written = block_on(reencode_request(frame))?;
    assert_eq!(block_on(reencode_request(&written)).unwrap(), written);
    Ok(())
}

fn check_list<T: Message>(bytes: &[u8]) -> Vec<T> {
    let Ok(list) = decode::<T>(bytes) else { return Vec::new() };
    let written = encode(list);
    assert_eq!(encode(decode::<T>(&written).unwrap()), written);
    decode(&written).unwrap()
}

/// A leader takes a run apart if it has had some of it.
fn submit_again(inputs: &[Input<'_>]) {
    for input in inputs {
        if let Input::Run(run) = input {
            assert_eq!(run.requests().count() as u64, input.request_count());
        }
    }
}

fn busy_gateway() -> Gateway {
    let settings = Settings { failover_timeout_ms: 5000, handshake_timeout_ms: 1000, memory_bytes: 1 << 20 };
    let mut gateway = Gateway::new(settings, Time(0));
    gateway.attach();
    let id = gateway.accept(([127, 0, 0, 1], 1).into(), ([127, 0, 0, 1], 5672).into(), None);
    let (header, properties) =
        (RequestHeader { session: 1, ..RequestHeader::default() }, Properties::default().encode());
    let publish = Publish::new(b"", b"orders", &properties, b"body");
    let run = PublishRun::gather(header, &publish, [(&properties[..], &b"body"[..]); 8].into_iter(), Time(1));
    let inputs = vec![
        Request {
            header: RequestHeader::default(),
            operation: Operation::Connection(ConnectionRequest::Greet(None, Default::default())),
        }
        .into(),
        Request { header, operation: Operation::Session(SessionRequest::Open) }.into(),
        Request { header, operation: Operation::Publish(publish) }.into(),
        Input::Run(run.unwrap()),
    ];
    gateway.submit(id, inputs, 0);
    gateway
}

fn give_to_a_gateway(list: Vec<FromLeader>) {
    let mut gateway = busy_gateway();
    list.into_iter().for_each(|message| gateway.receive(message));
    gateway.work();
    gateway.attach();
    check_list::<ToLeader>(&encode(gateway.take_for_leader()));
}

fn request_seeds() -> impl Iterator<Item = Vec<u8>> {
    REQUESTS.into_iter().map(|request| {
        let message = format!(r#"{{"to":[1,2],"request":{request}}}"#).into_bytes();
        let has_batch = request.contains("Normal");
        if has_batch {
            [&[1, 4, 0, 0, 0][..], &message, &[0; 4]].concat()
        } else {
            [&[0][..], &message].concat()
        }
    })
}

pub fn seeds() -> Vec<Vec<u8>> {
    let (id, token) = (ConnectionId(1), Token::default());
    let events = vec![
        Event::Reply { session: 0, token, reply: Reply::Greeting { cluster_name: "leveret".into() } },
        Event::Progress { session: 1, requests: RequestProgress { done: 2, released: 1 } },
        Event::ConnectionClosed { token, error: ErrorKind::Forced.because("maintenance") },
    ];
    let outputs = [
        Output::Events(Events { events, bytes: 100 }),
        Output::Flow(Flow::Paused),
        Output::Shed,
        Output::Close,
    ];
    let mut from_leader = Vec::from(outputs.map(|output| FromLeader::Output(id, output)));
    from_leader
        .extend([FromLeader::Heartbeat { output_wait_ms: 1 }, FromLeader::Refused(id, "expired".into())]);

    let mut seeds = vec![
        [&[2][..], &encode(busy_gateway().take_for_leader())].concat(),
        [&[3][..], &encode(from_leader)].concat(),
    ];
    for seed in request_seeds() {
        seeds.extend([[&[0][..], &frame(seed[0], &seed[1..])].concat(), [&[1][..], &seed].concat()]);
    }
    seeds
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seeds_are_requests_that_a_node_accepts() {
        request_seeds().for_each(|seed| check_frame(&frame(seed[0], &seed[1..])).unwrap());
    }
}
