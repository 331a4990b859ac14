//! Parses the argument lists of all our attributes, which hold `flag`, `key = value` and `key(a, b)`.

use std::time::Duration;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::{
    Attribute, Error, Expr, ExprLit, Lit, LitStr, Meta, Result, Token, Type,
    ext::IdentExt,
    parenthesized,
    parse::{Parse, ParseStream, Parser},
    punctuated::Punctuated,
    spanned::Spanned,
};

use crate::item;

/// How many edits an unknown word may be from a known one for us to suggest that.
const MAX_TYPO_DISTANCE: usize = 2;
const MAX_STORED_NAME_BYTES: usize = 128;

/// One argument whose name has been read.
pub struct Arg<'a> {
    pub name: Ident,
    example: &'static str,
    input: ParseStream<'a>,
}

/// Calls `visit` for each argument.
///
/// `examples` has one example of each known argument, such as `version = 1`. Its first word is the
/// argument's name, and error messages quote it.
pub fn parse(
    tokens: TokenStream,
    examples: &[&'static str],
    mut visit: impl FnMut(&str, Arg<'_>) -> Result<()>,
) -> Result<()> {
    let name_of = |example: &'static str| example.split([' ', '(']).next().unwrap_or(example);
    let parser = |input: ParseStream<'_>| {
        let mut seen = Vec::new();
        while !input.is_empty() {
            let first = examples.first().unwrap_or(&"");
            let name = Ident::parse_any(input).map_err(|error| {
                Error::new(error.span(), format!("expected an argument, such as `{first}`"))
            })?;
            let text = name.to_string();
            let Some(example) = examples.iter().find(|example| name_of(example) == text) else {
                return Err(unknown(&name, "argument", examples.iter().map(|one| name_of(one))));
            };
            if seen.contains(&text) {
                return Err(repeated(&name));
            }
            visit(&text, Arg { name, example, input })?;
            if *example == text && input.peek(Token![=]) {
                return Err(input.error(format!("`{text}` takes no value: write it alone")));
            }
            if !input.is_empty() && input.parse::<Token![,]>().is_err() {
                return Err(input.error(format!("expected `,` after the argument `{text}`")));
            }
            seen.push(text);
        }
        Ok(())
    };
    parser.parse2(tokens)
}

/// [`parse`] for a helper attribute, such as `#[saga_state(...)]`.
fn parse_attribute(
    attribute: &Attribute,
    examples: &[&'static str],
    visit: impl FnMut(&str, Arg<'_>) -> Result<()>,
) -> Result<()> {
    match &attribute.meta {
        Meta::List(list) if !list.tokens.is_empty() => parse(list.tokens.clone(), examples, visit),
        other => {
            let name = other.path().to_token_stream();
            let first = examples.first().unwrap_or(&"");
            Err(Error::new_spanned(attribute, format!("write #[{name}({first})]")))
        }
    }
}

/// The value of the one argument that the attributes called `name` take, if it is given.
pub fn single<T>(
    attributes: &[Attribute],
    name: &str,
    example: &'static str,
    read: impl Fn(&Arg<'_>) -> Result<T>,
) -> Result<Option<T>> {
    let mut value = None;
    each(attributes, name, &[example], |_, arg| read(&arg).map(|read| value = Some(read)))?;
    Ok(value)
}

/// Calls `visit` for each argument of all the attributes called `name`.
pub fn each(
    attributes: &[Attribute],
    name: &str,
    examples: &[&'static str],
    mut visit: impl FnMut(&str, Arg<'_>) -> Result<()>,
) -> Result<()> {
    let mut seen = Vec::new();
    for attribute in attributes.iter().filter(|one| item::is_named(one, name)) {
        parse_attribute(attribute, examples, |name, arg| {
            if seen.contains(&arg.name) {
                return Err(repeated(&arg.name));
            }
            seen.push(arg.name.clone());
            visit(name, arg)
        })?;
    }
    Ok(())
}

fn repeated(name: &Ident) -> Error {
    Error::new(name.span(), format!("`{name}` is given twice: keep one"))
}

/// The error for a `word` that is not among the `known`, with a suggestion.
pub fn unknown<'a>(
    word: &Ident,
    what: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Error {
    let text = word.to_string();
    let distance = |name: &&str| strsim::damerau_levenshtein(&text.to_lowercase(), name);
    let advice =
        match known.clone().min_by_key(distance).filter(|name| distance(name) <= MAX_TYPO_DISTANCE)
        {
            Some(close) => format!("did you mean `{close}`?"),
            None if known.clone().count() == 1 => {
                format!("only `{}` goes here", known.collect::<String>())
            }
            None => format!("use one of `{}`", known.collect::<Vec<_>>().join("`, `")),
        };
    Error::new(word.span(), format!("unknown {what} `{text}`: {advice}"))
}

impl Arg<'_> {
    fn malformed(&self) -> Error {
        Error::new(self.name.span(), format!("`{}` is written like `{}`", self.name, self.example))
    }

    pub fn value<T: Parse>(&self) -> Result<T> {
        self.input
            .parse::<Token![=]>()
            .and_then(|_| self.input.parse())
            .map_err(|_| self.malformed())
    }

    pub fn types(&self) -> Result<Vec<Type>> {
        self.list()
    }

    /// The paths of `removed("coupon", "lines.note")`.
    pub fn paths(&self) -> Result<Vec<String>> {
        let path = |literal: LitStr| match literal.value() {
            path if path.split('.').all(|key| !key.trim().is_empty()) && path != "*" => Ok(path),
            _ => Err(Error::new(literal.span(), "write a stored name, or several joined by dots")),
        };
        self.list()?.into_iter().map(path).collect()
    }

    fn list<T: Parse>(&self) -> Result<Vec<T>> {
        let list = || {
            let inner;
            parenthesized!(inner in self.input);
            Punctuated::<T, Token![,]>::parse_terminated(&inner)
        };
        match list() {
            Ok(items) if !items.is_empty() => Ok(items.into_iter().collect()),
            _ => Err(self.malformed()),
        }
    }

    /// A name that is stored, and shown in URLs, labels and terminals.
    pub fn stored_name(&self) -> Result<String> {
        let literal: LitStr = self.value()?;
        check_stored_name(&literal.value(), literal.span())
    }

    /// An expression, out of the invisible group that `macro_rules!` puts around it.
    fn ungrouped(&self) -> Result<Expr> {
        let mut expression = self.value()?;
        while let Expr::Group(group) = expression {
            expression = *group.expr;
        }
        Ok(expression)
    }

    /// An expression other than a literal, for an argument that no literal can satisfy.
    pub fn expression(&self) -> Result<Expr> {
        match self.ungrouped()? {
            Expr::Lit(_) => Err(self.malformed()),
            expression => Ok(expression),
        }
    }

    /// Text such as `"1h 30m"`, or any expression of type `Duration`.
    pub fn duration(&self) -> Result<TokenStream> {
        match self.ungrouped()? {
            Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) => {
                let duration =
                    duration(&text.value()).map_err(|why| Error::new(text.span(), why))?;
                let (seconds, nanos) = (duration.as_secs(), duration.subsec_nanos());
                Ok(quote!(::core::time::Duration::new(#seconds, #nanos)))
            }
            Expr::Lit(_) => Err(self.malformed()),
            expression => Ok(expression.into_token_stream()),
        }
    }

    /// The same, or the word `forever`, with or without quotes.
    pub fn duration_or_forever(&self) -> Result<TokenStream> {
        let ahead = self.input.fork();
        let value = Arg { input: &ahead, name: self.name.clone(), ..*self }.ungrouped()?;
        if value.to_token_stream().to_string().trim_matches('"').eq_ignore_ascii_case("forever") {
            return self.ungrouped().map(|_| quote!(::core::time::Duration::MAX));
        }
        self.duration()
    }
}

fn duration(text: &str) -> std::result::Result<Duration, &'static str> {
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err("`M` may mean minutes or months: write `min` or `months`");
    }
    match humantime::parse_duration(&text.to_lowercase()) {
        Ok(duration) if !duration.is_zero() => Ok(duration),
        _ => Err("write a duration above zero, like \"500ms\", \"30s\" or \"1h 30m\""),
    }
}

pub fn check_step_name(name: &str, span: Span) -> Result<String> {
    if name.eq_ignore_ascii_case("end") {
        let message = "`end` stands for the end of a saga: give this step another name";
        return Err(Error::new(span, message));
    }
    check_stored_name(name, span)
}

fn check_stored_name(name: &str, span: Span) -> Result<String> {
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
    if (1..=MAX_STORED_NAME_BYTES).contains(&name.len()) && name.chars().all(allowed) {
        Ok(name.to_owned())
    } else {
        Err(Error::new(
            span,
            format!(
                "a stored name has 1 to {MAX_STORED_NAME_BYTES} bytes of letters, digits, `-`, `_` or `.`"
            ),
        ))
    }
}

/// `retry` and `timeout`, which executors and sagas both take.
#[derive(Default)]
pub struct Policy {
    pub retry: Option<Expr>,
    pub timeout: Option<TokenStream>,
}

impl ToTokens for Policy {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let (retry, timeout) = (option(self.retry.as_ref()), option(self.timeout.as_ref()));
        tokens.extend(quote!(::saga_core::__private::Policy { retry: #retry, timeout: #timeout }));
    }
}

/// The expression `Some(value)` or `None`.
pub fn option(value: Option<impl ToTokens>) -> TokenStream {
    match value {
        Some(value) => quote_spanned!(value.span()=> ::core::option::Option::Some(#value)),
        None => quote!(::core::option::Option::None),
    }
}
