//! TLS settings from PEM files, for the server and the tools.

mod client;
mod files;
mod offer;
mod server;
mod version_1;

pub use client::{Check, client};
pub use files::{Error, Identity, Trust};
pub use offer::Offer;
pub use rustls;
pub use server::{Admission, server};

/// The cryptography behind every TLS connection.
#[expect(deprecated, reason = "it lacks post-quantum key exchange, but builds in seconds")]
pub fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
