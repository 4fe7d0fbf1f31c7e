//! Keeps a pod from starting as a new single broker beside the cluster of its own StatefulSet.
//!
//! That is what a size of 1 would do to a first pod that has lost its volume, and the service would send it clients.

use std::net::{TcpStream, ToSocketAddrs};
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use leveret_config::Config;

use crate::Error;

/// For the lookup too, so that a name server that is down delays a start no longer.
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// A pod with data may start: it is the single broker that later pods wait for, or it was detached.
pub(crate) fn check(config: &Config) -> Result<(), Error> {
    let mut files = fs::read_dir(&config.data_dir).into_iter().flatten().flatten();
    if config.later_pods.is_empty() || files.any(|file| file.file_name() != "lost+found") {
        return Ok(());
    }
    let (found, answers) = mpsc::channel();
    for pod in config.later_pods.iter().cloned() {
        let found = found.clone();
        let probe = move || {
            let mut addresses = pod.to_socket_addrs().into_iter().flatten();
            if addresses.any(|address| TcpStream::connect_timeout(&address, TIME_LIMIT).is_ok()) {
                drop(found.send(pod));
            }
        };
        thread::Builder::new()
            .name("resolver".into())
            .spawn(probe)
            .map_err(Error::system("start a thread"))?;
    }
    drop(found);
    let Ok(pod) = answers.recv_timeout(TIME_LIMIT) else { return Ok(()) };
    Err(Error::Setting {
        key: "cluster_formation.target_cluster_size_hint",
        cause: format!(
            "it is 1, but a node of a cluster listens at {pod}, and this pod would run alone beside it. Set it to the \
             StatefulSet's replicas"
        ),
    })
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_pod_without_data_does_not_start_alone_while_a_later_one_listens() {
        let (directory, later) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let later_pods = vec![later.local_addr().unwrap().to_string()];
        let config = Config { data_dir: directory.path().into(), later_pods, ..Config::default() };
        assert!(check(&config).unwrap_err().to_string().contains("would run alone"));

        fs::write(directory.path().join("format"), "").unwrap();
        check(&config).unwrap();
        fs::remove_file(directory.path().join("format")).unwrap();
        drop(later);
        check(&config).unwrap();
    }
}
