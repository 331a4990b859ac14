//! What counts as dropping data. States, callbacks and events share the rule, and events show it best.

use std::collections::{BTreeMap, HashMap, HashSet};

use saga_core::{Json, StoredEvent};
use serde::de::DeserializeOwned;

use super::*;

#[derive(SagaEvent)]
#[saga_event(removed("GONE", "SENT.old", "SENT.value.*.note"))]
enum Event<T> {
    Sent { value: T },
}

trait Stored: Serialize + DeserializeOwned + Send + Sync + 'static {}
impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Stored for T {}

fn read<T: Stored>(name: &str, fields: &str) -> Result<bool, String> {
    let stored = StoredEvent::new(name, Some(Json::from_slice(fields.as_bytes()).unwrap()));
    let event = Event::<T>::from_stored_whole(&stored).map_err(|why| why.to_string())?;
    Ok(event.is_some())
}

#[track_caller]
fn keeps<T: Stored>(value: &str) {
    assert_eq!(read::<T>("SENT", &format!(r#"{{"value":{value}}}"#)), Ok(true));
}

#[track_caller]
fn drops<T: Stored>(value: &str, fields: &str) {
    let expected = format!("the event SENT: this code would drop {fields}");
    assert_eq!(read::<T>("SENT", &format!(r#"{{"value":{value}}}"#)), Err(expected));
}

#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Line {
    sku: u32,
}

#[test]
fn unknown_field_is_found_at_any_depth() {
    keeps::<Line>(r#"{ "sku" : 1, "size": null, "box": {"lid": null} }"#);
    drops::<Line>(r#"{"sku":1,"gift":false,"tags":[]}"#, "`value.gift`, `value.tags`");
    drops::<Vec<Line>>(r#"[{"sku":1},{"sku":2,"size":{"eu":42}}]"#, "`value.size`");
    drops::<Option<(u8, Line)>>(r#"[1,{"sku":2,"size":0}]"#, "`value.size`");
    drops::<Line>(
        &format!(r#"{{"sku":1,"deep":{}{}}}"#, "[".repeat(500), "]".repeat(500)),
        "`value.deep`",
    );
}

#[test]
fn key_of_a_map_is_not_named() {
    drops::<HashMap<String, Line>>(r#"{"ada":{"sku":1,"size":2}}"#, "`value.*.size`");
    drops::<BTreeMap<u64, Line>>(r#"{"4111":{"sku":1,"size":2}}"#, "`value.*.size`");
}

#[test]
fn unknown_field_is_found_through_flatten_and_every_kind_of_enum() {
    #[derive(Serialize, Deserialize)]
    struct Flat {
        id: u8,
        #[serde(flatten)]
        line: Option<Line>,
    }
    #[derive(Serialize, Deserialize)]
    enum External {
        Card(Line),
    }
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Internal {
        Card {
            sku: u32,
        },
        #[serde(other)]
        Other,
    }
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type", content = "with")]
    enum Adjacent {
        Card(Line),
    }
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Card(Line),
    }

    keeps::<Flat>(r#"{"sku":1,"id":2}"#);
    drops::<Flat>(r#"{"id":2,"sku":1,"size":3}"#, "`value.size`");
    drops::<External>(r#"{"Card":{"sku":1,"size":3}}"#, "`value.Card.size`");
    drops::<Internal>(r#"{"type":"Card","sku":1,"size":3}"#, "`value.size`");
    drops::<Internal>(r#"{"type":"Wallet"}"#, "`value.type`");
    drops::<Adjacent>(r#"{"type":"Card","with":{"sku":1,"size":3}}"#, "`value.with.size`");
    drops::<Untagged>(r#"{"sku":1,"size":3}"#, "`value.size`");
    assert!(read::<Flat>("SENT", r#"{"value":{"id":2,"sku":"retyped"}}"#).is_err());
}

#[test]
fn value_that_has_only_moved_is_kept() {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Moved {
        #[serde(alias = "items")]
        lines: Vec<Line>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        gift: bool,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tags: Vec<String>,
        #[serde(skip_deserializing)]
        shown_total: u32,
        #[serde(skip_serializing)]
        legacy: String,
        #[serde(flatten)]
        rest: Option<Line>,
    }

    keeps::<Moved>(r#"{"items":[{"sku":1}],"gift":false,"tags":[],"shown_total":9}"#);
    drops::<Moved>(r#"{"items":[{"sku":1,"size":2}]}"#, "`value.items.size`");
    drops::<Moved>(r#"{"legacy":"x"}"#, "`value.legacy`");
    keeps::<HashSet<Line>>(r#"[{"sku":3,"size":null},{"sku":1,"size":null},{"sku":2}]"#);
    keeps::<serde_json::Value>(r#"{"b":"\u00e9","a":[1.50,{}]}"#);
}

#[test]
fn lenient_field_and_random_default_hide_no_loss() {
    #[derive(Serialize, Deserialize)]
    struct Lenient {
        #[serde(default = "rand::random")]
        id: u64,
        #[serde(default, deserialize_with = "or_none")]
        line: Option<Line>,
    }
    fn or_none<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Line>, D::Error> {
        Ok(serde_json::from_value(serde_json::Value::deserialize(from)?).ok())
    }

    keeps::<Lenient>(r#"{"line":{"sku":1}}"#);
    drops::<Lenient>(r#"{"size":2}"#, "`value.size`");
    drops::<Lenient>(r#"{"line":"retyped"}"#, "`value.line`");
}

#[test]
fn items_of_a_list_are_counted_and_told_apart() {
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Tender {
        Card {
            #[serde(alias = "ref")]
            reference: u8,
        },
        Cash {},
    }
    let maps =
        [r#"{"a":1,"b":2,"c":3}"#, r#"{"a":1,"b":2,"c":3}"#, r#"{"x":1,"y":2,"z":3}"#].join(", ");

    drops::<HashSet<String>>(r#"["sku","sku"]"#, "`value`");
    drops::<Vec<Tender>>(r#"[{"type":"Card","ref":1},{"type":"Cash","ref":2}]"#, "`value.ref`");
    (0..200).for_each(|_| keeps::<Vec<HashMap<String, u8>>>(&format!("[{maps}]")));
}

#[test]
fn number_that_would_be_rounded_is_dropped() {
    keeps::<f64>("5");
    keeps::<f64>("0.30000000000000004");
    keeps::<f32>("1.10");
    drops::<f32>("0.123456789012", "`value`");
    drops::<f64>("9007199254740993", "`value`");
}

#[test]
fn what_is_declared_may_go() {
    assert_eq!(read::<u8>("GONE", "{}"), Ok(false));
    assert_eq!(read::<u8>("SENT", r#"{"value":1,"old":{"a":1}}"#), Ok(true));
    keeps::<HashMap<String, Line>>(r#"{"ada":{"sku":1,"note":"hello"}}"#);
    assert!(read::<u8>("SENT", r#"{"value":1,"older":2}"#).is_err());
    assert!(read::<u8>("NEW", "{}").is_err());
}
