//! Hands a client its next OAUTHBEARER token.

use std::ffi::CString;
use std::time::UNIX_EPOCH;

use freshet_oauth::Token;
use rdkafka::bindings as sys;

use super::{Outcome, c_string, check_with};
use crate::kafka::login::Credentials;

/// After a failure librdkafka asks again in 10 seconds.
///
/// # Safety
/// `client` is alive.
pub(super) unsafe fn renew_token(client: *mut sys::rd_kafka_t, credentials: &Credentials) {
    let Some(tokens) = &credentials.tokens else { return };
    // SAFETY: promised by the caller.
    let set = |token| unsafe { set_token(client, token, &credentials.extensions) }.map_err(|failure| failure.text);
    if let Err(cause) = tokens.current().and_then(set) {
        let cause = c_string(&cause).unwrap_or_default();
        // SAFETY: the client is alive, and copies the text.
        unsafe { sys::rd_kafka_oauthbearer_set_token_failure(client, cause.as_ptr()) };
    }
}

/// # Safety
/// `client` is alive.
unsafe fn set_token(client: *mut sys::rd_kafka_t, token: Token, extensions: &[(String, String)]) -> Outcome<()> {
    // librdkafka refuses an empty token, and `c_string` would quote this one.
    let value = CString::new(token.value).unwrap_or_default();
    let expiry = token.expires_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
    let texts = extensions.iter().flat_map(|(name, value)| [c_string(name), c_string(value)]);
    let texts = texts.collect::<Outcome<Vec<_>>>()?;
    let (mut pointers, mut reason) = (Vec::from_iter(texts.iter().map(|text| text.as_ptr())), [0; 512]);
    // SAFETY: the client is alive, copies each text, and writes a C string of at most that size.
    unsafe {
        let code = sys::rd_kafka_oauthbearer_set_token(
            client,
            value.as_ptr(),
            expiry,
            c"freshet".as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            reason.as_mut_ptr(),
            reason.len(),
        );
        check_with(code, reason.as_ptr())
    }
}
