//! `ClientBuilder::set` takes what the command line does.

use objring::server::Server;
use objring::{Client, ClientBuilder, Credentials, Driver, ErrorKind};

fn set_all(builder: ClientBuilder, settings: &[(&str, &str)]) -> ClientBuilder {
    settings.iter().fold(builder, |builder, (name, value)| builder.set(name, value).unwrap())
}

#[test]
fn every_global_option_of_a_client_is_a_setting() {
    let options = include_str!("../../api/command-line.txt").lines().filter_map(|line| line.strip_prefix("objring --"));
    let mut checked = 0;
    for option in options.filter(|option| !["json", "debug"].contains(option)) {
        let (name, rest) = option.split_once(' ').unwrap_or((option, ""));
        let values = match rest.split_once("possible values: ") {
            Some((_, listed)) => listed.trim_end_matches(']').split(", ").collect(),
            None if rest.is_empty() => vec!["", "true", "0"],
            None if rest == "<DURATION>" => vec!["5s"],
            None => vec!["8"],
        };
        for value in values {
            drop(Client::builder().set(name, value).unwrap());
        }
        checked += 1;
    }
    assert!(checked >= 30, "{checked}");
}

#[tokio::test]
async fn settings_take_effect_however_they_are_typed() {
    let server = Server::builder().record_requests().start().unwrap();
    let url = format!("{}/\r\n", server.endpoint_url());
    let common =
        [("ENDPOINT_URL", url.as_str()), ("--part-size", " 6m"), ("Driver", "EPOLL"), ("request_payer", "True")];
    let builder = set_all(Client::builder().credentials(Credentials::new("id", "secret")), &common);
    for (unsigned, is_signed) in [("false", true), ("", false)] {
        let client = builder.clone().set("no-sign-request", unsigned).unwrap().build().unwrap();
        assert_eq!((client.part_size(), client.driver().driver()), (6 << 20, Driver::Epoll));
        client.head("s3://test/absent").await.unwrap_err();
        let request = server.requests().pop().unwrap();
        assert_eq!(request.header("x-amz-request-payer"), Some("requester"));
        assert_eq!(request.header("authorization").is_some(), is_signed);
    }
}

#[test]
fn a_bad_setting_is_named_and_an_unknown_ones_value_is_not() {
    for (name, value, words) in [
        ("threads", "0", r#"threads cannot be "0""#),
        ("memory_limit", "lots", "a size reads like"),
        ("max-bandwidth", "10Gb/s", "not bits"),
        ("retry-for", "5", "a duration reads like"),
        ("transport", "udp", "auto, tcp, rdma"),
        ("direct-io", "maybe", "true, false"),
        ("secret-key", "hunter2", r#"no setting "secret-key""#),
    ] {
        let error = Client::builder().set(name, value).err().unwrap();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(words) && !error.to_string().contains("hunter2"), "{error}");
    }
}
