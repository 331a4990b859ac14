//! The releases that more than one suite deploys.

use crate::release;

release!(unchanged {});

release!(added_field {
    crate::order!({
        total: u32, auth: Option<String>, coupon: Option<String>, method: Method, address: Address,
        points: Option<u32>
    });
});

release!(renamed_field {
    crate::order!({
        total: u32, payment: Option<String>, coupon: Option<String>, method: Method, address: Address
    });
});

release!(declared_removal {
    crate::order!(#[saga_state(removed("coupon", "address.zip"))] {
        total: u32, auth: Option<String>, method: Method, address: City
    });

    #[derive(Default, Serialize, Deserialize)]
    pub struct City {
        pub city: String,
    }
});

release!(second_revision {
    crate::order!(#[saga_state(revision = 2, from = super::unchanged::Order)] {
        price: Money, #[saga_state(secret)] payment: Option<String>
    });

    #[derive(Default, Serialize, Deserialize)]
    pub struct Money {
        pub cents: u64,
    }

    impl From<super::unchanged::Order> for Order {
        fn from(old: super::unchanged::Order) -> Self {
            Self { price: Money { cents: old.total.into() }, payment: old.auth }
        }
    }
});

release!(second_version(name = "purchase", version = 2) {});

release!(renamed_event {
    #[derive(SagaEvent)]
    pub enum Event {
        Reserved { fee: u32 },
        Done,
    }

    pub const AUTHORIZED: Event = Event::Reserved { fee: 3 };
    pub const DONE: Event = Event::Done;

    crate::order!({
        total: u32, auth: Option<String>, coupon: Option<String>, method: Method, address: Address
    });
});

release!(added_callback_field {
    #[derive(Default, Serialize, Deserialize)]
    pub struct Approval {
        pub by: String,
        pub limit: Option<u32>,
    }
});
