//! `to_file` on file systems that lack something.

use crate::prelude::*;
use crate::support::destination::entries;
use std::os::unix::fs::{PermissionsExt, symlink};

on_both_drivers!(
    a_download_under_way_has_no_name,
    a_file_is_replaced_only_once_the_new_one_is_synced,
    no_extra_of_the_file_system_is_needed,
    a_link_is_written_through_and_a_long_name_fits,
);

const LEN: usize = 3 * PART;

#[cfg(target_arch = "x86_64")]
const RENAMES: &[i64] = &[libc::SYS_rename, libc::SYS_renameat, libc::SYS_renameat2];
#[cfg(not(target_arch = "x86_64"))]
const RENAMES: &[i64] = &[libc::SYS_renameat, libc::SYS_renameat2];

async fn a_download_under_way_has_no_name(driver: Driver) {
    let (gate, held) = Gate::pair();
    let bucket = Bucket::scripted(driver, move |turn| {
        (turn.nth > 0).then(|| held.wait());
        turn.serve()
    });
    let (bucket, folder) = (bucket.holding(LEN), tempfile::tempdir().unwrap());
    let saving = tokio::spawn(bucket.client().get(OBJECT).to_file(folder.path().join("file")));
    eventually("the parts are asked for", || bucket.count(Call::Get) == 3).await;
    assert_eq!(entries(folder.path()), 0);
    gate.open();
    saving.await.unwrap().unwrap();
    assert_same(&fs::read(folder.path().join("file")).unwrap(), &object(1, LEN));
}

async fn a_file_is_replaced_only_once_the_new_one_is_synced(driver: Driver) {
    let bucket = Bucket::start(driver).holding(LEN);
    let failing = || Refusal::of(&[libc::SYS_fsync, libc::SYS_fdatasync], libc::EIO);
    for refusals in [vec![failing()], vec![failing(), Refusal::of_unnamed_files()]] {
        let (client, folder) = (refused(&bucket, &refusals), tempfile::tempdir().unwrap());
        let path = folder.path().join("file");
        client.get(OBJECT).range(..3).to_file(&path).await.expect("a new file needs no sync");
        assert_eq!(client.get(OBJECT).to_file(&path).await.unwrap_err().kind(), ErrorKind::Io);
        assert_eq!((fs::read(&path).unwrap(), entries(folder.path())), (object(1, 3).to_vec(), 1));
    }
}

async fn no_extra_of_the_file_system_is_needed(driver: Driver) {
    let bucket = Bucket::start(driver).holding(LEN);
    let lacking = |calls: &[i64]| Refusal::of(calls, libc::EOPNOTSUPP);
    let extras = [libc::SYS_fchmod, libc::SYS_linkat, libc::SYS_fallocate, libc::SYS_fsync];
    for refusals in [
        vec![Refusal::of_unnamed_files()],
        vec![lacking(&[libc::SYS_linkat])],
        vec![lacking(&[libc::SYS_fchmod])],
        vec![Refusal::when(libc::SYS_linkat, 4, u32::MAX, libc::AT_EMPTY_PATH as u32, libc::ENOENT)],
        vec![Refusal::of(RENAMES, libc::EBUSY)],
        vec![Refusal::of_unnamed_files(), lacking(&extras), lacking(RENAMES)],
    ] {
        let (client, folder) = (refused(&bucket, &refusals), tempfile::tempdir().unwrap());
        let path = folder.path().join("file");
        client.get(OBJECT).to_file(&path).await.unwrap();
        assert_same(&fs::read(&path).unwrap(), &object(1, LEN));
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        client.get(OBJECT).range(..100).to_file(&path).await.unwrap();
        assert_same(&fs::read(&path).unwrap(), &object(1, 100));
        assert_eq!((path.metadata().unwrap().permissions().mode() & 0o777, entries(folder.path())), (0o600, 1));
    }
}

async fn a_link_is_written_through_and_a_long_name_fits(driver: Driver) {
    let (bucket, folder) = (Bucket::start(driver).holding(100), tempfile::tempdir().unwrap());
    let (client, long, link) = (bucket.client(), folder.path().join("n".repeat(255)), folder.path().join("link"));
    client.get(OBJECT).range(..1).to_file(&long).await.unwrap();
    fs::set_permissions(&long, fs::Permissions::from_mode(0o666)).unwrap();
    symlink(&long, &link).unwrap();
    client.get(OBJECT).to_file(&link).await.unwrap();
    assert_same(&fs::read(&long).unwrap(), &object(1, 100));
    assert_eq!((link.is_symlink(), long.metadata().unwrap().permissions().mode() & 0o777), (true, 0o666));
}
