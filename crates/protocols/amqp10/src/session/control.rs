//! Messages to the broker itself: to the coordinator of transactions, and to the management node.

use leveret_convert::KeptPayload;
use leveret_convert::amqp10::{Body, Section, Sections, Value};
use leveret_model::{ConnectionRequest, Outbound, SessionRequest};

use super::publish::report;
use super::{Response, Session};
use crate::context::Context;
use crate::fault::{DECODE_ERROR, Fault, PRECONDITION_FAILED, ROLLED_BACK};
use crate::link::{Head, LinkId};
use crate::management::{Call, Plan, Progress};
use crate::requests::{Awaited, Step};
use crate::transactions::{Control, Ending};
use crate::wire::state::{Outcome, Report, TransactionId};

/// RabbitMQ's client for Python writes this over a request's header, and so before its properties.
const NULL_BODY: &[u8] = b"\x00\x53\x77\x40";

/// The value that is a message's body. It is null if there is none.
fn value_of<'a>(sections: &Sections<'a>) -> Result<Value<'a>, Fault> {
    match sections.body {
        Body::Missing => Ok(Value::Null),
        Body::Encoded(mut bytes) => {
            let (_, value) = Section::read(&mut bytes)?;
            value.check()?;
            Ok(value)
        }
        Body::Data(_) | Body::SeveralData(_) => {
            Err(Fault::new(DECODE_ERROR, "the body is not an amqp-value"))
        }
    }
}

impl Session {
    pub(super) fn on_control(
        &mut self,
        cx: &mut Context,
        link: LinkId,
        head: &Head,
        payload: &[u8],
    ) -> Result<(), Fault> {
        match Control::parse(value_of(&Sections::parse(payload)?)?)? {
            Control::Declare if head.is_settled => {
                return Err(Fault::new(PRECONDITION_FAILED, "a declare must not be sent settled"));
            }
            Control::Declare => {
                let id = cx.transactions.declare((self.number, link))?;
                self.report(report(head, Outcome::Declared(id)));
            }
            Control::Discharge { id, fails: true } => {
                cx.transactions.check(id)?;
                cx.transactions.end(id, Ending::RolledBack);
                self.report(report(head, Outcome::Accepted));
            }
            Control::Discharge { id, fails: false } => {
                let whole = cx.transactions.begin_commit(id)?;
                let step = Step::Commit(id, link, report(head, Outcome::Accepted));
                self.request(cx, SessionRequest::CommitWhole(whole.into()), Some(step));
            }
        }
        Ok(())
    }

    /// Without a `report`, only the coordinator's link can tell of a failure.
    pub(super) fn on_committed(
        &mut self,
        cx: &mut Context,
        (id, link): (TransactionId, LinkId),
        report: Option<Report>,
        response: Response<'_>,
        out: &mut Vec<u8>,
    ) {
        let fault = response.err().map(|error| Fault::new(ROLLED_BACK, error.reason.as_str()));
        cx.transactions.end(id, if fault.is_none() { Ending::Committed } else { Ending::RolledBack });
        match (report, fault) {
            (Some(report), None) => report.write(self.outbox.channel, out),
            (Some(report), fault) => {
                Report { outcome: Outcome::Rejected(fault), ..report }.write(self.outbox.channel, out)
            }
            (None, Some(fault)) => self.fail_link(cx, link, fault),
            (None, None) => {}
        }
    }

    /// `pair` is the name of its link, and of the one for the response.
    pub(super) fn on_management_request(
        &mut self,
        cx: &mut Context,
        pair: &[u8],
        head: &Head,
        payload: &[u8],
    ) -> Result<(), Fault> {
        let half_open =
            || Fault::new(PRECONDITION_FAILED, "received transfer on half open management link pair");
        let link = *self.links.for_responses.get(pair).ok_or_else(half_open)?;
        let sections = Sections::parse(payload.strip_prefix(NULL_BODY).unwrap_or(payload))?;
        let (call, plan) = Call::new(link, sections.properties, value_of(&sections)?, &cx.terms.vhost);
        self.report(report(head, Outcome::Accepted));
        let step = Step::Management(call.into());
        match plan {
            Plan::One(request) => self.request(cx, request, Some(step)),
            Plan::Two(first, second) => {
                self.request(cx, first, Some(Step::Keep));
                self.request(cx, second, Some(step));
            }
            Plan::NewSecret(secret) => {
                let login = ConnectionRequest::LogIn(cx.identity.with_new_secret(secret).into());
                self.flush(cx);
                cx.requests.ask_connection(login, Some(Awaited::Step(self.number, step)));
            }
        }
        Ok(())
    }

    pub(super) fn on_management_step(
        &mut self,
        cx: &mut Context,
        mut call: Box<Call>,
        response: Response<'_>,
        out: &mut Outbound,
    ) {
        match call.on_response(self.kept.take().as_deref(), response, &cx.terms.vhost) {
            Progress::Next(request) => self.request(cx, request, Some(Step::Management(call))),
            Progress::Done(message) => {
                self.deliver(cx, call.link, None, KeptPayload::from(message).payload(), out)
            }
        }
    }
}
