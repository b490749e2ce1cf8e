//! Certificates and keys, as they are kept in files.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use crate::version_1;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot use {path} for TLS: {problem}")]
    File { path: PathBuf, problem: String },
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
    #[error("cannot set up TLS: {0}")]
    Settings(String),
}

fn unusable(path: &Path, problem: impl Display) -> Error {
    Error::File { path: path.to_owned(), problem: problem.to_string() }
}

/// Who this end says that it is.
#[derive(Debug, Clone, Copy)]
pub struct Identity<'a> {
    pub certificate: &'a Path,
    pub key: &'a Path,
}

impl Identity<'_> {
    pub(crate) fn load(self, provider: &CryptoProvider) -> Result<Arc<SingleCertAndKey>, Error> {
        let key = PrivateKeyDer::from_pem_slice(&read(self.key)?).map_err(|_| {
            unusable(self.key, "it has no private key in PEM, or one that needs a passphrase")
        })?;
        let key = provider.key_provider.load_private_key(key).map_err(|_| {
            unusable(self.key, "the key must be RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")
        })?;
        let pair = CertifiedKey::new(certificates(self.certificate)?, key);
        let is_its_key = match (version_1::Certificate::parse(&pair.cert[0]), pair.keys_match()) {
            (Some(old), _) => pair.key.public_key() == Some(old.public_key),
            (None, Err(error @ rustls::Error::InvalidCertificate(_))) => {
                return Err(unusable(self.certificate, error));
            }
            (None, outcome) => outcome.is_ok(),
        };
        let mismatch = || unusable(self.certificate, "the key is that of another");
        is_its_key.then(|| Arc::new(pair.into())).ok_or_else(mismatch)
    }
}

/// The certificates that may vouch for the other end.
#[derive(Debug)]
pub struct Trust {
    pub(crate) roots: RootCertStore,
    listed: Vec<CertificateDer<'static>>,
}

impl Trust {
    /// Those of a file and of a folder's files. With neither, those that the system trusts.
    pub fn load(file: Option<&Path>, folder: Option<&Path>) -> Result<Self, Error> {
        let mut listed = file.map(certificates).transpose()?.unwrap_or_default();
        if let Some(folder) = folder {
            let found = rustls_native_certs::load_certs_from_paths(None, Some(folder)).certs;
            if found.is_empty() {
                return Err(unusable(folder, "it is no folder with certificates in PEM"));
            }
            listed.extend(found);
        }
        if listed.is_empty() {
            listed = rustls_native_certs::load_native_certs().certs;
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        Ok(Self { roots, listed })
    }

    /// A self-signed certificate is often its own authority, which a chain may not end with.
    pub(crate) fn lists(&self, certificate: &CertificateDer<'_>) -> bool {
        self.listed.iter().any(|listed| listed == certificate)
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    match found.map_err(|error| unusable(path, error))? {
        found if found.is_empty() => Err(unusable(path, "it has no certificate in PEM")),
        found => Ok(found),
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let text = fs::read(path).map_err(|error| unusable(path, error))?;
    Ok(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec())
}
