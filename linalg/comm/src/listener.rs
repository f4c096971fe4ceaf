//! Hearing what the libraries have to say.

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// A subscriber that hands the events down to some level to a function.
pub struct Listener<F: Fn(&Event)>(pub Level, pub F);

impl<F: Fn(&Event) + 'static> Subscriber for Listener<F> {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && *metadata.level() <= self.0
    }

    fn event(&self, event: &Event) {
        self.1(event);
    }

    // No span is ever enabled.
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
