use saga_core::{Status, testing::Sweep};

use crate::saga::{BookTrip, Suppliers, Trip};

#[tokio::test]
async fn a_trip_is_booked_whole_or_not_at_all_whatever_goes_wrong() {
    let trip = Trip::new("Lisbon", &["Ada", "Grace"]);
    let report = Sweep::new(async || Suppliers::default(), BookTrip::new, trip)
        .check(async |Suppliers { hotels, flights, payments, tickets, mail }, trip| {
            let (city, travellers): (&[&str], &[&str]) = match trip.status() {
                Status::Succeeded => (&["Lisbon"], &["Ada", "Grace"]),
                Status::Compensated => (&[], &[]),
                other => panic!("the trip ended as {other}"),
            };
            for supplier in [hotels, flights, payments, mail] {
                assert_eq!(supplier.booked(), city);
            }
            assert_eq!(tickets.booked(), travellers);
            let issued = trip.state().tickets.iter().filter(|ticket| ticket.number.is_some());
            assert!(issued.map(|ticket| &ticket.traveller).eq(travellers));
        })
        .await;
    assert!(report.unreached.is_empty() && report.unfinished.is_empty(), "{report}");
}
