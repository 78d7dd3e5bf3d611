//! `object_time`, `durable` and `create_new`, by each way in which a file can get its name.

use crate::rig::Rig;
use crate::support::bucket::{Call, KEY, OBJECT, PART};
use crate::support::content::{assert_same, object};
use crate::support::filter::Refusal;
use crate::support::run;
use objring::{Driver, ErrorKind, Get};
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

const LEN: usize = 2 * PART;

/// Runs `test` with and without `resume`, on file systems that lack more and more.
fn in_every_way(test: impl AsyncFn(fn(Get) -> Get) + Sync) {
    let refusals = [
        Refusal::of_unnamed_files(),
        Refusal::when(libc::SYS_renameat2, 4, libc::RENAME_NOREPLACE, libc::RENAME_NOREPLACE, libc::EINVAL),
        Refusal::of(&[libc::SYS_linkat], libc::EPERM),
    ];
    for lacking in 0..=refusals.len() {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                refusals[..lacking].iter().for_each(|refusal| refusal.apply().unwrap());
                run(test(|get| get));
                run(test(Get::resume));
            });
        });
    }
}

#[test]
fn the_file_gets_the_objects_time_if_asked() {
    in_every_way(async |way| {
        let rig = Rig::scripted(Driver::Uring, |turn| {
            turn.answer()?.with("last-modified", "Sun, 09 Sep 2001 01:46:40 GMT").send(turn.peer)
        });
        rig.bucket.generate(KEY, 1, LEN as u64);
        let has_it = || {
            fs::metadata(rig.path()).unwrap().modified().unwrap()
                == SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000)
        };
        way(rig.client.get(OBJECT)).object_time().create_new().to_file(rig.path()).await.unwrap();
        assert!(has_it());
        way(rig.client.get(OBJECT)).to_file(rig.path()).await.unwrap();
        assert!(!has_it());
        way(rig.client.get(OBJECT)).object_time().durable().to_file(rig.path()).await.unwrap();
        assert!(has_it());
        rig.assert_tidy();
    });
}

#[test]
fn create_new_keeps_a_file_that_was_there_or_comes_meanwhile() {
    in_every_way(async |way| {
        let target = Arc::new(OnceLock::<PathBuf>::new());
        let seen = Arc::clone(&target);
        let rig = Rig::scripted(Driver::Uring, move |turn| {
            if turn.is(Call::Get, 1) {
                fs::write(seen.get().unwrap(), "theirs")?;
            }
            turn.serve()
        });
        rig.bucket.generate(KEY, 1, LEN as u64);
        let download = || way(rig.client.get(OBJECT)).create_new().to_file(target.get_or_init(|| rig.path()));
        for _ in ["meanwhile", "before"] {
            assert_eq!(download().await.unwrap_err().kind(), ErrorKind::PreconditionFailed);
            assert_eq!((&fs::read(rig.path()).unwrap()[..], rig.bucket.count(Call::Get)), (&b"theirs"[..], 2));
            rig.assert_tidy();
        }
        fs::remove_file(rig.path()).unwrap();
        download().await.unwrap();
        assert_same(&fs::read(rig.path()).unwrap(), &object(1, LEN));
        rig.assert_tidy();
    });
}

#[test]
fn a_durable_download_fails_if_the_disk_does_and_keeps_what_it_can_resume() {
    let rig = Rig::new(Driver::Uring);
    rig.bucket.generate(KEY, 1, LEN as u64);
    let on_a_bad_disk = async {
        Refusal::of(&[libc::SYS_fsync], libc::EIO).apply().unwrap();
        let client = rig.bucket.client();
        client.get(OBJECT).to_file(rig.path()).await.unwrap();
        fs::remove_file(rig.path()).unwrap();
        for get in [client.get(OBJECT), client.get(OBJECT).resume()] {
            assert_eq!(get.durable().to_file(rig.path()).await.unwrap_err().kind(), ErrorKind::Io);
            assert!(!rig.path().exists());
        }
    };
    std::thread::scope(|scope| drop(scope.spawn(|| run(on_a_bad_disk))));
    let saved = run(rig.download()).unwrap();
    assert_eq!((saved.report().resumed_bytes(), saved.report().verified().is_some()), (LEN as u64, true));
    rig.assert_tidy();
}

#[test]
fn the_options_are_refused_for_any_other_destination() {
    run(async {
        let rig = Rig::new(Driver::Uring);
        for option in [Get::resume, Get::object_time, Get::durable, Get::create_new] {
            assert_eq!(option(rig.client.get(OBJECT)).await.unwrap_err().kind(), ErrorKind::InvalidInput);
        }
    });
}
