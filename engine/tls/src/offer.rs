//! Which versions and ciphers are offered, chosen in OpenSSL's words.

use rustls::crypto::CryptoProvider;
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

use crate::{Error, provider};

/// Each part narrows what rustls offers, and an empty one leaves it whole.
#[derive(Debug, Clone, Copy, Default)]
pub struct Offer<'a> {
    /// Such as `TLSv1.2 TLSv1.3`.
    pub versions: &'a str,
    /// Such as `HIGH:!CHACHA20`.
    pub tls12_ciphers: &'a str,
    /// Such as `TLS_AES_256_GCM_SHA384`.
    pub tls13_ciphers: &'a str,
}

type Versions = Vec<&'static SupportedProtocolVersion>;

impl Offer<'_> {
    pub(crate) fn resolve(self) -> Result<(CryptoProvider, Versions), Error> {
        let (mut provider, versions) = (provider(), self.versions()?);
        let known = std::mem::take(&mut provider.cipher_suites);
        for &version in &versions {
            let rules = if *version == TLS13 { self.tls13_ciphers } else { self.tls12_ciphers };
            let known: Vec<_> =
                known.iter().copied().filter(|suite| suite.version() == version).collect();
            let chosen = choose(&known, rules);
            if chosen.is_empty() {
                let names = known.iter().map(name).collect::<Vec<_>>().join(":");
                return Err(Error::Settings(format!("{rules:?} names none of {names}")));
            }
            provider.cipher_suites.extend(chosen);
        }
        Ok((provider, versions))
    }

    fn versions(self) -> Result<Versions, Error> {
        let wanted = self.versions.to_ascii_lowercase();
        let is_wanted =
            |name| wanted.is_empty() || wanted.split_whitespace().any(|word| word == name);
        let known = [("tlsv1.3", &TLS13), ("tlsv1.2", &TLS12)].into_iter();
        let chosen: Versions =
            known.filter(|(name, _)| is_wanted(*name)).map(|(_, version)| version).collect();
        if chosen.is_empty() {
            return Err(Error::Settings("the protocols must include TLSv1.2 or TLSv1.3".into()));
        }
        Ok(chosen)
    }
}

/// A rule adds what it names. With `-` in front it takes that away, and with `!` for good.
fn choose(known: &[SupportedCipherSuite], rules: &str) -> Vec<SupportedCipherSuite> {
    if rules.is_empty() {
        return known.to_vec();
    }
    let (mut allowed, mut chosen) = (known.to_vec(), Vec::new());
    for rule in rules.split([':', ',', ' ']) {
        let tags = rule.trim_start_matches(['!', '-']);
        let is_named = |suite: &SupportedCipherSuite| tags.split('+').all(|tag| has(suite, tag));
        if rule.starts_with('!') {
            allowed.retain(|suite| !is_named(suite));
        }
        if tags == rule {
            let added = allowed.iter().filter(|suite| is_named(suite) && !chosen.contains(*suite));
            let added: Vec<_> = added.copied().collect();
            chosen.extend(added);
        } else {
            chosen.retain(|suite| !is_named(suite));
        }
    }
    chosen
}

fn has(suite: &SupportedCipherSuite, tag: &str) -> bool {
    let name = name(suite);
    let part = match tag {
        "ALL" | "DEFAULT" | "HIGH" | "TLSv1.2" | "ECDH" | "ECDHE" | "EECDH" | "kECDHE"
        | "kEECDH" => "",
        "AESGCM" => "AES",
        "aRSA" => "RSA",
        "aECDSA" => "ECDSA",
        "AES" | "AES128" | "AES256" | "CHACHA20" | "ECDSA" => tag,
        _ => return tag == name,
    };
    name.contains(part)
}

/// OpenSSL's name.
fn name(suite: &SupportedCipherSuite) -> String {
    let standard = format!("{:?}", suite.suite());
    if let Some(rest) = standard.strip_prefix("TLS13") {
        return format!("TLS{rest}");
    }
    let respellings =
        [("TLS_", ""), ("WITH_", ""), ("AES_", "AES"), ("1305_SHA256", "1305"), ("_", "-")];
    respellings.iter().fold(standard, |name, (from, to)| name.replace(from, to))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ciphers_are_chosen_as_openssl_chooses_them() {
        let cases = [
            ("ECDHE-RSA-CHACHA20-POLY1305:DES-CBC3-SHA", "ECDHE-RSA-CHACHA20-POLY1305"),
            ("EECDH+AES256+aRSA:!aNULL", "ECDHE-RSA-AES256-GCM-SHA384"),
            ("!AES:DEFAULT:!MEDIUM:-ECDSA", "ECDHE-RSA-CHACHA20-POLY1305"),
        ];
        for (tls12_ciphers, want) in cases {
            let offer = Offer { versions: "TLSv1.1 TLSv1.2", tls12_ciphers, tls13_ciphers: "" };
            let names: Vec<_> = offer.resolve().unwrap().0.cipher_suites.iter().map(name).collect();
            assert_eq!(names, [want], "{tls12_ciphers}");
        }
        let error = Offer { tls13_ciphers: "RC4", ..Offer::default() }.resolve().unwrap_err();
        assert!(error.to_string().contains("none of TLS_AES_256_GCM_SHA384:"), "{error}");
    }
}
