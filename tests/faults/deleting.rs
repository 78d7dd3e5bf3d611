//! Servers that delete differently.

use crate::prelude::*;

on_both_drivers!(
    a_refused_bulk_delete_goes_one_by_one_from_then_on,
    a_missing_key_is_deleted_but_a_missing_bucket_is_not
);

async fn a_refused_bulk_delete_goes_one_by_one_from_then_on(driver: Driver) {
    for (status, code) in [(400, "MalformedXML"), (403, "AccessDenied"), (405, "MethodNotAllowed"), (501, "")] {
        let bucket = Bucket::scripted(driver, move |turn| match turn.call {
            Call::DeleteMany => turn.refuse(status, code),
            _ => turn.serve(),
        });
        let client = bucket.client();
        for _ in 0..2 {
            ["a", "b", "c"].into_iter().for_each(|key| bucket.generate(key, 1, 1));
            let deleted: Vec<_> =
                client.delete_stream(client.list("s3://bucket").stream()).try_collect().await.unwrap();
            assert_eq!((deleted.len(), bucket.keys().len(), bucket.count(Call::DeleteMany)), (3, 0, 1), "{status}");
        }
    }
}

async fn a_missing_key_is_deleted_but_a_missing_bucket_is_not(driver: Driver) {
    let bucket = Bucket::scripted(driver, |turn| match (turn.call, &*turn.key()) {
        (Call::DeleteMany, _) => turn.refuse(400, "InvalidRequest"),
        (_, "bare") => turn.peer.reply(404, &[], ""),
        (_, "coded") => turn.refuse(404, "NoSuchKey"),
        _ => turn.refuse(404, "NoSuchBucket"),
    });
    let client = bucket.client();
    client.delete("s3://bucket/bare").await.unwrap();
    client.delete("s3://bucket/coded").await.unwrap();
    client.delete_many(["s3://bucket/coded"]).next().await.unwrap().unwrap();
    failure(client.delete(OBJECT).await, ErrorKind::NotFound);
}
