//! The peak memory of `objring cp`, as the kernel counts it, under a limit of 256 MiB.

use crate::program::{Listening, objring};
use crate::support::content::{assert_same, generate, object};
use crate::support::{self, MIB, on_both_drivers};
use futures_util::TryStreamExt;
use objring::Driver;
use std::io::{Read, Write};
use std::process::{Child, Stdio};
use std::time::Duration;
use std::{fs, thread};

on_both_drivers!(
    #[ignore = "heavy, and needs MinIO: run with --profile bench"]
    an_object_of_over_5_gib_is_written_and_read_within_the_limit,
    #[ignore = "heavy: run with --profile bench"]
    a_hundred_thousand_objects_need_no_more_memory_than_ten_thousand,
);

const PEAK_MAX_MIB: usize = 256 + 64;
const HUGE_BYTES: u64 = (5 << 30) + 12_345;

fn start_cp(driver: Driver, endpoint: &str, arguments: &str) -> Child {
    let arguments = format!("cp {arguments} --quiet --memory-limit 256M --threads 2 --endpoint-url {endpoint}");
    objring(driver, &arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

/// Waits for success, and returns the last VmHWM seen, in MiB. `ru_maxrss` would start from this process's own.
fn peak_mib(what: &str, mut child: Child) -> usize {
    let mut peak = 0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kibibytes = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
        peak = kibibytes.map_or(peak, |count| count.parse::<usize>().unwrap() >> 10);
        thread::sleep(Duration::from_millis(1));
    }
    assert!(child.wait().unwrap().success(), "{what} failed");
    println!("{what}: peak of {peak} MiB");
    assert!((1..=PEAK_MAX_MIB).contains(&peak), "{what} peaked at {peak} MiB");
    peak
}

fn blocks() -> impl Iterator<Item = bytes::Bytes> {
    (0..HUGE_BYTES).step_by(MIB).map(|start| generate(1, start..HUGE_BYTES.min(start + MIB as u64)))
}

async fn an_object_of_over_5_gib_is_written_and_read_within_the_limit(driver: Driver) {
    let endpoint = std::env::var("OBJRING_MINIO").expect("run this under scripts/with-servers");
    let (client, folder) = (support::builder(&endpoint, driver).build().unwrap(), tempfile::tempdir().unwrap());
    let (url, file) = (format!("s3://test/huge-{driver}"), folder.path().join("huge").display().to_string());

    let mut writing = start_cp(driver, &endpoint, &format!("- {url}"));
    let mut input = writing.stdin.take().unwrap();
    thread::spawn(move || blocks().try_for_each(|block| input.write_all(&block)));
    peak_mib("standard input to S3", writing);
    peak_mib("S3 to a file", start_cp(driver, &endpoint, &format!("{url} {file}")));
    client.delete(&url).await.unwrap();
    peak_mib("the file to S3", start_cp(driver, &endpoint, &format!("{file} {url}")));
    drop(folder);

    // Over 5 GB, so the server is asked for it in parts.
    let copy = format!("{url}-copy");
    assert!(client.copy(&url, &copy).await.unwrap().report().attempts() > 10);
    client.delete(&url).await.unwrap();

    let mut reading = start_cp(driver, &endpoint, &format!("{copy} -"));
    let mut output = reading.stdout.take().unwrap();
    let checker = thread::spawn(move || {
        // A consumer that is late lets the read-ahead fill all that it may.
        thread::sleep(Duration::from_secs(3));
        let mut read = vec![0; MIB];
        for block in blocks() {
            output.read_exact(&mut read[..block.len()]).unwrap();
            assert_same(&read[..block.len()], &block);
        }
        assert_eq!(output.read(&mut read).unwrap(), 0);
    });
    peak_mib("S3 to standard output", reading);
    checker.join().unwrap();
    client.delete(&copy).await.unwrap();
}

async fn a_hundred_thousand_objects_need_no_more_memory_than_ten_thousand(driver: Driver) {
    let server = Listening::server(driver);
    let client = support::builder(&server.url, driver).build().unwrap();
    let name = |index: u64| format!("{:03}/{index}", index % 100);
    let mut peaks = Vec::new();
    for count in [10_000, 100_000] {
        let objects = (0..count).map(|index| (("test", format!("{count}/from/{}", name(index))), object(index, 2000)));
        client.put_many(objects).map_ok(drop).try_collect::<()>().await.unwrap();

        let folder = tempfile::tempdir().unwrap();
        let (local, remote) = (folder.path().display(), format!("s3://test/{count}"));
        let steps = [
            ("down", format!("-r {remote}/from/ {local}")),
            ("up", format!("-r {local} {remote}/up/")),
            ("across", format!("-r {remote}/up/ {remote}/across/")),
        ];
        peaks.push(steps.map(|(step, arguments)| {
            // A longer run would have the time to widen its window, which takes memory up to a limit of its own.
            let arguments = format!("{arguments} --no-tuning");
            peak_mib(&format!("{count} objects {step}"), start_cp(driver, &server.url, &arguments))
        }));

        let (mut copies, mut seen) = (client.get_stream(client.list(format!("{remote}/across/")).stream()), 0);
        while let Some(copy) = copies.try_next().await.unwrap() {
            let index = copy.info().location().key().rsplit('/').next().unwrap().parse().unwrap();
            assert_same(copy.bytes(), &object(index, 2000));
            seen += 1;
        }
        assert_eq!(seen, count);
    }
    for (few, many) in peaks[0].into_iter().zip(peaks[1]) {
        assert!(many <= few + 8, "the peak grew from {few} to {many} MiB");
    }
}
