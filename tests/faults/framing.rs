//! Every legal way to frame a reply, and the illegal ones.

use crate::prelude::*;
use crate::support::scripted::head;

on_both_drivers!(
    chunked_bodies_with_extensions_and_trailers_are_read,
    bodies_that_end_at_close_are_read,
    a_cut_body_that_ends_at_close_is_not_taken_for_whole,
    a_cut_body_of_no_length_resumes,
    a_resumed_body_that_ends_at_close_is_checked_too,
    a_body_of_no_length_cannot_overrun_a_buffer,
    gzip_is_delivered_as_stored,
    interim_replies_and_odd_heads_are_accepted,
    replies_without_a_body_keep_their_connection,
    a_broken_reply_is_an_error_and_closes_its_connection,
    an_overlong_reply_is_an_error_and_closes_its_connection,
    a_body_that_never_comes_is_an_error,
    an_error_document_stays_out_of_the_destination,
    an_object_that_looks_like_an_error_is_just_bytes,
    plain_http_copies_only_what_came_with_the_head,
);

async fn chunked_bodies_with_extensions_and_trailers_are_read(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer()?.send_chunked(turn.peer));
    let client = bucket.client();
    for len in [SMALL, 0, PART, LARGE] {
        bucket.generate(KEY, 1, len as u64);
        for destination in ALL {
            assert_eq!(destination.whole(client.get(OBJECT), len).await.gives(&object(1, len)).retries(), 0);
        }
        assert_eq!(client.get(OBJECT).await.unwrap().info().size(), Some(len as u64));
        assert!(len != SMALL || bucket.server.connections_accepted() == 1, "the connection was not reused");
    }
    assert_at_rest(&client).await;
}

async fn bodies_that_end_at_close_are_read(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        let response = turn.answer()?.without_checksum();
        response.send_until_close(turn.peer, response.body.len())
    });
    let client = bucket.client();
    for len in [0, SMALL, PART, LARGE] {
        bucket.generate(KEY, 1, len as u64);
        for destination in ALL {
            destination.whole(client.get(OBJECT), len).await.gives(&object(1, len));
        }
    }
}

async fn a_cut_body_that_ends_at_close_is_not_taken_for_whole(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer()?.without_checksum().send_until_close(turn.peer, 1000));
    let bucket = bucket.holding(SMALL);
    for destination in WHOLE {
        destination.whole(bucket.client().get(OBJECT), SMALL).await.fails(ErrorKind::Disconnected);
    }
}

async fn a_cut_body_of_no_length_resumes(driver: Driver) {
    // The last cut leaves out only the chunk that ends the body.
    let cuts = [0, 1000, 2 * PART as u64 + 5, LARGE as u64];
    for (destination, cut) in WHOLE.into_iter().flat_map(|each| cuts.map(|cut| (each, cut))) {
        let bucket = Bucket::scripted(driver, move |turn| match turn.nth {
            0 => turn.answer()?.send_chunks(turn.peer, cut).and_then(|()| turn.peer.close()),
            _ => turn.answer()?.send_chunked(turn.peer),
        });
        let bucket = bucket.holding(LARGE);
        let report = destination.whole(bucket.client().get(OBJECT), LARGE).await.gives(&object(1, LARGE));
        assert!(report.retries() == 1 && report.verified().is_some());
    }
}

async fn a_resumed_body_that_ends_at_close_is_checked_too(driver: Driver) {
    for destination in WHOLE {
        let bucket = Bucket::scripted(driver, |turn| {
            let response = turn.answer_ignoring(&["range"])?.without_checksum();
            match turn.is(Call::Get, 0) {
                true => response.send_chunks(turn.peer, 1000).and_then(|()| turn.peer.close()),
                false => response.send_until_close(turn.peer, 2000),
            }
        });
        let bucket = bucket.holding(SMALL);
        destination.whole(bucket.client().get(OBJECT), SMALL).await.fails(ErrorKind::Disconnected);
    }
}

async fn a_body_of_no_length_cannot_overrun_a_buffer(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer()?.send_chunked(turn.peer)).holding(LARGE);
    for room in [0, 100, PART, LARGE - 1] {
        Destination::Buffer.whole(bucket.client().get(OBJECT), room).await.fails(ErrorKind::BufferTooSmall);
    }
}

async fn gzip_is_delivered_as_stored(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| turn.answer()?.with("Content-Encoding", "gzip").send(turn.peer));
    let bucket = bucket.holding(LARGE);
    let client = bucket.client();
    for destination in ALL {
        destination.whole(client.get(OBJECT), LARGE).await.gives(&object(1, LARGE));
    }
    assert_eq!(client.get(OBJECT).await.unwrap().info().content_encoding(), Some("gzip"));
}

async fn interim_replies_and_odd_heads_are_accepted(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        turn.peer.send("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 100 Continue\r\nContent-Length: 5\r\n\r\n")?;
        let response = turn.answer()?.with("x-padding", "p".repeat(40 << 10));
        let head = response.sized_head().replace(" Scripted", " ").replace("Content-Length", "cOnTeNt-LeNgTh");
        head.as_bytes().chunks(head.len() / 7).try_for_each(|piece| turn.peer.send(piece))?;
        response.send_body(turn.peer, 0..response.body.len())
    });
    let client = bucket.client();
    client.put(OBJECT, object(1, SMALL)).await.unwrap();
    for destination in ALL {
        destination.whole(client.get(OBJECT), SMALL).await.gives(&object(1, SMALL));
    }
    assert_eq!(bucket.server.connections_accepted(), 1);
}

async fn replies_without_a_body_keep_their_connection(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match (turn.call, turn.request.header("if-none-match")) {
        (Call::Head, _) => turn.peer.send(head(200, &[("Transfer-Encoding", "chunked")])),
        (Call::Delete, _) => turn.peer.send(head(204, &[("Content-Length", "77")])),
        (_, Some(_)) => turn.peer.send(head(304, &[("Content-Length", "77")])),
        _ => turn.serve(),
    });
    let bucket = bucket.holding(SMALL);
    let client = bucket.client();
    assert_eq!(client.head(OBJECT).await.unwrap().size(), None);
    client.delete(OBJECT).await.unwrap();
    failure(client.get(OBJECT).if_none_match("v1").await, ErrorKind::NotModified);
    assert_same(client.get(OBJECT).await.unwrap().bytes(), &object(1, SMALL));
    assert_eq!(bucket.server.connections_accepted(), 1);
}

async fn a_broken_reply_is_an_error_and_closes_its_connection(driver: Driver) {
    let chunked = head(200, &[("Transfer-Encoding", "chunked")]);
    let replies = [
        "SSH-2.0-OpenSSH\r\n\r\n".to_owned(),
        head(200, &[("x-padding", &"p".repeat(64 << 10)), ("Content-Length", "0")]),
        head(200, &[("Content-Length", "5"), ("Content-Length", "6")]) + "hello",
        head(200, &[("Content-Length", "-5")]),
        head(200, &[("Content-Length", "99999999999999999999999")]),
        head(200, &[("Transfer-Encoding", "gzip")]),
        head(101, &[]),
        head(204, &[("Connection", "close")]),
        chunked.clone() + "5\r\nhello\r\nzz\r\n",
        chunked.clone() + "5\r\nhello!!\r\n0\r\n\r\n",
        chunked + "fffffffffffffffff\r\n",
    ];
    for reply in replies {
        let bucket = Bucket::scripted(driver, move |turn| turn.peer.send(&reply));
        let client = bucket.client();
        for destination in ALL {
            destination.whole(client.get(OBJECT), 100).await.fails(ErrorKind::Protocol);
            eventually("the connection closes", || bucket.server.connections_open() == 0).await;
        }
        assert_at_rest(&client).await;
    }
}

async fn an_overlong_reply_is_an_error_and_closes_its_connection(driver: Driver) {
    for (len, chunked) in [(SMALL, false), (20_000, false), (SMALL, true)] {
        let bucket = Bucket::scripted(driver, move |turn| {
            let mut response = turn.answer()?;
            let (head, too_much) = (response.sized_head(), object(1, len + 500));
            if !chunked {
                return turn.peer.send([head.as_bytes(), &too_much].concat());
            }
            response.body = Content::Stored(too_much);
            response.send_chunked(turn.peer)
        });
        let bucket = bucket.holding(len);
        let client = bucket.client();
        for destination in ALL {
            destination.range(client.get(OBJECT), 0..len as u64).await.fails(ErrorKind::Protocol);
            eventually("the connection closes", || bucket.server.connections_open() == 0).await;
        }
    }
}

async fn a_body_that_never_comes_is_an_error(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        let sent = if turn.request.header("if-match").is_some() { 0 } else { 1000 };
        turn.answer()?.send_only(turn.peer, sent)?;
        turn.peer.close()
    });
    let bucket = bucket.holding(SMALL);
    let client = bucket.builder().max_attempts(3).build().unwrap();
    for destination in ALL {
        destination.whole(client.get(OBJECT), SMALL).await.fails(ErrorKind::Disconnected);
    }
    assert_eq!((bucket.count(Call::Get), client.snapshot().connections), (3 * ALL.len(), 0));
}

async fn an_error_document_stays_out_of_the_destination(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| {
        let document = format!("<Error><Code>ExpiredToken</Code><Message>{}</Message></Error>", "m".repeat(2048));
        let response = Response::new(400, document).with("x-amz-request-id", "REQ-7");
        if turn.nth == 0 { response.send(turn.peer) } else { response.send_chunked(turn.peer) }
    });
    for _framing in 0..2 {
        let (error, buffer) = bucket.client().get(OBJECT).range(..8).fill(guarded(8)).await.unwrap_err().into_parts();
        assert_eq!(
            (error.status(), error.code(), error.request_id()),
            (Some(400), Some("ExpiredToken"), Some("REQ-7"))
        );
        assert!(is_untouched(&buffer.unwrap()));
    }
}

async fn an_object_that_looks_like_an_error_is_just_bytes(driver: Driver) {
    let (bucket, document) = (Bucket::start(driver), "<Error><Code>InternalError</Code></Error>");
    let client = bucket.client();
    client.put(OBJECT, document).await.unwrap();
    assert_eq!(client.get(OBJECT).await.unwrap().bytes(), document);
}

async fn plain_http_copies_only_what_came_with_the_head(driver: Driver) {
    let bucket = Bucket::start(driver).holding(4 * MIB);
    let client = bucket.builder().part_size(MIB as u64).build().unwrap();
    let mut total = 0;
    for destination in ALL {
        let report = destination.whole(client.get(OBJECT), 4 * MIB).await.gives(&object(1, 4 * MIB));
        assert!((1..4 * (8 << 10)).contains(&report.copied_bytes()), "{destination:?}: {report:?}");
        total += report.copied_bytes();
    }
    assert_eq!(client.snapshot().bytes_copied, total);
}
