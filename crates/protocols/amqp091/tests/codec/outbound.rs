use bytes::Bytes;
use leveret_amqp091::frame;
use leveret_model::Outbound;

/// Small, so that short bodies take several frames.
const FRAME_MAX: u32 = 40;

#[test]
fn slices_give_the_bytes_of_a_plain_copy_after_every_skip() {
    let mut outbound = Outbound::default();
    // A size is a shared body; `None` is an ordinary frame.
    for parts in [
        &[][..],
        &[None],
        &[Some(0)],
        &[Some(32)],
        &[Some(33), Some(1)],
        &[None, Some(100), None, None, Some(64), None],
    ] {
        let mut expected = Vec::new();
        outbound.clear();
        for part in parts {
            if let Some(size) = *part {
                let body: Bytes = (0..size).collect();
                frame::share_body(&mut outbound, 3, &body, FRAME_MAX);
                frame::write_body(&mut expected, 3, &body, FRAME_MAX);
            } else {
                outbound.frames().extend(frame::HEARTBEAT);
                expected.extend(frame::HEARTBEAT);
            }
        }
        assert_eq!((outbound.len(), outbound.is_empty()), (expected.len(), expected.is_empty()));
        for skip in 0..=expected.len() {
            assert!(outbound.slices(skip).all(|slice| !slice.is_empty()));
            let written: Vec<u8> = outbound.slices(skip).flat_map(|slice| slice.to_vec()).collect();
            assert_eq!(written, expected[skip..], "{parts:?} after {skip}");
        }
    }
}
