//! RabbitMQ's tools, each of which is a link to the binary.

use crate::command::Command;
use crate::commands;

#[derive(Clone, Copy)]
pub struct Tool {
    pub name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) commands: Commands,
}

#[derive(Clone, Copy)]
pub(crate) enum Commands {
    All,
    /// It takes all commands of `leveret ctl`, but its help lists only these.
    Listing(&'static str),
    Plugins,
}

impl Tool {
    pub const CTL: Self = Self {
        name: "leveret ctl",
        about: "Manage a running broker with the commands of rabbitmqctl",
        commands: Commands::All,
    };

    pub const LINKS: [Self; 6] = [
        Self { name: "rabbitmqctl", about: "Manage a running broker", commands: Commands::All },
        Self {
            name: "rabbitmq-diagnostics",
            about: "Check a broker's health, and show its state",
            commands: Commands::Listing(
                "alarms certificates check_alarms check_certificate_expiration check_for_quorum_queues_without_an_elected_leader \
                 check_if_metadata_store_is_initialized check_if_metadata_store_is_initialized_with_data \
                 check_local_alarms check_port_connectivity check_port_listener check_protocol_listener check_ready \
                 check_running check_virtual_hosts cluster_status is_booting is_running list_bindings list_channels \
                 list_connections list_consumers list_exchanges list_queues list_vhosts listeners memory_breakdown \
                 node_health_check ping quorum_status server_version shovel_status status version",
            ),
        },
        Self {
            name: "rabbitmq-plugins",
            about: "List the plugins whose work is built in, and turn protocols on or off",
            commands: Commands::Plugins,
        },
        Self {
            name: "rabbitmq-queues",
            about: "Ask after the replicas of queues, which every node of a cluster holds",
            commands: Commands::Listing(
                "add_member check_if_node_is_quorum_critical delete_member grow quorum_status rebalance shrink",
            ),
        },
        Self {
            name: "rabbitmq-streams",
            about: "Manage streams",
            commands: Commands::Listing(
                "activate_stream_consumer add_replica add_super_stream coordinator_status delete_replica \
                 delete_super_stream forget_stream_offset list_stream_connections list_stream_consumer_groups \
                 list_stream_consumers list_stream_group_consumers list_stream_offsets list_stream_publishers \
                 list_stream_tracking list_streams reset_offset restart_stream set_stream_offset \
                 set_stream_retention_policy stream_status",
            ),
        },
        Self {
            name: "rabbitmq-upgrade",
            about: "Take a node out of service, and put it back",
            commands: Commands::Listing(
                "await_online_quorum_plus_one drain has_reached_target_cluster_size post_upgrade revive",
            ),
        },
    ];

    pub(crate) fn commands(self) -> Vec<&'static Command> {
        match self.commands {
            Commands::Plugins => commands::PLUGINS.iter().collect(),
            _ => commands::all().collect(),
        }
    }

    pub(crate) fn lists(self, command: &Command) -> bool {
        let Commands::Listing(names) = self.commands else { return true };
        names.split_whitespace().any(|name| name == command.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_lists_only_commands_that_exist() {
        for tool in Tool::LINKS {
            tool.grammar().debug_assert();
            let Commands::Listing(names) = tool.commands else { continue };
            for name in names.split_whitespace() {
                assert!(commands::all().any(|command| command.name == name), "{name}");
            }
        }
    }
}
