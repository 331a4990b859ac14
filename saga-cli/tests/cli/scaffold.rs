//! `new` and `add`. That their code builds and runs is for `scripts/check-scaffold`.

use std::{fs, path::Path};

use crate::{Ran, command, run};

async fn saga(folder: &Path, arguments: &[&str]) -> Ran {
    run(&mut command(folder, arguments)).await
}

#[tokio::test]
async fn names_work_in_any_case_style() {
    let folder = tempfile::tempdir().unwrap();
    let steps =
        " Query:checkUser,\r\ncommand: Reserve Stock ,PIVOT:CHARGE_CARD,retriable:send-mail,";

    saga(folder.path(), &["new", "MyShop", "--steps", steps]).await.printed();

    let read = |file: &str| fs::read_to_string(folder.path().join("MyShop").join(file)).unwrap();
    assert!(read("Cargo.toml").contains("name = \"my-shop\""));
    assert!(read("src/steps/check_user.rs").contains("impl Query for CheckUser"));
    assert!(read("src/steps/reserve_stock.rs").contains("\"apply/reserve-stock\""));
    assert!(read("src/steps/send_mail.rs").contains("impl Retriable for SendMail"));
}

#[tokio::test]
async fn no_step_of_a_new_saga_names_another() {
    let folder = tempfile::tempdir().unwrap();
    let steps = ["check_user", "reserve_stock", "charge", "ship", "notify"];

    saga(folder.path(), &["new", "shop", "--database", "PostgreSQL"]).await.printed();

    let read = |file: &str| fs::read_to_string(folder.path().join("shop").join(file)).unwrap();
    for source in steps.map(|step| read(&format!("src/steps/{step}.rs"))) {
        assert!(source.contains("next(_)") && !source.contains("crate::steps"), "{source}");
    }
    assert!(read("Cargo.toml").contains("features = [\"postgres\"]"));
    assert!(read("README.md").contains("DATABASE_URL=postgres://"));
}

#[tokio::test]
async fn plan_that_would_not_compile_is_refused_with_the_reason() {
    let folder = tempfile::tempdir().unwrap();
    let mistakes = [
        ("query:type", "`type` is a Rust keyword"),
        ("query:check_user,command:CheckUser", "two steps would be stored as \"check-user\""),
        ("pivot:charge,command:reserve", "past which nothing may fail or be undone"),
        ("pivot:charge,best_effort:tell,query:look", "`look` follows the pivot `charge`"),
        ("query:look,revert_after:tell", "list it right after one"),
        ("comand:reserve", "is not a kind of step"),
        ("query:../../escape", "only ASCII letters"),
        ("query:3d", "must begin with a letter"),
        ("reserve", "is not KIND:NAME"),
        (" , ", "at least one step"),
    ];

    for (steps, cause) in mistakes {
        saga(folder.path(), &["new", "shop", "--steps", steps]).await.refused(2, cause);
    }
    saga(folder.path(), &["new", "shop", "--sdk-path", "."]).await.refused(1, "not a checkout");

    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn nothing_is_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let (shop, mine) = (folder.path().join("shop"), folder.path().join("shop/src/steps/audit.rs"));
    saga(folder.path(), &["new", "shop"]).await.printed();
    fs::write(&mine, "// mine").unwrap();

    saga(folder.path(), &["new", "shop"]).await.refused(1, "already exists");
    saga(&shop, &["add", "query", "Audit"]).await.refused(1, "already exists");
    saga(&shop, &["add", "query", "check-user"]).await.refused(1, "already has that name");

    assert_eq!(fs::read_to_string(mine).unwrap(), "// mine");
}

#[tokio::test]
async fn add_writes_one_executor_and_prints_its_wiring() {
    let folder = tempfile::tempdir().unwrap();
    let shop = folder.path().join("shop");
    saga(folder.path(), &["new", "shop"]).await.printed();
    let state = fs::read_to_string(shop.join("src/state.rs")).unwrap();
    fs::write(shop.join("src/state.rs"), format!("\u{feff}{}", state.replace('\n', "\r\n")))
        .unwrap();

    saga(&shop, &["add", "revert-after", "tell"]).await.refused(1, "name it with --of");
    let arguments = ["add", "revert-after", "tell", "--of", "reserve stock", "--blocking"];
    let told = saga(&shop.join("src"), &arguments).await.printed();

    assert!(told.contains("#[revert_after(start_from = crate::steps::Tell)]"), "{told}");
    let written = fs::read_to_string(shop.join("src/steps/tell.rs")).unwrap();
    assert!(written.contains("impl BlockingRevertAfter for Tell"), "{written}");
}
