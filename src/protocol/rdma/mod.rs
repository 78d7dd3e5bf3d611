//! S3 over RDMA with no I/O and no clock: tokens, replies, and what each dialect can carry.

pub mod dialect;
pub mod reply;
pub mod session;
#[cfg(test)]
mod tests;
pub mod token;

/// Reads exactly `digits` hexadecimal digits, in either case.
pub fn fixed_hex(text: &str, digits: usize) -> Option<u64> {
    bare_hex(text).filter(|_| text.len() == digits)
}

/// Reads hexadecimal digits and nothing else: `from_str_radix` would also take a sign.
pub fn bare_hex(text: &str) -> Option<u64> {
    text.bytes().all(|byte| byte.is_ascii_hexdigit()).then(|| u64::from_str_radix(text, 16).ok())?
}
