//! RDMA requests to a server that has RDMA switched off. Its dialects are tested in `tests/rdma`.

use crate::harness::on_both_drivers;
use objring::server::{RdmaMode, Server};

const TOKENS: [&str; 2] = ["x-amz-rdma-token: 01", "X-Amz-Rc-Rdma-Token: 01"];

#[test]
fn an_upload_with_a_token_stores_nothing() {
    on_both_drivers(|_, peer| {
        peer.put("key", "precious");
        let part = peer.create_upload("key", &[]) + "&partNumber=1";
        for token in TOKENS {
            assert_eq!(peer.ask("PUT /test/key", &[token]).error(), "501 NotImplemented");
            assert_eq!(peer.ask(&format!("PUT {part}"), &[token]).error(), "501 NotImplemented");
            assert_eq!(peer.ask("GET /test/key", &[token]).ok().text(), "precious");
        }
        assert_eq!(peer.ask("POST /.hipobj-rc/prepare", &[TOKENS[0]]).error(), "501 NotImplemented");
    });
}

#[test]
fn a_missing_device_is_named() {
    let error = Server::builder().rdma(RdmaMode::RcV2).rdma_device("absent7").start().unwrap_err();
    assert!(error.to_string().contains("absent7"), "{error}");
}
