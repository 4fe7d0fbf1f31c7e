//! What the store hands to the core: a checkpoint, records and messages. Here they have no checksum to pass.
//!
//! The core may refuse them. If it takes them, it must start, and write a checkpoint that it takes again.
//! It does no work meanwhile: that would subtract sizes which only the bodies could confirm.
//! An input is a checkpoint, or nothing, then `SEPARATOR`, then records.

mod history;

use bytes::Bytes;
use leveret_engine::{Broker, Message, Recovery, Settings, Time};

const SEPARATOR: &[u8] = b"<records>";
const NOW: Time = Time(1_800_000_000_000);

pub fn check(input: &[u8]) {
    let Some(at) = input.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) else {
        return check_message(input);
    };
    let (checkpoint, records) = (&input[..at], &input[at + SEPARATOR.len()..]);
    let mut recovery = Recovery::default();
    if (checkpoint.is_empty() || recovery.restore(checkpoint).is_ok()) && recovery.replay(records).is_ok() {
        let snapshot = start(recovery).snapshot();
        snapshot.live_in_journal();
        // A counter that was just below its limit may be above it now.
        if let Err(problem) = Recovery::default().restore(&snapshot.encode()) {
            assert!(problem.contains("too large"), "the core refuses its own checkpoint: {problem}");
        }
    }
}

fn start(recovery: Recovery) -> Broker {
    Broker::start(recovery, Settings { furnishing: None, ..Settings::default() }, NOW, [0; 32])
}

fn check_message(input: &[u8]) {
    let Some(message) = Message::decode(Bytes::copy_from_slice(input)) else { return };
    assert_eq!(message.parts().concat(), input);
    let envelope = message.envelope();
    assert!(input.ends_with(envelope.body));
    assert!(envelope.message_id().is_none_or(|id| !id.is_empty()));
    envelope.attempts_before_death();
    envelope.headers().entries().count();
}

pub fn seeds() -> Vec<Vec<u8>> {
    history::STORIES.into_iter().flat_map(history::inputs).collect()
}
