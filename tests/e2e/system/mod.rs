//! Whole installations: on a real kubelet, through an upgrade, and with a faulty API server.

mod faults;
mod in_flight;
mod kubelet;
mod node;
mod pair;
mod promise;
mod upgrade;
