//! The key of Signature Version 4A, whose signatures are good in every region: ECDSA on the curve P-256.

use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};

pub const ALGORITHM: &str = "AWS4-ECDSA-P256-SHA256";

/// The order of the curve, less 2, in its upper and lower half.
const CANDIDATE_MAX: (u128, u128) =
    (0xffff_ffff_0000_0000_ffff_ffff_ffff_ffff, 0xbce6_faad_a717_9e84_f3b9_cac2_fc63_254f);
/// What comes before the scalar in an `ECPrivateKey` of RFC 5915 that holds nothing else.
const DER_PREFIX: &[u8] = &[0x30, 37, 0x02, 1, 1, 0x04, 32];

pub struct Key(EcdsaKeyPair);

impl Key {
    /// Derives candidates by NIST SP 800-108 in counter mode, until one is in range. One in 2^32 is not.
    pub fn derive(access_key_id: &str, secret: &str) -> Key {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, format!("AWS4A{secret}").as_bytes());
        let candidate = |counter: u8| {
            let (block, bits) = (1u32.to_be_bytes(), 256u32.to_be_bytes());
            let input = [&block[..], ALGORITHM.as_bytes(), &[0], access_key_id.as_bytes(), &[counter], &bits].concat();
            let tag = hmac::sign(&secret, &input);
            let (halves, _) = tag.as_ref().as_chunks::<16>();
            (u128::from_be_bytes(halves[0]), u128::from_be_bytes(halves[1]))
        };
        let (high, low) = (1..=u8::MAX).map(candidate).find(|found| *found <= CANDIDATE_MAX).expect("one is in range");
        let (low, carry) = low.overflowing_add(1);
        let der = [DER_PREFIX, &(high + u128::from(carry)).to_be_bytes(), &low.to_be_bytes()].concat();
        let pair = EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_ASN1_SIGNING, &der);
        Key(pair.expect("the scalar is from 1 to the order less 1"))
    }

    /// In hexadecimal. It differs each time.
    pub fn sign(&self, text: &str) -> String {
        hex::encode(self.0.sign(&SystemRandom::new(), text.as_bytes()).expect("a valid key signs any text"))
    }
}
