//! Each pair of a NIC and an endpoint on its own, since a client with several goes around a broken one in silence.

use crate::doctor::finding::Finding;
use crate::options::set;
use futures_util::{StreamExt, stream};
use objring::{Addressing, ClientBuilder, Error, Location, Snapshot};

const CHECK: &str = "path";
/// Each has a client, with a thread.
const TRIALS_AT_ONCE: usize = 8;

pub struct Path {
    nic: Option<String>,
    origin: String,
}

/// `origin` is that of the client's first endpoint. The others have the same scheme.
pub fn list(client: &Snapshot, origin: &str) -> Vec<Path> {
    let scheme = origin.split(':').next().unwrap_or_default();
    let origins = match &client.endpoints[..] {
        [] | [_] => vec![origin.to_owned()],
        several => several.iter().map(|endpoint| format!("{scheme}://{}", endpoint.name)).collect(),
    };
    let mut nics: Vec<_> = client.nics.iter().map(|nic| Some(nic.name.clone())).collect();
    if nics.is_empty() {
        nics.push(None);
    }
    let over = |nic: &Option<String>| {
        origins.iter().map(|origin| Path { nic: nic.clone(), origin: origin.clone() }).collect::<Vec<_>>()
    };
    nics.iter().flat_map(over).collect()
}

pub async fn check(unsigned: &ClientBuilder, paths: &[Path], object: &Location) -> Vec<Finding> {
    if paths.len() == 1 {
        return Vec::new();
    }
    let trials = stream::iter(paths).map(async |path| (path, path.obstacle(unsigned, object).await));
    let tried: Vec<_> = trials.buffered(TRIALS_AT_ONCE).collect().await;
    let any_works = |alike: &dyn Fn(&Path) -> bool| tried.iter().any(|(path, error)| error.is_none() && alike(path));
    let judge = |(path, error): &(&Path, Option<Error>)| {
        let name = path.nic.as_ref().map_or(path.origin.clone(), |nic| format!("{} over {nic}", path.origin));
        let Some(error) = error else { return Finding::ok(CHECK, format!("{name} answers")) };
        let remedy = "check that node and the route to it, or leave it out of --endpoint-url or --nic";
        let finding = Finding::warn(CHECK, format!("{name}: {error}"), remedy);
        // In a network of rails, each NIC reaches only some of the nodes.
        let both_serve = any_works(&|other| other.nic == path.nic) && any_works(&|other| other.origin == path.origin);
        if both_serve { finding } else { finding.failing() }
    };
    tried.iter().map(judge).collect()
}

impl Path {
    /// Any reply shows that the way is open, a refusal too.
    async fn obstacle(&self, unsigned: &ClientBuilder, object: &Location) -> Option<Error> {
        // The origin may have the bucket in its host already.
        let builder = set(unsigned.clone(), self.nic.as_deref(), ClientBuilder::nics).addressing(Addressing::Path);
        let head = async { builder.endpoint(&self.origin).threads(1).max_attempts(1).build()?.head(object).await };
        head.await.err().filter(|error| error.status().is_none())
    }
}
