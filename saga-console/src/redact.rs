//! Keeps the means to resume a saga from viewers.
//!
//! Steps copy their keys and tokens into states, errors and payloads, so this works on the finished
//! text. It hides the first half of each, which also covers one that was cut short.

use saga_core::operate::Report;

use crate::middleware::RequestContext;

const HIDDEN: &str = "[hidden]";
/// Half of a token's secret, in hexadecimal digits.
const HALF: usize = 16;

/// What one caller must not see of one saga.
pub(crate) struct Redactor(Option<Vec<String>>);

impl Redactor {
    /// Takes the keys and the token out of the report, unless the caller is an operator.
    pub fn new(ctx: &RequestContext, report: &mut Report) -> Self {
        if ctx.may_act() {
            return Self(None);
        }
        let keys = [report.key.take(), report.forward_key.take()].into_iter().flatten();
        let keys = keys.filter(|_| !report.graph.custom_keys).map(|key| key.to_string());
        let token = report.resume_token.take().map(String::from);
        let secrets = keys.chain(token).filter_map(|text| {
            Some(text.rsplit('.').next()?.replace('-', "").get(..HALF)?.to_owned())
        });
        let spellings =
            |hex: String| [format!("{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..]), hex];
        Self(Some(secrets.flat_map(spellings).collect()))
    }

    pub fn apply(&self, text: String) -> String {
        let Some(secrets) = &self.0 else { return text };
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
        // The secret is a UUID of version 8. The digits of a fraction are not one.
        let is_secret = hex.len() >= HALF && &hex[12..13] == "8" && hex.parse::<f64>().is_err();
        shown.extend(if is_secret { [".", HIDDEN, &piece[HALF..]] } else { [".", "", piece] });
    }
    shown
}
