//! What the `tls-` directives set.

use std::path::PathBuf;

#[derive(Debug, Clone)]
pub(crate) struct TlsSettings {
    pub(crate) port: u16,
    pub(crate) certificate: Option<PathBuf>,
    pub(crate) key: Option<PathBuf>,
    pub(crate) authority_file: Option<PathBuf>,
    pub(crate) authority_folder: Option<PathBuf>,
    pub(crate) client_certificates: ClientCertificates,
    pub(crate) client_certificate: Option<PathBuf>,
    pub(crate) client_key: Option<PathBuf>,
    pub(crate) protocols: String,
    pub(crate) ciphers: String,
    pub(crate) cipher_suites: String,
    pub(crate) prefers_own_ciphers: bool,
    pub(crate) caches_sessions: bool,
    pub(crate) cached_sessions: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClientCertificates {
    Required,
    Optional,
    Ignored,
}

impl Default for TlsSettings {
    fn default() -> Self {
        Self {
            port: 0,
            certificate: None,
            key: None,
            authority_file: None,
            authority_folder: None,
            client_certificates: ClientCertificates::Required,
            client_certificate: None,
            client_key: None,
            protocols: String::new(),
            ciphers: String::new(),
            cipher_suites: String::new(),
            prefers_own_ciphers: false,
            caches_sessions: true,
            cached_sessions: 20 * 1024,
        }
    }
}
