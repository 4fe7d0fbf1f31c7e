//! Logins on nodes that do not lead, the traffic between nodes, and the modes of files.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::support::{Broker, Cluster, Run, leveret, over_http, persistent, wait_until};

#[test]
fn a_deleted_administrator_logs_in_on_no_node_whatever_that_node_remembers() {
    let mut cluster = Cluster::start(&[]);
    cluster[0].api().add_user("ann", "administrator", ".*");
    over_http(&cluster[2].url_for("ann:pass"), "status").succeeds();
    assert!(cluster[2].terminate().success());
    // A whole copy has the user in its checkpoint, which is all that a start applies.
    cluster[0].restart();
    cluster[2].start_again();
    cluster.lead_from(0);
    over_http(&cluster[2].url_for("ann:pass"), "status").succeeds();
    cluster[2].ctl("stop_app").succeeds();

    cluster[0].api().ask("DELETE", "users/ann").json();
    let as_ann = [("authorization", "Basic YW5uOnBhc3M=")];
    let shut_down = |node: &Broker| node.fetch("POST", "/api/control/shutdown", &as_ann, "");
    assert_eq!(shut_down(&cluster[1]).status, 401);
    shut_down(&cluster[2]).refuses(503, "stopped");

    cluster.nodes.iter_mut().for_each(Broker::kill);
    cluster[2].start_again();
    wait_until("it knows why", || cluster[2].cluster_status()["refusal"].to_string().contains("no majority"));
    shut_down(&cluster[2]).refuses(503, "no majority");
    cluster[2].ctl("shutdown").succeeds();
    assert!(cluster[2].wait_for_exit().success());
}

/// Passes connections on to `target`, and records what crosses.
fn recording_proxy(target: SocketAddr, recorded: &Arc<Mutex<Vec<u8>>>) -> u16 {
    let (listener, recorded) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::clone(recorded));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let Ok(far) = TcpStream::connect(target) else { continue };
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (mut from, mut to, recorded) =
                    (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::clone(&recorded));
                std::thread::spawn(move || {
                    let mut buffer = [0; 1 << 16];
                    while let Ok(count @ 1..) = from.read(&mut buffer) {
                        recorded.lock().unwrap().extend(&buffer[..count]);
                        drop(to.write_all(&buffer[..count]));
                    }
                    drop(to.shutdown(Shutdown::Both));
                });
            }
        }
    });
    port
}

#[tokio::test]
async fn no_message_or_password_crosses_between_nodes_in_the_clear() {
    let (mut cluster, recorded) = (Cluster::planned(&[]), Arc::default());
    let mut configurations = [0, 1, 2].map(|index| cluster.configuration(index, 3));
    for index in 0..3 {
        let listener =
            configurations[index].lines().find_map(|line| line.strip_prefix("cluster.listener = "));
        let target: SocketAddr = listener.unwrap().parse().unwrap();
        let [direct, proxied] =
            [target.port(), recording_proxy(target, &recorded)].map(|it| format!("localhost:{it}"));
        configurations.iter_mut().for_each(|lines| *lines = lines.replace(&direct, &proxied));
    }
    cluster.nodes.extend(configurations.map(|lines| Broker::configured(&[&lines])));
    cluster.lead_from(0);
    let client = cluster[1].connect().await;
    client.declare("q", &[]).await;
    client.publish("q", persistent(), ["for nobody else"]).await;

    let recorded = String::from_utf8_lossy(&recorded.lock().unwrap()).into_owned();
    assert!(!recorded.is_empty());
    assert_eq!(["for nobody else", "\0guest\0guest"].map(|text| recorded.contains(text)), [false; 2]);
}

#[track_caller]
pub fn assert_private(directory: &Path) {
    for entry in fs::read_dir(directory).unwrap().flatten() {
        let mode = entry.metadata().map_or(0, |it| it.permissions().mode());
        assert_eq!(mode & 0o077, 0, "{:?} has the mode {mode:o}", entry.path());
    }
}

#[test]
fn a_whole_copy_a_backup_and_an_export_are_for_their_owner_alone() {
    let cluster = Cluster::start(&[]);
    cluster[0].api().declare("q", json!({}));
    cluster[1].wait_for_log("taking a copy of the data");
    cluster.nodes.iter().for_each(|node| assert_private(&node.data_directory()));

    let backup = cluster[1].data_directory().with_file_name("backup");
    Run::of(leveret().args(["backup", "--data-dir"]).args([&cluster[1].data_directory(), &backup]), "")
        .succeeds();
    let export = backup.join("definitions.json");
    fs::write(&export, "").unwrap();
    fs::set_permissions(&export, PermissionsExt::from_mode(0o644)).unwrap();
    cluster[1].ctl(&format!("export_definitions {}", export.display())).succeeds();
    assert_private(&backup);
}
