//! What get-object and put-object share: hipObject's arguments, a client that speaks only RDMA, and the verdict.

use clap::Parser;
use objring::{BoxError, Client, ClientBuilder, ErrorKind, Gpu, Location, Payload, Report, TransportChoice};
use std::num::NonZeroUsize;
use std::process::ExitCode;

/// Stands in without `--live`, and is never contacted.
const NO_SERVER: &str = "http://127.0.0.1:9000";

/// Moves one object by RDMA, unsigned. HIPOBJ_NIC_HINT picks the NIC.
#[derive(Parser)]
struct Arguments {
    /// The size of the buffer
    #[arg(value_name = "size-bytes")]
    size: NonZeroUsize,
    /// The server, then the bucket (test) and the object (object). Without it, nothing is contacted.
    #[arg(long, num_args = 1..=3, value_names = ["URL", "bucket", "object"], action = clap::ArgAction::Set)]
    live: Vec<String>,
}

pub struct Setup {
    pub client: Client,
    pub size: usize,
    pub gpu: Option<Gpu>,
    /// The object, under `--live`.
    pub live: Option<Location>,
}

impl Setup {
    pub fn from_arguments() -> Result<Setup, BoxError> {
        let Arguments { size, live } = Arguments::parse();
        let given = |at: usize, default| live.get(at).map_or(default, String::as_str);
        let object = Location::new(given(1, "test"), given(2, "object"))?;
        let gpu = Gpu::open(0).inspect_err(|why| eprintln!("no GPU, so using host memory: {why}")).ok();
        let builder = ClientBuilder::from_env().endpoint(given(0, NO_SERVER)).anonymous();
        let client = builder.transport(TransportChoice::Rdma).build().map_err(|error| match error.kind() {
            ErrorKind::Rdma => format!("no RDMA device: {error}").into(),
            _ => BoxError::from(error),
        })?;
        Ok(Setup { client, size: size.get(), gpu, live: (!live.is_empty()).then_some(object) })
    }

    /// Goes as far as a transfer can without a server, and then takes the reply of one that has no RDMA.
    pub async fn rehearse(&self, bytes: impl Into<Payload>) -> Result<Report, BoxError> {
        println!("would send RDMA token {}", self.client.sample_rdma_token(bytes).await?);
        Err("without --live the reply is taken to be 501: the server declines RDMA".into())
    }
}

pub fn verdict(call: &str, outcome: Result<Report, BoxError>) -> ExitCode {
    match outcome {
        Ok(report) if report.bytes() > 0 && report.rdma_bytes() == report.bytes() => {
            let memory = report.gpu_path().map_or("host memory".to_owned(), |path| format!("GPU memory, {path}"));
            println!("{call} succeeded: {} bytes by {} ({memory})", report.bytes(), report.transport());
            return ExitCode::SUCCESS;
        }
        Ok(report) => eprintln!("{call} failed: RDMA carried {} of {} bytes", report.rdma_bytes(), report.bytes()),
        Err(error) => eprintln!("{call} failed: {error}"),
    }
    ExitCode::FAILURE
}
