//! The table of routes, from which both the router and the OpenAPI document are made.

use axum::http::{Method, StatusCode};

use crate::body::Payload::{Definitions, Login, Message, Settings};
use crate::caller::Role;
use crate::handlers::{
    attention, audit, bindings, channels, cluster, connections, control, definitions, dependents, exchanges,
    features, federation, health, ledger, limits, message_files, messages, migration, mqtt, node,
    node_reports, oauth, parameters, peek, permissions, policies, previews, queue_control, queues, reconcile,
    repair, routing, running_repairs, search, session, settings, shovels, stored_offsets, stream_clients,
    stream_messages, super_streams, trace, users, vhosts,
};
use crate::leader::ServedBy::{Leader, LeaderIfAny, LeaderUnlessDrained, ThisNode};
use crate::route::{Handler, Route};
use crate::{rates, versioned};

/// A row is: the tag that it needs, method, path, handler with the kind of its body, summary, extras.
macro_rules! table {
    ($($role:ident $method:ident $path:literal => $module:ident::$handler:ident $(<$flag:literal>)? $(($payload:ident))?,
       $summary:literal $(, $extra:ident($($argument:expr),*))*;)*) => {
        vec![$(Route {
            method: Method::$method,
            path: $path,
            role: table!(@role $role),
            summary: $summary,
            handler: table!(@handler $module::$handler $(::<$flag>)? $(, $payload)?),
            refusals: Vec::new(),
            needs_running_broker: true,
            served_by: Leader,
            is_logged: true,
            versioned: None,
        }$(.$extra($($argument),*))*),*]
    };
    (@role Anyone) => { None };
    (@role $role:ident) => { Some(Role::$role) };
    (@handler $handler:expr) => { Handler::plain($handler) };
    (@handler $handler:expr, List) => { Handler::reading_list($handler) };
    (@handler $handler:expr, Cbor) => { Handler::reading_cbor($handler) };
    (@handler $handler:expr, Lines) => { Handler::reading_lines($handler) };
    (@handler $handler:expr, $payload:ident) => { Handler::reading($payload, $handler) };
}

const RATES: &[crate::query::Parameter] = &rates::PARAMETERS;

pub(crate) fn all() -> Vec<Route> {
    [
        of_the_node(),
        of_the_cluster(),
        of_clients(),
        of_topology(),
        of_streams(),
        of_messages(),
        of_repairs(),
        of_migration(),
        of_insight(),
        of_accounts(),
        of_settings(),
        of_control(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn of_the_node() -> Vec<Route> {
    table! {
        Management GET "/overview" => node::overview, "Versions, listeners, totals and rates", taking(RATES);
        Management GET "/overview/{vhost}" => node::overview, "The same, with one virtual host's totals",
            taking(RATES);
        Monitoring GET "/nodes" => node::list, "The nodes", taking(RATES);
        Monitoring GET "/nodes/{node}" => node::show, "A node's resources and limits", taking(RATES);
        Monitoring GET "/nodes/{node}/memory" => node_reports::memory<false>, "A node's memory, in bytes";
        Monitoring GET "/nodes/{node}/memory/relative" => node_reports::memory<true>, "The same in percent";
        Monitoring GET "/auth/attempts/{node}" => node_reports::logins, "The logins that a node has checked";
        Anyone GET "/auth" => oauth::login_methods, "How one can log in to the console", also_when_stopped(),
            served_by(ThisNode);
        Administrator GET "/auth/hash_password/{password}" => users::hash_password, "Hash a password";
        Management GET "/cluster-name" => node::cluster_name, "The cluster's name";
        Administrator PUT "/cluster-name" => node::rename_cluster(Settings), "Rename the cluster";
        Management GET "/version" => node::version, "The version of RabbitMQ whose API this is";
        Management GET "/whoami" => users::whoami, "The user who is asking";
        Anyone POST "/session" => session::begin(Login), "Log in, for a cookie", unlogged(),
            refusing(StatusCode::UNAUTHORIZED, "The login failed."),
            refusing(StatusCode::TOO_MANY_REQUESTS, "Too many logins have failed.");
        Anyone GET "/session" => session::show, "The cookie's user, and the token that changes need",
            refusing(StatusCode::UNAUTHORIZED, "There is no session.");
        Anyone DELETE "/session" => session::end, "Log out", unlogged(), also_when_stopped(),
            served_by(LeaderIfAny);
        Anyone POST "/oauth/authorize" => oauth::authorize(Login), "Begin a single sign-on", unlogged();
        Anyone POST "/oauth/callback" => oauth::finish(Login), "Log in with the provider's code, for a cookie",
            unlogged(), refusing(StatusCode::UNAUTHORIZED, "The token is refused."),
            refusing(StatusCode::FORBIDDEN, "The code or the state is refused.");
        Anyone POST "/oauth/renew" => oauth::renew, "Renew the token of the cookie's session", unlogged(),
            refusing(StatusCode::UNAUTHORIZED, "There is no session."),
            refusing(StatusCode::FORBIDDEN, "The token cannot be renewed.");
        Anyone POST "/oauth/logout" => oauth::log_out, "Log out, and get the provider's page for that", unlogged();
        Management GET "/openapi.json" => node::openapi, "This document";
        Management GET "/extensions" => features::none, "Plugins of the console: there are none";
        Management GET "/feature-flags" => features::flags, "Feature flags, all enabled";
        Administrator PUT "/feature-flags/{flag}/enable" => features::enable, "Enable a feature flag";
        Management GET "/deprecated-features" => features::deprecated, "What RabbitMQ deprecates, and works here";
        Management GET "/deprecated-features/used" => features::none, "Features in use that will go: none";

        Anyone GET "/health/checks/ready-to-serve-clients" => health::running,
            "Passes while the broker runs, and is not drained", served_by(LeaderUnlessDrained);
        Management GET "/health/checks/is-in-service" => health::running,
            "Passes while the broker runs, and is not drained", served_by(LeaderUnlessDrained);
        Management GET "/health/checks/virtual-hosts" => health::running, "Passes while all virtual hosts run";
        Management GET "/health/checks/node-is-quorum-critical" => health::quorum_critical,
            "Fails if the cluster has no majority without this node", served_by(ThisNode);
        Management GET "/health/checks/metadata-store/initialized" => health::running, "Passes after recovery";
        Management GET "/health/checks/metadata-store/initialized/with-data" => health::running,
            "Passes after recovery";
        Management GET "/health/checks/alarms" => health::alarms, "Fails under an alarm on any node";
        Management GET "/health/checks/local-alarms" => health::local_alarms, "Fails under an alarm on this node",
            served_by(ThisNode);
        Management GET "/health/checks/below-node-connection-limit" => health::below_connection_limit,
            "Fails at `connection_max`";
        Management GET "/health/checks/port-listener/{port}" => health::port, "Fails unless the port is open",
            served_by(ThisNode);
        Management GET "/health/checks/protocol-listener/{protocols}" => health::protocols,
            "Fails unless each of the protocols has a listener", served_by(ThisNode);
        Management GET "/health/checks/certificate-expiration/{within}/{unit}" => health::certificates,
            "Fails if a listener's certificate ends within so many days, weeks, months or years, or a revocation list has expired",
            served_by(ThisNode);
        Management GET "/healthchecks/node" => health::local_alarms, "The older name of `local-alarms`",
            served_by(ThisNode);
        Management GET "/healthchecks/node/{node}" => health::of_node, "The same for any node";
        Anyone GET "/health/checks/reached-target-cluster-size" => health::cluster_is_complete,
            "Passes once the cluster has as many voting members as are configured";
        Management GET "/health/checks/ready-for-ordered-start" => health::ready_for_ordered_start,
            "Passes while this node serves clients, or waits for a node that starts after it", served_by(ThisNode);
        Management GET "/health/checks/quorum-queues-without-elected-leaders/all-vhosts" => health::running,
            "Passes while there is a leader";
        Management GET "/health/checks/quorum-queues-without-elected-leaders/all-vhosts/pattern/{pattern}" =>
            health::running, "Passes while there is a leader";
        Management GET "/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}" => health::running,
            "Passes while there is a leader";
        Management GET "/health/checks/quorum-queues-without-elected-leaders/vhost/{vhost}/pattern/{pattern}" =>
            health::running, "Passes while there is a leader";
        Management GET "/aliveness-test/{vhost}" => health::running, "Passes if the virtual host runs";
    }
}

/// Leveret's own.
fn of_the_cluster() -> Vec<Route> {
    table! {
        Monitoring GET "/cluster" => cluster::show, "The nodes' roles and lag", served_by(LeaderIfAny);
        Administrator POST "/cluster/leader" => cluster::hand_over(Settings), "Make another node the leader",
            refusing(StatusCode::NOT_FOUND, "The cluster has no such node.");
        Administrator DELETE "/cluster/nodes/{node}" => cluster::forget, "Remove a node from the cluster";
    }
}

fn of_clients() -> Vec<Route> {
    table! {
        Management GET "/connections" => connections::list, "Connections", taking(RATES);
        Management GET "/vhosts/{vhost}/connections" => connections::list, "A virtual host's connections",
            taking(RATES);
        Management GET "/connections/username/{user}" => connections::list, "A user's connections", taking(RATES);
        Management DELETE "/connections/username/{user}" => connections::close,
            "Close a user's connections, for the reason in `X-Reason`", limited();
        Management GET "/connections/{connection}" => connections::show, "A connection", taking(RATES);
        Management DELETE "/connections/{connection}" => connections::close,
            "Close a connection, for the reason in `X-Reason`", limited();

        Management GET "/channels" => channels::list, "Channels", taking(RATES);
        Management GET "/vhosts/{vhost}/channels" => channels::list, "A virtual host's channels", taking(RATES);
        Management GET "/connections/{connection}/channels" => channels::list, "A connection's channels",
            taking(RATES);
        Management GET "/channels/{channel}" => channels::show, "A channel and its consumers", taking(RATES);
        Management GET "/connections/{connection}/sessions" => channels::sessions,
            "An AMQP 1.0 connection's sessions, and the links that consume", taking(RATES);
        Management GET "/consumers" => channels::consumers, "Consumers";
        Management GET "/consumers/{vhost}" => channels::consumers, "A virtual host's consumers";

        Management GET "/stomp/connections" => connections::of_stomp, "Connections of STOMP", taking(RATES);
        Management GET "/mqtt/connections" => connections::of_mqtt<false>, "Connections of MQTT without a WebSocket",
            taking(RATES);
        Management GET "/web-mqtt/connections" => connections::of_mqtt<true>, "Connections of MQTT in a WebSocket",
            taking(RATES);
        Monitoring GET "/mqtt" => mqtt::totals, "The numbers of MQTT sessions and retained messages";
        Management GET "/mqtt/sessions" => mqtt::sessions, "MQTT sessions, with or without a connection";
        Management GET "/mqtt/sessions/{vhost}" => mqtt::sessions, "A virtual host's MQTT sessions";
    }
}

fn of_topology() -> Vec<Route> {
    table! {
        Management GET "/exchanges" => exchanges::list, "Exchanges", taking(RATES);
        Management GET "/exchanges/{vhost}" => exchanges::list, "A virtual host's exchanges", taking(RATES);
        Management GET "/exchanges/{vhost}/{exchange}" => exchanges::show, "An exchange", taking(RATES),
            versioned(versioned::exchange);
        Management PUT "/exchanges/{vhost}/{exchange}" => exchanges::declare(Settings), "Declare an exchange",
            versioned(versioned::exchange);
        Management DELETE "/exchanges/{vhost}/{exchange}" => exchanges::delete, "Delete an exchange",
            taking(&[exchanges::IF_UNUSED]), versioned(versioned::exchange), limited();
        Management POST "/exchanges/{vhost}/{exchange}/publish" => messages::publish(Message), "Publish a message",
            unlogged();

        Administrator POST "/rebalance/queues" => cluster::nothing_to_do, "Does nothing: all queues have one leader";
        Management GET "/queues" => queues::list, "Queues", taking(RATES);
        Management GET "/queues/detailed" => queues::list, "Queues", taking(RATES);
        Management GET "/queues/{vhost}" => queues::list, "A virtual host's queues", taking(RATES);
        Management GET "/queues/{vhost}/{queue}" => queues::show, "A queue and its consumers", taking(RATES),
            versioned(versioned::queue);
        Management PUT "/queues/{vhost}/{queue}" => queues::declare(Settings), "Declare a queue",
            versioned(versioned::queue);
        Management DELETE "/queues/{vhost}/{queue}" => queues::delete, "Delete a queue",
            taking(&[queues::IF_UNUSED, queues::IF_EMPTY]), versioned(versioned::queue), limited();
        Management DELETE "/queues/{vhost}/{queue}/contents" => queues::purge,
            "Remove the ready and the waiting messages", limited();
        Management POST "/queues/{vhost}/{queue}/get" => messages::get(Settings), "Get messages";

        Management GET "/bindings" => bindings::list, "Bindings";
        Management GET "/bindings/{vhost}" => bindings::list, "A virtual host's bindings";
        Management GET "/exchanges/{vhost}/{exchange}/bindings/source" => bindings::from_exchange,
            "The bindings from an exchange";
        Management GET "/exchanges/{vhost}/{exchange}/bindings/destination" => bindings::to_destination,
            "The bindings to an exchange";
        Management GET "/queues/{vhost}/{queue}/bindings" => bindings::to_destination, "The bindings to a queue";
        Management GET "/bindings/{vhost}/e/{source}/q/{queue}" => bindings::to_destination,
            "The bindings from an exchange to a queue";
        Management POST "/bindings/{vhost}/e/{source}/q/{queue}" => bindings::bind(Settings), "Bind a queue";
        Management GET "/bindings/{vhost}/e/{source}/q/{queue}/{properties_key}" => bindings::show,
            "A binding to a queue";
        Management DELETE "/bindings/{vhost}/e/{source}/q/{queue}/{properties_key}" => bindings::unbind,
            "Unbind a queue", limited();
        Management GET "/bindings/{vhost}/e/{source}/e/{exchange}" => bindings::to_destination,
            "The bindings from one exchange to another";
        Management POST "/bindings/{vhost}/e/{source}/e/{exchange}" => bindings::bind(Settings), "Bind an exchange";
        Management GET "/bindings/{vhost}/e/{source}/e/{exchange}/{properties_key}" => bindings::show,
            "A binding to an exchange";
        Management DELETE "/bindings/{vhost}/e/{source}/e/{exchange}/{properties_key}" => bindings::unbind,
            "Unbind an exchange", limited();
    }
}

/// Those below `/stream` are RabbitMQ's, except for the deletion of a super stream.
fn of_streams() -> Vec<Route> {
    table! {
        Management GET "/stream/connections" => stream_clients::connections, "Connections of the stream protocol",
            taking(RATES);
        Management GET "/stream/connections/{vhost}" => stream_clients::connections,
            "A virtual host's stream connections", taking(RATES);
        Management GET "/stream/connections/{vhost}/{connection}" => stream_clients::connection,
            "A stream connection", taking(RATES);
        Management DELETE "/stream/connections/{vhost}/{connection}" => stream_clients::close,
            "Close a stream connection";
        Management GET "/stream/connections/{vhost}/{connection}/consumers" => stream_clients::consumers,
            "A stream connection's subscriptions";
        Management GET "/stream/connections/{vhost}/{connection}/publishers" => stream_clients::publishers,
            "A stream connection's publishers";
        Management GET "/stream/consumers" => stream_clients::consumers, "Subscriptions of the stream protocol";
        Management GET "/stream/consumers/{vhost}" => stream_clients::consumers, "A virtual host's subscriptions";
        Management GET "/stream/publishers" => stream_clients::publishers, "Publishers of the stream protocol";
        Management GET "/stream/publishers/{vhost}" => stream_clients::publishers, "A virtual host's publishers";
        Management GET "/stream/publishers/{vhost}/{queue}" => stream_clients::publishers, "A stream's publishers";
        Management PUT "/stream/super-streams/{vhost}/{name}" => super_streams::create(Settings),
            "Create a super stream and its partitions";
        Management DELETE "/stream/super-streams/{vhost}/{name}" => super_streams::delete,
            "Delete a super stream and its partitions";
        Management GET "/stream/{vhost}/{queue}/tracking" => stored_offsets::tracking,
            "A stream's stored offsets, and its publishers' sequences";

        Management GET "/queues/{vhost}/{queue}/stream/messages" => stream_messages::page,
            "A page of a stream's messages, from an offset or a time", taking(stream_messages::PARAMETERS);
        Management GET "/queues/{vhost}/{queue}/stream/offsets" => stored_offsets::list,
            "A stream's stored offsets, each with its lag";
        Management PUT "/queues/{vhost}/{queue}/stream/offsets/{name}" => stored_offsets::set(Settings),
            "Set where the consumers of a name go on";
        Management DELETE "/queues/{vhost}/{queue}/stream/offsets/{name}" => stored_offsets::forget,
            "Forget a stored offset";
    }
}

/// Leveret's own. Like getting messages, each needs the permission to read.
fn of_messages() -> Vec<Route> {
    table! {
        Management GET "/trace/{vhost}/{id}" => trace::show, "What happened to the messages with an id";
        Management GET "/queues/{vhost}/{queue}/ledger" => ledger::list, "Where each id in a queue's ledger stands";
        Management GET "/queues/{vhost}/{queue}/messages" => peek::in_queue,
            "A page of a queue's messages, which stay as they are", taking(&[peek::STATE]), taking(peek::PAGING);
        Management GET "/search/{vhost}" => search::messages,
            "Queued messages by message id, correlation id or the value of a header", taking(&[search::TEXT]);
        Management POST "/queues/{vhost}/{queue}/reconcile" => reconcile::compare(List),
            "Compare a list of ids with a queue's ledger", taking(reconcile::PARAMETERS), unlogged();
        Management GET "/exchanges/{vhost}/{exchange}/messages" => peek::in_exchange,
            "A page of the messages that wait in a delayed exchange", taking(peek::PAGING);
    }
}

/// Leveret's own. Each needs the permissions that a client would need to do the same.
fn of_repairs() -> Vec<Route> {
    table! {
        Management POST "/queues/{vhost}/{queue}/replay" => repair::replay(Settings),
            "Send failed messages back to the queues that they failed in";
        Management POST "/queues/{vhost}/{queue}/messages/move" => repair::move_to(Settings), "Move chosen messages";
        Management POST "/queues/{vhost}/{queue}/messages/copy" => repair::copy_to(Settings), "Copy chosen messages";
        Management POST "/queues/{vhost}/{queue}/messages/delete" => repair::delete(Settings), "Delete chosen messages";
        Management POST "/queues/{vhost}/{queue}/messages/edit" => repair::edit(Message),
            "Change one message, and send it again";
        Management POST "/queues/{vhost}/{queue}/messages/export" => message_files::export(Settings),
            "Chosen messages as JSON Lines", unlogged();
        Management POST "/queues/{vhost}/{queue}/messages/import" => message_files::import(Lines),
            "Add the messages of an export, wholly or not at all", taking(&[message_files::DRY_RUN]);

        Management POST "/exchanges/{vhost}/{exchange}/messages/move" => repair::move_to(Settings),
            "Move chosen messages out of a delayed exchange";
        Management POST "/exchanges/{vhost}/{exchange}/messages/copy" => repair::copy_to(Settings),
            "Copy chosen messages of a delayed exchange";
        Management POST "/exchanges/{vhost}/{exchange}/messages/delete" => repair::delete(Settings),
            "Delete chosen messages of a delayed exchange";
        Management POST "/exchanges/{vhost}/{exchange}/messages/export" => message_files::export(Settings),
            "Chosen messages of a delayed exchange as JSON Lines", unlogged();
        Management DELETE "/exchanges/{vhost}/{exchange}/messages" => repair::cancel,
            "Cancel the messages that wait in a delayed exchange", taking(&[repair::ID]), limited();

        Management GET "/repairs" => running_repairs::list, "The repairs that run, and the latest that have ended";
        Management GET "/repairs/{vhost}" => running_repairs::list, "The repairs in a virtual host";
        Management GET "/repairs/{vhost}/{id}" => running_repairs::show, "A repair's progress or outcome";
        Management DELETE "/repairs/{vhost}/{id}" => running_repairs::stop, "Stop a repair";

        Management POST "/queues/{vhost}/{queue}/pause" => queue_control::set_paused<true>, "Hold back all deliveries";
        Management POST "/queues/{vhost}/{queue}/resume" => queue_control::set_paused<false>, "Deliver again";
        Management POST "/queues/{vhost}/{queue}/forget" => queue_control::forget(Settings),
            "Forget one deduplication key";

        Administrator GET "/audit" => audit::page, "A page of the audit trail, latest first",
            taking(audit::FILTERS), taking(audit::PAGING);
        Administrator GET "/audit/export" => audit::export, "The audit trail as a file, oldest first",
            taking(audit::FILTERS), taking(&[audit::FORMAT]);
    }
}

/// Leveret's own, for `leveret migrate`. No permission in a virtual host is needed.
fn of_migration() -> Vec<Route> {
    table! {
        Administrator GET "/migration" => migration::list, "The queues that are, or were, migrated from another broker",
            taking(&[migration::HELD]);
        Administrator GET "/migration/{vhost}/{queue}" => migration::show,
            "A queue's migration, with the messages that it may have copied twice";
        Administrator POST "/migration/{vhost}/{queue}" => migration::step(Cbor), "Take one step of a queue's migration",
            unlogged(), refusing(StatusCode::CONFLICT, "The batch does not fit the queue's length limit.");
        Administrator DELETE "/migration/{vhost}/{queue}" => migration::finish,
            "End a queue's migration, and let in the messages that it holds back";
    }
}

/// Leveret's own. Only the overrides change anything.
fn of_insight() -> Vec<Route> {
    table! {
        Management GET "/attention" => attention::list, "What needs attention, worst first";
        Management GET "/attention/{vhost}" => attention::list, "What needs attention in a virtual host";
        Management GET "/queues/{vhost}/{queue}/attention" => attention::list, "What needs attention in a queue";
        Management GET "/routing/{vhost}" => routing::map, "Exchanges, queues and the paths between them",
            taking(&[routing::EXCHANGE, routing::QUEUE]);
        Management GET "/queues/{vhost}/{queue}/dependents" => dependents::of_queue,
            "What sends its dead letters or its unroutable messages to a queue";
        Management GET "/exchanges/{vhost}/{exchange}/dependents" => dependents::of_exchange,
            "What has an exchange as its dead-letter exchange or its alternate";
        Management POST "/exchanges/{vhost}/{exchange}/route" => routing::preview(Settings),
            "Where a message would go", unlogged();

        Management GET "/queues/{vhost}/{queue}/settings" => settings::show, "The values in force, and their sources";
        Policymaker PUT "/queues/{vhost}/{queue}/overrides" => settings::set_overrides(Settings),
            "Replace what is set on this queue alone", versioned(versioned::queue), limited();
        Policymaker POST "/queues/{vhost}/{queue}/overrides/preview" => previews::of_overrides(Settings),
            "What these overrides would do", unlogged();
        Policymaker POST "/policies/{vhost}/{policy}/preview" => previews::of_policy<false>(Settings),
            "What this policy would do", unlogged(), taking(&[previews::ALL]);
        Policymaker GET "/policies/{vhost}/{policy}/preview-removal" => previews::of_removal<false>,
            "What deleting the policy would do", taking(&[previews::ALL]);
        Administrator POST "/operator-policies/{vhost}/{policy}/preview" => previews::of_policy<true>(Settings),
            "What this operator policy would do", unlogged(), taking(&[previews::ALL]);
        Administrator GET "/operator-policies/{vhost}/{policy}/preview-removal" => previews::of_removal<true>,
            "What deleting the operator policy would do", taking(&[previews::ALL]);
    }
}

fn of_accounts() -> Vec<Route> {
    table! {
        Management GET "/vhosts" => vhosts::list, "Virtual hosts", taking(RATES);
        Administrator GET "/vhosts/{vhost}" => vhosts::show, "A virtual host", taking(RATES),
            versioned(versioned::vhost);
        Administrator PUT "/vhosts/{vhost}" => vhosts::put(Settings), "Add or change a virtual host",
            versioned(versioned::vhost);
        Administrator DELETE "/vhosts/{vhost}" => vhosts::delete, "Delete a virtual host and all in it",
            refusing(StatusCode::PRECONDITION_FAILED, "It is protected from deletion, or a precondition does not hold."),
            versioned(versioned::vhost), limited();
        Administrator POST "/vhosts/{vhost}/start/{node}" => cluster::nothing_to_do,
            "Does nothing: virtual hosts run whenever the broker does";
        Administrator POST "/vhosts/{vhost}/deletion/protection" => vhosts::set_protection<true>,
            "Protect from deletion";
        Administrator DELETE "/vhosts/{vhost}/deletion/protection" => vhosts::set_protection<false>,
            "Allow deletion";

        Administrator GET "/users" => users::list, "Users";
        Administrator GET "/users/without-permissions" => users::without_permissions, "Users of no virtual host";
        Administrator POST "/users/bulk-delete" => users::delete_many(Settings), "Delete several users";
        Administrator GET "/users/{user}" => users::show, "A user", versioned(versioned::user);
        Administrator PUT "/users/{user}" => users::put(Settings), "Add or change a user",
            versioned(versioned::user);
        Administrator DELETE "/users/{user}" => users::delete, "Delete a user, and close its connections",
            versioned(versioned::user), limited();

        Administrator GET "/permissions" => permissions::list, "Permissions";
        Administrator GET "/vhosts/{vhost}/permissions" => permissions::list, "The permissions in a virtual host";
        Administrator GET "/users/{user}/permissions" => permissions::list, "A user's permissions";
        Administrator GET "/permissions/{vhost}/{user}" => permissions::show, "A permission",
            versioned(versioned::permission);
        Administrator PUT "/permissions/{vhost}/{user}" => permissions::grant(Settings), "Grant a permission",
            versioned(versioned::permission);
        Administrator DELETE "/permissions/{vhost}/{user}" => permissions::revoke, "Revoke a permission",
            versioned(versioned::permission);

        Administrator GET "/topic-permissions" => permissions::list_topics, "Topic permissions";
        Administrator GET "/vhosts/{vhost}/topic-permissions" => permissions::list_topics,
            "The topic permissions in a virtual host";
        Administrator GET "/users/{user}/topic-permissions" => permissions::list_topics,
            "A user's topic permissions";
        Administrator GET "/topic-permissions/{vhost}/{user}" => permissions::show_topics,
            "A user's topic permissions in a virtual host", versioned(versioned::topic_permissions);
        Administrator PUT "/topic-permissions/{vhost}/{user}" => permissions::grant_topics(Settings),
            "Set the topic permission for an exchange", versioned(versioned::topic_permissions);
        Administrator DELETE "/topic-permissions/{vhost}/{user}" => permissions::revoke_topics,
            "Clear a user's topic permissions in a virtual host", versioned(versioned::topic_permissions);
        Administrator DELETE "/topic-permissions/{vhost}/{user}/{exchange}" => permissions::revoke_topics,
            "Clear the topic permission for an exchange", versioned(versioned::topic_permissions);

        Management GET "/vhost-limits" => limits::of_vhosts, "The limits of virtual hosts";
        Management GET "/vhost-limits/{vhost}" => limits::of_vhosts, "A virtual host's limits",
            versioned(versioned::vhost_limits);
        Administrator PUT "/vhost-limits/{vhost}/{limit}" => limits::set(Settings),
            "Set `max-connections` or `max-queues`", versioned(versioned::vhost_limits);
        Administrator DELETE "/vhost-limits/{vhost}/{limit}" => limits::clear, "Clear a limit",
            versioned(versioned::vhost_limits);
        Administrator GET "/user-limits" => limits::of_users, "The limits of users";
        Administrator GET "/user-limits/{user}" => limits::of_users, "A user's limits",
            versioned(versioned::user_limits);
        Administrator PUT "/user-limits/{user}/{limit}" => limits::set(Settings),
            "Set `max-connections` or `max-channels`", versioned(versioned::user_limits);
        Administrator DELETE "/user-limits/{user}/{limit}" => limits::clear, "Clear a limit",
            versioned(versioned::user_limits);
    }
}

fn of_settings() -> Vec<Route> {
    table! {
        Management GET "/policies" => policies::list<false>, "Policies";
        Management GET "/policies/{vhost}" => policies::list<false>, "A virtual host's policies";
        Policymaker GET "/policies/{vhost}/{policy}" => policies::show<false>, "A policy",
            versioned(versioned::policy);
        Policymaker PUT "/policies/{vhost}/{policy}" => policies::put<false>(Settings),
            "Add or replace a policy", taking(&[policies::FORCE]), versioned(versioned::policy), limited();
        Policymaker DELETE "/policies/{vhost}/{policy}" => policies::delete<false>, "Delete a policy",
            versioned(versioned::policy), limited();
        Management GET "/operator-policies" => policies::list<true>, "Operator policies";
        Management GET "/operator-policies/{vhost}" => policies::list<true>,
            "A virtual host's operator policies";
        Administrator GET "/operator-policies/{vhost}/{policy}" => policies::show<true>, "An operator policy",
            versioned(versioned::operator_policy);
        Administrator PUT "/operator-policies/{vhost}/{policy}" => policies::put<true>(Settings),
            "Add or replace an operator policy", taking(&[policies::FORCE]), versioned(versioned::operator_policy),
            limited();
        Administrator DELETE "/operator-policies/{vhost}/{policy}" => policies::delete<true>,
            "Delete an operator policy", versioned(versioned::operator_policy), limited();

        Policymaker GET "/parameters" => parameters::list, "Parameters";
        Policymaker GET "/parameters/{component}" => parameters::list, "A component's parameters";
        Policymaker GET "/parameters/{component}/{vhost}" => parameters::list,
            "A component's parameters in a virtual host";
        Policymaker GET "/parameters/{component}/{vhost}/{name}" => parameters::show, "A parameter",
            versioned(versioned::parameter);
        Administrator PUT "/parameters/{component}/{vhost}/{name}" => parameters::put(Settings),
            "Set a parameter", taking(&[policies::FORCE]), versioned(versioned::parameter);
        Administrator DELETE "/parameters/{component}/{vhost}/{name}" => parameters::delete, "Clear a parameter",
            versioned(versioned::parameter);
        Monitoring GET "/shovels" => shovels::list, "Shovels, and how each is doing";
        Monitoring GET "/shovels/{vhost}" => shovels::list, "The shovels of a virtual host";
        Monitoring GET "/shovels/vhost/{vhost}/{name}" => shovels::show, "A shovel's parameter, without logins";
        Administrator DELETE "/shovels/vhost/{vhost}/{name}" => shovels::delete, "Delete a shovel";
        Monitoring DELETE "/shovels/vhost/{vhost}/{name}/restart" => shovels::restart, "Have a shovel connect anew";
        Monitoring GET "/federation-links" => federation::list<false>, "Federation's links, and how each is doing";
        Monitoring GET "/federation-links/{vhost}" => federation::list<false>, "The links of a virtual host";
        Monitoring GET "/federation-links/state/down" => federation::list<true>, "The links that are down";
        Monitoring GET "/federation-links/{vhost}/state/down" => federation::list<true>,
            "The links of a virtual host that are down";
        Monitoring DELETE "/federation-links/vhost/{vhost}/{id}/{node}/restart" => federation::restart,
            "Have a link connect anew";
        Policymaker GET "/global-parameters" => parameters::list_global, "Global parameters";
        Policymaker GET "/global-parameters/{name}" => parameters::show_global, "A global parameter";
        Policymaker PUT "/global-parameters/{name}" => parameters::put_global(Settings), "Set a global parameter";
        Policymaker DELETE "/global-parameters/{name}" => parameters::delete_global, "Clear a global parameter";

        Administrator GET "/definitions" => definitions::export, "Export all definitions";
        Administrator POST "/definitions" => definitions::import(Definitions), "Import, wholly or not at all",
            taking(&[policies::FORCE, definitions::DRY_RUN]), limited();
        Administrator GET "/all-configuration" => definitions::export, "The older name of `definitions`";
        Administrator POST "/all-configuration" => definitions::import(Definitions), "The older name of `definitions`";
        Administrator GET "/definitions/{vhost}" => definitions::export, "Export a virtual host's definitions";
        Administrator POST "/definitions/{vhost}" => definitions::import(Definitions), "Import into a virtual host",
            taking(&[policies::FORCE, definitions::DRY_RUN]), limited();
    }
}

/// What `rabbitmqctl` can do and RabbitMQ's API cannot. No permission in a virtual host is needed.
fn of_control() -> Vec<Route> {
    table! {
        Administrator GET "/control/status" => control::status, "The state of the process", also_when_stopped(),
            served_by(ThisNode);
        Administrator GET "/control/certificates" => control::certificates, "The certificates that the listeners use",
            also_when_stopped(), served_by(ThisNode);
        Administrator POST "/control/stop-app" => control::stop, "Stop the broker, and keep the process",
            also_when_stopped(), served_by(ThisNode);
        Administrator POST "/control/start-app" => control::start, "Start the stopped broker",
            also_when_stopped(), served_by(ThisNode),
            refusing(StatusCode::SERVICE_UNAVAILABLE, "It cannot start; `reason` says why.");
        Administrator POST "/control/drain" => control::drain, "Send this node's clients away, for maintenance",
            served_by(ThisNode);
        Administrator POST "/control/revive" => control::revive, "Take clients again after a drain",
            served_by(ThisNode);
        Administrator POST "/control/reload-plugins" => control::reload_plugins,
            "Read `enabled_plugins` again, and open or close the ports of its protocols", also_when_stopped(),
            served_by(ThisNode);
        Administrator POST "/control/shutdown" => control::shut_down, "End the process", also_when_stopped(),
            served_by(ThisNode);
        Administrator GET "/control/settings" => control::settings, "The settings that can be changed",
            served_by(ThisNode);
        Administrator PATCH "/control/settings" => control::adjust(Settings),
            "Change settings, until the process ends", served_by(ThisNode);

        Administrator POST "/control/definition-files" => definitions::import_files(Definitions),
            "Import those of a starting node's definition files that have changed", unlogged();

        Administrator POST "/control/users/{user}" => users::add(Settings), "Add a user",
            refusing(StatusCode::CONFLICT, "The user exists already.");
        Administrator PATCH "/control/users/{user}" => users::update(Settings), "Change a user who exists",
            versioned(versioned::user);
        Administrator POST "/control/users/{user}/authenticate" => users::check_password(Settings),
            "Check a password";
        Administrator DELETE "/control/auth-cache" => users::clear_auth_cache,
            "Forget what the auth backends have answered";
        Administrator POST "/control/accept-users" => users::accept(Settings),
            "Let the users that a repair has left log in from other machines again";
        Administrator POST "/control/vhosts/{vhost}" => vhosts::add(Settings),
            "Add a virtual host unless it exists, and grant nothing";
        Administrator PATCH "/control/vhosts/{vhost}" => vhosts::update(Settings),
            "Change a virtual host that exists", versioned(versioned::vhost);
        Administrator DELETE "/control/queues/{vhost}/{queue}" => queues::delete_as_operator, "Delete any queue",
            taking(&[queues::IF_UNUSED, queues::IF_EMPTY]), limited();
        Administrator DELETE "/control/queues/{vhost}/{queue}/contents" => queues::purge_as_operator,
            "Purge any queue", limited();
    }
}
