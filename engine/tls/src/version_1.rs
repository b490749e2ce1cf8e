//! Certificates of X.509 version 1, which rustls does not read.
//!
//! `openssl x509 -req` made them until OpenSSL 3.2, and so did Redis's own script. They have no
//! extensions, so all there is to check is who signed one, and when it is valid.

use jiff::civil::DateTime;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::{CertificateError, DigitallySignedStruct, Error, ProtocolVersion, RootCertStore};
use webpki::RawPublicKeyEntity;
use yasna::models::TaggedDerValue;
use yasna::tags::{TAG_INTEGER, TAG_SEQUENCE, TAG_UTCTIME};

pub(crate) struct Certificate {
    signed_part: Vec<u8>,
    algorithm: TaggedDerValue,
    issuer: TaggedDerValue,
    /// In Unix seconds.
    validity: [i64; 2],
    pub(crate) public_key: SubjectPublicKeyInfoDer<'static>,
    signature: Vec<u8>,
}

impl Certificate {
    /// `None` for any other version.
    pub(crate) fn parse(der: &CertificateDer<'_>) -> Option<Self> {
        let [signed, _, signature] = fields(der)?;
        let signed_part = encode(&signed);
        // Later versions begin with their number.
        let [serial, algorithm, issuer, validity, _subject, public_key] = fields(&signed_part)?;
        let [from, until] = fields(&encode(&validity))?;
        (serial.tag() == TAG_INTEGER).then_some(Self {
            signed_part,
            algorithm,
            issuer,
            validity: [seconds(&from)?, seconds(&until)?],
            public_key: encode(&public_key).into(),
            // A bit string starts with the number of its unused bits.
            signature: signature.value().strip_prefix(&[0])?.to_vec(),
        })
    }

    /// A trusted authority must have signed it itself.
    pub(crate) fn verify(
        &self,
        roots: &RootCertStore,
        now: UnixTime,
        algorithms: &WebPkiSupportedAlgorithms,
    ) -> Result<(), Error> {
        let named = algorithms.all.iter().copied();
        let named = named.filter(|known| *known.signature_alg_id() == *self.algorithm.value());
        let is_vouched_for = roots.roots.iter().any(|root| {
            let key = TaggedDerValue::from_tag_and_bytes(
                TAG_SEQUENCE,
                root.subject_public_key_info.to_vec(),
            );
            *root.subject == *self.issuer.value()
                && root.name_constraints.is_none()
                && is_signed(
                    &encode(&key).into(),
                    named.clone(),
                    &self.signed_part,
                    &self.signature,
                )
        });
        let ([from, until], now) = (self.validity, now.as_secs().cast_signed());
        Err(Error::InvalidCertificate(match is_vouched_for {
            false => CertificateError::UnknownIssuer,
            true if now < from => CertificateError::NotValidYet,
            true if now > until => CertificateError::Expired,
            true => return Ok(()),
        }))
    }
}

/// That the other end has the key of its certificate, of whichever version.
pub(crate) fn verify_handshake(
    version: ProtocolVersion,
    message: &[u8],
    certificate: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Result<HandshakeSignatureValid, Error> {
    match (Certificate::parse(certificate), version == ProtocolVersion::TLSv1_3) {
        (None, true) => crypto::verify_tls13_signature(message, certificate, signed, algorithms),
        (None, false) => crypto::verify_tls12_signature(message, certificate, signed, algorithms),
        (Some(old), true) => crypto::verify_tls13_signature_with_raw_key(
            message,
            &old.public_key,
            signed,
            algorithms,
        ),
        (Some(old), false) => {
            let schemes = algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
            let named = schemes.flat_map(|(_, named)| named.iter().copied());
            let is_valid = is_signed(&old.public_key, named, message, signed.signature());
            is_valid
                .then(HandshakeSignatureValid::assertion)
                .ok_or(CertificateError::BadSignature.into())
        }
    }
}

fn is_signed(
    key: &SubjectPublicKeyInfoDer<'_>,
    mut algorithms: impl Iterator<Item = &'static dyn SignatureVerificationAlgorithm>,
    message: &[u8],
    signature: &[u8],
) -> bool {
    RawPublicKeyEntity::try_from(key).is_ok_and(|key| {
        algorithms.any(|algorithm| key.verify_signature(algorithm, message, signature).is_ok())
    })
}

/// The members of a sequence that has exactly so many.
fn fields<const N: usize>(der: &[u8]) -> Option<[TaggedDerValue; N]> {
    let members =
        yasna::parse_der(der, |der| der.collect_sequence_of(|member| member.read_tagged_der()));
    members.ok()?.try_into().ok()
}

fn encode(value: &TaggedDerValue) -> Vec<u8> {
    yasna::construct_der(|der| der.write_tagged_der(value))
}

fn seconds(time: &TaggedDerValue) -> Option<i64> {
    let text = str::from_utf8(time.value()).ok()?;
    // A year of two digits is one from 1950 to 2049.
    let century = match time.tag() {
        TAG_UTCTIME if text < "50" => "20",
        TAG_UTCTIME => "19",
        _ => "",
    };
    let time = DateTime::strptime("%Y%m%d%H%M%SZ", format!("{century}{text}")).ok()?;
    Some(time.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_secs())
}
