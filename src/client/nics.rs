//! A client's NICs, the places of their threads, and the rate limit on what they carry.

use super::defaults::within;
use crate::endpoint::{NICS_MAX, Nic, RateLimit};
use crate::{Error, ErrorKind, Result};
use objring_runtime::topology::{CpuSet, NicBinding, Topology};
use objring_runtime::{Interface, Placement};
use std::io;
use std::sync::Arc;

/// Below this, one socket's smallest buffer would be over a quarter of a second's bytes.
const BANDWIDTH_MIN: u64 = 256 << 10;

#[derive(Clone, Default)]
pub(super) struct NicSettings {
    pub(super) list: Option<String>,
    pub(super) sockets_per_thread: Option<usize>,
    pub(super) chunk_size: Option<u64>,
    pub(super) max_bandwidth: Option<u64>,
}

impl NicSettings {
    /// Whether any setting is made that belongs to whoever owns the threads.
    pub(super) fn concerns_threads(&self) -> bool {
        self.list.is_some() || self.sockets_per_thread.is_some()
    }

    pub(super) fn connections(&self, threads: usize, stated: Option<usize>) -> Result<Option<usize>> {
        match (self.sockets_per_thread, stated) {
            (Some(_), Some(_)) => Err(Error::invalid("give the connections or the sockets for each thread, not both")),
            (Some(each), None) => Ok(Some(threads * within("the sockets for each thread", each, 1..=1_000_000)?)),
            (None, stated) => Ok(stated),
        }
    }

    pub(super) fn chunk_size(&self) -> Result<Option<usize>> {
        self.chunk_size.map(|size| Ok(within("the chunk size", size, 4096..=1 << 30)? as usize)).transpose()
    }

    pub(super) fn rate_limit(&self, shared: Option<&RateLimit>) -> Result<Option<Arc<RateLimit>>> {
        let checked = |rate| within("the bandwidth ceiling, in bytes a second,", rate, BANDWIDTH_MIN..=1 << 50);
        Ok(self.max_bandwidth.map(checked).transpose()?.map(|rate| Arc::new(RateLimit::new(rate, shared))))
    }

    /// Finds the NICs on this host, and places their threads.
    pub(super) fn find(&self) -> Result<Arc<[Nic]>> {
        let Some(list) = &self.list else { return Ok(Arc::new([])) };
        let bindings = NicBinding::parse_list(list).map_err(refused)?;
        within("the number of NICs", bindings.len(), 1..=NICS_MAX)?;
        let allowed = CpuSet::allowed().map_err(refused)?;
        let topology = Topology::of_this_host();
        let place = |binding| place(binding, &topology, &allowed);
        let mut nics: Vec<Nic> = bindings.into_iter().map(place).collect::<Result<_>>()?;
        let spare = nics.iter().fold(allowed, |spare, nic| spare.difference(&nic.placement.cpus));
        if !spare.is_empty() {
            nics.iter_mut().for_each(|nic| nic.placement.helper_cpus = spare.clone());
        }
        Ok(nics.into())
    }
}

fn place(NicBinding { name, cpus }: NicBinding, topology: &Topology, allowed: &CpuSet) -> Result<Nic> {
    let interface = Interface::find(&name).map_err(refused)?;
    // Sysfs may be showing another namespace's interface of the same name.
    let listed = topology.nic(&name).filter(|nic| nic.index.is_none_or(|index| index == interface.index()));
    let own_node = listed.and_then(|nic| nic.numa_node());
    let cpus = match cpus {
        Some(cpus) if cpus.difference(allowed).is_empty() => cpus,
        Some(cpus) => {
            let outside = cpus.difference(allowed);
            return Err(Error::invalid(format!(
                "{name} is bound to CPU {outside}, outside the CPUs {allowed} that this process may use"
            )));
        }
        None => {
            let near = own_node.and_then(|node| topology.node_cpus(node)).map(|cpus| cpus.intersection(allowed));
            near.filter(|near| !near.is_empty()).unwrap_or_else(|| allowed.clone())
        }
    };
    let node_of_cpus = || topology.nodes().find(|(_, all)| cpus.difference(all).is_empty()).map(|(node, _)| node);
    let node = own_node.or_else(node_of_cpus);
    Ok(Nic { interface, placement: Placement { cpus, helper_cpus: allowed.clone(), node } })
}

fn refused(cause: io::Error) -> Error {
    match cause.kind() {
        io::ErrorKind::InvalidInput | io::ErrorKind::NotFound => Error::invalid(cause.to_string()),
        _ => Error::caused(ErrorKind::Io, "cannot look at the NICs", cause),
    }
}
