//! The request writer. The request parser is tested through the server, in `tests/server`.

use crate::protocol::http::{Method, RequestWriter};

#[test]
fn only_put_and_post_declare_a_length() {
    for (method, body_len, expected) in [
        (Method::Get, 0, "GET /a?b HTTP/1.1\r\nhost: h:1\r\n\r\n"),
        (Method::Head, 0, "HEAD /a?b HTTP/1.1\r\nhost: h:1\r\n\r\n"),
        (Method::Delete, 0, "DELETE /a?b HTTP/1.1\r\nhost: h:1\r\n\r\n"),
        (Method::Post, 0, "POST /a?b HTTP/1.1\r\nhost: h:1\r\ncontent-length: 0\r\n\r\n"),
        (Method::Put, 5 << 30, "PUT /a?b HTTP/1.1\r\nhost: h:1\r\ncontent-length: 5368709120\r\n\r\n"),
    ] {
        let mut writer = RequestWriter::new(method, &["/a", "?", "b"]);
        writer.header("host", &["h", ":1"]);
        assert_eq!(writer.finish(body_len), expected);
    }
}
