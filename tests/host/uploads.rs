//! `put_file` of a file that changes, or that the kernel makes up.

use crate::prelude::*;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;

on_both_drivers!(
    a_rewrite_is_seen_with_its_time_put_back,
    a_new_name_or_mode_neither_fails_an_upload_nor_hides_a_rewrite,
    a_file_that_misstates_its_length_is_read_to_its_end,
);

const LEN: usize = UPLOAD_PART + 1000;

/// Uploads version 1 from a file, and calls `meddle` between the reading of its two parts.
async fn upload_while(driver: Driver, meddle: fn(&Path)) -> (Bucket, objring::Result<objring::Written>) {
    let folder = tempfile::tempdir().unwrap();
    let (path, same) = (folder.path().join("file"), folder.path().join("file"));
    fs::write(&path, object(1, LEN)).unwrap();
    // The clock of files ticks slowly.
    tokio::time::sleep(Duration::from_millis(20)).await;
    let bucket = Bucket::scripted(driver, move |turn| {
        turn.is(Call::Create, 0).then(|| meddle(&same));
        turn.serve()
    });
    let outcome = bucket.client().put_file(OBJECT, path).await;
    assert_eq!(bucket.open_uploads(), 0);
    (bucket, outcome)
}

fn rewrite(path: &Path) {
    let file = fs::File::options().write(true).open(path).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(&object(2, LEN), 0).unwrap();
    file.set_modified(modified).unwrap();
}

async fn a_rewrite_is_seen_with_its_time_put_back(driver: Driver) {
    let (bucket, outcome) = upload_while(driver, rewrite).await;
    assert_eq!((outcome.unwrap_err().kind(), bucket.count(Call::Complete)), (ErrorKind::ObjectChanged, 0));
}

async fn a_new_name_or_mode_neither_fails_an_upload_nor_hides_a_rewrite(driver: Driver) {
    let rotate: fn(&Path) = |path| fs::rename(path, path.with_extension("1")).unwrap();
    let rewrite_and_lock: fn(&Path) = |path| {
        rewrite(path);
        fs::set_permissions(path, fs::Permissions::from_mode(0o400)).unwrap();
    };
    for (meddle, version) in [(rotate, 1), (rewrite_and_lock, 2)] {
        let (bucket, outcome) = upload_while(driver, meddle).await;
        assert_eq!(outcome.unwrap().report().bytes(), LEN as u64);
        assert_same(&bucket.bytes(KEY), &object(version, LEN));
    }
}

async fn a_file_that_misstates_its_length_is_read_to_its_end(driver: Driver) {
    let bucket = Bucket::start(driver);
    // The first states no bytes, and the second a page.
    for path in ["/proc/version", "/sys/devices/system/cpu/possible"] {
        bucket.client().put_file(OBJECT, path).await.unwrap();
        assert_same(&bucket.bytes(KEY), &fs::read(path).unwrap());
    }
}
