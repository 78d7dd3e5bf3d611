//! Uploads that go on from an earlier run.

use crate::rig::{Rig, names};
use crate::support::bucket::{Call, KEY, OBJECT, UPLOAD_PART};
use crate::support::content::{assert_same, object};
use crate::support::{SECRET, assert_at_rest, on_both_drivers, run};
use objring::{ChecksumAlgorithm, Control, Driver, ErrorKind, Put, Report};
use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};

const LEN: usize = 2 * UPLOAD_PART + 100;

on_both_drivers!(a_dropped_upload_stays_open_and_goes_on, a_failed_upload_stays_open_and_goes_on);

fn with_a_file(rig: Rig) -> Rig {
    fs::write(rig.path(), object(1, LEN)).unwrap();
    rig
}

async fn interrupted(rig: Rig) -> Rig {
    let rig = with_a_file(rig);
    rig.interrupt(2, rig.upload()).await;
    assert_eq!((rig.bucket.open_uploads(), rig.bucket.count(Call::Abort)), (1, 0));
    rig
}

async fn finish(rig: &Rig, upload: Put) -> Report {
    let (report, file) = (upload.await.unwrap().report().clone(), fs::read(rig.path()).unwrap());
    assert_same(&rig.bucket.bytes(KEY), &file);
    assert_eq!(report.bytes() + report.resumed_bytes(), file.len() as u64);
    assert_eq!(names(rig.folder.path()), ["file"]);
    report
}

async fn assert_starts_over(rig: &Rig, upload: Put, words: &str) {
    let report = finish(rig, upload).await;
    assert!(
        report.resumed_bytes() == 0 && report.restart_reason().is_some_and(|why| why.contains(words)),
        "{report:?}"
    );
    rig.assert_tidy();
}

async fn a_dropped_upload_stays_open_and_goes_on(driver: Driver) {
    for direct in [false, true] {
        let mut rig = Rig::new(driver);
        rig.client = rig.bucket.builder().direct_io(direct).build().unwrap();
        let (rig, control) = (interrupted(rig).await, Control::new());
        let report = finish(&rig, rig.upload().control(&control)).await;
        assert_eq!((report.bytes(), report.restart_reason()), (100, None));
        assert_eq!((report.verified(), control.progress().bytes), (Some(ChecksumAlgorithm::Crc64Nvme), LEN as u64));
        assert_eq!([Call::Create, Call::ListParts].map(|call| rig.bucket.count(call)), [1, 0]);
        assert_eq!(rig.requests_for(Call::Part, 2), 2);
        rig.assert_tidy();
        assert_at_rest(&rig.client).await;
    }
}

async fn a_failed_upload_stays_open_and_goes_on(driver: Driver) {
    let rig = with_a_file(Rig::scripted(driver, |turn| match turn.is(Call::Complete, 0) {
        true => turn.refuse(403, "AccessDenied"),
        false => turn.serve(),
    }));
    assert_eq!(rig.upload().await.unwrap_err().kind(), ErrorKind::AccessDenied);
    assert_eq!(finish(&rig, rig.upload()).await.bytes(), 0);
    rig.assert_tidy();
}

#[test]
fn a_changed_file_starts_over_and_the_old_upload_is_aborted() {
    run(async {
        let rig = interrupted(Rig::new(Driver::Uring)).await;
        let file = fs::File::options().write(true).open(rig.path()).unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        file.write_all_at(b"new", 7).and_then(|()| file.set_modified(modified)).unwrap();
        assert_starts_over(&rig, rig.upload(), "the file has changed").await;

        let rig = interrupted(Rig::new(Driver::Uring)).await;
        fs::write(rig.path(), "now of one part").unwrap();
        assert_starts_over(&rig, rig.upload(), "the file has changed").await;
    });
}

#[test]
fn changed_options_start_over() {
    run(async {
        let rig = interrupted(Rig::new(Driver::Uring)).await;
        assert_starts_over(&rig, rig.upload().content_type("text/plain"), "options").await;

        let mut rig = interrupted(Rig::new(Driver::Uring)).await;
        rig.client = rig.bucket.builder().part_size(6 << 20).build().unwrap();
        assert_starts_over(&rig, rig.upload(), "options").await;
    });
}

#[test]
fn an_upload_or_a_part_that_the_server_has_lost_starts_over() {
    run(async {
        for (call, status, code) in [(Call::Part, 404, "NoSuchUpload"), (Call::Complete, 400, "InvalidPart")] {
            let first_id = std::sync::OnceLock::new();
            let rig = Rig::scripted(Driver::Uring, move |turn| {
                let is_first =
                    turn.request.query("uploadId").is_some_and(|id| id == first_id.get_or_init(|| id.to_owned()));
                let is_kept = matches!(turn.request.query("partNumber"), Some("1" | "2"));
                if is_first && turn.call == call && !is_kept { turn.refuse(status, code) } else { turn.serve() }
            });
            let rig = interrupted(rig).await;
            assert_starts_over(&rig, rig.upload(), "no longer has").await;
        }
    });
}

#[test]
fn an_upload_that_the_earlier_run_completed_is_sent_again_only_if_its_object_is_gone() {
    run(async {
        for (is_removed, repeats_its_answer) in [(false, false), (true, false), (true, true)] {
            let first_answer = std::sync::Mutex::new(None);
            let rig = with_a_file(Rig::scripted(Driver::Uring, move |turn| match (turn.call, turn.nth) {
                (Call::Complete, 0) => {
                    *first_answer.lock().unwrap() = Some(turn.answer()?);
                    turn.refuse(403, "AccessDenied")
                }
                (Call::Complete, 1) if repeats_its_answer => {
                    turn.peer.body()?;
                    first_answer.lock().unwrap().take().unwrap().send(turn.peer)
                }
                _ => turn.serve(),
            }));
            rig.upload().await.unwrap_err();
            if is_removed {
                rig.bucket.remove(KEY);
            }
            let report = finish(&rig, rig.upload()).await;
            assert_eq!(
                (report.bytes(), report.restart_reason().is_some()),
                (u64::from(is_removed) * LEN as u64, is_removed)
            );
        }
    });
}

#[test]
fn a_state_that_is_cut_short_loses_nothing() {
    run(async {
        let rig = interrupted(Rig::new(Driver::Uring)).await;
        let state = fs::read(rig.kept("state")).unwrap();
        fs::write(rig.kept("state"), &state[..state.len() - 5]).unwrap();
        assert_eq!(finish(&rig, rig.upload()).await.resumed_bytes(), UPLOAD_PART as u64);

        for len in [0, 40] {
            let rig = interrupted(Rig::new(Driver::Uring)).await;
            fs::write(rig.kept("state"), &state[..len]).unwrap();
            assert!(finish(&rig, rig.upload()).await.restart_reason().unwrap().contains("cut short"));
        }
    });
}

#[test]
fn a_state_of_a_later_version_is_refused_and_left_alone() {
    run(async {
        let (rig, later) = (interrupted(Rig::new(Driver::Uring)).await, "{\"objring_resume\":2}\nanything");
        fs::write(rig.kept("state"), later).unwrap();
        let error = rig.upload().await.unwrap_err().to_string();
        assert!(error.contains("a later version"), "{error}");
        assert_eq!((&*fs::read_to_string(rig.kept("state")).unwrap(), rig.bucket.open_uploads()), (later, 1));
    });
}

#[test]
fn the_state_is_private_holds_no_secret_and_serves_one_run() {
    run(async {
        let rig = with_a_file(Rig::new(Driver::Uring));
        let upload = || rig.upload().metadata("token", "hush");
        let second = async { assert_eq!(upload().await.unwrap_err().kind(), ErrorKind::Conflict) };
        rig.hold(2, upload(), second).await;
        let state = fs::read_to_string(rig.kept("state")).unwrap();
        assert!(![SECRET, "hush"].iter().any(|secret| state.contains(secret)), "{state}");
        assert_eq!(fs::metadata(rig.kept("state")).unwrap().mode() & 0o777, 0o600);
        assert_eq!(finish(&rig, upload()).await.bytes(), 100);
    });
}

#[test]
fn a_refused_condition_leaves_nothing_behind() {
    run(async {
        let rig = with_a_file(Rig::new(Driver::Uring));
        rig.bucket.generate(KEY, 2, 10);
        assert_eq!(rig.upload().if_none_match("*").await.unwrap_err().kind(), ErrorKind::PreconditionFailed);
        rig.assert_tidy();
    });
}

#[test]
fn only_a_file_of_several_parts_has_a_state() {
    run(async {
        let rig = Rig::new(Driver::Uring);
        fs::write(rig.path(), "small").unwrap();
        finish(&rig, rig.upload().resume_in(rig.folder.path().join("states"))).await;
        assert_eq!(rig.client.put(OBJECT, "bytes").resume().await.unwrap_err().kind(), ErrorKind::InvalidInput);
    });
}
