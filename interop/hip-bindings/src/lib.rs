//! objring's HIP table and constants agree with `hip-sys` (HIP 5.4) and `cubecl-hip-sys` (HIP 7).
//! Run `cargo test` in this folder, so that cargo finds `.cargo/config.toml`.
#![cfg(test)]

use cubecl_hip_sys as hip_7;
use hip_sys::hiprt as hip_5;
use std::collections::BTreeMap;

const COMMON: &str = include_str!("../../../runtime/src/gpu/api.rs");
const TABLE: &str = include_str!("../../../runtime/src/gpu/hip.rs");

/// What makes no difference to a call: an alias, the sign of an enum, and what a handle points to.
const SPELLINGS: [(&str, &str); 17] = [
    ("unsafe extern \"C\" fn", "fn"),
    ("*const", "*mut"),
    ("core::ffi::", ""),
    ("hip_runtime_sys::bindings::", ""),
    ("hipError_t", "i32"),
    ("hipStreamCaptureMode", "i32"),
    ("hipPointer_attribute", "i32"),
    ("ihipStream_t", "c_void"),
    ("cubecl_hip_sys::bindings::bindings_60850::", ""),
    ("core::option::Option<", ""),
    (">,", ","),
    ("c_int", "i32"),
    ("c_uint", "i32"),
    ("u32", "i32"),
    ("c_ulonglong", "u64"),
    ("c_char", "i8"),
    ("u8", "i8"),
];

fn plain(signature: &str) -> String {
    SPELLINGS.iter().fold(signature.to_owned(), |text, (from, to)| text.replace(from, to))
}

/// The functions of HIP itself in our table, with their types.
fn ours() -> BTreeMap<&'static str, String> {
    let callback = COMMON.split_once("type Callback = ").unwrap().1.split_once(';').unwrap().0;
    let callback =
        ["stream: ", "status: ", "argument: "].iter().fold(callback.to_owned(), |it, name| it.replace(name, ""));
    let table = TABLE.split_once("function_table!(").unwrap().1.split_once("\n});").unwrap().0;
    let entries = table.split("fn ").skip(1).map(|entry| entry.split_once(';').unwrap().0.split_once('(').unwrap());
    let entries = entries.filter(|(name, _)| name.starts_with("hip"));
    entries.map(|(name, rest)| (name, plain(&format!("fn({}", rest.replace("Callback", &callback))))).collect()
}

/// The closure is never called, so nothing is linked.
fn type_of<F>(_: impl Fn() -> F) -> String {
    plain(std::any::type_name::<F>())
}

macro_rules! theirs {
    ($bindings:ident: $($name:ident $arguments:tt)*) => {
        BTreeMap::from([$((stringify!($name), type_of(|| $bindings::$name as unsafe extern "C" fn $arguments -> _))),*])
    };
}

macro_rules! in_every_version {
    ($($which:tt)*) => {
        theirs!($($which)*
            hipInit(_) hipRuntimeGetVersion(_) hipGetErrorName(_) hipGetDeviceCount(_) hipDeviceGet(_, _)
            hipDeviceGetName(_, _, _) hipDeviceGetPCIBusId(_, _, _) hipSetDevice(_) hipGetDevice(_) hipMalloc(_, _)
            hipFree(_) hipHostRegister(_, _, _) hipHostUnregister(_) hipMemcpyHtoDAsync(_, _, _, _)
            hipMemcpyDtoHAsync(_, _, _, _) hipStreamCreateWithFlags(_, _) hipStreamDestroy(_)
            hipStreamAddCallback(_, _, _, _) hipStreamQuery(_) hipStreamSynchronize(_)
            hipThreadExchangeStreamCaptureMode(_)
        )
    };
}

fn constant(name: &str) -> u32 {
    let declaration = COMMON.split_once(&format!("const {name}: ")).unwrap().1;
    declaration.split(['=', ';']).nth(1).unwrap().trim().parse().unwrap()
}

#[test]
fn hip_sys_agrees() {
    let mut ours = ours();
    ours.remove("hipPointerSetAttribute").expect("it is newer than HIP 5.4");
    assert_eq!(ours, in_every_version!(hip_5:));
    assert_eq!(constant("NOT_READY"), hip_5::hipError_t::hipErrorNotReady as u32);
    assert_eq!(constant("STREAM_NON_BLOCKING"), hip_5::hipStreamNonBlocking);
}

#[test]
fn cubecl_hip_sys_agrees() {
    let mut theirs = in_every_version!(hip_7:);
    theirs.extend(theirs!(hip_7: hipPointerSetAttribute(_, _, _)));
    assert_eq!(ours(), theirs);
    assert_eq!(constant("NOT_READY"), hip_7::hipError_t_hipErrorNotReady);
    assert_eq!(constant("STREAM_NON_BLOCKING"), hip_7::hipStreamNonBlocking);
    assert_eq!(constant("CAPTURE_RELAXED"), hip_7::hipStreamCaptureMode_hipStreamCaptureModeRelaxed);
    assert_eq!(constant("DEINITIALISED"), hip_7::hipError_t_hipErrorDeinitialized);
}
