//! MQTT's sessions. As with connections, seeing another user's takes `monitoring`.

use leveret_engine::Engine;

use crate::reply::{List, Whole};
use crate::request::Request;
use crate::views::mqtt::{MqttSession, MqttTotals};
use crate::{Error, Role};

pub(crate) async fn totals(request: Request) -> Result<Whole<MqttTotals>, Error> {
    Ok(Whole(MqttTotals::read(request.api.handle())?))
}

pub(crate) async fn sessions(request: Request) -> Result<List<MqttSession>, Error> {
    let (vhost, caller) = (request.visible_vhost()?, &request.caller);
    let ids = request.read(|engine| engine.mqtt().session_ids(vhost))?;
    let visible = |engine: &Engine, index: usize| {
        let view = engine.mqtt().session_view(&ids[index])?;
        (caller.sees(engine, &view.vhost)
            && caller.require_own(&view.user, view.backend.as_ref(), Role::Monitoring).is_ok())
        .then_some(view)
    };
    let views = request.api.gather(|_| (0..ids.len()).collect(), visible).await?;
    Ok(views.into_iter().map(MqttSession::from).collect())
}
