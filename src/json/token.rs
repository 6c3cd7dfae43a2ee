//! Where a key or a value stands in JSON text.

use wide::u8x32;

/// A key or a value. A container's tokens follow its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Token {
    pub(super) start: u32,
    pub(super) end: u32,
    /// How many tokens the value spans, or [`Token::ESCAPED`].
    pub(super) extent: u32,
}

impl Token {
    /// A string with a backslash in it. It spans one token, like any string.
    pub(super) const ESCAPED: u32 = 0;

    #[inline]
    pub(super) fn span(self) -> usize {
        self.extent.max(1) as usize
    }

    /// The same, in a walk past many values. Most are one token, and with a branch the processor
    /// need not wait for each.
    #[inline]
    pub(super) fn likely_span(self) -> usize {
        if self.extent <= 1 {
            return 1;
        }
        std::hint::cold_path();
        self.extent as usize
    }

    #[inline]
    pub(super) fn shift(&mut self, distance: u32) {
        self.start += distance;
        self.end += distance;
    }

    #[inline]
    pub(super) fn bytes(self, text: &[u8]) -> &[u8] {
        text.get(self.start as usize..self.end as usize)
            .unwrap_or_default()
    }

    #[inline]
    pub(super) fn len(self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    pub(super) fn is_escaped(self) -> bool {
        self.extent == Self::ESCAPED
    }
}

/// `scan` has checked that every offset fits.
#[expect(clippy::cast_possible_truncation)]
#[inline]
pub(super) fn narrow(offset: usize) -> u32 {
    offset as u32
}

/// Of a container's `tokens`, how many belong to the members or items that end before `offset`, and
/// where the last of those ends. The byte after a value has to come before it too, or a number
/// might go on.
#[inline]
pub(super) fn skip_until(offset: usize, tokens: &[Token], has_keys: bool) -> (usize, Option<u32>) {
    let key_tokens = usize::from(has_keys);
    let mut next_value = key_tokens;
    let mut end = None;
    while let Some(value) = tokens.get(next_value)
        && (value.end as usize) < offset
    {
        next_value += value.likely_span() + key_tokens;
        end = Some(value.end);
    }
    (next_value - key_tokens, end)
}

#[inline]
pub(super) fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    // The C library compares with the widest instructions that the processor has, but does not say
    // where they differ.
    let blocks = a.as_chunks::<512>().0.iter().zip(b.as_chunks::<512>().0);
    let mut same = 512 * blocks.take_while(|(a, b)| a == b).count();
    let vectors = a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0);
    for (a, b) in vectors.skip(same / 32) {
        let equal_bytes = u8x32::from_array(*a).simd_eq(u8x32::from_array(*b));
        match equal_bytes.to_bitmask() {
            u32::MAX => same += 32,
            mask => return same + mask.trailing_ones() as usize,
        }
    }
    let tail = a.iter().zip(b).skip(same);
    same + tail.take_while(|(a, b)| a == b).count()
}

/// The latest stretch of text that was found to repeat earlier text. Without it, each level of
/// nesting would compare the same bytes again.
#[derive(Default)]
pub(super) struct RepeatedText {
    distance: usize,
    end: usize,
}

impl RepeatedText {
    /// How many bytes from `at` on are the same as those from `earlier` on. `at` never goes back.
    pub(super) fn length(&mut self, text: &[u8], earlier: usize, at: usize) -> usize {
        if at - earlier != self.distance || at >= self.end {
            let original = text.get(earlier..).unwrap_or_default();
            let repeat = text.get(at..).unwrap_or_default();
            *self = Self {
                distance: at - earlier,
                end: at + common_prefix(original, repeat),
            };
        }
        self.end - at
    }
}
