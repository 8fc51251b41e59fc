use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use ssh_key::private::Ed25519Keypair;
use ssh_key::public::{Ed25519PublicKey, KeyData};
use ssh_key::{HashAlg, LineEnding, PrivateKey};

/// Why a key cannot identify a role.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum KeyError {
    Encrypted,
    UnsupportedAlgorithm(String),
    PublicKeyOnly,
    NotOpenSsh,
}

impl fmt::Display for KeyError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Encrypted => f.write_str("it is protected by a passphrase"),
            Self::UnsupportedAlgorithm(name) => write!(f, "its algorithm is {name}, and roles use ssh-ed25519"),
            Self::PublicKeyOnly => f.write_str("it is a public key, and signing needs the private one"),
            Self::NotOpenSsh => f.write_str("it is not an ed25519 key in OpenSSH format"),
        }
    }
}

impl std::error::Error for KeyError {}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey(pub(super) [u8; 32]);

impl PublicKey {
    /// OpenSSH's `SHA256:...` form.
    pub(crate) fn compute_fingerprint(&self) -> String {
        self.to_key_data().fingerprint(HashAlg::Sha256).to_string()
    }

    fn to_key_data(self) -> KeyData {
        KeyData::Ed25519(Ed25519PublicKey(self.0))
    }

    pub(super) fn from_key_data(data: &KeyData) -> Result<Self, KeyError> {
        let key = data.ed25519().map(|key| Self(key.0));
        key.ok_or_else(|| KeyError::UnsupportedAlgorithm(data.algorithm().to_string()))
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(line: &str) -> Result<Self, KeyError> {
        let key = ssh_key::PublicKey::from_openssh(line.trim());
        Self::from_key_data(key.map_err(|_| KeyError::NotOpenSsh)?.key_data())
    }
}

impl TryFrom<String> for PublicKey {
    type Error = KeyError;

    fn try_from(line: String) -> Result<Self, KeyError> {
        line.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let line = ssh_key::PublicKey::from(self.to_key_data()).to_openssh();
        f.write_str(&line.map_err(|_| fmt::Error)?)
    }
}

#[derive(Clone)]
pub struct SigningKey(pub(super) ed25519_dalek::SigningKey);

impl SigningKey {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(ed25519_dalek::SigningKey::from_bytes(seed))
    }

    pub(crate) fn from_openssh(text: &str) -> Result<Self, KeyError> {
        let key =
            PrivateKey::from_openssh(text.trim()).map_err(|_| match ssh_key::PublicKey::from_openssh(text.trim()) {
                Ok(_) => KeyError::PublicKeyOnly,
                Err(_) => KeyError::NotOpenSsh,
            })?;
        PublicKey::from_key_data(key.public_key().key_data())?;
        let pair = key.key_data().ed25519().ok_or(KeyError::Encrypted)?;
        Ok(Self::from_seed(&pair.private.to_bytes()))
    }

    pub fn to_openssh(&self, comment: &str) -> ssh_key::Result<String> {
        let key = PrivateKey::new(Ed25519Keypair::from_seed(self.0.as_bytes()).into(), comment)?;
        Ok(key.to_openssh(LineEnding::LF)?.to_string())
    }

    /// Whether `text` contains the secret part of this key's file, even without the header, rewrapped or indented.
    pub(crate) fn is_disclosed_by(&self, text: &str) -> bool {
        // An OpenSSH ed25519 file has the seed at bytes 161 to 193, so these base64 characters encode only the seed.
        let body: String = self.to_openssh("").unwrap_or_default().lines().skip(1).collect();
        let text: String = text.split_whitespace().collect();
        // A prefix or an escape at a line break splits at most one of the two halves.
        [216..236, 236..256].into_iter().filter_map(|half| body.get(half)).any(|half| text.contains(half))
    }

    pub fn to_public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    pub(super) fn to_key_data(&self) -> KeyData {
        self.to_public_key().to_key_data()
    }
}
