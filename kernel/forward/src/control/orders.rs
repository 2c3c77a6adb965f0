//! Tells a lane what to send next, and brings back its counts of just that order.

use super::Watch;

/// A value, with the number of the order to which it belongs.
type Numbered<T> = (u32, T);

/// Housekeeping's end.
pub(crate) struct OrderSender<O, C> {
    order: Numbered<O>,
    orders: Watch<Numbered<O>>,
    latest: Numbered<C>,
    counts: Watch<Numbered<C>>,
}

/// The lane's end.
pub(crate) struct OrderReceiver<O, C> {
    order: Numbered<O>,
    orders: Watch<Numbered<O>>,
    counts: Watch<Numbered<C>>,
}

/// Both ends. The default order counts as given and taken.
pub(crate) fn orders<O: Copy + Default, C: Copy + Default>()
-> (OrderSender<O, C>, OrderReceiver<O, C>) {
    let (order, latest) = Default::default();
    let (orders, counts) = (Watch::new(order), Watch::new(latest));
    let sender = OrderSender { order, orders: orders.reader(), latest, counts: counts.reader() };
    (sender, OrderReceiver { order, orders, counts })
}

impl<O: Copy, C: Copy> OrderSender<O, C> {
    /// Replaces the current order.
    pub(crate) fn send(&mut self, order: O) {
        self.order = (self.order.0 + 1, order);
        self.counts();
    }

    /// The lane's latest counts, and whether they are of the current order.
    pub(crate) fn counts(&mut self) -> (C, bool) {
        // A watch may miss a value, so the order is repeated.
        self.orders.publish(|order| *order = self.order);
        self.counts.refresh(&mut self.latest);
        (self.latest.1, self.latest.0 == self.order.0)
    }
}

impl<O: Copy, C: Copy> OrderReceiver<O, C> {
    /// The latest order and its number, if it is new.
    pub(crate) fn take(&mut self) -> Option<Numbered<O>> {
        let before = self.order.0;
        self.orders.refresh(&mut self.order);
        (self.order.0 != before).then_some(self.order)
    }

    /// Publishes the counts of the order that was taken last.
    pub(crate) fn report(&self, counts: C) {
        self.counts.publish(|latest| *latest = (self.order.0, counts));
    }
}
