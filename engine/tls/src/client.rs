//! The end that connects.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};

use crate::files::unusable_pair;
use crate::{Error, Identity, Offer, Trust};

/// What a server's certificate has to show.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Check {
    /// That a trusted authority issued it, for the name that was connected to.
    Name,
    /// That a trusted authority issued it. Redis asks no more.
    Issuer,
    Nothing,
}

pub fn client(
    trust: Trust,
    identity: Option<Identity<'_>>,
    check: Check,
    offer: Offer<'_>,
) -> Result<Arc<ClientConfig>, Error> {
    let (provider, versions) = offer.resolve()?;
    let verifier =
        Verifier { trust, check, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some(identity) = identity else { return Ok(builder.with_no_client_auth().into()) };
    let (chain, key) = identity.load()?;
    let config = builder.with_client_auth_cert(chain, key);
    Ok(config.map_err(|error| unusable_pair(identity.certificate, error))?.into())
}

#[derive(Debug)]
struct Verifier {
    trust: Trust,
    check: Check,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.check != Check::Nothing && !self.trust.lists(certificate) {
            let (parsed, roots) = (ParsedCertificate::try_from(certificate)?, &self.trust.roots);
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
            if self.check == Check::Name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
