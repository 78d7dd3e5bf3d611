//! Runs a plan's downloads on the client's rings, within a limit, and hands tensors over as they become whole.
//!
//! A target's memory is allocated when its first download starts. Each download owns a piece of it, split off in the
//! order of the file, and the pieces are joined when the last is back.

use super::contents::Contents;
use super::fetch::{self, Piece};
use super::file::OPERATION;
use super::layout::Layout;
use super::placement::{Checked, Place};
use super::plan::{self, Download};
use super::{Placement, Tensor, TensorInfo, TensorMemory, about_tensor};
use crate::runtime::Task;
use crate::{Client, Error, Report, Result, Results};
use futures_util::future::OptionFuture;
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{StreamExt, TryStreamExt};
use objring_runtime::gpu::Inflow;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use tokio::sync::Semaphore;

/// Fills 64 connections with parts of the default size.
const DEFAULT_READ_AHEAD_BYTES: u64 = 512 << 20;
const DOWNLOADS_MAX: usize = 256;
/// The least that an allocation takes.
const PAGE_BYTES: u64 = 4096;

/// The options of a load.
#[derive(Debug)]
#[must_use = "call `stream`"]
pub struct Load {
    model: Arc<Contents>,
    client: Client,
    placements: Vec<Placement>,
    read_ahead: Option<u64>,
}

impl Load {
    pub(super) fn new(model: Arc<Contents>, placements: Vec<Placement>) -> Load {
        Load { client: model.client.clone(), model, placements, read_ahead: None }
    }

    /// Fetches through `client`, and not the one that opened the model: after a fork, say. The files stay pinned.
    pub fn client(mut self, client: &Client) -> Load {
        self.client = client.clone();
        self
    }

    /// No download starts while those under way, or not yet taken, fill this much memory. One always may.
    ///
    /// The default is 512 MiB, or half the client's memory limit if that is less.
    pub fn read_ahead(mut self, bytes: u64) -> Load {
        self.read_ahead = Some(bytes);
        self
    }

    /// One tensor for each placement, in the order in which they land. The stream ends after an error.
    ///
    /// Every placement is checked before anything is fetched. If a file has been replaced since the model was opened,
    /// the error is [`ObjectChanged`](crate::ErrorKind::ObjectChanged), and no byte of the new one is handed over.
    pub fn stream(self) -> Results<'static, Tensor> {
        let location = self.model.location.clone();
        let tensors = stream::try_unfold(Loading::plan(self), async |loading: Result<Loading>| {
            let mut loading = loading?;
            Result::Ok(loading.next().await?.map(|tensor| (tensor, Ok(loading))))
        });
        Results::new(tensors.map_err(move |error: Error| error.during(OPERATION, &location)))
    }
}

struct Loading {
    model: Arc<Contents>,
    client: Client,
    /// By placement. One that has been handed over is `None`.
    targets: Vec<Option<Target>>,
    /// Each with the number of its file.
    unstarted: Box<dyn Iterator<Item = (usize, Download)> + Send>,
    running: FuturesUnordered<Task<Result<Landed>>>,
    whole: VecDeque<usize>,
    /// By GPU: the direct downloads that its staging can serve at once.
    turns: BTreeMap<usize, Arc<Semaphore>>,
    started: usize,
    bytes_under_way: u64,
    read_ahead: u64,
}

struct Target {
    info: TensorInfo,
    layout: Layout,
    place: Option<Place>,
    /// What no download has taken yet, once the place has become memory.
    rest: Option<TensorMemory>,
    landed: Vec<TensorMemory>,
    missing_bytes: u64,
    reports: Vec<Arc<Report>>,
    gathered: bool,
}

struct Landed {
    pieces: Vec<Piece>,
    report: Report,
    weight: u64,
}

impl Loading {
    fn plan(Load { model, client, placements, read_ahead }: Load) -> Result<Loading> {
        let read_ahead = read_ahead.unwrap_or_else(|| DEFAULT_READ_AHEAD_BYTES.min(client.snapshot().memory_limit / 2));
        let (mut targets, mut whole, mut by_file) = (Vec::new(), VecDeque::new(), BTreeMap::<_, Vec<_>>::new());
        let mut direct_only = Vec::new();
        for (at, placement) in placements.into_iter().enumerate() {
            let checked = placement.check(&model, &client)?;
            match checked.layout.size() {
                0 => whole.push_back(at),
                _ if checked.direct_only => direct_only.push((checked.info.file, at, checked.layout)),
                _ => by_file.entry(checked.info.file).or_default().push((at, checked.layout)),
            }
            targets.push(Some(Target::new(checked)));
        }
        let part_size = client.part_size();
        let of_file = move |(file, layouts)| plan::downloads(layouts, part_size).map(move |download| (file, download));
        let alone = move |(file, at, layout)| plan::direct_downloads(at, layout, part_size).map(move |one| (file, one));
        let unstarted = by_file.into_iter().flat_map(of_file).chain(direct_only.into_iter().flat_map(alone));
        let (unstarted, running) = (Box::new(unstarted), FuturesUnordered::new());
        let (turns, started, bytes_under_way) = (BTreeMap::new(), 0, 0);
        Ok(Loading { model, client, targets, unstarted, running, whole, turns, started, bytes_under_way, read_ahead })
    }

    async fn next(&mut self) -> Result<Option<Tensor>> {
        loop {
            if let Some(at) = self.whole.pop_front() {
                return self.targets[at].take().expect("a target becomes whole once").finish(at).await.map(Some);
            }
            while self.has_room()
                && let Some((file, download)) = self.unstarted.next()
            {
                self.start(file, download).await?;
            }
            match self.running.next().await {
                Some(landed) => self.accept(landed??),
                None => return Ok(None),
            }
        }
    }

    fn has_room(&self) -> bool {
        self.running.is_empty() || (self.bytes_under_way < self.read_ahead && self.running.len() < DOWNLOADS_MAX)
    }

    async fn start(&mut self, file: usize, Download { bytes, direct, targets }: Download) -> Result<()> {
        let (mut pieces, mut weight) = (Vec::new(), if direct { 0 } else { bytes.end - bytes.start });
        for at in targets {
            let target = self.targets[at].as_mut().expect("a target with bytes to come is not whole");
            let packed = target.layout.packed(&bytes);
            // A band may fall between two runs.
            if !packed.is_empty() {
                let len = packed.end - packed.start;
                let memory = target.rest().await?.split_to(len as usize);
                pieces.push(Piece { target: at, layout: target.layout, memory });
                target.gathered |= !direct;
                weight += len.max(PAGE_BYTES);
            }
        }
        if pieces.is_empty() {
            return Ok(());
        }
        let turns = self.turns_for(&pieces[0].memory).filter(|_| direct);
        let (client, file) = (&self.client, Arc::clone(&self.model.files[file]));
        let ring = client.rings().nth(self.started % client.rings().len()).expect("the index is within the rings");
        let client = client.clone();
        self.running.push(ring.spawn(async move || {
            // A reply that had to wait for staging would be dropped, and its bytes fetched again.
            let _turn = OptionFuture::from(turns.map(Semaphore::acquire_owned)).await;
            let (pieces, report) = match direct {
                true => fetch::direct(&client, &file, bytes, pieces.remove(0)).await?,
                false => fetch::banded(&client, &file, bytes, pieces).await?,
            };
            Ok(Landed { pieces, report, weight })
        }));
        self.started += 1;
        self.bytes_under_way += weight;
        Ok(())
    }

    fn turns_for(&mut self, memory: &TensorMemory) -> Option<Arc<Semaphore>> {
        let TensorMemory::Gpu(buffer) = memory else { return None };
        let (gpu, each) = (buffer.gpu(), 2 * Inflow::CHUNK_BYTES);
        let turns =
            self.turns.entry(gpu.index()).or_insert_with(|| Arc::new(Semaphore::new(gpu.staging_size() / each)));
        Some(Arc::clone(turns))
    }

    fn accept(&mut self, Landed { pieces, report, weight }: Landed) {
        self.bytes_under_way -= weight;
        let report = Arc::new(report);
        for Piece { target: at, memory, .. } in pieces {
            let target = self.targets[at].as_mut().expect("a target with a piece under way is not whole");
            target.missing_bytes -= memory.len() as u64;
            target.landed.push(memory);
            target.reports.push(Arc::clone(&report));
            if target.missing_bytes == 0 {
                self.whole.push_back(at);
            }
        }
    }
}

impl Target {
    fn new(Checked { info, layout, place, .. }: Checked) -> Target {
        let (place, missing_bytes) = (Some(place), layout.size());
        Target { info, layout, place, rest: None, landed: vec![], missing_bytes, reports: vec![], gathered: false }
    }

    async fn rest(&mut self) -> Result<&mut TensorMemory> {
        if let Some(place) = self.place.take() {
            let memory = place.into_memory(self.layout.size()).await.map_err(|error| {
                let kind = error.kind();
                error.meaning(kind, &about_tensor(self.info.name(), "got no memory"))
            })?;
            self.rest = Some(memory);
        }
        Ok(self.rest.as_mut().expect("a failed allocation ends the load"))
    }

    async fn finish(mut self, placement: usize) -> Result<Tensor> {
        let rest = self.rest().await?;
        let spare = rest.split_to(rest.len());
        let Target { info, layout, mut landed, reports, gathered, .. } = self;
        landed.sort_by_key(TensorMemory::as_ptr);
        let memory = landed.into_iter().rfold(spare, |back, piece| piece.joined(back));
        Ok(Tensor { info, size: layout.size() as usize, placement, memory, reports, gathered })
    }
}
