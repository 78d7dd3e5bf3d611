//! A condition on a write is honoured, or the write is refused. docs/compatibility.md says which, for each server.

use crate::site::{Kind, Site};
use crate::support::MIB;
use crate::support::content::{assert_same, object};
use futures_util::future::join_all;
use objring::ErrorKind::{self, NotFound, PreconditionFailed, Unsupported};

fn kind_of<T>(outcome: objring::Result<T>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

fn honours_on_a_put(site: &Site) -> bool {
    !matches!(site.kind, Kind::Garage | Kind::Rclone)
}

pub async fn conditional_writes_are_honoured_or_refused(site: Site) {
    let client = site.builder().part_size(5 << 20).build().unwrap();
    let in_parts = honours_on_a_put(&site) && site.kind != Kind::Ceph;
    for (key, len, honoured) in [("small", 10, honours_on_a_put(&site)), ("large", 5 * MIB + 1, in_parts)] {
        let (at, refusal) = (site.at(key), if honoured { PreconditionFailed } else { Unsupported });
        let first = client.put(&at, object(1, len)).await.unwrap();
        assert_eq!(kind_of(client.put(&at, object(2, len)).if_none_match("*").await), Some(refusal), "{key}");
        assert_eq!(kind_of(client.put(&at, object(3, len)).if_match("0123").await), Some(refusal), "{key}");
        let listed =
            client.put(&at, object(3, len)).header("if-none-match", format!("\"0123\",{}", first.etag().unwrap()));
        assert_eq!(kind_of(listed.await), Some(Unsupported), "{key}");
        let on_nothing = kind_of(client.put(site.at("absent"), object(4, len)).if_match(first.etag().unwrap()).await);
        assert!(on_nothing == Some(refusal) || (honoured && on_nothing == Some(NotFound)), "{key}: {on_nothing:?}");
        assert_same(client.get(&at).await.unwrap().bytes(), &object(1, len));

        let updated = kind_of(client.put(&at, object(5, len)).if_match(first.etag().unwrap()).await);
        assert_eq!(updated, (!honoured).then_some(Unsupported), "{key}");
        assert_same(client.get(&at).await.unwrap().bytes(), &object(if honoured { 5 } else { 1 }, len));
    }
    assert_eq!(site.keys(client.list(site.at(""))).await, ["large", "small"]);
}

pub async fn conditional_copies_and_deletes_are_honoured_or_refused(site: Site) {
    let (client, from, to) = (&site.client, site.at("from"), site.at("to"));
    client.put(&from, "new").await.unwrap();
    client.put(&to, "old").await.unwrap();
    let honoured = honours_on_a_put(&site) && site.kind != Kind::Ceph;
    let refusal = Some(if honoured { PreconditionFailed } else { Unsupported });
    assert_eq!(kind_of(client.copy(&from, &to).if_none_match("*").await), refusal);
    assert_eq!(kind_of(client.copy(&from, &to).if_match("0123").await), refusal);
    assert_eq!(kind_of(client.copy(&from, &to).if_none_match("*").multipart().await), refusal);

    let deleted = kind_of(client.delete(&to).header("if-match", "\"0123\"").await);
    assert_eq!(
        deleted,
        Some(if matches!(site.kind, Kind::BuiltIn | Kind::SeaweedFs) { PreconditionFailed } else { Unsupported })
    );
    assert_eq!(client.get(&to).await.unwrap().bytes(), "old");

    assert_eq!(client.copy(&from, site.at("unused")).if_none_match("*").await.is_ok(), honoured);
    assert_eq!(site.keys(client.list(site.at(""))).await, ["from", "to", "unused"][..2 + usize::from(honoured)]);
}

pub async fn one_of_many_writers_takes_a_lock(site: Site) {
    let take = |writer: usize| site.client.put(site.at("lock"), writer.to_string()).if_none_match("*").into_future();
    let outcomes = join_all((0..8).map(take)).await;
    let winners: Vec<usize> = (0..8).filter(|&writer| outcomes[writer].is_ok()).collect();
    assert_eq!(winners.len(), usize::from(honours_on_a_put(&site)), "{outcomes:?}");
    for winner in winners {
        assert_eq!(site.client.get(site.at("lock")).await.unwrap().bytes(), &winner.to_string());
    }
}
