//! A shop whose checkout waits for a payment gateway's webhooks, over HTTP on the loopback.
//!
//! It plays an approved, a declined, a timed-out and a refunded order as their customers would.

mod gateway;
mod mailer;
mod mock_gateway;
mod orders;
mod saga;
mod shop;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Context, ensure};
use reqwest::{Client, StatusCode};
use saga_core::Engine;
use saga_examples::{print_timeline, scratch_store};
use serde_json::json;
use tokio::{net::TcpListener, time::sleep};

use crate::{
    gateway::{Gateway, SigningKey},
    mailer::Mailer,
    mock_gateway::{DECLINED_CARD, GOOD_CARD, MockGateway, SILENT_CARD},
    orders::Orders,
    saga::{CheckOut, ShowStatus},
    shop::{Shop, Started},
};

struct Story {
    order_id: &'static str,
    card: &'static str,
    country: &'static str,
    last_status: &'static str,
    cents_kept: u32,
    mails: usize,
}

const PRICE: u32 = 4_200;

const STORIES: [Story; 4] = [
    Story {
        order_id: "approved",
        card: GOOD_CARD,
        country: "PT",
        last_status: "shipped",
        cents_kept: PRICE,
        mails: 0,
    },
    Story {
        order_id: "declined",
        card: DECLINED_CARD,
        country: "PT",
        last_status: "failed: CARD_DECLINED",
        cents_kept: 0,
        mails: 0,
    },
    Story {
        order_id: "timed-out",
        card: SILENT_CARD,
        country: "PT",
        last_status: "failed: PAYMENT_TIMED_OUT",
        cents_kept: 0,
        mails: 0,
    },
    Story {
        order_id: "refunded",
        card: GOOD_CARD,
        country: "AQ",
        last_status: "failed: COUNTRY_NOT_SERVED",
        cents_kept: 0,
        mails: 2,
    },
];

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (store, _folder) = scratch_store().await?;
    let (orders, mailer) = (Orders::open(&store).await?, Mailer::default());
    let (mock, signing_key) = (MockGateway::start().await?, SigningKey::random());
    let engine = Engine::builder(store)
        .saga(CheckOut::new(&orders, &Gateway::new(mock.url())?, &mailer))
        .listener::<CheckOut>(ShowStatus(orders.clone()))
        .build()
        .await?;

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let shop_url = format!("http://{}", listener.local_addr()?);
    let shop = Shop { engine: engine.clone(), orders };
    tokio::spawn(axum::serve(listener, shop.router(signing_key)).into_future());

    let http = Client::builder().no_proxy().build()?;
    tokio::spawn(mock.clone().work(http.clone(), format!("{shop_url}/webhook"), signing_key));

    for story in STORIES {
        let Story { order_id, .. } = story;
        let order_url = format!("{shop_url}/orders/{order_id}");
        let playing = play(&http, &order_url, &story);
        tokio::time::timeout(Duration::from_secs(60), playing)
            .await
            .with_context(|| format!("the {order_id} order never was `{}`", story.last_status))??;

        let run = engine.find::<CheckOut>(format!("{order_id}/1")).await?;
        print_timeline(order_id, &run.context("the checkout has no saga")?.wait().await?);
        let left = (mock.cents_kept(order_id), mailer.sent_about(order_id).len());
        ensure!(left == (story.cents_kept, story.mails), "{order_id} left (cents, mails) {left:?}");
    }
    engine.shutdown(Duration::from_secs(10)).await;
    Ok(())
}

/// Does what the customer's browser would.
async fn play(http: &Client, order_url: &str, story: &Story) -> anyhow::Result<()> {
    let set_total = async |cents: u32| {
        anyhow::Ok(http.put(order_url).json(&json!({ "cents": cents })).send().await?.status())
    };
    ensure!(set_total(PRICE).await?.is_success(), "the order was not created");

    let form = json!({ "card": story.card, "country": story.country });
    let request = http.post(format!("{order_url}/checkouts/1")).json(&form);
    let started: Started = request.send().await?.error_for_status()?.json().await?;
    if story.card != SILENT_CARD {
        ensure!(set_total(1).await? == StatusCode::CONFLICT, "an order changed during checkout");
        let payment_page = started.pay_at.context("the shop sent the customer nowhere")?;
        http.post(payment_page).send().await?.error_for_status()?;
    }

    while http.get(order_url).send().await?.text().await? != story.last_status {
        sleep(Duration::from_millis(20)).await;
    }
    let is_open = set_total(1).await?.is_success();
    ensure!(is_open == (story.cents_kept == 0), "only an unpaid order should be open again");
    Ok(())
}
