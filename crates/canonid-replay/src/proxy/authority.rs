//! The certificate authority under which the proxy reads TLS. Its key never leaves memory.

use std::{
    collections::HashMap,
    io,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};

use super::trust::provider;
use crate::store::lock;

const DAY: Duration = Duration::from_secs(86_400);

pub(super) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    servers: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

impl Authority {
    /// `label` tells it from the authority of a proxy around this one.
    pub fn new(label: u16) -> io::Result<Self> {
        let mut terms = terms(format!("canonid on port {label}"), Vec::new())?;
        terms.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        terms.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = KeyPair::generate().and_then(|key| CertifiedIssuer::self_signed(terms, key));
        Ok(Self { issuer: issuer.map_err(io::Error::other)?, servers: Mutex::default() })
    }

    pub fn certificate(&self) -> String {
        self.issuer.pem()
    }

    /// The settings with which to answer as `host`.
    pub fn server(&self, host: &str) -> io::Result<Arc<ServerConfig>> {
        if let Some(known) = lock(&self.servers).get(host) {
            return Ok(known.clone());
        }
        let mut terms = terms("canonid".into(), vec![host.into()])?;
        terms.use_authority_key_identifier_extension = true;
        terms.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let chain = vec![terms.signed_by(&key, &self.issuer).map_err(io::Error::other)?.der().clone()];
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|it| {
                it.with_no_client_auth().with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))
            })
            .map_err(io::Error::other)?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(lock(&self.servers).entry(host.into()).or_insert(Arc::new(config)).clone())
    }
}

fn terms(name: String, hosts: Vec<String>) -> io::Result<CertificateParams> {
    let mut terms = CertificateParams::new(hosts).map_err(io::Error::other)?;
    terms.distinguished_name.push(DnType::CommonName, name);
    // Some clients refuse a certificate that lasts much longer than a year.
    let now = SystemTime::now();
    (terms.not_before, terms.not_after) = ((now - DAY).into(), (now + 365 * DAY).into());
    Ok(terms)
}
