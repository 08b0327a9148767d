//! The server's certificate, and the authority that clients can trust for it.
//!
//! Users may add that authority to a trust store, so it must not be able to vouch for anything
//! else. Its key signs one certificate and is never stored. A renewal therefore makes a new
//! authority too.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::Datelike;
use lakeyard_base::{Clock, UnixMillis, id};
use lakeyard_store::DataFolder;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, date_time_ymd,
};
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};

const FILE: &str = "tls.json";
const CA_FILE: &str = "ca.pem";
const DAY_MS: i64 = 86_400_000;
const LIFE: Duration = Duration::from_hours(3650 * 24);
/// A start renews a certificate that has less than this left.
const RENEWAL: Duration = Duration::from_hours(365 * 24);

pub struct Tls {
    pub(crate) acceptor: TlsAcceptor,
    /// The authority's certificate, by its absolute path.
    pub ca_file: PathBuf,
}

impl Tls {
    /// Keeps the folder's certificate if it is for the same names and has time left.
    pub fn open(folder: &DataFolder, bind: IpAddr, domains: &[String]) -> Result<Self> {
        let mut names = BTreeSet::from(["localhost", "127.0.0.1", "::1"].map(String::from));
        names.extend((!bind.is_unspecified()).then(|| bind.to_string()));
        let fits = |name: &&String| name.is_ascii() && !name.is_empty();
        names.extend(domains.iter().filter(fits).map(|name| name.to_ascii_lowercase()));

        let now = Clock::real_now();
        let kept = DataFolder::read_private(folder.path(), FILE)?
            .and_then(|text| serde_json::from_str::<Issued>(&text).ok())
            .filter(|kept| kept.names == names && kept.expires_at > now + RENEWAL);
        let issued = match kept {
            Some(kept) => kept,
            None => {
                let issued = Issued::new(names, now).context("cannot make a TLS certificate")?;
                folder.write_private(FILE, &serde_json::to_string_pretty(&issued)?)?;
                issued
            }
        };
        if DataFolder::read_private(folder.path(), CA_FILE)?.as_ref() != Some(&issued.authority) {
            folder.write_private(CA_FILE, &issued.authority)?;
        }
        let acceptor = issued.acceptor().with_context(|| {
            let path = folder.path().join(FILE);
            format!("{} is damaged; delete it to get a new certificate", path.display())
        })?;
        Ok(Self { acceptor, ca_file: std::path::absolute(folder.path().join(CA_FILE))? })
    }
}

/// The certificates and the server's key, as PEM.
#[derive(Serialize, Deserialize)]
struct Issued {
    names: BTreeSet<String>,
    expires_at: UnixMillis,
    authority: String,
    certificate: String,
    key: String,
}

impl Issued {
    fn new(names: BTreeSet<String>, now: UnixMillis) -> Result<Self> {
        let expires_at = now + LIFE;
        let day = |moment: UnixMillis| {
            let date = moment.utc();
            date_time_ymd(date.year(), date.month() as u8, date.day() as u8)
        };
        let named = |names: Vec<String>, subject: String| -> Result<_> {
            let mut params = CertificateParams::new(names)?;
            params.distinguished_name = DistinguishedName::new();
            params.distinguished_name.push(DnType::CommonName, subject);
            // Yesterday, for clients whose clocks are slow.
            params.not_before = day(UnixMillis(now.0 - DAY_MS));
            params.not_after = day(expires_at);
            Ok(params)
        };

        // Trust stores find an authority by its name, and may hold those of several folders.
        let mut authority = named(Vec::new(), format!("lakeyard authority {}", id::capitals(8)))?;
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let authority_key = KeyPair::generate()?;

        let mut server = named(names.iter().cloned().collect(), "localhost".into())?;
        server.is_ca = IsCa::ExplicitNoCa;
        server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        server.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;

        Ok(Self {
            names,
            expires_at,
            authority: authority.self_signed(&authority_key)?.pem(),
            certificate: server.signed_by(&key, &Issuer::new(authority, authority_key))?.pem(),
            key: key.serialize_pem(),
        })
    }

    fn acceptor(&self) -> Result<TlsAcceptor> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())?;
        #[expect(deprecated, reason = "ring lacks post-quantum exchanges, but is light to build")]
        let provider = crypto::ring::default_provider();
        let config = ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?;
        Ok(Arc::new(config).into())
    }
}
