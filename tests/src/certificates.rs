//! A certificate authority of a test's own, and what it has issued.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

/// PEM files: `ca.crt`, `server.crt` and `server.key` for 127.0.0.1 and `localhost`, and
/// `client.crt` and `client.key`.
#[derive(Debug)]
pub struct Certificates(TempDir);

impl Certificates {
    pub fn generate() -> Self {
        let folder = TempDir::with_prefix("amberkv-test-").expect("a temporary folder");
        let write = |name: &str, pem: String| {
            fs::write(folder.path().join(name), pem).expect("the file is written");
        };
        let mut authority = subject("authority", &[]);
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let authority = CertifiedIssuer::self_signed(authority, new_key()).expect("it is signed");
        write("ca.crt", authority.pem());
        for (name, hosts) in [("server", &["127.0.0.1", "localhost"][..]), ("client", &["client"])]
        {
            let key = new_key();
            let issued = subject(name, hosts).signed_by(&key, &authority).expect("it is signed");
            write(&format!("{name}.crt"), issued.pem());
            write(&format!("{name}.key"), key.serialize_pem());
        }
        Self(folder)
    }

    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).to_str().expect("a path in UTF-8").to_owned()
    }
}

fn subject(name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(|host| host.to_string()).collect();
    let mut subject = CertificateParams::new(hosts).expect("the names are valid");
    subject.distinguished_name.push(DnType::CommonName, name);
    subject
}

fn new_key() -> KeyPair {
    KeyPair::generate().expect("a key")
}
