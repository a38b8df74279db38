//! Tests the real actors, journal and projections, on a simulated disk and a manual clock.

mod agent_texts;
mod batch_repeats;
mod faults;
mod fixture;
mod idempotency_keys;
mod jobs;
mod lease_expiry;
mod model_based;
mod pipelining;
mod queues;
mod reference_model;
mod remedies;
