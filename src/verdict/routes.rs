//! The way into the verdict.

use super::answer::{Answer, Route};
use super::facts::context::Context;
use super::facts::effort::Effort;
use super::facts::lookup::Needs;
use super::facts::review::Review;
use super::rules::own_resources;
use super::{mutate, validate};
use crate::ownership::Policy;

impl<'p> Answer<'p> {
    pub(crate) fn new(
        route: Route,
        policies: &[&'p Policy],
        review: &Review<'_>,
        context: &Context<'_>,
    ) -> Needs<Self> {
        let usual = Effort::default();
        let context = &Context {
            effort: context.effort.or(Some(&usual)),
            ..*context
        };
        match (
            own_resources::answer(route, policies, review, context),
            route,
        ) {
            (Some(answer), _) => Ok(answer),
            (None, Route::Mutate) => mutate::answer(policies, review, context),
            (None, Route::Validate) => validate::answer(policies, review, context),
        }
    }
}
