//! The object whose version a route gives and checks, from the route's path.

use leveret_model::{PolicyKind, Versioned};

use crate::definitions::settings::{OPERATOR_POLICY, VHOST_LIMITS};
use crate::request::Request;

pub(crate) fn vhost(request: &Request) -> Versioned {
    Versioned::Vhost(request.vhost().into())
}

pub(crate) fn vhost_limits(request: &Request) -> Versioned {
    Versioned::VhostLimits(request.vhost().into())
}

pub(crate) fn user(request: &Request) -> Versioned {
    Versioned::User(request.segment("user").into())
}

pub(crate) fn user_limits(request: &Request) -> Versioned {
    Versioned::UserLimits(request.segment("user").into())
}

pub(crate) fn permission(request: &Request) -> Versioned {
    Versioned::Permission { vhost: request.vhost().into(), user: request.segment("user").into() }
}

pub(crate) fn topic_permissions(request: &Request) -> Versioned {
    Versioned::TopicPermissions { vhost: request.vhost().into(), user: request.segment("user").into() }
}

pub(crate) fn policy(request: &Request) -> Versioned {
    let (vhost, name) = (request.vhost().into(), request.segment("policy").into());
    Versioned::Policy { kind: PolicyKind::Ordinary, vhost, name }
}

pub(crate) fn operator_policy(request: &Request) -> Versioned {
    let (vhost, name) = (request.vhost().into(), request.segment("policy").into());
    Versioned::Policy { kind: PolicyKind::Operator, vhost, name }
}

pub(crate) fn parameter(request: &Request) -> Versioned {
    let (vhost, name) = (request.vhost().into(), request.segment("name").into());
    match request.segment("component") {
        OPERATOR_POLICY => Versioned::Policy { kind: PolicyKind::Operator, vhost, name },
        VHOST_LIMITS => Versioned::VhostLimits(vhost),
        component => Versioned::Parameter { vhost, component: component.into(), name },
    }
}

pub(crate) fn queue(request: &Request) -> Versioned {
    Versioned::Queue { vhost: request.vhost().into(), name: request.segment("queue").into() }
}

pub(crate) fn exchange(request: &Request) -> Versioned {
    Versioned::Exchange { vhost: request.vhost().into(), name: request.exchange("exchange").into() }
}
