//! The transactions of one channel.

use std::collections::VecDeque;

use leveret_amqp091::Method;
use leveret_amqp091::method::{TxCommit, TxRollback, TxSelect};
use leveret_testkit::Received;

use super::connection::Connection;
use crate::memory::{Fact, Memory, Sending};

pub struct Transactions {
    open: Option<Sending>,
    unanswered: VecDeque<Sending>,
}

impl Transactions {
    pub fn select(connection: &mut Connection) -> Self {
        connection.send(TxSelect {});
        Self { open: None, unanswered: VecDeque::new() }
    }

    /// What is published now belongs to this sending.
    pub fn open(&mut self, memory: &mut Memory) -> Sending {
        *self.open.get_or_insert_with(|| memory.begin_sending(Fact::No))
    }

    pub fn commit(&mut self, connection: &mut Connection, memory: &mut Memory) {
        let sending = self.open(memory);
        self.open = None;
        memory.set_arrived(sending, Fact::Maybe);
        self.unanswered.push_back(sending);
        connection.send(TxCommit {});
    }

    pub fn roll_back(&mut self, connection: &mut Connection) {
        self.open = None;
        connection.send(TxRollback {});
    }

    pub fn hear(&mut self, memory: &mut Memory, received: &Received) {
        match received.method() {
            Method::TxCommitOk(_) => memory.set_arrived(self.unanswered.pop_front().unwrap(), Fact::Yes),
            Method::ChannelClose(_) => self.unanswered.drain(..).for_each(|sending| memory.refuse(sending)),
            _ => {}
        }
    }
}
