//! Signature checks, against requests that `aws-sigv4` signs.

use crate::harness::{Answer, Peer, on_both_drivers_with};
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SignatureLocation, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use objring::Credentials;
use objring::server::{Server, ServerBuilder};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use std::time::{Duration, UNIX_EPOCH};

fn locked() -> ServerBuilder {
    Server::builder().credentials(Credentials::new("key", "secret"))
}

#[derive(Clone, Copy)]
struct Signer {
    id: &'static str,
    secret: &'static str,
    token: Option<&'static str>,
    region: &'static str,
    service: &'static str,
    minutes_ahead: i64,
    presigned_for_minutes: Option<u64>,
}

const GOOD: Signer = Signer {
    id: "key",
    secret: "secret",
    token: None,
    region: "us-east-1",
    service: "s3",
    minutes_ahead: 0,
    presigned_for_minutes: None,
};
const PRESIGNED: Signer = Signer { presigned_for_minutes: Some(60), ..GOOD };

struct Signed {
    line: String,
    headers: Vec<String>,
}

impl Signer {
    fn sign(self, line: &str, headers: &[(&str, &str)], body: &str) -> Signed {
        let mut settings = SigningSettings::default();
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        let mut body = SignableBody::Bytes(body.as_bytes());
        if let Some(minutes) = self.presigned_for_minutes {
            settings.signature_location = SignatureLocation::QueryParams;
            settings.expires_in = Some(Duration::from_mins(minutes));
            body = SignableBody::UnsignedPayload;
        } else {
            settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        }
        let seconds = UNIX_EPOCH.elapsed().unwrap().as_secs().strict_add_signed(60 * self.minutes_ahead);
        let keys =
            aws_credential_types::Credentials::new(self.id, self.secret, self.token.map(Into::into), None, "test");
        let identity = keys.into();
        let params =
            SigningParams::builder().identity(&identity).region(self.region).name(self.service).settings(settings);
        let params = params.time(UNIX_EPOCH + Duration::from_secs(seconds)).build().unwrap().into();

        let (method, target) = line.split_once(' ').unwrap();
        let request = SignableRequest::new(method, format!("http://server{target}"), headers.iter().copied(), body);
        let (added, _) = sign(request.unwrap(), &params).unwrap().into_parts();
        let mut line = line.to_owned();
        for (name, value) in added.params() {
            let mark = if line.contains('?') { '&' } else { '?' };
            line += &format!("{mark}{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC));
        }
        let headers = headers.iter().copied().chain(added.headers());
        Signed { line, headers: headers.map(|(name, value)| format!("{name}: {value}")).collect() }
    }

    fn list(self, peer: &mut Peer) -> Answer {
        self.sign("GET /test?prefix=a%20b%2F&list-type=2", &[], "").send(peer, "")
    }
}

impl Signed {
    fn send(&self, peer: &mut Peer, body: &str) -> Answer {
        peer.send(&self.line, &self.headers.iter().map(String::as_str).collect::<Vec<_>>(), body)
    }

    fn altered(&self, from: &str, to: &str) -> Signed {
        let headers = self.headers.iter().map(|header| header.replace(from, to)).collect();
        Signed { line: self.line.replace(from, to), headers }
    }
}

#[test]
fn good_signatures_pass_for_any_region() {
    on_both_drivers_with(locked(), |_, peer| {
        let headers = [("x-amz-meta-a", "two  spaces\tand a tab"), ("x-amz-meta-b", "1"), ("x-amz-meta-b", "2")];
        for signer in [GOOD, Signer { region: "auto", ..GOOD }, Signer { minutes_ahead: -14, ..GOOD }, PRESIGNED] {
            signer.sign("PUT /test/a%20b//../%2B%C3%A9~", &headers, "body").send(peer, "body").ok();
            assert_eq!(signer.sign("GET /test/a%20b//../%2B%C3%A9~", &[], "").send(peer, "").text(), "body");
            assert_eq!(signer.list(peer).elements("KeyCount"), ["1"]);
        }
    });
}

#[test]
fn wrong_keys_and_times_get_s3s_codes() {
    on_both_drivers_with(locked(), |_, peer| {
        Signer { minutes_ahead: -59, ..PRESIGNED }.list(peer).ok();
        assert_eq!(peer.get("key").error(), "403 AccessDenied");
        for (signer, error) in [
            (Signer { secret: "wrong", ..GOOD }, "403 SignatureDoesNotMatch"),
            (Signer { secret: "wrong", ..PRESIGNED }, "403 SignatureDoesNotMatch"),
            (Signer { id: "wrong", ..GOOD }, "403 InvalidAccessKeyId"),
            (Signer { token: Some("unknown"), ..GOOD }, "400 InvalidToken"),
            (Signer { minutes_ahead: 16, ..GOOD }, "403 RequestTimeTooSkewed"),
            (Signer { minutes_ahead: -16, ..GOOD }, "403 RequestTimeTooSkewed"),
            (Signer { minutes_ahead: 16, ..PRESIGNED }, "403 AccessDenied"),
            (Signer { minutes_ahead: -61, ..PRESIGNED }, "403 AccessDenied"),
            (Signer { presigned_for_minutes: Some(7 * 24 * 60 + 1), ..GOOD }, "400 AuthorizationQueryParametersError"),
        ] {
            assert_eq!(signer.list(peer).error(), error);
        }
    });
}

#[test]
fn a_request_altered_after_signing_is_refused() {
    on_both_drivers_with(locked(), |server, peer| {
        for signer in [GOOD, PRESIGNED] {
            let signed = signer.sign("PUT /test/name?x-id=PutObject", &[("x-amz-meta-a", "value")], "");
            for (from, to) in [("PUT", "DELETE"), ("name", "other"), ("PutObject", "Other"), ("value", "other")] {
                assert_eq!(signed.altered(from, to).send(peer, "").error(), "403 SignatureDoesNotMatch");
            }
            assert_eq!(signed.altered("value", "value\r\nx-amz-meta-b: 1").send(peer, "").error(), "403 AccessDenied");
        }
        for signed_body in ["", "body"] {
            let answer = GOOD.sign("PUT /test/name", &[], signed_body).send(peer, "bodY");
            assert_eq!(answer.error(), "400 XAmzContentSHA256Mismatch");
        }
        let signed = GOOD.sign("PUT /test/name", &[], "");
        for (from, to) in [("Signature=", "S="), ("/s3/", "/ec2/"), ("host;", "host;host;"), ("date: 2", "date: x")] {
            assert_eq!(signed.altered(from, to).send(peer, "").error(), "400 AuthorizationHeaderMalformed");
        }
        assert_eq!(server.stored_bytes(), 0);
    });
}

#[test]
fn temporary_keys_need_their_token() {
    let builder = Server::builder().credentials(Credentials::new("key", "secret").session_token("a/token+="));
    on_both_drivers_with(builder, |_, peer| {
        for signer in [GOOD, PRESIGNED] {
            Signer { token: Some("a/token+="), ..signer }.list(peer).ok();
            assert_eq!(signer.list(peer).error(), "400 InvalidToken");
        }
    });
}

#[test]
fn a_directory_bucket_takes_its_own_service_and_its_own_sessions() {
    const EXPRESS: Signer = Signer { service: "s3express", ..GOOD };
    const AT: &str = "/fast--use1-az4--x-s3";
    on_both_drivers_with(locked(), |_, peer| {
        let mut ask = |signer: Signer, line: &str, headers: &[(&str, &str)]| {
            let signed = signer.sign(&line.replace('@', AT), headers, "");
            peer.ask(&signed.line, &signed.headers.iter().map(String::as_str).collect::<Vec<_>>())
        };
        assert_eq!(ask(GOOD, "PUT @", &[]).error(), "400 AuthorizationHeaderMalformed");
        assert_eq!(ask(EXPRESS, "GET /test/key", &[]).error(), "400 AuthorizationHeaderMalformed");
        ask(EXPRESS, "PUT @", &[]).ok();
        assert_eq!(
            [GOOD, EXPRESS].map(|signer| ask(signer, "GET /", &[]).elements("Name").concat()),
            ["test", &AT[1..]]
        );

        let [(keys, token), (reader, reader_token)] = ["ReadWrite", "ReadOnly"].map(|mode| {
            let session = ask(EXPRESS, "GET @?session", &[("x-amz-create-session-mode", mode)]).ok();
            let [id, secret, token] =
                ["AccessKeyId", "SecretAccessKey", "SessionToken"].map(|name| &*session.elements(name).concat().leak());
            (Signer { id, secret, ..EXPRESS }, ("x-amz-s3session-token", token))
        });
        ask(keys, "PUT @/key", &[token]).ok();
        ask(reader, "GET @/key", &[reader_token]).ok();
        let promoted = reader_token.1.replace("ReadOnly", "ReadWrite");
        for (signer, line, headers, error) in [
            (keys, "GET @/key", &[][..], "403 InvalidAccessKeyId"),
            (EXPRESS, "GET @/key", &[token], "403 InvalidAccessKeyId"),
            (Signer { secret: keys.secret, ..reader }, "GET @/key", &[reader_token], "403 SignatureDoesNotMatch"),
            (Signer { token: Some("sts"), ..keys }, "GET @/key", &[token], "400 InvalidToken"),
            (keys, "GET /other--use1-az4--x-s3/key", &[token], "400 InvalidToken"),
            (keys, "GET @?session", &[token], "403 AccessDenied"),
            (keys, "PUT @/copy", &[token, ("x-amz-copy-source", "test/key")], "403 AccessDenied"),
            (reader, "DELETE @/key", &[reader_token], "403 AccessDenied"),
            (reader, "DELETE @/key", &[(token.0, &promoted)], "400 InvalidToken"),
        ] {
            assert_eq!(ask(signer, line, headers).error(), error, "{line}");
        }
    });
}
