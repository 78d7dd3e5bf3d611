//! Which interfaces carry data and on which CPUs, in the syntax of GPUDirect-TCPX.

use super::CpuSet;
use std::{fmt, io};

/// One NIC of a list such as `eth1,eth2` or `eth1:8-21,112-125;eth2:60-73`. It displays as a list of one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NicBinding {
    /// The interface.
    pub name: String,
    /// Its CPUs, if the list gives them.
    pub cpus: Option<CpuSet>,
}

impl NicBinding {
    /// Splits a list into its NICs, of which there is at least one. It does not look at the host.
    pub fn parse_list(list: &str) -> io::Result<Vec<NicBinding>> {
        let malformed = |reason: String| {
            let example = "it reads like eth1,eth2 or eth1:8-21,112-125;eth2:60-73";
            let message = format!("the NIC binding '{:.200}' is malformed: {reason}; {example}", list.trim());
            io::Error::new(io::ErrorKind::InvalidInput, message)
        };
        let mut bindings: Vec<NicBinding> = Vec::new();
        for group in list.split(';') {
            for binding in parse_group(group).map_err(malformed)? {
                if bindings.iter().any(|earlier| earlier.name == binding.name) {
                    return Err(malformed(format!("it names {} twice", binding.name)));
                }
                bindings.push(binding);
            }
        }
        if bindings.is_empty() { Err(malformed("it names no NIC".to_owned())) } else { Ok(bindings) }
    }
}

/// What lies between two semicolons: names alone, or one name with its CPUs.
fn parse_group(group: &str) -> Result<Vec<NicBinding>, String> {
    let Some((name, cpus)) = group.split_once(':') else {
        let names = group.split(',').map(str::trim).filter(|name| !name.is_empty());
        return Ok(names.map(|name| NicBinding { name: name.to_owned(), cpus: None }).collect());
    };
    let name = name.trim();
    if name.is_empty() {
        return Err("there are CPUs with no NIC before them".to_owned());
    }
    if name.contains(',') || cpus.contains(':') {
        return Err("NICs that have CPUs need a semicolon between them".to_owned());
    }
    let cpus = cpus.parse().map_err(|error| format!("for {name}, {error}"))?;
    Ok(vec![NicBinding { name: name.to_owned(), cpus: Some(cpus) }])
}

impl fmt::Display for NicBinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cpus {
            Some(cpus) => write!(f, "{}:{cpus}", self.name),
            None => f.write_str(&self.name),
        }
    }
}
