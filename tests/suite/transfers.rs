//! Objects that move in parts.

use crate::site::{Kind, Site};
use crate::support::content::{assert_same, object};
use crate::support::{MIB, assert_at_rest};
use objring::{Buffer, ErrorKind, Payload};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub async fn a_large_object_moves_in_parts(site: Site) {
    let (client, at, bytes) = (&site.client, site.at("large"), object(1, 20 * MIB + 3));
    let pieces: Payload =
        [0..5, 5..9 * MIB, 9 * MIB..bytes.len()].into_iter().map(|range| bytes.slice(range)).collect();
    let written = client.put(&at, pieces).content_type("application/x-weights").metadata("rank", "3").await.unwrap();
    // One refuses the first request for its checksum, and the other has to be asked for the ETag.
    let extra = u32::from(matches!(site.kind, Kind::Minio2024 | Kind::Ceph));
    assert_eq!(written.report().attempts(), 5 + extra, "create, three parts and complete");

    let read = client.get(&at).await.unwrap();
    assert_same(read.bytes(), &bytes);
    assert_eq!((read.report().attempts(), read.info().etag()), (3, written.etag()));
    assert_eq!((read.info().content_type(), &*read.info().metadata()["rank"]), (Some("application/x-weights"), "3"));
    assert_same(&site.signed_curl(&format!("test/{}", at.key())), &bytes);

    let filled = client.get(&at).range(1..).fill(Buffer::new(21 * MIB)).await.unwrap();
    assert_same(filled.bytes(), &bytes[1..]);
    assert!(filled.into_buffer()[bytes.len() - 1..].iter().all(|&byte| byte == 0));
    let too_small = client.get(&at).fill(Buffer::new(20 * MIB)).await.unwrap_err();
    assert_eq!(too_small.error().kind(), ErrorKind::BufferTooSmall);
    assert_at_rest(client).await;
}

pub async fn readers_and_writers_stream(site: Site) {
    let client = site.builder().part_size(5 << 20).memory_limit(12 << 20).build().unwrap();
    for len in [100, 5 * MIB, 10 * MIB, 16 * MIB + 1] {
        let (at, bytes) = (site.at(&format!("streamed-{len}")), object(len as u64, len));
        let mut writer = client.upload(&at).writer().unwrap();
        for piece in bytes.chunks(700_001) {
            writer.write_all(piece).await.unwrap();
        }
        writer.shutdown().await.unwrap();
        assert_eq!(writer.finish().await.unwrap().report().bytes(), len as u64);

        let (mut reader, mut read) = (client.get(&at).reader().await.unwrap(), Vec::new());
        assert_eq!(reader.info().size(), Some(len as u64));
        reader.read_to_end(&mut read).await.unwrap();
        assert_same(&read, &bytes);
    }
    assert!(client.snapshot().memory_peak <= 12 << 20);
    assert_at_rest(&client).await;
}

pub async fn an_open_object_is_read_anywhere_and_a_parked_reader_resumes(site: Site) {
    let (client, at, bytes) = (site.builder().connections(1).build().unwrap(), site.at("open"), object(1, 3 * MIB));
    client.put(&at, bytes.clone()).await.unwrap();
    let (mut reader, mut open) = (client.get(&at).reader().await.unwrap(), client.get(&at).open().await.unwrap());
    assert_same(open.read_at(MIB as u64, Buffer::new(4 * MIB)).await.unwrap().bytes(), &bytes[MIB..]);
    let slices = [2_000_000, 7, 300_000].map(|offset| (offset, Buffer::new(1000)));
    let buffers = open.get().scatter(slices).await.unwrap().into_buffer();
    buffers
        .iter()
        .zip([2_000_000, 7, 300_000])
        .for_each(|(buffer, offset)| assert_same(buffer, &bytes[offset..][..1000]));

    let (mut streamed, mut sought) = (Vec::new(), Vec::new());
    tokio::try_join!(reader.read_to_end(&mut streamed), open.read_to_end(&mut sought)).unwrap();
    assert_same(&streamed, &bytes);
    assert_same(&sought, &bytes);
}

pub async fn files_go_up_and_come_down(site: Site) {
    let folder = tempfile::tempdir().unwrap();
    let (up, down) = (folder.path().join("up"), folder.path().join("down"));
    for len in [17 * MIB, 4097, 0] {
        let bytes = object(len as u64, len);
        std::fs::write(&up, &bytes).unwrap();
        site.client.put_file(site.at("file"), &up).await.unwrap();
        let saved = site.client.get(site.at("file")).to_file(&down).await.unwrap();
        assert_eq!(saved.report().bytes(), len as u64);
        assert_same(&std::fs::read(&down).unwrap(), &bytes);
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 2);
    assert_at_rest(&site.client).await;
}

pub async fn parts_can_be_sent_by_hand(site: Site) {
    let (at, bytes) = (site.at("by-hand"), object(5, 5 * MIB + 10));
    let upload = site.client.upload(&at).multipart().await.unwrap();
    let (second, first) =
        tokio::join!(upload.put_part(2, bytes.slice(5 * MIB..)), upload.put_part(1, bytes.slice(..5 * MIB)));
    assert_eq!(site.client.head(&at).await.unwrap_err().kind(), ErrorKind::NotFound);
    upload.complete([second.unwrap(), first.unwrap()]).await.unwrap();
    assert_same(site.client.get(&at).await.unwrap().bytes(), &bytes);
}

pub async fn a_dropped_upload_is_aborted(site: Site) {
    let at = site.at("dropped");
    let is_open = || {
        let uploads = site.signed_curl(&format!("test?prefix={}%2Fdropped&uploads=", site.name));
        String::from_utf8_lossy(&uploads).contains("<Upload>")
    };
    let upload = site.client.upload(&at).multipart().await.unwrap();
    upload.put_part(1, "some").await.unwrap();
    assert!(is_open());
    drop(upload);
    site.client.idle().await;
    assert!(!is_open());

    site.client.upload(&at).multipart().await.unwrap().abort().await.unwrap();
    assert!(!is_open());
    assert_eq!(site.client.head(&at).await.unwrap_err().kind(), ErrorKind::NotFound);
}

pub async fn copies_keep_bytes_and_metadata(site: Site) {
    let (client, source, bytes) = (&site.client, site.at("source"), object(6, 12 * MIB));
    client.put(&source, bytes.clone()).content_type("text/csv").metadata("kept", "yes").await.unwrap();
    let copy = |key: &str| client.copy(&source, site.at(key));

    assert_eq!(copy("whole").await.unwrap().report().attempts(), 2);
    let split = copy("split").part_size(5 << 20).await;
    if site.kind == Kind::Rclone {
        // It takes the copy of a part for an empty part.
        assert_eq!(split.unwrap_err().kind(), ErrorKind::Protocol);
        assert_eq!(client.head(site.at("split")).await.unwrap_err().kind(), ErrorKind::NotFound);
        copy("split").await.unwrap();
    } else {
        assert_eq!(split.unwrap().report().attempts(), 6 + u32::from(site.kind == Kind::Ceph));
    }
    copy("relabelled").metadata("added", "too").await.unwrap();
    for key in ["whole", "split", "relabelled"] {
        let read = client.get(site.at(key)).await.unwrap();
        assert_same(read.bytes(), &bytes);
        assert_eq!((read.info().content_type(), &*read.info().metadata()["kept"]), (Some("text/csv"), "yes"));
        assert_eq!(read.info().metadata().contains_key("added"), key == "relabelled");
    }
    let missing = client.copy(site.at("nothing"), site.at("whole")).await.unwrap_err();
    assert_eq!((missing.kind(), missing.location()), (ErrorKind::NotFound, Some(&site.at("nothing"))));
}
