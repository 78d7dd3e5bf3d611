//! `cp -r` across a MinIO that is stopped half way. `OBJRING_OUTAGE_SECONDS` says for how long.

use crate::minio::Minio;
use crate::program::{BINARY, isolated};
use crate::support::content::{assert_same, object};
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

const FILES: usize = 1500;

fn content(index: usize) -> bytes::Bytes {
    object(index as u64, if index % 250 == 249 { 9 << 20 } else { 20_000 + index })
}

#[test]
#[ignore = "heavy, and needs MinIO: run with --profile bench"]
fn a_folder_is_copied_each_way_across_an_outage() {
    let outage = Duration::from_secs(std::env::var("OBJRING_OUTAGE_SECONDS").map_or(5, |text| text.parse().unwrap()));
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let folder = tempfile::tempdir().unwrap();
    let [data, up, down] = ["minio", "up", "down"].map(|name| folder.path().join(name));
    fs::create_dir(&up).unwrap();
    (0..FILES).for_each(|index| fs::write(up.join(index.to_string()), content(index)).unwrap());

    let mut minio = Minio::start(port, &data);
    for places in [["up", "s3://test/tree"], ["s3://test/tree", "down"]] {
        let mut command = isolated(BINARY);
        command.args([
            "--endpoint-url",
            &format!("http://127.0.0.1:{port}"),
            "--concurrency",
            "32",
            "--json",
            "cp",
            "-r",
        ]);
        let mut copy = command.args(places).current_dir(&folder).stdout(Stdio::piped()).spawn().unwrap();
        // While its output is not read, the command cannot get to its end.
        let mut copied = BufReader::new(copy.stdout.take().unwrap()).lines();
        assert_eq!(copied.by_ref().take(200).count(), 200);
        drop(minio);
        let rest = std::thread::spawn(move || copied.count());
        std::thread::sleep(outage);
        assert!(copy.try_wait().unwrap().is_none(), "the copy did not wait for the server");
        minio = Minio::start(port, &data);
        assert!(copy.wait().unwrap().success());
        assert_eq!(rest.join().unwrap(), FILES - 200);
    }
    (0..FILES).for_each(|index| assert_same(&fs::read(down.join(index.to_string())).unwrap(), &content(index)));
    assert_eq!(fs::read_dir(down).unwrap().count(), FILES);
}
