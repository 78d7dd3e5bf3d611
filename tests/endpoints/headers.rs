//! The headers that calls send. The server checks every signature with an independent signer.

use crate::signature;
use crate::stand_ins::{OBJECT, assert_error, assert_hello, hello, verifying};
use crate::support::content::object;
use crate::support::scripted::Scripted;
use crate::support::{MIB, builder, on_both_drivers};
use objring::{Credentials, Driver, ErrorKind};

const CUSTOMER_KEY: [(&str, &str); 3] = [
    ("x-amz-server-side-encryption-customer-algorithm", "AES256"),
    ("x-amz-server-side-encryption-customer-key", "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="),
    ("x-amz-server-side-encryption-customer-key-md5", "cLyPS3KoaSFGi/joRB3OUQ=="),
];

on_both_drivers!(
    attributes_and_extra_headers_are_sent_as_given_and_signed,
    only_requests_with_a_body_have_a_length,
    a_customer_key_goes_on_every_request_and_attributes_on_the_first,
    a_version_is_encoded_and_signed,
    a_header_cannot_smuggle_another,
    the_payload_is_signed_on_request,
    an_anonymous_client_signs_nothing,
    a_wrong_secret_is_refused,
);

async fn attributes_and_extra_headers_are_sent_as_given_and_signed(driver: Driver) {
    let server = Scripted::start(verifying);
    let put = builder(&server.url(), driver).build().unwrap().put(OBJECT, "body");
    let put = put.metadata("Note", "two  spaces").content_type("text/plain").storage_class("standard_ia");
    put.server_side_encryption("aws:kms").kms_key_id("alias/a").header("X-Unheard-Of", "yes").await.unwrap();
    let request = &server.requests()[0];
    let signed = signature::signed_headers(request);
    let expected = [
        ("x-amz-meta-note", "two  spaces"),
        ("content-type", "text/plain"),
        ("x-amz-storage-class", "STANDARD_IA"),
        ("x-amz-server-side-encryption", "aws:kms"),
        ("x-amz-server-side-encryption-aws-kms-key-id", "alias/a"),
        ("x-unheard-of", "yes"),
    ];
    for (name, value) in expected {
        assert_eq!((request.header(name), signed.contains(&name)), (Some(value), true), "{name}");
    }
    assert!(!signed.contains(&"user-agent") && !signed.contains(&"content-length"));
}

async fn only_requests_with_a_body_have_a_length(driver: Driver) {
    let server = Scripted::start(|request, peer| match (request.method.as_str(), request.header("content-length")) {
        ("PUT" | "POST", None) => peer.refuse(411, "MissingContentLength"),
        ("GET" | "HEAD" | "DELETE", Some(_)) => peer.refuse(403, "SignatureDoesNotMatch"),
        _ => verifying(request, peer),
    });
    let client = builder(&server.url(), driver).build().unwrap();
    assert_hello(&client).await;
    client.head(OBJECT).await.unwrap();
    client.delete(OBJECT).await.unwrap();
    client.put(OBJECT, "").await.unwrap();
    let _upload = client.upload(OBJECT).multipart().await.unwrap();
    let methods: Vec<String> = server.requests().into_iter().map(|request| request.method).collect();
    assert_eq!(methods, ["GET", "HEAD", "DELETE", "PUT", "POST"]);
}

async fn a_customer_key_goes_on_every_request_and_attributes_on_the_first(driver: Driver) {
    let server = Scripted::start(verifying);
    let client = builder(&server.url(), driver).part_size(5 * MIB as u64).build().unwrap();
    let put = client.put(OBJECT, object(0, 11 * MIB)).customer_key(&[0; 32]);
    put.storage_class("GLACIER_IR").metadata("a", "b").await.unwrap();
    client.get(OBJECT).customer_key(&[0; 32]).await.unwrap();
    client.head(OBJECT).customer_key(&[0; 32]).await.unwrap();
    let requests = server.requests();
    assert_eq!(requests.iter().filter(|request| request.query("partNumber").is_some()).count(), 3);
    for request in &requests {
        assert!(CUSTOMER_KEY.iter().all(|(name, value)| request.header(name) == Some(value)), "{request:?}");
        assert_eq!(request.header("x-amz-storage-class").is_some(), request.number == 0);
        assert_eq!(request.header("x-amz-meta-a").is_some(), request.number == 0);
    }
}

async fn a_version_is_encoded_and_signed(driver: Driver) {
    let server = Scripted::start(verifying);
    let client = builder(&server.url(), driver).build().unwrap();
    client.get(OBJECT).version("a+b/c=").await.unwrap();
    client.head(OBJECT).version("a+b/c=").await.unwrap();
    client.delete(OBJECT).version("a+b/c=").await.unwrap();
    let targets: Vec<String> = server.requests().into_iter().map(|request| request.target).collect();
    assert_eq!(targets, ["/bucket/key?versionId=a%2Bb%2Fc%3D"; 3]);
}

async fn a_header_cannot_smuggle_another(driver: Driver) {
    let server = Scripted::start(hello);
    let client = builder(&server.url(), driver).build().unwrap();
    for (name, value) in [("x-a", "1\r\nx-b: 2"), ("x-a", "1\n"), ("x-a", "\r"), ("x-a\r\nx-b", "2"), ("Host", "a")] {
        assert_error(&client.get(OBJECT).header(name, value).await.unwrap_err(), ErrorKind::InvalidInput, "GET");
    }
    let smuggling = Credentials::new("KEY", "secret").session_token("a\r\nx-b: 2");
    let error = builder(&server.url(), driver).credentials(smuggling).build().unwrap_err();
    assert_error(&error, ErrorKind::Credentials, "not printable");
    assert_eq!(server.connections_accepted(), 0);
}

async fn the_payload_is_signed_on_request(driver: Driver) {
    const SHA256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let server = Scripted::start(verifying);
    for (builder, hash) in [
        (builder(&server.url(), driver), "UNSIGNED-PAYLOAD"),
        (builder(&server.url(), driver).sign_payloads(true), SHA256_OF_ABC),
    ] {
        builder.build().unwrap().put(OBJECT, "abc").await.unwrap();
        assert_eq!(server.requests().pop().unwrap().header("x-amz-content-sha256"), Some(hash));
    }
}

async fn an_anonymous_client_signs_nothing(driver: Driver) {
    let server = Scripted::start(hello);
    assert_hello(&builder(&server.url(), driver).anonymous().build().unwrap()).await;
    assert_eq!(server.requests()[0].header("authorization"), None);
}

async fn a_wrong_secret_is_refused(driver: Driver) {
    let server = Scripted::start(verifying);
    let client = builder(&server.url(), driver).credentials(Credentials::new("KEY", "wrong")).build().unwrap();
    assert_error(&client.get(OBJECT).await.unwrap_err(), ErrorKind::AccessDenied, "SignatureDoesNotMatch");
}
