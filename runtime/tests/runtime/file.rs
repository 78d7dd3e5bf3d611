//! Files.

use crate::support::random_bytes;
use bytes::Bytes;
use objring_runtime::{Buffer, File, spawn};
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;

on_both_drivers!(async parts_written_in_any_order_read_back);
async fn parts_written_in_any_order_read_back() {
    const PART_BYTES: usize = 100_003;
    let (file, data) = (File::from(tempfile::tempfile().unwrap()), Bytes::from(random_bytes(32 * PART_BYTES)));
    let writes = Vec::from_iter((0..32).rev().map(|part| {
        let (file, start) = (file.clone(), part * PART_BYTES);
        let part = data.slice(start..start + PART_BYTES);
        spawn(async move { file.write_all_at(part, start as u64).await })
    }));
    for write in writes {
        write.await.unwrap().unwrap();
    }
    let mut on_disk = vec![0; data.len()];
    file.as_std().read_exact_at(&mut on_disk, 0).unwrap();
    assert!(on_disk == data);
    assert!(file.read_exact_at(Buffer::new(data.len() - 7), 7).await.unwrap()[..] == data[7..]);
}

on_both_drivers!(async offsets_pass_four_gibibytes);
async fn offsets_pass_four_gibibytes() {
    let file = File::from(tempfile::tempfile().unwrap());
    file.write_all_at("far".into(), 5 << 30).await.unwrap();
    assert_eq!(file.as_std().metadata().unwrap().len(), (5 << 30) + 3);
    assert_eq!(&file.read_exact_at(Buffer::new(4), (5 << 30) - 1).await.unwrap()[..], b"\0far");
}

on_both_drivers!(async a_file_that_ends_early_is_an_error);
async fn a_file_that_ends_early_is_an_error() {
    let file = File::from(tempfile::tempfile().unwrap());
    file.write_all_at("short".into(), 0).await.unwrap();
    assert_eq!(file.read_exact_at(Buffer::new(6), 0).await.unwrap_err().kind(), ErrorKind::UnexpectedEof);
    assert!(file.read_exact_at(Buffer::new(0), 99).await.unwrap().is_empty());
}

on_both_drivers!(async an_impossible_offset_is_refused);
async fn an_impossible_offset_is_refused() {
    let file = File::from(tempfile::tempfile().unwrap());
    for offset in [u64::MAX, i64::MAX as u64] {
        assert_eq!(file.write_all_at("x".into(), offset).await.unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(file.read_exact_at(Buffer::new(1), offset).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

on_both_drivers!(async kernel_errors_come_through);
async fn kernel_errors_come_through() {
    let directory = tempfile::tempdir().unwrap();
    let file = File::from(std::fs::File::open(directory.path()).unwrap());
    assert_eq!(file.read_exact_at(Buffer::new(1), 0).await.unwrap_err().kind(), ErrorKind::IsADirectory);
    assert_eq!(file.write_all_at("x".into(), 0).await.unwrap_err().raw_os_error(), Some(libc::EBADF));
}
