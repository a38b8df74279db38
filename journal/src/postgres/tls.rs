//! Builds the TLS configuration, verifying the server's certificate as libpq's `sslmode` defines.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bridge_tls::{Certificates, TlsError, build_root_store, read_certificates, read_private_key};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verification {
    #[default]
    Disabled,
    /// Verifies the issuer only if a root certificate file exists.
    IssuerIfKnown,
    Issuer,
    IssuerAndName,
}

#[derive(Debug, Default)]
pub struct TlsOptions {
    pub verification: Verification,
    pub roots: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl TlsOptions {
    pub fn trusts_system(&self) -> bool {
        self.roots.as_deref() == Some(Path::new("system"))
    }

    pub fn build_client_config(&self) -> Result<ClientConfig, String> {
        let to_message = |error: TlsError| error.to_string();
        let verifier = Verifier {
            trusted: self
                .load_roots()?
                .map(|certificates| (build_root_store(certificates.clone()), certificates)),
            checks_name: self.verification == Verification::IssuerAndName,
            algorithms: bridge_tls::create_provider().signature_verification_algorithms,
        };
        let builder = bridge_tls::create_client_builder()
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut client = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let key = read_private_key(key).map_err(to_message)?;
                let chain = read_certificates(certificate).map_err(to_message)?;
                builder
                    .with_client_auth_cert(chain, key)
                    .map_err(TlsError::KeyPair)
                    .map_err(to_message)?
            }
            _ => return Err("sslcert and sslkey must be set together".into()),
        };
        client.alpn_protocols = vec![b"postgresql".into()];
        Ok(client)
    }

    fn load_roots(&self) -> Result<Option<Certificates>, String> {
        let default_file = std::env::home_dir().map(|home| home.join(".postgresql/root.crt"));
        let file = self.roots.clone().or(default_file.filter(|file| file.exists()));
        match (self.verification, file.filter(|_| !self.trusts_system())) {
            (Verification::Disabled, _) | (Verification::IssuerIfKnown, None) => Ok(None),
            (_, Some(file)) => {
                read_certificates(&file).map(Some).map_err(|error| error.to_string())
            }
            (Verification::IssuerAndName, None) => Ok(Some(bridge_tls::read_system_certificates())),
            // A public CA issues certificates to anyone, so the issuer alone proves nothing.
            (Verification::Issuer, None) => Err("sslmode=verify-ca needs sslrootcert".into()),
        }
    }
}

#[derive(Debug)]
struct Verifier {
    /// The root store and its certificates. `None` accepts any certificate.
    trusted: Option<(RootCertStore, Certificates)>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some((roots, root_certificates)) = &self.trusted {
            let parsed = ParsedCertificate::try_from(certificate)?;
            // A self-signed certificate is often configured as its own root.
            if !root_certificates.contains(certificate) {
                let all = self.algorithms.all;
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
