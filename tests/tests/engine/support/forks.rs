//! Sagas that fork.

use super::*;

command!(Stock(in_doubt = revert) next(Shipment));
command!(Shipment(in_doubt = revert) next());
command!(Coupon(in_doubt = revert) next(Reward));
command!(Reward(in_doubt = revert) next());
forward!(Issue: Retriable(retriable) next());

scripted_saga!(Goods(name = "goods", version = 1) { stock: Stock, shipment: Shipment });
scripted_saga!(Perks(name = "perks", version = 1) { coupon: Coupon, reward: Reward });
scripted_saga!(Ticket(name = "ticket", version = 1) { issue: Issue });
scripted_saga!(Split(name = "split", version = 1) { open: Open, settle: Settle }
    branches { goods: Goods, perks: Perks });
scripted_saga!(Bulk(name = "bulk", version = 1) { spread: Spread, gather: Gather }
    branches { split: Split });
scripted_saga!(Show(name = "show", version = 1) { sell: Sell, seat: Seat }
    branches { ticket: Ticket });

fn labelled(label: &str, route: &[&str]) -> Order {
    Order { label: label.to_owned(), ..Order::via(route) }
}

/// A branch for each label in the route.
fn one_for_each(order: &Order) -> Vec<Order> {
    order.route.iter().map(|label| labelled(label, &[])).collect()
}

/// Forks `stock`, `shipment` beside `coupon`, `reward`.
#[saga_executor(command, state = Order, in_doubt = revert, resume = Reply, revert_resume = Reply, fork(Goods, Perks), join = Settle)]
pub struct Open(World);

impl Command for Open {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.process(order, &step).await?;
        let branches = (labelled(&order.label, &["shipment"]), labelled(&order.label, &["reward"]));
        Ok(step.fork(branches, "OPENED"))
    }

    async fn revert(&self, order: &Order, step: Revert<Self>) -> RevertResult<Self> {
        self.0.revert(order, &step).await.map(|_| step.done("CLOSED"))
    }
}

#[saga_executor(query, state = Order, resume = Reply, fork_each(Split), join = Gather)]
pub struct Spread(World);

impl Query for Spread {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.process(order, &step).await.map(|_| step.fork_each(one_for_each(order), "SPREAD"))
    }
}

#[saga_executor(pivot, state = Order, resume = Reply, fork_each(Ticket), join = Seat)]
pub struct Sell(World);

impl Pivot for Sell {
    async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
        self.0.process(order, &step).await.map(|_| step.fork_each(one_for_each(order), "SOLD"))
    }
}

/// A join, which adds its branches' trails to its own.
macro_rules! join {
    ($name:ident: $kind:ident($word:ident) of $fork:ident) => {
        #[saga_executor($word, state = Order, resume = Reply)]
        pub struct $name(World);

        impl $kind for $name {
            async fn process(&self, order: &mut Order, step: Step<Self>) -> StepResult<Self> {
                order.trail.extend(step.branches::<$fork>()?.trails());
                Ok(match self.0.process(order, &step).await? {
                    Act::Pause(timeout) => step.pause("PAUSED", timeout),
                    _ => step.complete("JOINED"),
                })
            }
        }
    };
}

join!(Settle: Query(query) of Open);
join!(Gather: Query(query) of Spread);
join!(Seat: Retriable(retriable) of Sell);

trait Branches {
    fn trails(self) -> Vec<String>;
}

impl Branches for Vec<Order> {
    fn trails(self) -> Vec<String> {
        self.into_iter().flat_map(|order| order.trail).collect()
    }
}

impl Branches for (Order, Order) {
    fn trails(self) -> Vec<String> {
        vec![self.0, self.1].trails()
    }
}
