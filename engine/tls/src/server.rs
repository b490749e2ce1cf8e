//! The end that listens.

use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    DigitallySignedStruct, DistinguishedName, ProtocolVersion, ServerConfig, SignatureScheme,
};

use crate::version_1::{self, verify_handshake};
use crate::{Error, Identity, Offer, Trust};

/// Which clients are let in.
#[derive(Debug)]
pub struct Admission {
    pub trust: Trust,
    /// Otherwise only a client that shows a certificate needs a trusted one.
    pub needs_certificate: bool,
}

/// With no `admission`, no client is asked for a certificate.
pub fn server(
    identity: Identity<'_>,
    admission: Option<Admission>,
    offer: Offer<'_>,
) -> Result<ServerConfig, Error> {
    let (provider, versions) = offer.resolve()?;
    let (identity, algorithms) =
        (identity.load(&provider)?, provider.signature_verification_algorithms);
    let provider = Arc::new(provider);
    let builder = ServerConfig::builder_with_provider(Arc::clone(&provider))
        .with_protocol_versions(&versions)?;
    let builder = match admission {
        None => builder.with_no_client_auth(),
        Some(admission) => {
            let roots = Arc::new(admission.trust.roots.clone());
            let chains = WebPkiClientVerifier::builder_with_provider(roots, provider).build();
            let chains = chains.map_err(|error| Error::Settings(error.to_string()))?;
            builder.with_client_cert_verifier(Arc::new(Verifier { admission, chains, algorithms }))
        }
    };
    Ok(builder.with_cert_resolver(identity))
}

#[derive(Debug)]
struct Verifier {
    admission: Admission,
    chains: Arc<dyn ClientCertVerifier>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientCertVerifier for Verifier {
    fn client_auth_mandatory(&self) -> bool {
        self.admission.needs_certificate
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.chains.root_hint_subjects()
    }

    fn verify_client_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        if self.admission.trust.lists(certificate) {
            return Ok(ClientCertVerified::assertion());
        }
        let Some(old) = version_1::Certificate::parse(certificate) else {
            return self.chains.verify_client_cert(certificate, intermediates, now);
        };
        old.verify(&self.admission.trust.roots, now, &self.algorithms)?;
        Ok(ClientCertVerified::assertion())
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
        self.chains.supported_verify_schemes()
    }
}
