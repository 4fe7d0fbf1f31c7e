//! A connection's open transactions. They are gathered here, and the engine hears of one only when it commits.

use std::collections::{BTreeMap, BTreeSet};

use bytes::BytesMut;
use leveret_convert::amqp10::Value;
use leveret_model::{Arguments, DeliveryTag, Publish, StoredPublish, Transaction};

use crate::fault::{
    DECODE_ERROR, Fault, NOT_IMPLEMENTED, RESOURCE_LIMIT_EXCEEDED, ROLLED_BACK, UNKNOWN_TRANSACTION,
};
use crate::link::LinkId;
use crate::wire::composite::{Composite, or_default, required};
use crate::wire::state::{Outcome, TransactionId};

const MAX_OPEN: usize = 1024;

/// A message to the coordinator.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Control {
    Declare,
    Discharge { id: TransactionId, fails: bool },
}

impl Control {
    pub fn parse(body: Value<'_>) -> Result<Self, Fault> {
        match Composite::of(body) {
            Some((Composite::Declare, list)) if list.fields() == [Value::Null] => Ok(Self::Declare),
            Some((Composite::Declare, _)) => {
                Err(Fault::new(NOT_IMPLEMENTED, "distributed transactions are not supported"))
            }
            Some((Composite::Discharge, list)) => {
                let [id, fail] = list.fields();
                let id = TransactionId::of(required(id, "txn-id")?);
                Ok(Self::Discharge { id, fails: or_default(fail, "fail")? })
            }
            _ => Err(Fault::new(DECODE_ERROR, "a coordinator takes only declare and discharge")),
        }
    }
}

/// An outcome that a consumer has given within a transaction.
#[derive(Debug)]
pub(crate) struct Retirement {
    pub session: u16,
    pub link: LinkId,
    pub delivery_id: u64,
    pub tag: DeliveryTag,
    pub outcome: Outcome,
    pub annotations: Option<Arguments>,
}

/// The session and the link that have declared a transaction.
pub(crate) type Controller = (u16, LinkId);

#[derive(Debug)]
struct Open {
    controller: Controller,
    publishes: Vec<StoredPublish>,
    retirements: Vec<Retirement>,
    /// The links on which one of its messages has begun and not ended.
    unfinished: BTreeSet<LinkId>,
    bytes: usize,
    /// Why it can no longer commit.
    failure: Option<Fault>,
    is_committing: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Committed,
    RolledBack,
}

#[derive(Debug, Default)]
pub(crate) struct Transactions {
    open: BTreeMap<TransactionId, Open>,
    last_id: u64,
    bytes: usize,
    /// Those of transactions that have ended, which their sessions have yet to hear of.
    ended: Vec<(Retirement, Ending)>,
}

impl Transactions {
    pub fn declare(&mut self, controller: Controller) -> Result<TransactionId, Fault> {
        if self.open.len() >= MAX_OPEN {
            let description = format!("a connection may have {MAX_OPEN} open transactions");
            return Err(Fault::new(RESOURCE_LIMIT_EXCEEDED, description));
        }
        self.last_id += 1;
        let (publishes, retirements, unfinished) = Default::default();
        let open = Open {
            controller,
            publishes,
            retirements,
            unfinished,
            bytes: 0,
            failure: None,
            is_committing: false,
        };
        self.open.insert(TransactionId(self.last_id), open);
        Ok(TransactionId(self.last_id))
    }

    fn find(&mut self, id: TransactionId) -> Result<&mut Open, Fault> {
        let open = self.open.get_mut(&id).filter(|open| !open.is_committing);
        open.ok_or_else(|| Fault::new(UNKNOWN_TRANSACTION, "there is no such open transaction"))
    }

    pub fn check(&mut self, id: TransactionId) -> Result<(), Fault> {
        self.find(id).map(drop)
    }

    pub fn add_publish(&mut self, id: TransactionId, publish: &Publish<'_>) -> Result<(), Fault> {
        let envelope = &publish.envelope;
        let bytes = Transaction::OVERHEAD_BYTES + envelope.bytes_beside_body() + envelope.body.len();
        let open = self.find(id)?;
        open.check_room(bytes)?;
        open.publishes.push(StoredPublish::new(publish, &mut BytesMut::new()));
        open.bytes += bytes;
        self.bytes += bytes;
        Ok(())
    }

    /// The transaction has passed `check`. One that has no room keeps the delivery too, so as to give it back.
    pub fn add_retirement(&mut self, id: TransactionId, retirement: Retirement) {
        let Some(open) = self.open.get_mut(&id) else { return };
        let bytes = Transaction::OVERHEAD_BYTES + retirement.annotations.as_ref().map_or(0, Arguments::len);
        _ = open.check_room(bytes);
        open.retirements.push(retirement);
        open.bytes += bytes;
        self.bytes += bytes;
    }

    pub fn set_unfinished(&mut self, id: TransactionId, link: LinkId, is_unfinished: bool) {
        if let Ok(open) = self.find(id) {
            _ = if is_unfinished { open.unfinished.insert(link) } else { open.unfinished.remove(&link) };
        }
    }

    /// A part of the transaction has been refused, so the rest must not commit.
    pub fn fail(&mut self, id: TransactionId, cause: &Fault) {
        if let Ok(open) = self.find(id) {
            open.failure.get_or_insert_with(|| Fault::new(ROLLED_BACK, cause.description.as_str()));
        }
    }

    /// For a frame that comes after the broker has ended its link or its session, with the transaction that it names.
    pub fn fail_for_ignored(&mut self, id: Option<&[u8]>) {
        if let Some(id) = id {
            let description = "a part of the transaction came on a link or a session that had ended";
            self.fail(TransactionId::of(id), &Fault::new(ROLLED_BACK, description));
        }
    }

    /// Returns what the engine is to commit. Call `end` with the engine's answer.
    pub fn begin_commit(&mut self, id: TransactionId) -> Result<Transaction, Fault> {
        if !self.find(id)?.unfinished.is_empty() {
            self.fail(id, &Fault::new(ROLLED_BACK, "a message of the transaction has not arrived whole"));
        }
        if let Some(failure) = self.find(id)?.failure.take() {
            self.end(id, Ending::RolledBack);
            return Err(failure);
        }
        let open = self.find(id)?;
        open.is_committing = true;
        let settlements = open.retirements.iter().map(|it| (it.session, it.tag, it.outcome.disposition()));
        let annotations =
            open.retirements.iter().filter_map(|it| Some((it.session, it.tag, it.annotations.clone()?)));
        Ok(Transaction {
            publishes: std::mem::take(&mut open.publishes),
            settlements: settlements.collect(),
            annotations: annotations.collect(),
        })
    }

    pub fn end(&mut self, id: TransactionId, ending: Ending) {
        if let Some(open) = self.open.remove(&id) {
            self.bytes -= open.bytes;
            self.ended.extend(open.retirements.into_iter().map(|retirement| (retirement, ending)));
        }
    }

    /// A commit that the engine has been asked for goes on.
    pub fn roll_back_for_link(&mut self, controller: Controller) {
        self.roll_back_where(|open| open.controller == controller && !open.is_committing);
    }

    /// The engine has closed the session, and answers no more of its commits.
    pub fn roll_back_for_session(&mut self, session: u16) {
        self.roll_back_where(|open| open.controller.0 == session);
    }

    fn roll_back_where(&mut self, is_over: impl Fn(&Open) -> bool) {
        let ids: Vec<_> = self.open.iter().filter(|(_, open)| is_over(open)).map(|(&id, _)| id).collect();
        ids.into_iter().for_each(|id| self.end(id, Ending::RolledBack));
    }

    /// The session's deliveries go back to their queues, so the transactions that have retired some must fail.
    pub fn forget_deliveries_of(&mut self, session: u16) {
        for open in self.open.values_mut() {
            if open.retirements.extract_if(.., |it| it.session == session).count() > 0 {
                let description = "a session has ended while the transaction had some of its deliveries";
                open.failure.get_or_insert_with(|| Fault::new(ROLLED_BACK, description));
            }
        }
    }

    #[inline]
    pub fn has_ended(&self) -> bool {
        !self.ended.is_empty()
    }

    pub fn take_ended(&mut self) -> Vec<(Retirement, Ending)> {
        std::mem::take(&mut self.ended)
    }

    pub fn held_bytes(&self) -> usize {
        self.bytes
    }
}

impl Open {
    fn check_room(&mut self, bytes: usize) -> Result<(), Fault> {
        if self.bytes > 0 && self.bytes + bytes > Transaction::MAX_BYTES {
            let description = format!("the transaction is larger than {} bytes", Transaction::MAX_BYTES);
            self.failure.get_or_insert_with(|| Fault::new(ROLLED_BACK, description));
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}
