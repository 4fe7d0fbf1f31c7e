//! The publishes that await a confirm. Confirms may come in any order, but only once.

use std::collections::VecDeque;

use leveret_amqp091::method::BasicAck;

use crate::checker::Fault;

#[derive(Default)]
pub struct Unconfirmed {
    oldest: u64,
    waiting: VecDeque<bool>,
    count: u64,
}

impl Unconfirmed {
    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn add(&mut self, count: u64) {
        self.waiting.resize(self.waiting.len() + count as usize, true);
        self.count += count;
    }

    /// Calls `confirmed` with the number, from zero, of each publish that `ack` confirms.
    #[inline]
    pub fn confirm(&mut self, ack: BasicAck, mut confirmed: impl FnMut(u64)) -> Result<(), Fault> {
        let BasicAck { delivery_tag, multiple } = ack;
        let last = delivery_tag.wrapping_sub(self.oldest + 1) as usize;
        if !self.waiting.get(last).is_some_and(|&waiting| waiting || multiple) {
            return Err(Fault(format!("publish {delivery_tag} was confirmed twice, or before it was sent")));
        }
        for index in if multiple { 0 } else { last }..=last {
            if std::mem::take(&mut self.waiting[index]) {
                self.count -= 1;
                confirmed(self.oldest + index as u64);
            }
        }
        while self.waiting.front() == Some(&false) {
            self.waiting.pop_front();
            self.oldest += 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_publish_is_confirmed_once_in_any_order() {
        let mut unconfirmed = Unconfirmed::default();
        unconfirmed.add(5);
        let mut confirm = |delivery_tag, multiple| {
            let mut numbers = Vec::new();
            let outcome =
                unconfirmed.confirm(BasicAck { delivery_tag, multiple }, |number| numbers.push(number));
            outcome.ok().map(|()| numbers)
        };
        assert_eq!(confirm(2, false), Some(vec![1]));
        assert_eq!(confirm(2, false), None);
        assert_eq!(confirm(4, true), Some(vec![0, 2, 3]));
        assert_eq!([confirm(0, false), confirm(1, false), confirm(6, true)], [None, None, None]);
        assert_eq!(unconfirmed.count(), 1);
    }
}
