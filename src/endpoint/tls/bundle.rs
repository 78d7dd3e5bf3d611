//! A file of certificates, as OpenSSL reads it.

use crate::BoxError;
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use std::fs::File;
use std::io::Read;
use std::path::Path;

const BUNDLE_MAX_BYTES: u64 = 16 << 20;
/// OpenSSL's other labels, which rustls skips. Behind the certificate may follow what it is trusted for.
const OTHER_LABELS: [&str; 2] = ["TRUSTED CERTIFICATE", "X509 CERTIFICATE"];

const TRUSTED_USES: u8 = 0x30;
const REJECTED_USES: u8 = 0xa0;
/// The encoded identifiers serverAuth and anyExtendedKeyUsage.
const SERVER_USES: [&[u8]; 2] = [&[0x2b, 6, 1, 5, 5, 7, 3, 1], &[0x55, 0x1d, 0x25, 0]];

pub(super) fn read(path: &Path) -> Result<Vec<CertificateDer<'static>>, BoxError> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(BUNDLE_MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > BUNDLE_MAX_BYTES {
        return Err("it is over 16 MiB".into());
    }
    let text = String::from_utf8_lossy(&bytes);
    // A byte-order mark would hide the certificate behind it, and files that were joined have one each.
    let text = text.replace('\u{feff}', "");
    let mut certificates: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>()?;
    let mut lines = text.split(['\r', '\n']).map(str::trim_end);
    while let Some(line) = lines.next() {
        let label = line.strip_prefix("-----BEGIN ").and_then(|rest| rest.strip_suffix("-----"));
        if label.is_some_and(|label| OTHER_LABELS.contains(&label)) {
            let encoded: String = lines.by_ref().take_while(|line| !line.starts_with("-----END ")).collect();
            certificates.extend(for_servers(&BASE64_STANDARD.decode(encoded)?));
        }
    }
    Ok(certificates)
}

/// The certificate at the start of `block`, unless the settings behind it rule out servers or cannot be read.
fn for_servers(block: &[u8]) -> Option<CertificateDer<'static>> {
    let (certificate, settings) = match elements(block)?[..] {
        [certificate] => (certificate, Vec::new()),
        [certificate, settings] => (certificate, elements(settings.contents)?),
        _ => return None,
    };
    for list in settings.iter().filter(|list| matches!(list.tag, TRUSTED_USES | REJECTED_USES)) {
        let has_servers = elements(list.contents)?.iter().any(|id| SERVER_USES.contains(&id.contents));
        if has_servers != (list.tag == TRUSTED_USES) {
            return None;
        }
    }
    Some(certificate.whole.to_vec().into())
}

#[derive(Clone, Copy)]
struct Element<'a> {
    tag: u8,
    contents: &'a [u8],
    whole: &'a [u8],
}

/// Splits DER into the elements of its top level.
fn elements(mut der: &[u8]) -> Option<Vec<Element<'_>>> {
    let mut found = Vec::new();
    while let [tag, first, rest @ ..] = der {
        let (len, rest) = match usize::from(*first) {
            short @ ..=0x7f => (short, rest),
            long @ 0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(long - 0x80)?;
                (digits.iter().fold(0, |len, &digit| len << 8 | usize::from(digit)), rest)
            }
            _ => return None,
        };
        let (contents, rest) = rest.split_at_checked(len)?;
        found.push(Element { tag: *tag, contents, whole: &der[..der.len() - rest.len()] });
        der = rest;
    }
    der.is_empty().then_some(found)
}
