//! The publishes that await a confirm, by their number. Confirms may come in any order, but only once.

use std::collections::VecDeque;

use super::Fault;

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

    #[inline]
    pub fn confirm(&mut self, number: u64) -> Result<(), Fault> {
        if !self.waiting.get_mut(number.wrapping_sub(self.oldest) as usize).is_some_and(std::mem::take) {
            return Err(not_waiting(number));
        }
        self.count -= 1;
        self.forget_confirmed();
        Ok(())
    }

    /// Calls `confirmed` with the number of each publish up to `last` that was still waiting.
    #[inline]
    pub fn confirm_through(&mut self, last: u64, mut confirmed: impl FnMut(u64)) -> Result<(), Fault> {
        let last_index = last.wrapping_sub(self.oldest) as usize;
        if last_index >= self.waiting.len() {
            return Err(not_waiting(last));
        }
        for (number, waiting) in (self.oldest..).zip(self.waiting.drain(..=last_index)) {
            if waiting {
                self.count -= 1;
                confirmed(number);
            }
        }
        self.oldest = last + 1;
        self.forget_confirmed();
        Ok(())
    }

    #[inline]
    fn forget_confirmed(&mut self) {
        while self.waiting.front() == Some(&false) {
            self.waiting.pop_front();
            self.oldest += 1;
        }
    }
}

#[cold]
fn not_waiting(number: u64) -> Fault {
    Fault(format!("message {number} was confirmed twice, or before it was sent"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_publish_is_confirmed_once_in_any_order() {
        let (mut unconfirmed, mut numbers) = (Unconfirmed::default(), Vec::new());
        unconfirmed.add(5);
        assert!(unconfirmed.confirm(1).is_ok());
        assert!(unconfirmed.confirm(1).is_err());
        unconfirmed.confirm_through(3, |number| numbers.push(number)).unwrap();
        assert_eq!(numbers, [0, 2, 3]);
        assert!([u64::MAX, 0, 5].iter().all(|&number| unconfirmed.confirm(number).is_err()));
        assert!([u64::MAX, 3, 5].iter().all(|&last| unconfirmed.confirm_through(last, drop).is_err()));
        assert_eq!(unconfirmed.count(), 1);
    }
}
