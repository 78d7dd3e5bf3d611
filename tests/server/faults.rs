//! Scripted faults.

use crate::harness::{Peer, on_both_drivers, on_both_drivers_with, random_bytes, wait_until};
use objring::server::{ScriptedFault, Server};
use std::time::{Duration, Instant};

#[test]
fn a_fault_strikes_only_what_it_names_and_as_often_as_it_says() {
    on_both_drivers(|server, peer| {
        peer.put("a%20b", "body");
        let fault = ScriptedFault::error(503, "SlowDown").method("get").bucket("test").key("a b").after(1).times(2);
        let injected = server.inject(fault).unwrap();
        let lines = ["HEAD /test/a%20b", "GET /other/a%20b", "GET /test/a", "GET /test/a%20b"];
        assert_eq!(lines.map(|line| peer.ask(line, &[]).status), [200, 404, 404, 200]);
        assert_eq!([(); 3].map(|()| peer.get("a%20b").error()), ["503 SlowDown", "503 SlowDown", "200 "]);
        assert_eq!(injected.hits(), 2);

        server
            .inject(ScriptedFault::error(200, "InternalError").key_prefix("a ").parameter("partNumber=2").always())
            .unwrap();
        server.inject(ScriptedFault::error(403, "First").parameter("uploads")).unwrap();
        server.inject(ScriptedFault::error(500, "Second").parameter("uploads")).unwrap();
        let targets = ["a%20?partNumber=2", "a%20b?partNumber=2", "a%20?partNumber=21", "a?partNumber=2"];
        assert_eq!(targets.map(|target| peer.get(target).status), [200, 200, 501, 501]);
        assert_eq!([(); 3].map(|()| peer.get("?uploads").error()), ["403 First", "500 Second", "200 "]);
        server.clear_faults();
        assert_eq!(peer.get(targets[0]).status, 501);
    });
}

#[test]
fn of_the_faults_that_fail_a_write_only_a_lost_reply_lets_it_happen() {
    on_both_drivers(|server, peer| {
        server.inject(ScriptedFault::error(500, "InternalError")).unwrap();
        assert_eq!(Peer::connect(server).send("PUT /test/key", &[], "body").error(), "500 InternalError");
        for (fault, status) in [(ScriptedFault::disconnect(), 404), (ScriptedFault::lose_reply(), 200)] {
            server.inject(fault).unwrap();
            let mut struck = Peer::connect(server);
            struck.write_head("PUT /test/key", &[], 0);
            assert!(struck.is_closed());
            assert_eq!(peer.get("key").status, status);
        }
    });
}

#[test]
fn a_body_is_cut_or_damaged_and_the_object_stays_whole() {
    let body = random_bytes(100_000);
    on_both_drivers(|server, peer| {
        peer.put("key", &body);
        for offset in [0, 1, 99_999, 100_000, u64::MAX] {
            server.inject(ScriptedFault::cut_body(offset)).unwrap();
            let mut struck = Peer::connect(server);
            struck.write_head("GET /test/key", &[], 0);
            assert_eq!(struck.read(false).header("content-length"), Some("100000"));
            assert!(struck.read_to_end() == body[..body.len().min(offset as usize)]);

            server.inject(ScriptedFault::damage_body(offset)).unwrap();
            let mut expected = body.clone();
            expected.get_mut(offset as usize).into_iter().for_each(|byte| *byte = !*byte);
            assert!(peer.get("key").body == expected);
        }
        assert!(peer.get("key").body == body);
    });
}

#[test]
fn a_delay_and_a_stall_hold_up_one_request() {
    let pause = Duration::from_millis(100);
    on_both_drivers_with(Server::builder().record_requests(), |server, peer| {
        peer.put("key", "body");
        for fault in [ScriptedFault::delay(pause), ScriptedFault::stall_body(2, pause)] {
            server.inject(fault).unwrap();
            let started = Instant::now();
            assert!(peer.get("key").text() == "body" && started.elapsed() >= pause);
        }
        let for_ever = server.inject(ScriptedFault::delay(Duration::MAX)).unwrap();
        let mut waiting = Peer::connect(server);
        waiting.write_head("DELETE /test/key", &[], 0);
        wait_until(|| for_ever.hits() == 1);
        assert_eq!(peer.get("key").text(), "body");
        assert_eq!(format!("{:?}", &server.requests()[3..]), "[DELETE /test/key -> 0, GET /test/key -> 200]");
    });
}

#[test]
fn an_impossible_fault_is_refused() {
    let server = Server::builder().start().unwrap();
    let refusal = |fault| server.inject(fault).unwrap_err().to_string();
    for status in [0, 100, 204, 304, 600] {
        assert!(refusal(ScriptedFault::error(status, "Code")).contains("status"));
    }
    assert!(refusal(ScriptedFault::disconnect().method("FETCH")).contains("method"));
    assert!(refusal(ScriptedFault::disconnect().times(0)).contains("at least once"));
    (0..1024).for_each(|_| drop(server.inject(ScriptedFault::disconnect()).unwrap()));
    assert!(refusal(ScriptedFault::disconnect()).contains("1,024"));
}
