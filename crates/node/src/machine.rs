//! What the kernel says about this process and its machine.

use std::fs;
use std::path::Path;

use ipnet::IpNet;
use leveret_config::Config;
use rustix::process::{Resource, getrlimit};
use tracing::warn;

/// Zero where `/proc` is not mounted.
pub(crate) fn resident_bytes() -> u64 {
    let sizes = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let pages: u64 = sizes.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0);
    pages * rustix::param::page_size() as u64
}

/// Has glibc give back the free memory that lies between blocks in use. Left alone, it keeps that for good.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code, reason = "the call has no safe wrapper")]
pub(crate) fn release_free_memory() {
    // SAFETY: it takes only a number, and may be called from any thread.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(not(target_env = "gnu"))]
pub(crate) fn release_free_memory() {}

/// The total memory that relative limits are a share of.
pub(crate) fn memory_bytes(config: &Config) -> u64 {
    config.total_memory_override_bytes.unwrap_or_else(total_memory_bytes)
}

/// The machine's memory, or the limit of a control group if that is less.
fn total_memory_bytes() -> u64 {
    let system = rustix::system::sysinfo();
    let installed = (system.totalram as u64).saturating_mul(system.mem_unit.into());
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    group_limit_bytes(&membership, Path::new("/sys/fs/cgroup"))
        .map_or(installed, |limit| limit.min(installed))
}

/// A group is bound by the limits of those above it. In a container only the top ones may be visible.
fn group_limit_bytes(membership: &str, mount: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, files): (_, &[&str]) = match controllers {
            // Above `memory.high` the kernel slows the process to a crawl, so the alarm must come before it.
            "" => (mount.to_owned(), &["memory.max", "memory.high"]),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), &["memory.limit_in_bytes"])
            }
            _ => return None,
        };
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        let paths = groups.flat_map(|group| files.iter().map(move |file| group.join(file)));
        paths.filter_map(|path| fs::read_to_string(root.join(path)).ok()?.trim().parse().ok()).min()
    };
    membership.lines().filter_map(limit_of).min()
}

/// The free space that a process without privileges may use.
pub(crate) fn free_disk_bytes(path: &Path) -> Option<u64> {
    rustix::fs::statvfs(path).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub(crate) fn open_descriptors() -> u64 {
    // The listing has a descriptor of its own.
    fs::read_dir("/proc/self/fd").map_or(0, |listing| listing.count().saturating_sub(1) as u64)
}

pub(crate) fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// The networks that the machine's interfaces are on, or a container's.
pub(crate) fn local_networks() -> Vec<IpNet> {
    let interfaces =
        if_addrs::get_if_addrs().inspect_err(|error| warn!(%error, "cannot list the network interfaces"));
    let network = |interface: if_addrs::Interface| {
        let prefix_bits = match &interface.addr {
            if_addrs::IfAddr::V4(address) => address.prefixlen,
            if_addrs::IfAddr::V6(address) => address.prefixlen,
        };
        // An interface without a mask would take in every address.
        IpNet::new(interface.ip(), prefix_bits)
            .ok()
            .filter(|_| prefix_bits > 0)
            .map(|network| network.trunc())
    };
    interfaces.unwrap_or_default().into_iter().filter_map(network).collect()
}

pub(crate) fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub(crate) fn node_name(config: &Config) -> String {
    full_node_name(&config.cluster.as_ref().map_or_else(host_name, |cluster| cluster.node.clone()))
}

/// A node's name in the form that RabbitMQ's tools expect.
pub fn full_node_name(name: &str) -> String {
    format!("leveret@{name}")
}

/// A node's name in the form that the configuration uses.
pub fn short_node_name(name: &str) -> String {
    name.rsplit_once('@').map_or(name, |(_, short)| short).to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(membership: &str, files: &[(&str, &str)]) -> Option<u64> {
        let mount = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = mount.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        group_limit_bytes(membership, mount.path())
    }

    #[test]
    fn the_lowest_limit_above_the_group_counts() {
        let files = [("a/b/memory.max", "max\n"), ("a/memory.max", "700\n"), ("memory.max", "900\n")];
        assert_eq!(limit("0::/a/b\n", &files), Some(700));
        assert_eq!(limit("0::/a/b\n", &files[..1]), None);
    }

    #[test]
    fn the_level_at_which_the_kernel_throttles_counts_as_a_limit() {
        let files = [("a/b/memory.max", "700\n"), ("a/b/memory.high", "max\n"), ("a/memory.high", "500\n")];
        assert_eq!(limit("0::/a/b\n", &files), Some(500));
        assert_eq!(limit("0::/a/b\n", &files[..2]), Some(700));
    }

    #[test]
    fn a_container_finds_its_limit_at_the_root_of_the_older_hierarchy() {
        let files = [("memory/memory.limit_in_bytes", "512\n")];
        assert_eq!(limit("5:cpu:/\n4:blkio,memory:/docker/f00\n0::/\n", &files), Some(512));
    }
}
