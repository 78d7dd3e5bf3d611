//! A client's RDMA devices: which of them suit some memory, and which are to blame for a failure.

use super::Miss;
use crate::endpoint::LinkStats;
use crate::endpoint::{Balancer, Fault, Fit, Ticket};
use crate::engine::connection::RetryAction;
use crate::{Error, ErrorKind};
use objring_runtime::rdma::{Device, Memory};
use objring_runtime::topology::{Distance, Topology};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

pub(crate) struct Devices {
    all: Vec<Device>,
    balancer: Arc<Balancer>,
    /// How each suits host memory.
    for_host: Arc<[Fit]>,
    /// Present if there is a choice.
    topology: Option<Topology>,
    /// How each suits the GPU at a PCI address.
    for_gpus: Mutex<BTreeMap<String, Arc<[Fit]>>>,
}

impl Devices {
    /// Unless the user `chose` them, only the first takes host memory: the others may be on another fabric.
    pub(crate) fn new(all: Vec<Device>, chose: bool) -> Devices {
        let balancer = Balancer::new(all.iter().map(|device| format!("{}:{}", device.name(), device.port())));
        let for_host = (0..all.len()).map(|index| if chose || index == 0 { Fit::Good } else { Fit::Unfit }).collect();
        let topology = (all.len() > 1).then(Topology::of_this_host);
        Devices { all, balancer, for_host, topology, for_gpus: Mutex::default() }
    }

    pub(super) fn best_for(&self, memory: &Memory) -> &Device {
        let fits = self.fits(memory);
        &self.all[self.balancer.best(|index| fits[index])]
    }

    /// The one place that decides which devices may carry `memory`.
    pub(super) fn fits(&self, memory: &Memory) -> Arc<[Fit]> {
        let Some((gpu, topology)) = memory.gpu().zip(self.topology.as_ref()) else {
            return Arc::clone(&self.for_host);
        };
        let mut known = self.for_gpus.lock().unwrap_or_else(PoisonError::into_inner);
        Arc::clone(
            known
                .entry(gpu.pci_address().to_owned())
                .or_insert_with_key(|address| self.fits_for_gpu(address, topology)),
        )
    }

    fn fits_for_gpu(&self, address: &str, topology: &Topology) -> Arc<[Fit]> {
        let distance = |device: &Device| {
            let listed = topology.rdma_devices().iter().find(|listed| listed.name == device.name());
            topology.distance(address, listed.and_then(|listed| listed.pci.as_ref()))
        };
        let distances: Vec<Distance> = self.all.iter().map(distance).collect();
        let nearest = distances.iter().min();
        // A device that is no nearer than the usual ones is not worth the risk of another fabric.
        let usual_will_do =
            distances.iter().zip(&*self.for_host).any(|pair| (Some(pair.0), *pair.1) == (nearest, Fit::Good));
        let fit = |(distance, &usual): (&Distance, &Fit)| match (Some(distance) == nearest, usual) {
            (true, _) if !usual_will_do => Fit::Good,
            (false, Fit::Good) => Fit::Spare,
            _ => usual,
        };
        distances.iter().zip(&*self.for_host).map(fit).collect()
    }

    pub(super) async fn take(&self, fits: &[Fit], part: bool) -> (&Device, Ticket) {
        let ticket = self.balancer.take(part, |index| fits[index]).await;
        (&self.all[ticket.index()], ticket)
    }

    /// Sets the device aside if it may have caused `miss`, which then asks for another attempt if one is left.
    pub(super) fn judge(&self, ticket: &Ticket, fits: &[Fit], miss: &mut Miss) {
        let Miss::Failed(failure) = miss else { return };
        let error = &failure.error;
        let suspect = match error.kind() {
            // A shortage of lockable memory would be the same on any device.
            ErrorKind::Rdma if !failure.maybe_applied => !lacks_dialect(error) && !self.all[ticket.index()].is_active(),
            ErrorKind::Rdma | ErrorKind::TimedOut => failure.maybe_applied,
            // This is all that a server says when it cannot reach us.
            _ => error.status() == Some(500),
        };
        if suspect && self.set_aside(ticket, fits, error) && matches!(failure.action, RetryAction::Wait(_)) {
            failure.action = RetryAction::Elsewhere;
        }
    }

    /// Returns whether a sound device is left.
    pub(super) fn set_aside(&self, ticket: &Ticket, fits: &[Fit], reason: &impl fmt::Display) -> bool {
        ticket.failed(Fault::Grave, reason);
        self.balancer.has_sound(|index| fits[index])
    }

    pub(crate) fn stats(&self) -> Vec<LinkStats> {
        self.balancer.stats()
    }
}

fn lacks_dialect(error: &Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::Unsupported)
}
