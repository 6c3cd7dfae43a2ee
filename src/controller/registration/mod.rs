//! The two webhook configurations, derived from the policies.

mod cel;
mod configuration;
mod endpoint;
mod filter;
mod live;
mod outage;
mod paths;
mod protection;
mod purpose;
mod registrar;
mod request;
mod resources;
mod screening;
mod webhook;
mod webhooks;

pub(crate) use configuration::set_suspended;
pub(crate) use endpoint::Endpoint;
pub(crate) use live::LiveRegistration;
pub(crate) use paths::Call;
pub(super) use registrar::{Inputs, Registrar, WrittenRegistration};
pub(super) use screening::Screening;
