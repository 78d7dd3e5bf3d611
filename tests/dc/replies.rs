//! The ways in which servers report success, and claims of success that must not be believed.

use crate::prelude::*;

on_the_double!(
    any_success_code_goes_with_any_success_status,
    noobaas_count_header_is_read,
    a_server_that_truncates_to_the_window_is_not_believed_past_the_start,
    a_read_without_a_count_is_not_believed,
    a_write_without_a_count_is_confirmed_by_what_there_is,
    an_encrypted_parts_etag_is_not_taken_for_its_md5,
    a_read_without_an_etag_is_pinned_by_a_head,
    a_short_count_confirms_nothing,
    a_transfer_without_a_reply_header_confirms_nothing,
    an_unknown_reply_confirms_nothing,
    a_short_read_that_was_stored_is_made_good,
    a_claim_without_a_write_returns_no_stale_bytes,
    a_claim_with_a_body_is_not_believed,
);

/// Both directions end with the right bytes, over TCP, and RDMA is not tried again.
async fn assert_disbelieved(driver: Driver, bend: fn(Response) -> Response, because: &str) {
    let bucket = bending(driver, bend).holding(SINGLE);
    let (reader, writer) = (client(&bucket), client(&bucket));
    for _ in 0..2 {
        assert_by_tcp(&read(&reader, SINGLE).await, because);
        assert_by_tcp(&write(&writer, &bucket, SINGLE).await, because);
    }
    assert_eq!(transfers(&bucket).len(), 2);
    assert_by_tcp(&write(&client(&bucket), &bucket, MULTIPART).await, because);
    failure(demanding(&bucket).get(OBJECT).await, ErrorKind::Rdma, because);
    failure(demanding(&bucket).put(OBJECT, object(1, SINGLE)).await, ErrorKind::Rdma, because);
}

/// versitygw replies 200 beside the status 206, and the draft allows 204 for a PUT.
async fn any_success_code_goes_with_any_success_status(driver: Driver) {
    for code in [200, 204, 206] {
        let bucket = with_tokens(driver, move |turn, window| transfer(turn, window)?.with(REPLY, code).send(turn.peer));
        let bucket = bucket.holding(LARGE);
        let client = client(&bucket);
        assert_by_dc(&read(&client, LARGE).await);
        assert_by_dc(&write(&client, &bucket, SINGLE).await);
    }
    let bucket = bending(driver, |response| Response { status: 204, ..response });
    assert_by_dc(&write(&vouching(&bucket), &bucket, SINGLE).await);
}

async fn noobaas_count_header_is_read(driver: Driver) {
    let bucket = with_tokens(driver, |turn, window| {
        transfer(turn, window)?.without(COUNT).with("x-amz-rdma-bytes", window.len).send(turn.peer)
    });
    let bucket = bucket.holding(LARGE);
    let client = client(&bucket);
    assert_by_dc(&read(&client, LARGE).await);
    assert_by_dc(&write(&client, &bucket, MULTIPART).await);
}

async fn a_server_that_truncates_to_the_window_is_not_believed_past_the_start(driver: Driver) {
    let bucket = with_tokens(driver, |turn, window| {
        let response = turn.answer_ignoring(&["range"])?;
        window.write(&response.body.slice(0..window.len).bytes()).unwrap();
        without_body(response).with(REPLY, 200).with(COUNT, window.len).send(turn.peer)
    });
    let bucket = bucket.holding(LARGE);
    let client = client(&bucket);
    assert_by_dc(&Destination::Buffer.range(client.get(OBJECT), 0..5000).await.gives(&object(1, 5000)));
    let report = Destination::Buffer.range(client.get(OBJECT), 8..5000).await.gives(&generate(1, 8..5000));
    assert_by_tcp(&report, "another range");
}

async fn a_read_without_a_count_is_not_believed(driver: Driver) {
    let bucket = bending(driver, |response| response.without(COUNT)).holding(SINGLE);
    assert_by_tcp(&read(&client(&bucket), SINGLE).await, "did not say how many");
}

async fn a_write_without_a_count_is_confirmed_by_what_there_is(driver: Driver) {
    let no_crc = Quirks { ignores_crc: true, ..Quirks::default() };
    for (quirks, lists) in
        [(Quirks::default(), false), (Quirks { has_md5_etags: true, ..no_crc }, false), (no_crc, true)]
    {
        let (is_short, short) = switch();
        let bucket = with_tokens(driver, move |turn, window| {
            let len = window.len - u64::from(short.load(SeqCst) && !is_probe(turn.request));
            transfer(turn, Window { len, ..window })?.without(COUNT).send(turn.peer)
        });
        let bucket = bucket.with(quirks);
        for make in [client, vouching] {
            is_short.store(true, SeqCst);
            assert_by_tcp(&write(&make(&bucket), &bucket, SINGLE).await, "");
            is_short.store(false, SeqCst);
            for len in [SINGLE, MULTIPART] {
                assert_by_dc(&write(&make(&bucket), &bucket, len).await);
            }
        }
        assert_eq!(bucket.count(Call::ListParts) > 0, lists);
    }
}

async fn an_encrypted_parts_etag_is_not_taken_for_its_md5(driver: Driver) {
    let quirks = Quirks { ignores_crc: true, has_md5_etags: true, encrypts_with_kms: true, ..Quirks::default() };
    let bucket = conforming(driver).with(quirks);
    assert_by_dc(client(&bucket).put(OBJECT, object(1, SINGLE)).await.unwrap().report());
}

async fn a_read_without_an_etag_is_pinned_by_a_head(driver: Driver) {
    let (is_steady, steady) = switch();
    let bucket = once_proven(driver, move |turn, window| {
        let mut request = turn.request.clone();
        request.headers.retain(|(name, _)| name != "if-match");
        if !steady.load(SeqCst) {
            turn.store.generate(KEY, 2, LARGE as u64);
        }
        transfer(&mut Turn { request: &request, peer: turn.peer, ..*turn }, window)?.without("etag").send(turn.peer)
    });
    let bucket = bucket.holding(LARGE);
    let client = auto(&bucket).connections(1).verify_downloads(false).build().unwrap();
    assert_by_dc(&read(&client, LARGE).await);
    is_steady.store(false, SeqCst);
    failure(client.get(OBJECT).await, ErrorKind::ObjectChanged, "");
}

async fn a_short_count_confirms_nothing(driver: Driver) {
    assert_disbelieved(driver, |response| response.with(COUNT, SINGLE - 1), "moved 40000 of").await;
    assert_disbelieved(driver, |response| response.with(COUNT, 0), "moved 0 of").await;
}

/// Early builds of MinIO AIStor left it off a PUT that had worked.
async fn a_transfer_without_a_reply_header_confirms_nothing(driver: Driver) {
    assert_disbelieved(driver, |response| response.without(REPLY), "ignored the token").await;
}

async fn an_unknown_reply_confirms_nothing(driver: Driver) {
    assert_disbelieved(driver, |response| response.with(REPLY, "err"), "'err'").await;
    assert_disbelieved(driver, |response| response.with(REPLY, "200 OK"), "'200 OK'").await;
}

async fn a_short_read_that_was_stored_is_made_good(driver: Driver) {
    for (claimed, because) in [(100, "moved 100 of"), (SINGLE, "another checksum")] {
        let bucket = once_proven(driver, move |turn, window| {
            let mut request = turn.request.clone();
            request.headers.retain(|(name, _)| name != CHECKSUM);
            let unchecked = &mut Turn { request: &request, peer: turn.peer, ..*turn };
            transfer(unchecked, Window { len: 100, ..window })?.with(COUNT, claimed).send(turn.peer)
        });
        assert_by_tcp(&write(&client(&bucket), &bucket, SINGLE).await, because);
    }
}

async fn a_claim_without_a_write_returns_no_stale_bytes(driver: Driver) {
    for written in [0, SINGLE as u64 / 2] {
        let bucket = once_proven(driver, move |turn, window| {
            let response = turn.answer()?;
            window.write(&response.body.slice(0..written).bytes()).unwrap();
            without_body(response).with(REPLY, 200).with(COUNT, window.len).send(turn.peer)
        });
        let bucket = bucket.holding(SINGLE);
        let client = auto(&bucket).verify_downloads(false).build().unwrap();
        assert_by_tcp(&read(&client, SINGLE).await, "never wrote");
    }
}

async fn a_claim_with_a_body_is_not_believed(driver: Driver) {
    assert_disbelieved(driver, |response| Response { body: Content::Stored("?".into()), ..response }, "a body").await;
}
