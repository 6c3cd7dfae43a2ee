//! A first policy, for the tools and operators that a scan found.

mod accounts;
mod cloud;
mod draft;
mod evidence;
mod gather;
mod manager;
mod operators;
mod programs;
mod protection;
mod rights;
mod role;
#[cfg(test)]
mod tests;
mod tools;
mod traces;

use evidence::Evidence;
pub(crate) use gather::suggest;
use rights::Rights;
pub(crate) use traces::Traces;
