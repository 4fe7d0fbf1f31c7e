//! A gateway without a leader: how long it waits, and how much it keeps.

use leveret_gateway::{FromLeader, Gateway, Settings, ToLeader, encode};
use leveret_model::{
    ConnectionId, ConnectionRequest, ErrorKind, Event, Events, Flow, Operation, Output, Request,
    RequestHeader, Time,
};

const FAILOVER_TIMEOUT_MS: u64 = 5000;
const MEMORY_BYTES: usize = 64 << 10;

fn gateway() -> Gateway {
    let settings = Settings {
        failover_timeout_ms: FAILOVER_TIMEOUT_MS,
        handshake_timeout_ms: 1000,
        memory_bytes: MEMORY_BYTES,
    };
    Gateway::new(settings, Time(0))
}

fn ask(gateway: &mut Gateway, id: ConnectionId) -> Flow {
    let operation = Operation::Connection(ConnectionRequest::Greet(None, Default::default()));
    gateway.submit(id, vec![Request { header: RequestHeader::default(), operation }.into()], 0)
}

/// It has said enough to be told why it is closed.
fn connect(gateway: &mut Gateway) -> ConnectionId {
    let id = gateway.accept(([127, 0, 0, 1], 1).into(), ([127, 0, 0, 1], 5672).into(), None);
    assert_eq!([ask(gateway, id), ask(gateway, id)], [Flow::Open; 2]);
    id
}

fn closures(gateway: &mut Gateway) -> Vec<(ConnectionId, String)> {
    let mut closures = Vec::new();
    gateway.work();
    gateway.take_outputs(|id, output| {
        let Output::Events(group) = output else { return };
        for event in group.events {
            if let Event::ConnectionClosed { error, .. } = event {
                assert_eq!(error.kind, ErrorKind::Forced);
                closures.push((id, error.to_string()));
            }
        }
    });
    closures
}

#[test]
fn the_wait_for_a_leader_counts_from_its_last_heartbeat() {
    let mut gateway = gateway();
    let id = connect(&mut gateway);
    gateway.set_time(Time(4000));
    gateway.receive(FromLeader::Heartbeat { output_wait_ms: 0 });
    gateway.set_leaderless_cause("no majority".into());

    gateway.set_time(Time(4000 + FAILOVER_TIMEOUT_MS - 1));
    assert_eq!(closures(&mut gateway), []);
    gateway.set_time(Time(4000 + FAILOVER_TIMEOUT_MS));
    let late = connect(&mut gateway);
    let closed = closures(&mut gateway);
    assert_eq!(closed.iter().map(|(id, _)| *id).collect::<Vec<_>>(), [id, late]);
    assert!(closed.iter().all(|(_, text)| text.contains("no majority")), "{closed:?}");
}

#[test]
fn each_leader_is_sent_all_that_none_has_answered() {
    let mut gateway = gateway();
    connect(&mut gateway);
    for _ in 0..2 {
        gateway.attach();
        let list = gateway.take_for_leader();
        let firsts = list
            .iter()
            .filter_map(|it| if let ToLeader::Requests(_, it) = it { Some(it.first) } else { None });
        assert_eq!(firsts.collect::<Vec<_>>(), [0, 1]);
        gateway.detach();
    }
}

#[test]
fn a_client_is_paused_long_before_memory_runs_out() {
    let mut gateway = gateway();
    let id = connect(&mut gateway);
    assert!((0..MEMORY_BYTES / 128).any(|_| ask(&mut gateway, id) == Flow::Paused));
    assert_eq!(closures(&mut gateway), []);
}

#[test]
fn past_client_memory_the_connection_that_holds_most_is_closed() {
    let mut gateway = gateway();
    let [small, large] = [(); 2].map(|()| connect(&mut gateway));
    gateway.hold_input(small, MEMORY_BYTES / 4);
    gateway.hold_input(large, MEMORY_BYTES);
    let [(id, text)] = &closures(&mut gateway)[..] else { panic!("one is to be closed") };
    assert!(*id == large && text.contains("client_memory"), "{text}");
}

#[test]
fn the_size_that_events_claim_is_not_allocated() {
    let claim = || {
        FromLeader::Output(ConnectionId(1), Output::Events(Events { events: Vec::new(), bytes: usize::MAX }))
    };
    assert!(encode(vec![claim(), claim()]).len() < 100);
}
