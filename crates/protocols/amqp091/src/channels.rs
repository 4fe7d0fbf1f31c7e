//! Which channels of a connection are open. Each is one session of the engine, with the same number.
//!
//! Requests run ahead of events: a channel counts as open from the client's `channel.open`, and as closing only
//! from when the engine's error is sent. The engine ignores the requests in between.

use leveret_model::{Error, ErrorKind, IdMap, Map};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChannelState {
    Open,
    /// The broker has sent `channel.close`, and waits for the answer.
    Closing,
}

#[derive(Debug, Default)]
pub(crate) struct Channels {
    states: IdMap<u16, ChannelState>,
    /// How many `channel.close` of the client's await the engine's reply. An error that comes before that reply
    /// belongs to the old channel, even if its number is in use again.
    unanswered_closes: Map<u16, u32>,
}

impl Channels {
    #[inline]
    pub fn state(&self, number: u16) -> Option<ChannelState> {
        self.states.get(&number).copied()
    }

    pub fn open(&mut self, number: u16, channel_max: u16) -> Result<(), Error> {
        let open = self.states.len();
        if open >= channel_max.into() {
            let reason = format!(
                "number of channels opened ({open}) has reached the negotiated channel_max ({channel_max})"
            );
            return Err(ErrorKind::NotAllowed.because(reason));
        }
        self.states.insert(number, ChannelState::Open);
        Ok(())
    }

    /// If both sides have closed at once, the channel still waits for the client's `channel.close-ok`.
    pub fn close_by_client(&mut self, number: u16) {
        if self.state(number) == Some(ChannelState::Open) {
            self.forget(number);
        }
        *self.unanswered_closes.entry(number).or_default() += 1;
    }

    pub fn close_answered(&mut self, number: u16) {
        if let Some(others @ 1..) = self.unanswered_closes.remove(&number).map(|count| count - 1) {
            self.unanswered_closes.insert(number, others);
        }
    }

    pub fn close_by_broker(&mut self, number: u16) {
        if !self.unanswered_closes.contains_key(&number) {
            self.states.insert(number, ChannelState::Closing);
        }
    }

    pub fn forget(&mut self, number: u16) {
        self.states.remove(&number);
    }
}
