//! objring's own API, with the requests dealt to tenants that share one ring and have keys of their own.

use crate::{Job, drive};
use objring::{Client, Credentials};
use std::cell::Cell;

pub fn run(job: &Job, count: usize) {
    let builder = || Client::builder().endpoint(&job.endpoint).credentials(Credentials::new(&job.key_id, &job.secret));
    let first = builder().threads(1).build().unwrap();
    let others = (1..count).map(|_| builder().share_with(&first).build().unwrap());
    let (tenants, calls): (Vec<Client>, _) = (others.chain([first.clone()]).collect(), Cell::new(0));
    drive(job, |key, _, unused| {
        let get = tenants[calls.replace(calls.get() + 1) % count].get((&job.bucket, key));
        async move { (get.await.unwrap().bytes().len(), unused) }
    });
}
