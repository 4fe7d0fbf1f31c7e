//! What the store hands to the engine: a checkpoint, records and messages. Here they have no checksum to pass.
//!
//! The engine may refuse them. If it takes them, it must start, and write a checkpoint that it takes again.
//! It does no work meanwhile: that would subtract sizes which only the bodies could confirm.
//! An input is a checkpoint, or nothing, then `SEPARATOR`, then records.

mod history;

use bytes::Bytes;
use leveret_engine::{DurableState, Engine, Settings};
use leveret_model::{ChunkEntries, ChunkPosition, Message, Time};

const SEPARATOR: &[u8] = b"<records>";
const NOW: Time = Time(1_800_000_000_000);

pub fn check(input: &[u8]) {
    let Some(at) = input.windows(SEPARATOR.len()).position(|window| window == SEPARATOR) else {
        return check_message(input);
    };
    let (checkpoint, records) = (&input[..at], &input[at + SEPARATOR.len()..]);
    let mut recovered = DurableState::default();
    if (checkpoint.is_empty() || recovered.restore(checkpoint).is_ok()) && recovered.replay(records).is_ok() {
        let snapshot = start(recovered).disk().snapshot();
        snapshot.live_in_journal();
        // A counter that was just below its limit may be above it now.
        if let Err(problem) = DurableState::default().restore(&snapshot.encode()) {
            assert!(problem.contains("too large"), "the engine refuses its own checkpoint: {problem}");
        }
    }
}

fn start(recovered: DurableState) -> Engine {
    Engine::start(recovered, Settings { default_account: None, ..Settings::default() }, NOW, [0; 32])
}

fn check_message(input: &[u8]) {
    let Some(message) = Message::decode(Bytes::copy_from_slice(input)) else { return };
    assert_eq!(message.parts().concat(), input);
    let envelope = message.envelope();
    assert!(input.ends_with(envelope.body));
    assert!(envelope.message_id().is_none_or(|id| !id.is_empty()));
    envelope.attempts_before_death();
    envelope.headers().entries().count();
    ChunkEntries::of(&envelope, ChunkPosition::default()).for_each(|entry| _ = entry.filter_value());
}

pub fn seeds() -> Vec<Vec<u8>> {
    history::SCENARIOS.into_iter().flat_map(history::inputs).collect()
}
