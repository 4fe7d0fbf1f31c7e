//! Who closes the socket at the end of a connection.

use leveret_amqp091::method::ConnectionClose;

use crate::support::{Broker, Wire, written};

#[test]
fn a_client_that_asks_to_close_may_close_its_socket_first() {
    let broker = Broker::start();
    let mut other = Wire::open(&broker, 0);
    let is_left_open = |_| {
        let mut wire = Wire::open(&broker, 0);
        wire.write(&written(ConnectionClose { reply_code: 200, ..Default::default() }, 0));
        wire.expect("connection.close-ok").unwrap();
        (0..3).for_each(|_| other.catch_up().unwrap());
        let is_open = !wire.has_ended();
        assert_eq!(wire.rest(), b"", "the broker closes it in the end");
        is_open
    };
    // A busy machine can use up the client's time in one try.
    assert!((0..5).any(is_left_open));
}
