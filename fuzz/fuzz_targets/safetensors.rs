//! A safetensors header. The tensors of one that passes must account for every byte of their file.

#![no_main]

use objring::fuzzing::safetensors::parse;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let _ = parse(input, input.len() as u64);

    // A fuzzer would seldom get the length in front right.
    let start = [&(input.len() as u64).to_le_bytes(), input].concat();
    for data_len in [0, 1, 8, 24, u64::MAX - start.len() as u64] {
        let Ok(header) = parse(&start, start.len() as u64 + data_len) else { continue };
        assert_eq!(header.tensors.iter().map(|tensor| tensor.size()).sum::<u64>(), data_len);
        for tensor in &header.tensors {
            let elements = tensor.shape().iter().map(|&length| length as u128).product::<u128>();
            assert_eq!(elements * u128::from(tensor.dtype().bits()), u128::from(tensor.size()) * 8);
            assert_eq!(header.tensors.iter().filter(|other| other.name() == tensor.name()).count(), 1);
        }
    }
});
