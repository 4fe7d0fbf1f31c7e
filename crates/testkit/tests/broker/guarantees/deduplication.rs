//! Duplicates are dropped and acked.

use super::*;

const WINDOW: [(&str, Value<'_>); 1] = [("x-deduplication-window", Value::Text(b"1m"))];

#[test]
fn a_key_is_held_in_the_queue_and_for_the_window_after_its_ack() {
    let interludes: [fn(&Node); 4] = [|_| (), Node::power_cut, Node::restart, Node::reclaim];
    for interlude in interludes {
        let node = Node::start();
        node.connect().declare_with("orders", &WINDOW);
        let resend_and_drain = || {
            interlude(&node);
            send(&node.connect(), "orders", "m");
            node.connect().drain("orders").len()
        };
        send(&node.connect(), "orders", "m");
        node.advance(600_000);
        assert_eq!(resend_and_drain(), 1);
        node.advance(59_999);
        assert_eq!(resend_and_drain(), 0);
        node.advance(1);
        assert_eq!(resend_and_drain(), 1);
    }
}

#[test]
fn a_duplicate_is_acked_only_once_the_first_copy_is_durable() {
    let node = Node::start();
    let (first, second) = (node.connect(), node.connect());
    first.declare_with("orders", &WINDOW);
    second.call(ConfirmSelect::default());
    node.set_syncing(false);
    send(&first, "orders", "m");
    send(&second, "orders", "m");
    assert!(second.heard().is_empty());
    node.set_syncing(true);
    assert_eq!((second.heard(), first.count("orders")), (vec!["basic.ack"], 1));
}

#[test]
fn a_key_is_free_after_anything_but_an_ack() {
    let node = Node::start();
    let client = node.connect();
    let limits = [("x-max-length", Value::Integer(1)), ("x-overflow", text("reject-publish"))];
    client
        .declare_with("orders", &[WINDOW[0], ("x-message-ttl", Value::Integer(1000)), limits[0], limits[1]]);
    let endings: [&dyn Fn(); 3] =
        [&|| client.purge("orders"), &|| client.reject(client.get("orders").unwrap().tag()), &|| {
            node.advance(1000)
        }];
    for ending in endings {
        send(&client, "orders", "m");
        send(&client, "orders", "refused");
        node.checkpoint();
        assert_eq!(client.count("orders"), 1);
        ending();
    }
    send(&client, "orders", "refused");
    assert_eq!(client.drain("orders"), ["refused"]);
}

#[test]
fn the_plugins_form_reads_its_header() {
    let client = Node::start().connect();
    client.declare_with("orders", &[("x-message-deduplication", Value::Bool(true))]);
    for (id, key) in [("a", Value::Integer(7)), ("b", text("7")), ("c", Value::Void), ("c", Value::Void)] {
        send_with(&client, "", "orders", id, &[("x-deduplication-header", key)]);
    }
    assert_eq!(client.drain("orders"), ["a", "c", "c"]);
    send_with(&client, "", "orders", "d", &[("x-deduplication-header", text("7"))]);
    assert_eq!(client.drain("orders"), ["d"]);
}

#[test]
fn an_answer_of_the_index_holds_although_a_checkpoint_comes_between() {
    let node = Node::start();
    let (slow, letters) = (node.connect(), node.connect());
    slow.declare_with("orders", &WINDOW);
    slow.declare_with("side", &dead_letters_to("orders", &[]));
    send(&letters, "side", "m");
    node.set_paging(false);
    send(&slow, "orders", "m");
    let unanswered = node.act(|broker| broker.disk().take_lookup()).unwrap();
    letters.reject(letters.get("side").unwrap().tag());
    node.checkpoint();
    node.call(|broker| broker.disk().looked_up(unanswered));
    assert_eq!(slow.count("orders"), 1);
}

#[test]
fn a_transaction_drops_duplicates_of_its_own_and_of_earlier_messages() {
    let node = Node::start();
    let client = node.connect();
    client.declare_with("orders", &WINDOW);
    send(&client, "orders", "old");
    node.checkpoint();
    client.call(TxSelect {});
    ["new", "old", "new"].into_iter().for_each(|id| send(&client, "orders", id));
    client.call(TxCommit {});
    assert_eq!(client.drain("orders"), ["old", "new"]);
}
