//! The engine's safetensors loader, for `objring.safetensors`.

use super::read::refuse_overlap;
use crate::failure::Result;
use crate::memory::{Borrower, Destination, Export};
use crate::running::Call;
use futures_util::TryStreamExt;
use objring::safetensors::{self, Placement};
use objring::{Client, Location};
use pyo3::prelude::*;
use std::collections::BTreeMap;
use std::future::ready;

/// The dimension, and the start and end along it.
type Cut = (usize, usize, usize);

/// The headers of a model. Any client can load from it, in a forked child too.
#[pyclass(frozen, module = "objring._native")]
pub struct Model(safetensors::Model);

impl Model {
    pub fn open(client: Client, location: Location) -> Call {
        Call::new(async move { safetensors::Model::open(&client, location).await.map(Model) })
    }

    pub fn load(&self, borrower: &Borrower, items: &Bound<'_, PyAny>) -> Result<Call> {
        let mut wanted = Vec::new();
        for item in items.try_iter()? {
            let (name, memory, cut): (String, Bound<'_, PyAny>, Option<Cut>) = item?.extract()?;
            wanted.push((name, cut, Export::destination(&memory)?));
        }
        refuse_overlap(wanted.iter().map(|(.., export)| export))?;
        let (mut loans, mut placements) = (borrower.loans(), Vec::new());
        for (name, cut, export) in wanted {
            let whole = match loans.destination(items.py(), export)? {
                Destination::Host(buffer) => Placement::host_buffer(name, buffer),
                Destination::Gpu(buffer) => Placement::gpu_buffer(name, buffer),
            };
            placements.push(cut.into_iter().fold(whole, |whole, (axis, start, end)| whole.slice(axis, start..end)));
        }
        let load = self.0.load(placements).client(&borrower.client);
        Ok(Call::with_loans(loans, async move { Ok(load.stream().try_for_each(|_| ready(Ok(()))).await?) }))
    }
}

#[pymethods]
impl Model {
    /// Each one's name, element type and shape.
    #[getter]
    fn tensors(&self) -> Vec<(&str, String, Vec<usize>)> {
        self.0.tensors().iter().map(|it| (it.name(), it.dtype().to_string(), it.shape().to_vec())).collect()
    }

    #[getter]
    fn metadata(&self) -> &BTreeMap<String, String> {
        self.0.metadata()
    }
}
