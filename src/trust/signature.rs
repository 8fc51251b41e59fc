//! SSH signatures in commit objects, as `git commit -S` writes and `git verify-commit` reads them.

use ed25519_dalek::{Signer as _, VerifyingKey};
use ssh_key::{Algorithm, HashAlg, LineEnding, SshSig};

use super::{PublicKey, SigningKey};

const NAMESPACE: &str = "git";
const HEADER: &str = "gpgsig ";

/// Proof that a key signed a commit. [`Signer::from_commit`] is the only constructor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Signer(PublicKey);

impl Signer {
    /// Returns `None` unless the `commit` object has exactly one signature, and it is a valid ed25519 one.
    pub fn from_commit(commit: &[u8]) -> Option<Self> {
        let (pem, payload) = split_signature(commit)?;
        let signature = SshSig::from_pem(pem).ok()?;
        if signature.namespace() != NAMESPACE || signature.algorithm() != Algorithm::Ed25519 {
            return None;
        }
        let key = PublicKey::from_key_data(signature.public_key()).ok()?;
        let signed_data = SshSig::signed_data(NAMESPACE, signature.hash_alg(), &payload).ok()?;
        let signature = ed25519_dalek::Signature::from_slice(signature.signature_bytes()).ok()?;
        VerifyingKey::from_bytes(&key.0).ok()?.verify_strict(&signed_data, &signature).ok()?;
        Some(Self(key))
    }

    pub fn key(self) -> PublicKey {
        self.0
    }
}

/// Returns the signature header's value, and the commit without that header.
fn split_signature(commit: &[u8]) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut pem = None::<Vec<u8>>;
    let mut payload = Vec::with_capacity(commit.len());
    let (mut in_headers, mut in_signature) = (true, false);
    for line in commit.split_inclusive(|&byte| byte == b'\n') {
        in_headers &= line != b"\n";
        if let Some(first_line) = line.strip_prefix(HEADER.as_bytes()).filter(|_| in_headers) {
            if pem.replace(first_line.to_vec()).is_some() {
                return None;
            }
            in_signature = true;
        } else if let Some(continuation) = line.strip_prefix(b" ").filter(|_| in_signature) {
            pem.as_mut()?.extend(continuation);
        } else {
            in_signature = false;
            payload.extend(line);
        }
    }
    Some((pem?, payload))
}

/// Builds a commit object from `headers` (each ending in a newline), a signature, and `message`.
pub fn sign_commit(key: &SigningKey, headers: &str, message: &str) -> ssh_key::Result<String> {
    let payload = format!("{headers}\n{message}");
    let signed_data = SshSig::signed_data(NAMESPACE, HashAlg::Sha512, payload.as_bytes())?;
    let signature = ssh_key::Signature::new(Algorithm::Ed25519, key.0.sign(&signed_data).to_bytes())?;
    let pem = SshSig::new(key.to_key_data(), NAMESPACE, HashAlg::Sha512, signature)?.to_pem(LineEnding::LF)?;
    Ok(format!("{headers}{HEADER}{}\n\n{message}", pem.trim_end().replace('\n', "\n ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_signed_commit() -> (SigningKey, String) {
        let key = SigningKey::from_seed(&[7; 32]);
        let commit = sign_commit(&key, "tree t\nparent p\n", "subject\ngpgsig quoted\n").unwrap();
        (key, commit)
    }

    #[test]
    fn changing_any_signed_part_invalidates_signature() {
        let (key, commit) = create_signed_commit();
        assert_eq!(Signer::from_commit(commit.as_bytes()).map(Signer::key), Some(key.to_public_key()));
        for (from, to) in [("tree t", "tree u"), ("parent p\n", ""), ("subject", "Subject"), ("quoted", "x")] {
            assert_eq!(Signer::from_commit(commit.replace(from, to).as_bytes()), None, "{from}");
        }
    }

    #[test]
    fn commit_with_two_signatures_is_unsigned() {
        let (_, commit) = create_signed_commit();
        let header = &commit[commit.find(HEADER).unwrap()..=commit.find("\n\n").unwrap()];
        assert_eq!(Signer::from_commit(commit.replace(header, &header.repeat(2)).as_bytes()), None);
    }
}
