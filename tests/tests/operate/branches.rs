//! What operators see of a saga's branches.

use saga_tests::{
    TestDb,
    market::{Basket, Market, Part, Trouble},
    on_stores,
};

use crate::site::{Site, VIEWER};

on_stores!([sqlite]: console_draws_the_steps_of_branches_and_counts_those_dropped);

async fn console_draws_the_steps_of_branches_and_counts_those_dropped(db: TestDb) {
    let engine = db.engine().await.saga(Market::default().saga()).build().await.unwrap();
    let basket = Part::basket(2, 1, &[("line-0/reserve", Trouble::Refused)]);
    let run = engine.start::<Basket>("basket-1", basket).await.unwrap();
    run.wait().await.unwrap();
    let (site, _kiosk) = Site::with_console(&db).await;

    let page = site.text(VIEWER, &format!("/sagas/{}", run.id())).await;

    let boxes = page.split("data-step=\"").skip(1).map(|rest| rest.split('"').next().unwrap());
    let expected = "hold line reserve tender quote book pack label book total pay";
    assert_eq!(Vec::from_iter(boxes).join(" "), expected);
    assert!(page.contains("1 of 2 dropped") && page.contains("the first wins"), "{page}");
}
