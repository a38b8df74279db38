//! The TLS configuration of the gateway, its clients, PostgreSQL and ClickHouse connections: one
//! cryptography provider, one set of protocol versions, and one PEM reader.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, ServerConfig, WantsVerifier};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub type Certificates = Vec<CertificateDer<'static>>;

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("{} cannot be used: no PEM {expected} could be read ({reason})", .path.display())]
    Pem { path: PathBuf, expected: &'static str, reason: pem::Error },
    #[error("the TLS certificate and key cannot be used together: {0}")]
    KeyPair(rustls::Error),
}

pub fn create_provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "the alternative needs a C toolchain and minutes to build")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// For a client that supplies its own certificate verifier.
pub fn create_client_builder() -> ConfigBuilder<ClientConfig, WantsVerifier> {
    ClientConfig::builder_with_provider(create_provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default protocol versions")
}

/// Verifies servers against `roots`, and presents no client certificate.
pub fn build_client_config(roots: RootCertStore) -> ClientConfig {
    create_client_builder().with_root_certificates(roots).with_no_client_auth()
}

pub fn build_server_config(chain_path: &Path, key_path: &Path) -> Result<ServerConfig, TlsError> {
    ServerConfig::builder_with_provider(create_provider())
        .with_safe_default_protocol_versions()
        .expect("ring supports the default protocol versions")
        .with_no_client_auth()
        .with_single_cert(read_certificates(chain_path)?, read_private_key(key_path)?)
        .map_err(TlsError::KeyPair)
}

/// Skips the certificates that cannot be parsed.
pub fn build_root_store(
    certificates: impl IntoIterator<Item = CertificateDer<'static>>,
) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    roots
}

/// Reads the operating system's root certificates, or those that `SSL_CERT_FILE` names.
pub fn read_system_certificates() -> Certificates {
    rustls_native_certs::load_native_certs().certs
}

/// Parses PEM text, which may start with a byte-order mark.
pub fn parse_certificates(
    text: &[u8],
) -> impl Iterator<Item = Result<CertificateDer<'static>, pem::Error>> {
    CertificateDer::pem_slice_iter(text.trim_prefix(BYTE_ORDER_MARK))
}

/// Fails if the file has a malformed certificate, or none.
pub fn read_certificates(path: &Path) -> Result<Certificates, TlsError> {
    let text = std::fs::read(path).map_err(pem::Error::Io);
    let reason =
        match text.and_then(|text| parse_certificates(&text).collect::<Result<Vec<_>, _>>()) {
            Ok(certificates) if certificates.is_empty() => pem::Error::NoItemsFound,
            Ok(certificates) => return Ok(certificates),
            Err(error) => error,
        };
    Err(TlsError::Pem { path: path.into(), expected: "certificate", reason })
}

/// Reads a PEM file, which may start with a byte-order mark.
pub fn read_private_key(path: &Path) -> Result<PrivateKeyDer<'static>, TlsError> {
    let text = std::fs::read(path).map_err(pem::Error::Io);
    let key =
        text.and_then(|text| PrivateKeyDer::from_pem_slice(text.trim_prefix(BYTE_ORDER_MARK)));
    key.map_err(|reason| TlsError::Pem { path: path.into(), expected: "private key", reason })
}
