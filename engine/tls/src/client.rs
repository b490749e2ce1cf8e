//! The end that connects.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, ProtocolVersion, SignatureScheme};

use crate::version_1::{self, verify_handshake};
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
    let identity = identity.map(|identity| identity.load(&provider)).transpose()?;
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_protocol_versions(&versions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(Arc::new(match identity {
        Some(identity) => builder.with_client_cert_resolver(identity),
        None => builder.with_no_client_auth(),
    }))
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
        if self.check == Check::Nothing || self.trust.lists(certificate) {
            return Ok(ServerCertVerified::assertion());
        }
        if let Some(old) = version_1::Certificate::parse(certificate) {
            old.verify(&self.trust.roots, now, &self.algorithms)?;
            // Names are in an extension.
            if self.check == Check::Name {
                return Err(rustls::CertificateError::NotValidForName.into());
            }
        } else {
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
        verify_handshake(
            ProtocolVersion::TLSv1_2,
            message,
            certificate,
            signature,
            &self.algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_handshake(
            ProtocolVersion::TLSv1_3,
            message,
            certificate,
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
