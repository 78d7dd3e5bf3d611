//! The built-in server, for `objring.testing`, which documents it.

use crate::calls::seconds;
use crate::failure::{ClosedError, InvalidInputError, Result};
use crate::lock;
use crate::process_local::ProcessLocal;
use objring::Credentials;
use objring::server::{self, InjectedFault, ScriptedFault, ServerBuilder};
use pyo3::prelude::*;
use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Mutex;

/// The fault's name, a status and a code, seconds, and an offset.
type Action = (String, u16, String, f64, u64);
/// The method, bucket, key, key prefix and query parameter.
type Scope = (Option<String>, Option<String>, Option<String>, Option<String>, Option<String>);

/// An S3 server on loopback.
#[pyclass(frozen, module = "objring._native")]
pub struct Server(ProcessLocal<Mutex<Option<server::Server>>>);

/// A fault that a server has been given.
#[pyclass(frozen, module = "objring.testing")]
pub struct Fault(InjectedFault);

/// An entry of a server's log.
#[pyclass(frozen, module = "objring._native")]
pub struct LoggedRequest(server::LoggedRequest);

impl Server {
    fn with<T>(&self, act: impl FnOnce(&server::Server) -> T) -> PyResult<T> {
        lock(self.0.get()?).as_ref().map(act).ok_or_else(|| ClosedError::new_err("the server is closed"))
    }
}

#[pymethods]
impl Server {
    #[new]
    fn new(
        keys: Option<(String, String)>,
        port: u16,
        storage_limit: Option<u64>,
        latency: f64,
        record_requests: bool,
    ) -> Result<Server> {
        let builder = server::Server::builder().listen((Ipv4Addr::LOCALHOST, port).into()).threads(1);
        let builder = keys.into_iter().fold(builder, |it, (id, secret)| it.credentials(Credentials::new(id, secret)));
        let builder = storage_limit.into_iter().fold(builder, ServerBuilder::storage_limit);
        let builder = builder.first_byte(seconds("latency", latency)?);
        let builder = if record_requests { builder.record_requests() } else { builder };
        Ok(Server(ProcessLocal::new(Mutex::new(Some(builder.start()?)))))
    }

    fn endpoint(&self) -> PyResult<String> {
        self.with(server::Server::endpoint_url)
    }

    fn open_uploads(&self) -> PyResult<usize> {
        self.with(server::Server::open_uploads)
    }

    fn inject(&self, action: Action, scope: Scope, after: u64, times: Option<u64>) -> PyResult<Fault> {
        let ((name, status, code, pause, offset), (method, bucket, key, key_prefix, parameter)) = (action, scope);
        let fault = match &*name {
            "error" => ScriptedFault::error(status, interned(code)),
            "delay" => ScriptedFault::delay(seconds("seconds", pause)?),
            "disconnect" => ScriptedFault::disconnect(),
            "lose_reply" => ScriptedFault::lose_reply(),
            "cut_body" => ScriptedFault::cut_body(offset),
            "stall_body" => ScriptedFault::stall_body(offset, seconds("seconds", pause)?),
            "damage_body" => ScriptedFault::damage_body(offset),
            _ => return Err(InvalidInputError::new_err(format!("there is no fault {name:?}"))),
        };
        let fault = method.into_iter().fold(fault, ScriptedFault::method);
        let fault = bucket.into_iter().fold(fault, ScriptedFault::bucket);
        let fault = key.into_iter().fold(fault, ScriptedFault::key);
        let fault = key_prefix.into_iter().fold(fault, ScriptedFault::key_prefix);
        let fault = parameter.into_iter().fold(fault, ScriptedFault::parameter).after(after);
        let fault = times.into_iter().fold(fault.always(), ScriptedFault::times);
        self.with(|it| it.inject(fault))?.map(Fault).map_err(|error| InvalidInputError::new_err(error.to_string()))
    }

    fn clear_faults(&self) -> PyResult<()> {
        self.with(server::Server::clear_faults)
    }

    fn requests(&self) -> PyResult<Vec<LoggedRequest>> {
        Ok(self.with(server::Server::requests)?.into_iter().map(LoggedRequest).collect())
    }

    fn clear_requests(&self) -> PyResult<()> {
        self.with(server::Server::clear_requests)
    }

    fn close(&self, py: Python<'_>) {
        let server = self.0.own().and_then(|server| lock(server).take());
        py.detach(|| drop(server));
    }
}

#[pymethods]
impl Fault {
    /// How many requests it has struck.
    #[getter]
    fn hits(&self) -> u64 {
        self.0.hits()
    }
}

#[pymethods]
impl LoggedRequest {
    #[getter]
    fn method(&self) -> &str {
        self.0.method()
    }

    #[getter]
    fn target(&self) -> &str {
        self.0.target()
    }

    #[getter]
    fn status(&self) -> u16 {
        self.0.status()
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.0.header(name)
    }
}

/// The server takes only codes that last for ever, so each distinct one is kept once.
fn interned(code: String) -> &'static str {
    static CODES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut codes = lock(&CODES);
    let code = codes.get(&*code).copied().unwrap_or_else(|| code.leak());
    codes.insert(code);
    code
}
