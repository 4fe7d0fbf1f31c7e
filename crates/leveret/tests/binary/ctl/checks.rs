//! The health checks that containers call.

use super::*;

#[test]
fn checks_of_a_running_broker_fail_after_stop_app() {
    let broker = Broker::start();
    let checks = ["check_running", "check_virtual_hosts", "check_port_connectivity", "node_health_check"];
    for check in checks {
        broker.says(check);
        over_http(&broker.http_url(), check).succeeds();
    }
    broker.says("stop_app");
    checks.iter().for_each(|check| broker.ctl(check).fails(69, "stopped"));
}

#[test]
fn checks_of_alarms_name_the_resource() {
    let broker = Broker::start();
    let checks = ["check_alarms", "check_local_alarms", "node_health_check"];
    checks.iter().for_each(|check| assert_eq!(broker.says(check), "No alarm is set\n"));
    broker.says("set_disk_free_limit 9PB");
    checks.iter().for_each(|check| broker.ctl(check).fails(69, "disk"));
}

#[test]
fn checks_of_listeners_know_the_ports_and_protocols() {
    let broker = Broker::start();
    broker.says(&format!("check_port_listener {}", broker.address("AMQP").port()));
    broker.says("check_protocol_listener amqp");
    broker.ctl("check_port_listener 1").fails(69, "No active listener");
    broker.ctl("check_port_listener amqp").fails(64, "port");
    broker.ctl("check_protocol_listener mqtt").fails(69, "No active listener");
}

#[test]
fn a_port_that_takes_no_connection_is_named() {
    // Through a URL the ports are tried on its host, where this one is not open.
    let broker = Broker::configured(&["prometheus.tcp.listener = 127.0.0.2:0"]);
    broker.says("check_port_connectivity");
    broker.ctl("check_port_connectivity --address 127.0.0.2").fails(69, "cannot connect to 127.0.0.2:");
    over_http(&broker.http_url(), "check_port_connectivity").fails(69, "cannot connect to 127.0.0.1:");
}

#[test]
fn diagnostics_show_parts_of_the_status_and_succeed_whatever_they_find() {
    let broker = Broker::start();
    assert!(broker.says("server_version").starts_with("4."));
    assert!(
        broker
            .says("listeners")
            .contains(&format!("port: {}, protocol: amqp,", broker.address("AMQP").port()))
    );
    assert!(broker.says("alarms").contains("reported no alarms"));
    broker.says("check_certificate_expiration --within 2 --unit months");
    assert!(broker.says("list_deprecated_features").contains("global_qos\tpermitted_by_default\tpermitted"));
    broker.says("set_vm_memory_high_watermark absolute 1MB");
    assert!(broker.says("alarms --formatter json").contains(r#""local":["Memory alarm on node"#));
    assert!(broker.says("is_booting --formatter json").contains(r#""result":false"#));
    assert!(broker.says("is_running").contains("fully booted"));
    broker.says("stop_app");
    assert!(broker.says("is_running --formatter json").contains(r#""result":false"#));
}
