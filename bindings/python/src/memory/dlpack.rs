//! Exports by DLPack, in its versioned form and the older one.

use super::export::{Export, not_contiguous};
use crate::failure::InvalidTypeError;
use objring::GpuVendor;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use std::ffi::{CStr, c_void};
use std::slice;

const VERSIONED: &CStr = c"dltensor_versioned";
const UNVERSIONED: &CStr = c"dltensor";
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

/// `DLTensor`, with which a `DLManagedTensor` starts.
#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLManagedTensorVersioned`.
#[repr(C)]
struct Versioned {
    major: u32,
    minor: u32,
    context: *mut c_void,
    deleter: *mut c_void,
    flags: u64,
    tensor: Tensor,
}

/// The keeper is the capsule. It is never marked as used, so its own destructor calls the deleter, on a Python thread.
pub fn export(object: &Bound<'_, PyAny>) -> PyResult<Export> {
    let capsule = capsule_of(object)?;
    let (tensor, flags) = if capsule.is_valid_checked(Some(VERSIONED)) {
        let managed = capsule.pointer_checked(Some(VERSIONED))?.cast::<Versioned>();
        // SAFETY: every version of the structure starts with its major number.
        if unsafe { managed.cast::<u32>().read() } != 1 {
            return Err(InvalidTypeError::new_err("its DLPack version is not 1"));
        }
        // SAFETY: a capsule of this name and version holds this structure, for as long as it lives.
        let managed = unsafe { managed.as_ref() };
        (&managed.tensor, managed.flags)
    } else {
        // SAFETY: a capsule of this name holds a structure that starts with the tensor.
        (unsafe { capsule.pointer_checked(Some(UNVERSIONED))?.cast::<Tensor>().as_ref() }, 0)
    };
    let gpu = vendor_of(tensor.device_type)?.map(|vendor| (vendor, tensor.device_id as usize));
    let (address, len) = (tensor.data.expose_provenance().wrapping_add(tensor.byte_offset as usize), tensor.len()?);
    if len > 0 && tensor.data.is_null() {
        return Err(InvalidTypeError::new_err("it has no memory"));
    }
    let is_writable = flags & (READ_ONLY | IS_COPIED) == 0;
    Ok(Export { keeper: capsule.into_any().unbind(), address, len, gpu, is_writable })
}

fn capsule_of<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyCapsule>> {
    let py = object.py();
    let needs_gradients = object.getattr_opt(intern!(py, "requires_grad"))?.map_or(Ok(false), |it| it.is_truthy())?;
    // Torch exports no tensor that needs gradients. The detached one has the same memory.
    let object = if needs_gradients { object.call_method0("detach")? } else { object.clone() };
    // Torch would export such a view's memory, and leave out the sign.
    if object.getattr_opt(intern!(py, "is_neg"))?.map_or(Ok(false), |is_neg| is_neg.call0()?.is_truthy())? {
        return Err(InvalidTypeError::new_err("it is a negated view: use resolve_neg()"));
    }
    let (device_type, _): (i32, i32) = object.call_method0(intern!(py, "__dlpack_device__"))?.extract()?;
    // The producer makes the default stream wait for its work, and a transfer waits for that stream.
    let stream = vendor_of(device_type)?.map(|vendor| i32::from(vendor == GpuVendor::Cuda));

    let (old, new) = (PyDict::new(py), PyDict::new(py));
    old.set_item(intern!(py, "stream"), stream)?;
    new.set_item(intern!(py, "stream"), stream)?;
    new.set_item(intern!(py, "max_version"), (1, 0))?;
    new.set_item(intern!(py, "copy"), false)?;
    let capsule = match object.call_method(intern!(py, "__dlpack__"), (), Some(&new)) {
        Err(error) if error.is_instance_of::<PyTypeError>(py) => object.call_method("__dlpack__", (), Some(&old)),
        versioned => versioned,
    };
    Ok(capsule?.cast_into()?)
}

/// `None` is the host, whose memory a GPU may have pinned.
fn vendor_of(device_type: i32) -> PyResult<Option<GpuVendor>> {
    match device_type {
        1 | 3 | 11 => Ok(None),
        2 | 13 => Ok(Some(GpuVendor::Cuda)),
        10 => Ok(Some(GpuVendor::Hip)),
        _ => Err(InvalidTypeError::new_err(format!("its DLPack device type {device_type} is not CPU, CUDA or ROCm"))),
    }
}

impl Tensor {
    /// Its bytes, if they are one run in C's order.
    fn len(&self) -> PyResult<usize> {
        let malformed = || InvalidTypeError::new_err("its shape is malformed");
        let ndim = usize::try_from(self.ndim).map_err(|_| malformed())?;
        // SAFETY: each array that is there has `ndim` numbers, and lives as long as the tensor.
        let numbers = |at: *const i64| if at.is_null() { &[][..] } else { unsafe { slice::from_raw_parts(at, ndim) } };
        let (shape, strides) = (numbers(self.shape), numbers(self.strides));
        if shape.len() != ndim || shape.iter().any(|&extent| extent < 0) {
            return Err(malformed());
        }
        if shape.contains(&0) {
            return Ok(0);
        }
        let mut elements: i64 = 1;
        for (axis, &extent) in shape.iter().enumerate().rev() {
            if extent > 1 && strides.get(axis).is_some_and(|&stride| stride != elements) {
                return Err(not_contiguous());
            }
            elements = elements.checked_mul(extent).ok_or_else(malformed)?;
        }
        match i64::from(self.bits) * i64::from(self.lanes) {
            bits if bits % 8 == 0 => elements.checked_mul(bits / 8).map(|len| len as usize).ok_or_else(malformed),
            _ => Err(InvalidTypeError::new_err("its elements are not whole bytes: view it as uint8")),
        }
    }
}
