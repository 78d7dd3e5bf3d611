//! A profile's `credential_process`.

use crate::child::Sandbox;
use crate::signature;
use crate::stand_ins::hello;
use crate::support::on_both_drivers;
use crate::support::scripted::Scripted;
use objring::Driver;

const KEYS: &str = r#""Version": 1, "AccessKeyId": "FROM_PROCESS", "SecretAccessKey": "hush-process""#;

on_both_drivers!(
    its_arguments_go_through_no_shell,
    its_expiry_is_read_in_the_usual_forms,
    its_faults_are_named_and_its_output_is_not_quoted,
    it_is_run_again_when_the_server_does_not_know_its_keys,
    #[cfg(feature = "cli")]
    it_ends_with_the_program,
    #[cfg(feature = "cli")]
    it_leaves_piped_input_alone,
);

fn configure(sandbox: &Sandbox, command: &str) {
    sandbox.write(".aws/config", format!("[default]\ncredential_process = {command}\n"));
}

async fn its_arguments_go_through_no_shell(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let keys = KEYS.replace("hush-process", "hush%s%s%s");
    configure(&sandbox, &format!("printf '{{{keys}}}' $HOME;& #1\n  \"a 'b\"\\ c"));
    sandbox.run().signs_as("FROM_PROCESS", "hush$HOME;&#1a 'b c");
}

async fn its_expiry_is_read_in_the_usual_forms(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    for time in [
        "2999-01-01T00:00:00+0000",
        "2999-01-01 00:00:00.5 +0000",
        "2999-01-01T00:00:00UTC",
        "Tue Jan  1 00:00:00 UTC 2999",
    ] {
        configure(&sandbox, &format!(r#"echo '{{{KEYS}, "Expiration": "{time}"}}'"#));
        sandbox.run().signs_as("FROM_PROCESS", "hush-process");
    }
}

async fn its_faults_are_named_and_its_output_is_not_quoted(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let cases = [
        ("sh -c 'echo log in first >&2; echo hush; false'".to_owned(), "log in first"),
        ("TOKEN=hush helper".to_owned(), "gets no shell"),
        ("helper 'hush".to_owned(), "not closed"),
        ("echo hush".to_owned(), "not JSON"),
        ("yes hush".to_owned(), "over 1 MiB"),
        (format!("echo '{{{}}}'", KEYS.replace(": 1", ": 2")), "Version"),
        (format!("echo '{{{}}}'", KEYS.replace("AccessKeyId", "Id")), "AccessKeyId"),
        (format!(r#"echo '{{{KEYS}, "Expiration": "2999-01-01T00:00:00"}}'"#), "with its zone"),
    ];
    for (command, fault) in cases {
        configure(&sandbox, &command);
        sandbox.run().fails_with(&["no credentials: the profile 'default'", fault]);
    }
}

async fn it_is_run_again_when_the_server_does_not_know_its_keys(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let path = sandbox.write("keys", format!("{{{}}}", KEYS.replace("FROM_PROCESS", "REVOKED")));
    configure(&sandbox, &format!("cat {}", path.display()));
    let s3 = Scripted::start(move |request, peer| match signature::key_id(request) {
        "REVOKED" => std::fs::write(&path, format!("{{{KEYS}}}")).and_then(|()| peer.refuse(403, "InvalidAccessKeyId")),
        _ => hello(request, peer),
    });
    sandbox.run().set("AWS_ENDPOINT_URL_S3", s3.url()).succeeds();
    assert_eq!(s3.requests().iter().map(signature::key_id).collect::<Vec<_>>(), ["REVOKED", "FROM_PROCESS"]);
}

#[cfg(feature = "cli")]
async fn it_ends_with_the_program(driver: Driver) {
    use crate::support::eventually;
    use rustix::process::{Pid, Signal, kill_process};
    use std::fs::read_to_string;
    let sandbox = Sandbox::enter(driver).await;
    // After SIGKILL nobody is left to look for what the process has started.
    for (signal, script) in
        [(Signal::TERM, "sleep 60 & echo $$ $! >$0; wait"), (Signal::KILL, "echo $$ >$0; exec sleep 60")]
    {
        let ids = sandbox.write("ids", "");
        configure(&sandbox, &format!("sh -c '{script}' {}", ids.display()));
        let mut program = sandbox.program(driver, "presign s3://bucket/key").spawn().unwrap();
        eventually("the process starts", || read_to_string(&ids).unwrap().ends_with('\n')).await;
        kill_process(Pid::from_child(&program), signal).unwrap();
        program.wait().unwrap();
        let runs = |id: &str| read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
        eventually("the process ends", || !read_to_string(&ids).unwrap().split_whitespace().any(runs)).await;
    }
}

#[cfg(feature = "cli")]
async fn it_leaves_piped_input_alone(driver: Driver) {
    let sandbox = Sandbox::enter(driver).await;
    let (keys, eaten) = (sandbox.write("keys", format!("{{{KEYS}}}")), sandbox.write("eaten", "not run"));
    configure(&sandbox, &format!("sh -c 'cat >{}; cat {}'", eaten.display(), keys.display()));
    let input = std::fs::File::open(sandbox.write("input", "the next line of a script")).unwrap();
    assert!(sandbox.program(driver, "presign s3://bucket/key").stdin(input).output().unwrap().status.success());
    assert_eq!(std::fs::read_to_string(eaten).unwrap(), "");
}
