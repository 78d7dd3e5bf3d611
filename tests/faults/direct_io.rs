//! Files past the page cache, which takes only whole blocks.

use crate::prelude::*;
use std::os::fd::AsRawFd;
use std::path::Path;

on_both_drivers!(
    files_of_any_length_arrive_whole_each_way,
    #[ignore = "needs `target` on a disk"]
    whole_blocks_leave_nothing_in_the_cache
);

/// The usual temporary folder may be tmpfs, which is all cache.
fn on_disk() -> tempfile::TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn cached_pages(path: &Path) -> usize {
    let file = std::fs::File::open(path).unwrap();
    let len = file.metadata().unwrap().len() as usize;
    let mut pages = vec![0; len.div_ceil(rustix::param::page_size())];
    // SAFETY: the mapping is only asked about, with a byte for each page, and is gone before the file.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), len, libc::PROT_READ, libc::MAP_SHARED, file.as_raw_fd(), 0);
        assert_eq!((libc::mincore(start, len, pages.as_mut_ptr()), libc::munmap(start, len)), (0, 0));
    }
    pages.iter().filter(|page| *page & 1 == 1).count()
}

async fn files_of_any_length_arrive_whole_each_way(driver: Driver) {
    let (bucket, folder) = (Bucket::start(driver), on_disk());
    let path = folder.path().join("file");
    for part_size in [PART as u64, 100_001] {
        let client = bucket.builder().direct_io(true).part_size(part_size).build().unwrap();
        for len in [0, 1, 4096, 4097, MIB, MULTIPART] {
            let bytes = object(len as u64, len);
            std::fs::write(&path, &bytes).unwrap();
            client.put_file(OBJECT, &path).await.unwrap();
            assert_same(&bucket.bytes(KEY), &bytes);
            std::fs::write(&path, "older").unwrap();
            client.get(OBJECT).to_file(&path).await.unwrap();
            assert_same(&std::fs::read(&path).unwrap(), &bytes);
        }
    }
}

async fn whole_blocks_leave_nothing_in_the_cache(driver: Driver) {
    let folder = on_disk();
    for (len, direct) in [(6 * MIB, true), (6 * MIB + 4096, true), (6 * MIB + 100_001, true), (6 * MIB, false)] {
        let bucket = Bucket::start(driver).holding(len);
        let client = bucket.builder().direct_io(direct).part_size(MIB as u64).build().unwrap();
        let path = folder.path().join(format!("{len}-{direct}"));
        client.get(OBJECT).to_file(&path).await.unwrap();
        client.put_file(("bucket", "back"), &path).await.unwrap();
        assert_same(&bucket.bytes("back"), &object(1, len));
        assert_eq!(cached_pages(&path) <= 4, direct, "{len}: {} pages", cached_pages(&path));
    }
}
