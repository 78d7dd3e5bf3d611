//! objring writes and reads the memory of a peer on the `ibverbs` crate.

use crate::{FIRST_PACKET, IMMEDIATE, assert_holds, destination, gid, open_context, poll_until, source};
use ibverbs::{CompletionQueue, MemoryRegion, ProtectionDomain, QueuePair, QueuePairEndpoint};
use ibverbs::{ibv_qp_type, ibv_wc, ibv_wc_opcode};
use objring_runtime::rdma::{Device, Lease, Peer, Remote};

pub async fn takes_our_write(device: &Device, bytes: &[u8]) {
    let (context, gid_index) = open_context(device);
    let (queue, domain) = (context.create_cq(4, 0).unwrap(), context.alloc_pd().unwrap());
    let (lease, mut memory) = (source(device, bytes), domain.allocate::<u8>(bytes.len()).unwrap());
    let mut queue_pair = connect(device, &lease, &domain, &queue, gid_index).await;
    // SAFETY: the memory outlives the queue pair, and is not read until the completion.
    unsafe { queue_pair.post_receive(&mut memory, ..1, 7) }.unwrap();
    lease.write(remote(&memory), Some(IMMEDIATE)).await.unwrap();

    let done = poll_until(|| queue.poll(&mut [ibv_wc::default()]).unwrap().first().copied());
    assert_eq!((done.error(), done.opcode()), (None, ibv_wc_opcode::IBV_WC_RECV_RDMA_WITH_IMM));
    assert_eq!((done.len(), done.imm_data().map(u32::from_be)), (bytes.len(), Some(IMMEDIATE)));
    assert!(*memory == *bytes, "the peer received other bytes");
}

pub async fn serves_our_read(device: &Device, bytes: &[u8]) {
    let (context, gid_index) = open_context(device);
    let (queue, domain) = (context.create_cq(4, 0).unwrap(), context.alloc_pd().unwrap());
    let (lease, mut memory) = (destination(device, bytes.len()), domain.allocate::<u8>(bytes.len()).unwrap());
    memory.copy_from_slice(bytes);
    let _queue_pair = connect(device, &lease, &domain, &queue, gid_index).await;
    lease.read(remote(&memory)).await.unwrap();
    assert_holds(lease, bytes).await;
}

async fn connect<'a>(
    device: &Device,
    lease: &Lease,
    domain: &'a ProtectionDomain<'_>,
    queue: &'a CompletionQueue<'_>,
    gid_index: u32,
) -> QueuePair<'a> {
    let mut builder = domain.create_qp(queue, queue, ibv_qp_type::IBV_QPT_RC);
    let prepared = builder.set_gid_index(gid_index).set_rq_psn(FIRST_PACKET).allow_remote_rw().build().unwrap();
    let (theirs, num) = (prepared.endpoint(), lease.open_queue_pair().await.unwrap());
    let peer = Peer { queue_pair: theirs.num, first_packet: 0, gid: device.gid(), lid: theirs.lid };
    lease.connect(peer, FIRST_PACKET).await.unwrap();
    prepared.handshake(QueuePairEndpoint { num, lid: device.lid(), gid: Some(gid(device).into()) }).unwrap()
}

fn remote(memory: &MemoryRegion<u8>) -> Remote {
    Remote { address: memory.as_ptr().expose_provenance() as u64, len: memory.len() as u64, key: memory.rkey().key }
}
