//! Carrying out an MQTT client's requests.

use leveret_model::{ErrorKind, MqttRequest, Reply, SessionId, TagRange};

use super::{connect, ending, publish, retained, subscriptions};
use crate::journal::mqtt_session::MqttSessionChange;
use crate::queue::settlement::Settlement;
use crate::runtime::Context;
use crate::session::backlog::{Refusal, Wait};
use crate::session::clients::Clients;
use crate::session::settle;
use crate::state::State;

/// Returns the reply, which a publish does not have.
pub(in crate::session) fn execute(
    clients: &mut Clients,
    state: &mut State,
    cx: &mut Context,
    at: SessionId,
    request: &MqttRequest,
) -> Result<Option<Reply>, Refusal> {
    if cx.storage.journal.is_far_behind() {
        return Err(Refusal::Wait(Wait::Capacity));
    }
    let client = clients.connection(at.connection).mqtt_client();
    let client =
        client.ok_or_else(|| ErrorKind::InvalidSession.because("the connection has no MQTT session"));
    let reply = match request {
        MqttRequest::Connect(request) => {
            Reply::Mqtt(connect::connect(clients, state, cx, at, request)?.into())
        }
        MqttRequest::Subscribe(new) => {
            Reply::Count(subscriptions::subscribe(clients, state, cx, (at, &client?), new)?.into())
        }
        MqttRequest::Unsubscribe(filter) => {
            Reply::Count(subscriptions::unsubscribe(clients, state, cx, (at, &client?), filter).into())
        }
        MqttRequest::SendRetained { filter, after } => Reply::Mqtt(
            retained::send(state, cx, &client?, filter, after.as_ref()).map_err(Refusal::Wait)?.into(),
        ),
        MqttRequest::Publish { publish, retained_topic, packet_id } => {
            let (publish, topic) = (publish.publish(), retained_topic.as_ref());
            return publish::publish(clients, state, cx, (at, &client?), publish, topic, *packet_id)
                .map(|()| None);
        }
        &MqttRequest::SetPacket { packet_id, packet, settled } => {
            let client = &client?;
            if let Some(tag) = settled {
                settle::on_request(clients, state, cx, at, TagRange::One(tag), Settlement::Ack)?;
            }
            state.commit_mqtt(cx, client, MqttSessionChange::PacketSet(packet_id, packet));
            Reply::Done
        }
        &MqttRequest::Disconnect { expiry_seconds, keeps_will } => {
            ending::announce(state, cx, &client?, expiry_seconds, keeps_will);
            Reply::Done
        }
    };
    Ok(Some(reply))
}
