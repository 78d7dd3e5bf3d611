//! The Rust client of one process, with a method for each kind of call. `objring.Client` documents them.

use super::arguments::{bucket_url, count, pairs, seconds};
use super::options::{Options, apply};
use super::read::{Read, fill_slice};
use super::slice::Slice;
use super::{Model, OpenObject, Rounds, Upload, folders, get_many, write};
use crate::exit::Enrolment;
use crate::failure::{Failure, InvalidInputError, Result};
use crate::memory::{Borrower, Export};
use crate::process_local::ProcessLocal;
use crate::results::counters;
use crate::running::{Call, Stream};
use futures_util::TryFutureExt;
use objring::{Client, ClientBuilder, Control, Credentials, List, ListVersions, Method};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::path::PathBuf;

type Any<'a, 'py> = &'a Bound<'py, PyAny>;
type Keywords<'a, 'py> = &'a Bound<'py, PyDict>;
/// The access key's id, its secret and a session token.
type Keys = (String, String, Option<String>);

/// Makes calls, and begins none.
#[pyclass(frozen, module = "objring._native")]
pub struct Engine {
    borrower: ProcessLocal<Borrower>,
    _enrolment: Enrolment,
}

impl Engine {
    fn client(&self) -> PyResult<&Client> {
        Ok(&self.borrower.get()?.client)
    }

    fn read(&self, url: &str, options: Keywords) -> Result<Read> {
        Ok(Read { client: self.client()?.clone(), location: url.parse()?, options: Options::of_read(options)? })
    }
}

#[pymethods]
impl Engine {
    #[new]
    fn new(
        py: Python<'_>,
        settings: Vec<(String, String)>,
        keys: Option<Keys>,
        workers: Option<usize>,
    ) -> Result<Engine> {
        let mut builder = workers.into_iter().fold(ClientBuilder::from_env(), ClientBuilder::one_of_workers);
        if let Some((id, secret, token)) = keys {
            builder =
                builder.credentials(token.into_iter().fold(Credentials::new(id, secret), Credentials::session_token));
        }
        let builder = settings.iter().try_fold(builder, |builder, (name, value)| builder.set(name, value))?;
        let client = py.detach(|| builder.build())?;
        Ok(Engine { _enrolment: Enrolment::new(&client), borrower: ProcessLocal::new(Borrower::new(client)) })
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let counters = counters(py, &self.client()?.snapshot())?;
        counters.set_item("driver", self.client()?.driver().driver().to_string())?;
        Ok(counters)
    }

    fn close(&self, patience: f64) -> Result<Call> {
        let (client, patience) = (self.client()?.clone(), seconds("patience", patience)?);
        Ok(Call::new(async move { client.close(patience).await }))
    }

    fn head(&self, url: &str, options: Keywords) -> Result<Call> {
        Ok(Call::new(Options::of_read(options)?.head(self.client()?, url).into_future()))
    }

    fn get(&self, url: &str, start: Any, end: Any, options: Keywords) -> Result<Call> {
        Ok(Call::new(self.read(url, options)?.into_data(Slice::new(start, end)?)))
    }

    fn get_bytes(&self, url: &str, start: Any, end: Any, options: Keywords) -> Result<Call> {
        Ok(Call::new(self.read(url, options)?.into_bytes(Slice::new(start, end)?)))
    }

    fn get_into(&self, url: &str, destination: Any, start: Any, end: Any, options: Keywords) -> Result<Call> {
        let (get, slice, mut loans) =
            (self.read(url, options)?.get(), Slice::new(start, end)?, self.borrower.get()?.loans());
        let filling = fill_slice(options.py(), &mut loans, get, slice, Export::destination(destination)?)?;
        Ok(Call::with_loans(loans, filling))
    }

    fn get_ranges(&self, url: &str, ranges: Any, merge_gap: Option<i128>, options: Keywords) -> Result<Call> {
        self.read(url, options)?.ranges(ranges, merge_gap.map(|gap| count("merge_gap", gap)).transpose()?)
    }

    fn get_ranges_into(
        &self,
        url: &str,
        destinations: Any,
        merge_gap: Option<i128>,
        options: Keywords,
    ) -> Result<Call> {
        let merge_gap = merge_gap.map(|gap| count("merge_gap", gap)).transpose()?;
        self.read(url, options)?.scatter(self.borrower.get()?, destinations, merge_gap)
    }

    fn get_many(&self, items: Any, window: i128, options: Keywords) -> Result<Stream> {
        get_many::into_new_memory(self.client()?, items, window, Options::of_read(options)?)
    }

    fn get_many_into(&self, items: Any, return_exceptions: bool, options: Keywords) -> Result<Call> {
        get_many::into_destinations(self.borrower.get()?, items, return_exceptions, &Options::of_read(options)?)
    }

    fn download(&self, url: &str, path: PathBuf, options: Keywords) -> Result<Call> {
        let control = Control::new();
        let saving = self.read(url, options)?.get().control(&control).to_file(path);
        Ok(Call::new(saving.map_ok(|saved| saved.info().clone())).watched_by(control))
    }

    fn open(&self, url: &str, options: Keywords, inherited: Option<&OpenObject>) -> Result<Call> {
        Ok(OpenObject::open(self.borrower.get()?.clone(), self.read(url, options)?, inherited))
    }

    fn put(&self, url: &str, data: Any, options: Keywords) -> Result<Call> {
        let (location, options, mut loans) = (url.parse()?, Options::of_write(options)?, self.borrower.get()?.loans());
        let pieces = write::lend(data.py(), &mut loans, write::exports(data)?)?;
        Ok(Call::with_loans(loans, write::put(self.client()?, location, pieces, &options)))
    }

    fn put_many(&self, items: Any, options: Keywords) -> PyResult<Rounds> {
        Rounds::of_puts(self.borrower.get()?.clone(), items, Options::of_write(options)?)
    }

    fn upload(&self, path: PathBuf, url: &str, options: Keywords) -> Result<Call> {
        let (options, control) = (Options::of_write(options)?, Control::new());
        let put = apply!(self.client()?.put_file(url, path), options; conditions, attributes).control(&control);
        let writing = put.into_future().map_err(move |error| Failure::of_write(error, options.creates()));
        Ok(Call::new(writing).watched_by(control))
    }

    fn writer(&self, url: &str, size: Option<i128>, options: Keywords) -> Result<Upload> {
        let size = size.map(|size| count("size", size)).transpose()?;
        Upload::start(self.borrower.get()?.clone(), url.parse()?, size, &Options::of_write(options)?)
    }

    fn copy(
        &self,
        source: &str,
        destination: &str,
        source_version_id: Option<String>,
        options: Keywords,
    ) -> Result<Call> {
        let options = Options::of_write(options)?;
        let copy = apply!(self.client()?.copy(source, destination), options; conditions, attributes);
        let copy = source_version_id.into_iter().fold(copy, |copy, id| copy.source_version(id));
        Ok(Call::new(copy.into_future().map_err(move |error| Failure::of_write(error, options.creates()))))
    }

    fn delete(&self, url: &str, version_id: Option<String>, options: Keywords) -> Result<Call> {
        let options = Options { version_id, ..Options::of_call(options)? };
        Ok(Call::new(apply!(self.client()?.delete(url), options; version).into_future()))
    }

    fn delete_many(&self, urls: Any) -> PyResult<Rounds> {
        Rounds::of_deletions(self.borrower.get()?.clone(), urls)
    }

    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn sync(
        &self,
        source: PathBuf,
        destination: PathBuf,
        delete: bool,
        compare: &str,
        exclude: Any,
        include: Any,
        dry_run: bool,
    ) -> Result<Call> {
        // As text, each is a URL or else a path.
        let sync = self.client()?.sync(source.as_os_str(), destination.as_os_str()).dry_run(dry_run);
        let sync = sync.compare(folders::comparison(compare)?).filter(folders::filter(exclude, include)?);
        Ok(Call::new(if delete { sync.delete() } else { sync }.into_future()))
    }

    fn presign(
        &self,
        url: &str,
        method: &str,
        expires_in: f64,
        version_id: Option<String>,
        query: Option<Any>,
        options: Keywords,
    ) -> Result<Call> {
        let method = Method::from_bytes(method.to_ascii_uppercase().as_bytes())
            .map_err(|_| InvalidInputError::new_err(format!("{method:?} is not an HTTP method")))?;
        let options = Options { version_id, ..Options::of_call(options)? };
        let presign = self.client()?.presign(url).method(method).expires_in(seconds("expires_in", expires_in)?);
        let query = query.map(|query| pairs("query", query)).transpose()?.unwrap_or_default();
        let presign = query.into_iter().fold(presign, |presign, (name, value)| presign.query(name, value));
        Ok(Call::new(apply!(presign, options; version).into_future()))
    }

    fn list(
        &self,
        prefix: &str,
        delimiter: Option<String>,
        start_after: Option<String>,
        page_size: Option<i128>,
        options: Keywords,
    ) -> Result<Stream> {
        let list = apply!(self.client()?.list(prefix), Options::of_call(options)?;);
        let list = start_after.into_iter().fold(delimiter.into_iter().fold(list, List::delimiter), List::start_after);
        let page_size = page_size.map(|keys| count("page_size", keys)).transpose()?;
        Ok(Stream::of(page_size.into_iter().fold(list, List::page_size).stream(), page_size))
    }

    fn list_versions(&self, prefix: &str, delimiter: Option<String>, options: Keywords) -> Result<Stream> {
        let list = apply!(self.client()?.list_versions(prefix), Options::of_call(options)?;);
        Ok(Stream::of(delimiter.into_iter().fold(list, ListVersions::delimiter).stream(), None))
    }

    fn list_buckets(&self, options: Keywords) -> Result<Stream> {
        Ok(Stream::of(apply!(self.client()?.list_buckets(), Options::of_call(options)?;).stream(), None))
    }

    fn create_bucket(&self, bucket: &str, options: Keywords) -> Result<Call> {
        let create = self.client()?.create_bucket(bucket_url(bucket));
        Ok(Call::new(apply!(create, Options::of_call(options)?;).into_future()))
    }

    fn delete_bucket(&self, bucket: &str, options: Keywords) -> Result<Call> {
        let delete = self.client()?.delete_bucket(bucket_url(bucket));
        Ok(Call::new(apply!(delete, Options::of_call(options)?;).into_future()))
    }

    fn open_model(&self, url: &str) -> Result<Call> {
        Ok(Model::open(self.client()?.clone(), url.parse()?))
    }

    fn load_tensors(&self, model: &Model, placements: Any) -> Result<Call> {
        model.load(self.borrower.get()?, placements)
    }
}
