//! Runs the current test again in a child process, with a cleared environment and a home folder of its own.

use crate::signature;
use crate::stand_ins::{OBJECT, everything_to, hello};
use crate::support::scripted::{Request, Scripted};
use objring::{ClientBuilder, Driver};
use std::ffi::OsStr;
use std::process::Command;
use tempfile::TempDir;

const IN_CHILD: &str = "TEST_IN_CHILD";
/// Every name that the child's client looks up leads to this address.
pub const RESOLVE_TO: &str = "TEST_RESOLVE_TO";
/// The profile that the child names in code.
pub const NAMED_PROFILE: &str = "TEST_NAMED_PROFILE";
/// The child builds its client, and sends nothing.
pub const BUILD_ONLY: &str = "TEST_BUILD_ONLY";
/// The child uploads the object before it reads it.
pub const UPLOAD: &str = "TEST_UPLOAD";
/// The child turns both kinds of checksum on in code.
pub const CHECKSUMS_IN_CODE: &str = "TEST_CHECKSUMS_IN_CODE";
const OUTCOME: &str = "outcome: ";

/// For a test that changes the whole process. The parent gets `false`, once the test has passed in a child.
pub fn is_isolated() -> bool {
    let in_child = argument().is_some();
    if !in_child {
        pass_in_child("");
    }
    in_child
}

pub fn pass_in_child(argument: &str) {
    let home = TempDir::new().unwrap();
    assert!(output(this_test(&home, argument)).contains("1 passed"));
}

/// What the parent gave this process, if it is a child.
pub fn argument() -> Option<String> {
    std::env::var(IN_CHILD).ok()
}

/// A place where a child makes a client from its environment, and reads one object.
pub struct Sandbox {
    home: TempDir,
    /// The endpoint, unless a run says otherwise.
    pub s3: Scripted,
}

pub struct Run<'a> {
    sandbox: &'a Sandbox,
    command: Command,
}

impl Sandbox {
    /// Comes first in a test: in the child it does the reading, and does not return.
    pub async fn enter(driver: Driver) -> Sandbox {
        if argument().is_some() {
            tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::TRACE).init();
            match read_object(driver).await {
                Ok(()) => println!("\n{OUTCOME}ok"),
                Err(error) => println!("\n{OUTCOME}{error:?}"),
            }
            std::process::exit(0);
        }
        Sandbox { home: TempDir::new().unwrap(), s3: Scripted::start(hello) }
    }

    #[cfg(feature = "aws-config")]
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> std::path::PathBuf {
        let path = self.home.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// The `objring` program at home here. `arguments` are split at spaces.
    #[cfg(feature = "cli")]
    pub fn program(&self, driver: Driver, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_objring"));
        command.env_clear().env("HOME", self.home.path()).env("AWS_EC2_METADATA_DISABLED", "true");
        command.env("AWS_EC2_METADATA_SERVICE_ENDPOINT", self.s3.url()).env("AWS_ENDPOINT_URL", self.s3.url());
        command.arg(format!("--driver={driver}")).args(arguments.split(' '));
        command
    }

    pub fn run(&self) -> Run<'_> {
        let run = Run { sandbox: self, command: this_test(&self.home, "") };
        let services = ["S3", "STS", "SSO", "SSO_OIDC"].map(|service| format!("AWS_ENDPOINT_URL_{service}"));
        let run = services.iter().fold(run, |run, name| run.set(name, self.s3.url()));
        run.set("AWS_EC2_METADATA_SERVICE_ENDPOINT", self.s3.url()).set(RESOLVE_TO, self.s3.address().to_string())
    }
}

impl Run<'_> {
    pub fn set(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn unset(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub fn with_keys(self) -> Self {
        self.set("AWS_ACCESS_KEY_ID", "FROM_VARIABLES").set("AWS_SECRET_ACCESS_KEY", "hush-variables")
    }

    /// Every secret in these tests starts with `hush`, and the child logs all that it can.
    #[track_caller]
    fn outcome(self) -> String {
        let printed = output(self.command);
        assert!(!printed.contains("hush"), "a secret was printed:\n{printed}");
        printed.rsplit_once(OUTCOME).expect(&printed).1.trim_end().to_owned()
    }

    #[track_caller]
    pub fn succeeds(self) {
        assert_eq!(self.outcome(), "ok");
    }

    /// Those that reached the sandbox's endpoint.
    #[track_caller]
    pub fn requests(self) -> Vec<Request> {
        let s3 = &self.sandbox.s3;
        let before = s3.requests().len();
        self.succeeds();
        s3.requests().split_off(before)
    }

    #[track_caller]
    pub fn request(self) -> Request {
        let [request] = self.requests().try_into().expect("there should be one request");
        request
    }

    #[track_caller]
    pub fn signs_as(self, key_id: &str, secret: &str) -> Request {
        let request = self.request();
        assert_eq!(signature::key_id(&request), key_id);
        assert!(signature::is_valid(&request, secret));
        request
    }

    /// The error is one line, and has all of `parts`.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) {
        let outcome = self.outcome();
        assert!(parts.iter().all(|part| outcome.contains(part)), "wanted {parts:?}, got {outcome}");
        assert!(!outcome.contains('\n') && !outcome.contains("\\n"), "{outcome}");
    }
}

async fn read_object(driver: Driver) -> objring::Result<()> {
    let resolver = everything_to(std::env::var(RESOLVE_TO).unwrap().parse().unwrap());
    let builder = ClientBuilder::from_env().driver(driver).threads(1).resolver(resolver);
    let builder = std::env::var(NAMED_PROFILE).into_iter().fold(builder, ClientBuilder::profile);
    let in_code = std::env::var_os(CHECKSUMS_IN_CODE).is_some();
    let builder = if in_code { builder.upload_checksums(true).verify_downloads(true) } else { builder };
    // Once inside tokio, and once on a ring thread.
    let outer = builder.clone().build()?;
    let client = outer.rings().next().unwrap().spawn(|| async { builder.build() }).await??;
    if std::env::var_os(UPLOAD).is_some() {
        client.put(OBJECT, "hello").await?;
    }
    if std::env::var_os(BUILD_ONLY).is_none() {
        assert_eq!(client.get(OBJECT).await?.bytes(), "hello");
    }
    Ok(())
}

fn this_test(home: &TempDir, argument: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]).env_clear();
    command.env(IN_CHILD, argument).env("HOME", home.path()).env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

#[track_caller]
fn output(mut command: Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    assert!(output.status.success(), "the child failed:\n{printed}");
    printed
}
