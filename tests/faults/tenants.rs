//! Clients that share threads: none holds up another, and each is cheap.

use crate::prelude::*;
use crate::support::credentials;
use crate::support::tls::Authority;
use futures_util::future::join_all;
use objring::{ClientBuilder, Priority};

on_both_drivers!(
    a_throttling_endpoint_narrows_only_its_own_requests,
    a_silent_endpoint_leaves_sockets_to_others,
    slow_credential_providers_hold_up_no_other_tenant,
    a_tenant_whose_uploads_are_stuck_leaves_memory_to_others,
    a_provider_can_be_async,
    a_thousand_tenants_share_one_connection,
    tenants_that_trust_differently_share_no_connection,
    requests_are_shared_by_weight,
    priority_goes_first_and_starves_nobody,
    a_tenant_keeps_to_its_own_limit_on_requests,
    a_tenant_keeps_to_its_own_limit_on_bandwidth,
);

fn tenant(bucket: &Bucket, of: &Client) -> ClientBuilder {
    bucket.reached_by(Client::builder()).credentials(credentials()).share_with(of)
}

fn heads(client: &Client, key: &str, count: usize, priority: Priority) -> tokio::task::JoinHandle<usize> {
    let calls = (0..count).map(|_| client.head(("bucket", key)).priority(priority).into_future());
    let all = join_all(calls.collect::<Vec<_>>());
    tokio::spawn(async { all.await.len() })
}

async fn soon<T>(work: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(10 * STALL, work).await.expect("it was held up")
}

/// It answers nothing until the gate is open.
fn gated(driver: Driver) -> (Bucket, Gate) {
    let (gate, held) = Gate::pair();
    let bucket = Bucket::scripted(driver, move |turn| {
        held.wait();
        turn.serve()
    });
    (bucket.holding(SMALL), gate)
}

/// The keys of the HEADs, in the order in which they came.
fn order(bucket: &Bucket) -> Vec<String> {
    bucket.requests(Call::Head).iter().map(|head| head.path().rsplit('/').next().unwrap().to_owned()).collect()
}

async fn a_throttling_endpoint_narrows_only_its_own_requests(driver: Driver) {
    let (throttling, (healthy, gate)) = (Bucket::scripted(driver, |turn| turn.refuse(503, "SlowDown")), gated(driver));
    let first = throttling.builder().concurrency(32).build().unwrap();
    let second = tenant(&healthy, &first).build().unwrap();
    let _more_than_are_admitted = heads(&first, KEY, 3000, Priority::Normal);
    eventually("its limit narrows", || first.snapshot().window <= 2).await;

    let reading = heads(&second, KEY, 26, Priority::Normal);
    eventually("the other has 80% of the sockets", || healthy.count(Call::Head) == 26).await;
    gate.open();
    assert_eq!((soon(reading).await.unwrap(), second.snapshot().window), (26, 32));
    assert_eq!(second.snapshot().retry_budget, 256);
}

async fn a_silent_endpoint_leaves_sockets_to_others(driver: Driver) {
    let ((silent, _never), healthy) = (gated(driver), Bucket::start(driver).holding(SMALL));
    let first = silent.builder().concurrency(16).stall_timeout(600 * STALL).build().unwrap();
    let second = tenant(&healthy, &first).build().unwrap();
    let _stuck = heads(&first, KEY, 100, Priority::Normal);
    eventually("it has all that it may", || silent.count(Call::Head) >= 14).await;
    soon(second.head(OBJECT)).await.unwrap();
}

async fn slow_credential_providers_hold_up_no_other_tenant(driver: Driver) {
    let (bucket, gate, folder) = (Bucket::start(driver).holding(SMALL), Gate::default(), tempfile::tempdir().unwrap());
    let (client, (asked, count)) = (bucket.builder().threads(1).concurrency(2).build().unwrap(), counter());
    let slow = [(); 6].map(|()| {
        let (gate, count) = (gate.clone(), Arc::clone(&count));
        let provider = move || {
            count.fetch_add(1, SeqCst);
            gate.wait();
            Ok(credentials())
        };
        let slow = tenant(&bucket, &client).credentials_provider(provider).build().unwrap();
        (heads(&slow, KEY, 5, Priority::Normal), tokio::spawn(slow.put("s3://bucket/put", "x").into_future()))
    });
    eventually("all providers are asked", || asked.load(SeqCst) == 6).await;
    // A file needs a helper thread too.
    soon(client.get(OBJECT).to_file(folder.path().join("file"))).await.unwrap();
    gate.open();
    for (heads, put) in slow {
        assert!(heads.await.unwrap() == 5 && put.await.unwrap().is_ok());
    }
}

async fn a_tenant_whose_uploads_are_stuck_leaves_memory_to_others(driver: Driver) {
    let ((silent, _never), healthy) = (gated(driver), Bucket::start(driver).holding(MIB));
    let first = silent.builder().memory_limit(8 * MIB as u64).stall_timeout(600 * STALL).build().unwrap();
    let (second, file) = (tenant(&healthy, &first).build().unwrap(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, object(1, MIB)).unwrap();
    let _stuck = tokio::spawn(join_all([(); 300].map(|()| first.put_file(OBJECT, file.path()).into_future())));
    eventually("it has all that it may", || silent.count(Call::Put) >= 6 && first.snapshot().memory_waiting > 9).await;
    soon(second.get(OBJECT)).await.unwrap();
    soon(second.get(OBJECT).to_file(file.path().with_extension("saved"))).await.unwrap();
    std::fs::remove_file(file.path().with_extension("saved")).unwrap();
}

async fn a_provider_can_be_async(driver: Driver) {
    let bucket = Bucket::start(driver).holding(SMALL);
    let provider = async || {
        assert!(objring::runtime::Handle::current().is_none());
        tokio::spawn(sleep(Duration::from_millis(1))).await?;
        Ok(credentials())
    };
    let inside_a_runtime = bucket.builder().async_credentials_provider(provider);
    let builder = bucket.builder();
    let outside = std::thread::spawn(move || builder.async_credentials_provider(provider)).join().unwrap();
    for builder in [inside_a_runtime, outside] {
        builder.build().unwrap().head(OBJECT).await.unwrap();
    }
    assert!(bucket.requests(Call::Head).iter().all(|head| head.header("authorization").is_some()));
    let failing = bucket.builder().async_credentials_provider(async || Err("the vault is sealed".into()));
    assert!(
        failure(failing.build().unwrap().head(OBJECT).await, ErrorKind::Credentials).to_string().contains("sealed")
    );
}

async fn a_thousand_tenants_share_one_connection(driver: Driver) {
    let bucket = Bucket::secured(driver, Some(Authority::generate()), |turn| turn.serve()).holding(SMALL);
    let owner = bucket.client();
    for number in 0..1000 {
        let keys = objring::Credentials::new(format!("tenant{number}"), "secret");
        tenant(&bucket, &owner).credentials(keys).hedging(false).build().unwrap().head(OBJECT).await.unwrap();
    }
    let signer = |(number, head): (usize, &crate::support::scripted::Request)| {
        head.header("authorization").unwrap().contains(&format!("=tenant{number}/"))
    };
    assert!(bucket.requests(Call::Head).iter().enumerate().all(signer));
    assert_eq!(bucket.server.connections_accepted(), 1);
}

async fn tenants_that_trust_differently_share_no_connection(driver: Driver) {
    let (bucket, other) =
        (Bucket::secured(driver, Some(Authority::generate()), |turn| turn.serve()), Authority::generate());
    let bucket = bucket.holding(SMALL);
    let owner = bucket.client();
    owner.head(OBJECT).await.unwrap();
    failure(tenant(&bucket, &owner).ca_bundle(other.bundle()).build().unwrap().head(OBJECT).await, ErrorKind::Tls);
}

async fn requests_are_shared_by_weight(driver: Driver) {
    let (bucket, gate) = gated(driver);
    let light = bucket.builder().concurrency(1).hedging(false).build().unwrap();
    let heavy = tenant(&bucket, &light).weight(3).hedging(false).build().unwrap();
    let first = heads(&light, "light", 200, Priority::Normal);
    eventually("the light one's queue up first", || light.snapshot().requests_waiting == 199).await;
    let second = heads(&heavy, "heavy", 200, Priority::Normal);
    eventually("both wait", || light.snapshot().requests_waiting == 399).await;
    gate.open();
    tokio::try_join!(first, second).unwrap();
    let heavy = order(&bucket)[..200].iter().filter(|key| *key == "heavy").count();
    assert!((148..=152).contains(&heavy), "{heavy} of the first 200");
    failure(tenant(&bucket, &light).weight(0).build(), ErrorKind::InvalidInput);
}

async fn priority_goes_first_and_starves_nobody(driver: Driver) {
    let (bucket, gate) = gated(driver);
    let fast = Bucket::start(driver);
    let neighbour = fast.builder().concurrency(4).build().unwrap();
    let client = tenant(&bucket, &neighbour).concurrency(1).hedging(false).build().unwrap();
    let (mut calls, mut queued) = (Vec::new(), 0);
    for (key, count, priority) in
        [("low", 6, Priority::Low), ("normal", 1100, Priority::Normal), ("high", 10, Priority::High)]
    {
        // A fast queue beside it must not make those that wait here seem old.
        heads(&neighbour, KEY, 200, Priority::Normal).await.unwrap();
        calls.push(heads(&client, key, count, priority));
        queued += count;
        eventually("they wait", || client.snapshot().requests_waiting + client.snapshot().calls_waiting == queued - 1)
            .await;
    }
    gate.open();
    join_all(calls).await;
    let order = order(&bucket);
    let places = |wanted: &str| (1..order.len()).filter(|at| order[*at] == wanted).collect::<Vec<_>>();
    assert_eq!(places("high"), (1..=10).collect::<Vec<_>>());
    assert!(
        places("low").iter().zip(1..).all(|(place, nth)| (32 * nth..34 * nth + 12).contains(place)),
        "{:?}",
        places("low")
    );
}

async fn a_tenant_keeps_to_its_own_limit_on_requests(driver: Driver) {
    let (bucket, gate) = gated(driver);
    let owner = bucket.client();
    let limited = tenant(&bucket, &owner).concurrency(3).hedging(false).build().unwrap();
    let calls = [heads(&limited, "limited", 20, Priority::Normal), heads(&owner, "owner", 20, Priority::Normal)];
    eventually("all that may are under way", || bucket.count(Call::Head) == 23).await;
    sleep(A_WHILE).await;
    assert_eq!(order(&bucket).iter().filter(|key| *key == "limited").count(), 3);
    gate.open();
    assert!(join_all(calls).await.into_iter().all(|count| count.unwrap() == 20));

    // Its idle readers give way to its own calls.
    bucket.generate(KEY, 1, 8 << 20);
    let _readers = join_all([(); 3].map(|()| limited.get(OBJECT).reader())).await;
    tokio::time::timeout(4 * STALL, limited.head(OBJECT)).await.unwrap().unwrap();
}

async fn a_tenant_keeps_to_its_own_limit_on_bandwidth(driver: Driver) {
    let bucket = Bucket::start(driver).holding(16 * MIB);
    for shared_limit in [None, Some(1 << 40)] {
        let owner = shared_limit.into_iter().fold(bucket.builder(), ClientBuilder::max_bandwidth).build().unwrap();
        let (slow, control) = (
            tenant(&bucket, &owner).part_size(PART as u64).max_bandwidth(256 << 10).build().unwrap(),
            objring::Control::new(),
        );
        let began = std::time::Instant::now();
        let _crawling = tokio::spawn(slow.get(OBJECT).control(&control).into_future());
        soon(owner.get(OBJECT)).await.unwrap();
        eventually("the limited one moves", || control.progress().bytes > 0).await;
        let (moved, allowed) =
            (control.progress().bytes as f64, (began.elapsed().as_secs_f64() + 0.5) * 256.0 * 1024.0);
        assert!(moved <= allowed, "{moved} of {allowed}");
    }
}
