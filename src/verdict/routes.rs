//! The way into the verdict.

use super::answer::{Answer, Route};
use super::context::Context;
use super::effort::Effort;
use super::lookup::Needs;
use super::review::Review;
use super::{mutate, own_resources, validate};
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
