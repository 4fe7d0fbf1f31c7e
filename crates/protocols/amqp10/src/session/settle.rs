//! A receiver's outcomes, alone and in transactions.

use std::ops::RangeInclusive;

use leveret_convert::annotations_table;
use leveret_model::{Arguments, Disposition, SessionRequest};

use super::Session;
use crate::context::Context;
use crate::fault::{Fault, ROLLED_BACK};
use crate::link::Link;
use crate::requests::Answer;
use crate::transactions::{Ending, Retirement};
use crate::wire::performative;
use crate::wire::state::{DeliveryState, Outcome, Report, TransactionId};

impl Session {
    /// An error is the session's.
    #[inline]
    pub fn on_disposition(
        &mut self,
        cx: &mut Context,
        frame: performative::Disposition<'_>,
    ) -> Result<(), Fault> {
        let performative::Disposition { is_receiver, first, last, is_settled, state } = frame;
        let DeliveryState { outcome, annotations, transaction } = state;
        // A sender's disposition only settles what the broker has forgotten already.
        let Some((first_id, last_id)) = self.outbox.delivery_ids(first, last).filter(|_| is_receiver) else {
            return Ok(());
        };
        let Some(outcome) = outcome.or(is_settled.then_some(Outcome::Released)) else { return Ok(()) };
        let annotations = match annotations {
            none if none.is_empty() => None,
            some => Some(Arguments::from(annotations_table(some)?.as_table())),
        };
        let ids = first_id..=last_id;
        if let Some(id) = transaction.map(TransactionId::of) {
            return self.retire(cx, id, (ids, is_settled), outcome, annotations);
        }
        if is_settled {
            self.unsettled.forget_retired(ids.clone());
        }
        // The broker's settlement vouches for an outcome, so a delivery whose outcome is ignored gets none.
        let mut to_report = Vec::new();
        self.unsettled.settle_range(ids, outcome.disposition(), |delivery_id, tag| {
            if let Some(annotations) = annotations.clone() {
                cx.requests.ask_session(self.number, SessionRequest::Annotate(tag, annotations), None);
            }
            to_report.extend((!is_settled).then_some(delivery_id as u32));
        });
        for delivery_id in to_report {
            self.gathered.awaits_durability = true;
            self.answer(Answer::Disposition(Report::to_receiver(delivery_id, outcome.clone())));
        }
        Ok(())
    }

    /// Adds the outcome of these deliveries to the transaction.
    fn retire(
        &mut self,
        cx: &mut Context,
        id: TransactionId,
        (ids, is_settled): (RangeInclusive<u64>, bool),
        outcome: Outcome,
        annotations: Option<Arguments>,
    ) -> Result<(), Fault> {
        let awaits_any = self.unsettled.awaits_any(ids.clone());
        if awaits_any {
            cx.transactions.check(id)?;
        }
        let names_none = !awaits_any && self.unsettled.retired_in(ids.clone()).next().is_none();
        // A commit without one of its outcomes would not be the whole of the work.
        if names_none || self.unsettled.may_name_released(ids.clone()) {
            let description = "the transaction has an outcome for a delivery that is no longer the client's";
            cx.transactions.fail(id, &Fault::new(ROLLED_BACK, description));
        } else if self.unsettled.retired_in(ids.clone()).any(|other| other != id) {
            let description = "the transaction has an outcome for a delivery that is in another transaction";
            cx.transactions.fail(id, &Fault::new(ROLLED_BACK, description));
        }
        if is_settled {
            self.unsettled.forget_retired(ids.clone());
        }
        while let Some((delivery_id, tag, link)) = self.unsettled.take(ids.clone()) {
            if !is_settled {
                self.unsettled.retire(delivery_id, id);
            }
            let (session, outcome, annotations) = (self.number, outcome.clone(), annotations.clone());
            cx.transactions
                .add_retirement(id, Retirement { session, link, delivery_id, tag, outcome, annotations });
        }
        Ok(())
    }

    /// After a rollback, a delivery that the client still knows is its own again. Any other goes back to its queue, and
    /// has failed unless the client had meant to release it.
    pub fn on_transaction_ended(&mut self, retirement: Retirement, ending: Ending) {
        let Retirement { link, delivery_id, tag, outcome, .. } = retirement;
        let is_known = self.unsettled.forget_retired(delivery_id..=delivery_id)
            && self.links.by_id.get(&link).is_some_and(Link::is_live);
        match ending {
            Ending::Committed => {
                self.unsettled.forget(tag.0, tag.0 + 1);
                self.report(is_known.then(|| Report::to_receiver(delivery_id as u32, outcome)));
            }
            Ending::RolledBack if is_known => self.unsettled.await_client(delivery_id, tag, link),
            Ending::RolledBack if outcome.disposition() == Disposition::Released => {
                self.unsettled.settle(tag, Disposition::Released);
            }
            Ending::RolledBack => self.unsettled.settle(tag, Disposition::Failed),
        }
    }
}
