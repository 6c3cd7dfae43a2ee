//! One validating pass over JSON text that notes where each value starts and ends.

use wide::u8x16;

use super::token::{RepeatedText, Token, narrow};

/// The API server reads 10,000 levels, and a review wraps a few more around an object.
pub(crate) const MAX_NESTING: usize = 10_100;
/// Two objects of the API server's 3 MiB cannot hold this many keys and values.
pub(crate) const MAX_TOKENS: usize = 4_000_000;
const BLOCK: usize = 64;
/// In place of a closing bracket, where no container is open.
const NO_CLOSER: u8 = 0;

/// Why a text was not read. It gives an offset and never quotes the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum JsonError {
    #[error("invalid JSON at byte {0}")]
    Syntax(usize),
    #[error("JSON nested more than {MAX_NESTING} levels deep")]
    TooDeep,
    #[error("JSON with more than {MAX_TOKENS} keys and values")]
    TooLarge,
}

/// `read` is given a scanner, and gives the end of the one value that the text should be.
pub(super) fn scan(
    text: &str,
    read: fn(&mut Scanner<'_>) -> Result<usize, JsonError>,
) -> Result<Vec<Token>, JsonError> {
    if u32::try_from(text.len()).is_err() {
        return Err(JsonError::TooLarge);
    }
    let tokens = Vec::with_capacity((text.len() / 6).min(1 << 16));
    let mut scanner = Scanner {
        bytes: text.as_bytes(),
        tokens,
        open: Vec::with_capacity(32),
        stops: 0,
        block_end: 0,
        repeated: RepeatedText::default(),
    };
    let end = read(&mut scanner)?;
    let (end, _) = scanner.next(end);
    if scanner.tokens.len() > MAX_TOKENS {
        return Err(JsonError::TooLarge);
    }
    if end != text.len() {
        return Err(JsonError::Syntax(end));
    }
    Ok(scanner.tokens)
}

/// Cold, because the API server writes no white space.
#[cold]
fn after_white_space(bytes: &[u8], mut at: usize) -> (usize, u8) {
    while matches!(bytes.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    (at, bytes.get(at).copied().unwrap_or(0))
}

/// A bit for each quote, backslash or control character in the first block of `bytes`, and one for
/// their end.
#[inline]
fn stops_in(bytes: &[u8]) -> u64 {
    let Some(block) = bytes.first_chunk::<BLOCK>() else {
        return last_stops(bytes);
    };
    let (chunks, _) = block.as_chunks::<16>();
    chunks.iter().rev().fold(0, |later, chunk| {
        let chunk = u8x16::from_array(*chunk);
        let quotes = chunk.simd_eq(u8x16::splat(b'"'));
        let backslashes = chunk.simd_eq(u8x16::splat(b'\\'));
        let controls = chunk.min(u8x16::splat(0x1f)).simd_eq(chunk);
        (later << 16) | u64::from((quotes | backslashes | controls).to_bitmask())
    })
}

#[cold]
fn last_stops(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(1, |later, byte| {
        (later << 1) | u64::from(matches!(byte, b'"' | b'\\' | ..b' '))
    })
}

pub(super) struct Scanner<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) tokens: Vec<Token>,
    /// Each open container's token, and the closer of the one around it. Recursion in its place
    /// could overflow the call stack.
    open: Vec<(usize, u8)>,
    /// [`stops_in`] the block that ends at `block_end`. One block serves several short strings.
    stops: u64,
    block_end: usize,
    pub(super) repeated: RepeatedText,
}

#[expect(
    clippy::inline_always,
    reason = "the hottest code there is, and any call keeps its state out of registers"
)]
impl Scanner<'_> {
    /// Scans the value at `at`, which is inside `depth` containers, and gives its end.
    pub(super) fn value(&mut self, mut at: usize, depth: usize) -> Result<usize, JsonError> {
        let mut closer = NO_CLOSER;
        loop {
            if self.tokens.len() >= MAX_TOKENS {
                return Err(JsonError::TooLarge);
            }
            if closer == b'}' {
                at = self.key(at)?;
            }
            let (start, byte) = self.next(at);
            match byte {
                b'"' => at = self.string(start)?,
                b'{' | b'[' => {
                    let inner_closer = if byte == b'{' { b'}' } else { b']' };
                    let (inside, first) = self.next(start + 1);
                    at = inside + 1;
                    self.push(start, at, 1);
                    if first != inner_closer {
                        if depth + self.open.len() >= MAX_NESTING {
                            return Err(JsonError::TooDeep);
                        }
                        self.open.push((self.tokens.len() - 1, closer));
                        closer = inner_closer;
                        at = inside;
                        continue;
                    }
                }
                _ => at = self.scalar(start)?,
            }
            // A value has ended. Close containers until a comma starts the next one.
            loop {
                if closer == NO_CLOSER {
                    return Ok(at);
                }
                let (here, byte) = self.next(at);
                at = here + 1;
                if byte == b',' {
                    break;
                }
                match self.open.pop() {
                    Some((index, outer)) if byte == closer => {
                        self.close(index, at);
                        closer = outer;
                    }
                    _ => return Err(JsonError::Syntax(here)),
                }
            }
        }
    }

    /// Gives the offset after its colon.
    #[inline(always)]
    pub(super) fn key(&mut self, at: usize) -> Result<usize, JsonError> {
        let end = self.string(self.expect(at, b'"')?)?;
        Ok(self.expect(end, b':')? + 1)
    }

    #[inline]
    pub(super) fn byte(&self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or(0)
    }

    /// The next byte that is not white space, and its offset. The end reads as zero.
    #[inline]
    pub(super) fn next(&self, at: usize) -> (usize, u8) {
        match self.bytes.get(at) {
            Some(&byte) if byte > b' ' => (at, byte),
            _ => after_white_space(self.bytes, at),
        }
    }

    #[inline]
    fn expect(&self, at: usize, wanted: u8) -> Result<usize, JsonError> {
        match self.next(at) {
            (at, byte) if byte == wanted => Ok(at),
            (at, _) => Err(JsonError::Syntax(at)),
        }
    }

    #[inline]
    pub(super) fn push(&mut self, start: usize, end: usize, extent: u32) {
        self.tokens.push(Token {
            start: narrow(start),
            end: narrow(end),
            extent,
        });
    }

    #[inline]
    pub(super) fn close(&mut self, index: usize, end: usize) {
        let extent = narrow(self.tokens.len() - index);
        if let Some(token) = self.tokens.get_mut(index) {
            token.end = narrow(end);
            token.extent = extent;
        }
    }

    #[inline(always)]
    fn string(&mut self, start: usize) -> Result<usize, JsonError> {
        let mut at = self.plain_text_end(start + 1);
        let mut extent = 1;
        if self.byte(at) != b'"' {
            at = self.escaped_text_end(at)?;
            extent = Token::ESCAPED;
        }
        self.push(start, at + 1, extent);
        Ok(at + 1)
    }

    #[inline(always)]
    fn escaped_text_end(&mut self, mut at: usize) -> Result<usize, JsonError> {
        while self.byte(at) != b'"' {
            at = self.plain_text_end(self.escape_end(at)?);
        }
        Ok(at)
    }

    /// The next quote, backslash or control character. The end reads as one.
    #[inline(always)]
    fn plain_text_end(&mut self, mut at: usize) -> usize {
        loop {
            if at >= self.block_end {
                self.stops = stops_in(self.bytes.get(at..).unwrap_or_default());
                self.block_end = at + BLOCK;
            }
            match self.stops >> (at + BLOCK - self.block_end) {
                0 => at = self.block_end,
                ahead => return at + ahead.trailing_zeros() as usize,
            }
        }
    }

    #[inline(always)]
    fn escape_end(&self, at: usize) -> Result<usize, JsonError> {
        match self.bytes.get(at..).unwrap_or_default() {
            [
                b'\\',
                b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't',
                ..,
            ] => Ok(at + 2),
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|x| x.is_ascii_hexdigit()) => {
                Ok(at + 6)
            }
            _ => Err(JsonError::Syntax(at)),
        }
    }

    #[inline(always)]
    fn scalar(&mut self, start: usize) -> Result<usize, JsonError> {
        let end = match self.bytes.get(start..).unwrap_or_default() {
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => start + 4,
            [b'f', b'a', b'l', b's', b'e', ..] => start + 5,
            _ => self.number_end(start)?,
        };
        self.push(start, end, 1);
        Ok(end)
    }

    #[inline(always)]
    fn number_end(&self, start: usize) -> Result<usize, JsonError> {
        let mut at = start + usize::from(self.byte(start) == b'-');
        at = if self.byte(at) == b'0' {
            at + 1
        } else {
            self.digits_end(at)?
        };
        if self.byte(at) == b'.' {
            at = self.digits_end(at + 1)?;
        }
        if matches!(self.byte(at), b'e' | b'E') {
            let has_sign = matches!(self.byte(at + 1), b'+' | b'-');
            at = self.digits_end(at + 1 + usize::from(has_sign))?;
        }
        Ok(at)
    }

    #[inline(always)]
    fn digits_end(&self, start: usize) -> Result<usize, JsonError> {
        let mut at = start;
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        if at == start {
            Err(JsonError::Syntax(at))
        } else {
            Ok(at)
        }
    }
}
