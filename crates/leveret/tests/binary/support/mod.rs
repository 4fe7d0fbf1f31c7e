//! A broker process for each test, and a few verbs over `lapin`.

mod broker;
mod client;
mod cluster;
mod ctl;
mod http;
mod log;
mod raw_client;
mod stream_client;
mod volume;
mod wire;

use std::time::{Duration, Instant};

pub use self::broker::{Broker, leveret};
pub use self::client::{Client, connect, persistent};
pub use self::cluster::Cluster;
pub use self::ctl::{Run, ctl, over_http};
pub use self::http::{Answer, Api, assert_has, column, fetch};
pub use self::log::Log;
pub use self::raw_client::{EVERY_LISTENER, RawClient, mqtt_connect, mqtt_packet, upgrade};
pub use self::stream_client::{STREAM_LISTENER, StreamClient, data_message, string};
pub use self::volume::Volume;
pub use self::wire::{Wire, message, written};

/// Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// Asks again and again, for what announces itself in no other way.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < TIMEOUT, "waited in vain until {what}");
        std::thread::park_timeout(Duration::from_millis(10));
    }
}

pub async fn in_time<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(TIMEOUT, future).await.expect("the broker should have answered by now")
}
