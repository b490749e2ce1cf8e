//! A certificate authority of a test's own, and what it has issued.

use std::fs;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SigningKey,
};
use tempfile::TempDir;

/// PEM files: `ca.crt`, `server.crt` and `server.key` for 127.0.0.1 and `localhost`, and
/// `client.crt` and `client.key`. `old.crt` and `expired.crt` are of X.509 version 1, for that key.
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
            for (file, year) in [("old.crt", 2100), ("expired.crt", 2001)] {
                let mut old = subject(name, &[]);
                old.not_after = rcgen::date_time_ymd(year, 1, 1);
                let issued = old.signed_by(&key, &authority).expect("it is signed");
                write(file, as_version_1(issued.der(), authority.key()));
            }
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

/// Signs it again without its version and its extensions.
fn as_version_1(certificate: &[u8], authority: &KeyPair) -> String {
    let members = |der: &[u8]| {
        yasna::parse_der(der, |der| der.collect_sequence_of(|member| member.read_der()))
            .expect("DER")
    };
    let sequence = |members: &[Vec<u8>]| {
        yasna::construct_der(|der| {
            der.write_sequence(|out| {
                members.iter().for_each(|member| out.next().write_der(member))
            });
        })
    };
    let parts = members(certificate);
    let signed = sequence(&members(&parts[0])[1..7]);
    let signature = authority.sign(&signed).expect("it is signed");
    let signature =
        yasna::construct_der(|der| der.write_bitvec_bytes(&signature, 8 * signature.len()));
    pem::encode(&pem::Pem::new("CERTIFICATE", sequence(&[signed, parts[1].clone(), signature])))
}

fn new_key() -> KeyPair {
    KeyPair::generate().expect("a key")
}
