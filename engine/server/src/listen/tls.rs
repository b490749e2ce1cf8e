//! Makes TLS settings of the `tls-` directives.

use std::sync::Arc;

use amber_tls::rustls::ClientConfig;
use amber_tls::rustls::server::{NoServerSessionStorage, ServerSessionMemoryCache};
use amber_tls::{Admission, Check, Error, Identity, Offer, Trust};
use tokio_rustls::TlsAcceptor;

use crate::config::{ClientCertificates, Config, TlsSettings};

/// `None` if there is no TLS port.
pub(crate) fn acceptor(config: &Config) -> Result<Option<TlsAcceptor>, Error> {
    (config.tls.port != 0).then(|| acceptor_for(config, config.tls.client_certificates)).transpose()
}

pub(crate) fn acceptor_for(
    config: &Config,
    asked: ClientCertificates,
) -> Result<TlsAcceptor, Error> {
    let tls = &config.tls;
    let files = config.locate(&tls.certificate).zip(config.locate(&tls.key));
    let (certificate, key) =
        &files.ok_or_else(|| Error::Settings("it needs tls-cert-file and tls-key-file".into()))?;
    let admission = match asked {
        ClientCertificates::Ignored => None,
        _ => Some(Admission {
            trust: trust(config, "to check clients' certificates, unless tls-auth-clients is no")?,
            needs_certificate: asked == ClientCertificates::Required,
        }),
    };
    let mut server = amber_tls::server(Identity { certificate, key }, admission, offer(config))?;
    server.ignore_client_order = tls.prefers_own_ciphers;
    server.session_storage = if tls.caches_sessions {
        let given = Some(tls.cached_sessions).filter(|count| *count > 0);
        ServerSessionMemoryCache::new(given.unwrap_or(TlsSettings::default().cached_sessions))
    } else {
        Arc::new(NoServerSessionStorage {})
    };
    Ok(Arc::new(server).into())
}

/// For connections to other servers, if TLS `is_wanted` for them.
pub(crate) fn connector(
    config: &Config,
    is_wanted: bool,
) -> Result<Option<Arc<ClientConfig>>, Error> {
    if !is_wanted {
        return Ok(None);
    }
    let (tls, pair) = (&config.tls, |one, other| config.locate(one).zip(config.locate(other)));
    let files = pair(&tls.client_certificate, &tls.client_key).or(pair(&tls.certificate, &tls.key));
    let identity = files.as_ref().map(|(certificate, key)| Identity { certificate, key });
    let trust = trust(config, "to check other servers' certificates")?;
    Ok(Some(amber_tls::client(trust, identity, Check::Issuer, offer(config))?))
}

/// Never the system's authorities: anyone can get a certificate from those.
fn trust(config: &Config, purpose: &str) -> Result<Trust, Error> {
    match (config.locate(&config.tls.authority_file), config.locate(&config.tls.authority_folder)) {
        (None, None) => {
            Err(Error::Settings(format!("tls-ca-cert-file or tls-ca-cert-dir is needed {purpose}")))
        }
        (file, folder) => Trust::load(file.as_deref(), folder.as_deref()),
    }
}

fn offer(Config { tls, .. }: &Config) -> Offer<'_> {
    Offer {
        versions: &tls.protocols,
        tls12_ciphers: &tls.ciphers,
        tls13_ciphers: &tls.cipher_suites,
    }
}
