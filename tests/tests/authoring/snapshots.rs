//! Snapshots that one release writes, and a later one must pass.

use std::{fs, path::Path};

use saga_core::{
    prelude::*,
    testing::{Fault, Sweep, SweepReport},
};
use saga_tests::{
    release,
    releases::{Bank, changed::*},
};
use tempfile::TempDir;

/// The bank takes no note of undone keys, so a late call is left out.
macro_rules! sweep {
    ($release:ident, $folder:expr) => {
        Sweep::new(async || Bank::default(), $release::saga, Default::default())
            .answer::<$release::Review>(async |_, _| Default::default())
            .skip::<$release::Authorize>(Fault::LateCall)
            .snapshot($folder)
    };
}

async fn judge<S: Saga>(sweep: Sweep<Bank, S>) -> SweepReport {
    let invariant = async |bank: &Bank, done: &saga_core::Outcome<S>| {
        let stands = usize::from(done.status() == Status::Succeeded);
        assert_eq!(bank.books().authorized.len(), stands, "authorizations that stand");
    };
    sweep.run(invariant).await
}

async fn first_snapshot() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let report = judge(sweep!(unchanged, folder.path())).await;
    assert!(report.is_clean() && report.new_snapshot.is_some(), "{report}");
    folder
}

fn files(folder: &Path) -> Vec<std::path::PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[track_caller]
fn assert_breaks(report: &SweepReport, change: &str, fix: &str) {
    let text = report.to_string();
    println!("{text}");
    assert!(!report.is_clean() && text.contains(change) && text.contains(fix), "{text}");
    assert_eq!(report.new_snapshot, None);
}

macro_rules! incompatible {
    ($($release:ident => $change:literal, $fix:literal;)*) => {
        mod incompatible {
            use super::*;
            $(#[tokio::test]
            async fn $release() {
                let folder = first_snapshot().await;
                assert_breaks(&judge(sweep!($release, folder.path())).await, $change, $fix);
            })*
        }
    };
}

incompatible! {
    renamed_field => "would drop `auth`", "#[serde(rename";
    removed_null_field => "would drop `coupon`", "removed(";
    removed_nested_field => "would drop `address.zip`", "removed(";
    retyped_field => "in `address.zip`: expected u32", "revision = 2";
    required_field => "read: missing field `points`", "#[serde(default)]";
    renamed_variant => "in `method`: expected `Unknown` or `Visa`", "revision = 2";
    revision_without_conversion => "no conversion", "from = OldType";
    conversion_that_loses_the_id => "authorizations that stand", "`From` conversion";
    renamed_event => "the event AUTHORIZED: no variant", "#[saga_event(rename";
    renamed_callback_field => "callback for `review` cannot be read: this code would drop `by`", "stored names";
    second_version => "does not have `purchase` version 1", "engine.saga(";
    own_key_format => "+ the saga has its own key format", "a new version";
}

macro_rules! compatible {
    ($($release:ident)*) => {
        mod compatible {
            use super::*;
            $(#[tokio::test]
            async fn $release() {
                let folder = first_snapshot().await;
                let report = judge(sweep!($release, folder.path())).await;
                assert!(report.is_clean() && report.resumed > 10, "{report}");
                assert_eq!(files(folder.path()).len(), 2);
            })*
        }
    };
}

compatible!(added_field aliased_field declared_removal second_revision added_callback_field);

release!(removed_null_field {
    saga_tests::order!({ total: u32, auth: Option<String>, method: Method, address: Address });
});

release!(removed_nested_field {
    saga_tests::order!({
        total: u32, auth: Option<String>, coupon: Option<String>, method: Method,
        address: super::declared_removal::City
    });
});

release!(retyped_field {
    saga_tests::order!({
        total: u32, auth: Option<String>, coupon: Option<String>, method: Method, address: Address
    });

    #[derive(Default, Serialize, Deserialize)]
    pub struct Address {
        city: String,
        zip: u32,
    }

    const FILLED: &str = r#"{"total":9,"auth":"auth-1","method":"Card","address":{"city":"","zip":1}}"#;
});

release!(required_field {
    saga_tests::order!({
        total: u32, auth: Option<String>, coupon: Option<String>, method: Method, address: Address,
        points: u32
    });
});

release!(renamed_variant {
    saga_tests::order!({
        total: u32, auth: Option<String>, coupon: Option<String>, method: Method, address: Address
    });

    #[derive(Default, Serialize, Deserialize)]
    pub enum Method {
        #[default]
        Unknown,
        Visa,
    }

    const FILLED: &str = r#"{"total":9,"auth":"auth-1","method":"Visa","address":{"city":"","zip":""}}"#;
});

release!(revision_without_conversion {
    saga_tests::order!(#[saga_state(revision = 2)] { auth: Option<String> });
});

release!(conversion_that_loses_the_id {
    saga_tests::order!(#[saga_state(revision = 2, from = super::unchanged::Order)] { payment: Option<String> });

    impl From<super::unchanged::Order> for Order {
        fn from(old: super::unchanged::Order) -> Self {
            Self { payment: old.coupon }
        }
    }
});

release!(renamed_callback_field {
    #[derive(Default, Serialize, Deserialize)]
    pub struct Approval {
        manager: Option<String>,
    }
});

release!(aliased_field {
    saga_tests::order!({
        total: u32, #[serde(alias = "auth")] payment: Option<String>, coupon: Option<String>,
        method: Method, address: Address
    });

    const FILLED: &str = r#"{"total":9,"payment":"auth-1","method":"Card","address":{"city":"","zip":""}}"#;
});

release!(own_key_format(name = "purchase", version = 1, key = |parts| format!("a-{}", parts.unique)) {});
release!(other_key_format(name = "purchase", version = 1, key = |parts| format!("b-{}", parts.unique)) {});

#[tokio::test]
async fn changed_key_is_caught() {
    let folder = tempfile::tempdir().unwrap();
    assert!(judge(sweep!(own_key_format, folder.path())).await.is_clean());

    let report = judge(sweep!(other_key_format, folder.path())).await;

    assert_breaks(&report, "The key of `authorize` was a-", "Keep the `key` format");
}

#[tokio::test]
async fn renamed_saga_is_caught() {
    let folder = first_snapshot().await;
    let path = &files(folder.path())[0];
    fs::write(path, fs::read_to_string(path).unwrap().replace(r#""purchase""#, r#""order""#))
        .unwrap();

    let report = judge(sweep!(unchanged, folder.path())).await;

    assert_breaks(&report, "does not have `order` version 1", "Keep it under that name");
}

#[tokio::test]
async fn new_version_passes_beside_the_old_one() {
    let folder = first_snapshot().await;
    let both =
        sweep!(second_version, folder.path()).configure(|bank, it| it.saga(unchanged::saga(bank)));

    let report = judge(both).await;

    assert!(report.is_clean() && report.new_snapshot.is_some(), "{report}");
    assert!(judge(sweep!(unchanged, folder.path())).await.is_clean());
}

#[tokio::test]
async fn field_that_a_later_release_added_is_guarded_too() {
    let folder = first_snapshot().await;
    assert!(judge(sweep!(added_field, folder.path())).await.is_clean());

    assert_breaks(
        &judge(sweep!(unchanged, folder.path())).await,
        "drop `points`",
        "delete the file",
    );
}

#[tokio::test]
async fn same_code_writes_nothing_however_the_file_was_saved() {
    let folder = first_snapshot().await;
    let path = &files(folder.path())[0];
    let text = fs::read_to_string(path).unwrap();
    let reformatted =
        serde_json::to_string_pretty(&serde_json::from_str::<serde_json::Value>(&text).unwrap());
    fs::write(path, format!("\u{feff}{}", reformatted.unwrap().replace('\n', "\r\n"))).unwrap();

    let report = judge(sweep!(unchanged, folder.path())).await;

    assert!(report.is_clean() && report.new_snapshot.is_none(), "{report}");
    fs::write(path, &text[..text.len() / 2]).unwrap();
    assert_breaks(
        &judge(sweep!(unchanged, folder.path())).await,
        "is not a snapshot",
        "Restore it",
    );
}
