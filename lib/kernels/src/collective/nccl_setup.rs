//! The settings that NCCL takes only from the environment. It reads them once, at a process's first group.

use std::net::IpAddr;

use anyhow::Result;

use super::rendezvous::Store;
use crate::shim::Gpu;

/// Must come before any other NCCL call. What the user has set stands.
pub(super) fn prepare(store: &Store, host: IpAddr, rank: u32, world: u32, index: usize) -> Result<()> {
    let ours = Gpu::describe(index)?.uuid;
    store.set(&format!("gpu/{rank}"), &ours)?;
    let gpus = (0..world).map(|rank| store.get(&format!("gpu/{rank}"))).collect::<Result<Vec<_>>>()?;
    let interface = if_addrs::get_if_addrs()?
        .into_iter()
        .find(|interface| interface.ip() == host || (host.is_loopback() && interface.is_loopback()));
    for (name, value) in settings(host, interface.map(|interface| interface.name), &gpus, rank) {
        if std::env::var_os(name).is_none() {
            // SAFETY: Rust's readers take a lock. C's do not, but a trainer's other threads are idle while it joins.
            unsafe { std::env::set_var(name, value) };
        }
    }
    Ok(())
}

fn settings(host: IpAddr, interface: Option<String>, gpus: &[[u8; 16]], rank: u32) -> Vec<(&'static str, String)> {
    // The monitoring service would open a fixed port.
    let mut settings = vec![("NCCL_RAS_ENABLE", "0".to_owned())];
    settings.extend(interface.map(|name| ("NCCL_SOCKET_IFNAME", format!("={name}"))));
    let shared = gpus.iter().enumerate().any(|(rank, gpu)| gpus[..rank].contains(gpu));
    if shared || host.is_loopback() {
        settings.push(("NCCL_NET", "Socket".to_owned()));
    }
    if shared {
        // NCCL refuses two ranks on one GPU, unless each seems to be on a machine of its own.
        settings.push(("NCCL_HOSTID", format!("patois-{host}-{}-{rank}", std::process::id())));
        settings.push(("NCCL_NVLS_ENABLE", "0".to_owned()));
    }
    settings
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn chosen(host: &str, interface: &str, gpus: &[u8], rank: u32) -> HashMap<&'static str, String> {
        let gpus: Vec<_> = gpus.iter().map(|&gpu| [gpu; 16]).collect();
        settings(host.parse().unwrap(), Some(interface.to_owned()), &gpus, rank).into_iter().collect()
    }

    #[test]
    fn ranks_that_share_a_gpu_pose_as_separate_machines() {
        let [first, second] = [0, 1].map(|rank| chosen("127.0.0.1", "lo", &[7, 7], rank));
        assert_ne!(first["NCCL_HOSTID"], second["NCCL_HOSTID"]);
        assert_eq!(first["NCCL_NET"], "Socket");
        assert_eq!(first["NCCL_SOCKET_IFNAME"], "=lo");
    }

    #[test]
    fn ranks_with_their_own_gpus_keep_the_fast_links() {
        let settings = chosen("192.0.2.1", "eth1", &[1, 2, 3], 1);
        assert!(!settings.contains_key("NCCL_HOSTID") && !settings.contains_key("NCCL_NET"));
        assert_eq!(settings["NCCL_SOCKET_IFNAME"], "=eth1");
    }
}
