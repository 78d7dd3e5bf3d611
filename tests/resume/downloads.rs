//! Downloads that go on from an earlier run.

use crate::rig::{Rig, names};
use crate::support::bucket::{Call, KEY, OBJECT, PART, checksum};
use crate::support::content::{assert_same, object};
use crate::support::{MIB, assert_at_rest, eventually, on_both_drivers, run};
use crc_fast::CrcAlgorithm;
use objring::{ChecksumAlgorithm, Control, Driver, ErrorKind, Report};
use objring_runtime::staged::is_temporary_name;
use std::fs::{self, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, symlink};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

const LEN: usize = 8 * PART + 100;

on_both_drivers!(
    a_dropped_download_goes_on_and_is_verified_as_a_whole,
    a_failed_download_goes_on,
    part_of_a_range_is_kept,
    a_changed_object_starts_over,
    bytes_that_never_reached_the_disk_are_fetched_again,
    a_second_run_at_once_is_refused,
);

async fn interrupted(rig: Rig) -> Rig {
    rig.bucket.generate(KEY, 1, LEN as u64);
    rig.interrupt(4, rig.download()).await;
    rig
}

async fn finish(rig: &Rig, expected: &[u8]) -> Report {
    let report = rig.download().await.unwrap().report().clone();
    assert_same(&fs::read(rig.path()).unwrap(), expected);
    assert_eq!(report.bytes() + report.resumed_bytes(), expected.len() as u64);
    rig.assert_tidy();
    report
}

#[track_caller]
fn assert_started_over(report: &Report, words: &str) {
    assert!(
        report.resumed_bytes() == 0 && report.restart_reason().is_some_and(|why| why.contains(words)),
        "{report:?}"
    );
}

async fn a_dropped_download_goes_on_and_is_verified_as_a_whole(driver: Driver) {
    for direct in [false, true] {
        let mut rig = Rig::new(driver);
        rig.client = rig.bucket.builder().hedging(false).direct_io(direct).build().unwrap();
        let (rig, control) = (interrupted(rig).await, Control::new());
        let left = names(rig.folder.path());
        assert!(left.len() == 2 && left.iter().all(|name| is_temporary_name(name.as_ref())), "{left:?}");

        let saved = rig.client.get(OBJECT).control(&control).resume().to_file(rig.path()).await.unwrap();
        let report = saved.report();
        assert_same(&fs::read(rig.path()).unwrap(), &object(1, LEN));
        assert_eq!((report.resumed_bytes(), report.bytes()), (4 * PART as u64, 4 * PART as u64 + 100));
        assert_eq!((report.restart_reason(), report.verified()), (None, Some(ChecksumAlgorithm::Crc64Nvme)));
        assert_eq!((control.progress().bytes, control.progress().total), (LEN as u64, Some(LEN as u64)));
        assert_eq!(rig.requests_for(Call::Get, 4), 4);
        rig.assert_tidy();
        assert_at_rest(&rig.client).await;
    }
}

async fn a_failed_download_goes_on(driver: Driver) {
    let mut rig =
        Rig::scripted(
            driver,
            |turn| if turn.is(Call::Get, 5) { turn.refuse(403, "AccessDenied") } else { turn.serve() },
        );
    rig.client = rig.bucket.builder().concurrency(1).build().unwrap();
    rig.bucket.generate(KEY, 1, LEN as u64);
    fs::write(rig.path(), "old").unwrap();
    assert_eq!(rig.download().await.unwrap_err().kind(), ErrorKind::AccessDenied);
    assert_eq!(fs::read(rig.path()).unwrap(), b"old");
    assert!(finish(&rig, &object(1, LEN)).await.resumed_bytes() >= 4 * PART as u64);
}

async fn part_of_a_range_is_kept(driver: Driver) {
    let mut rig = Rig::scripted(driver, |turn| match turn.is(Call::Get, 0) {
        true => turn.answer()?.send_only(turn.peer, 3 * MIB as u64).and_then(|()| turn.peer.stay_silent()),
        false => turn.serve(),
    });
    rig.client = rig.bucket.builder().part_size(4 * MIB as u64).concurrency(1).hedging(false).build().unwrap();
    rig.bucket.generate(KEY, 1, 5 * MIB as u64);
    rig.interrupt(2, rig.download()).await;
    assert!(finish(&rig, &object(1, 5 * MIB)).await.resumed_bytes() >= 2 * MIB as u64);
}

async fn a_changed_object_starts_over(driver: Driver) {
    for len in [LEN, LEN + PART, 10, 0] {
        let rig = interrupted(Rig::new(driver)).await;
        rig.bucket.generate(KEY, 2, len as u64);
        assert_started_over(&finish(&rig, &object(2, len)).await, "the object has changed");
    }
}

async fn bytes_that_never_reached_the_disk_are_fetched_again(driver: Driver) {
    // With no checksum of the whole, only those of the pieces can tell.
    let unsummed = || Rig::scripted(driver, |turn| turn.answer()?.without_checksum().send(turn.peer));
    let rig = interrupted(unsummed()).await;
    let part = fs::File::options().write(true).open(rig.kept("part")).unwrap();
    part.write_all_at(&[0; 512], PART as u64 + 4096).unwrap();
    part.set_len(4 * PART as u64 - 1).unwrap();
    assert_eq!(finish(&rig, &object(1, LEN)).await.resumed_bytes(), 2 * PART as u64);

    let rig = interrupted(unsummed()).await;
    fs::remove_file(rig.kept("part")).unwrap();
    assert_started_over(&finish(&rig, &object(1, LEN)).await, "not on the disk");
}

async fn a_second_run_at_once_is_refused(driver: Driver) {
    let rig = Rig::new(driver);
    rig.bucket.generate(KEY, 1, LEN as u64);
    let second = async {
        let error = rig.download().await.unwrap_err();
        assert!(error.kind() == ErrorKind::Conflict && error.to_string().contains("another run"), "{error}");
    };
    rig.hold(4, rig.download(), second).await;
    assert_eq!(finish(&rig, &object(1, LEN)).await.resumed_bytes(), 4 * PART as u64);
}

#[test]
fn runs_that_race_each_end_with_the_whole_object_or_are_refused() {
    run(async {
        let rig = Rig::new(Driver::Uring);
        rig.bucket.generate(KEY, 1, LEN as u64);
        let runs: Vec<_> = (0..12).map(|_| tokio::spawn(rig.download())).collect();
        for run in runs {
            match run.await.unwrap() {
                Ok(_) => assert_same(&fs::read(rig.path()).unwrap(), &object(1, LEN)),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Conflict, "{error}"),
            }
        }
        rig.assert_tidy();
    });
}

#[test]
fn a_state_that_is_cut_short_or_damaged_loses_nothing() {
    run(async {
        let rig =
            interrupted(Rig::scripted(Driver::Uring, |turn| turn.answer()?.without_checksum().send(turn.peer))).await;
        let paths = [rig.kept("state"), rig.kept("part")];
        let [state, part] = paths.each_ref().map(|path| fs::read(path).unwrap());
        let line_ends: Vec<usize> = (0..state.len()).filter(|at| state[*at] == b'\n').collect();
        let finish_from = async |state: &[u8]| {
            fs::write(&paths[0], state).and_then(|()| fs::write(&paths[1], &part)).unwrap();
            fs::remove_file(rig.path()).ok();
            let report = finish(&rig, &object(1, LEN)).await;
            (report.resumed_bytes() as usize / PART, report.restart_reason().is_some())
        };
        for at in (0..state.len()).step_by(23).chain(line_ends.iter().copied()) {
            let whole_lines = line_ends.iter().filter(|end| **end < at).count();
            let is_told = whole_lines <= 2 && at != line_ends[1] + 1;
            assert_eq!(finish_from(&state[..at]).await, (whole_lines.saturating_sub(2), is_told), "cut at {at}");

            let mut damaged = state.clone();
            damaged[at] ^= 1;
            let (kept, is_told) = finish_from(&damaged).await;
            assert!(if whole_lines < 2 { is_told } else { (2..4).contains(&kept) }, "damaged at {at}: {kept}");
        }
    });
}

#[test]
fn an_entry_is_not_lost_after_half_a_line() {
    run(async {
        let rig = interrupted(Rig::new(Driver::Uring)).await;
        let state = fs::read(rig.kept("state")).unwrap();
        fs::write(rig.kept("state"), &state[..state.len() - 5]).unwrap();
        rig.interrupt(6, rig.download()).await;
        assert_eq!(finish(&rig, &object(1, LEN)).await.resumed_bytes(), 6 * PART as u64);
    });
}

#[test]
fn a_state_of_a_later_version_is_refused_and_left_alone() {
    run(async {
        let rig = interrupted(Rig::new(Driver::Uring)).await;
        fs::write(rig.kept("state"), "{\"objring_resume\":2,\"more\":true}\nanything").unwrap();
        let contents = || ["state", "part"].map(|kept| fs::read(rig.kept(kept)).unwrap());
        let before = contents();
        let error = rig.download().await.unwrap_err().to_string();
        assert!(error.contains("a later version") && error.contains(rig.kept("state").to_str().unwrap()), "{error}");
        assert!(contents() == before && !rig.path().exists());
    });
}

#[test]
fn a_piece_that_was_damaged_on_its_way_is_found_by_the_checksum_of_the_whole() {
    run(async {
        let flipping = || {
            Rig::scripted(Driver::Uring, |turn| match turn.is(Call::Get, 0) {
                true => turn.answer()?.flip_byte(9).send(turn.peer),
                false => turn.serve(),
            })
        };
        assert_started_over(&finish(&interrupted(flipping()).await, &object(1, LEN)).await, "checksum");

        let rig = flipping();
        rig.bucket.generate(KEY, 1, LEN as u64);
        assert_eq!(rig.download().await.unwrap_err().kind(), ErrorKind::ChecksumMismatch);
        assert_eq!(names(rig.folder.path()), [""; 0]);
    });
}

#[test]
fn kept_pieces_count_towards_any_crc() {
    run(async {
        let crc = checksum(CrcAlgorithm::Crc32Iscsi, &object(1, LEN));
        let rig = Rig::scripted(Driver::Uring, move |turn| {
            turn.answer()?.without_checksum().with("x-amz-checksum-crc32c", &crc).send(turn.peer)
        });
        let report = finish(&interrupted(rig).await, &object(1, LEN)).await;
        assert_eq!((report.resumed_bytes(), report.verified()), (4 * PART as u64, Some(ChecksumAlgorithm::Crc32c)));
    });
}

#[test]
fn a_server_that_stops_giving_ranges_or_etags_makes_it_start_over() {
    run(async {
        for (request_header, reply_header, words) in [("range", "", "ignores ranges"), ("", "etag", "no ETag")] {
            let has_stopped = Arc::new(AtomicBool::new(false));
            let seen = Arc::clone(&has_stopped);
            let rig = Rig::scripted(Driver::Uring, move |turn| match seen.load(SeqCst) {
                true => turn.answer_ignoring(&[request_header])?.without(reply_header).send(turn.peer),
                false => turn.serve(),
            });
            let rig = interrupted(rig).await;
            has_stopped.store(true, SeqCst);
            assert_started_over(&finish(&rig, &object(1, LEN)).await, words);
        }
    });
}

#[test]
fn a_range_goes_on_only_as_the_same_range() {
    run(async {
        for (start, kept) in [(10, 3 * PART), (11, 0)] {
            let rig = Rig::new(Driver::Uring);
            rig.bucket.generate(KEY, 1, LEN as u64);
            let from = |start: usize| rig.client.get(OBJECT).range(start as u64..).resume().to_file(rig.path());
            rig.interrupt(3, from(10)).await;
            let report = from(start).await.unwrap().report().clone();
            assert_same(&fs::read(rig.path()).unwrap(), &object(1, LEN)[start..]);
            assert_eq!((report.resumed_bytes(), report.restart_reason().is_some()), (kept as u64, kept == 0));
        }
    });
}

#[test]
fn links_are_not_written_through() {
    run(async {
        let elsewhere = tempfile::tempdir().unwrap();
        let other = elsewhere.path().join("other");
        fs::write(&other, "precious").unwrap();
        for kept in ["state", "part"] {
            let rig = interrupted(Rig::new(Driver::Uring)).await;
            let path = rig.kept(kept);
            fs::remove_file(&path).and_then(|()| symlink(&other, &path)).unwrap();
            let error = rig.download().await.unwrap_err().to_string();
            assert!(error.contains("symbolic link"), "{error}");

            fs::remove_file(&path).and_then(|()| fs::hard_link(&other, &path)).unwrap();
            assert!(finish(&rig, &object(1, LEN)).await.restart_reason().is_some());
            assert_eq!(fs::read(&other).unwrap(), b"precious");
        }
    });
}

#[test]
fn what_is_kept_is_no_more_readable_than_the_result() {
    run(async {
        let rig = Rig::new(Driver::Uring);
        fs::write(rig.path(), "old")
            .and_then(|()| fs::set_permissions(rig.path(), Permissions::from_mode(0o440)))
            .unwrap();
        let rig = interrupted(rig).await;
        let mode = |path| fs::metadata(path).unwrap().mode() & 0o777;
        assert_eq!([rig.kept("part"), rig.kept("state")].map(mode), [0o640, 0o600]);
        finish(&rig, &object(1, LEN)).await;
        assert_eq!(mode(rig.path()), 0o440);
    });
}

#[test]
fn an_object_of_one_part_needs_no_state() {
    run(async {
        let rig = Rig::scripted(Driver::Uring, |turn| {
            turn.answer()?.send_only(turn.peer, 10).and_then(|()| turn.peer.stay_silent())
        });
        rig.bucket.generate(KEY, 1, PART as u64);
        let error = rig.client.get(OBJECT).timeout(std::time::Duration::from_millis(200)).resume().to_file(rig.path());
        assert_eq!(error.await.unwrap_err().kind(), ErrorKind::TimedOut);
        eventually("nothing is left", || names(rig.folder.path()).is_empty()).await;
    });
}
