//! Hides step keys and resume tokens from viewers, who could otherwise resume a saga with them.
//!
//! Steps copy their keys and tokens into states, errors and payloads, so redaction works on the
//! rendered text. It replaces the first half of each secret. That makes the secret useless, and also
//! catches a copy whose end was truncated.

use saga_core::operate::Report;

use crate::context::RequestContext;

const HIDDEN: &str = "[hidden]";
/// Half of a token's secret, in hexadecimal digits.
const HALF: usize = 16;
/// Which of a UUID's hexadecimal digits is its version.
const UUID_VERSION_DIGIT: usize = 12;

/// Hides one saga's secrets from one caller.
pub(crate) struct Redactor {
    /// The texts to replace. `None` for an operator, who sees everything.
    secrets: Option<Vec<String>>,
}

impl Redactor {
    /// Takes the keys and the token out of the report, unless the caller is an operator.
    pub fn new(ctx: &RequestContext, report: &mut Report) -> Self {
        if ctx.may_act() {
            return Self { secrets: None };
        }
        let keys = [report.key.take(), report.forward_key.take()];
        let mut texts = Vec::new();
        // A key in the application's own format does not contain the token's secret.
        if !report.graph.custom_keys {
            texts.extend(keys.iter().flatten().map(ToString::to_string));
        }
        texts.extend(report.resume_token.take().map(String::from));
        let secrets = texts.iter().filter_map(|text| {
            Some(text.rsplit('.').next()?.replace('-', "").get(..HALF)?.to_owned())
        });
        // A UUID is written with or without hyphens.
        let spellings =
            |hex: String| [format!("{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..]), hex];
        Self { secrets: Some(secrets.flat_map(spellings).collect()) }
    }

    pub fn apply(&self, text: String) -> String {
        let Some(secrets) = &self.secrets else { return text };
        secrets.iter().fold(hide_tokens(&text), |text, secret| text.replace(secret, HIDDEN))
    }
}

/// Hides whatever has the shape of a token: those of earlier steps, of branches, of other sagas.
fn hide_tokens(text: &str) -> String {
    let mut pieces = text.split('.');
    let mut shown = String::with_capacity(text.len());
    shown.extend(pieces.next());
    for piece in pieces {
        let hex = &piece[..piece.bytes().take_while(u8::is_ascii_hexdigit).count()];
        // A token's secret is a version 8 UUID after a dot. The decimals of a number can look the same.
        let is_secret = hex.len() >= HALF
            && hex.as_bytes()[UUID_VERSION_DIGIT] == b'8'
            && hex.parse::<f64>().is_err();
        shown.push('.');
        if is_secret {
            shown.push_str(HIDDEN);
            shown.push_str(&piece[HALF..]);
        } else {
            shown.push_str(piece);
        }
    }
    shown
}
