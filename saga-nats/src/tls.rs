//! The TLS settings of a connection that this crate opens.

use std::sync::Arc;

use async_nats::rustls::{
    ClientConfig, RootCertStore,
    crypto::{CryptoProvider, ring},
};
use saga_core::transport::TransportError;

use crate::error::unavailable;

/// Trusts the system's authorities. It names its provider, because rustls panics when it is left to
/// choose in a program that has both `ring` and `aws-lc-rs`.
pub(crate) fn client_config() -> Result<ClientConfig, TransportError> {
    let provider = CryptoProvider::get_default().cloned();
    #[allow(deprecated, reason = "the store's drivers use `ring` too, and it is quick to build")]
    let provider = provider.unwrap_or_else(|| Arc::new(ring::default_provider()));
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    Ok(builder.map_err(unavailable)?.with_root_certificates(roots).with_no_client_auth())
}
