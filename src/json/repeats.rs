//! Scanning a review, whose `oldObject` is nearly the same text as the `object` before it.
//!
//! Where it is, the tokens are copied, which is many times quicker than scanning. Only equal text
//! is copied, so lining the two up wrongly costs nothing but time.

use std::ops::Range;

use super::scan::{JsonError, Scanner};
use super::token::{narrow, skip_until};

/// `object` and `oldObject` stand inside the review and inside its request.
const DEPTH_OF_OBJECTS: usize = 2;
/// Bounds the recursion.
const MAX_DEPTH: usize = 32;

enum CopyAttempt {
    /// The tokens of one or more members or items are copied, and the last of those ends here.
    Copied(usize),
    /// It has to be scanned. With the token of the earlier value that it is probably like.
    Differs(Option<usize>),
}

impl Scanner<'_> {
    /// Like [`Self::value`], for a value that may repeat the one whose token is at `earlier`.
    pub(super) fn value_like(
        &mut self,
        at: usize,
        depth: usize,
        earlier: Option<usize>,
    ) -> Result<usize, JsonError> {
        let has_keys = self.byte(at) == b'{';
        let index = self.tokens.len();
        let mut unused = earlier
            .and_then(|earlier| self.inside(earlier, self.byte(at)))
            .unwrap_or_default();
        let is_worth_it =
            (depth < DEPTH_OF_OBJECTS && has_keys) || (depth < MAX_DEPTH && !unused.is_empty());
        let closer = if has_keys { b'}' } else { b']' };
        if !is_worth_it || self.next(at + 1).1 == closer {
            return self.value(at, depth);
        }
        self.push(at, at, 1);
        let mut at = at + 1;
        let mut previous_value = None;
        loop {
            let end = match self.copy(at, &mut unused, has_keys) {
                CopyAttempt::Copied(end) => end,
                CopyAttempt::Differs(earlier) => {
                    let start = if has_keys { self.key(at)? } else { at };
                    let is_old_object = depth + 1 == DEPTH_OF_OBJECTS
                        && self.bytes.get(at..start) == Some(br#""oldObject":"#);
                    let earlier = if is_old_object {
                        previous_value.or(earlier)
                    } else {
                        earlier
                    };
                    previous_value = Some(self.tokens.len());
                    self.value_like(start, depth + 1, earlier)?
                }
            };
            match self.next(end) {
                (comma, b',') => at = comma + 1,
                (last, byte) if byte == closer => {
                    self.close(index, last + 1);
                    return Ok(last + 1);
                }
                (wrong, _) => return Err(JsonError::Syntax(wrong)),
            }
        }
    }

    /// The tokens inside the value at `index`, if it starts with `opener`.
    fn inside(&self, index: usize, opener: u8) -> Option<Range<usize>> {
        let token = self.tokens.get(index)?;
        if self.byte(token.start as usize) != opener {
            return None;
        }
        Some(index + 1..index + token.span())
    }

    /// Takes the members or items at `at` from the `unused` ones of the earlier value, while their
    /// text is the same.
    fn copy(&mut self, at: usize, unused: &mut Range<usize>, has_keys: bool) -> CopyAttempt {
        while let Some(tokens @ [first, ..]) = self.tokens.get(unused.clone()) {
            let earlier = first.start as usize;
            let from = unused.start;
            let distance = narrow(at) - first.start;
            let same_bytes = self.repeated.length(self.bytes, earlier, at);
            if let (count, Some(end)) = skip_until(earlier + same_bytes, tokens, has_keys) {
                unused.start += count;
                let first_copy = self.tokens.len();
                self.tokens.extend_from_within(from..unused.start);
                self.tokens
                    .iter_mut()
                    .skip(first_copy)
                    .for_each(|token| token.shift(distance));
                return CopyAttempt::Copied((end + distance) as usize);
            }
            // Most keys are sorted, so the lesser of two is the one that the other side lacks.
            let is_same_key = !has_keys || first.len() <= same_bytes;
            if !is_same_key && self.byte(earlier + same_bytes) > self.byte(at + same_bytes) {
                break;
            }
            let value = from + usize::from(has_keys);
            unused.start = value + self.tokens.get(value).map_or(1, |value| value.span());
            if is_same_key {
                return CopyAttempt::Differs(Some(value));
            }
        }
        CopyAttempt::Differs(None)
    }
}
