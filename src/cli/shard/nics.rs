//! Which of the node's NICs a rank takes.

use super::Shard;
use crate::failure::{Failure, Outcome};
use crate::options::Globals;
use objring_runtime::Interface;
use objring_runtime::topology::{NicBinding, Topology};
use std::ops::Range;

impl Shard {
    /// The options with `--nic` cut down to this rank's part: those nearest to its GPU, or else by its local rank.
    pub fn take_nics(&self, globals: &Globals, gpu_address: Option<&str>) -> Outcome<Globals> {
        let mut globals = globals.clone();
        let Some((list, local_rank)) = globals.nic.as_deref().zip(self.local_rank) else { return Ok(globals) };
        let nics = existing(list)?;
        let own = gpu_address.and_then(|address| nearest(&nics, address, &Topology::of_this_host()));
        let own = own.unwrap_or_else(|| nics[share(nics.len(), local_rank, self.local_ranks)].to_vec());
        globals.nic = Some(own.iter().map(ToString::to_string).collect::<Vec<_>>().join(";"));
        Ok(globals)
    }

    /// All of `--nic` without its CPUs, some of which only other ranks may use.
    pub fn nic_names(globals: &Globals) -> Outcome<Option<String>> {
        let names = |list| Ok(existing(list)?.into_iter().map(|nic| nic.name).collect::<Vec<_>>().join(","));
        globals.nic.as_deref().map(names).transpose()
    }
}

/// Every rank looks for every NIC, so that none starts work in a job that another rank refuses.
fn existing(list: &str) -> Outcome<Vec<NicBinding>> {
    let nics = NicBinding::parse_list(list).map_err(|error| Failure::usage(error.to_string()))?;
    for nic in &nics {
        Interface::find(&nic.name).map_err(|error| Failure::usage(error.to_string()))?;
    }
    Ok(nics)
}

/// `None` if all are equally near.
fn nearest(nics: &[NicBinding], gpu_address: &str, topology: &Topology) -> Option<Vec<NicBinding>> {
    let distance =
        |nic: &NicBinding| topology.distance(gpu_address, topology.nic(&nic.name).and_then(|nic| nic.pci.as_ref()));
    let least = nics.iter().map(distance).min()?;
    let nearest: Vec<NicBinding> = nics.iter().filter(|nic| distance(nic) == least).cloned().collect();
    (nearest.len() < nics.len()).then_some(nearest)
}

/// Neighbouring ranks get neighbouring NICs, since both are usually numbered along the sockets. None is left idle.
fn share(nics: usize, local_rank: usize, local_ranks: Option<usize>) -> Range<usize> {
    let Some(local_ranks) = local_ranks else { return local_rank % nics..local_rank % nics + 1 };
    let first = local_rank * nics / local_ranks;
    first..((local_rank + 1) * nics / local_ranks).max(first + 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::os::unix::fs::symlink;

    #[test]
    fn four_nics_are_dealt_in_order() {
        let dealt = |ranks: usize| (0..ranks).map(|rank| share(4, rank, Some(ranks))).collect::<Vec<_>>();
        assert_eq!(dealt(2), [0..2, 2..4]);
        assert_eq!(dealt(3), [0..1, 1..2, 2..4]);
        assert_eq!(dealt(8), [0..1, 0..1, 1..2, 1..2, 2..3, 2..3, 3..4, 3..4]);
        assert_eq!(share(4, 6, None), 2..3);
    }

    /// The program reads only the host's own sysfs, so this cannot be shown from outside.
    #[test]
    fn a_gpu_takes_the_listed_nics_on_its_switch() {
        let sysfs = tempfile::tempdir().unwrap();
        let link = |name: &str, device: &str| {
            let (link, device) = (sysfs.path().join(name), sysfs.path().join("devices/pci0000:00").join(device));
            [link.parent().unwrap(), &device].iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
            [("operstate", "up"), ("mtu", "9000")]
                .iter()
                .for_each(|(file, text)| fs::write(device.join(file), text).unwrap());
            symlink(device, link).unwrap();
        };
        link("class/net/eth1", "0000:00:01.0/0000:11:00.0/net/eth1");
        link("class/net/eth2", "0000:00:02.0/0000:21:00.0/net/eth2");
        link("class/net/eth3", "0000:00:02.0/0000:22:00.0/net/eth3");
        link("bus/pci/devices/0000:2a:00.0", "0000:00:02.0/0000:2a:00.0");
        let topology = Topology::read(sysfs.path());
        let taken = |list: &str| nearest(&NicBinding::parse_list(list).unwrap(), "0000:2a:00.0", &topology);
        assert_eq!(taken("eth1:0;eth2:1;eth3:2"), NicBinding::parse_list("eth2:1;eth3:2").ok());
        assert_eq!(taken("eth2,eth3"), None);
    }
}
