//! AES-256-GCM with a random nonce. A value is bound to its place, so it cannot be moved to another.

use bytes::Bytes;
use lakeyard_protocol::FaultKind;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Result, SecretsError};

pub struct Cipher(LessSafeKey);

#[derive(Serialize, Deserialize)]
pub struct Sealed {
    nonce: [u8; NONCE_LEN],
    bytes: Bytes,
}

impl Cipher {
    pub fn new(key: &str) -> Self {
        let key = UnboundKey::new(&AES_256_GCM, &Sha256::digest(key));
        Self(LessSafeKey::new(key.expect("a SHA-256 digest is as long as an AES-256 key")))
    }

    pub fn seal(&self, place: &str, plain: &[u8]) -> Result<Sealed> {
        let (nonce, mut bytes) = (rand::random(), plain.to_vec());
        self.0
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(place),
                &mut bytes,
            )
            .map_err(|error| FaultKind::Internal.because(error))?;
        Ok(Sealed { nonce, bytes: bytes.into() })
    }

    pub fn open(&self, place: &str, sealed: Sealed) -> Result<Vec<u8>> {
        let (nonce, mut bytes) =
            (Nonce::assume_unique_for_key(sealed.nonce), sealed.bytes.to_vec());
        let plain = self.0.open_in_place(nonce, Aad::from(place), &mut bytes);
        plain.map(|plain| plain.to_vec()).map_err(|_| SecretsError::WrongKey)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_opens_only_with_its_key_and_in_its_place() {
        let cipher = Cipher::new("one key");
        let sealed = || cipher.seal("here", b"hunter2").unwrap();
        assert_eq!(cipher.open("here", sealed()).unwrap(), b"hunter2");
        assert!(cipher.open("there", sealed()).is_err());
        assert!(Cipher::new("another key").open("here", sealed()).is_err());
        assert_ne!(sealed().bytes, sealed().bytes);
    }
}
