//! The deliveries of one connection that await an ack.

use super::Fault;
use crate::plan::Acks;

pub struct Unacked {
    acks: Acks,
    most: Option<u64>,
    received: u64,
    acked: u64,
    /// The acks that the broker can have seen when it sent the current read.
    acked_before_read: u64,
}

impl Unacked {
    /// `prefetch` is that of all the connection's subscriptions together, or 0 for no limit.
    pub fn new(acks: Acks, prefetch: u64) -> Self {
        let most = (prefetch > 0 && acks != Acks::Automatic).then_some(prefetch);
        Self { acks, most, received: 0, acked: 0, acked_before_read: 0 }
    }

    #[inline]
    pub fn received(&self) -> u64 {
        self.received
    }

    /// Counts a delivery. Says whether it fills a batch of acks.
    #[inline]
    pub fn add(&mut self) -> bool {
        self.received += 1;
        matches!(self.acks, Acks::Every(batch) if self.received - self.acked == u64::from(batch))
    }

    /// Counts all as acked. Returns how many need an ack for that.
    #[inline]
    pub fn take(&mut self) -> u64 {
        let count = self.received - std::mem::replace(&mut self.acked, self.received);
        if self.acks == Acks::Automatic { 0 } else { count }
    }

    /// For the end of each read, after its acks.
    pub fn check_prefetch(&mut self) -> Result<(), Fault> {
        let unacked = self.received - std::mem::replace(&mut self.acked_before_read, self.acked);
        match self.most {
            Some(most) if unacked > most => {
                Err(Fault("more deliveries arrived than the prefetch allows".into()))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ack_makes_room_only_for_later_reads() {
        let mut unacked = Unacked::new(Acks::Every(2), 3);
        let mut read = |count| {
            let acked: u64 = (0..count).map(|_| if unacked.add() { unacked.take() } else { 0 }).sum();
            unacked.check_prefetch().ok().map(|()| acked)
        };
        assert_eq!([read(3), read(2), read(3)], [Some(2), Some(2), None]);
    }
}
