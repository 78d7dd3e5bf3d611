//! The two RDMA reply headers, and the verdict on a reply: no count but a whole one passes for a transfer.

#![no_main]

use objring::fuzzing::http::{Fields, Method, ResponseParser};
use objring::fuzzing::rdma::dialect::Dialect;
use objring::fuzzing::rdma::reply::{DialReply, ReplyCode, Verdict};

const LEN: u64 = 4096;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Ok(text) = str::from_utf8(input) {
        check_value(text);
    }
    let reply = [b"HTTP/1.1 200 \r\n", input, b"\r\n\r\n"].concat();
    if let Ok(Some((head, _))) = ResponseParser::new(Method::Get).parse(&reply) {
        check_verdicts(&head.fields);
    }
});

fn check_value(text: &str) {
    if let Some(ReplyCode { status, peer }) = ReplyCode::parse(text) {
        assert!((100..600).contains(&status) && (peer.is_none() || status == 200));
        let spelling = peer.map_or(status.to_string(), |token| format!("{status}:{token}"));
        let bare = text.trim_end_matches(['\0', '\r', '\n']);
        assert!(bare.eq_ignore_ascii_case(&spelling) || matches!((bare, status), ("ok", 200) | ("err", 500)));
    }
    if let Some(reply) = DialReply::parse(text) {
        assert_eq!(reply.to_string(), text.to_ascii_lowercase());
    }
}

fn check_verdicts(fields: &Fields) {
    for (dialect, header) in
        [(Dialect::Dc, "x-amz-rdma-reply"), (Dialect::V1, "x-amz-rdma-reply"), (Dialect::RcV3, "x-amz-rc-rdma-reply")]
    {
        let (verdict, value) = (Verdict::of(dialect, fields, LEN), fields.get(header).unwrap_or_default());
        assert_eq!(verdict == Verdict::Ignored, fields.all(header).next().is_none());
        assert!(verdict != Verdict::Declined || value.starts_with("501"));
        if verdict == Verdict::Moved {
            assert!(["ok", "200", "204", "206"].iter().any(|code| value.starts_with(code)));
            let counts = || fields.all("x-amz-rdma-bytes-transferred").chain(fields.all("x-amz-rdma-bytes"));
            let count = match dialect {
                Dialect::RcV3 => u64::from_str_radix(&value[4..], 16),
                _ if counts().next().is_none() => continue,
                _ => fields.get("x-amz-rdma-bytes-transferred").or(fields.get("x-amz-rdma-bytes")).unwrap().parse(),
            };
            assert_eq!(count, Ok(LEN));
        }
    }
}
