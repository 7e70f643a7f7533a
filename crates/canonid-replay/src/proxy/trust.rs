//! Who trusts which certificates: the program its own roots and the proxy's, and the proxy the program's.

use std::{fs, io, path::Path, sync::Arc};

use canonid::Id;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

use super::Variables;
use crate::api;

/// What a variable's file holds besides the proxy's certificate, if the user has not set it.
#[derive(Clone, Copy)]
enum Unset {
    UsualRoots,
    Nothing,
    /// It stays unset, and its clients read one of the others.
    NoFile,
}

const VARIABLES: [(&str, Unset); 6] = [
    ("SSL_CERT_FILE", Unset::UsualRoots),
    ("REQUESTS_CA_BUNDLE", Unset::UsualRoots),
    ("NODE_EXTRA_CA_CERTS", Unset::Nothing),
    ("AWS_CA_BUNDLE", Unset::NoFile),
    ("CURL_CA_BUNDLE", Unset::NoFile),
    ("GIT_SSL_CAINFO", Unset::NoFile),
];

pub(super) type Roots = Vec<CertificateDer<'static>>;

pub(super) fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no large C build")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Writes the program's files of roots, with `own` added. Returns their variables, and every root
/// that the program had.
pub(super) fn extend(own: &str, folder: &Path) -> io::Result<(Variables, Roots)> {
    let mut usual = rustls_native_certs::load_native_certs().certs;
    if usual.is_empty() {
        // Python's clients bring these with them, and would lose them to our variables.
        usual = webpki_root_certs::TLS_SERVER_ROOT_CERTS.into();
    }
    let (mut variables, mut all) = (Variables::new(), usual.clone());
    for (variable, unset) in VARIABLES {
        // `requests` reads curl's variable if its own is unset.
        let path = api::variable(variable)
            .or_else(|| api::variable("CURL_CA_BUNDLE").filter(|_| variable == "REQUESTS_CA_BUNDLE"));
        let roots = match (path, unset) {
            (Some(path), _) if Path::new(&path).is_dir() => {
                rustls_native_certs::load_certs_from_paths(None, Some(path.as_ref())).certs
            }
            (Some(path), _) => CertificateDer::pem_file_iter(path).into_iter().flatten().flatten().collect(),
            (None, Unset::UsualRoots) => usual.clone(),
            (None, Unset::Nothing) => Vec::new(),
            (None, Unset::NoFile) => continue,
        };
        let text =
            String::from_iter(roots.iter().map(|root| pem::encode(&pem::Pem::new("CERTIFICATE", &**root)))) + own;
        let file = folder.join(format!("{:.16}.pem", Id::sha256(text.as_bytes())));
        if !file.exists() {
            fs::write(&file, text)?;
        }
        variables.push((variable.into(), file.to_string_lossy().into()));
        all.extend(roots);
    }
    all.sort_unstable_by(|a, b| a.cmp(b));
    all.dedup();
    Ok((variables, all))
}

pub(super) fn client(roots: Roots) -> io::Result<ClientConfig> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(roots.iter().cloned());
    let chains =
        WebPkiServerVerifier::builder_with_provider(store.into(), provider()).build().map_err(io::Error::other)?;
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(io::Error::other)?.dangerous();
    Ok(builder.with_custom_certificate_verifier(Arc::new(Verifier { chains, roots })).with_no_client_auth())
}

/// The usual checks, but as in OpenSSL a server may show one of the roots as its own certificate.
/// That is what a private server does with the result of `openssl req -x509`.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    roots: Roots,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.chains.verify_server_cert(shown, intermediates, name, ocsp, now) {
            // The dates are checked before this, and have errors of their own.
            Err(Error::InvalidCertificate(CertificateError::Other(_))) if self.roots.contains(shown) => {
                verify_server_name(&shown.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, shown, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, shown, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
