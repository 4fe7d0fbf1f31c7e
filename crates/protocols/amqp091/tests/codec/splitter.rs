use fastrand::Rng;
use leveret_amqp091::ReplyCode::{FrameError, ResourceError, UnexpectedFrame};
use leveret_amqp091::frame::{TYPE_BODY, TYPE_HEADER, TYPE_HEARTBEAT, TYPE_METHOD};
use leveret_amqp091::method::BasicPublish;
use leveret_amqp091::{Command, Commands, ReplyCode, Splitter};

use crate::streams::{LIMITS, Seen, ack, header, method, random_stream, raw, split};

fn publish(channel: u16) -> Vec<u8> {
    method(channel, &BasicPublish::default())
}

fn announce(channel: u16, body_size: usize) -> Vec<u8> {
    [publish(channel), header(channel, &[0, 0], body_size)].concat()
}

#[test]
fn the_commands_are_the_same_however_the_stream_is_cut() {
    for seed in 0..100 {
        let mut random = Rng::with_seed(seed);
        let (stream, expected) = random_stream(&mut random, 60);
        assert_eq!(split(&stream, || usize::MAX), expected, "seed {seed}");
        for longest in [1, 50, 5000] {
            assert_eq!(split(&stream, || random.usize(1..=longest)), expected, "seed {seed}");
        }
    }
}

#[test]
fn each_fault_ends_the_stream_however_it_is_cut() {
    let body = |size| raw(TYPE_BODY, 1, &vec![0; size]);
    let queue_class_header = raw(TYPE_HEADER, 1, b"\0\x32\0\0\0\0\0\0\0\0\0\0\0\0");
    let faults = [
        ("a frame over frame_max", vec![raw(TYPE_METHOD, 1, &[0; 4097])], FrameError),
        ("a bad end marker", vec![b"\x08\0\0\0\0\0\0\0".to_vec()], FrameError),
        ("an unknown frame type", vec![raw(9, 1, &[])], FrameError),
        ("a heartbeat on a channel", vec![raw(TYPE_HEARTBEAT, 1, &[])], UnexpectedFrame),
        ("a header with no publish", vec![header(1, &[0, 0], 0)], UnexpectedFrame),
        ("a body with no publish", vec![body(1)], UnexpectedFrame),
        ("a body with no header", vec![publish(1), body(1)], UnexpectedFrame),
        ("a method for a header", vec![publish(1), publish(1)], UnexpectedFrame),
        ("a header on another channel", vec![publish(1), header(2, &[0, 0], 0)], UnexpectedFrame),
        ("a header of another class", vec![publish(1), queue_class_header], UnexpectedFrame),
        ("a method for a body", vec![announce(1, 5), ack(1, 1).0], UnexpectedFrame),
        ("a second header", vec![announce(1, 5), header(1, &[0, 0], 5)], UnexpectedFrame),
        ("a truncated publish", vec![raw(TYPE_METHOD, 1, &[0, 60, 0, 40, 0])], FrameError),
        ("a truncated header", vec![publish(1), raw(TYPE_HEADER, 1, &[0, 60])], FrameError),
        ("bad properties", vec![publish(1), header(1, &[0x10, 0], 0)], FrameError),
        ("too long a body", vec![announce(1, 5), body(6)], UnexpectedFrame),
        ("too long a second piece", vec![announce(1, 5), body(3), body(3)], UnexpectedFrame),
        ("too much half-sent", (1..=17).map(|channel| announce(channel, 9900)).collect(), ResourceError),
    ];
    for (name, frames, code) in faults {
        let (sound, seen) = ack(1, 7);
        let stream = [&sound[..], &frames.concat(), &sound].concat();
        for read_size in (1..100).chain([usize::MAX]) {
            assert_eq!(
                split(&stream, || read_size),
                [seen.clone(), Seen::Fault { channel: 0, code }],
                "{name}"
            );
        }
    }
}

#[test]
fn the_largest_size_that_a_header_can_claim_is_refused_for_its_channel_alone() {
    let (sound, seen) = ack(2, 7);
    let stream = [announce(1, usize::MAX), raw(TYPE_BODY, 1, &[0; 100]), sound].concat();
    let refusal = Seen::Fault { channel: 1, code: ReplyCode::PreconditionFailed };
    assert_eq!(split(&stream, || usize::MAX), [refusal, seen]);
}

#[test]
fn finished_messages_do_not_count_as_half_sent() {
    let piece = raw(TYPE_BODY, 1, &[0; 4000]);
    let seen = split(&[announce(1, 8000), piece.clone(), piece].concat().repeat(100), || 1000);
    assert_eq!(seen.iter().filter(|seen| matches!(seen, Seen::Publish { .. })).count(), 100);
}

#[test]
fn a_message_that_lies_in_one_read_is_not_copied() {
    let (stream, mut commands) = ([announce(1, 3), raw(TYPE_BODY, 1, b"abc")].concat(), Commands::default());
    assert_eq!(Splitter::new(LIMITS).split(&stream, &mut commands), stream.len());
    let Some(Command::Publish { content, .. }) = commands.iter(&stream).next() else { panic!("no publish") };
    assert!(stream.as_ptr_range().contains(&content.body.as_ptr()));
}
