//! The global options, and wrong calls.

use crate::harness::{World, run};
use crate::support::on_both_drivers;
use crate::support::scripted::Scripted;
use objring::Driver;

on_both_drivers!(
    global_options_go_before_or_after_the_command,
    sizes_are_binary_in_any_case,
    a_wrong_call_is_one_line_and_status_2,
    help_goes_to_stdout,
    bash_completes_commands_options_and_values,
    region_profile_and_anonymity_reach_the_request,
    the_stall_timeout_ends_a_silent_attempt,
);

async fn global_options_go_before_or_after_the_command(driver: Driver) {
    let world = World::new(driver);
    world.put("key", "data").await;
    for line in ["--json --threads 3 cp s3://test/key file", "cp s3://test/key --threads 3 file --json"] {
        let lines = world.run(line).await.succeeded().json();
        assert_eq!((&lines[0]["threads"], &lines[0]["driver"]), (&3.into(), &driver.to_string().into()));
    }
    let log = world.run("stat s3://test/key --debug --concurrency 7 --memory-limit 32m").await.stderr;
    assert!(log.contains("window: limit=7 ") && log.contains("memory: limit=33554432 "), "{log}");
}

async fn sizes_are_binary_in_any_case(driver: Driver) {
    let world = World::new(driver);
    world.put("key", "data").await;
    for (text, bytes) in
        [("4096", 4096), ("4K", 4096), ("4KiB", 4096), ("4kb", 4096), ("1m", 1 << 20), ("2MIB", 2 << 20)]
    {
        let ran = world.run(&format!("cp s3://test/key file --json --part-size {text}")).await.succeeded();
        assert_eq!(ran.json()[0]["part_size"], bytes, "{text}");
    }
}

async fn a_wrong_call_is_one_line_and_status_2(driver: Driver) {
    let world = World::new(driver);
    world.write("folder/file", "data");
    for (line, complaint) in [
        ("", "subcommand"),
        ("frobnicate", "frobnicate"),
        ("ls --versions", "required"),
        ("ls test", "s3://bucket/key"),
        ("ls s3://test --bogus", "--bogus"),
        ("ls s3://test --part-size 4X", "a size reads like"),
        ("ls s3://test --part-size 1", "the part size must be"),
        ("ls s3://test --stall-timeout soon", "a duration reads like"),
        ("ls s3://test --threads 0", "--threads"),
        ("cp folder", "<DESTINATION>"),
        ("cp folder/file other", "must be s3://"),
        ("cp s3:/test/key file", "s3://bucket/key"),
        ("cp s3://test/key s3a://test/copy", "only s3://"),
        ("cp https://example.test/file s3://test/", "only s3://"),
        ("cp folder s3://test/", "with -r"),
        ("cp s3://test/logs/ folder", "with -r"),
        ("cp -r folder/file s3://test/", "without -r"),
        ("cp -r s3://test/logs -", "-r cannot"),
        ("cp - s3://test/logs/", "whole key"),
        ("cp folder/file s3://test/ --metadata plain", "name=value"),
        ("cp folder/file s3://test/ --sse rot13", "AES256"),
        ("rm s3://test", "-r"),
        ("stat s3://test", "needs a key"),
        ("mb s3://test/key", "no key"),
        ("presign s3://test/key --expires-in 8d", "7 days"),
    ] {
        assert_eq!(world.run(line).await.failed(2, &[complaint]).text(), "", "{line}");
    }
    assert!(world.keys().await.is_empty());
}

async fn help_goes_to_stdout(driver: Driver) {
    let ran = World::new(driver).run("cp --help").await.succeeded();
    assert!(ran.text().contains("--expected-size") && ran.text().contains("--endpoint-url"));
}

async fn region_profile_and_anonymity_reach_the_request(driver: Driver) {
    let server = Scripted::start(|_, peer| peer.reply(200, &[], ""));
    let world = World::against(driver, &server);
    world.write(".aws/credentials", "[other]\naws_access_key_id = OTHERKEY\naws_secret_access_key = secret\n");
    for options in ["--region eu-north-1", "--profile other", "--no-sign-request"] {
        world.run(&format!("stat s3://test/key {options}")).await.succeeded();
    }
    let requests = server.requests();
    assert!(requests[0].header("authorization").unwrap().contains("/eu-north-1/s3/"));
    assert!(requests[1].header("authorization").unwrap().contains("Credential=OTHERKEY/"));
    assert_eq!(requests[2].header("authorization"), None);

    let secure = World { endpoint: server.url().replace("http:", "https:"), ..world };
    let ran = secure.run("stat s3://test/key --ca-bundle missing.pem").await;
    assert!(ran.status != Some(0) && ran.stderr.contains("missing.pem"), "{}", ran.stderr);
}

async fn the_stall_timeout_ends_a_silent_attempt(driver: Driver) {
    let server = Scripted::start(|_, peer| peer.stay_silent());
    let world = World::against(driver, &server);
    let mut command = world.command("stat s3://test/key --stall-timeout 150ms");
    run(command.env("AWS_MAX_ATTEMPTS", "1")).await.failed(1, &["150ms"]);
}

async fn bash_completes_commands_options_and_values(driver: Driver) {
    let world = World::new(driver);
    world.write("script", world.run("completions Bash").await.succeeded().text());
    for (typed, offered) in [("pres", "presign"), ("cp --recu", "--recursive"), ("ls --driver ep", "epoll")] {
        let ask = format!(
            "source ./script; COMP_WORDS=(objring {typed}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _objring objring ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo -n ${{COMPREPLY[*]}}"
        );
        let bash = std::process::Command::new("bash").args(["-c", &ask]).current_dir(world.path("")).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&bash.stdout), offered);
    }
}

#[test]
fn doctor_says_whether_sends_can_go_without_a_copy() {
    for (driver, said) in [(objring::Driver::Uring, "large sends use it"), (objring::Driver::Epoll, "sends are copied")]
    {
        let output = crate::program::objring(driver, "doctor --json").output().unwrap();
        let lines = String::from_utf8(output.stdout).unwrap();
        assert!(lines.lines().any(|line| line.contains("zero-copy") && line.contains(said)), "{lines}");
    }
}
