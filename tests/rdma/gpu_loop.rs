//! One ring thread waits for a GPU, a NIC and a socket at the same time.

use crate::front::Front;
use crate::gpu::{Double, Vendor};
use crate::gpu_memory::{card, double};
use crate::program::{example, isolated};
use crate::setup::{OBJECT, Setup};
use crate::support::bucket::Gate;
use crate::support::content::{assert_same, object};
use crate::support::{MIB, assert_at_rest, eventually};
use crate::wire::READY;
use objring::GpuPath;
use objring::TransportChoice::Auto;
use objring::runtime::outstanding;
use std::time::Duration;

with_a_device!([rc_v2]: one_ring_holds_every_kind_of_work);

const LEN: usize = 40_001;
/// Too small for RDMA.
const NOTE: usize = 100;

/// Each kind of work is held up at its far end, so the moment does not depend on timing.
async fn one_ring_holds_every_kind_of_work(setup: Setup) {
    let double = double(setup);
    let (gate, held) = Gate::pair();
    let front = Front::scripted(setup, move |passing| {
        if passing.is(READY) || passing.is("/test/held") {
            held.wait();
        }
        passing.pass()
    });
    front.store("object", &object(1, LEN));
    for key in ["held", "note"] {
        front.store(key, &object(2, NOTE));
    }
    let (card, client) = (card(&double, true), setup.builder(&front.url(), Auto).threads(1).build().unwrap());
    let ring = client.rings().next().unwrap();
    let alloc = async |len| card.gpu.alloc(len).await.unwrap();
    let (direct, staged, unused) = (alloc(LEN).await, alloc(NOTE).await, alloc(LEN).await);

    let by_rdma = tokio::spawn(client.get(OBJECT).fill(direct));
    let by_http = tokio::spawn(client.get("s3://test/held").into_future());
    eventually("the server holds both", || [READY, "/test/held"].iter().all(|path| front.requests_to(path).len() == 1))
        .await;
    let exports = double.set("stuck", 1).set("export.held", 1).seen("export.calls");
    let by_copy = tokio::spawn(client.get("s3://test/note").fill(staged));
    let registrar = client.clone();
    let registration = tokio::spawn(async move { registrar.register(&unused).await });
    eventually("the GPU holds both", || double.seen("export.calls") > exports && double.seen("copies_pending") == 1)
        .await;

    let now = ring.spawn(async || outstanding()).await.unwrap();
    assert!(now.io >= 2 && now.leases >= 1, "{now:?}");
    assert_eq!((now.verbs, now.gpu_registrations, now.gpu_copies), (1, 1, 1), "{now:?}");
    assert_same(client.get("s3://test/note").await.unwrap().bytes(), &object(2, NOTE));

    double.set("stuck", 0).set("export.held", 0);
    gate.open();
    let filled = by_rdma.await.unwrap().unwrap();
    setup.assert_carried(filled.report(), LEN);
    assert_same(&card.peek(&filled.into_buffer()), &object(1, LEN));
    assert_same(&card.peek(&by_copy.await.unwrap().unwrap().into_buffer()), &object(2, NOTE));
    assert_same(by_http.await.unwrap().unwrap().bytes(), &object(2, NOTE));
    assert_eq!(registration.await.unwrap().unwrap().path(), GpuPath::Region);
    assert_at_rest(&client).await;
}

#[test]
#[ignore = "needs an RDMA device: run under scripts/rdma-vm"]
fn the_example_shows_the_same() {
    crate::setup::run_alone(async {
        let front = Front::scripted(Setup::rc_v2(objring::Driver::Auto), |passing| {
            if passing.is(READY) {
                std::thread::sleep(Duration::from_secs(1));
            }
            passing.pass()
        });
        front.store("object", &object(1, 2 * MIB));
        let (double, mut program) = (Double::new(Vendor::Hip), isolated(example("one-loop")));
        double.lend_to(&mut program, "pinnable=1,export.delay_us=200000");
        let output = program.arg(OBJECT).env("AWS_ENDPOINT_URL", front.url()).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{output:?}");
        let kinds = ["socket operations", "verbs completions", "GPU registrations"];
        assert!(printed.lines().any(|line| kinds.iter().all(|kind| line.contains(kind))), "{printed}");
        assert_eq!(printed.matches("over rdma-rc-v2, 0 of them staged").count(), 4, "{printed}");
    });
}
