//! A server that misbehaves ends in the right bytes on the device, or in a typed error. Over TCP and TLS.

use crate::prelude::*;
use std::io;

on_any_gpu!(
    a_cut_body_is_resumed,
    a_server_that_ignores_ranges_is_read_as_one_stream,
    bodies_without_a_length_arrive,
    a_body_without_a_length_cannot_overrun_the_buffer,
    a_flipped_byte_fails_the_checksum,
    an_object_replaced_between_parts_is_not_spliced,
    a_stalled_part_is_taken_over,
    an_error_document_is_not_written_to_the_device,
    a_refused_or_damaged_upload_is_sent_again,
);

/// Parts that take several chunks of staging.
const LONG_PART: usize = 2 * MIB + 4096;
const LONG: usize = 2 * LONG_PART + 77;

/// Downloads objects of one short part, of several, and of long parts.
async fn downloads_arrive(rig: &Rig, script: fn(&mut Turn) -> io::Result<()>, check: fn(&Report)) {
    let card = rig.card();
    for (len, part_size) in [(SINGLE, PART), (LARGE, PART), (LONG, LONG_PART)] {
        for bucket in rig.buckets(script).map(|bucket| bucket.holding(len)) {
            let client = bucket.builder().part_size(part_size as u64).build().unwrap();
            let report = card.fill(client.get(OBJECT), len + 9).await.gives(&object(1, len));
            assert_eq!(report.verified(), Some(ChecksumAlgorithm::Crc64Nvme));
            check(&report);
            assert_at_rest(&client).await;
        }
    }
}

async fn a_cut_body_is_resumed(rig: &Rig) {
    let script =
        |turn: &mut Turn| if turn.call == Call::Get && turn.nth < 3 { turn.cut_half_way() } else { turn.serve() };
    downloads_arrive(rig, script, |report| assert!(report.retries() > 0)).await;
}

async fn a_server_that_ignores_ranges_is_read_as_one_stream(rig: &Rig) {
    downloads_arrive(rig, |turn| turn.answer_ignoring(&["range"])?.send(turn.peer), |_| ()).await;
}

async fn bodies_without_a_length_arrive(rig: &Rig) {
    downloads_arrive(rig, |turn| turn.answer()?.send_chunked(turn.peer), assert_staged).await;
}

async fn a_body_without_a_length_cannot_overrun_the_buffer(rig: &Rig) {
    let card = rig.card();
    for bucket in rig.buckets(|turn| turn.answer()?.send_chunked(turn.peer)).map(|bucket| bucket.holding(SINGLE)) {
        card.fill(bucket.client().get(OBJECT), SINGLE - 1).await.fails(ErrorKind::BufferTooSmall);
    }
}

async fn a_flipped_byte_fails_the_checksum(rig: &Rig) {
    let card = rig.card();
    for (len, flipped) in [(SINGLE, 0), (LARGE, LARGE as u64 - 1)] {
        let buckets = rig.buckets(move |turn| {
            let response = turn.answer()?;
            match response.body.clone() {
                Content::Generated { range, .. } if range.contains(&flipped) => {
                    response.flip_byte(flipped - range.start)
                }
                _ => response,
            }
            .send(turn.peer)
        });
        for bucket in buckets.map(|bucket| bucket.holding(len)) {
            card.fill(bucket.client().get(OBJECT), len).await.fails(ErrorKind::ChecksumMismatch);
        }
    }
}

async fn an_object_replaced_between_parts_is_not_spliced(rig: &Rig) {
    let buckets = rig.buckets(|turn| {
        let response = turn.answer_ignoring(&["if-match"])?;
        turn.store.generate(KEY, 2, LARGE as u64);
        response.send(turn.peer)
    });
    for bucket in buckets.map(|bucket| bucket.holding(LARGE)) {
        let client = bucket.builder().connections(1).verify_downloads(false).build().unwrap();
        rig.card().fill(client.get(OBJECT), LARGE).await.fails(ErrorKind::ObjectChanged);
    }
}

async fn a_stalled_part_is_taken_over(rig: &Rig) {
    let buckets = rig.buckets(|turn| {
        if !turn.is(Call::Get, 1) {
            return turn.serve();
        }
        let response = turn.answer()?;
        response.send_only(turn.peer, response.body.len() * 3 / 4)?;
        turn.peer.stay_silent()
    });
    for bucket in buckets.map(|bucket| bucket.holding(LONG)) {
        let builder = bucket.builder().part_size(LONG_PART as u64).stall_timeout(Duration::from_millis(300));
        let client = builder.build().unwrap();
        rig.card().fill(client.get(OBJECT), LONG).await.gives(&object(1, LONG));
        assert!(bucket.count(Call::Get) > 3);
    }
}

async fn an_error_document_is_not_written_to_the_device(rig: &Rig) {
    let outcome = rig.card().fill(rig.bucket().client().get(OBJECT), SINGLE).await;
    assert!(crate::support::destination::is_untouched(&outcome.bytes));
    outcome.fails(ErrorKind::NotFound);
}

async fn a_refused_or_damaged_upload_is_sent_again(rig: &Rig) {
    let card = rig.card();
    let buckets = rig.buckets(|turn| match (turn.call, turn.nth) {
        (Call::Put | Call::Part, 0) => turn.peer.reset(),
        (Call::Put | Call::Part, 1) => turn.refuse(503, "SlowDown"),
        (Call::Put | Call::Part, 2) => {
            let mut body = turn.peer.body()?.to_vec();
            body[100] ^= 1;
            turn.answer_with(body.into()).send(turn.peer)
        }
        _ => turn.serve(),
    });
    for bucket in buckets {
        let client = bucket.client();
        for content in [object(1, SINGLE), object(2, MULTIPART)] {
            let written = client.put(OBJECT, card.holding(&content).await).await.unwrap();
            assert_same(&bucket.bytes(KEY), &content);
            assert!(written.report().retries() >= 3, "{:?}", written.report());
        }
        assert_at_rest(&client).await;
    }
}
