use saga_core::{Cause, prelude::*, testing::Handles};

use crate::{
    paying::{BILL, Bill, Close, Gateway, Pay, Split, Table},
    shop::{Charge, CheckUser, Event, Order, Reserve, Ship, Shop, Warn},
};

#[tokio::test]
async fn handles_keep_their_key_within_a_visit() {
    let (shop, handles, mut order) = (Shop::default(), Handles::new(), Order { cents: 500 });
    let charge = Charge(shop.clone());
    let way = charge.process(&mut order, handles.step()).await.unwrap();
    assert!(way.leads_to::<Ship>() && !way.leads_to::<Reserve>() && !way.completes());
    assert_eq!(way.event(), Some(Event::Charged { cents: 500 }));
    drop(charge.process(&mut order, handles.attempt(2).step()).await.unwrap());
    assert_eq!(shop.books.lock().charged, 500);
    drop(charge.process(&mut order, handles.visit(1).step()).await.unwrap());
    assert!(charge.revert(&order, handles.revert(&order)).await.unwrap().completes());
    assert_eq!(shop.books.lock().charged, 500);
}

#[tokio::test]
async fn a_chained_step_has_its_commands_key_and_writes_hints() {
    let (handles, order) = (Handles::new(), Order { cents: 500 });
    assert!(Warn.run(&order, handles.sub_step(&order)).await.unwrap().completes());
    assert_eq!(handles.written_hint("warned").unwrap(), handles.step::<Charge>().key().as_str());
}

#[tokio::test]
async fn an_error_shows_its_class_and_details() {
    let refused = CheckUser.process(&mut Order { cents: 0 }, Handles::new().step()).await;
    let failure = refused.unwrap_err().into_failure();
    assert_eq!((failure.cause(), failure.message()), (Cause::Fatal, "NOTHING_TO_PAY"));
    assert_eq!(failure.details()["cents"], "0");
}

#[tokio::test]
async fn a_step_can_be_woken_in_each_way() {
    let (pay, handles, mut bill) = (Pay(Gateway::default()), Handles::new(), BILL);
    assert!(pay.process(&mut bill, handles.step()).await.unwrap().pauses());
    assert_eq!(handles.messages()[0].subject, "bills.pay");
    assert!(pay.process(&mut bill, handles.resumed(&true).step()).await.unwrap().completes());
    assert!(pay.process(&mut bill, handles.timed_out(&BILL).step()).await.is_err());
}

#[tokio::test]
async fn a_fork_and_its_join_run_alone() {
    let (handles, mut table) = (Handles::new(), Table { guests: 3 });
    let forked = Split.process(&mut table, handles.step()).await.unwrap();
    let at_join = handles.joining::<Split>(forked.branches::<Vec<Bill>>().unwrap());
    assert_eq!(
        Close.process(&mut table, at_join.step()).await.unwrap().event().unwrap(),
        "CLOSED_3"
    );
}
