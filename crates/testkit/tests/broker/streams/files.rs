//! Where a stream's chunks lie on the disk.

use super::*;

#[test]
fn chunks_among_acked_messages_move_to_stream_files_which_go_with_the_stream() {
    let (node, client) = with_stream(Node::unaudited(), &[]);
    let stream_files =
        || node.files().iter().filter(|path| path.to_string_lossy().contains("stream-")).count();
    client.declare("work");
    for body in numbered(0..100, 1000) {
        client.publish("log", body);
        client.publish("work", vec![0; 20_000]);
        client.ack(client.get("work").unwrap().tag());
    }
    node.reclaim();
    assert!(stream_files() > 0);
    node.power_cut();
    assert_eq!(stream_contents(&node, "/", "log"), Vec::from_iter((0..).zip(numbers(0..100))));

    node.connect().delete("log");
    node.reclaim();
    assert_eq!(stream_files(), 0);
}
