use std::{
    assert_matches,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use saga_core::{
    BoxError, SagaEvent, SagaId,
    operate::{FlowEvent, FlowSource},
};
use saga_store_seaorm::{
    Choreography, Messaging, MessagingBuilder, MessagingError, SeaOrmStore, SetAside, Subscriber,
    Transport,
};
use saga_tests::{TestDb, broker::Broker, eventually, on_every_database};
use sea_orm::{
    ConnectionTrait, DatabaseTransaction,
    sea_query::{Expr, Query},
};

use crate::service::{ledger, messaging, open, until_dead_letters, until_sent, write};

on_every_database!(
    each_service_reacts_once_and_the_timeline_shows_each_cause,
    a_timeline_is_the_same_in_whatever_order_events_come,
    a_loop_of_events_stops_at_the_hop_limit,
    a_quiet_flow_is_found_and_can_go_on,
    an_event_that_was_set_aside_goes_back_to_its_consumer,
    retention_forgets_finished_flows_and_consumed_marks,
    events_that_an_old_process_cannot_read_wait_for_a_new_one,
    retention_keeps_the_flows_of_other_applications,
);

const HOUR: Duration = Duration::from_secs(3600);

#[derive(SagaEvent)]
enum Event {
    Placed { item: String },
    Reserved,
    Shipped,
    Echo,
}

impl Choreography for Event {
    const FLOW: &str = "order";

    fn ends_flow(&self) -> bool {
        matches!(self, Self::Shipped)
    }
}

/// Its first order fails once, after the write.
#[derive(Clone, Default)]
struct Stock {
    troubled: Arc<AtomicBool>,
    mended: Arc<AtomicBool>,
}

impl Subscriber for Stock {
    type Event = Event;

    async fn handle(
        &self,
        transaction: &DatabaseTransaction,
        origin: &FlowEvent,
        event: Event,
    ) -> Result<Vec<Event>, BoxError> {
        let Event::Placed { item } = event else { return Ok(vec![]) };
        write(transaction, &format!("{} reserved {item}", origin.business_key)).await?;
        match item.as_str() {
            _ if !self.troubled.swap(true, SeqCst) => Err("the scanner is off".into()),
            "unheard of" if !self.mended.load(SeqCst) => Err(SetAside::because("no such item")),
            "on order" => Ok(vec![]),
            _ => Ok(vec![Event::Reserved]),
        }
    }
}

struct Shipping;

impl Subscriber for Shipping {
    type Event = Event;

    async fn handle(
        &self,
        transaction: &DatabaseTransaction,
        origin: &FlowEvent,
        event: Event,
    ) -> Result<Vec<Event>, BoxError> {
        let (entry, next) = match event {
            Event::Reserved => ("shipped", Event::Shipped),
            Event::Echo => ("echoed", Event::Echo),
            _ => return Ok(vec![]),
        };
        write(transaction, &format!("{} {entry}", origin.business_key)).await?;
        Ok(vec![next])
    }
}

/// Three services. They share a database, in which each keeps marks of its own.
struct Town {
    store: SeaOrmStore,
    broker: Broker,
    orders: Messaging,
    stock: Stock,
}

impl Town {
    async fn open(db: &TestDb, configure: fn(MessagingBuilder) -> MessagingBuilder) -> Self {
        let (store, broker, stock) = (open(db).await, Broker::default(), Stock::default());
        let service = |name| configure(messaging(name, &store, &broker));
        service("stock").subscribe(stock.clone()).start().await.unwrap();
        service("shipping").subscribe(Shipping).start().await.unwrap();
        let orders = service("orders").project::<Event>().start().await.unwrap();
        Self { store, broker, orders, stock }
    }

    async fn begin(&self, key: &str, event: Event) -> SagaId {
        let transaction = self.store.begin().await.unwrap();
        let id = self.orders.begin_flow(&transaction, key, event).await.unwrap();
        transaction.commit().await.unwrap();
        id
    }

    async fn until_timeline(&self, id: &SagaId, events: usize) -> Vec<FlowEvent> {
        let timeline = async || self.store.flows().timeline(id, 100).await.unwrap();
        eventually("the flow's events", async || timeline().await.len() >= events).await;
        self.broker.until_consumed().await;
        timeline().await
    }

    async fn stalled(&self, quiet_for: Duration) -> Vec<FlowEvent> {
        let flows = self.store.flows().stalled(quiet_for, 10).await.unwrap();
        flows.into_iter().map(|flow| flow.last).collect()
    }
}

fn placed(item: &str) -> Event {
    Event::Placed { item: item.to_owned() }
}

async fn each_service_reacts_once_and_the_timeline_shows_each_cause(db: TestDb) {
    let town = Town::open(&db, |service| service).await;
    let transaction = town.store.begin().await.unwrap();
    let keyless = town.orders.begin_flow(&transaction, "", placed("book")).await;
    assert_eq!(keyless, Err(MessagingError::BusinessKey));
    town.orders.begin_flow(&transaction, "rolled back", placed("book")).await.unwrap();
    transaction.rollback().await.unwrap();

    let id = town.begin("a", placed("book")).await;
    let timeline = town.until_timeline(&id, 3).await;
    let told = Vec::from_iter(timeline.iter().map(|one| (one.service.as_str(), one.event.name())));
    assert_eq!(told, [("orders", "PLACED"), ("stock", "RESERVED"), ("shipping", "SHIPPED")]);
    let causes = Vec::from_iter(timeline.iter().map(|one| one.cause.as_ref()));
    assert_eq!(causes, [None, Some(&timeline[0].id), Some(&timeline[1].id)]);

    for message in town.broker.log() {
        town.broker.publish(&message).await.unwrap();
    }
    town.broker.until_consumed().await;
    until_sent(&town.store).await;
    assert_eq!(town.until_timeline(&id, 3).await, timeline);
    assert_eq!(ledger(&town.store).await, ["a reserved book", "a shipped"]);
    for wanted in ["a", &format!(" {id}\n")] {
        let found = town.store.flows().find(wanted, 10).await.unwrap();
        assert_matches!(&found[..], [flow] if flow.finished && flow.last == timeline[2]);
    }
    for other in ["A", "a ", "a\0", "rolled back"] {
        assert_eq!(town.store.flows().find(other, 10).await.unwrap(), []);
    }
}

async fn a_timeline_is_the_same_in_whatever_order_events_come(db: TestDb) {
    let town = Town::open(&db, |service| service).await;
    let id = town.begin("a", placed("book")).await;
    let timeline = town.until_timeline(&id, 3).await;

    let backwards = Broker::default();
    for message in town.broker.log().iter().rev() {
        backwards.publish(message).await.unwrap();
    }
    let audit = SeaOrmStore::options().table_prefix("audit_").connect(db.url()).await.unwrap();
    messaging("audit", &audit, &backwards).project::<Event>().start().await.unwrap();
    backwards.until_consumed().await;
    assert_eq!(audit.flows().timeline(&id, 100).await.unwrap(), timeline);
    assert_eq!(audit.flows().stalled(Duration::ZERO, 10).await.unwrap(), []);
}

async fn a_loop_of_events_stops_at_the_hop_limit(db: TestDb) {
    let town = Town::open(&db, |service| service.hop_limit(5)).await;
    let id = town.begin("a", Event::Echo).await;
    let letters = until_dead_letters(&town.store, 2).await;
    assert!(letters[0].cause.contains("ECHO has reached the limit of 5 hops"), "{letters:?}");
    let timeline = town.until_timeline(&id, 6).await;
    assert_eq!(timeline.len(), 6);
    assert_eq!(ledger(&town.store).await, ["a echoed"; 5]);
    assert_eq!(town.stalled(Duration::ZERO).await, timeline[5..]);
}

async fn a_quiet_flow_is_found_and_can_go_on(db: TestDb) {
    let town = Town::open(&db, |service| service).await;
    town.until_timeline(&town.begin("a", placed("book")).await, 3).await;
    let id = town.begin("b", placed("on order")).await;
    let timeline = town.until_timeline(&id, 1).await;
    assert_eq!(town.stalled(HOUR).await, []);
    assert_eq!(town.stalled(Duration::ZERO).await, timeline);

    let transaction = town.store.begin().await.unwrap();
    town.orders.continue_flow(&transaction, &timeline[0], Event::Reserved).await.unwrap();
    transaction.commit().await.unwrap();
    assert!(town.until_timeline(&id, 3).await[2].ends_flow);
    assert_eq!(town.stalled(Duration::ZERO).await, []);
}

async fn an_event_that_was_set_aside_goes_back_to_its_consumer(db: TestDb) {
    let town = Town::open(&db, |service| service).await;
    let id = town.begin("a", placed("unheard of")).await;
    let letter = until_dead_letters(&town.store, 1).await.remove(0);
    assert_eq!(
        (letter.consumer.as_deref(), letter.cause.as_str()),
        (Some("stock"), "no such item")
    );
    town.until_timeline(&town.begin("b", placed("book")).await, 3).await;

    town.stock.mended.store(true, SeqCst);
    town.store.requeue(letter.id).await.unwrap();
    assert_eq!(town.until_timeline(&id, 3).await.len(), 3);
    let expected = ["a reserved unheard of", "a shipped", "b reserved book", "b shipped"];
    assert_eq!(ledger(&town.store).await, expected);
}

async fn retention_forgets_finished_flows_and_consumed_marks(db: TestDb) {
    let town = Town::open(&db, |service| service).await;
    let (done, open) =
        (town.begin("a", placed("book")).await, town.begin("b", placed("on order")).await);
    town.until_timeline(&done, 3).await;
    let unfinished = town.until_timeline(&open, 1).await;
    until_sent(&town.store).await;
    assert_eq!(town.store.flows().purge(HOUR).await, Ok(0));

    let silent = Broker::default();
    let stock = messaging("stock", &town.store, &silent).subscribe(town.stock.clone());
    let shipping = messaging("shipping", &town.store, &silent).subscribe(Shipping);
    for service in [stock, shipping.project::<Event>()] {
        service.retention(Duration::from_millis(1)).start().await.unwrap();
    }
    let rows = async |table| {
        let select = Query::select().expr(Expr::cust("1")).from(table).take();
        town.store.connection().query_all(&select).await.unwrap().len()
    };
    let left = async || {
        [rows("saga_barrier").await, rows("saga_flows").await, rows("saga_flow_events").await]
    };
    eventually("only the unfinished flow is left", async || left().await == [0, 1, 1]).await;
    assert_eq!(town.stalled(Duration::ZERO).await, unfinished);
}

/// [`Event`] as a later release has it.
#[derive(SagaEvent)]
enum NewEvent {
    Placed { item: String, gift: bool },
    Returned,
}

impl Choreography for NewEvent {
    const FLOW: &str = "order";

    fn ends_flow(&self) -> bool {
        false
    }
}

struct NewStock;

impl Subscriber for NewStock {
    type Event = NewEvent;

    async fn handle(
        &self,
        transaction: &DatabaseTransaction,
        _: &FlowEvent,
        _: NewEvent,
    ) -> Result<Vec<NewEvent>, BoxError> {
        write(transaction, "new").await?;
        Ok(vec![])
    }
}

async fn events_that_an_old_process_cannot_read_wait_for_a_new_one(db: TestDb) {
    let (store, broker) = (open(&db).await, Broker::default());
    let quickly = saga_core::RetryPolicy::default().max_delay(Duration::from_millis(500));
    let process = || messaging("stock", &store, &broker).retry(quickly);
    let old = process().subscribe(Stock::default()).start().await.unwrap();
    let transaction = store.begin().await.unwrap();
    for number in 0..20 {
        for event in [NewEvent::Returned, NewEvent::Placed { item: "book".into(), gift: true }] {
            old.begin_flow(&transaction, &number.to_string(), event).await.unwrap();
        }
    }
    transaction.commit().await.unwrap();
    until_sent(&store).await;

    process().subscribe(NewStock).start().await.unwrap();

    broker.until_consumed().await;
    assert_eq!(ledger(&store).await, ["new"; 40]);
}

#[derive(SagaEvent)]
enum Refund {
    Paid,
}

impl Choreography for Refund {
    const FLOW: &str = "refund";

    fn ends_flow(&self) -> bool {
        true
    }
}

async fn retention_keeps_the_flows_of_other_applications(db: TestDb) {
    let town = Town::open(&db, |service| service).await;
    let order = town.begin("a", placed("book")).await;
    town.until_timeline(&order, 3).await;
    let refunds = || messaging("refunds", &town.store, &town.broker).project::<Refund>();
    let transaction = town.store.begin().await.unwrap();
    let refund = town.orders.begin_flow(&transaction, "a", Refund::Paid).await.unwrap();
    transaction.commit().await.unwrap();
    refunds().start().await.unwrap();
    town.until_timeline(&refund, 1).await;

    refunds().retention(Duration::from_millis(1)).start().await.unwrap();

    let events = async |id| town.store.flows().timeline(id, 9).await.unwrap().len();
    eventually("a purge", async || events(&refund).await == 0).await;
    assert_eq!(events(&order).await, 3);
}
