//! Our function types and constants, and the doubles' codes, are those of the vendors' headers.
//!
//! The facts are read from the source text, so none can be left out. Each becomes a static assertion for a compiler.

use std::io::Write;
use std::process::{Command, Stdio};

const COMMON: &str = include_str!("../../runtime/src/gpu/api.rs");
const CUDA: &str = include_str!("../../runtime/src/gpu/cuda.rs");
const HIP: &str = include_str!("../../runtime/src/gpu/hip.rs");
const DOUBLE: [&str; 2] = [include_str!("../support/gpu/core.h"), include_str!("../support/gpu/control.c")];

/// Each of our constants, and its names in CUDA and in HIP.
const CONSTANTS: [(&str, &str, Option<&str>); 8] = [
    ("NOT_SUPPORTED", "CUDA_ERROR_NOT_SUPPORTED", Some("hipErrorNotSupported")),
    ("POINTER_SYNC_MEMOPS", "CU_POINTER_ATTRIBUTE_SYNC_MEMOPS", Some("HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS")),
    ("CONTEXT_SYNC_MEMOPS", "CU_CTX_SYNC_MEMOPS", None),
    ("DEINITIALISED", "CUDA_ERROR_DEINITIALIZED", Some("hipErrorDeinitialized")),
    ("CAPTURE_RELAXED", "CU_STREAM_CAPTURE_MODE_RELAXED", Some("hipStreamCaptureModeRelaxed")),
    ("NOT_READY", "CUDA_ERROR_NOT_READY", Some("hipErrorNotReady")),
    ("STREAM_NON_BLOCKING", "CU_STREAM_NON_BLOCKING", Some("hipStreamNonBlocking")),
    ("RANGE_HANDLE_DMA_BUF", "CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD", None),
];

/// What older headers lack, and the condition on those that have it.
const NEWER: [(&str, &str); 3] = [
    ("cuCtxSetFlags", "CUDA_VERSION >= 12010"),
    ("CU_CTX_SYNC_MEMOPS", "CUDA_VERSION >= 12010"),
    ("hipPointerSetAttribute", "HIP_VERSION_MAJOR >= 6"),
];

/// Types match if they are the same, but that we write an enum as an integer and a handle as a pointer to void.
const MATCHING: &str = "#include <cstddef>
#include <cstdint>
#include <type_traits>
using c_void = void; using c_char = char; using c_int = int; using c_uint = unsigned;
using c_ulonglong = unsigned long long; using u64 = uint64_t; using usize = size_t;
template <class A, class B> constexpr bool matches = [] {
    if constexpr (std::is_enum_v<B>) return std::is_integral_v<A> && sizeof(A) == sizeof(B);
    else return std::is_same_v<A, B>;
}();
template <class A, class B> constexpr bool matches<A *, B *> = (std::is_void_v<A> && std::is_class_v<B>) || matches<A, B>;
template <class R, class... A, class S, class... B>
constexpr bool matches<R(A...), S(B...)> = matches<R, S> && (matches<A, B> && ...);
";

fn c_type(rust: &str) -> String {
    match (rust.strip_prefix("*mut "), rust.strip_prefix("*const ")) {
        (Some(pointee), _) => c_type(pointee) + " *",
        (_, Some(pointee)) => c_type(pointee) + " const *",
        _ if rust == "Callback" => {
            let (_, rest) = COMMON.split_once("type Callback = unsafe extern \"C\" fn(").unwrap();
            format!("std::add_pointer_t<{}>", function_type(rest.split_once(';').unwrap().0))
        }
        _ => rust.to_owned(),
    }
}

/// Translates `A, name: B) -> R`.
fn function_type(signature: &str) -> String {
    let (arguments, result) = signature.split_once(')').unwrap();
    let arguments: Vec<_> = arguments.split(", ").map(|it| c_type(it.rsplit(": ").next().unwrap())).collect();
    format!("{} ({})", result.strip_prefix(" -> ").map_or("void".into(), c_type), arguments.join(", "))
}

/// One fact for each function of the table in `source`.
fn function_types(source: &str) -> Vec<String> {
    let table = source.split_once("function_table!(").unwrap().1.split_once("\n});").unwrap().0;
    let functions = table.split("fn ").skip(1).map(|entry| entry.split_once(';').unwrap().0.split_once('(').unwrap());
    functions.map(|(name, signature)| format!("matches<{}, decltype({name})>", function_type(signature))).collect()
}

fn constants(cuda: bool) -> Vec<String> {
    let declared = COMMON.lines().filter_map(|line| line.strip_prefix("pub(super) const ")?.split_once(": "));
    let facts = declared.filter_map(|(name, rest)| {
        let (_, in_cuda, in_hip) = CONSTANTS.iter().find(|known| known.0 == name).expect(name);
        let value = rest.split_once(" = ").unwrap().1.trim_end_matches(';');
        Some(format!("{} == {value}", if cuda { in_cuda } else { in_hip.as_ref()? }))
    });
    facts.collect()
}

/// The doubles' enum of results, and a fact for each name that they give one.
fn codes_of_the_double(cuda: bool) -> (&'static str, Vec<String>) {
    let start = DOUBLE[0].find("enum {").unwrap();
    let rows = DOUBLE[1].lines().filter_map(|line| line.trim().strip_prefix('{')?.strip_suffix("\"},"));
    let facts = rows.map(|row| {
        let names: Vec<&str> = row.split(", ").map(|name| name.trim_matches('"')).collect();
        format!("(int){} == (int){}", names[0], names[if cuda { 1 } else { 2 }])
    });
    (DOUBLE[0][start..].split_inclusive("};").next().unwrap(), facts.collect())
}

fn assert_true_in_cxx(includes: &str, facts: &[String]) {
    let assertion = |fact: &String| {
        let condition = NEWER.iter().find(|(name, _)| fact.contains(name)).map_or("1", |(_, condition)| condition);
        format!("#if {condition}\nstatic_assert({fact}, \"{fact}\");\n#endif\n")
    };
    let assertions: String = facts.iter().map(assertion).collect();
    let mut compiler = Command::new("c++");
    let mut compiler =
        compiler.args(["-std=c++17", "-fsyntax-only", "-xc++", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(format!("{includes}\n{MATCHING}{assertions}").as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success(), "the compiler disagrees");
}

fn fetched(path: &str) -> String {
    let folder = std::env::var("OBJRING_GPU_HEADERS").expect("set OBJRING_GPU_HEADERS as .ci/run does");
    format!("#include \"{folder}/{path}\"")
}

#[test]
#[ignore = "needs c++ and NVIDIA's cuda.h"]
fn cuda() {
    let ((codes, of_the_double), functions) = (codes_of_the_double(true), function_types(CUDA));
    assert!(functions.len() >= 24 && of_the_double.len() >= 11);
    let includes = fetched("targets/x86_64-linux/include/cuda.h") + "\n" + codes;
    assert_true_in_cxx(&includes, &[functions, constants(true), of_the_double].concat());
}

#[test]
#[ignore = "needs c++, libamdhip64-dev and the headers of HSA 6"]
fn hip() {
    let ((codes, of_the_double), functions) = (codes_of_the_double(false), function_types(HIP));
    assert!(functions.len() >= 21 && of_the_double.len() >= 11);
    // As C has it, without the overloads that would make a name ambiguous.
    let hip = "#define __HIP_PLATFORM_AMD__\n#define __HIP_DISABLE_CPP_FUNCTIONS__\n#include <hip/hip_runtime_api.h>\n";
    let includes = format!("{hip}{}\n{codes}", fetched("include/hsa/hsa_ext_amd.h"));
    assert_true_in_cxx(&includes, &[functions, constants(false), of_the_double].concat());
}
