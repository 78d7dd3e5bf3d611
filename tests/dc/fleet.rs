//! One address, behind which each request meets a server that knows tokens, or one that ignores them and checksums.

use crate::prelude::*;
use crate::support::fleet;

on_the_double!(a_thousand_uploads_never_leave_an_empty_or_wrong_object);

const UPLOADS: u64 = 1000;

async fn a_thousand_uploads_never_leave_an_empty_or_wrong_object(driver: Driver) {
    set("connectionless", 1);
    for dialect in [RdmaDialect::Dc, RdmaDialect::V1] {
        let spoilt = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&spoilt);
        let bucket = Bucket::scripted(driver, move |turn| {
            let response = match window(turn.request) {
                Some(window) if is_probe(turn.request) || fastrand::bool() => transfer(turn, window)?,
                _ => turn.answer_ignoring(&[CHECKSUM])?.without_checksum(),
            };
            // Only a request changes an object, so this sees every state that it is ever in.
            let now = turn.store.content(&turn.key()).map(|content| content.bytes());
            seen.lock().unwrap().extend(now.filter(|bytes| !fleet::is_whole(bytes, UPLOADS)).map(|bytes| bytes.len()));
            response.send(turn.peer)
        });
        let client = bucket.builder().transport(TransportChoice::Rdma).rdma_dialect(dialect).build().unwrap();
        let carried =
            fleet::upload(&client, "s3://bucket/", UPLOADS, |key| bucket.bytes(&key.to_string()).to_vec()).await;
        assert_eq!(*spoilt.lock().unwrap(), [0usize; 0], "{dialect:?}");
        assert!(carried > UPLOADS / 4 && transfers(&bucket).len() as u64 > carried * 3 / 2, "{carried} were carried");
        assert_eq!(bucket.open_uploads(), 0);
    }
}
