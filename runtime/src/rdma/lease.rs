//! One transfer's memory in the hands of a NIC.
//!
//! The table of operations owns the memory from [`Lease::new`] until revocation has finished. Any future here can
//! be dropped at any moment, and so can the lease.

use super::address::Address;
use super::alarm::{Alarm, Watched};
use super::connection_manager::{Manager, Stage};
use super::events::{Polling, Queues, RingQueues};
use super::queue_pair::{Peer, QueuePair};
use super::region::Ordering;
use super::resources::{LeaseResources, Memory, Revoker};
use super::sys::*;
use super::{Device, lock, route};
use crate::driver::{Operation, Pending};
use crate::executor::Local;
use crate::library::c_text;
use crate::{Interest, Task, ready, spawn, timeout, unblock};
use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

/// How long each try waits for a peer that may not have connected yet. The NIC's own retries follow the last.
const KNOCK_WAITS_MS: [u64; 8] = [1, 2, 4, 8, 12, 18, 27, 40];

/// Memory that a NIC may touch. It belongs to the ring on which it was made.
pub struct Lease {
    device: Device,
    resources: Arc<Mutex<LeaseResources>>,
    alarm: Arc<Alarm>,
    writable: bool,
    polling: RefCell<Option<Rc<Polling>>>,
    /// The entry in the table. Taken when revocation starts.
    entry: Option<Pending>,
}

/// Memory as a peer names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remote {
    /// Its first byte.
    pub address: u64,
    /// Its length.
    pub len: u64,
    /// The remote key.
    pub key: u32,
}

/// How a NIC reaches a GPU's memory.
#[derive(Clone, Debug)]
pub enum GpuRegistration {
    /// Through a dma-buf.
    DmaBuf,
    /// Through a plain memory region, since a dma-buf failed for this reason.
    Region(String),
}

/// A peer's write that carried an immediate value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// The value, which travels in network byte order.
    pub immediate: u32,
    /// The length of that one write, which may have been the last of several.
    pub len: u32,
}

impl Lease {
    /// Takes `memory`, which must not be empty. Nothing can touch it yet.
    pub fn new(device: &Device, memory: Memory) -> Lease {
        let writable = memory.is_writable();
        let resources = Arc::new(Mutex::new(LeaseResources::new(Arc::clone(&device.0), memory)));
        let entry = Pending::start(Operation::Lease { _revoker: Revoker::new(Arc::clone(&resources)) });
        let alarm = Arc::new(Alarm::new(device.0.context, Some(device.port())));
        Lease { device: device.clone(), resources, alarm, writable, polling: RefCell::default(), entry: Some(entry) }
    }

    /// Calls `tell` if the NIC's access cannot be revoked, even after the lease was dropped. The memory is then leaked.
    pub fn on_loss(&self, tell: impl FnOnce() + Send + 'static) {
        lock(&self.resources).on_loss = Some(Box::new(tell));
    }

    /// Chooses the address that this lease sends from: one like the GID `peer`, if the port has such a one.
    ///
    /// Without this call it is the port's best. Either way it stays until the next call.
    pub async fn address(&self, peer: Option<[u8; 16]>) -> io::Result<Address> {
        self.step(move |resources, _, _| resources.choose_source(peer)).await
    }

    /// Registers the memory for [`Lease::write`] and [`Lease::read`]. The key that this returns grants nothing.
    pub async fn register(&self) -> io::Result<Remote> {
        self.step(|resources, _, _| {
            Ok(Remote { key: resources.register()?.keys().1, address: resources.address, len: resources.len as u64 })
        })
        .await
    }

    /// Registers a GPU's memory, for as long as its allocation lasts where the NIC can take all of that.
    pub async fn register_gpu(&self) -> io::Result<GpuRegistration> {
        let _entry = Pending::start(Operation::Registration);
        let refusal = self.step(|resources, _, _| Ok(resources.register()?.no_dma_buf.clone())).await?;
        Ok(refusal.map_or(GpuRegistration::DmaBuf, GpuRegistration::Region))
    }

    /// Opens the memory, in its one direction, to whoever is told the result.
    pub async fn expose(&self) -> io::Result<Remote> {
        self.step(|resources, _, _| resources.expose(resources.ordering_without_completion())).await
    }

    /// As [`Lease::expose`], but memory that stays registered is opened through a window, which pins nothing anew.
    pub async fn expose_by_window(&self) -> io::Result<Remote> {
        self.step(|resources, _, _| match resources.expose_by_window() {
            Some(remote) => Ok(remote),
            None => resources.expose(resources.ordering_without_completion()),
        })
        .await
    }

    /// Opens the memory, in its one direction, to the connected peer alone. Pooled memory needs no new registration,
    /// except for a part of a block under Soft-RoCE. Only [`Lease::expect_write`] shows that written bytes are in place.
    ///
    /// Call it once. Where the device or the memory takes no window, it does as [`Lease::expose`] does.
    pub async fn expose_to_peer(&self) -> io::Result<Remote> {
        let prepared = self.step(|resources, _, _| resources.prepare_window());
        let Some(remote) = prepared.await? else {
            return self.step(|resources, _, _| resources.expose(Ordering::Relaxed)).await;
        };
        let bind = self.post(move |resources, request| {
            let (window, region) =
                resources.window.as_ref().zip(resources.registered()).ok_or(io::ErrorKind::NotFound)?;
            let (mr, mw_access_flags) = (region.raw(), resources.remote_access);
            let bind_info = ibv_mw_bind_info { mr, addr: remote.address, length: remote.len, mw_access_flags };
            let request = ibv_send_wr {
                opcode: IBV_WR_BIND_MW,
                mw: window.raw.as_ptr(),
                mw_rkey: remote.key,
                bind_info,
                ..request
            };
            // SAFETY: the window covers only the lease's memory, and is released before it.
            unsafe { resources.queue_pair()?.post_send(request) }
        });
        bind.await.map(|_| remote)
    }

    /// Makes a reliable queue pair that waits to be connected, and returns its number.
    pub async fn open_queue_pair(&self) -> io::Result<u32> {
        self.step(|resources, queues, alarm| {
            make_queue_pair(resources, queues, alarm)?;
            Ok(resources.queue_pair()?.number())
        })
        .await
    }

    /// Connects the queue pair. `first_packet` is the sequence number that the peer was told to expect.
    pub async fn connect(&self, peer: Peer, first_packet: u32) -> io::Result<()> {
        self.step(move |resources, _, _| connect(resources, peer, first_packet)).await
    }

    /// Waits until a peer that connects late has done so. Call it after [`Lease::connect`], with the same arguments.
    ///
    /// Such a peer drops packets in silence, and a NIC is slow to send them again. So this writes the first byte to
    /// `to`, and starts the queue pair afresh while no answer comes. Each try has the same sequence number, so a peer
    /// that took an earlier one only acknowledges it again.
    pub async fn knock(&self, peer: Peer, first_packet: u32, to: Remote) -> io::Result<()> {
        let own = self.register().await?.address;
        let first_byte = || self.post_piece(own, 1, to, IBV_WR_RDMA_WRITE, 0);
        for wait in KNOCK_WAITS_MS {
            let mut attempt = pin!(first_byte());
            if let Ok(outcome) = timeout(Duration::from_millis(wait), &mut attempt).await {
                return outcome;
            }
            // Flushed first, since Soft-RoCE garbles a send queue that is reset with work in it.
            self.step(|resources, _, _| resources.queue_pair().map(QueuePair::halt)).await?;
            let _ = attempt.await;
            let restart = self.step(move |resources, _, _| {
                resources.queue_pair()?.reset()?;
                resources.queue_pair()?.initialise(&resources.port, resources.remote_access)?;
                connect(resources, peer, first_packet)
            });
            restart.await?;
        }
        first_byte().await
    }

    /// The number of the port's DC target, through which a server reaches exposed memory.
    pub async fn dc_target(&self) -> io::Result<u32> {
        self.step(|resources, _, alarm| {
            let own = resources.source()?;
            let target = resources.dc_target.insert(resources.port.dc_target(own)?);
            alarm.watch(target.watched());
            Ok(target.number())
        })
        .await
    }

    /// Listens for one RDMA-CM connection, until the lease ends. It is accepted while [`Lease::failure`] is polled.
    pub async fn listen(&self) -> io::Result<SocketAddr> {
        self.step(|resources, queues, alarm| {
            make_queue_pair(resources, queues, alarm)?;
            let (manager, address) = Manager::listen(resources.source()?)?;
            resources.manager = Some(manager);
            Ok(address)
        })
        .await
    }

    /// Connects to a peer's RDMA-CM listener.
    pub async fn dial(&self, peer: SocketAddr) -> io::Result<()> {
        self.step(move |resources, queues, alarm| {
            make_queue_pair(resources, queues, alarm)?;
            let own = resources.choose_source(Some(route::gid_of(peer.ip())))?;
            resources.manager = Some(Manager::dial(own, peer)?);
            Ok(())
        })
        .await?;
        while self.unless_alarmed(self.manage_connection()).await? == Stage::Connecting {}
        Ok(())
    }

    /// Ends the connection that was dialled, and waits for the peer to agree.
    pub async fn hang_up(&self) -> io::Result<()> {
        let asked = self.step(|resources, _, _| {
            let manager = resources.manager.as_ref().ok_or(io::ErrorKind::NotConnected)?;
            manager.disconnect().map(|()| manager.stage)
        });
        let mut stage = asked.await?;
        while stage != Stage::Disconnected {
            stage = self.unless_alarmed(self.manage_connection()).await?;
        }
        Ok(())
    }

    /// Waits for a device or connection event that dooms this lease. Race it with whatever tells of success.
    pub async fn failure(&self) -> io::Error {
        loop {
            if let Err(error) = self.unless_alarmed(self.manage_connection()).await {
                return error;
            }
        }
    }

    /// Posts a receive at once, and gives the future of the peer's write with an immediate value.
    pub fn expect_write(&self) -> impl Future<Output = io::Result<Arrival>> {
        let receive = self.post(|resources, request| resources.queue_pair()?.post_empty_receive(request.wr_id));
        async {
            match receive.await? {
                done if done.opcode == IBV_WC_RECV_RDMA_WITH_IMM => {
                    Ok(Arrival { immediate: u32::from_be(done.imm_data), len: done.byte_len })
                }
                _ => Err(io::Error::other("the peer sent a message where a write was expected")),
            }
        }
    }

    /// Writes all of the memory to the start of `to`. The last write carries `immediate`.
    pub async fn write(&self, to: Remote, immediate: Option<u32>) -> io::Result<()> {
        self.transfer(to, IBV_WR_RDMA_WRITE, immediate).await
    }

    /// Fills all of the memory, which must be writable, from the start of `from`.
    pub async fn read(&self, from: Remote) -> io::Result<()> {
        self.transfer(from, IBV_WR_RDMA_READ, None).await
    }

    /// Revokes every access, and then returns the memory. After an error the memory is gone for good.
    pub async fn end(mut self) -> io::Result<Memory> {
        self.revoke().await.map_err(io::Error::other)?
    }

    async fn transfer(&self, remote: Remote, opcode: u32, immediate: Option<u32>) -> io::Result<()> {
        let (own, step) = (self.register().await?, self.device.message_max_bytes());
        if own.len > remote.len || (opcode == IBV_WR_RDMA_READ && !self.writable) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the peer's memory is too short, or ours is read-only",
            ));
        }
        for offset in (0..own.len).step_by(step as usize) {
            let (length, last) = (step.min(own.len - offset) as u32, own.len - offset <= step);
            let (opcode, imm_data) =
                immediate.filter(|_| last).map_or((opcode, 0), |value| (IBV_WR_RDMA_WRITE_WITH_IMM, value.to_be()));
            let there = Remote { address: remote.address.wrapping_add(offset), ..remote };
            self.post_piece(own.address + offset, length, there, opcode, imm_data).await?;
        }
        Ok(())
    }

    /// Moves `length` bytes at `addr`, which must be the lease's own, and writable for a read.
    async fn post_piece(&self, addr: u64, length: u32, remote: Remote, opcode: u32, imm_data: u32) -> io::Result<()> {
        let work = self.post(move |resources, request| {
            let lkey = resources.registered().ok_or(io::ErrorKind::NotFound)?.keys().0;
            let mut piece = ibv_sge { addr, length, lkey };
            let (remote_addr, rkey, sg_list) = (remote.address, remote.key, &raw mut piece);
            let request = ibv_send_wr { opcode, imm_data, remote_addr, rkey, sg_list, num_sge: 1, ..request };
            // SAFETY: both callers keep within the lease's memory, which outlives the queue pair, and `transfer`
            // checks that a read has a writable destination.
            unsafe { resources.queue_pair()?.post_send(request) }
        });
        work.await.map(drop)
    }

    /// Runs a call that blocks on a helper thread.
    async fn step<T: Send + 'static>(
        &self,
        call: impl FnOnce(&mut LeaseResources, Arc<Queues>, &Alarm) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        if self.device.0.context.process.has_forked() {
            return Err(io::Error::other("this RDMA device belongs to the parent process: open it again"));
        }
        let (joined, first) = (self.polling.borrow().clone(), self.polling.borrow().is_none());
        let polling = match joined {
            Some(polling) => polling,
            None => RingQueues::join(self.device.0.context).await?,
        };
        let (resources, queues, alarm) =
            (Arc::clone(&self.resources), Arc::clone(&polling.queues), Arc::clone(&self.alarm));
        self.polling.replace(Some(polling));
        let job = unblock(move || match &mut *lock(&resources) {
            resources if resources.is_revoked() => Err(io::Error::other("the lease has ended")),
            resources if first && !resources.port.context.port_is_active(resources.port.number) => Err(io::Error::new(
                io::ErrorKind::NetworkDown,
                format!("the port of {} is down", resources.port.context.name),
            )),
            resources => call(resources, queues, &alarm),
        });
        job.await.map_err(io::Error::other)?
    }

    /// Posts a work request at once, under a key from the table, and gives the future of its completion.
    fn post(
        &self,
        post: impl FnOnce(&LeaseResources, ibv_send_wr) -> io::Result<()> + Send + 'static,
    ) -> impl Future<Output = io::Result<ibv_wc>> {
        let work = Pending::start(Operation::Work { completion: None });
        let wr_id = work.id();
        let post = move |resources: &LeaseResources| {
            post(resources, ibv_send_wr { wr_id, send_flags: IBV_SEND_SIGNALED, ..Default::default() })
        };
        // A helper thread holds the lock across calls that block, so it is never waited for here.
        let (posted, deferred) = match self.resources.try_lock() {
            Ok(resources) => (post(&resources), None),
            Err(_) => {
                let resources = Arc::clone(&self.resources);
                (Ok(()), Some(unblock(move || post(&lock(&resources)))))
            }
        };
        self.unless_alarmed(async {
            posted?;
            if let Some(job) = deferred {
                job.await.map_err(io::Error::other)??;
            }
            match work.await.0 {
                Operation::Work { completion: Some(done) } if done.status == IBV_WC_SUCCESS => Ok(done),
                Operation::Work { completion: Some(done) } => {
                    // SAFETY: the library's name for a status is static.
                    let status = unsafe { c_text((self.device.0.context.verbs.ibv_wc_status_str)(done.status)) };
                    Err(io::Error::other(format!("the RDMA operation failed: {status}")))
                }
                _ => unreachable!("only its completion finishes a work request"),
            }
        })
    }

    /// Waits for connection events and acts on them, and returns how far the connection has come.
    async fn manage_connection(&self) -> io::Result<Stage> {
        let channel =
            self.step(|resources, _, _| Ok(resources.manager.as_ref().map(|manager| Arc::clone(&manager.channel))));
        let Some(channel) = channel.await? else { return std::future::pending().await };
        ready(channel, Interest::Readable).await?;
        self.step(|resources, _, alarm| {
            let LeaseResources { manager: Some(manager), queue_pair: Some(queue_pair), port, remote_access, .. } =
                resources
            else {
                return Err(io::ErrorKind::NotConnected.into());
            };
            // An event is read only once, and whoever asked for this step may have stopped waiting.
            manager.advance(port, queue_pair, *remote_access).inspect_err(|error| alarm.raise(&error.to_string()))?;
            Ok(manager.stage)
        })
        .await
    }

    async fn unless_alarmed<T>(&self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let mut work = pin!(work);
        poll_fn(|cx| match Pin::new(&mut work).poll(cx) {
            Poll::Pending => self.alarm.poll(cx.waker()).map(Err),
            done => done,
        })
        .await
    }

    /// Revokes on a helper thread. The entry leaves the table when that is done, whether or not anyone waits.
    fn revoke(&mut self) -> Task<io::Result<Memory>> {
        let (resources, kept) = (Arc::clone(&self.resources), (self.entry.take(), self.polling.take()));
        let (result, task) = Task::new(crate::Process::current());
        spawn(async move {
            let revoked = unblock(move || lock(&resources).revoke()).await;
            drop(kept);
            result.send(revoked.unwrap_or_else(|error| Err(io::Error::other(error))));
        })
        .detach();
        task
    }
}

fn make_queue_pair(resources: &mut LeaseResources, queues: Arc<Queues>, alarm: &Alarm) -> io::Result<()> {
    if resources.queue_pair.is_some() {
        return Err(io::Error::new(io::ErrorKind::AlreadyExists, "a lease has only one queue pair"));
    }
    alarm.watch_queue(&queues);
    let queue_pair = resources.queue_pair.insert(QueuePair::create(resources.port.context, queues)?);
    alarm.watch(Watched::Own(queue_pair.raw.addr().get()));
    queue_pair.initialise(&resources.port, resources.remote_access)
}

fn connect(resources: &mut LeaseResources, peer: Peer, first_packet: u32) -> io::Result<()> {
    let own = resources.source()?;
    resources.queue_pair()?.connect(&resources.port, own, peer, first_packet)
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Off a ring, dropping the entry revokes on the spot.
        if self.entry.is_some() && Local::try_current().is_some() && !self.device.0.context.process.has_forked() {
            drop(self.revoke());
        }
    }
}
