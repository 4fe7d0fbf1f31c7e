//! Rations the last file descriptors. The store must never lack one, since a failed write stops the broker.
//!
//! The kernel hands out the lowest free number. So nothing needs counting: while no socket may keep one of
//! the highest numbers, those stay free for files.

use std::os::fd::AsRawFd;

use crate::machine;

/// Half of these are for files, a quarter for HTTP, and a quarter for telling AMQP clients why they are refused.
const RESERVED: u64 = 256;

/// What a socket that has just been accepted may be used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DescriptorBudget {
    Nothing,
    Http,
    AmqpRefusal,
    Anything,
}

impl DescriptorBudget {
    pub fn of(socket: &impl AsRawFd) -> Self {
        Self::of_number(socket.as_raw_fd().unsigned_abs().into(), machine::descriptor_limit())
    }

    fn of_number(number: u64, limit: u64) -> Self {
        let reserved = limit - limit_for_clients(limit);
        match limit.saturating_sub(number) {
            left if left <= reserved / 2 => Self::Nothing,
            left if left <= reserved / 4 * 3 => Self::Http,
            left if left <= reserved => Self::AmqpRefusal,
            _ => Self::Anything,
        }
    }
}

/// With this many descriptors open, AMQP connections are refused.
pub(crate) fn limit_for_clients(limit: u64) -> u64 {
    limit - RESERVED.min(limit / 2)
}

#[cfg(test)]
mod tests {
    use super::DescriptorBudget::*;
    use super::*;

    #[test]
    fn amqp_gives_way_first_and_files_last() {
        let allowances =
            [767, 768, 831, 832, 895, 896, 2000].map(|number| DescriptorBudget::of_number(number, 1024));
        assert_eq!(allowances, [Anything, AmqpRefusal, AmqpRefusal, Http, Http, Nothing, Nothing]);
        assert_eq!([128, 1 << 20].map(limit_for_clients), [64, (1 << 20) - 256]);
    }
}
