use reqwest::StatusCode;
use saga_core::{Engine, Json, MemoryStore, Status, testing::Sweep};
use saga_examples::scratch_store;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::{
    PRICE,
    gateway::{ChargeResult, Event, Gateway, SIGNATURE_HEADER, SigningKey, Subject},
    mailer::Mailer,
    mock_gateway::{DECLINED_CARD, GOOD_CARD, MockGateway},
    orders::Orders,
    saga::{ChargeCard, CheckOut, Checkout, ShowStatus},
    shop::Shop,
};

const ORDER: &str = "order-1";

struct World {
    orders: Orders,
    mock: MockGateway,
    mailer: Mailer,
    _folder: TempDir,
}

impl World {
    async fn new() -> Self {
        let (store, _folder) = scratch_store().await.unwrap();
        let orders = Orders::open(&store).await.unwrap();
        orders.set_total(ORDER, PRICE).await.unwrap();
        let mock = MockGateway::start().await.unwrap();
        Self { orders, mock, mailer: Mailer::default(), _folder }
    }

    fn saga(&self) -> CheckOut {
        CheckOut::new(&self.orders, &Gateway::new(self.mock.url()).unwrap(), &self.mailer)
    }

    async fn engine(&self) -> Engine {
        let builder = Engine::builder(MemoryStore::new()).saga(self.saga());
        builder.listener::<CheckOut>(ShowStatus(self.orders.clone())).build().await.unwrap()
    }
}

fn checkout(card: &str) -> Checkout {
    let (order_id, card, country) = (ORDER.to_owned(), card.to_owned(), "PT".to_owned());
    Checkout { order_id, card, country, ..Checkout::default() }
}

#[tokio::test]
async fn money_is_kept_only_for_a_shipped_order_whatever_goes_wrong() {
    let report = Sweep::new(World::new, World::saga, checkout(GOOD_CARD))
        .input(checkout(DECLINED_CARD))
        .configure(|world, engine| engine.listener::<CheckOut>(ShowStatus(world.orders.clone())))
        .answer::<ChargeCard>(async |world, pause| world.mock.authorize(pause.key()).unwrap())
        .answer_revert::<ChargeCard>(async |world, _| {
            world.mock.charges().iter().find_map(|key| world.mock.pay_out_refund(key)).unwrap()
        })
        .check(async |World { orders, mock, mailer, .. }, checkout| {
            // A customer may come back to a payment page at any time.
            let results: Vec<_> = mock.charges().iter().map(|key| mock.authorize(key)).collect();
            let was_paid = results.contains(&Some(ChargeResult::Approved));
            let status = orders.status(ORDER).await.unwrap().unwrap();
            let is_open = orders.set_total(ORDER, 1).await.unwrap();
            let left = (mock.cents_kept(ORDER), mailer.sent_about(ORDER).len(), is_open);
            if checkout.status() == Status::Succeeded {
                assert_eq!((left, status.as_str()), ((PRICE, 0, false), "shipped"));
            } else {
                assert_eq!(checkout.status(), Status::Compensated);
                assert_eq!(left, (0, if was_paid { 2 } else { 0 }, true));
                assert!(status == "new" || status.starts_with("failed: "), "{status}");
            }
        })
        .await;
    assert!(report.unreached.is_empty() && report.unfinished.is_empty(), "{report}");
}

#[tokio::test]
async fn a_locked_order_refuses_a_second_checkout() {
    let world = World::new().await;
    let engine = world.engine().await;
    let first = engine.start::<CheckOut>("first", checkout(GOOD_CARD)).await.unwrap();
    first.wait_idle().await.unwrap();

    let second = engine.start::<CheckOut>("second", checkout(GOOD_CARD)).await.unwrap();
    assert_eq!(second.wait().await.unwrap().failure().unwrap().message(), "ORDER_NOT_OPEN");
    assert!(engine.shutdown(saga_tests::PATIENCE).await);
    assert_eq!(world.mock.charges().len(), 1);
    assert_eq!(world.orders.status(ORDER).await.unwrap().unwrap(), "awaiting payment");
    assert!(!world.orders.set_total(ORDER, 1).await.unwrap());
}

#[tokio::test]
async fn only_a_signed_webhook_resumes_a_checkout() {
    let (world, signing_key) = (World::new().await, SigningKey::random());
    let engine = world.engine().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/webhook", listener.local_addr().unwrap());
    let shop = Shop { engine: engine.clone(), orders: world.orders.clone() };
    tokio::spawn(axum::serve(listener, shop.router(signing_key)).into_future());

    let run = engine.start::<CheckOut>("first", checkout(GOOD_CARD)).await.unwrap();
    let page = run.wait_idle().await.unwrap().into_state().pay_at.unwrap();
    let charge_id = format!("ch-{}", page.rsplit('/').next().unwrap());
    let send = async |result: ChargeResult, key: SigningKey| {
        let data = Json::new(&result).unwrap();
        let event =
            Event { id: format!("{result:?}"), subject: Subject::Charge(charge_id.clone()), data };
        let body = serde_json::to_vec(&event).unwrap();
        let request = reqwest::Client::builder().no_proxy().build().unwrap().post(&url);
        let request = request.header(SIGNATURE_HEADER, key.sign(&body).to_string());
        request.body(body).send().await.unwrap().status()
    };
    assert_eq!(send(ChargeResult::Approved, SigningKey::random()).await, StatusCode::UNAUTHORIZED);
    assert_eq!(send(ChargeResult::Declined, signing_key).await, StatusCode::OK);
    assert_eq!(run.wait().await.unwrap().failure().unwrap().message(), "CARD_DECLINED");
}
